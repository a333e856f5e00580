"""The seam beneath the features: all that `Workspace`, agents, pages, adapters and commands may ask of a workspace.

`LocalAccess` implements it on a store that this process has open, `PastAccess` on an earlier point of one, and
`RemoteAccess` through a server. Whatever is written against it works on all three.
"""

from __future__ import annotations

import builtins
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self

from workspace.mirror.sync.report import Changes
from workspace.operations.access import StoreAccess
from workspace.operations.arguments import PathName
from workspace.search.hits import Hits
from workspace.store.content.model import Version
from workspace.store.history_model import Piece, Point, PointRequest, Snapshot, Work, WorkFilter
from workspace.store.memories import Match, MemoryQuery
from workspace.store.model import Actor
from workspace.store.selections import RecordFilter, Selection
from workspace.upkeep.reports import Cleanup, Erasure, Verification
from workspace.upkeep.requests import Policy, Subject
from workspace.views.viewer import Viewer


class Server(Protocol):
    def call(self, name: str, answer: Any, arguments: dict[str, Any], actor: Actor | None = None) -> Any:
        """Have it do what must be done beside the store. `answer` is the type of the result."""


class Access(StoreAccess, Protocol):
    """`StoreAccess`, with the services that run beside the store: views, search, upkeep and sync."""

    @property
    def views(self) -> Viewer: ...

    @property
    def host_directory(self) -> str:
        """Where this host keeps the workspace's cache and lock files."""

    @property
    def has_folder(self) -> bool:
        """Whether people's files stand in a directory on this host, and not in a bucket."""

    @property
    def server(self) -> Server | None:
        """The server, if the workspace is reached through one."""

    def narrowed(
        self, folder: str = "", *, read_only: bool = False, files_only: bool = False, only_path: str | None = None
    ) -> Self:
        """A scope within this one. It shares who is acting."""

    def close(self) -> None:
        """Release the locks of its running blocks and, unless it was derived from another, close the workspace."""

    def point(self, wanted: PointRequest, *, whole: bool) -> Point:
        """Raises `NotFound` if there is no such point or, with `whole`, if some of what stood then was pruned."""

    def at(self, point: Point) -> Access:
        """The same scope as it was then. It only reads files, and refuses everything else."""

    def work(self, wanted: WorkFilter, *, to_the_present: bool) -> Work:
        """The files that have such changes, each followed to the last of them or `to_the_present`."""

    def pieces(self, wanted: WorkFilter, limit: int) -> builtins.list[Piece]:
        """The latest pieces of work that have such changes, the latest first."""

    def snapshots(self) -> builtins.list[Snapshot]: ...

    def make_snapshot(self, name: str) -> Snapshot: ...

    def drop_snapshot(self, name: str) -> None: ...

    def search(self, text: str, wanted: Selection, limit: int) -> Hits: ...

    def search_records(self, text: str, wanted: Sequence[RecordFilter], limit: int) -> builtins.list[Version]:
        """The best matches among the records that any of the filters accepts, which are of different kinds."""

    def search_memories(self, wanted: MemoryQuery) -> builtins.list[Match]:
        """The best first. Unlike `search_records`, it gives each text once, and uses times and threads."""

    def count_by_owner(self, wanted: RecordFilter) -> dict[str | None, int]:
        """How many records the filter accepts, by owner. It needs at least one value, and none that is a container."""

    def erase(self, actor: Actor, subject: Subject, dry_run: bool) -> Erasure: ...

    def gc(self, policy: Policy, grace: float, dry_run: bool) -> Cleanup: ...

    def export(self, destination: PathName, storage_options: object) -> str:
        """Copy the scope to a new workspace or a zip, and return where that is."""

    # These need the whole workspace, and raise `Denied` in a scope.

    def verify(self, repair: bool, salvage: PathName | None) -> Verification: ...

    def upgrade(self) -> None: ...

    def sync(self, folder: PathName | None, *, dry_run: bool, force: bool) -> Changes: ...

    def watch(self, folder: PathName | None, stop: threading.Event) -> Iterator[Changes]:
        """Sync whenever something is saved, and yield each outcome, until `stop` is set."""

    def watching(self, folder: PathName | None) -> AbstractContextManager[None]:
        """The same in the background, for the length of a block."""

    def indexing(self) -> AbstractContextManager[None]:
        """Keep the search index up with the log in the background, for the length of a block."""
