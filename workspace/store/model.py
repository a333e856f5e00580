"""The values that callers see. Pickles name this module, so its classes stay here."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any


@dataclass(frozen=True)
class Artifact:
    """The manifest of one version of one path. Any call that takes a target takes one.

    Attributes:
        ref: The reference, such as `art_7k3m9q2xfa`, which names these bytes for ever.
        path: Where the version is, from the root of the workspace or the scope.
        version: Its number at that path. Numbers start at 1 and only rise.
        size: The length of the content, in bytes.
        sha256: The hash of the content, in hexadecimal.
        media_type: Such as `text/csv`.
        agent: Who wrote it.
        created: When, in UTC.
        description: What the writer said of it.
        tags: Words by which `list` and `search` filter.
        metadata: JSON data by which `list` filters.
        parents: The references of the versions that it was made from.
        user_id: The end user to whom it belongs, if any.
        seq: Its place among all changes to the workspace, as `events` counts them.
    """

    ref: str
    path: str
    version: int
    size: int
    sha256: str
    media_type: str
    agent: str
    created: datetime
    description: str
    tags: tuple[str, ...]
    metadata: dict[str, Any] = field(hash=False)
    parents: tuple[str, ...]
    user_id: str | None
    seq: int


@dataclass(frozen=True)
class Event:
    """One change to the workspace.

    Attributes:
        seq: Its number. Pass it to `events` as `after` to go on from here.
        kind: `put`, `move`, `delete`, `lock`, `unlock` or `erase`.
        path: What changed. It is empty for `erase`, which must not name what it removed.
        agent: Who made the change. A scope or a user is not told who erased.
        time: When, in UTC.
        artifact: The version that was written or deleted, for the first three kinds.
        label: The piece of work that a write or a deletion belongs to, if it was given one.
    """

    seq: int
    kind: str
    path: str
    agent: str
    time: datetime
    artifact: Artifact | None
    label: str = ""


@dataclass(frozen=True)
class Lease:
    """The right to write to locked paths. Pass it, or its id, to a write as `lease`.

    Attributes:
        id: The secret that lets a write through.
        fence: A number that is higher for every later grant, for guarding things outside the workspace.
        paths: What is locked. A folder's path ends in `/`.
        expires: When others may take the lock over, unless it is renewed first.
    """

    id: str
    fence: int
    paths: tuple[str, ...]
    expires: datetime


@dataclass(frozen=True)
class Lock:
    """A locked path as everybody may see it, which is without the lease.

    Attributes:
        path: The file, or the folder if it ends in `/`.
        holder: The agent that has the lease.
        reason: What the holder said it is for.
        expires: When others may take it over, unless it is renewed first.
        fence: The lease's fence.
    """

    path: str
    holder: str
    reason: str
    expires: datetime
    fence: int


@dataclass(frozen=True)
class Actor:
    """Who makes a request, for which end user, with which lease ids, and as part of which piece of work."""

    agent: str
    user_id: str | None = None
    leases: tuple[str, ...] = ()
    label: str = ""


def from_milliseconds(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def time_in_words(milliseconds: int) -> str:
    """To the second, in a form that a point may be given in."""
    return f"{from_milliseconds(milliseconds):%Y-%m-%dT%H:%M:%S}Z"


def artifact_of(put: dict[str, Any], seq: int, agent: str, time: int) -> Artifact:
    """The manifest that a `put` change describes."""
    artifact = object.__new__(Artifact)  # a frozen dataclass's own constructor takes three times as long
    artifact.__dict__.update(
        ref=put["ref"],
        path=put["path"],
        version=put["version"],
        size=put["size"],
        sha256=put["sha256"],
        media_type=put["media_type"],
        agent=agent,
        created=from_milliseconds(time),
        description=put.get("description", ""),
        tags=tuple(put.get("tags", ())),
        metadata=put.get("metadata", {}),
        parents=tuple(put.get("parents", ())),
        user_id=put.get("user_id"),
        seq=seq,
    )
    return artifact
