"""The store: every read starts by catching up with the log, and every write is a commit checked against its end."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from workspace.backends.database import Database
from workspace.backends.disk import Disk
from workspace.errors import Corrupt, Denied, InvalidInput, NotFound, OutcomeUnknown, WorkspaceError
from workspace.store.catalog import lineage, lookup, replay
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.scoped import Scope, ScopedCatalog
from workspace.store.content.cache import ContentCache
from workspace.store.content.model import Blob, Content, Version
from workspace.store.content.store import ContentStore
from workspace.store.draft import Draft
from workspace.store.journal.base import Journal
from workspace.store.journal.disk import DiskJournal
from workspace.store.liveness import Liveness
from workspace.store.model import Actor

if TYPE_CHECKING:
    from workspace.backends.bucket import Bucket

T = TypeVar("T")


class Staged(NamedTuple):
    """Content that is durable and ready to be named by a commit."""

    content: Content
    own: list[Blob]
    """The blobs that were written for it, and are waste unless it is committed."""


class Store:
    def __init__(self, storage: Disk | Bucket, identity: str, *, durable: bool) -> None:
        self.salt = hashlib.sha256(identity.encode()).hexdigest()[:16]
        """For the hashes that stand for paths and keys in the log."""
        self.after_erasure: Callable[[], None] = lambda: None
        """Called after a look that has shown an erasure by another host."""
        self.storage = storage
        self.durable = durable
        self.clock: Callable[[], float] = storage.now
        self.liveness = Liveness(storage)
        self.database = Database(f"{storage.local}/cache", replay.STEM, replay.SCHEMA, derived=True)
        self.room, self.whole = Scope(), self
        self._closed = False
        self.journal: Journal
        if isinstance(storage, Disk):
            self.content, self.journal = ContentStore(storage, self._fate), DiskJournal(storage, self.database)
        else:
            from workspace.store.journal.bucket.journal import BucketJournal

            cache = ContentCache(storage)
            self.content, self.journal = (
                ContentStore(storage, self._fate, cache),
                BucketJournal(storage, self.database, cache),
            )

    @property
    def closed(self) -> bool:
        return self.whole._closed

    def within(self, room: Scope) -> Store:
        """The same store, in which only what is in the room exists."""
        inner = copy.copy(self.whole)
        inner.room, inner.clock = room, lambda: self.whole.clock()
        return inner

    def read(self, question: Callable[[Catalog], T]) -> T:
        """Ask about a state that has every commit acknowledged so far. `question` may be asked again."""
        self._require_open()
        answer = self.journal.read(lambda db: question(self._catalog(db)), fresh=True)
        if self.journal.saw_erasure:
            self.journal.saw_erasure = False
            self.after_erasure()
        return answer

    def read_cached(self, question: Callable[[Catalog], T]) -> T:
        """Like `look`, but sure only of the commits that this handle has seen, which saves a bucket a request."""
        self._require_open()
        return self.journal.read(lambda db: question(self._catalog(db)), fresh=False)

    def cached_head(self, path: str) -> Version | None:
        """What `look` would give as the path's head, if a shortcut leads there. `None` says nothing about the path."""
        return self.journal.cached_head(path) if self is self.whole and not self._closed else None

    def snapshot(self, question: Callable[[Catalog], T], *, fresh: bool = True) -> T:
        """For a question of several steps between which no commit may fall."""

        def consistent(catalog: Catalog) -> T:
            catalog.db.execute("BEGIN")
            with catalog.db:
                return question(catalog)

        return self.read(consistent) if fresh else self.read_cached(consistent)

    def dry_run(self, actor: Actor, build: Callable[[Draft], T], *, fresh: bool = True) -> tuple[Draft, T]:
        """Build a commit against the present state without writing it."""
        return self.snapshot(
            lambda catalog: self._propose(catalog.db, replay.position(catalog.db).seq, actor, build), fresh=fresh
        )

    def commit(self, actor: Actor, build: Callable[[Draft], T], *, durable: bool | None = None) -> T:
        """Append the changes that `build` makes to a draft. `build` may run again, and refuses by raising."""
        self.require_writable()
        draft, result = self.journal.commit(
            lambda db, seq: self._propose(db, seq, actor, build), durable=self.durable if durable is None else durable
        )
        for process in draft.departed:
            self.liveness.forget(process)
        return result

    def stage(self, chunks: Iterable[bytes | memoryview]) -> Staged:
        """Store content ahead of its commit. Blobs are always synced: the log may reach the disk at any time."""
        self.require_writable()
        fresh = self.content.upload(chunks, lambda: self.liveness.own[-12:])
        if not isinstance(fresh.source, list):
            return Staged(fresh, [])
        try:
            for blob in fresh.source:
                self.storage.sync(f"blobs/{blob.key}", new=True)
            return Staged(fresh._replace(twin=self._intact_copy(fresh.sha256)), fresh.source)
        except BaseException:
            self.content.remove(fresh.source)
            raise

    @contextlib.contextmanager
    def staging(self, *staged: Staged) -> Iterator[None]:
        """Around a commit: remove the blobs that it certainly does not name."""
        try:
            yield
        except OutcomeUnknown:
            raise
        except WorkspaceError:
            self.unstage(*staged)
            raise
        with contextlib.suppress(WorkspaceError):
            for one in staged:
                if one.content.twin and not self.read_cached(partial(lineage.linked, name=one.own[0].key)):
                    self.unstage(one)

    def unstage(self, *staged: Staged) -> None:
        for one in staged:
            self.content.remove(one.own)

    def close(self) -> None:
        if not self.closed:
            self.journal.close()
        self._closed = True
        self.liveness.leave()
        self.database.close()

    def require_writable(self) -> None:
        self._require_open()
        if self.room.read_only:
            raise Denied("The workspace is read-only here.", "ask for access that may write.")

    def _catalog(self, db: sqlite3.Connection) -> Catalog:
        return Catalog(db) if self is self.whole else ScopedCatalog(db, self.room)

    def _require_open(self) -> None:
        if self.closed:
            raise InvalidInput("The workspace is closed.", "open it again.")

    def _intact_copy(self, sha256: str) -> list[Blob] | None:
        """Equal content that is stored already. It is read first: sharing a damaged copy would lose the new one."""
        equal = self.read_cached(lambda catalog: catalog.with_blobs_of(sha256))
        if equal and isinstance(equal.content.source, list):
            with contextlib.suppress(Corrupt, NotFound):
                for _ in self.content.uncached().chunks(equal):
                    pass
                return equal.content.source
        return None

    def _fate(self, ref: str) -> WorkspaceError | None:
        """Content that is not as it should be may have been erased since its version was looked up."""
        with contextlib.suppress(Corrupt):
            if cause := self.journal.read(lambda db: Catalog(db).erasures.cause(ref), fresh=True):
                return lookup.gone(ref, cause)
        return None

    def _propose(self, db: sqlite3.Connection, seq: int, actor: Actor, build: Callable[[Draft], T]) -> tuple[Draft, T]:
        draft = Draft(self._catalog(db), self.content, actor, seq, int(self.clock() * 1000), self.liveness.is_dead)
        return draft, build(draft)
