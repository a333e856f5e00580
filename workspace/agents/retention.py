"""The records that clean-up must leave whatever their age: those that open tasks and unknown outcomes need."""

from __future__ import annotations

from workspace.agents import replay
from workspace.store import paths
from workspace.store.catalog import listing
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.listing import Selection


def needed(catalog: Catalog, before: float) -> set[str]:
    """Their paths, and the references of what they name."""
    spared = []
    for task in listing.labelled(catalog, {"record": "task"}):
        if task.metadata["status"] == "done" and task.created.timestamp() <= before:
            continue
        root = task.path[: task.path.rindex(f"{paths.RECORDS}/tasks/")]
        spared += listing.select(catalog, Selection(task.path.rpartition("/")[0]))
        spared += listing.select(catalog, Selection(root + replay.path_of(task.metadata["key"])))
        # A step that was interrupted runs again, and then asks for the results of the once-only calls that it made.
        began = catalog.history(task.path)[0].seq
        copies = listing.select(catalog, Selection(root + replay.path_of("").rstrip("/"), where={"once": True}))
        spared += (copy for copy in copies if copy.seq > began and copy.user_id == task.user_id)
    for status in ("running", "unknown"):
        for action in listing.labelled(catalog, {"status": status, "record": "action"}):
            folder, _, name = action.path.rpartition("/")
            spared += listing.select(catalog, Selection(folder, glob=f"{name.removesuffix('json')}*"))
    return {name for record in spared for name in (record.path, *record.parents)}
