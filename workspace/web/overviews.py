"""The pages about what is going on: search, activity, locks, tasks, actions and memories."""

from __future__ import annotations

import functools
import re

from markupsafe import Markup
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from workspace.api import Workspace, access_of
from workspace.errors import Conflict
from workspace.search import queries, snippets
from workspace.store.model import Event
from workspace.web.parameters import number, text
from workspace.web.rendering import page, url

_PAGE_SIZE = 100
_NO_MATCH = "(?!)"


def search(request: Request, ws: Workspace) -> Response:
    query = text(request, "q").strip()
    hits = ws.search(query, limit=30) if query else None
    words = "|".join(map(re.escape, snippets.needles(queries.words(query))))
    pattern = re.compile(f"({words or _NO_MATCH})", re.IGNORECASE)
    return page(request, "search", query=query, hits=hits, marked=functools.partial(_highlight, pattern))


def _highlight(pattern: re.Pattern[str], plain: str) -> Markup:
    """The text, escaped, with each match in a `<mark>`."""
    pieces = pattern.split(plain)
    pieces[1::2] = [Markup("<mark>%s</mark>") % match for match in pieces[1::2]]  # every other piece is a match
    return Markup().join(pieces)


def activity(request: Request, ws: Workspace) -> Response:
    before = number(request, "before") or 2**62
    events: list[Event] = []
    while len(events) <= _PAGE_SIZE:  # a batch may have few events that this visitor sees
        batch = access_of(ws).events(before, "", 2 * _PAGE_SIZE, backwards=True)
        events += batch.events
        before = batch.reached
        if batch.is_last:
            break
    following = events[_PAGE_SIZE - 1].seq if len(events) > _PAGE_SIZE else None
    return page(request, "activity", events=events[:_PAGE_SIZE], following=following)


def locks(request: Request, ws: Workspace) -> Response:
    return page(request, "locks", locks=ws.locks())


def release(request: Request, ws: Workspace, form: FormData) -> Response:
    path = text(form, "path")
    if any(lock.path == path and lock.fence != number(form, "fence") for lock in ws.locks()):
        raise Conflict(f"{path} has been locked anew since that page was shown.", "look at the locks again.")
    ws.unlock(path, force=True)
    return RedirectResponse(url(request, "locks"), 303)


def tasks(request: Request, ws: Workspace) -> Response:
    return page(request, "tasks", tasks=ws.tasks(done="all" in request.query_params)[:_PAGE_SIZE])


def actions(request: Request, ws: Workspace) -> Response:
    found = ws.actions.list(
        query=text(request, "q").strip() or None,
        tool=text(request, "tool") or None,
        status=text(request, "status") or None,
        limit=_PAGE_SIZE // 2,
    )
    unknown = ws.actions.list(status="unknown", limit=_PAGE_SIZE)
    return page(request, "actions", actions=[action for action in found if action not in unknown], unknown=unknown)


def resolve(request: Request, ws: Workspace, form: FormData) -> Response:
    ws.actions.resolve(text(form, "id"), happened=text(form, "happened") == "yes", result=text(form, "result") or None)
    return RedirectResponse(url(request, "actions"), 303)


def memory(request: Request, ws: Workspace) -> Response:
    query = text(request, "q").strip()
    user = text(request, "user").strip() or None
    if query:
        found = ws.memory.search(query, user_id=user, limit=_PAGE_SIZE)
    else:
        found = ws.memory.list(user_id=user, limit=_PAGE_SIZE)
    without_actions = [item for item in found if item.id.startswith("mem_")]
    return page(request, "memory", memories=without_actions)


def correct(request: Request, ws: Workspace, form: FormData) -> Response:
    if "forget" in form:
        ws.memory.forget(text(form, "id"))
    else:
        ws.memory.update(text(form, "id"), text(form, "text").replace("\r\n", "\n"), pinned="pinned" in form)
    return RedirectResponse(url(request, "memory", user=text(request, "user")), 303)
