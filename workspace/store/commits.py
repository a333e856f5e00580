"""A commit as data: who asks, what must hold, and what changes. Paths are local to the scope that it is sent to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workspace.errors import Conflict
from workspace.store.content.model import Blob, Content, Version
from workspace.store.job_model import JobChange
from workspace.store.model import Actor


@dataclass(eq=False)
class Staged:
    """Content that is durable and ready to be named by a commit."""

    content: Content
    own: list[Blob] = field(default_factory=list)
    """The blobs that were written for it, and are garbage unless a commit names them."""
    whole: Callable[[], Content] | None = None
    """For content that rests on a stored version: stages the same bytes by themselves, in case that version goes."""
    joined: tuple[str, Content] | None = None
    """For an append in format 1: the SHA-256 of what it follows, and the two as one."""


class Details(NamedTuple):
    """What a writer says about a version. `None` keeps what the version before it had."""

    media_type: str
    description: str | None = None
    tags: tuple[str, ...] | None = None
    metadata: dict[str, Any] | None = None
    parents: tuple[str, ...] = ()
    user_id: str | None = None
    cause: str | None = None
    mode: int | None = None

    @classmethod
    def copied(cls, version: Version, cause: str) -> Details:
        source = version.artifact
        return cls(
            source.media_type,
            source.description,
            source.tags,
            source.metadata,
            (source.ref,),
            source.user_id,
            cause,
            version.mode,
        )


class Put(NamedTuple):
    path: str
    staged: Staged
    details: Details
    ref: str | None = None
    """The new version's reference, where other changes of the commit have to name it."""
    if_version: int | None = None


class Append(NamedTuple):
    """Add to the end of whatever the path's latest version is when the commit is made."""

    path: str
    staged: Staged
    media_type: str
    """For a file that this creates."""
    if_version: int | None = None


class Delete(NamedTuple):
    path: str
    if_version: int | None = None


class Move(NamedTuple):
    path: str
    to: str
    if_version: int | None = None


class MoveAll(NamedTuple):
    """All leave before any arrives, so files may swap their names."""

    moves: list[Move]


class Restore(NamedTuple):
    """Store the version `ref` again, as the next one of its path."""

    path: str
    ref: str
    if_version: int | None = None
    details: Details | None = None
    """In place of that version's own."""


class SetEntry(NamedTuple):
    """Give a key a value, or with `None` remove it. The entry is erased with the `path` or user that it is about."""

    space: str
    key: str
    value: Any
    path: str | None = None
    user_id: str | None = None
    only_if: Any = None
    """If given, the change is left out unless the key has this value. The rest of the commit goes ahead."""


class EntryIs(NamedTuple):
    """A precondition: the key has this value, or with `None` has none. Otherwise `EntryChanged` is raised."""

    space: str
    key: str
    value: Any


class EntryChanged(Conflict):
    value: Any = None
    """What the key has instead."""


Change = Put | Append | Delete | Move | MoveAll | Restore | SetEntry


class Commit(NamedTuple):
    """All its changes are made or none, each seeing those before it."""

    actor: Actor
    changes: Sequence[Change]
    preconditions: Sequence[EntryIs] = ()
    """Besides the actor's leases, and each change's `if_version`."""
    durable: bool | None = None
    """`None` is as the workspace was opened."""
    jobs: Sequence[JobChange] = ()
    """Made after the `changes`, and their results follow those."""
    is_poll: bool = False
    """Whether it will most likely change nothing, which is then found out without holding up other writers."""
    undoes: Mapping[str, list[int]] = {}
    """For an undo: by path, the earlier changes that it takes out. They stand in the log with the path's changes."""
