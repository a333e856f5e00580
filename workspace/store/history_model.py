"""Points in the past, and the changes between them, as data."""

from __future__ import annotations

import fnmatch
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from workspace.errors import Denied, InvalidInput
from workspace.store.content.model import Version

UNKNOWN = "unknown"
"""Signs a change whose author cannot be told."""
GIT = "git"
"""Signs what a switch, a pull or a rebase changed."""


@dataclass(frozen=True)
class Snapshot:
    """A name for a point in the workspace's history. `gc` keeps every version that was the latest then.

    Attributes:
        name: What `at`, `since` and `until` take. One that was made in a scope beneath this begins with its folder.
        seq: The last change before it.
        time: When it was made, in UTC.
        agent: Who made it.
        user_id: The user who was acting, if any.
    """

    name: str
    seq: int
    time: datetime
    agent: str
    user_id: str | None = None


class PointRequest(NamedTuple):
    """A point as a caller gave it. A snapshot of that name comes first, and then whichever of the others is set."""

    spelling: str
    snapshot: str | None = None
    seq: int | None = None
    time: int | None = None


class Point(NamedTuple):
    """A place between two commits."""

    spelling: str
    """How the caller named it."""
    seq: int
    """No change to a file falls between this one and the point."""
    time: int | None = None
    """If it was given as a time. With pruned changes nearby, that says more than `seq` does."""

    def refusal_of_the_present(self) -> InvalidInput:
        return InvalidInput(
            f"At {self.spelling} files can be read, listed, grepped, queried and exported, and nothing else.",
            "search, locks, records, reviews and upkeep are of the present: use the workspace itself.",
        )

    def refusal_to_change(self) -> Denied:
        message = f"This is the workspace as it was at {self.spelling}, which cannot be changed."
        return Denied(message, "use the workspace itself, where `restore` and `undo` bring back what was.")


class WorkFilter(NamedTuple):
    """Some of the changes to files."""

    prefix: str = ""
    by: str | None = None
    """An agent's name, or a glob."""
    label: str | None = None
    since: int = 0
    until: int = 2**62

    @property
    def is_everybodys(self) -> bool:
        return self.by in (None, "*") and self.label is None


class Step(NamedTuple):
    """One change to one file: from nothing, to nothing, or between two versions. A move is one step."""

    seq: int
    agent: str
    label: str
    time: int
    before: Version | None
    after: Version | None
    is_selected: bool
    follows_a_gap: bool = False
    """What came just before it was pruned, so `before` is only the last state that is known."""
    undoes: tuple[int, ...] = ()
    """If an undo made it, the steps that it took out."""


Trail = list[Step]
"""The steps of one file, in order, across its moves."""


class Work(NamedTuple):
    """What a `WorkFilter` selects."""

    trails: list[Trail]
    """Each begins at its first selected step."""
    effects: list[Version]
    """The latest records of the once-only calls that began in the selection."""
    may_lack_changes: bool
    """Whether changes from that time were pruned. It can no longer be told whose they were."""
    last_seq: int


class Piece(NamedTuple):
    """A piece of work: an agent's changes under one label or, with none, without a long pause between them."""

    agent: str
    label: str
    since: int
    """The point before its first change."""
    until: int
    time: int
    """That of its last change."""
    files: int
    first_paths: tuple[str, ...]


class PathEnding(NamedTuple):
    """How a path came to have no file."""

    version: int
    agent: str
    label: str
    time: int
    moved_to: str | None

    @property
    def verb(self) -> str:
        return "deleted" if self.moved_to is None else f"moved to {self.moved_to}"


def is_named(agent: str, by: str | None) -> bool:
    """Whether `by` is the agent's name, or a glob that matches it."""
    return by is None or agent == by or fnmatch.fnmatchcase(agent, by)
