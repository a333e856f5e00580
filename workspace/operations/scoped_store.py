"""`StoreAccess` to a store that this process has open, with its mirror kept in step."""

from __future__ import annotations

import builtins
import contextlib
import copy
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, TypeVar

from workspace.backends.base import Polling
from workspace.backends.oslock import OsLock
from workspace.backends.queueing import queued
from workspace.errors import Conflict, Denied, NotFound, OutcomeUnknown, Unavailable, WorkspaceError, reworded
from workspace.mirror.base import IgnoredFileInTheWay, KeepsChanging, Mirror
from workspace.mirror.deferring import Deferring
from workspace.operations.blocks import LocalBlocks
from workspace.store import paths, repeats
from workspace.store.acting import Acting
from workspace.store.catalog import lookup
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.locks import Hold
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.commits import Append, Commit, Move, MoveAll, Put, SetEntry, Staged
from workspace.store.content.changes import SMALLEST_BASE
from workspace.store.content.model import Version
from workspace.store.content.store import ContentStore
from workspace.store.draft import Draft
from workspace.store.history_model import PathEnding
from workspace.store.job_model import JobQuery, QueueCounts, StoredJob
from workspace.store.jobs import finding
from workspace.store.jobs.rules import JobWrites
from workspace.store.leases import rules
from workspace.store.leases.model import LockRequest, Refusal
from workspace.store.model import Actor, Artifact, Lease, Lock, from_milliseconds
from workspace.store.paths import Address, Paths
from workspace.store.repeats import AlreadyCommitted
from workspace.store.scope import WHOLE, Scope
from workspace.store.selections import Child, DeletedPage, EventPage, LockEnding, RecordFilter, RecordPage, Selection
from workspace.store.store import Store
from workspace.store.writes import Writes

if TYPE_CHECKING:
    from workspace.operations.access import RunningBlock

T = TypeVar("T")

_updating = threading.local()


