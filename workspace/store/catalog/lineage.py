"""What belongs together: a path's whole past, parents and children, equal content."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from workspace.store.catalog.rows import one_version, unpack, versions_where
from workspace.store.catalog.schema import EACH, beneath, digest, json_list
from workspace.store.content.model import Version

_DELETIONS = "FROM changes WHERE path = ? AND version IS NULL AND kind = 'delete'"


class Deletion(NamedTuple):
    seq: int
    ref: str


class Lineage:
    """The queries with which upkeep finds what must go or stay together."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def all_beneath(self, prefix: str, owner: str | None = None) -> list[Version]:
        """Every version at or beneath a path, deleted or not. With an `owner`, only that user's."""
        place = beneath("changes") if prefix else "1"
        owned = "1" if owner is None else "user = :owner"
        return versions_where(self._db, f"{place} AND {owned}", {"prefix": prefix, "owner": owner})

    def with_any_content(self, hashes: set[str]) -> list[Version]:
        found = versions_where(self._db, f"abs(digest) IN {EACH}", {"each": json_list(map(digest, hashes))})
        return [version for version in found if version.content.sha256 in hashes]

    def last_except(self, path: str, refs: Iterable[str]) -> Version | None:
        """The path's highest version that is none of these."""
        query = f"SELECT packed FROM changes WHERE path = :path AND version > 0 AND +ref NOT IN {EACH}"
        return one_version(self._db, f"{query} ORDER BY version DESC LIMIT 1", {"path": path, "each": json_list(refs)})

    def linked(self, name: str, limit: int = -1) -> list[int]:
        """The numbers of the versions that use this blob, or have this parent."""
        return [seq for (seq,) in self._db.execute("SELECT seq FROM links WHERE name = ? LIMIT ?", (name, limit))]

    def children(self, ref: str, limit: int = -1) -> list[Version]:
        """The versions that have this parent."""
        return versions_where(self._db, f"seq IN {EACH}", {"each": json_list(self.linked(ref, limit))})

    def based_on(self, ref: str) -> list[int]:
        """The numbers of the versions whose base this is."""
        return self.linked(f"^{ref}")

    def blobs_only_of(self, numbers: Iterable[int]) -> list[str]:
        """The keys of the blobs that these versions have or once had, and no other does."""
        rows = self._db.execute(
            f"SELECT DISTINCT name FROM links AS own WHERE seq IN {EACH} AND name NOT GLOB '*[_^]*'"
            f" AND NOT EXISTS (SELECT 1 FROM links WHERE name = own.name AND +seq NOT IN {EACH})",
            {"each": json_list(numbers)},
        )
        return [key for (key,) in rows.fetchall()]

    def rebases_of(self, numbers: Iterable[int]) -> list[int]:
        rows = self._db.execute(f"SELECT seq FROM rebases WHERE version IN {EACH}", {"each": json_list(numbers)})
        return [seq for (seq,) in rows.fetchall()]

    def deletions(self, path: str) -> list[Deletion]:
        return [Deletion(*row) for row in self._db.execute(f"SELECT seq, ref {_DELETIONS} ORDER BY seq", (path,))]

    def deleted_at(self, path: str) -> float:
        """When the path was last deleted, in seconds, or 0."""
        rows = self._db.execute(f"SELECT packed {_DELETIONS} ORDER BY seq DESC LIMIT 1", (path,)).fetchall()
        return unpack(rows[0][0])["time"] / 1000 if rows else 0
