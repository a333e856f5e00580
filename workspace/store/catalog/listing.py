"""Choosing and ordering the latest versions."""

from __future__ import annotations

import contextlib
import fnmatch
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workspace.store import paths
from workspace.store.catalog.catalog import BENEATH, VISIBLE, Catalog, manifest
from workspace.store.catalog.replay import labels, owner_label
from workspace.store.content.model import Version
from workspace.store.model import Artifact

ANYBODY, NOBODY = object(), object()

_KINDS = ("actions", "tasks", "memory")
_PAGE = 50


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


class Records(NamedTuple):
    values: dict[str, Any]
    """Metadata values, the rarest first."""
    user: object
    """A user id, `ANYBODY`, or `None` or `NOBODY` for the records that have no user."""

    @property
    def owner(self) -> str | None:
        return self.user if isinstance(self.user, str) else None


def select(catalog: Catalog, wanted: Selection) -> list[Artifact]:
    # With a tag or a metadata value to look for, the walk is over the paths that have it.
    label, prefix = min(labels(wanted.tags, wanted.where), default=None), catalog.to_global(wanted.prefix)
    walked = "heads" if label is None else "labels"
    tables = "heads" if label is None else "labels CROSS JOIN heads ON heads.path = labels.path AND label = :label"
    asked_for = {"", paths.record_kind(prefix), *(_KINDS if prefix.rpartition("/")[2] == paths.RECORDS else ())}
    conditions = [VISIBLE.format("heads"), "heads.seq < :after" if wanted.newest else f"{walked}.path >= :after"]
    if prefix:
        conditions.append(BENEATH.format(walked if wanted.newest else f"+{walked}"))
        conditions += [f"{walked}.path < :prefix || '0'"] * (not wanted.newest)
    if wanted.agent is not None:
        conditions.append("heads.agent = :agent")
    if wanted.newest and asked_for == {""}:
        conditions.append("hidden = ''")
    query = (
        f"SELECT heads.path, hidden, packed FROM {tables} CROSS JOIN changes ON changes.seq = heads.seq"
        f" WHERE {' AND '.join(conditions)} ORDER BY {'heads.seq DESC' if wanted.newest else f'{walked}.path'}"
    )
    values = {"label": label, "user": wanted.user_id, "prefix": prefix, "agent": wanted.agent}
    after = catalog.to_global(wanted.after) if isinstance(wanted.after, str) else wanted.after
    # SQLite seeks by one lower bound only, so that of the prefix and that of the page are made one.
    start = (after or 2**62) if wanted.newest else max(f"{after}\x01" if after else "", prefix)
    found: list[Artifact] = []
    cut = len(prefix) - len(wanted.prefix) + (not wanted.prefix and bool(prefix))
    while True:
        with contextlib.closing(catalog.db.execute(query, {**values, "after": start})) as rows:
            for path, hidden, packed in rows:
                if len(found) == wanted.limit:
                    return found
                if hidden not in asked_for and not wanted.newest:  # go on behind that whole folder
                    start = f"{f'/{path}'.partition(f'/{paths.RECORDS}/')[0]}/{paths.RECORDS}/{hidden}/\U0010ffff"[1:]
                    if start > path:
                        break
                if hidden in asked_for and (wanted.glob is None or matches(wanted.glob, path[cut:], wanted.prefix)):
                    artifact = catalog.shown(manifest(packed))
                    if artifact and (not (wanted.tags or wanted.where) or _has(artifact, wanted)):
                        found.append(artifact)
            else:
                return found


def children(catalog: Catalog, folder: str, user: str | None, after: str) -> Iterator[tuple[str, Artifact | None]]:
    """The names in a folder after one, each with its latest version. A folder's name ends in `/`, and has none."""
    start = f"{folder}/" if folder else ""
    while True:
        cursor = f"{start}{after}\U0010ffff" if after.endswith("/") else start + after
        found = select(catalog, Selection(folder, user, after=cursor or None, limit=1 if after.endswith("/") else 20))
        for artifact in found:
            after = "".join(artifact.path[len(start) :].partition("/")[:2])
            yield after, None if after.endswith("/") else artifact
            if after.endswith("/"):
                break
        if not found:
            return


def records(catalog: Catalog, folder: str, wanted: Records, before: str | None) -> tuple[list[Version], str | None]:
    """A page of a folder's records in falling order of path, and the path to go on from."""
    numbers = [number for name, value in wanted.values.items() for number in labels((), {name: value})]
    if wanted.user is not ANYBODY:
        is_rare = numbers and next(iter(wanted.values)) not in ("record", "_kind")
        numbers.insert(len(numbers) if is_rare else 0, owner_label(wanted.owner))
    others = "".join(f" AND EXISTS (SELECT 1 FROM labels WHERE label = {n} AND path = heads.path)" for n in numbers[1:])
    start = catalog.to_global(folder)
    rows = catalog.db.execute(
        "SELECT heads.path, seq FROM labels AS walked CROSS JOIN heads ON heads.path = walked.path"
        f" WHERE label = ? AND walked.path > ? AND walked.path < ? {others} ORDER BY walked.path DESC LIMIT {_PAGE}",
        (numbers[0], f"{start}/", before or f"{start}0"),
    ).fetchall()
    versions = filter(None, (catalog.by_seq(seq) for _, seq in rows))
    ours = [one for one in versions if wanted.user is ANYBODY or one.artifact.user_id == wanted.owner]
    return [one for one in ours if has_values(one.artifact, wanted.values)], rows[-1][0] if len(rows) == _PAGE else None


def labelled(catalog: Catalog, values: dict[str, Any]) -> list[Artifact]:
    """The records, in any scope, that have these metadata values, of which the first is the rarest."""
    query = "SELECT seq FROM labels CROSS JOIN heads USING (path) WHERE label = ? AND hidden != ''"
    rows = catalog.db.execute(query, (min(labels((), dict([next(iter(values.items()))]))),)).fetchall()
    return [one.artifact for one in catalog.by_seqs([seq for (seq,) in rows]) if has_values(one.artifact, values)]


def has_values(artifact: Artifact, values: dict[str, Any]) -> bool:
    metadata = artifact.metadata
    return all(
        name in metadata and metadata[name] == value and isinstance(metadata[name], bool) == isinstance(value, bool)
        for name, value in values.items()
    )


def _has(artifact: Artifact, wanted: Selection) -> bool:
    return all(tag in artifact.tags for tag in wanted.tags) and has_values(artifact, wanted.where)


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
