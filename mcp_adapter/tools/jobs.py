"""The jobs group: handing work to other agents, and taking it."""

from __future__ import annotations

import contextlib
from typing import Any

from workspace.mcp_adapter.tools.definitions import TIMEOUT, USER, WAIT_SECONDS, Reply, Tool, acting_for

from workspace import Corrupt, InvalidInput, Job, NotFound, Workspace
from workspace.agents import outputs
from workspace.agents.jobs import overview, values
from workspace.agents.jobs import queue as queues
from workspace.agents.jobs.claim import Claim
from workspace.agents.jobs.job import claim_of
from workspace.agents.records import Records
from workspace.api import records_of
from workspace.store.job_model import job_id_at

_TTL_SECONDS = 900
_PREREQUISITES_SHOWN = 20


def add(ws: Workspace, queue: str, payload: object, user_id: str | None = None, **options: Any) -> str:
    records = records_of(ws)
    with acting_for(ws, user_id):
        value = _value(records, payload)
        job = ws.queue(queue).add(value, **options)
        is_as_asked = job.attempt == 0 and job.error is None and (job.key is None or job.payload == value)
        if is_as_asked:
            return f"{job.id} is {job.status} in {job.queue}."
        return f"{job.id} is {job.status} in {job.queue}: {overview.gist(records, job, 8000)}"


def claim(
    ws: Workspace,
    queue: str,
    timeout: float = 0,
    ttl: float = _TTL_SECONDS,
    lease: str | None = None,
    take_over: bool = False,
    user_id: str | None = None,
) -> Reply | str:
    records = records_of(ws)
    with acting_for(ws, user_id):
        if lease is not None and not take_over:
            held = ws.renew(lease, ttl=ttl)
            return f"Renewed the claim on {job_id_at(held.paths[0]) or held.paths[0]} until {held.expires:%H:%M:%S}Z."
        name = ws.queue(queue).name
        job = queues.claim(records, name, min(timeout, WAIT_SECONDS), ttl, detached=True, take_over=take_over)
        if job is None:
            return overview.why_there_is_none(records, name)
        heading = f"Claimed {job.id} (attempt {job.attempt}) for {ttl:g} s with {job.lease}"
        advice = "Pass it as lease to your writes for this job, and to job_finish when you are done."
        return Reply("\n".join([heading, advice, *_details(records, job)]), undo=claim_of(job).give_back)


def finish(
    ws: Workspace,
    lease: str,
    result: object = None,
    error: str | None = None,
    retry: bool = True,
    user_id: str | None = None,
) -> str:
    if result is not None and error is not None:
        raise InvalidInput("A job ends with a result or with an error. Nothing was done.", "pass one of them.")
    records = records_of(ws)
    with acting_for(ws, user_id):
        held = Claim(records, lease)
        ended = held.finish(_value(records, result)) if error is None else held.fail(error, retry=retry)
        return overview.end_in_words(Job(records, ended))


def _details(records: Records, job: Job) -> list[str]:
    try:
        lines = [f"Payload: {values.as_text(overview.as_data(records, job)['payload'])}"]
    except Corrupt as error:
        return [f"Its payload cannot be read, so end it with an error. {error.message}"]
    if job.error:
        lines.append(f"The last attempt failed: {job.error}")
    for earlier in job.after[:_PREREQUISITES_SHOWN]:
        with contextlib.suppress(NotFound):
            lines.append(f"After {earlier}: {overview.gist(records, queues.find(records, earlier), 600)}")
    if len(job.after) > _PREREQUISITES_SHOWN:
        everything = [_prerequisite(records, earlier) for earlier in job.after]
        stored = outputs.offload(records, "prerequisites", everything, f"What {job.id} comes after", None, None)
        more = len(job.after) - _PREREQUISITES_SHOWN
        lines.append(f"[and after {more:,} more jobs. All, with their results, are JSON in {stored.ref}]")
    return lines


def _prerequisite(records: Records, job_id: str) -> dict[str, Any]:
    try:
        return overview.as_data(records, queues.find(records, job_id))
    except (Corrupt, NotFound) as error:
        return {"id": job_id, "error": error.message}


def _value(records: Records, given: object) -> object:
    """The schema asks for text, so that is how an object or a list arrives from a client that keeps to it."""
    if isinstance(given, str) and given.lstrip().startswith(("{", "[")):
        return values.typed_value(given)
    return values.artifact_or_itself(records, given)


def tools() -> list[Tool]:
    writes = {"readOnlyHint": False, "destructiveHint": False}
    return [
        Tool(
            "job_add",
            "Queue work for other agents. Each job goes to one, and to the next if that one fails or dies.",
            add,
            {
                "queue": ("string", ""),
                "payload": ("text", "What to do."),
                "key": ("string", "A repeat adds nothing, and shows the outcome."),
                "after": ("array", "Jobs to wait for."),
                "to": ("string", "Only this agent."),
                "priority": ("integer", "Higher goes first."),
                "attempts": ("integer", ""),
                "user_id": USER,
            },
            ("queue", "payload"),
            writes,
            on_records=True,
        ),
        Tool(
            "job_claim",
            "Take the next job, with its prerequisites' results.",
            claim,
            {
                "queue": ("string", ""),
                "timeout": TIMEOUT,
                "ttl": ("number", f"Seconds, default {_TTL_SECONDS}."),
                "lease": ("string", "To renew a claim."),
                "take_over": ("boolean", "Get your own job back if you lost its lease."),
                "user_id": USER,
            },
            ("queue",),
            writes,
            on_records=True,
        ),
        Tool(
            "job_finish",
            "End your job with a result or an error.",
            finish,
            {
                "lease": ("string", "From job_claim."),
                "result": ("text", ""),
                "error": ("string", ""),
                "retry": ("boolean", "False if hopeless."),
                "user_id": USER,
            },
            ("lease",),
            writes,
            on_records=True,
        ),
    ]
