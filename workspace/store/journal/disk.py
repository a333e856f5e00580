"""The log on a disk: one `stat` tells whether there is anything new, and writers take turns under an OS lock."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

from workspace.backends.base import AppendableStorage
from workspace.backends.database import Damaged
from workspace.backends.oslock import LOCK_TIMEOUT
from workspace.backends.system import PerProcess
from workspace.errors import Corrupt, Unavailable, WorkspaceError
from workspace.store.catalog.catalog import Catalog, SharedCatalog
from workspace.store.catalog.rows import HeadCache, pack, version_of
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.journal.base import Proposal
from workspace.store.journal.reserve import Reserve
from workspace.store.journal.shared_syncs import SharedSyncs
from workspace.store.log import packs, segments
from workspace.store.log.appender import Appender, not_synced

T = TypeVar("T")

_ORDINARY = ("put", "delete", "set", "lock", "unlock", "renew", "claim", "withdraw")


class _LogState(NamedTuple):
    """The end of the log, as this handle last saw it."""

    generation: int
    """The database's, which changes whenever the catalog is opened anew."""
    end: segments.Position
    watch: segments.Watch
    packed_end: bytes
    """`end` as the catalog stores it."""
    heads: HeadCache
    """Latest versions as of `end`. Only a thread that holds the database changes it."""


