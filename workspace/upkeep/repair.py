"""`verify`, with what it can mend: the derived parts in place, and a damaged log by a copy."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace

from workspace.backends.location import open_storage
from workspace.errors import Corrupt
from workspace.mirror.base import Mirror
from workspace.search.engine import SearchEngine
from workspace.store.log import packs
from workspace.store.scope import Scope
from workspace.store.store import Store
from workspace.upkeep import verification
from workspace.upkeep.reports import Verification
from workspace.upkeep.salvage import salvage


def verify(
    store: Store,
    mirror: Mirror,
    search: SearchEngine,
    scope: Scope,
    repair: bool,
    destination: str | os.PathLike[str] | None,
) -> Verification:
    report = verification.verify(store, scope)
    mirror.catch_up()
    search.verify()
    if repair:
        with contextlib.suppress(Corrupt):  # with a damaged log, the copies are what is left
            store.read(lambda _: None)
            if report.ok:
                store.storage.delete_many([pack.name for pack in packs.listing(store.storage)])
            mirror.repair()
            search.rebuild()
    if destination is not None:
        losses = salvage(store.storage, open_storage(destination))
        report = replace(report, problems=(*report.problems, *losses))
    return report
