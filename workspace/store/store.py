"""The store: every read starts by catching up with the log, and every write is a commit checked against its end."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from workspace.errors import Corrupt, InvalidInput, Unavailable, WorkspaceError
from workspace.storage.base import AppendableStorage
from workspace.storage.database import Damaged, Database
from workspace.storage.oslock import PATIENCE
from workspace.store import content, log, replay
from workspace.store.appender import Appender
from workspace.store.catalog import Catalog
from workspace.store.content import Blob, Content
from workspace.store.draft import Draft
from workspace.store.ids import token
from workspace.store.model import Actor
from workspace.store.presence import Presence

T = TypeVar("T")


class Staged(NamedTuple):
    """Content that is durable and ready to be named by a commit."""

    content: Content
    own: list[Blob]
    """The blobs that were written for it, and are waste unless it is committed."""


class _Seen(NamedTuple):
    generation: int
    end: log.Position
    watch: log.Watch
    packed: bytes


class Store:
    def __init__(self, storage: AppendableStorage, *, durable: bool, clock: Callable[[], float] = time.time) -> None:
        self.storage = storage
        self.durable = durable
        self.clock = clock
        self.presence = Presence(f"{storage.local}/locks")
        self.database = Database(f"{storage.local}/cache", replay.STEM, replay.SCHEMA, derived=True)
        self._appender = Appender(storage)
        self._seen: _Seen | None = None
        self._trusted_generation = 0
        self._turns: dict[int, threading.Lock] = {}
        self._unsynced = False
        self.closed = False

    def look(self, question: Callable[[Catalog], T]) -> T:
        """Ask about a state that has every commit acknowledged so far. `question` may be asked again."""

        def job(db: sqlite3.Connection) -> T:
            self._catch_up(db)
            return question(Catalog(db))

        return self.database.run(job)

    def snapshot(self, question: Callable[[Catalog], T]) -> T:
        """Like `look`, for a question of several steps between which no commit may fall."""

        def consistent(catalog: Catalog) -> T:
            catalog.db.execute("BEGIN")
            with catalog.db:
                return question(catalog)

        return self.look(consistent)

    def rehearse(self, actor: Actor, build: Callable[[Draft], T]) -> tuple[Draft, T]:
        """Build a commit against the present state without writing it."""

        def job(catalog: Catalog) -> tuple[Draft, T]:
            draft = self._draft(catalog, actor, replay.position(catalog.db))
            return draft, build(draft)

        return self.snapshot(job)

    def commit(self, actor: Actor, build: Callable[[Draft], T], *, durable: bool | None = None) -> T:
        """Append the changes that `build` makes to a draft. `build` may run again, and refuses by raising."""

        def job(db: sqlite3.Connection) -> tuple[log.Position, Draft, T]:
            seen = self._catch_up(db)
            while self._appender.make_room(seen.end, seen.watch):
                seen = self._catch_up(db)
            draft = self._draft(Catalog(db), actor, seen.end)
            return seen.end, draft, build(draft)

        self.database.run(self._catch_up)  # so that a rebuild, or another thread's long read, holds up no process
        with self._turn():
            end, draft, result = self.database.run(job)
            if not draft.changes:
                return result
            durable = (self.durable if durable is None else durable) and not draft.transient
            commit = {"id": token(16), "seq": end.seq + 1, "time": draft.now, "agent": actor.agent}
            scan = self._appender.commit(end, {**commit, "changes": draft.changes}, durable=durable)
            self._unsynced = not durable and (self._unsynced or not draft.transient)
            with contextlib.suppress(WorkspaceError):  # the commit stands, and the next look applies it
                self.database.run(lambda db: self._adopt(db, end, scan))
        for process in draft.departed:
            self.presence.forget(process)
        return result

    def stage(self, chunks: Iterable[bytes | memoryview]) -> Staged:
        """Store content ahead of its commit. Blobs are always synced: the log may reach the disk at any time."""
        fresh = content.upload(self.storage, chunks)
        if not isinstance(fresh.source, list):
            return Staged(fresh, [])
        try:
            if equal := self._intact_copy(fresh.sha256):
                content.remove(self.storage, fresh.source)
                return Staged(equal, [])
            for blob in fresh.source:
                self.storage.sync(f"blobs/{blob.key}", new=True)
        except BaseException:
            content.remove(self.storage, fresh.source)
            raise
        return Staged(fresh, fresh.source)

    def unstage(self, *staged: Staged) -> None:
        for one in staged:
            content.remove(self.storage, one.own)

    def close(self) -> None:
        if self._unsynced and not self.closed:
            with contextlib.suppress(WorkspaceError), self._turn():
                seen = self.database.run(self._catch_up)
                if seen.watch.stamp and seen.watch.stamp.size == seen.end.offset > seen.end.synced:
                    self._appender.sync(seen.end)
        self.closed = True
        self.database.close()

    def _intact_copy(self, sha256: str) -> Content | None:
        """Equal content that is stored already. It is read first: sharing a damaged copy would lose the new one."""
        equal = self.look(lambda catalog: catalog.with_blobs_of(sha256))
        try:
            if equal:
                for _ in content.chunks(self.storage, equal):
                    pass
        except Corrupt:
            return None
        return equal.content if equal else None

    def _draft(self, catalog: Catalog, actor: Actor, end: log.Position) -> Draft:
        return Draft(catalog, self.storage, actor, end.seq, int(self.clock() * 1000), self.presence.is_dead)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        # Threads queue here instead of polling the OS lock. By process, since a fork copies a lock that is held.
        threads = self._turns.setdefault(os.getpid(), threading.Lock())
        if not threads.acquire(timeout=2 * PATIENCE):
            raise Unavailable("Other threads have kept the log busy for a minute.", "check the disk, then try again.")
        try:
            with self.storage.turn():
                yield
        finally:
            threads.release()

    def _catch_up(self, db: sqlite3.Connection) -> _Seen:
        seen, generation = self._seen, self.database.generation
        if self.closed:
            raise InvalidInput("The workspace is closed.", "open it again.")
        # The catalog is asked too: damage, or an old copy put in its place, can take it backwards.
        quiet = seen and seen.generation == generation and self.storage.stamp(seen.watch.name) == seen.watch.stamp
        if seen and quiet and replay.is_at(db, seen.packed):
            return seen
        while True:
            start = replay.position(db)
            if not log.holds(self.storage, start, thorough=self._trusted_generation != generation):
                raise Damaged("it does not match the log")
            if self._trusted_generation != generation:
                Catalog(db).check_holds()
            self._trusted_generation = generation
            scan = log.scan(self.storage, start)
            if self._adopt(db, start, scan):
                assert self._seen is not None
                return self._seen

    def _adopt(self, db: sqlite3.Connection, start: log.Position, scan: log.Scan) -> bool:
        """Bring the catalog to the end of a scan. True if that is the end of the log."""
        if scan.end != start and not replay.advance(db, start, scan):
            ahead = replay.position(db)
            if (ahead.segment, ahead.offset) < (scan.end.segment, scan.end.offset):
                return False
        if scan.watch is None:
            return False
        self._seen = _Seen(self.database.generation, scan.end, scan.watch, replay.pack(tuple(scan.end)))
        return True
