"""The log on a disk: one `stat` tells whether there is anything new, and writers take turns under an OS lock."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from workspace.backends.base import AppendableStorage
from workspace.backends.database import Damaged, Database
from workspace.backends.oslock import LOCK_TIMEOUT
from workspace.backends.system import PerProcess
from workspace.errors import Unavailable, WorkspaceError
from workspace.store.catalog import replay
from workspace.store.catalog.catalog import Catalog, head_at, version_of
from workspace.store.catalog.rows import Heads, pack
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.journal.base import Proposal
from workspace.store.log import segments
from workspace.store.log.appender import Appender

T = TypeVar("T")


class _Seen(NamedTuple):
    generation: int
    end: segments.Position
    watch: segments.Watch
    packed: bytes
    heads: Heads
    """Only a thread that holds the database changes it."""


class DiskJournal:
    saw_erasure = False  # whoever erases here cleans the one cache that there is

    def __init__(self, storage: AppendableStorage, database: Database) -> None:
        self.storage, self.database = storage, database
        self._appender = Appender(storage)
        self._seen: _Seen | None = None
        self._trusted_generation = 0
        self._threads = PerProcess(threading.Lock)
        self._unsynced = False

    def read(self, job: Callable[[sqlite3.Connection], T], *, fresh: bool) -> T:
        def current(db: sqlite3.Connection) -> T:
            self._catch_up(db)
            return job(db)

        return self.database.run(current)

    def cached_head(self, path: str) -> Version | None:
        if (seen := self._quiet()) is None:
            return None
        packed = seen.heads.get(path) or self.database.run(lambda db: self._fetch_head(db, seen, path))
        try:
            head = version_of(packed) if packed else None
        except Damaged:
            return None
        return head if head and head.artifact.path == path else None

    def commit(self, propose: Proposal[T], *, durable: bool) -> tuple[Draft, T]:
        def job(db: sqlite3.Connection) -> tuple[segments.Position, Draft, T]:
            seen = self._catch_up(db)
            while self._appender.make_room(seen.end, seen.watch):
                seen = self._catch_up(db)
            return seen.end, *propose(db, seen.end.seq)

        if not self._quiet():  # so that a long way to the end holds up no other process
            self.database.run(self._catch_up)
        with self._turn():
            end, draft, result = self.database.run(job)
            if draft.changes:
                durable = durable and not draft.transient
                scan = self._appender.commit(end, *draft.finished(), durable=durable)
                self._unsynced = not durable and (self._unsynced or not draft.transient)
                with contextlib.suppress(WorkspaceError):  # the commit stands, and the next look applies it
                    self.database.run(lambda db: self._adopt(db, end, scan))
        return draft, result

    def scans(self, start: segments.Position) -> Iterator[segments.Scan]:
        highest = max(segments.numbers(self.storage), default=0)
        while True:
            scan = segments.scan(self.storage, start)
            yield scan
            start = scan.end
            if scan.watch:
                break
        if start.segment < highest:
            raise segments.damage(self.storage, segments.segment_name(start.segment + 1), "is missing")

    def close(self) -> None:
        if self._unsynced:
            with contextlib.suppress(WorkspaceError), self._turn():
                seen = self.database.run(self._catch_up)
                if seen.watch.stamp and seen.watch.stamp.size == seen.end.offset > seen.end.synced:
                    self._appender.sync(seen.end)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        threads = self._threads.get()  # they queue here instead of polling the OS lock
        if not threads.acquire(timeout=2 * LOCK_TIMEOUT):
            raise Unavailable("Other threads have kept the log busy for a minute.", "check the disk, then try again.")
        try:
            with self.storage.commit_lock():
                yield
        finally:
            threads.release()

    def _fetch_head(self, db: sqlite3.Connection, seen: _Seen, path: str) -> bytes | None:
        is_latest = seen is self._seen and seen.generation == self.database.generation
        if packed := head_at(db, seen.packed, path) if is_latest else None:
            seen.heads.note(path, packed)
        return packed

    def _quiet(self) -> _Seen | None:
        """What was last seen of the log, if nothing has been added since."""
        seen = self._seen
        is_current = seen and seen.generation == self.database.generation
        return seen if seen and is_current and self.storage.stamp(seen.watch.name) == seen.watch.stamp else None

    def _catch_up(self, db: sqlite3.Connection) -> _Seen:
        seen, generation = self._quiet(), self.database.generation
        # The catalog is asked too: damage, or an old copy put in its place, can take it backwards.
        if seen and replay.is_at(db, seen.packed):
            return seen
        while True:
            start = replay.position(db)
            if not segments.holds(self.storage, start, thorough=self._trusted_generation != generation):
                raise Damaged("it does not match the log")
            if self._trusted_generation != generation:
                Catalog(db).check_holds()
            self._trusted_generation = generation
            scan = segments.scan(self.storage, start)
            if self._adopt(db, start, scan):
                assert self._seen is not None
                return self._seen

    def _adopt(self, db: sqlite3.Connection, start: segments.Position, scan: segments.Scan) -> bool:
        """Bring the catalog to the end of a scan. True if that is the end of the log."""
        before, generation = self._seen, self.database.generation
        heads = before.heads if before and (before.generation, before.end) == (generation, start) else Heads()
        if scan.end != start and not replay.advance(db, start, scan, heads):
            ahead, heads = replay.position(db), Heads()
            if (ahead.segment, ahead.offset) < (scan.end.segment, scan.end.offset):
                return False
        if scan.watch is None:
            return False
        self._seen = _Seen(generation, scan.end, scan.watch, pack(tuple(scan.end)), heads)
        return True
