"""Keeping leases alive in the background for as long as their blocks run."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from workspace.errors import WorkspaceError

_IDLE_SECONDS = 2.0
_RETRY_SECONDS = 0.5


class Renewer:
    """Owns one process's schedule of renewals. Its thread exists only while there are leases, or were just now."""

    def __init__(self, renew: Callable[[list[str]], None]) -> None:
        self._renew = renew
        self._schedule: dict[str, tuple[float, float]] = {}  # the time of the next renewal, and the interval
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._wakes_at = 0.0
        self._stopped = False

    def keep(self, lease: str, ttl: float) -> None:
        with self._changed:
            due = time.monotonic() + ttl / 3
            self._schedule[lease] = (due, ttl / 3)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="workspace-leases", daemon=True)
                self._thread.start()
            elif due < self._wakes_at:
                self._changed.notify()

    def drop(self, lease: str) -> None:
        with self._changed:
            self._schedule.pop(lease, None)

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            thread = self._thread
            self._changed.notify()
        if thread:
            thread.join()

    def _run(self) -> None:
        while due := self._wait_for_due():
            try:
                self._renew(due)
            except WorkspaceError:
                with self._changed:
                    for lease in self._schedule.keys() & due:
                        interval = self._schedule[lease][1]
                        self._schedule[lease] = (time.monotonic() + min(interval, _RETRY_SECONDS), interval)

    def _wait_for_due(self) -> list[str]:
        with self._changed:
            idle_until = time.monotonic() + _IDLE_SECONDS
            while not self._stopped and (self._schedule or time.monotonic() < idle_until):
                now = time.monotonic()
                self._wakes_at = min([now + _IDLE_SECONDS, *(due for due, _ in self._schedule.values())])
                if self._wakes_at <= now:
                    # Those that are nearly due come along, so that leases fall into step and share commits.
                    batch = {lease: gap for lease, (due, gap) in self._schedule.items() if due - gap / 2 <= now}
                    self._schedule.update({lease: (now + gap, gap) for lease, gap in batch.items()})
                    return list(batch)
                self._changed.wait(self._wakes_at - now)
            self._thread = None
            return []
