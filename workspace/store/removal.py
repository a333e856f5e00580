"""Turning a choice of versions into an `erase` change, which names numbers, references and hashes but no path."""

from __future__ import annotations

from dataclasses import dataclass, field

from workspace.store import paths
from workspace.store.catalog import lineage
from workspace.store.catalog.erasures import each, path_hash
from workspace.store.content.model import Version
from workspace.store.draft import Draft


@dataclass
class Removal:
    versions: dict[int, Version] = field(default_factory=dict)
    """By their numbers."""
    others: set[int] = field(default_factory=set)
    """The numbers of further changes to blank."""

    def add(self, *versions: Version) -> None:
        self.versions.update((version.artifact.seq, version) for version in versions)

    @property
    def paths(self) -> list[str]:
        return sorted({version.artifact.path for version in self.versions.values()})

    def blobs(self, draft: Draft) -> dict[str, int]:
        """The sizes of the blobs that no other version uses, by key."""
        used = {
            blob.key: blob.size
            for version in self.versions.values()
            if isinstance(source := version.content.source, list)
            for blob in source
        }
        return {
            key: size for key, size in used.items() if set(lineage.linked(draft.catalog, key)) <= self.versions.keys()
        }


def commit(draft: Draft, removal: Removal, cause: str, salt: str) -> int:
    """Add the change, and return its number. With a path's last version go the locks that name it."""
    catalog, numbers, floors = draft.catalog, {*removal.versions, *removal.others}, {}
    by_path: dict[str, list[Version]] = {}
    for version in removal.versions.values():
        by_path.setdefault(version.artifact.path, []).append(version)
    for path, versions in by_path.items():
        floors[path_hash(salt, path)] = max(version.artifact.version for version in versions)
        refs = {version.artifact.ref for version in versions}
        deletions = [seq for seq, ref in lineage.deletions(catalog, path) if ref in refs]
        numbers.update(deletions)
        head, kept = catalog.head(path), lineage.last_but(catalog, path, each(refs))
        if kept is None:
            numbers.update(unheld(draft, lineage.namings(catalog, paths.key(path))))
        elif (head.artifact.ref in refs) if head else deletions:
            # Otherwise the version that is kept would be the latest for whoever reads the blanked log.
            draft.add({"op": "delete", "path": path, "ref": kept.ref}, user_id=kept.user_id)
    refs_gone = [version.artifact.ref for version in removal.versions.values()]
    blobs = list(removal.blobs(draft))
    change = {"op": "erase", "cause": cause, "salt": salt}
    return draft.add(change, changes=sorted(numbers), refs=refs_gone, blobs=blobs, paths=floors)


def unheld(draft: Draft, namings: list[tuple[int, str]]) -> set[int]:
    """The numbers of those changes that are about no lock which still stands."""
    standing = {hold.lease for hold in draft.catalog.holds() if hold.granted} if namings else ()
    return {seq for seq, lease in namings if lease not in standing}
