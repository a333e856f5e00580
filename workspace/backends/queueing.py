"""Taking turns at something, for fairness alone: whoever waits for one that is stuck goes ahead without a turn."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

from workspace.backends.oslock import OsLock
from workspace.backends.system import PerProcess

_PATIENCE = 2.0
_PAUSE = 0.01  # waiters that look more often take the processor from the one whose turn it is

_lines: PerProcess[tuple[threading.Lock, dict[str, deque[threading.Event]]]] = PerProcess(
    lambda: (threading.Lock(), {})
)


@contextlib.contextmanager
def queued(lock: OsLock) -> Iterator[None]:
    """The threads of a process go in order of arrival, and only the first of them competes for the lock."""
    (guard, lines), own = _lines.get(), threading.Event()
    with guard:
        line = lines.setdefault(lock.path, deque())
        line.append(own)
        first = line[0]
    try:
        while first is not own and not own.wait(_PATIENCE):
            if first is (first := line[0]):
                break
        else:
            with contextlib.suppress(OSError):
                lock.acquire(_PATIENCE, pause=_PAUSE)
        yield
    finally:
        lock.release()
        with guard:
            line.remove(own)
            if line:
                line[0].set()
            else:
                del lines[lock.path]
