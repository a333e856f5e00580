"""The pages about what is going on: search, activity, locks, tasks, actions and memories."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from markupsafe import Markup
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from workspace.errors import Conflict
from workspace.search import queries, snippets
from workspace.store.catalog.catalog import Catalog
from workspace.store.model import Event
from workspace.web.parameters import number, text
from workspace.web.rendering import page, url

if TYPE_CHECKING:
    from workspace.api import Workspace

_SHOWN = 100


def search(request: Request, ws: Workspace) -> Response:
    query = text(request, "q").strip()
    hits = ws.search(query, limit=30) if query else None
    needles = re.compile(
        f"({'|'.join(map(re.escape, snippets.needles(queries.words(query)))) or '(?!)'})", re.IGNORECASE
    )

    def marked(plain: str) -> Markup:
        pieces = needles.split(plain)
        return Markup().join(Markup("<mark>%s</mark>") % one if at % 2 else one for at, one in enumerate(pieces))

    return page(request, "search", query=query, hits=hits, marked=marked)


def activity(request: Request, ws: Workspace) -> Response:
    user = ws._acting.who().user_id

    def latest(catalog: Catalog) -> list[Event]:
        before, found = number(request, "before") or 2**62, list[Event]()
        while len(found) <= _SHOWN and before:
            events, before = catalog.events(before, "", user, 2 * _SHOWN, backwards=True)
            found += events
        return found

    events = ws._store.read(latest)
    return page(
        request, "activity", events=events[:_SHOWN], following=events[_SHOWN - 1].seq if events[_SHOWN:] else None
    )


def locks(request: Request, ws: Workspace) -> Response:
    return page(request, "locks", locks=ws.locks())


def release(request: Request, ws: Workspace, form: FormData) -> Response:
    path = text(form, "path")
    if any(lock.path == path and lock.fence != number(form, "fence") for lock in ws.locks()):
        raise Conflict(f"{path} has been locked anew since that page was shown.", "look at the locks again.")
    ws.unlock(path, force=True)
    return RedirectResponse(url(request, "locks"), 303)


def tasks(request: Request, ws: Workspace) -> Response:
    return page(request, "tasks", tasks=ws.tasks(done="all" in request.query_params)[:_SHOWN])


def actions(request: Request, ws: Workspace) -> Response:
    filters = {name: text(request, name) or None for name in ("tool", "status")}
    found = ws.actions.list(
        query=text(request, "q").strip() or None, limit=_SHOWN // 2, tool=filters["tool"], status=filters["status"]
    )
    unknown = ws.actions.list(status="unknown", limit=_SHOWN)
    return page(request, "actions", actions=[one for one in found if one not in unknown], unknown=unknown)


def resolve(request: Request, ws: Workspace, form: FormData) -> Response:
    ws.actions.resolve(text(form, "id"), happened=text(form, "happened") == "yes", result=text(form, "result") or None)
    return RedirectResponse(url(request, "actions"), 303)


def memory(request: Request, ws: Workspace) -> Response:
    query, user = text(request, "q").strip(), text(request, "user").strip() or None
    found = ws.memory.search(query, user_id=user, limit=_SHOWN) if query else ws.memory.list(user_id=user, limit=_SHOWN)
    return page(request, "memory", memories=[one for one in found if one.id.startswith("mem_")])


def correct(request: Request, ws: Workspace, form: FormData) -> Response:
    if "forget" in form:
        ws.memory.forget(text(form, "id"))
    else:
        ws.memory.update(text(form, "id"), text(form, "text").replace("\r\n", "\n"), pinned="pinned" in form)
    return RedirectResponse(url(request, "memory", user=text(request, "user")), 303)
