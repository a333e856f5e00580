"""What reads, writes and locks need of a workspace, wherever it is. Paths are local to the scope."""

from __future__ import annotations

import builtins
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self

from workspace.store.acting import Acting
from workspace.store.commits import Commit, Staged
from workspace.store.content.model import Version
from workspace.store.content.reader import ContentReader
from workspace.store.history_model import PathEnding
from workspace.store.job_model import JobQuery, QueueCounts, StoredJob
from workspace.store.leases.model import LockRequest
from workspace.store.leases.waiter import Granting
from workspace.store.model import Actor, Artifact, Lease, Lock
from workspace.store.paths import Address, Paths
from workspace.store.scope import Scope
from workspace.store.selections import Child, DeletedPage, EventPage, LockEnding, RecordFilter, RecordPage, Selection


class RunningBlock(Protocol):
    def close(self) -> None:
        """Release the lock, because its workspace is being closed."""

    def end(self, *, released: bool) -> None:
        """Stop presenting and renewing the lease."""


class StoreAccess(Granting, Protocol):
    """One scope of one workspace, for whoever `acting` names. Requests and answers are data, and never functions.

    A read sees every commit that was acknowledged before it. With `fresh=False` it is sure only of those that this
    handle has seen, which spares a bucket a request in the later steps of one call.
    """

    location: str
    scope: Scope
    acting: Acting
    paths: Paths

    @property
    def content(self) -> ContentReader:
        """The bytes of the versions that the calls below return."""

    def now(self) -> float:
        """The time in seconds, by the clock that leases go by."""

    def acting_as(self, actor: Actor) -> Self:
        """The same scope for work that outlives the context which began it, and must stay that actor's."""

    # Reading

    def resolve(self, target: object) -> Version:
        """The version that a target names, after a person's edit to its path is captured. Raises `NotFound`."""

    def head(self, path: str, *, fresh: bool = True) -> Version | None:
        """A path's latest version, after a person's edit to it is captured."""

    def find(self, address: Address, *, fresh: bool = True) -> Version | None:
        """The version as it is stored, with no look at the folder."""

    def require(self, address: Address, *, fresh: bool = True) -> Version:
        """Like `find`, but raises `NotFound` with what may have been meant."""

    def history(
        self, path: str, before: int = 2**62, limit: int = -1, *, fresh: bool = True
    ) -> builtins.list[Artifact]:
        """The path's last `limit` versions that are numbered below `before`, oldest first."""

    def endings(self, path: str) -> builtins.list[PathEnding]:
        """Each time that the path was deleted or moved away, the earliest first."""

    def derived(self, ref: str, limit: int) -> builtins.list[Artifact]:
        """Some of the versions that have this one as a parent."""

    def list(self, wanted: Selection, *, fresh: bool = True) -> builtins.list[Artifact]: ...

    def children(self, folder: str, after: str, limit: int) -> builtins.list[Child]:
        """One level of a folder, from the name after `after`."""

    def records(self, wanted: RecordFilter, before: str | None, *, fresh: bool = True) -> RecordPage:
        """A page of records, the latest first."""

    def events(
        self, after: int, prefix: str, limit: int, *, backwards: bool = False, all_records: bool = False
    ) -> EventPage: ...

    def last_seq(self) -> int: ...

    def entry(self, space: str, key: str, *, fresh: bool = True) -> Any:
        """A value that no file operation reaches, or `None`."""

    def entries(self, space: str) -> dict[str, Any]: ...

    def was_removed(self, path: str) -> bool:
        """Whether a version of this record was erased or pruned."""

    # Overviews

    def count(self, wanted: str | RecordFilter) -> int:
        """How many files there are beneath a folder, up to `limits.COUNTED_FILES`, or how many such records."""

    def record_scopes(self) -> builtins.list[str]:
        """The folders that have actions, tasks or memories of their own. This scope's is the empty one."""

    def deleted(self, folder: str, start: int, limit: int) -> DeletedPage:
        """Some of the deletions beneath a folder whose files are still gone, the latest first. A move is none."""

    def lock_endings(self, numbers: builtins.list[int]) -> builtins.list[LockEnding]:
        """More about the `unlock` events with these numbers."""

    def waiters(self) -> builtins.list[Lock]:
        """The places in the queues for locks, the earliest first. Each is the lock that its `holder` waits for."""

    def jobs(self, query: JobQuery) -> builtins.list[StoredJob]:
        """A running job that anybody may take over comes as ready, or as failed if that was its last attempt."""

    def queues(self) -> builtins.list[QueueCounts]:
        """Those of the acting user, or everybody's if no user is acting."""

    # Writing

    def require_writable(self) -> None: ...

    def stage(self, chunks: Iterable[bytes | memoryview], path: str | None = None) -> Staged:
        """Store content for a later commit. Committing it, or failing to, cleans up after it.

        If it is for a `path`, it may be stored as a change to that one's latest version. Chunks that are no iterator
        may then be read several times, until the commit.
        """

    def unstage(self, *staged: Staged) -> None:
        """Remove content that will not be committed."""

    def check_write(self, actor: Actor, path: str, if_version: int | None, *, capture: bool) -> Version | None:
        """Raise what a write would raise now, or return the head that it would follow.

        With `capture`, a person's save at the path is waited for and stored first.
        """

    def check_commit(self, commit: Commit) -> None:
        """Raise what a commit with no new content would raise now."""

    def capture(self, names: builtins.list[str]) -> None:
        """Store what people have saved at these paths."""

    def commit(self, commit: Commit) -> builtins.list[Artifact]:
        """Returns the version that each file change wrote or deleted."""

    def update_queue(self, path: str) -> AbstractContextManager[None]:
        """Lets updates of one path take turns, so that a slow one is not starved. Safety does not rest on it."""

    # Leases

    def before_lock(self, request: LockRequest) -> None:
        """Capture the edits from before a lock: they are nobody's conflict, and the holder should start from them."""

    def renew(self, lease: str, ttl: int | None) -> Lease: ...

    def keep_alive(self, leases: builtins.list[str]) -> None:
        """Renew those of these leases that have not ended."""

    def release(self, lease: str) -> None: ...

    def unlock(self, path: str, force: bool, only_fence: int | None = None) -> builtins.list[Lock]:
        """End the lease on `path`. With `only_fence`, any other lease that is there is a `Conflict`."""

    def locks(self) -> builtins.list[Lock]: ...

    def lock_on(self, path: str) -> Lock | None:
        """The lock on exactly this file or record, if one stands."""

    def sign_of_life(self) -> str | None:
        """Like that of `begin_block`, but one for the whole handle, which lasts until it is closed."""

    def begin_block(self) -> str | None:
        """Make a sign of life for a block's lease to carry, where others can tell from one that this process died."""

    def keep_block(self, lease: str, ttl: int, block: RunningBlock) -> None:
        """Renew the lease in the background unless `ttl` is 0, and have `close` and `release` tell the block."""

    def end_block(self, lease: str | None, process: str | None, *, released: bool) -> None:
        """Undo those two. If the lease was not `released`, others will find its process dead and end it."""
