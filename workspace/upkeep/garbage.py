"""What killed writers leave behind: blobs that no commit names, unfinished tails, drafts and uploads."""

from __future__ import annotations

import time
from functools import partial
from typing import NamedTuple

from workspace.backends.base import Stored
from workspace.store import repeats
from workspace.store.catalog.catalog import Catalog
from workspace.store.draft import Draft
from workspace.store.model import Actor
from workspace.store.store import Store

GRACE_SECONDS = 3600.0

_BATCH = 20_000


class Waste(NamedTuple):
    """What can be deleted without touching any version."""

    blobs: list[Stored]
    leftovers: list[Stored]
    """Unfinished tails, drafts and uploads."""
    spared: int
    """How many blobs have no commit yet, and a writer who may be alive."""


def find(store: Store, grace: float) -> Waste:
    """Find the waste. In a bucket, what a writer on another host may still need is spared for `grace` seconds."""
    storage = store.storage
    listed = [blob for blob in storage.listing("blobs") if blob.name.isalnum() and blob.name.isascii()]
    writers = store.liveness.survey()  # after the listing, so that the writer of anything listed is known
    unused = []
    for start in range(0, len(listed), _BATCH):
        read = store.read if start == 0 else store.read_cached  # one fresh read after the listing is enough
        unused += read(partial(_unused, blobs=listed[start : start + _BATCH]))
    is_bucket = storage.file("blobs") is None

    def is_abandoned(key: str, modified: float, min_age: float) -> bool:
        writer = key[:12]
        if writer in writers:
            return not writers[writer]
        if not is_bucket:  # on a disk, every writer that is alive is known
            return True
        return storage.now() - modified + 1 >= min_age

    blobs = [blob for blob in unused if is_abandoned(blob.name, blob.modified, grace)]
    uploads = []
    for upload in storage.unfinished():
        key = upload.name.rpartition("/")[2]
        # An upload in parts dates from its start, and may take hours.
        if is_abandoned(key, upload.modified, 24 * grace):
            uploads.append(upload)
    return Waste(blobs, [*storage.leftovers(), *uploads], len(unused) - len(blobs))


def condemn(store: Store, agent: str, waste: Waste) -> None:
    """Commit an erasure of the unused blobs, which the scrubber then deletes, and delete the leftovers.

    The keys are committed first, so that a writer who was only stalled cannot go on to name one.
    """

    def build(draft: Draft, blobs: list[Stored]) -> None:
        keys = [blob.name for blob in _unused(draft.whole, blobs)]  # a commit may have named one since `find`
        if keys:
            draft.add({"op": "erase", "cause": "pruned", "salt": store.salt, "blobs": keys})

    for start in range(0, len(waste.blobs), _BATCH):
        store.commit(Actor(agent), partial(build, blobs=waste.blobs[start : start + _BATCH]), durable=True)
    store.storage.discard(waste.leftovers)


def condemn_ended_leases(store: Store, agent: str, grace: float) -> None:
    """Prune what the log says of the locks that have ended, and the keys of old requests.

    Locks that were lost within `grace` seconds stay.
    """

    def build(draft: Draft) -> None:
        numbers = draft.whole.erasures.ended_leases(draft.now / 1000 - grace)
        numbers += draft.whole.entries.set_before(repeats.SPACE, draft.now / 1000 - repeats.KEPT_SECONDS)
        if numbers:
            draft.add({"op": "erase", "cause": "pruned", "salt": store.salt, "changes": sorted(numbers)})

    store.commit(Actor(agent), build, durable=True)


def forget_the_dead(store: Store) -> None:
    """Remove the `.alive` files of dead processes."""
    # A dead holder's file is the proof that frees its lock, so it stays while a lock names it.
    needed = store.read_cached(lambda catalog: {hold.process for hold in catalog.locks.all()})
    store.liveness.sweep(needed, time.time() - 5)


def _unused(catalog: Catalog, blobs: list[Stored]) -> list[Stored]:
    """The blobs that no commit names, and that are not erased already."""
    return [
        blob for blob in blobs if not catalog.lineage.linked(blob.name, 1) and not catalog.erasures.cause(blob.name)
    ]
