"""Jobs for those who look after them: hooks, pages, commands and hand-overs. `api.records_of(ws)` gives `records`."""

from __future__ import annotations

from typing import Any

from workspace.agents.jobs import queue, values
from workspace.agents.jobs.job import Job, payload_version, result_version
from workspace.agents.records import Records
from workspace.errors import Corrupt, NotFound
from workspace.store.job_model import COUNTED, JobQuery, QueueCounts
from workspace.views.excerpt import clipped, listed

_LOOKED_AT = 100


def addressed_to(records: Records, agent: str, limit: int = 10) -> list[Job]:
    """The ready jobs that only this agent may claim, in all the acting user's queues."""
    return queue.matching(records, JobQuery(to=agent, limit=limit))


def queues(records: Records) -> list[QueueCounts]:
    """The acting user's queues with their counts by status, or everybody's if no user is acting."""
    return records.access.queues()


def own_queues(records: Records) -> list[QueueCounts]:
    """Only those that the caller's own claims go to. With no user acting, they are those of no user."""
    user = records.actor().user_id
    return [one for one in queues(records) if one.user_id == user]


def has_any(records: Records, queue_name: str, statuses: tuple[str, ...]) -> bool:
    return bool(records.access.jobs(JobQuery(queue_name, statuses)))


def retry(records: Records, job_id: str, user_id: str | None = None) -> Job:
    """Retry a failed job in any queue of that user, or else of the acting one. Raises as `Queue.retry` does."""
    return queue.retry(records.acting_as(records.actor(user_id)), job_id)


def count_in_words(count: int) -> str:
    return f"{COUNTED:,}+" if count >= COUNTED else f"{count:,}"


def counts_in_words(counts: dict[str, int]) -> str:
    """Such as `3 ready, 1 failed`."""
    return ", ".join(f"{count_in_words(count)} {status}" for status, count in counts.items() if count)


def why_there_is_none(records: Records, name: str) -> str:
    """For one who found nothing to claim in a queue, perhaps because its name is misspelt."""
    known = {one.name: one.counts for one in own_queues(records)}
    if name in known:
        agent = records.actor().agent
        jobs = [job.state for job in records.access.jobs(JobQuery(name, ("ready", "running"), _LOOKED_AT))]
        text = f"No job is ready for {agent}. {name} has {counts_in_words(known[name])}."
        if takers := {job.to: None for job in jobs if job.status == "ready" and job.to}:
            text += f" The ready ones are for {listed(takers, 200)}."
        if own := [job.id for job in jobs if job.status == "running" and job.agent == agent]:
            text += f" {own[0]} is claimed under your own name: if you have lost its lease, claim with take_over."
        return text
    others = f" These have some: {listed(known, 500)}." if known else ""
    if users := [one.user_id for one in queues(records) if one.name == name and one.user_id]:
        others += f" Each user has their own, and these have one of that name: {listed(users, 200)}."
    if scopes := list(filter(None, records.access.record_scopes())):
        others += f" Scopes have their own too, such as {listed(scopes, 200)}."
    return f"{name} has no jobs.{others}"


def end_in_words(job: Job) -> str:
    """What an attempt's end has made of a job."""
    outcome = {"done": "is done", "ready": "is ready for another attempt", "failed": "has failed"}[job.status]
    return f"{job.id} {outcome}."


def as_data(records: Records, job: Job) -> dict[str, Any]:
    """A job as JSON data of bounded size. References, and large payloads and results, stand as their URIs."""
    result = result_version(job)
    return {
        "id": job.id,
        "queue": job.queue,
        "key": job.key,
        "to": job.to,
        "status": job.status,
        "attempt": job.attempt,
        "agent": job.agent,
        "payload": values.brief(records, payload_version(job)),
        "result": values.brief(records, result) if result else None,
        "error": job.error,
    }


def gist(records: Records, job: Job, max_chars: int = 200) -> str:
    """A job's payload in one line, followed by its result or its error."""
    try:
        data = as_data(records, job)
    except (Corrupt, NotFound) as error:
        return f"[{error.message}]"
    outcome = data["error"] if data["result"] is None else data["result"]
    parts = [data["payload"]] if outcome is None else [data["payload"], outcome]
    return " -> ".join(clipped(" ".join(values.as_text(part).split()), max_chars // len(parts)) for part in parts)
