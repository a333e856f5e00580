"""Choosing and ordering the latest versions."""

from __future__ import annotations

import contextlib
import itertools
import sqlite3
from collections.abc import Generator, Mapping
from typing import Any

from workspace.store import paths
from workspace.store.catalog.rows import manifest, version_of
from workspace.store.catalog.schema import beneath, owner_term, terms, visible
from workspace.store.model import Artifact
from workspace.store.selections import RecordFilter, RecordPage, Selection, has_values, matches

LAST_CHARACTER = "\U0010ffff"
"""After a folder's name and slash, it makes a path that comes after everything in that folder."""

Sizes = list[tuple[str, int]]
"""Paths, each with the size of its latest version."""

_LISTED_RECORDS = ("actions", "tasks", "memory")
_COMMON_VALUES = ("record", "_kind")  # which nearly every record of a folder has
_PAGE = 50


class Listing:
    """The queries that walk over the heads."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def select(self, wanted: Selection) -> list[Artifact]:
        with contextlib.closing(self.walk(wanted)) as found:
            return list(itertools.islice(found, wanted.limit))

    def walk(self, wanted: Selection, user: str | None = None, root: str = "") -> Generator[Artifact]:
        """All that is wanted, whatever the limit. A glob starts at `root`. The caller must close the generator."""
        term = min(terms(wanted.tags, wanted.where), default=None)
        kinds = kinds_asked_for(wanted.prefix)
        query = _query(wanted, by_term=term is not None, only_files=kinds == {""})
        values = {"term": term, "user": user, "prefix": wanted.prefix, "agent": wanted.agent}
        cut = len(root) + 1 if root else 0
        glob, checks_manifests = wanted.glob, bool(wanted.tags or wanted.where)
        start = _start(wanted)
        while True:
            # An open cursor would keep this connection at an old snapshot.
            with contextlib.closing(self._db.execute(query, {**values, "after": start})) as rows:
                for path, kind, packed in rows:
                    if kind not in kinds:
                        if not wanted.newest and _end_of_records(path, kind) > path:
                            start = _end_of_records(path, kind)  # seek past the folder instead of reading through it
                            break
                    elif glob is None or matches(glob, path[cut:], wanted.prefix[cut:]):
                        artifact = manifest(packed)
                        if not checks_manifests or _has_all(artifact, wanted):
                            yield artifact
                else:
                    return

    def records(self, folder: str, wanted: RecordFilter, before: str | None) -> RecordPage:
        """A page of a folder's records, in falling order of path."""
        first, *others = _terms_by_rarity(wanted)
        rows = self._db.execute(
            "SELECT heads.path, packed FROM terms AS walked CROSS JOIN heads ON heads.path = walked.path"
            " CROSS JOIN changes ON changes.seq = heads.seq"
            f" WHERE term = ? AND walked.path > ? AND walked.path < ? {_having(others)}"
            f" ORDER BY walked.path DESC LIMIT {_PAGE}",
            (first, f"{folder}/", before or f"{folder}0"),
        ).fetchall()
        versions = (version_of(packed) for _, packed in rows)
        found = [version for version in versions if wanted.accepts(version.artifact)]
        return RecordPage(found, rows[-1][0] if len(rows) == _PAGE else None)

    def count_by_owner(self, folder: str, wanted: RecordFilter) -> dict[str | None, int]:
        """It reads no manifest, and so trusts the terms."""
        found = list(terms((), wanted.values))
        first, *others = found if wanted.any_owner else [owner_term(wanted.owner), *found]
        rows = self._db.execute(
            "SELECT user, count(*) FROM terms AS walked CROSS JOIN heads ON heads.path = walked.path"
            f" WHERE term = ? AND walked.path > ? AND walked.path < ? {_having(others)} GROUP BY user",
            (first, f"{folder}/", f"{folder}0"),
        )
        return dict(rows.fetchall())

    def records_around(self, folder: str, path: str, record: Artifact, key: str, reach: int) -> tuple[Sizes, Sizes]:
        """Up to `reach` on each side of `path`. See `ScopedCatalog.records_around`."""
        (term,) = terms((), {key: record.metadata[key]})
        query = (
            "SELECT heads.path, size FROM terms AS walked CROSS JOIN heads ON heads.path = walked.path"
            " WHERE term = ? AND user IS ? AND walked.path > ? AND walked.path < ? ORDER BY walked.path {} LIMIT ?"
        )
        before = self._db.execute(query.format("DESC"), (term, record.user_id, f"{folder}/", path, reach)).fetchall()
        after = self._db.execute(query.format("ASC"), (term, record.user_id, path, f"{folder}0", reach)).fetchall()
        return before, after

    def records_of_all_scopes(self, kind: str, values: Mapping[str, Any]) -> list[Artifact]:
        """The records of a kind that have these metadata values, of which the first is the rarest."""
        name, value = next(iter(values.items()))
        (term,) = terms((), {name: value})
        rows = self._db.execute(
            "SELECT packed FROM terms CROSS JOIN heads USING (path) CROSS JOIN changes USING (seq)"
            " WHERE term = ? AND hidden = ?",
            (term, kind),
        )
        records = (manifest(packed) for (packed,) in rows.fetchall())
        return [record for record in records if has_values(record, values)]

    def records_beneath(self, kind: str, folder: str) -> list[Artifact]:
        """The records of a kind that are in this folder of any scope."""
        query = "SELECT packed FROM heads CROSS JOIN changes USING (seq) WHERE hidden = ? AND instr(heads.path, ?)"
        return [manifest(packed) for (packed,) in self._db.execute(query, (kind, f"{folder}/")).fetchall()]

    def count_tagged(self, folder: str, tag: str, limit: int) -> int:
        """How many paths in a folder have a tag, up to `limit`. It reads the index alone."""
        (term,) = terms((tag,), {})
        query = "SELECT count(*) FROM (SELECT 1 FROM terms WHERE term = ? AND path > ? AND path < ? LIMIT ?)"
        return int(self._db.execute(query, (term, f"{folder}/", f"{folder}0", limit)).fetchall()[0][0])

    def neighbours(self, key: str, *, above: bool) -> Generator[str]:
        """Live paths, going outwards from `key`. One with that very key comes first of those above."""
        order = "key >= ? ORDER BY key" if above else "key < ? ORDER BY key DESC"
        with contextlib.closing(self._db.execute(f"SELECT path FROM heads WHERE {order}", (key,))) as rows:
            for (path,) in rows:
                yield path

    def nearest(self, key: str) -> list[str]:
        """The first of the neighbours on each side."""
        query = (
            "SELECT (SELECT path FROM heads WHERE key < ? ORDER BY key DESC LIMIT 1),"
            " (SELECT path FROM heads WHERE key >= ? ORDER BY key LIMIT 1)"
        )
        return [path for path in self._db.execute(query, (key, key)).fetchall()[0] if path]

    def nearby(self, key: str, user: str | None, limit: int) -> list[tuple[str, str | None]]:
        """The paths and owners of the files on each side of `key`, and of the latest writes: `limit` of each."""
        found = []
        for order in ("key >= :key ORDER BY key", "key < :key ORDER BY key DESC", "hidden = '' ORDER BY seq DESC"):
            query = f"SELECT path, user, hidden FROM heads WHERE {visible('heads')} AND {order} LIMIT {limit}"
            rows = self._db.execute(query, {"key": key, "user": user})
            found += [(path, owner) for path, owner, hidden in rows if not hidden]
        return found

    def is_folder(self, path: str, user: str | None) -> bool:
        query = f"SELECT 1 FROM heads WHERE path > :path || '/' AND path < :path || '0' AND {visible('heads')} LIMIT 1"
        return bool(self._db.execute(query, {"path": path, "user": user}).fetchall())


