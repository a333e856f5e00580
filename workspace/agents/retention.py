"""The records that clean-up must leave whatever their age: those that open tasks and unknown outcomes need."""

from __future__ import annotations

from workspace.agents import replay
from workspace.store import paths
from workspace.store.catalog import listing
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.listing import Selection
from workspace.store.model import Artifact


def needed(catalog: Catalog, before: float) -> set[str]:
    """The paths of those records, and the references of their parents. A task done by `before` needs nothing."""
    records = []
    for task in listing.labelled(catalog, {"record": "task"}):
        has_expired = task.metadata["status"] == "done" and task.created.timestamp() <= before
        if not has_expired:
            records += _needed_by_task(catalog, task)
    for status in ("running", "unknown"):
        for action in listing.labelled(catalog, {"status": status, "record": "action"}):
            records += _needed_by_action(catalog, action)
    return {name for record in records for name in (record.path, *record.parents)}


def _needed_by_task(catalog: Catalog, task: Artifact) -> list[Artifact]:
    scope = task.path[: task.path.rindex(f"{paths.RECORDS}/tasks/")]
    own_files = listing.select(catalog, Selection(task.path.rpartition("/")[0]))
    results = listing.select(catalog, Selection(scope + replay.path_of(task.metadata["key"])))
    # A step that was interrupted runs again, and then asks for the results of the once-only calls that it made.
    began = catalog.history(task.path)[0].seq
    once_results = listing.select(catalog, Selection(scope + replay.path_of("").rstrip("/"), where={"once": True}))
    since_it_began = [copy for copy in once_results if copy.seq > began and copy.user_id == task.user_id]
    return own_files + results + since_it_began


def _needed_by_action(catalog: Catalog, action: Artifact) -> list[Artifact]:
    """The action's record and its large arguments, whose names begin alike."""
    folder, _, name = action.path.rpartition("/")
    return listing.select(catalog, Selection(folder, glob=f"{name.removesuffix('json')}*"))
