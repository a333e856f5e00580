"""`verify`, with what it can mend: the derived parts in place, and a damaged log by a copy."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace

from workspace.backends.location import open_storage
from workspace.errors import Corrupt, Denied
from workspace.mirror.base import Mirror
from workspace.operations.reading import Reader
from workspace.search.index import Index
from workspace.store.log import packs
from workspace.upkeep import verification
from workspace.upkeep.reports import Verification
from workspace.upkeep.salvage import salvage


def verify(
    reader: Reader, mirror: Mirror, index: Index, repair: bool, destination: str | os.PathLike[str] | None
) -> Verification:
    store, actor = reader.store, reader.acting.who()
    if store is not store.whole or (destination is not None and actor.user_id is not None):
        raise Denied("That concerns the whole workspace.", "do it in no scope and for no user.")
    report = verification.verify(store, actor)
    mirror.catch_up()
    index.verify()
    if repair:
        with contextlib.suppress(Corrupt):  # with a damaged log, the copies are what is left
            store.read(lambda _: None)
            if report.ok:
                store.storage.delete_many([pack.name for pack in packs.listing(store.storage)])
            mirror.repair()
            index.discard()
            index.run(lambda _: None)
    if destination is not None:
        losses = salvage(store.storage, open_storage(destination))
        report = replace(report, problems=(*report.problems, *losses))
    return report