def kinds_asked_for(prefix: str) -> set[str]:
    """Records other than outputs are listed only beneath their own folder, or in `_agents/` itself."""
    if prefix.rpartition("/")[2] == paths.RECORDS:
        return {"", *_LISTED_RECORDS}
    return {"", paths.record_kind(prefix)}


def _query(wanted: Selection, *, by_term: bool, only_files: bool) -> str:
    """With a tag or a metadata value to look for, the walk is over the paths that have it."""
    walked = "terms" if by_term else "heads"
    tables = "terms CROSS JOIN heads ON heads.path = terms.path AND term = :term" if by_term else "heads"
    conditions = [visible("heads")]
    if wanted.newest:
        order = "heads.seq DESC"
        conditions.append("heads.seq < :after")
        if wanted.prefix:
            conditions.append(beneath(walked))
        if only_files:
            conditions.append("hidden = ''")
    else:
        order = f"{walked}.path"
        conditions.append(f"{walked}.path >= :after")
        if wanted.prefix:
            conditions += [beneath(f"+{walked}"), f"{walked}.path < :prefix || '0'"]
    if wanted.agent is not None:
        conditions.append("heads.agent = :agent")
    return (
        f"SELECT heads.path, hidden, packed FROM {tables} CROSS JOIN changes ON changes.seq = heads.seq"
        f" WHERE {' AND '.join(conditions)} ORDER BY {order}"
    )


def _start(wanted: Selection) -> str | int:
    if wanted.newest:
        return wanted.after or 2**62
    # SQLite seeks by one lower bound only, so that of the prefix and that of the page are made one.
    return max(f"{wanted.after}\x01" if wanted.after else "", wanted.prefix)


def _end_of_records(path: str, kind: str) -> str:
    scope = f"/{path}".partition(f"/{paths.RECORDS}/")[0]
    return f"{scope}/{paths.RECORDS}/{kind}/{LAST_CHARACTER}".removeprefix("/")


def is_wanted(artifact: Artifact, wanted: Selection, root: str) -> bool:
    """Whether it passes the filters of a selection, for a walk that has no index for them."""
    cut = len(root) + 1 if root else 0
    if wanted.glob is not None and not matches(wanted.glob, artifact.path[cut:], wanted.prefix[cut:]):
        return False
    return wanted.agent in (None, artifact.agent) and _has_all(artifact, wanted)


def _has_all(artifact: Artifact, wanted: Selection) -> bool:
    return all(tag in artifact.tags for tag in wanted.tags) and has_values(artifact, wanted.where)


def _having(wanted: list[int]) -> str:
    """The conditions that a head has all these terms."""
    return "".join(f" AND EXISTS (SELECT 1 FROM terms WHERE term = {term} AND path = heads.path)" for term in wanted)


def _terms_by_rarity(wanted: RecordFilter) -> list[int]:
    found = [term for name, value in wanted.values.items() for term in terms((), {name: value})]
    if wanted.any_owner:
        return found
    if found and next(iter(wanted.values)) not in _COMMON_VALUES:
        return [*found, owner_term(wanted.owner)]
    return [owner_term(wanted.owner), *found]
