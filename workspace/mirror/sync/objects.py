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
from workspace.store.draft import Draft
from workspace.store.model import Actor, Artifact
from workspace.store.store import Store
from workspace.store.writes import Writes


def sync(store: Store, bucket: Bucket, view: BucketMirror, *, dry_run: bool, force: bool) -> Changes:
    changes, ignores = Changes(dry_run=dry_run), Ignores(None)
    view.flush()
    records = view.checkouts.all()  # before the listing, so that what is written meanwhile is not taken for deleted
    listed = {found.key: found for found in bucket.plain_objects() if not found.key.endswith("/")}
    heads = store.read(
        lambda catalog: {
            one.artifact.path: one.artifact for one in catalog.by_seqs([head.seq for head in catalog.head_summaries()])
        }
    )
    for path, found in listed.items():
        record, head = records.get(path), heads.get(path)
        if record and record.stamp == found.tag:
            changes.fetched += [path] * (record.ref != (head and head.ref))
        elif head or not ignores.anywhere(path):
            try:
                _examine(store, view, found, head, changes)
            except (Changed, Missing):
                changes.skipped[path] = UNSETTLED
            except InvalidInput as error:
                changes.skipped[path] = error.message

    absent = [head for path, head in heads.items() if path not in listed and paths.record_kind(path) != paths.REPLAY]
    gone = [
        head
        for head in absent
        if (record := records.get(head.path)) and record.ref == head.ref and not paths.record_kind(head.path)
    ]
    changes.fetched += sorted({head.path for head in absent} - {head.path for head in gone})
    if not force and is_mass_deletion(len(gone), len(records)):
        changes.withheld, gone = sorted(head.path for head in gone), []
    for head in gone:
        try:
            (store.dry_run if dry_run else store.commit)(Actor(UPLOADER), partial(_delete, head=head))
            changes.deleted.append(head.path)
        except (Conflict, Locked, NotFound):
            changes.conflicts.append(head.path)
    if not dry_run:
        view.after_commit([*changes.fetched, *changes.conflicts, *changes.deleted])
        view.flush()
    return changes


def _examine(store: Store, view: BucketMirror, listed: Object, head: Artifact | None, changes: Changes) -> None:
    path, objects = listed.key, view.objects
    if not head and paths.Paths().writable(path) != path:
        raise InvalidInput("Its name would read as another path.")
    found, sha256, known = objects.identify(listed)
    if known is not None:
        changes.fetched += [path] * (known != (head and head.ref))
        return
    # A bucket does not say which version an upload began from. One that is older than the head cannot have seen it.
    is_next = head is None or found.modified + 1 >= head.created.timestamp()
    if not changes.dry_run:
        follows = (head.version if head else 0) if is_next else None
        kept = capture.keep(store, path, objects.pieces(found), Actor(UPLOADER), sha256, follows)
        if is_next := kept.path == path:
            view.checkouts.set(path, Checkout(kept.ref, found.tag))
        else:
            view.after_commit([kept.path])
    (changes.conflicts if not is_next else changes.changed if head else changes.added).append(path)


def _delete(draft: Draft, head: Artifact) -> None:
    Writes(draft).delete(head.path, head.version)
