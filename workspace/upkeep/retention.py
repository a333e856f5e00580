"""The records that `gc` must leave whatever their age: those that open tasks, jobs and unknown outcomes need."""

from __future__ import annotations

from workspace.store import paths, records
from workspace.store.catalog.catalog import Catalog
from workspace.store.jobs import retention as jobs
from workspace.store.model import Artifact
from workspace.store.selections import Selection


def needed(catalog: Catalog, before: float) -> set[str]:
    """Their paths, and the references of what they name, in every scope."""
    kept: list[Artifact] = []
    for task in catalog.listing.records_of_all_scopes("tasks", {"record": "task"}):
        is_over = task.metadata.get("status") == "done" and task.created.timestamp() <= before
        if records.is_task(task.path) and not is_over:
            kept += _of_a_task(catalog, task)
    for status in ("running", "unknown"):
        for action in catalog.listing.records_of_all_scopes("actions", {"status": status}):
            folder, _, name = action.path.rpartition("/")
            kept += catalog.listing.select(Selection(folder, glob=f"{name.removesuffix('json')}*"))
    return {name for record in kept for name in (record.path, *record.parents)} | jobs.needed(catalog, before)


def _of_a_task(catalog: Catalog, task: Artifact) -> list[Artifact]:
    scope = task.path[: task.path.rindex(f"{paths.RECORDS}/tasks/")]
    results = f"{scope}{paths.RECORDS}/{paths.REPLAY}"
    # A step that was interrupted runs again, and then asks for the results of the once-only calls that it made.
    began = catalog.history(task.path)[0].seq
    once_only = catalog.listing.select(Selection(results, where={"once": True}))
    return [
        *catalog.listing.select(Selection(task.path.rpartition("/")[0])),
        *catalog.listing.select(Selection(f"{results}/{task.metadata['key']}")),
        *(result for result in once_only if result.seq > began and result.user_id == task.user_id),
    ]
