"""How far a long run of indexing has come: for the person who waits, and for other processes that wait for its lock."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from workspace.backends import ownership
from workspace.errors import warn

BEAT_SECONDS = 1.0
REPORT_SECONDS = 5.0

_FILE = "progress"


@dataclass
class Tally:
    total: int
    done: int = 0


class Reporter:
    """Logs a line now and then, and none for work that is soon over."""

    def __init__(self) -> None:
        self._reported = time.monotonic()

    def report(self, line: str) -> None:
        if line and time.monotonic() - self._reported >= REPORT_SECONDS:
            self._reported = time.monotonic()
            warn(line)


@contextlib.contextmanager
def reporting(total: int, directory: str | None) -> Iterator[Tally]:
    """A thread reports, so that a single slow document, or a long merge, does not look like a suspended process."""
    tally = Tally(total)
    ended = threading.Event()

    def beat() -> None:
        reporter = Reporter()
        while not ended.wait(BEAT_SECONDS):
            line = f"Indexing for search: {tally.done:,} of {tally.total:,}."
            reporter.report(line)
            if directory is not None:
                with contextlib.suppress(OSError):
                    with open(f"{directory}/{_FILE}", "w", encoding="ascii") as file:
                        file.write(f"{line}\n{time.time()}")
                    ownership.share_files(directory)
        if directory is not None:
            with contextlib.suppress(OSError):
                os.unlink(f"{directory}/{_FILE}")

    thread = threading.Thread(target=beat, name="workspace-progress", daemon=True)
    with contextlib.suppress(RuntimeError):  # Python is shutting down, or has no thread to spare
        thread.start()
    try:
        yield tally
    finally:
        ended.set()
        if thread.is_alive():
            thread.join()


def last_beat(directory: str) -> str:
    """What the holder of the lock last wrote: a line for people, and a time."""
    try:
        with open(f"{directory}/{_FILE}", encoding="ascii", errors="replace") as file:
            return file.read(200)
    except OSError:
        return ""
