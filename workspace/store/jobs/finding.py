"""Questions about jobs. Each costs what its answer and the running jobs cost, however long the queue is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from workspace.store import paths
from workspace.store.catalog.locks import Hold
from workspace.store.draft import Draft
from workspace.store.job_model import COUNTED, JOBS, STATUSES, JobQuery, QueueCounts, StoredJob
from workspace.store.jobs import layout
from workspace.store.selections import Selection

_HOW_CLAIMS_LAPSE = {"died": "The process of {agent} died.", "expired": "The claim of {agent} expired."}
_ALL = 2**62


def tagged(draft: Draft, folder: str, tag: str, limit: int | None = 1, after: str | None = None) -> list[StoredJob]:
    records = draft.catalog.select(Selection(folder, tags=(tag,), after=after, limit=limit))
    return [StoredJob.of(record) for record in records]


def claims_in(draft: Draft, folder: str) -> list[Hold]:
    holds = draft.catalog.holds_touching(paths.key(folder))
    return [hold for hold in holds if hold.granted and hold.path.startswith(f"{folder}/")]


def abandoned(draft: Draft, folder: str) -> list[StoredJob]:
    """The jobs that are stored as running but that anybody may take over, each as it stands for a reader."""
    claims = claims_in(draft, folder)
    found = []
    for hold in claims:
        cause = draft.lapse(hold)
        head = draft.catalog.head(hold.path) if cause else None
        if cause and head:
            found.append(_without_its_worker(StoredJob.of(head.artifact), _HOW_CLAIMS_LAPSE[cause]))
    # A job has no lease at all if that was released from outside, or was left behind by an export.
    if draft.catalog.count_tagged(folder, "running", _ALL) > len(claims):
        claimed = {hold.path for hold in claims}
        for job in tagged(draft, folder, "running", None):
            if job.record.path not in claimed:
                found.append(_without_its_worker(job, "The claim of {agent} was ended."))
    return found


def matching(draft: Draft, query: JobQuery) -> list[StoredJob]:
    folder = layout.queue_folder(draft.actor.user_id, query.queue)
    overriding = {job.record.path: job for job in abandoned(draft, folder)}
    if query.id is not None:
        return [overriding.get(job.record.path, job) for job in tagged(draft, folder, query.id)]
    if query.to is not None:
        tags = [layout.ready_tag(query.to)]
        found = [job for job in overriding.values() if job.state.status == "ready" and job.state.to == query.to]
    else:
        tags = list(query.statuses)
        found = [job for job in overriding.values() if job.state.status in query.statuses]
    for tag in tags:
        stored = tagged(draft, folder, tag, query.limit + len(overriding))
        found += [job for job in stored if job.record.path not in overriding]
    return sorted(found, key=lambda job: job.record.path)[: query.limit]


def queues(draft: Draft) -> list[QueueCounts]:
    """Those of the acting user, or everybody's if no user is acting."""
    found = []
    for folder in _queue_folders(draft):
        (first,) = map(StoredJob.of, draft.catalog.select(Selection(folder, limit=1)))
        counts = Counter({status: draft.catalog.count_tagged(folder, status, COUNTED) for status in STATUSES})
        for job in abandoned(draft, folder):
            counts["running"] -= 1
            counts[job.state.status] += 1
        found.append(QueueCounts(first.state.queue, first.record.user_id, dict(counts)))
    return sorted(found, key=lambda queue: (queue.name, queue.user_id or ""))


def _queue_folders(draft: Draft) -> Iterator[str]:
    user = draft.actor.user_id
    for folder in [layout.user_folder(user)] if user else _subfolders(draft, JOBS):
        yield from _subfolders(draft, folder)


def _subfolders(draft: Draft, folder: str) -> list[str]:
    names = [child.name.removesuffix("/") for child in draft.catalog.children(folder, "", _ALL)]
    return [f"{folder}/{name}" for name in names if name != layout.UNSETTLED]


def _without_its_worker(job: StoredJob, why: str) -> StoredJob:
    state = job.state
    status = "ready" if state.attempt < state.attempts else "failed"
    return job._replace(state=state._replace(status=status, error=why.format(agent=state.agent)))
