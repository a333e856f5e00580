"""One sync for many commits. Writers who have company append in turn, and then share the wait for the disk.

Nothing here decides what is durable but the marks in the log. The lock and the pauses only save syncs.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

from workspace.backends.base import AppendableStorage, Missing
from workspace.backends.oslock import OsLock
from workspace.store.log import lines
from workspace.store.log.appender import Appender
from workspace.store.log.segments import Position, segment_name

_COMPANY_SECONDS = 0.25
_SLOW_SYNC_SECONDS = 0.001  # a quicker one is not worth waiting for others
_LONGEST_GATHERING = 0.02
_PATIENCE_SECONDS = 0.5


class SharedSyncs:
    """Owns one process's waits for the disk. One of its threads at a time watches the log, or syncs it for all."""

    def __init__(self, storage: AppendableStorage, appender: Appender) -> None:
        self._storage = storage
        self._appender = appender
        self._changed = threading.Condition()
        self._has_leader = False
        self._synced = 0  # only a hint, since the log may have been restored
        self._company_until = 0.0

    def note_company(self) -> None:
        self._company_until = time.monotonic() + _COMPANY_SECONDS

    @property
    def are_worth_it(self) -> bool:
        return time.monotonic() < self._company_until

    def wait(self, end: Position, sync: Callable[[], int]) -> None:
        """Return once the log is durable up to `end`. `sync` syncs all there is, and returns its last change."""
        with self._changed:
            self._changed.wait_for(lambda: not self._has_leader or self._covers(end))
            if self._covers(end):
                self.note_company()
                return
            self._has_leader = True
        reached = 0
        try:
            reached = self._lead(end, sync)
        finally:
            with self._changed:
                self._synced = reached
                self._has_leader = False
                self._changed.notify_all()
        if reached > end.seq:
            self.note_company()

    def _covers(self, end: Position) -> bool:
        return end.seq <= self._synced and self._marked(end) >= end.seq

    def _lead(self, end: Position, sync: Callable[[], int]) -> int:
        with contextlib.closing(OsLock(f"{self._storage.local}/locks/sync.lock")) as lock:
            deadline = time.monotonic() + _PATIENCE_SECONDS  # its holder may be suspended
            while True:
                has_lock = True
                with contextlib.suppress(OSError):
                    has_lock = lock.acquire(0)
                marked = self._marked(end)
                if marked >= end.seq:
                    self.note_company()
                    return marked
                if has_lock or time.monotonic() > deadline:
                    self._gather(end)
                    return sync()
                time.sleep(max(0.0002, min(self._appender.sync_seconds / 5, 0.002)))

    def _marked(self, end: Position) -> int:
        """The highest change that a mark after `end` says is on the disk."""
        try:
            return lines.highest_mark(self._storage.read(segment_name(end.segment), end.offset))
        except Missing:
            return 0

    def _gather(self, end: Position) -> None:
        """Those whom the last sync served get a moment to come back, or the writers would take turns in two halves."""
        if self._appender.sync_seconds < _SLOW_SYNC_SECONDS:
            return
        longest = min(self._appender.sync_seconds, _LONGEST_GATHERING)
        deadline = time.monotonic() + 2 * longest
        stamp = self._storage.stamp(segment_name(end.segment))
        while time.monotonic() < deadline:
            time.sleep(longest / 3)
            before, stamp = stamp, self._storage.stamp(segment_name(end.segment))
            if stamp == before:
                return
