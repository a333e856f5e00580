"""`Access` to a workspace in a directory or a bucket, which this process opens itself."""

from __future__ import annotations

import builtins
import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self, TypeVar

from workspace.backends.disk import Disk
from workspace.backends.location import open_storage
from workspace.backends.system import PerProcess
from workspace.errors import Denied, InvalidInput
from workspace.mirror.base import Mirror
from workspace.mirror.deferring import Deferring
from workspace.mirror.folder import FolderMirror
from workspace.operations.arguments import PathName
from workspace.operations.blocks import LocalBlocks
from workspace.operations.scoped_store import ScopedStore
from workspace.store import config, paths, snapshotting
from workspace.store.acting import Acting
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.past import PastCatalog
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.catalog.scoped_history import ScopedHistory
from workspace.store.history_model import Piece, Point, PointRequest, Snapshot, Work, WorkFilter
from workspace.store.model import Actor
from workspace.store.scope import WHOLE, Scope
from workspace.store.store import Store

if TYPE_CHECKING:
    from workspace.mirror.sync.report import Changes
    from workspace.mirror.sync.syncer import Syncer
    from workspace.search.engine import SearchEngine
    from workspace.search.hits import Hits
    from workspace.store.content.model import Version
    from workspace.store.memories import Match, MemoryQuery
    from workspace.store.model import Artifact
    from workspace.store.selections import RecordFilter, Selection
    from workspace.upkeep.reports import Cleanup, Erasure, Verification
    from workspace.upkeep.requests import Policy, Subject
    from workspace.views.viewer import Viewer

T = TypeVar("T")


def open_local(
    location: PathName,
    agent: str,
    *,
    durable: bool = True,
    storage_options: Any = None,
    create: bool = True,
    model: str | None = None,
    plain_files: bool | Literal["deferred"] = True,
) -> LocalAccess:
    if plain_files not in (True, False, "deferred"):
        raise InvalidInput(f"`plain_files` cannot be {paths.shown(plain_files)}.", "pass True, False or 'deferred'.")
    storage = open_storage(location, storage_options)
    acting = Acting(storage.location, agent)
    settings = config.prepare(storage, create=create)
    storage.open_cache(settings.id)
    store = Store(storage, settings, durable=durable)
    mirror: Mirror
    if isinstance(storage, Disk):
        mirror = FolderMirror(store)
    else:
        from workspace.mirror.bucket import BucketMirror
        from workspace.upkeep.scrubbing import Scrubber

        mirror = BucketMirror(store, storage)
        store.after_erasure = Scrubber(store, mirror).follow

    def new_search_engine() -> SearchEngine:
        from workspace.search.engine import SearchEngine

        return SearchEngine(store, model)

    deferring = None
    if not plain_files or (plain_files == "deferred" and isinstance(storage, Disk)):  # a bucket's are always deferred
        deferring = Deferring(mirror, writes_later=bool(plain_files))
    if plain_files:
        with mirror.checkouts.database.waiting(0):  # or a suspended writer would hold up a reader
            mirror.catch_up()
    search = PerProcess(new_search_engine)  # tantivy's threads do not survive a fork
    return LocalAccess(store, mirror, deferring, LocalBlocks(store, agent), WHOLE, acting, search, owns_store=True)


