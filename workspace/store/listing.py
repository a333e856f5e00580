"""Choosing and ordering the latest versions."""

from __future__ import annotations

import contextlib
import fnmatch
from dataclasses import dataclass, field
from typing import Any

from workspace.store.catalog import BENEATH, VISIBLE, Catalog, manifest
from workspace.store.model import Artifact
from workspace.store.replay import labels


@dataclass(frozen=True)
class Selection:
    prefix: str = ""
    user_id: str | None = None
    glob: str | None = None
    tags: tuple[str, ...] = ()
    agent: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    newest: bool = False
    after: str | int | None = None
    """The path, or with `newest` the `seq`, of the last artifact of the page before."""
    limit: int | None = None


def select(catalog: Catalog, wanted: Selection) -> list[Artifact]:
    # With a tag or a metadata value to look for, the walk is over the paths that have it.
    label = min(labels(wanted.tags, wanted.where), default=None)
    walked = "heads" if label is None else "labels"
    tables = "heads" if label is None else "labels CROSS JOIN heads ON heads.path = labels.path AND label = :label"
    conditions = [VISIBLE.format("heads")]
    if wanted.after is not None:
        conditions.append("heads.seq < :after" if wanted.newest else f"{walked}.path > :after")
    if wanted.prefix:
        conditions.append(BENEATH.format(walked))
    if wanted.agent is not None:
        conditions.append("heads.agent = :agent")
    query = (
        f"SELECT heads.path, packed FROM {tables} CROSS JOIN changes ON changes.seq = heads.seq"
        f" WHERE {' AND '.join(conditions)} ORDER BY {'heads.seq DESC' if wanted.newest else f'{walked}.path'}"
    )
    values = {"label": label, "user": wanted.user_id, "prefix": wanted.prefix, "agent": wanted.agent}
    found: list[Artifact] = []
    with contextlib.closing(catalog.db.execute(query, {**values, "after": wanted.after})) as rows:
        for path, packed in rows:
            if len(found) == wanted.limit:
                break
            if wanted.glob is None or matches(wanted.glob, path, wanted.prefix):
                artifact = manifest(packed)
                if not (wanted.tags or wanted.where) or _has(artifact, wanted):
                    found.append(artifact)
    return found


def _has(artifact: Artifact, wanted: Selection) -> bool:
    metadata = artifact.metadata
    return all(tag in artifact.tags for tag in wanted.tags) and all(
        name in metadata and metadata[name] == value and isinstance(metadata[name], bool) == isinstance(value, bool)
        for name, value in wanted.where.items()
    )


def matches(glob: str, path: str, prefix: str = "") -> bool:
    """A pattern with no slash matches names at any depth. Any other starts at the root or at the prefix."""
    segments = path.split("/")
    if "/" not in glob:
        return fnmatch.fnmatchcase(segments[-1], glob)
    reached = {0, prefix.count("/") + 1} if prefix else {0}
    for part in glob.split("/"):
        if part == "**":
            reached = set(range(min(reached), len(segments) + 1))
        elif part not in ("", "."):
            reached = {at + 1 for at in reached if at < len(segments) and fnmatch.fnmatchcase(segments[at], part)}
        if not reached:
            return False
    return len(segments) in reached
