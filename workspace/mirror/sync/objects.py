"""One sync of a bucket's plain objects: keep what people uploaded, and write what is missing or behind."""

from __future__ import annotations

from functools import partial

from workspace.backends.base import Missing
from workspace.backends.bucket import Bucket
from workspace.backends.objects import Changed, Object
from workspace.errors import Conflict, InvalidInput, Locked, NotFound
from workspace.mirror import capture
from workspace.mirror.bucket import BucketMirror
from workspace.mirror.checkouts import Checkout
from workspace.mirror.ignore_rules import Ignores
from workspace.mirror.plain_objects import UPLOADER
from workspace.mirror.sync.report import UNSETTLED, Changes, is_mass_deletion
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.draft import Draft
from workspace.store.model import Actor, Artifact
from workspace.store.store import Store
from workspace.store.writes import Writes


def sync(store: Store, bucket: Bucket, mirror: BucketMirror, *, dry_run: bool, force: bool) -> Changes:
    changes = Changes(dry_run=dry_run)
    mirror.flush()
    # The records are read before the listing, so that an object which is written meanwhile is not taken for deleted.
    records = mirror.checkouts.all()
    listed = {found.key: found for found in bucket.plain_objects() if not found.key.endswith("/")}
    heads = store.read(_all_heads)

    ignores = Ignores(None)
    for path, found in listed.items():
        record, head = records.get(path), heads.get(path)
        if record and record.stamp == found.tag:
            if head is None or head.ref != record.ref:
                changes.fetched.append(path)
        elif head or not ignores.anywhere(path):
            try:
                _examine(store, mirror, found, head, changes)
            except (Changed, Missing):
                changes.skipped[path] = UNSETTLED
            except InvalidInput as error:
                changes.skipped[path] = error.message

    absent = [head for path, head in heads.items() if path not in listed and paths.record_kind(path) != paths.REPLAY]
    deleted = [head for head in absent if _was_deleted(head, records.get(head.path))]
    changes.fetched += sorted({head.path for head in absent} - {head.path for head in deleted})
    if not force and is_mass_deletion(len(deleted), len(records)):
        changes.withheld = sorted(head.path for head in deleted)
    else:
        _record_deletions(store, deleted, changes)

    if not dry_run:
        mirror.after_commit([*changes.fetched, *changes.conflicts, *changes.deleted])
        mirror.flush()
    return changes


def _all_heads(catalog: Catalog) -> dict[str, Artifact]:
    seqs = [head.seq for head in catalog.head_summaries()]
    return {version.artifact.path: version.artifact for version in catalog.by_seqs(seqs)}


def _examine(store: Store, mirror: BucketMirror, listed: Object, head: Artifact | None, changes: Changes) -> None:
    """Download an object that this host has not seen, and keep it if it is somebody's upload."""
    path = listed.key
    if not head and paths.Paths().writable(path) != path:
        raise InvalidInput("Its name would read as another path.")
    found, sha256, known_ref = mirror.objects.identify(listed)
    if known_ref is not None:
        if head is None or head.ref != known_ref:
            changes.fetched.append(path)
        return

    follows = _version_followed(found, head)
    is_conflict = follows is None
    if not changes.dry_run:
        kept = capture.keep(store, path, mirror.objects.chunks_of(found), Actor(UPLOADER), sha256, follows)
        is_conflict = kept.path != path
        if is_conflict:
            mirror.after_commit([kept.path])
        else:
            mirror.checkouts.set(path, Checkout(kept.ref, found.tag))
    if is_conflict:
        changes.conflicts.append(path)
    elif head:
        changes.changed.append(path)
    else:
        changes.added.append(path)


def _version_followed(upload: Object, head: Artifact | None) -> int | None:
    """A bucket does not say which version an upload began from. One that is older than the head cannot have seen it."""
    if head is None:
        return 0
    if upload.modified + 1 >= head.created.timestamp():  # an object's date may have whole seconds only
        return head.version
    return None


def _was_deleted(head: Artifact, record: Checkout | None) -> bool:
    """Whether an absent object was removed by a person. If this host never saw it, it may just not be written yet."""
    return record is not None and record.ref == head.ref and not paths.record_kind(head.path)


def _record_deletions(store: Store, heads: list[Artifact], changes: Changes) -> None:
    apply = store.dry_run if changes.dry_run else store.commit
    for head in heads:
        try:
            apply(Actor(UPLOADER), partial(_delete, head=head))
            changes.deleted.append(head.path)
        except (Conflict, Locked, NotFound):
            changes.conflicts.append(head.path)


def _delete(draft: Draft, head: Artifact) -> None:
    Writes(draft).delete(head.path, head.version)
