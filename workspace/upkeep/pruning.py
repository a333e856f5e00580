"""Which versions a policy lets go. The latest version of a live file never goes."""

from __future__ import annotations

from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version
from workspace.upkeep import retention
from workspace.upkeep.requests import Policy

_MOST_MOVES = 1000


def needed(catalog: Catalog, policy: Policy) -> set[str]:
    """The paths and references of the records that must stay whatever their age."""
    return set() if policy.records_before is None else retention.needed(catalog, policy.records_before)


def prunes(catalog: Catalog, policy: Policy, version: Version, needed: set[str]) -> bool:
    artifact = version.artifact
    head = catalog.head(artifact.path)
    if kind := paths.record_kind(artifact.path):
        latest = (head or version).artifact
        is_old = policy.records_before is not None and latest.created.timestamp() <= policy.records_before
        return is_old and kind != "memory" and artifact.path not in needed and artifact.ref not in needed
    last = head or catalog.last(artifact.path)
    if last is None:
        return False
    if head is None and policy.deleted and not _lives_on(catalog, last):
        return policy.before is None or catalog.lineage.deleted_at(artifact.path) <= policy.before
    if policy.keep is None and policy.before is None:
        return False
    is_recent = policy.before is not None and artifact.created.timestamp() > policy.before
    is_among_the_last = last.artifact.version - artifact.version < (policy.keep or 1)
    return not (is_recent or is_among_the_last or _is_a_link(catalog, version))


def _lives_on(catalog: Catalog, last: Version) -> bool:
    """Whether the path was not deleted but moved, to where the file still is."""
    for _ in range(_MOST_MOVES):
        children = catalog.lineage.children(last.artifact.ref)
        moved_to = next((child.artifact.path for child in children if child.cause == "move"), None)
        if moved_to is None:
            return False
        if catalog.head(moved_to):
            return True
        last = catalog.last(moved_to) or last
    return True


def _is_a_link(catalog: Catalog, version: Version) -> bool:
    """Whether `erase` would need this version to find the file's earlier name, or a conflict copy of it."""
    if version.cause == "move" and catalog.by_ref(version.artifact.parents[0]):
        return True
    return any(child.cause == "conflict" for child in catalog.lineage.children(version.artifact.ref))
