"""Queues, their jobs, and trying a failed one again."""

from __future__ import annotations

from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.agents.jobs import overview, queue
from workspace.api import Workspace, access_of, handle_on, records_of
from workspace.errors import Conflict, NotFound
from workspace.store.job_model import COUNTED, STATUSES, JobQuery
from workspace.views.excerpt import counted
from workspace.web import paging, questions, scopes
from workspace.web.formats import values
from workspace.web.paging import Total
from workspace.web.parameters import text
from workspace.web.questions import Question
from workspace.web.rendering import go_to, page, url

_PAGE_SIZE = 50


class _Place(NamedTuple):
    """Each scope and each user has their own queue of a name."""

    queue: str
    scope: str
    user: str


def show(request: Request, ws: Workspace) -> Response:
    place = _place(request)
    if not place.queue:
        return _queues_page(request, ws)
    if text(request, "id"):
        return _job_page(request, _handle(ws, place), place)
    return _queue_page(request, _handle(ws, place), place)


def retry(request: Request, ws: Workspace, form: FormData) -> Response:
    """The job `id`, or with none all the queue's failed jobs."""
    place = _place(form)
    jobs = _handle(ws, place).queue(place.queue)
    if text(form, "id"):
        jobs.retry(text(form, "id"))
        return go_to(request, "jobs", **place._asdict(), id=text(form, "id"), done="retried")
    failed = jobs.jobs(status="failed", limit=None)
    if questions.is_wanted(form):
        question = Question(
            f"Retry {counted(len(failed), 'failed job')} of the queue {place.queue}?",
            "Each gets all its attempts again.",
            "Retry",
            url(request, "jobs", **place._asdict()),
            names=[job.key or job.id for job in failed],
        )
        return questions.ask(request, form, question)
    for job in failed:
        try:
            jobs.retry(job)
        except Conflict:  # it failed through a prerequisite, and waits again once that is retried
            continue
    retried = len(failed) - len(jobs.jobs(status="failed", limit=len(failed)))
    return go_to(request, "jobs", **place._asdict(), done="retried", count=retried)


def _place(source: Request | FormData) -> _Place:
    return _Place(text(source, "queue"), text(source, "scope"), text(source, "user"))


def _handle(ws: Workspace, place: _Place) -> Workspace:
    access = access_of(scopes.handle(ws, place.scope))
    return handle_on(access.acting_as(access.acting.for_user(place.user or None)), ws)


def _queues_page(request: Request, ws: Workspace) -> Response:
    folders, chosen = scopes.of_list(request, ws)
    found = [
        (_Place(one.name, scope, one.user_id or ""), one.counts)
        for scope, scoped in chosen.items()
        for one in overview.queues(records_of(scoped))
    ]
    found.sort(key=lambda one: (not one[1].get("failed"), one[0]))
    queues, pager = paging.one_page(request, found, _PAGE_SIZE, "queue")
    in_words = overview.count_in_words
    return page(request, "queues", queues=queues, pager=pager, folders=folders, statuses=STATUSES, in_words=in_words)


def _queue_page(request: Request, ws: Workspace, place: _Place) -> Response:
    records = records_of(ws)
    user = records.actor().user_id
    named = [one.counts for one in overview.queues(records) if (one.name, one.user_id) == (place.queue, user)]
    if not named:
        raise NotFound(f"There is no queue {place.queue} here.", "go back to the queues.")
    counts = named[0]
    statuses = tuple(status for status in STATUSES if text(request, "status") in ("", status))
    amounts = [counts.get(status, 0) for status in statuses]
    total = Total(sum(amounts), "at least" if max(amounts, default=0) >= COUNTED else "")
    start = (
        paging.start_of(request) if total.doubt else paging.within(paging.start_of(request), total.amount, _PAGE_SIZE)
    )
    jobs = queue.matching(records, JobQuery(place.queue, statuses, start + _PAGE_SIZE))[start:] if statuses else []
    return page(
        request,
        "queue",
        place=place._asdict(),
        counts={status: overview.count_in_words(counts[status]) for status in STATUSES if counts.get(status)},
        jobs=[(job, overview.gist(records, job, 300)) for job in jobs],
        pager=paging.pager(request, start, len(jobs), total, _PAGE_SIZE, "job"),
    )


def _job_page(request: Request, ws: Workspace, place: _Place) -> Response:
    job = ws.queue(place.queue).get(text(request, "id"))
    data = overview.as_data(records_of(ws), job)
    return page(
        request,
        "job",
        place=place._asdict(),
        scope=place.scope,
        job=job,
        payload=values.shown(ws, data["payload"]),
        result=None if data["result"] is None else values.shown(ws, data["result"]),
    )
