"""The store: every read starts by catching up with the log, and every write is a commit checked against its end."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from workspace.backends.disk import Disk
from workspace.errors import Corrupt, InvalidInput, NotFound, OutcomeUnknown, WorkspaceError
from workspace.store.catalog import lookup
from workspace.store.catalog.catalog import Catalog, SharedCatalog
from workspace.store.commits import Staged
from workspace.store.content.cache import ContentCache
from workspace.store.content.model import Blob, Version
from workspace.store.content.store import ContentStore
from workspace.store.draft import Draft
from workspace.store.journal.base import Journal
from workspace.store.journal.disk import DiskJournal
from workspace.store.liveness import Liveness
from workspace.store.model import Actor
from workspace.store.scope import WHOLE, Scope

if TYPE_CHECKING:
    from workspace.backends.bucket import Bucket

T = TypeVar("T")


class Store:
    """Owns one open workspace's log, catalog and content. It knows nothing of the plain files or the index.

    The functions that it is given may run more than once: the catalog may be rebuilt beneath them, and in a bucket
    another host may commit first. So they must have no effect but on the draft.
    """

    def __init__(self, storage: Disk | Bucket, identity: str, *, durable: bool) -> None:
        self.salt = hashlib.sha256(identity.encode()).hexdigest()[:16]
        """For the hashes that stand for paths and keys in the log."""
        self.after_erasure: Callable[[], None] = lambda: None
        """Called after a read that has shown an erasure by another host."""
        self.storage = storage
        self.durable = durable
        self.clock: Callable[[], float] = storage.now
        self.liveness = Liveness(storage)
        self.closed = False
        catalog = SharedCatalog(f"{storage.local}/cache")
        self.database = catalog.database
        self.journal: Journal
        if isinstance(storage, Disk):
            self.content = ContentStore(storage, self._why_gone)
            self.journal = DiskJournal(storage, catalog)
        else:
            from workspace.store.journal.bucket.journal import BucketJournal

            cache = ContentCache(storage)
            self.content = ContentStore(storage, self._why_gone, cache)
            self.journal = BucketJournal(storage, catalog, cache)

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
        draft, result = self.journal.commit(propose, durable=self.durable if durable is None else durable)
        for process in draft.dead_processes:
            self.liveness.forget(process)
        return result

    def stage(self, chunks: Iterable[bytes | memoryview]) -> Staged:
        """Store content ahead of its commit. Blobs are always synced: the log may reach the disk at any time."""
        self.require_open()
        new = self.content.upload(chunks, lambda: self.liveness.own[-12:])
        if not isinstance(new.source, list):
            return Staged(new, [])
        try:
            for blob in new.source:
                self.storage.sync(f"blobs/{blob.key}", new=True)
            return Staged(new._replace(twin=self._intact_copy(new.sha256)), new.source)
        except BaseException:
            self.content.remove(new.source)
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
                if one.content.twin and not self._is_named(one.own[0]):
                    self.unstage(one)

    def unstage(self, *staged: Staged) -> None:
        for one in staged:
            self.content.remove(one.own)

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
        return Draft(catalog, self.content, actor, scope, seq, int(self.clock() * 1000), self.liveness.is_dead)

    def _is_named(self, blob: Blob) -> bool:
        return bool(self.read_cached(lambda catalog: catalog.lineage.linked(blob.key, 1)))

    def _intact_copy(self, sha256: str) -> list[Blob] | None:
        """Equal content that is stored already. It is read first: sharing a damaged copy would lose the new one."""
        equal = self.read_cached(lambda catalog: catalog.with_blobs_of(sha256))
        if equal and isinstance(equal.content.source, list):
            with contextlib.suppress(Corrupt, NotFound):
                for _ in self.content.uncached().chunks(equal):
                    pass
                return equal.content.source
        return None

    def _why_gone(self, ref: str) -> WorkspaceError | None:
        """Content that is not as it should be may have been erased since its version was looked up."""
        with contextlib.suppress(Corrupt):
            if cause := self.journal.read(lambda catalog: catalog.erasures.cause(ref), fresh=True):
                return lookup.gone(ref, cause)
        return None
