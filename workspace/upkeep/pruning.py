"""Which versions a policy lets go. The latest version of a live file never goes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from workspace.store import paths
from workspace.store.catalog import lineage
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version


@dataclass(frozen=True)
class Policy:
    prefix: str
    keep: int | None
    before: float | None
    deleted: bool
    records_before: float | None
    needed: Callable[[Catalog, float], set[str]]
    """The paths and references of the records that must stay whatever their age."""

    def spared(self, catalog: Catalog) -> set[str]:
        return set() if self.records_before is None else self.needed(catalog, self.records_before)

    def prunes(self, catalog: Catalog, version: Version, needed: set[str]) -> bool:
        artifact = version.artifact
        head = catalog.head(artifact.path)
        if kind := paths.record_kind(artifact.path):
            latest = (head or version).artifact
            is_old = self.records_before is not None and latest.created.timestamp() <= self.records_before
            return is_old and kind != "memory" and not {artifact.path, artifact.ref} & needed
        last = head or catalog.last(artifact.path)
        if head is None and self.deleted and last and not _lives_on(catalog, last):
            return self.before is None or lineage.deleted_at(catalog, artifact.path) <= self.before
        if (self.keep is None and self.before is None) or last is None:
            return False
        is_recent = self.before is not None and artifact.created.timestamp() > self.before
        is_old = not is_recent and last.artifact.version - artifact.version >= (self.keep or 1)
        return is_old and not _is_a_link(catalog, version)


def _lives_on(catalog: Catalog, last: Version) -> bool:
    """Whether the path was not deleted but moved, to where the file still is."""
    for _ in range(1000):
        children = catalog.by_seqs(lineage.linked(catalog, last.artifact.ref))
        moved = next((child.artifact.path for child in children if child.cause == "move"), None)
        if moved is None or catalog.head(moved):
            return moved is not None
        last = catalog.last(moved) or last
    return True


def _is_a_link(catalog: Catalog, version: Version) -> bool:
    """Whether `erase` would need this version to find the file's earlier name, or a conflict copy of it."""
    if version.cause == "move" and catalog.by_ref(version.artifact.parents[0]):
        return True
    return any(child.cause == "conflict" for child in catalog.by_seqs(lineage.linked(catalog, version.artifact.ref)))
