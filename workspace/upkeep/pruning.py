"""Which versions a policy lets go. The latest version of a live file never goes, nor what a snapshot needs."""

from __future__ import annotations

import bisect
from typing import NamedTuple

from workspace.store import paths
from workspace.store.catalog import snapshots
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.snapshots import StoredSnapshot
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.upkeep import retention
from workspace.upkeep.requests import Policy

_MOST_MOVES = 1000


class Needed(NamedTuple):
    """What must stay whatever its age."""

    records: set[str]
    """Paths and references."""
    snapshots: list[StoredSnapshot]


def needed(catalog: Catalog, policy: Policy) -> Needed:
    records = set() if policy.records_before is None else retention.needed(catalog, policy.records_before)
    return Needed(records, snapshots.standing(catalog))


def prunes(catalog: Catalog, policy: Policy, version: Version, needed: Needed) -> bool:
    return _would_go(catalog, policy, version, needed) and not _ends_a_kept_file(catalog, policy, version, needed)


def _would_go(catalog: Catalog, policy: Policy, version: Version, needed: Needed) -> bool:
    if not _is_allowed(catalog, policy, version, needed.records):
        return False
    return not _stood_at_a_snapshot(catalog, version.artifact, version.artifact.seq, needed)


def _stood_at_a_snapshot(catalog: Catalog, artifact: Artifact, seq: int, needed: Needed) -> bool:
    """Whether the change `seq` was the last at the artifact's path when a snapshot that shows it was made."""
    first = bisect.bisect_left(needed.snapshots, seq, key=lambda snapshot: snapshot.seq)
    if first == len(needed.snapshots) or paths.hidden_kind(artifact.path):
        return False
    following = catalog.timeline.changes_after(artifact.path, seq, 1)
    for snapshot in needed.snapshots[first:]:
        if following and snapshot.seq >= following[0].seq:
            return False
        if snapshot.scope.shows(artifact.path, artifact.user_id):
            return True
    return False


def _ends_a_kept_file(catalog: Catalog, policy: Policy, version: Version, needed: Needed) -> bool:
    """A deletion goes with its version, and a snapshot may need it: to be rolled back to, or to show no file."""
    artifact = version.artifact
    following = catalog.timeline.changes_after(artifact.path, artifact.seq, 1) if needed.snapshots else []
    if not following or following[0].kind != "delete":
        return False
    for snapshot in needed.snapshots:
        if snapshot.seq < artifact.seq and snapshot.scope.shows(artifact.path, artifact.user_id):
            then = catalog.timeline.last_change(artifact.path, snapshot.seq)
            if then and then.kind != "delete" and not paths.hidden_kind(artifact.path):
                return True
    if not _stood_at_a_snapshot(catalog, artifact, following[0].seq, needed):
        return False
    earlier = (
        change.written for change in catalog.timeline.changes_after(artifact.path, 0) if change.seq < artifact.seq
    )
    return not all(_would_go(catalog, policy, one, needed) for one in earlier if one)


def _is_allowed(catalog: Catalog, policy: Policy, version: Version, needed: set[str]) -> bool:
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
