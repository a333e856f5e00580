"""A queue for a lock. It serves fairness alone: a thread that waits behind a stuck one goes on without the lock."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

from workspace.backends.oslock import OsLock
from workspace.backends.system import PerProcess

_TIMEOUT = 2.0
_POLL_SECONDS = 0.01  # waiters that poll more often take the processor from the lock's holder


class _Queues:
    """The threads of this process that want each lock file. A thread's event is set when it reaches the front."""

    def __init__(self) -> None:
        self.guard = threading.Lock()
        self.by_path: dict[str, deque[threading.Event]] = {}


_queues = PerProcess(_Queues)


@contextlib.contextmanager
def queued(lock: OsLock) -> Iterator[None]:
    """The threads of a process go in order of arrival, and only the first of them competes for the lock."""
    queues = _queues.get()
    own = threading.Event()
    with queues.guard:
        queue = queues.by_path.setdefault(lock.path, deque())
        queue.append(own)
        front = queue[0]
    try:
        if _reach_front(queue, own, front):
            with contextlib.suppress(OSError):
                lock.acquire(_TIMEOUT, pause=_POLL_SECONDS)
        yield
    finally:
        lock.release()
        with queues.guard:
            queue.remove(own)
            if queue:
                queue[0].set()
            else:
                del queues.by_path[lock.path]


def _reach_front(queue: deque[threading.Event], own: threading.Event, front: threading.Event) -> bool:
    """Wait for as long as the queue moves. False if one thread stays at the front for a whole timeout."""
    while front is not own and not own.wait(_TIMEOUT):
        previous = front
        front = queue[0]
        if front is previous:
            return False
    return True
