"""Turning a choice of versions into an `erase` change, which names numbers, references and hashes but no path."""

from __future__ import annotations

from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import path_hash
from workspace.store.catalog.locks import LockChange
from workspace.store.content.model import Version
from workspace.store.draft import Draft


class Removal:
    """Owns what one erasure or pruning removes. Paths are global."""

    def __init__(self) -> None:
        self.versions: dict[int, Version] = {}
        """By their numbers."""
        self.others: set[int] = set()
        """The numbers of further changes to blank."""

    def add(self, *versions: Version) -> None:
        self.versions.update((version.artifact.seq, version) for version in versions)

    @property
    def paths(self) -> list[str]:
        return sorted({version.artifact.path for version in self.versions.values()})

    def blobs(self, catalog: Catalog) -> dict[str, int]:
        """The sizes of the blobs that no other version uses, by key."""
        used: dict[str, int] = {}
        for version in self.versions.values():
            if isinstance(version.content.source, list):
                used.update((blob.key, blob.size) for blob in version.content.source)
        return {key: size for key, size in used.items() if set(catalog.lineage.linked(key)) <= self.versions.keys()}

    def add_to(self, draft: Draft, cause: str, salt: str) -> int:
        """Add the change, and return its number."""
        by_path: dict[str, list[Version]] = {}
        for version in self.versions.values():
            by_path.setdefault(version.artifact.path, []).append(version)
        numbers = {*self.versions, *self.others}
        floors = {}
        for path, versions in by_path.items():
            floors[path_hash(salt, path)] = max(version.artifact.version for version in versions)
            numbers.update(_remove_from_path(draft, path, {version.artifact.ref for version in versions}))
        return draft.add(
            {"op": "erase", "cause": cause, "salt": salt},
            changes=sorted(numbers),
            refs=[version.artifact.ref for version in self.versions.values()],
            blobs=list(self.blobs(draft.whole)),
            paths=floors,
        )


def _remove_from_path(draft: Draft, path: str, refs: set[str]) -> set[int]:
    """The changes that go with these versions: their deletions and, with the path's last, the locks that name it."""
    catalog = draft.whole
    deletions = {deletion.seq for deletion in catalog.lineage.deletions(path) if deletion.ref in refs}
    kept = catalog.lineage.last_except(path, refs)
    if kept is None:
        return deletions | about_ended_locks(catalog, catalog.locks.changes_at(paths.key(path)))
    head = catalog.head(path)
    loses_its_end = head.artifact.ref in refs if head else bool(deletions)
    if loses_its_end:  # the version that is kept would be the latest for whoever reads the blanked log
        change = {"op": "delete", "path": path, "ref": kept.artifact.ref}
        if kept.artifact.user_id:
            change["user_id"] = kept.artifact.user_id
        draft.add_global(change)
    return deletions


def about_ended_locks(catalog: Catalog, changes: list[LockChange]) -> set[int]:
    """The numbers of those changes that are about no lock which still stands."""
    if not changes:
        return set()
    standing = {hold.lease for hold in catalog.locks.all() if hold.granted}
    return {change.seq for change in changes if change.lease not in standing}