class ScopedStore:
    """Joins a scope and the acting user to every read and commit, and owns the order of store and mirror.

    A person's edit is captured before its path is read, written or locked, and plain copies follow each commit.
    `StoreAccess` says what each method does.
    """

    def __init__(
        self,
        store: Store,
        mirror: Mirror,
        deferring: Deferring | None,
        blocks: LocalBlocks,
        scope: Scope,
        acting: Acting,
    ) -> None:
        self.store = store
        self.mirror = mirror
        self.deferring = deferring
        self.blocks = blocks
        self.scope = scope
        self.acting = acting
        self.location = f"{store.storage.location}/{scope.folder}" if scope.folder else store.storage.location
        self.paths = Paths(self.location)
        self._captures = mirror.captures and not scope.read_only
        self._is_whole = scope == WHOLE

    @property
    def content(self) -> ContentStore:
        return self.store.content

    @property
    def polling(self) -> Polling:
        return self.store.storage.polling

    def now(self) -> float:
        return self.store.clock()

    def acting_as(self, actor: Actor) -> Self:
        fixed = copy.copy(self)
        fixed.acting = self.acting.fixed_to(actor)
        return fixed

    def present_scope(self) -> Scope:
        """The handle's scope, for the user who is acting now."""
        return self.scope.for_user(self.acting.who().user_id)

    def ask(self, question: Callable[[ScopedCatalog], T], fresh: bool = True) -> T:
        scope = self.present_scope()
        read = self.store.read if fresh else self.store.read_cached
        return read(lambda catalog: question(self.as_seen(catalog, scope)))

    def as_seen(self, catalog: Catalog, scope: Scope) -> ScopedCatalog:
        return ScopedCatalog(catalog, scope)

    # Reading

    def resolve(self, target: object) -> Version:
        address = self.paths.address(target)
        if address.ref is not None:
            return self.require(address)
        head = self.head(address.path)
        if head and address.version is None:
            return head
        try:
            return self.require(address, fresh=False)
        except NotFound as error:
            if (
                address.version is None
                and self._may_name_strays()
                and self.mirror.has_stray(self._global(address.path))
            ):
                hint = "the folder has such a file, which is not stored: `workspace sync` stores it."
                raise reworded(error, hint=hint) from None
            raise

    def head(self, path: str, *, fresh: bool = True) -> Version | None:
        found = self._stored_head(path, fresh=fresh)
        if (
            found
            and self._captures
            and not self.deferring
            and self.mirror.before_read(self._global(path), found.artifact)
        ):
            return self.ask(lambda catalog: catalog.head(path))
        return found

    def _stored_head(self, path: str, *, fresh: bool) -> Version | None:
        found = None
        if self._is_whole and self.acting.who().user_id is None:
            found = self.store.cached_head(path)
        return found or self.ask(lambda catalog: catalog.head(path), fresh)

    def find(self, address: Address, *, fresh: bool = True) -> Version | None:
        return self.ask(lambda catalog: catalog.find(address), fresh)

    def require(self, address: Address, *, fresh: bool = True) -> Version:
        return self.ask(lambda catalog: lookup.require(catalog, address), fresh)

    def history(
        self, path: str, before: int = 2**62, limit: int = -1, *, fresh: bool = True
    ) -> builtins.list[Artifact]:
        return self.ask(lambda catalog: catalog.history(path, before, limit), fresh)

    def endings(self, path: str) -> builtins.list[PathEnding]:
        return self.ask(lambda catalog: catalog.endings(path), fresh=False)

    def derived(self, ref: str, limit: int) -> builtins.list[Artifact]:
        return [child.artifact for child in self.ask(lambda catalog: catalog.children_of(ref, limit), fresh=False)]

    def list(self, wanted: Selection, *, fresh: bool = True) -> builtins.list[Artifact]:
        return self.ask(lambda catalog: catalog.select(wanted), fresh)

    def children(self, folder: str, after: str, limit: int) -> builtins.list[Child]:
        return self.ask(lambda catalog: catalog.children(folder, after, limit))

    def records(self, wanted: RecordFilter, before: str | None, *, fresh: bool = True) -> RecordPage:
        return self.ask(lambda catalog: catalog.records(wanted, before), fresh)

    def events(
        self, after: int, prefix: str, limit: int, *, backwards: bool = False, all_records: bool = False
    ) -> EventPage:
        return self.ask(
            lambda catalog: catalog.events(after, prefix, limit, backwards=backwards, all_records=all_records)
        )

    def last_seq(self) -> int:
        return self.ask(ScopedCatalog.last_seq)

    def entry(self, space: str, key: str, *, fresh: bool = True) -> Any:
        return self.ask(lambda catalog: catalog.entry(space, key), fresh)

    def entries(self, space: str) -> dict[str, Any]:
        return self.ask(lambda catalog: catalog.entries(space))

    def was_removed(self, path: str) -> bool:
        return self.ask(lambda catalog: catalog.floor(path), fresh=False) is not None

    # Overviews

    def count(self, wanted: str | RecordFilter) -> int:
        return self.ask(lambda catalog: catalog.count(wanted), fresh=False)

    def record_scopes(self) -> builtins.list[str]:
        return self.ask(ScopedCatalog.record_scopes)

    def deleted(self, folder: str, start: int, limit: int) -> DeletedPage:
        return self.ask(lambda catalog: catalog.deleted(folder, start, limit))

    def lock_endings(self, numbers: builtins.list[int]) -> builtins.list[LockEnding]:
        return self.ask(lambda catalog: catalog.lock_endings(numbers), fresh=False)

    def waiters(self) -> builtins.list[Lock]:
        def waiting(draft: Draft) -> builtins.list[Lock]:
            return [
                Lock(hold.path, hold.agent, hold.reason, from_milliseconds(hold.expires), hold.seq)
                for hold in draft.catalog.holds_touching("")
                if not (hold.granted or hold.hidden or draft.lapse(hold))
            ]

        return self.dry_run(self.acting.who(), waiting, fresh=False)

    def jobs(self, query: JobQuery) -> builtins.list[StoredJob]:
        return self.dry_run(self.acting.who(), lambda draft: finding.matching(draft, query))

    def queues(self) -> builtins.list[QueueCounts]:
        return self.dry_run(self.acting.who(), finding.queues)

    # Writing

    def require_writable(self) -> None:
        self.store.require_open()
        if self.scope.read_only:
            raise Denied("The workspace is read-only here.", "ask for access that may write.")

    def stage(self, chunks: Iterable[bytes | memoryview], path: str | None = None) -> Staged:
        self.require_writable()
        if path is None or (isinstance(chunks, list) and sum(map(len, chunks)) < SMALLEST_BASE):
            return self.store.stage(chunks)
        if self._is_whole and self.acting.who().user_id is None:
            return self.store.stage(chunks, self.store.journal.likely_head(path))
        return self.store.stage(chunks, self.ask(lambda catalog: catalog.head(path), fresh=False))

    def unstage(self, *staged: Staged) -> None:
        self.store.unstage(*staged)

    def check_write(self, actor: Actor, path: str, if_version: int | None, *, capture: bool) -> Version | None:
        def admit(draft: Draft) -> Version | None:
            writes = Writes(draft)
            writes.admit(path, if_version)
            return writes.head(path)

        self.require_writable()
        if capture and not self.deferring:
            self.before_write(path)
        return self.dry_run(actor, admit)

    def check_commit(self, commit: Commit) -> None:
        self.dry_run(commit.actor, lambda draft: Writes(draft).apply(commit), fresh=False)

    def capture(self, names: builtins.list[str]) -> None:
        if self._captures:
            for path in names:
                self._capture(path)

    def commit(self, commit: Commit) -> builtins.list[Artifact]:
        self.require_writable()
        if repeats.current_key.get() is None:
            return self._commit(commit)
        try:
            with self._unless_committed():
                return self._commit(commit)
        except AlreadyCommitted as first:
            self.store.journal.make_durable()  # whoever made it may have failed to, or died before
            (self.deferring or self.mirror).after_commit(map(self._global, _arriving(commit)))
            return [self.require(Address(ref), fresh=False).artifact for ref in first.refs]

    @contextlib.contextmanager
    def _unless_committed(self) -> Iterator[None]:
        """A request that comes again may be refused for what it did the first time, such as ending its lease."""
        try:
            yield
        except WorkspaceError as error:
            key = repeats.current_key.get()
            if key and not isinstance(error, AlreadyCommitted | OutcomeUnknown | Unavailable):
                self.store.read_cached(lambda catalog: repeats.require_new(catalog, key))
            raise

    def _commit(self, commit: Commit) -> builtins.list[Artifact]:
        arriving = _arriving(commit)
        key = repeats.current_key.get()

        def build(draft: Draft) -> tuple[builtins.list[Artifact], builtins.list[str]]:
            if key:
                repeats.require_new(draft.whole, key)
            writes = Writes(draft)
            results = writes.apply(commit)
            if commit.jobs:
                results += JobWrites(draft, writes).apply(commit.jobs)
            if key:
                repeats.note(draft, key, [artifact.ref for artifact in results])
            # Deletions come first, since a new file may need the name of an old folder, or the reverse.
            return results, sorted(arriving, key=lambda path: writes.head(path) is not None)

        if commit.is_poll and not self.store.dry_run(commit.actor, build, scope=self.scope)[0].changes:
            return []
        with self.store.staging(*[change.staged for change in commit.changes if isinstance(change, Put | Append)]):
            for path, sha256 in () if self.deferring else arriving.items():
                if not paths.record_kind(path):  # a new record has no file yet, and an edit to an old one is a conflict
                    self.before_write(path, sha256)
            for path in {change.path for change in commit.changes if isinstance(change, Append)}:
                self._hash_ahead(path)
            try:
                results, changed = self.store.commit(commit.actor, build, scope=self.scope, durable=commit.durable)
            except (OutcomeUnknown, KeyboardInterrupt):
                (self.deferring or self.mirror).after_commit(map(self._global, arriving))
                raise
        (self.deferring or self.mirror).after_commit(map(self._global, changed))
        return results

    @contextlib.contextmanager
    def update_queue(self, path: str) -> Iterator[None]:
        if getattr(_updating, "active", False):  # an update within an update might wait for itself
            yield
            return
        _updating.active = True
        try:
            with queued(OsLock.striped(f"{self.store.storage.local}/locks", "update", paths.key(self._global(path)))):
                yield
        finally:
            _updating.active = False

    def _hash_ahead(self, path: str) -> None:
        """A handle's first append to a file reads all of it, which must not happen under the commit lock."""
        head = self._stored_head(path, fresh=False)
        if head and self.store.format() > 1:
            with contextlib.suppress(NotFound):
                self.content.hash_state(head)

    @contextlib.contextmanager
    def freeing_space(self) -> Iterator[None]:
        """For a block that must work on a full disk."""
        with self.store.journal.using_reserve():
            for database in (self.store.database, self.mirror.checkouts.database):
                if database.private:  # there may be room for its files now
                    database.close()
            yield

    def dry_run(self, actor: Actor, build: Callable[[Draft], T], *, fresh: bool = True) -> T:
        return self.store.dry_run(actor, build, scope=self.scope, fresh=fresh)[1]

    def commit_draft(self, actor: Actor, build: Callable[[Draft], T], *, durable: bool | None = None) -> T:
        """For the changes that are no file's, which the rules for leases and upkeep make."""
        self.require_writable()
        return self.store.commit(actor, build, scope=self.scope, durable=durable)

    def commit_once(self, actor: Actor, build: Callable[[Draft], T]) -> T:
        """The same, but for a request that has come before it raises `AlreadyCommitted`."""
        key = repeats.current_key.get()
        if key is None:
            return self.commit_draft(actor, build)

        def with_its_key(draft: Draft) -> T:
            repeats.require_new(draft.whole, key)
            result = build(draft)
            repeats.note(draft, key, [])
            return result

        return self.commit_draft(actor, with_its_key)

    # Leases

    def before_lock(self, request: LockRequest) -> None:
        if not self._captures or self.deferring or paths.record_kind(request.paths[0]):
            return
        for path in request.paths:
            beneath = self.list(Selection(path.strip("/")))
            for artifact in beneath:
                self.mirror.before_read(self._global(artifact.path), artifact)
            if not beneath and not path.endswith("/") and not self._is_locked(path):
                self._capture(path)

    def try_lock(self, actor: Actor, request: LockRequest, *, queue: bool, is_first: bool) -> Lease | Refusal:
        def build(draft: Draft) -> Lease | Refusal:
            return rules.grant(draft, request, queue_for=int(self.polling.claim * 1000) if queue else 0)

        if not is_first:  # most tries of a waiter change nothing, and need not take the commit lock
            draft, outcome = self.store.dry_run(actor, build, scope=self.scope)
            if not draft.changes:
                return outcome
        return self.commit_draft(actor, build)

    def withdraw(self, actor: Actor, lease: str) -> None:
        self.commit_draft(actor, lambda draft: rules.withdraw(draft, lease))

    def renew(self, lease: str, ttl: int | None) -> Lease:
        return self.commit_draft(self.acting.who(), lambda draft: rules.renew(draft, lease, ttl))

    def keep_alive(self, leases: builtins.list[str]) -> None:
        self.commit_draft(self.acting.who(), lambda draft: rules.renew_all(draft, leases), durable=False)

    def release(self, lease: str) -> None:
        self._capture_holders_edits(self.ask(lambda catalog: catalog.holds_of(lease), fresh=False))
        self.commit_once(self.acting.who(), lambda draft: rules.release(draft, lease))
        self.blocks.note_release(lease)

    def unlock(self, path: str, force: bool, only_fence: int | None = None) -> builtins.list[Lock]:
        actor = self.acting.who()
        with self._unless_committed():
            self._capture_holders_edits(self.dry_run(actor, lambda draft: rules.lease_to_unlock(draft, path, force)))
        return self.commit_once(actor, lambda draft: rules.unlock(draft, path, force, only_fence))

    def locks(self) -> builtins.list[Lock]:
        return self.dry_run(self.acting.who(), rules.listed)

    def lock_on(self, path: str) -> Lock | None:
        return self.dry_run(self.acting.who(), lambda draft: rules.lock_on(draft, path), fresh=False)

    def sign_of_life(self) -> str | None:
        self.require_writable()
        return self.store.liveness.own

    def begin_block(self) -> str | None:
        self.require_writable()
        return self.blocks.begin()

    def keep_block(self, lease: str, ttl: int, block: RunningBlock) -> None:
        self.blocks.keep(lease, ttl, block, self)

    def end_block(self, lease: str | None, process: str | None, *, released: bool) -> None:
        self.blocks.end(lease, process, released=released)

    # The mirror, which works with global paths

    def unstored_files(self, folder: str) -> builtins.list[str]:
        """The files that stand in a folder and were never stored."""
        if not (self.mirror.captures and self._may_name_strays()):
            return []
        names = [name.encode(errors="backslashreplace").decode() for name in self.mirror.names(self._global(folder))]
        strays = self.store.read_cached(lambda catalog: [name for name in names if not catalog.last(name)])
        return sorted(self.within(strays))

    def within(self, global_paths: Iterable[str]) -> builtins.list[str]:
        """Those that are in the scope's folder, as local paths."""
        return list(filter(None, map(self.scope.to_local, global_paths)))

    def _global(self, path: str) -> str:
        return self.scope.to_global(path)

    def _may_name_strays(self) -> bool:
        """A file that is not stored has no owner, so it could be any user's."""
        return not self.scope.files_only and self.acting.who().user_id is None

    def before_write(self, path: str, arriving: str | None = None) -> None:
        """The mirror knows no scope, so its refusals are put into words here."""
        try:
            self.mirror.before_write(self._global(path), arriving)
        except KeepsChanging as error:
            head = self.find(Address(path=path), fresh=False)
            raise Conflict(
                f"The file {path} in the folder has kept changing for {error.seconds:.0f} s.",
                "try again when the program that is writing it has finished.",
                head.artifact if head else None,
                path=path,
            ) from None
        except IgnoredFileInTheWay:
            message = f"The folder has an ignored file at {path}, which this would replace."
            raise Denied(message, "choose another path, or move that file.", path=path) from None

    def _is_locked(self, path: str) -> bool:
        return any(hold.granted for hold in self.ask(lambda catalog: catalog.holds_touching(paths.key(path))))

    def _capture_holders_edits(self, holds: Iterable[Hold]) -> None:
        """Before a lock for editing ends, what was saved under it becomes the holder's."""
        for hold in holds:
            if hold.edits and self._captures:
                beneath = [artifact.path for artifact in self.list(Selection(hold.path.strip("/")))]
                is_a_new_file = not beneath and not hold.path.endswith("/")
                for path in [hold.path] if is_a_new_file else beneath:
                    self._capture(path)

    def _capture(self, path: str) -> None:
        with contextlib.suppress(Denied):  # an ignored file may be locked, and stays as it is
            self.before_write(path)


def _arriving(commit: Commit) -> dict[str, str | None]:
    """The paths that a commit changes, each with the SHA-256 of the content that it is first given, if any."""
    arriving: dict[str, str | None] = {}
    for change in commit.changes:
        if isinstance(change, Move | MoveAll):
            for move in [change] if isinstance(change, Move) else change.moves:
                arriving.setdefault(move.path, None)
                arriving.setdefault(move.to, None)
        elif not isinstance(change, SetEntry):
            arriving.setdefault(change.path, change.staged.content.sha256 if isinstance(change, Put) else None)
    return arriving