class DiskJournal:
    """The `Journal` on a disk. It owns the commit lock, and what this handle last saw of the log."""

    saw_erasure = False  # whoever erases here cleans the one cache that there is

    def __init__(self, storage: AppendableStorage, catalog: SharedCatalog) -> None:
        self.storage = storage
        self._catalog = catalog
        self._appender = Appender(storage)
        self._syncs = PerProcess(partial(SharedSyncs, storage, self._appender))
        self._reserve = Reserve(storage.local)
        self._seen: _LogState | None = None
        self._trusted_generation = 0  # that of the last catalog which passed the thorough check
        self._thread_lock = PerProcess(threading.Lock)
        self._unsynced = False  # whether `close` has commits to sync

    def read(self, job: Callable[[Catalog], T], *, fresh: bool) -> T:
        def current(catalog: Catalog) -> T:
            self._catch_up(catalog)
            return job(catalog)

        return self._catalog.run(current)

    def cached_head(self, path: str) -> Version | None:
        seen = self._seen_if_current()
        if seen is None:
            return None
        packed = seen.heads.get(path) or self._catalog.run(lambda catalog: self._fetch_head(catalog, seen, path))
        if not packed:
            return None
        try:
            head = version_of(packed)
        except Damaged:
            return None
        return head if head.artifact.path == path else None

    def likely_head(self, path: str) -> Version | None:
        seen = self._seen
        if seen is None or seen.generation != self._catalog.generation:
            return self.read(lambda catalog: catalog.head(path), fresh=False)
        if path in seen.heads:
            return self.cached_head(path) or self.read(lambda catalog: catalog.head(path), fresh=False)
        return self._catalog.run(lambda catalog: catalog.head(path))

    def commit(self, propose: Proposal[T], *, durable: bool) -> tuple[Draft, T]:
        def job(catalog: Catalog) -> tuple[segments.Position, Draft, T]:
            seen = self._catch_up(catalog)
            while self._appender.make_room(seen.end, seen.watch):
                seen = self._catch_up(catalog)
            draft, result = propose(catalog, seen.end.seq)
            return seen.end, draft, result

        if not self._seen_if_current():  # catch up before locking, so that a long replay holds up no other process
            self._catalog.run(self._catch_up)
        unsynced_end = None
        with self._commit_lock():
            end, draft, result = self._catalog.run(job)
            if draft.changes:
                durable = durable and not draft.transient
                shares_a_sync = durable and self._syncs.get().are_worth_it and _may_share_a_sync(draft)
                commit, line = draft.finished()
                scan = self._appender.commit(end, commit, line, durable=durable and not shares_a_sync)
                if shares_a_sync:
                    unsynced_end = scan.end
                elif not draft.transient:
                    self._unsynced = not durable
                with contextlib.suppress(WorkspaceError):  # the commit stands, and the next read applies it
                    self._catalog.run(lambda catalog: self._apply(catalog, end, scan))
        if unsynced_end:
            try:
                self._syncs.get().wait(unsynced_end, partial(self._sync_for_all, unsynced_end))
            except WorkspaceError as error:
                raise not_synced(error) from error
        self._reserve.keep(end)
        return draft, result

    def make_durable(self) -> None:
        end = self._catalog.run(self._catch_up).end
        try:
            self._appender.sync_segment(end.segment)
        except WorkspaceError as error:
            raise not_synced(error) from error

    def _sync_for_all(self, own: segments.Position) -> int:
        """Sync with no lock held, so that others go on appending. Returns the last change that is now durable."""
        end = self._catalog.run(self._catch_up).end
        if end.segment != own.segment:
            end = own  # its segment was synced before it was sealed, but may since have been rewritten
        self._appender.sync_segment(end.segment)
        with contextlib.suppress(WorkspaceError), self._commit_lock():  # with no mark, the others sync for themselves
            seen = self._catalog.run(self._catch_up)
            if seen.end.segment == end.segment and seen.end.seq >= end.seq and _has_no_tail(seen):
                self._appender.mark(seen.end, end.seq)
        return end.seq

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

    def confirm(self) -> None:
        """Each read does."""

    def leave_segment(self, number: int) -> None:
        def job(catalog: Catalog) -> None:
            seen = self._catch_up(catalog)
            while self._appender.make_room(seen.end, seen.watch, full=number):
                seen = self._catch_up(catalog)

        with self._commit_lock():
            self._catalog.run(job)

    def renew_packs(self, compacted: list[int]) -> None:
        """A disk has packs only if it is a copy of a bucket, and never reads them."""
        self.storage.delete_many([pack.name for pack in packs.listing(self.storage)])

    @contextlib.contextmanager
    def using_reserve(self) -> Iterator[None]:
        self._reserve.give_up()
        try:
            yield
        finally:
            self._reserve.take_back(self._seen.end if self._seen else segments.Position())

    def close(self) -> None:
        if self._unsynced:
            with contextlib.suppress(WorkspaceError), self._commit_lock():
                seen = self._catalog.run(self._catch_up)
                if _has_no_tail(seen) and seen.end.offset > seen.end.synced:
                    self._appender.sync(seen.end)

    @contextlib.contextmanager
    def _commit_lock(self) -> Iterator[None]:
        thread_lock = self._thread_lock.get()  # threads queue here instead of polling the OS lock
        has_waited = thread_lock.locked()
        if not thread_lock.acquire(timeout=2 * LOCK_TIMEOUT):
            raise Unavailable("Other threads have kept the log busy for a minute.", "check the disk, then try again.")
        try:
            lock = self.storage.commit_lock()
            with lock:
                if has_waited or lock.has_waited:
                    self._syncs.get().note_company()
                yield
        finally:
            thread_lock.release()

    def _fetch_head(self, catalog: Catalog, seen: _LogState, path: str) -> bytes | None:
        if seen is not self._seen or seen.generation != self._catalog.generation:
            return None  # another thread has moved on while this one waited for the database
        packed = catalog.packed_head_at(seen.packed_end, path)
        if packed:
            seen.heads.remember(path, packed)
        return packed

    def _seen_if_current(self) -> _LogState | None:
        """What was last seen of the log, if nothing has been added since."""
        seen = self._seen
        if seen is None or seen.generation != self._catalog.generation:
            return None
        if self.storage.stamp(seen.watch.name) != seen.watch.stamp:
            return None
        return seen

    def _catch_up(self, catalog: Catalog) -> _LogState:
        """Bring the catalog to the end of the log."""
        seen = self._seen_if_current()
        generation = self._catalog.generation
        # The catalog is asked too: damage, or an old copy put in its place, can take it backwards.
        if seen and catalog.is_at(seen.packed_end):
            return seen
        while True:
            start = catalog.position()
            is_unchecked = self._trusted_generation != generation
            if not segments.holds(self.storage, start, thorough=is_unchecked):
                raise Damaged("it does not match the log")
            if is_unchecked:
                catalog.locks.check()
            self._trusted_generation = generation
            try:
                scan = segments.scan(self.storage, start)
            except Corrupt:
                # The segment may have been compacted since the position was read.
                if catalog.position() != start:
                    continue
                if not segments.holds(self.storage, start, thorough=True):
                    raise Damaged("it does not match the log") from None
                raise
            if self._apply(catalog, start, scan):
                assert self._seen is not None
                return self._seen

    def _apply(self, catalog: Catalog, start: segments.Position, scan: segments.Scan) -> bool:
        """Bring the catalog to the end of a scan. True if that is the end of the log."""
        before = self._seen
        generation = self._catalog.generation
        # The cached heads can be carried forward only from the state in which the scan starts.
        heads = before.heads if before and before.generation == generation and before.end == start else HeadCache()
        if scan.end != start and not catalog.advance(start, scan, heads):
            # Another process has moved the catalog meanwhile, perhaps not as far as this scan.
            heads = HeadCache()
            reached = catalog.position()
            if (reached.segment, reached.offset) < (scan.end.segment, scan.end.offset):
                return False
        if scan.watch is None:
            return False
        self._seen = _LogState(generation, scan.end, scan.watch, pack(tuple(scan.end)), heads)
        return True


def _has_no_tail(seen: _LogState) -> bool:
    stamp = seen.watch.stamp
    return stamp is not None and stamp.size == seen.end.offset and not seen.end.sealed


def _may_share_a_sync(draft: Draft) -> bool:
    """Others who see an erasure or a person's save go on to remove things, so those are synced under the lock."""
    for change in draft.changes:
        if change["op"] not in _ORDINARY or change.get("cause") in ("edit", "conflict"):
            return False
    return draft.format > 1
