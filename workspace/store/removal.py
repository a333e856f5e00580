"""Turning a choice of versions into an `erase` change, which names numbers, references and hashes but no path."""

from __future__ import annotations

from workspace.store import lost, paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import path_hash
from workspace.store.catalog.locks import LockChange
from workspace.store.content.model import Based, Span, Version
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

    def stored_size(self, catalog: Catalog, *, with_inline: bool) -> int:
        """The bytes of the content that goes: inline, or in blobs that no other version uses."""
        sizes: dict[str, int] = {}
        inline = 0
        for version in self.versions.values():
            content = version.content
            sizes.update((blob.key, blob.size) for blob in content.blobs)
            if with_inline and isinstance(content.piece, Span):
                inline += content.source.size if isinstance(content.source, Based) else content.size
        return inline + sum(sizes.get(key, 0) for key in catalog.lineage.blobs_only_of(self.versions))

    def dependents(self, catalog: Catalog) -> list[Version]:
        """The versions that stay and whose bases go, oldest first."""
        numbers = {seq for version in self.versions.values() for seq in catalog.lineage.based_on(version.artifact.ref)}
        return catalog.by_seqs(numbers - self.versions.keys())

    def spare_bases_of(self, catalog: Catalog, version: Version) -> None:
        base: Version | None = version
        while base and base.content.base:
            base = catalog.by_ref(base.content.base)
            if base:
                self.versions.pop(base.artifact.seq, None)

    @property
    def refs(self) -> set[str]:
        return {version.artifact.ref for version in self.versions.values()}

    def add_to(self, draft: Draft, cause: str, salt: str) -> int:
        """Add the change, and return its number. The draft must have the rebases of the `dependents` already."""
        by_path: dict[str, list[Version]] = {}
        for version in self.versions.values():
            by_path.setdefault(version.artifact.path, []).append(version)
        numbers = {*self.versions, *self.others, *draft.whole.lineage.rebases_of(self.versions)}
        still_named = {blob["key"] for change in draft.changes for blob in change.get("blobs", ())}
        floors = {}
        members: dict[str, object] = {"op": "erase", "cause": cause, "salt": salt}
        if cause == "pruned":
            members["lost"] = lost.stretches(draft, by_path, self.refs)
            if any(map(paths.record_kind, by_path)):
                members["records"] = True
        for path, versions in by_path.items():
            floors[path_hash(salt, path)] = max(version.artifact.version for version in versions)
            numbers.update(_remove_from_path(draft, path, {version.artifact.ref for version in versions}))
        return draft.add(
            members,
            changes=sorted(numbers),
            refs=[version.artifact.ref for version in self.versions.values()],
            blobs=[key for key in draft.whole.lineage.blobs_only_of(self.versions) if key not in still_named],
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
        draft.add_global({"op": "delete", "path": path, "ref": kept.artifact.ref}, user_id=kept.artifact.user_id)
    return deletions


def about_ended_locks(catalog: Catalog, changes: list[LockChange]) -> set[int]:
    """The numbers of those changes that are about no lock which still stands."""
    if not changes:
        return set()
    standing = {hold.lease for hold in catalog.locks.all() if hold.granted}
    return {change.seq for change in changes if change.lease not in standing}