class LocalAccess(ScopedStore):
    """Hands the scope to search and upkeep. Each of those is imported when it is first used, to keep start-up short.

    `Access` says what each method does.
    """

    def __init__(
        self,
        store: Store,
        mirror: Mirror,
        deferring: Deferring | None,
        blocks: LocalBlocks,
        scope: Scope,
        acting: Acting,
        search: PerProcess[SearchEngine],
        *,
        owns_store: bool = False,
    ) -> None:
        super().__init__(store, mirror, deferring, blocks, scope, acting)
        self.search_engine = search
        self._owns_store = owns_store

    @property
    def views(self) -> Viewer:
        from workspace.views.viewer import Viewer

        return Viewer(self)

    @property
    def host_directory(self) -> str:
        return self.store.storage.local

    @property
    def server(self) -> None:
        return None

    @property
    def has_folder(self) -> bool:
        return self.mirror.captures

    def narrowed(
        self, folder: str = "", *, read_only: bool = False, files_only: bool = False, only_path: str | None = None
    ) -> Self:
        scope = self.present_scope().narrowed(folder, read_only, files_only, only_path)
        return self._derived(scope.for_user(None), self.acting)  # the user is taken anew at each call

    def acting_as(self, actor: Actor) -> Self:
        return self._derived(self.scope, self.acting.fixed_to(actor))

    def close(self) -> None:
        if self.store.closed:
            return
        if not self._owns_store:
            self.blocks.close_those_of(self)
            return
        self.blocks.close()
        if self.deferring:
            self.deferring.close()
        self.mirror.close()
        self.store.close()
        self.search_engine.take()

    def point(self, wanted: PointRequest, *, whole: bool) -> Point:
        def find(history: ScopedHistory) -> Point:
            point = history.point(wanted)
            if whole:
                history.require_whole(point)
            return point

        return self._ask_history(find)

    def at(self, point: Point) -> LocalAccess:
        return PastAccess(self, self.scope, self.acting, point)

    def capture(self, names: builtins.list[str]) -> None:
        """A file that is gone may have been moved, and only a look at the whole folder tells."""
        super().capture(names)
        if self._captures and any(map(self._has_vanished, names)):
            with contextlib.closing(self._whole_syncer()) as syncer:
                syncer.run(dry_run=False, force=False)

    def _has_vanished(self, path: str) -> bool:
        place = self.scope.to_global(path)
        return self.mirror.checkouts.get(place) is not None and not self.mirror.has_stray(place)

    def work(self, wanted: WorkFilter, *, to_the_present: bool) -> Work:
        return self._ask_history(lambda history: history.work(wanted, to_the_present=to_the_present))

    def pieces(self, wanted: WorkFilter, limit: int) -> builtins.list[Piece]:
        return self._ask_history(lambda history: history.pieces(wanted, limit))

    def snapshots(self) -> builtins.list[Snapshot]:
        return self._ask_history(ScopedHistory.snapshots)

    def make_snapshot(self, name: str) -> Snapshot:
        scope = self.present_scope()
        return self.commit_once(self.acting.who(), lambda draft: snapshotting.make(draft, scope, name))

    def drop_snapshot(self, name: str) -> None:
        scope = self.present_scope()
        self.commit_once(self.acting.who(), lambda draft: snapshotting.drop(draft, scope, name))

    def _ask_history(self, question: Callable[[ScopedHistory], T]) -> T:
        scope = self.present_scope()
        return self.store.snapshot(lambda catalog: question(ScopedHistory(catalog, scope)))

    def search(self, text: str, wanted: Selection, limit: int) -> Hits:
        wanted = wanted._replace(prefix=self.scope.to_global(wanted.prefix))
        return self.search_engine.get().search(self.present_scope(), text, wanted, limit)

    def search_records(self, text: str, wanted: Sequence[RecordFilter], limit: int) -> builtins.list[Version]:
        by_folder = {self.scope.to_global(one.folder): one for one in wanted}
        return self.search_engine.get().search_records(self.present_scope(), text, by_folder, limit)

    def search_memories(self, wanted: MemoryQuery) -> builtins.list[Match]:
        by_folder = {self.scope.to_global(one.folder): one for one in wanted.filters}
        return self.search_engine.get().search_memories(self.present_scope(), wanted, by_folder)

    def count_by_owner(self, wanted: RecordFilter) -> dict[str | None, int]:
        return self.ask(lambda catalog: catalog.count_by_owner(wanted))

    def erase(self, actor: Actor, subject: Subject, dry_run: bool) -> Erasure:
        from workspace.upkeep.erasing import erase

        places = [self.scope.to_global(path) for path in subject.only or [subject.prefix]]
        return erase(self, actor, subject, places, dry_run)

    def gc(self, policy: Policy, grace: float, dry_run: bool) -> Cleanup:
        from workspace.upkeep.cleanup import gc

        return gc(self, policy, grace, dry_run)

    def export(self, destination: PathName, storage_options: object) -> str:
        from workspace.upkeep import export

        def write_files(location: str) -> None:
            with contextlib.closing(open_local(location, self.acting.agent, storage_options=storage_options)) as new:
                new.mirror.repair()

        return export.export(self, destination, storage_options, write_files)

    def verify(self, repair: bool, salvage: PathName | None) -> Verification:
        from workspace.upkeep.repair import verify

        self._require_whole(self.scope if salvage is None else self.present_scope())
        return verify(self.store, self.mirror, self.search_engine.get(), self.present_scope(), repair, salvage)

    def upgrade(self) -> None:
        from workspace.upkeep.upgrading import upgrade

        self._require_whole(self.present_scope())
        upgrade(self.store, self.acting.who().agent)

    def sync(self, folder: PathName | None, *, dry_run: bool, force: bool) -> Changes:
        with contextlib.closing(self._syncer(folder, looking=dry_run)) as syncer:
            return syncer.run(dry_run=dry_run, force=force)

    def watch(self, folder: PathName | None, stop: threading.Event) -> Iterator[Changes]:
        from workspace.mirror.sync.watching import watch

        return watch(self._syncer(folder), stop)

    def watching(self, folder: PathName | None) -> AbstractContextManager[None]:
        from workspace.mirror.sync.watching import in_the_background

        return in_the_background(self._syncer(folder))

    def indexing(self) -> AbstractContextManager[None]:
        return self.search_engine.get().in_the_background()

    def _derived(self, scope: Scope, acting: Acting) -> Self:
        return type(self)(self.store, self.mirror, self.deferring, self.blocks, scope, acting, self.search_engine)

    def _syncer(self, folder: PathName | None, *, looking: bool = False) -> Syncer:
        self._require_whole(self.scope)
        return self._whole_syncer(folder, looking=looking)

    def _whole_syncer(self, folder: PathName | None = None, *, looking: bool = False) -> Syncer:
        from workspace.mirror.sync.syncer import Syncer

        return Syncer(self.store, self.mirror, folder, looking=looking)

    def _require_whole(self, scope: Scope) -> None:
        if scope != WHOLE:
            raise Denied("That concerns the whole workspace.", "do it in no scope and for no user.")


