"""Keeping the indexes up with the log in a thread, so that a server's searches find little left to do."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from workspace.errors import warn
from workspace.search.building import Interrupted

PAUSE_SECONDS = 2.0
_LONGEST_PAUSE = 300.0

Work = Callable[[threading.Event], None]


@contextlib.contextmanager
def repeating(*works: Work) -> Iterator[None]:
    """Repeat each in a thread of its own for the length of a block. It gets an event that tells it to stop."""
    stop = threading.Event()
    threads = [threading.Thread(target=_repeat, args=(one, stop), name="workspace-index", daemon=True) for one in works]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def _repeat(work: Work, stop: threading.Event) -> None:
    pause = PAUSE_SECONDS
    while not stop.wait(pause):
        try:
            work(stop)
            pause = PAUSE_SECONDS
        except Interrupted:
            return
        except BaseException as error:
            if pause == PAUSE_SECONDS:
                warn(f"Indexing in the background has failed, and will be tried again: {error}")
            pause = min(2 * pause, _LONGEST_PAUSE)
