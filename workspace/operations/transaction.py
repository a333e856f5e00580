"""Several writes in one commit."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from workspace.errors import InvalidInput
from workspace.operations import writing
from workspace.operations.arguments import Data, Leases, PathName, Target
from workspace.store import limits
from workspace.store.acting import lease_ids
from workspace.store.commits import Append, Change, Commit, Put
from workspace.store.job_model import EndJob, job_id_at
from workspace.store.model import Artifact

if TYPE_CHECKING:
    from workspace.operations.access import StoreAccess


class JobEnding(NamedTuple):
    """What a commit must hold to finish a job."""

    change: EndJob
    outputs: list[Put]
    """A large result."""
    committed: Callable[[Artifact, bool], None]
    """Takes the job's new record, and whether its end has yet to reach some of the jobs that wait for it."""


class Transaction:
    """Collects writes, and commits them all or none when its `with` block ends without an exception.

    `Workspace.transaction` makes one. Each write sees those before it, and reads through the workspace see none of
    them until the commit. Versions and locks are checked at the commit, so it is the end of the block that raises
    `Conflict`, `Locked`, `LeaseLost` or `NotFound`.

    Attributes:
        artifacts: After the block, what each call would have returned by itself, in order.

    Example:
        >>> with ws.transaction() as tx:
        ...     tx.move("draft.md", "report.md")
        ...     tx.put("status.json", {"done": True})
    """

    def __init__(self, access: StoreAccess, lease: Leases | None, ending: Callable[[Any, Any], JobEnding]) -> None:
        self._access = access
        self._ending_of = ending
        self._endings: list[JobEnding] = []
        self._lease = lease
        self._leases: dict[str, None] = {}
        self._changes: list[Change] | None = None
        self.artifacts: list[Artifact] = []

    def __enter__(self) -> Self:
        if self._changes is not None:
            raise InvalidInput("The transaction is open already.", "start another with `ws.transaction()`.")
        self._changes = []
        self._leases = {}
        self._endings = []
        self._admit(self._lease)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        outputs = [output for ending in self._endings for output in ending.outputs]
        changes = [*(self._changes or []), *outputs]
        self._changes = None
        staged = [change.staged for change in changes if isinstance(change, Put | Append)]
        if kind is not None:
            self._access.unstage(*staged)
        elif changes or self._endings:
            try:
                actor = self._access.acting.writer(list(self._leases))
            except InvalidInput:
                self._access.unstage(*staged)
                raise
            results = self._access.commit(Commit(actor, changes, jobs=[ending.change for ending in self._endings]))
            self.artifacts = results[: len(changes) - len(outputs)]
            of_jobs = results[len(changes) :]
            records = [record for record in of_jobs if job_id_at(record.path)]
            for ending, record in zip(self._endings, records, strict=True):
                ending.committed(record, len(of_jobs) > len(records))

    def put(
        self,
        path: PathName,
        data: Data,
        *,
        description: str | None = None,
        tags: Iterable[str] | None = None,
        metadata: dict[str, Any] | None = None,
        media_type: str | None = None,
        parents: Iterable[Target] | None = None,
        user_id: str | None = None,
        if_version: int | None = None,
        lease: Leases | None = None,
    ) -> None:
        """Store `data` as the next version of `path` when the transaction commits.

        Args:
            path: The file, from the workspace's root.
            data: What `Workspace.put` takes. It is read now.
            description: A sentence for people and for search. Like the next two, kept if not given.
            tags: Words by which `list` and `search` filter.
            metadata: JSON data by which `list` filters.
            media_type: By default, it follows from the path's extension or from the data.
            parents: The versions that this one was made from.
            user_id: The end user to whom it belongs.
            if_version: Commit only if this is the path's latest version. With 0, the path must not exist.
            lease: Lets the whole transaction through a lock.

        Raises:
            InvalidInput: An argument is malformed, or the transaction is not open or has 10,000 changes.
        """
        changes = self._admit(lease)
        change = writing.put(
            self._access,
            path,
            data,
            if_version,
            description=description,
            tags=tags,
            metadata=metadata,
            media_type=media_type,
            parents=parents,
            user_id=user_id,
        )
        changes.append(change)

    def append(self, path: PathName, data: Data, *, if_version: int | None = None, lease: Leases | None = None) -> None:
        """Add `data` to the end of `path` when the transaction commits, creating the file if it is absent.

        Args:
            path: The file, from the workspace's root.
            data: What `Workspace.append` takes. It is read now.
            if_version: Commit only if this is the path's latest version.
            lease: Lets the whole transaction through a lock.

        Raises:
            InvalidInput: An argument is malformed, or the transaction is not open or has 10,000 changes.
        """
        self._admit(lease).append(writing.append(self._access, path, data, if_version))

    def delete(self, path: PathName, *, if_version: int | None = None, lease: Leases | None = None) -> None:
        """Remove `path` when the transaction commits. Its history stays.

        Args:
            path: The file, from the workspace's root.
            if_version: Commit only if this is the path's latest version.
            lease: Lets the whole transaction through a lock.

        Raises:
            InvalidInput: An argument is malformed, or the transaction is not open or has 10,000 changes.
        """
        self._admit(lease).append(writing.delete(self._access, path, if_version))

    def move(self, path: PathName, to: PathName, *, if_version: int | None = None, lease: Leases | None = None) -> None:
        """Rename `path` when the transaction commits.

        Args:
            path: The file, from the workspace's root.
            to: Its new path, which must be free by then.
            if_version: Commit only if this is the latest version of `path`.
            lease: Lets the whole transaction through a lock.

        Raises:
            InvalidInput: An argument is malformed, or the transaction is not open or has 10,000 changes.
        """
        self._admit(lease).append(writing.move(self._access, path, to, if_version))

    def finish(self, job: Any, result: Any = None) -> None:
        """Finish a job when the transaction commits, so that its output is there exactly once.

        If another worker has taken the job over, the commit raises `LeaseLost` and writes nothing.

        Args:
            job: The `Job` that `claim` returned.
            result: What `Job.finish` takes.

        Raises:
            InvalidInput: JSON cannot carry the result, the job is not claimed or is of another scope, or the
                transaction is not open.
        """
        self._admit(None)
        ending = self._ending_of(job, result)
        self._endings.append(ending)
        self._admit(ending.change.lease)

    def _admit(self, lease: object) -> list[Change]:
        """The list to which one more change may be added."""
        if self._changes is None:
            raise InvalidInput("The transaction is not open.", "write inside `with ws.transaction() as tx:`.")
        if len(self._changes) >= limits.CHANGES:
            raise InvalidInput(f"A transaction takes at most {limits.CHANGES:,} changes.", "split it into several.")
        if lease is not None:
            self._leases.update(dict.fromkeys(lease_ids(lease)))
        return self._changes
