"""The values that callers see."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any


@dataclass(frozen=True)
class Artifact:
    """The manifest of one version of one path. `ref` names its bytes for ever."""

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
    """`kind` is `put`, `move`, `delete`, `lock`, `unlock` or `erase`; the first three have an `artifact`."""

    seq: int
    kind: str
    path: str
    agent: str
    time: datetime
    artifact: Artifact | None


@dataclass(frozen=True)
class Lease:
    """The right to write to locked paths. A later grant always has a higher `fence`."""

    id: str
    fence: int
    paths: tuple[str, ...]
    expires: datetime


@dataclass(frozen=True)
class Lock:
    """A locked path as everybody may see it, which is without the lease."""

    path: str
    holder: str
    reason: str
    expires: datetime
    fence: int


@dataclass(frozen=True)
class Actor:
    """Who makes a request, for which end user, and with which lease ids."""

    agent: str
    user_id: str | None = None
    leases: tuple[str, ...] = ()

    def sees(self, owner: str | None) -> bool:
        return self.user_id is None or owner is None or owner == self.user_id


def moment(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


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
        created=moment(time),
        description=put.get("description", ""),
        tags=tuple(put.get("tags", ())),
        metadata=put.get("metadata", {}),
        parents=tuple(put.get("parents", ())),
        user_id=put.get("user_id"),
        seq=seq,
    )
    return artifact