class PastAccess(LocalAccess):
    """A scope as it was at a point. It reads files, and refuses all that has no past or would change something."""

    def __init__(self, present: LocalAccess, scope: Scope, acting: Acting, point: Point) -> None:
        read_only = scope._replace(read_only=True)
        super().__init__(present.store, present.mirror, None, present.blocks, read_only, acting, present.search_engine)
        self._point = point

    def as_seen(self, catalog: Catalog, scope: Scope) -> ScopedCatalog:
        ScopedHistory(catalog, scope).require_whole(self._point)  # `gc` may have run since the last call
        return ScopedCatalog(PastCatalog.of(catalog, self._point.seq), scope)

    def require_writable(self) -> None:
        raise self._point.refusal_to_change()

    @property
    def polling(self) -> NoReturn:
        """Only one who waits for a change asks for it."""
        self._refuse()

    def derived(self, ref: str, limit: int) -> builtins.list[Artifact]:
        return [child for child in super().derived(ref, limit) if child.seq <= self._point.seq]

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise self._point.refusal_of_the_present()

    search = search_records = search_memories = count_by_owner = records = record_scopes = deleted = _refuse
    locks = lock_on = lock_endings = waiters = jobs = queues = _refuse
    at = work = pieces = snapshots = gc = erase = verify = sync = watch = watching = _refuse

    def _derived(self, scope: Scope, acting: Acting) -> Self:
        return type(self)(self, scope, acting, self._point)

    def _may_name_strays(self) -> bool:
        return False
