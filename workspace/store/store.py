"""The store: every read starts by catching up with the log, and every write is a commit checked against its end."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from workspace.backends.disk import Disk
from workspace.errors import Corrupt, InvalidInput, NotFound, WorkspaceError
from workspace.store import config, rebasing
from workspace.store.catalog import lookup
from workspace.store.catalog.catalog import Catalog, SharedCatalog
from workspace.store.commits import Staged
from workspace.store.content.cache import ContentCache
from workspace.store.content.hashes import HashStates
from workspace.store.content.model import Version
from workspace.store.content.pieces import Pieces
from workspace.store.content.store import ContentStore
from workspace.store.draft import Draft, MustStage
from workspace.store.journal.base import Journal
from workspace.store.journal.disk import DiskJournal
from workspace.store.liveness import Liveness
from workspace.store.model import Actor
from workspace.store.scope import WHOLE, Scope
from workspace.store.staging import Stager

if TYPE_CHECKING:
    from workspace.backends.bucket import Bucket

T = TypeVar("T")


class Store:
    """Owns one open workspace's log, catalog and content. It knows nothing of the plain files or the index.

    The functions that it is given may run more than once: the catalog may be rebuilt beneath them, and in a bucket
    another host may commit first. So they must have no effect but on the draft.
    """

    def __init__(self, storage: Disk | Bucket, settings: config.Config, *, durable: bool) -> None:
        self.salt = hashlib.sha256(settings.id.encode()).hexdigest()[:16]
        """For the hashes that stand for paths and keys in the log."""
        self.after_erasure: Callable[[], None] = lambda: None
        """Called after a read that has shown an erasure by another host."""
        self.storage = storage
        self.durable = durable
        self.clock: Callable[[], float] = storage.now
        self.liveness = Liveness(storage)
        self.closed = False
        self._format = settings.format
        catalog = SharedCatalog(f"{storage.local}/cache")
        self.database = catalog.database
        self.journal: Journal
        cache = None
        if isinstance(storage, Disk):
            self.journal = DiskJournal(storage, catalog)
        else:
            from workspace.store.journal.bucket.journal import BucketJournal

            cache = ContentCache(storage)
            self.journal = BucketJournal(storage, catalog, cache)
        self.content = ContentStore(Pieces(storage, cache, HashStates()), _Locator(self.journal))
        self.stager = Stager(self.content, self.journal, self.liveness)

    def read(self, question: Callable[[Catalog], T]) -> T:
        """Ask about a state that has every commit acknowledged so far."""
        self.require_open()
        answer = self.journal.read(question, fresh=True)
        if self.journal.saw_erasure:
            self.journal.saw_erasure = False
            self.after_erasure()
        return answer

    def read_cached(self, question: Callable[[Catalog], T]) -> T:
        """Like `read`, but sure only of the commits that this handle has seen, which saves a bucket a request."""
        self.require_open()
        return self.journal.read(question, fresh=False)

    def cached_head(self, path: str) -> Version | None:
        """What `read` would give as the path's head, if a shortcut leads there. `None` says nothing about the path."""
        return None if self.closed else self.journal.cached_head(path)

    def snapshot(self, question: Callable[[Catalog], T], *, fresh: bool = True) -> T:
        """For a question of several queries between which no commit may fall."""

        def consistent(catalog: Catalog) -> T:
            with catalog.snapshot():
                return question(catalog)

        return self.read(consistent) if fresh else self.read_cached(consistent)

    def dry_run(
        self, actor: Actor, build: Callable[[Draft], T], *, scope: Scope = WHOLE, fresh: bool = True
    ) -> tuple[Draft, T]:
        """Build a commit against the present state without writing it."""

        def propose(catalog: Catalog) -> tuple[Draft, T]:
            draft = self._draft(catalog, catalog.position().seq, actor, scope)
            return draft, build(draft)

        return self.snapshot(propose, fresh=fresh)

    def commit(
        self, actor: Actor, build: Callable[[Draft], T], *, scope: Scope = WHOLE, durable: bool | None = None
    ) -> T:
        """Append the changes that `build` makes to a draft. It refuses by raising."""

        def propose(catalog: Catalog, seq: int) -> tuple[Draft, T]:
            draft = self._draft(catalog, seq, actor, scope)
            return draft, build(draft)

        self.require_open()
        while True:
            try:
                draft, result = self.journal.commit(propose, durable=self.durable if durable is None else durable)
                break
            except MustStage as need:
                need.work(self.stager)
        for process in draft.dead_processes:
            self.liveness.forget(process)
        for version in draft.written.values():
            if rebasing.is_due(version) and version.cause not in ("move", "restore"):
                commit = partial(self.commit, Actor(actor.agent), durable=False)
                rebasing.join_appends(self.stager, version.artifact.ref, commit)
        return result

    def stage(self, chunks: Iterable[bytes | memoryview], head: Version | None = None) -> Staged:
        """Store content ahead of its commit, as a change to `head` where that is much smaller."""
        self.require_open()
        return self.stager.stage(chunks, head if head and self.format() > 1 else None)

    def staging(self, *staged: Staged) -> AbstractContextManager[None]:
        """Around a commit: remove the blobs that it certainly does not name."""
        return self.stager.committing(*staged)

    def unstage(self, *staged: Staged) -> None:
        self.stager.unstage(*staged)

    def format(self) -> int:
        """The workspace's format, which another process may raise at any time."""
        if self._format < config.FORMAT:
            self._format = max(self._format, self.read_cached(Catalog.format))
        return self._format

    def close(self) -> None:
        if not self.closed:
            self.journal.close()
        self.closed = True
        self.liveness.leave()
        self.database.close()

    def require_open(self) -> None:
        if self.closed:
            raise InvalidInput("The workspace is closed.", "open it again.")

    def _draft(self, catalog: Catalog, seq: int, actor: Actor, scope: Scope) -> Draft:
        now = int(self.clock() * 1000)
        return Draft(catalog, self.content, actor, scope, seq, now, self.liveness.is_dead, self._format)


class _Locator:
    """The `Locator` of an open store."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def by_ref(self, ref: str, *, fresh: bool = False) -> Version | None:
        return self._journal.read(lambda catalog: catalog.by_ref(ref), fresh=fresh)

    def why_gone(self, ref: str) -> WorkspaceError | None:
        with contextlib.suppress(Corrupt):
            if cause := self._journal.read(lambda catalog: catalog.erasures.cause(ref), fresh=True):
                return lookup.gone(ref, cause)
            self._journal.confirm()
            if self.by_ref(ref) is None:
                return NotFound(f"{ref} is gone: the workspace was restored or made anew.", "look the path up again.")
        return None

    def moved(self, number: int, segment: bytes) -> None:
        with contextlib.suppress(WorkspaceError):  # the content was found, and this only saves the next search for it
            self._journal.read(lambda catalog: catalog.locate_again(number, segment), fresh=False)
