"""Questions about what belongs together: a path's whole past, parents, shared blobs. They ignore rooms."""

from __future__ import annotations

from workspace.store.catalog.catalog import BENEATH, VISIBLE, Catalog
from workspace.store.catalog.erasures import each
from workspace.store.catalog.replay import digest
from workspace.store.catalog.rows import unpack
from workspace.store.content.model import Version
from workspace.store.model import Artifact


def all_beneath(catalog: Catalog, prefix: str, user: str | None = None) -> list[Version]:
    """Every version at or beneath a path, deleted or not, or only those of one user."""
    conditions = [BENEATH.format("changes") if prefix else "1", "1" if user is None else "user = :user"]
    return catalog.where(" AND ".join(conditions), {"prefix": prefix, "user": user})


def with_any_content(catalog: Catalog, hashes: set[str]) -> list[Version]:
    found = catalog.where("abs(digest) IN (SELECT value FROM json_each(?))", (each(map(digest, hashes)),))
    return [version for version in found if version.content.sha256 in hashes]


def last_but(catalog: Catalog, path: str, refs: str) -> Artifact | None:
    """The path's highest version that is not in a JSON list of references."""
    query = "SELECT packed FROM changes WHERE path = ? AND version > 0 AND +ref NOT IN (SELECT value FROM json_each(?))"
    found = catalog.one(f"{query} ORDER BY version DESC LIMIT 1", path, refs)
    return found and found.artifact


def linked(catalog: Catalog, name: str, limit: int = -1) -> list[int]:
    """The numbers of the versions that use this blob, or have this parent."""
    return [seq for (seq,) in catalog.db.execute("SELECT seq FROM links WHERE name = ? LIMIT ?", (name, limit))]


def deletions(catalog: Catalog, path: str) -> list[tuple[int, str]]:
    query = "SELECT seq, ref FROM changes WHERE path = ? AND version IS NULL AND kind = 'delete' ORDER BY seq"
    return catalog.db.execute(query, (path,)).fetchall()


def deleted_at(catalog: Catalog, path: str) -> float:
    query = "SELECT packed FROM changes WHERE path = ? AND version IS NULL AND kind = 'delete' ORDER BY seq DESC"
    return next((unpack(packed)["time"] / 1000 for (packed,) in catalog.db.execute(f"{query} LIMIT 1", (path,))), 0)


def namings(
    catalog: Catalog, key: str, *, beneath: bool = False, user: str | None = None, seen_by: str | None = None
) -> list[tuple[int, str]]:
    """The changes about locks on a path, each with its lease."""
    place = "key = :key" if not beneath else "key >= :key AND key < :end" if key else "1"
    query = f"SELECT seq, lease FROM namings WHERE {place} AND {VISIBLE.format('namings')}"
    values = {"key": key, "end": f"{key[:-1]}\x02", "user": seen_by, "owner": user}
    return catalog.db.execute(f"{query} AND (:owner IS NULL OR user = :owner)", values).fetchall()
