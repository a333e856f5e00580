"""What a listing asks for, as data, and the pages in which long answers come."""

from __future__ import annotations

import fnmatch
from collections.abc import Mapping
from typing import Any, NamedTuple

from workspace.store.content.model import Version
from workspace.store.model import Artifact, Event
from workspace.store.paths import RECORDS


class Selection(NamedTuple):
    """Some of the latest versions, in an order."""

    prefix: str = ""
    glob: str | None = None
    tags: tuple[str, ...] = ()
    agent: str | None = None
    where: Mapping[str, Any] = {}
    newest: bool = False
    after: str | int | None = None
    """The path, or with `newest` the `seq`, of the last artifact of the page before."""
    limit: int | None = None


class RecordFilter(NamedTuple):
    """The records of one kind and one owner that have some metadata values."""

    kind: str
    """The folder beneath `_agents/`."""
    values: Mapping[str, Any]
    """The rarest first."""
    owner: str | None
    """`None` is for the records that have no user."""
    any_owner: bool = False

    @property
    def folder(self) -> str:
        return f"{RECORDS}/{self.kind}"

    def accepts(self, record: Artifact) -> bool:
        return (self.any_owner or record.user_id == self.owner) and has_values(record, self.values)


class Child(NamedTuple):
    """A name in a folder, with its latest version. A subfolder's name ends in `/`, and it has none."""

    name: str
    artifact: Artifact | None


class RecordPage(NamedTuple):
    records: list[Version]
    before: str | None
    """The path to go on from, or `None` after the last page."""


class EventPage(NamedTuple):
    events: list[Event]
    reached: int
    """The change to go on from. There are no other events up to it."""
    is_last: bool


class DeletedPage(NamedTuple):
    events: list[Event]
    total: int


class LockEnding(NamedTuple):
    """How the change `seq` ended a lock: `released`, `expired`, `died` or `forced`."""

    seq: int
    cause: str
    holder: str


def has_values(artifact: Artifact, values: Mapping[str, Any]) -> bool:
    metadata = artifact.metadata
    return all(name in metadata and _is_same(metadata[name], value) for name, value in values.items())


def _is_same(one: object, other: object) -> bool:
    """As in JSON, where `true` is not 1."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def matches(glob: str, path: str, prefix: str = "") -> bool:
    """A pattern with no slash matches names at any depth. Any other starts at the root or at the prefix."""
    segments = path.split("/")
    if "/" not in glob:
        return fnmatch.fnmatchcase(segments[-1], glob)
    reached = {0, prefix.count("/") + 1} if prefix else {0}  # how many segments the pattern so far may have matched
    for part in glob.split("/"):
        if part == "**":
            reached = set(range(min(reached), len(segments) + 1))
        elif part not in ("", "."):
            reached = {at + 1 for at in reached if at < len(segments) and fnmatch.fnmatchcase(segments[at], part)}
        if not reached:
            return False
    return len(segments) in reached
