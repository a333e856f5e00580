"""Several writes in one commit."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

from workspace.errors import InvalidInput
from workspace.operations.arguments import Data, Leases, PathName, Target
from workspace.operations.writing import Step, Writer
from workspace.store import checks, limits
from workspace.store.acting import lease_id
from workspace.store.model import Artifact


class Transaction:
    """Collects writes, and commits them all or none when its `with` block ends without an exception.

    Each write sees those before it. Reads through the workspace see none of them until the commit. Afterwards,
    `artifacts` has what each call would have returned by itself, in order.
    """

    def __init__(self, writer: Writer, lease: Leases | None) -> None:
        self._writer, self._lease = writer, lease
        self._leases: dict[object, None] = {}
        self._steps: list[Step] | None = None
        self.artifacts: list[Artifact] = []

    def __enter__(self) -> Self:
        if self._steps is not None:
            raise InvalidInput("The transaction is open already.", "start another with `ws.transaction()`.")
        self._steps, self._leases = [], {}
        self._admit(self._lease)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        steps, self._steps = self._steps or [], None
        staged = [step.staged for step in steps if step.staged]
        if kind is not None:
            self._writer.reader.store.unstage(*staged)
        elif steps:
            try:
                actor = self._writer.reader.acting.writer(list(self._leases))
            except InvalidInput:
                self._writer.reader.store.unstage(*staged)
                raise
            self.artifacts = self._writer.commit(actor, steps)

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
        """Like `Workspace.put`. The data is read now."""
        steps = self._admit(lease)
        described = {"description": description, "tags": tags, "metadata": metadata, "media_type": media_type}
        steps.append(
            self._writer.put_step(
                path, data, if_version=if_version, early=None, parents=parents, user_id=user_id, **described
            )
        )

    def delete(self, path: PathName, *, if_version: int | None = None, lease: Leases | None = None) -> None:
        """Like `Workspace.delete`."""
        self._admit(lease).append(self._writer.delete_step(path, if_version))

    def move(self, path: PathName, to: PathName, *, if_version: int | None = None, lease: Leases | None = None) -> None:
        """Like `Workspace.move`."""
        self._admit(lease).append(self._writer.move_step(path, to, if_version))

    def _admit(self, lease: object) -> list[Step]:
        if self._steps is None:
            raise InvalidInput("The transaction is not open.", "write inside `with ws.transaction() as tx:`.")
        if len(self._steps) >= limits.CHANGES:
            raise InvalidInput(f"A transaction takes at most {limits.CHANGES:,} changes.", "split it into several.")
        if lease is not None:
            self._leases.update(dict.fromkeys(map(lease_id, checks.several(lease, "leases", limits.LOCKED_PATHS))))
        return self._steps
