"""What `gc` must leave for the sake of jobs."""

from __future__ import annotations

from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.job_model import JOBS, UNFINISHED, StoredJob


def needed(catalog: Catalog, before: float) -> set[str]:
    """The paths of the jobs that stay, in every scope, and the references that their payloads and results name.

    A job stays while it is unfinished or recent, and while its followers still have to hear of it or to run.
    """
    jobs = []
    names: set[str] = set()
    awaited: set[str] = set()
    for record in catalog.listing.records_beneath(paths.REPLAY, JOBS):
        if "job" in record.metadata:
            jobs.append(StoredJob.of(record))
        else:
            names.add(record.path)
            awaited.add(record.path.rpartition("/")[2])
    for job in jobs:
        if job.state.status in UNFINISHED:
            for version in catalog.history(job.record.path):
                awaited.update(version.metadata.get("after", ()))
    for state, record in jobs:
        if state.status in UNFINISHED or state.id in awaited or record.created.timestamp() > before:
            names.add(record.path)
            names.update(parent for version in catalog.history(record.path) for parent in version.parents)
    return names
