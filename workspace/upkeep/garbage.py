"""What killed writers leave behind: blobs that no commit names, unfinished tails, drafts and uploads."""

from __future__ import annotations

import time
from functools import partial
from typing import NamedTuple

from workspace.backends.base import Stored
from workspace.store.catalog import lineage
from workspace.store.catalog.catalog import Catalog
from workspace.store.draft import Draft
from workspace.store.model import Actor
from workspace.store.store import Store

GRACE_SECONDS = 3600.0

_BATCH = 20_000


class Waste(NamedTuple):
    blobs: list[Stored]
    leftovers: list[Stored]
    spared: int
    """How many blobs have no commit yet, and a writer who may be alive."""


def find(store: Store, grace: float) -> Waste:
    storage = store.storage
    listed = [blob for blob in storage.listing("blobs") if blob.name.isalnum() and blob.name.isascii()]
    writers = store.liveness.survey()  # after the listing, so that the writer of anything listed is known
    unused = [
        blob
        for start in range(0, len(listed), _BATCH)
        for blob in (store.read_cached if start else store.read)(partial(_unused, blobs=listed[start : start + _BATCH]))
    ]
    is_shared = storage.file("blobs") is None

    def is_abandoned(name: str, modified: float, patience: float) -> bool:
        alive = writers.get(name[:12])
        return not alive and (alive is False or not is_shared or storage.now() - modified + 1 >= patience)

    blobs = [blob for blob in unused if is_abandoned(blob.name, blob.modified, grace)]
    # An upload in parts dates from its start, and may take hours.
    uploads = [
        one for one in storage.unfinished() if is_abandoned(one.name.rpartition("/")[2], one.modified, 24 * grace)
    ]
    return Waste(blobs, [*storage.leftovers(), *uploads], len(unused) - len(blobs))


def condemn(store: Store, agent: str, waste: Waste) -> None:
    """The keys are committed first, so that a writer who was only stalled cannot go on to name one."""

    def build(draft: Draft, blobs: list[Stored]) -> None:
        if keys := [blob.name for blob in _unused(draft.catalog, blobs)]:
            draft.add({"op": "erase", "cause": "pruned", "salt": store.salt, "blobs": keys})

    for start in range(0, len(waste.blobs), _BATCH):
        store.commit(Actor(agent), partial(build, blobs=waste.blobs[start : start + _BATCH]), durable=True)
    store.storage.discard(waste.leftovers)


def forget_the_dead(store: Store) -> None:
    """A dead holder's file is the proof that frees its lock, so it stays while a lock names it."""
    needed = store.read_cached(lambda catalog: {hold.process for hold in catalog.holds()})
    store.liveness.sweep(needed, time.time() - 5)


def _unused(catalog: Catalog, blobs: list[Stored]) -> list[Stored]:
    return [
        blob for blob in blobs if not lineage.linked(catalog, blob.name, 1) and not catalog.erasures.cause(blob.name)
    ]
