"""The routes, behind the gate."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from workspace.api import Workspace, access_of
from workspace.errors import InvalidInput, NotFound, WorkspaceError
from workspace.web.gate import Gate
from workspace.web.pages import (
    actions,
    activity,
    downloads,
    editing,
    files,
    history,
    jobs,
    locks,
    memories,
    memory,
    organising,
    review,
    search,
    snapshots,
    tasks,
)
from workspace.web.parameters import text, visitor_of
from workspace.web.rendering import error_page
from workspace.web.repeats import Repeats

Get = Callable[[Request, Workspace], Response]
Post = Callable[[Request, Workspace, FormData], Response]


class Handlers(NamedTuple):
    """What shows a page, and what takes its forms. Each runs in a thread, with the visitor's own handle."""

    get: Get
    post: Post | None = None


def _with_a_past(get: Get) -> Get:
    """Lets `?at=` show a page as of a snapshot or another point. A share link has no past."""

    def as_asked(request: Request, ws: Workspace) -> Response:
        point = text(request, "at").strip()
        if not point or visitor_of(request).is_guest:
            return get(request, ws)
        past = ws.at(point)
        request.scope["at"] = point
        return get(request, past)

    return as_asked


ROUTES = {
    "/": Handlers(_with_a_past(files.show)),
    "/files/{path:path}": Handlers(_with_a_past(files.show), organising.change),
    "/raw/{path:path}": Handlers(_with_a_past(downloads.download)),
    "/history/{path:path}": Handlers(_with_a_past(history.show), history.restore),
    "/edit/{path:path}": Handlers(editing.show, editing.save),
    "/search": Handlers(search.show),
    "/activity": Handlers(activity.show),
    "/review": Handlers(review.show, review.undo),
    "/snapshots": Handlers(snapshots.show, snapshots.change),
    "/locks": Handlers(locks.show, locks.release),
    "/tasks": Handlers(tasks.show, tasks.release),
    "/jobs": Handlers(jobs.show, jobs.retry),
    "/actions": Handlers(actions.show, actions.settle),
    "/memory": Handlers(memories.show, memory.change),
}

_FIELD_BYTES = 8 * 1024 * 1024
_STALE_SECONDS = 10  # locks expire and processes die with no commit
_SALT = os.urandom(16)  # so that a visitor cannot count the commits outside their scope


def application(
    ws: Workspace, owner_token: str, hosts: Collection[str], more: Sequence[BaseRoute] = (), lifespan: Any = None
) -> Gate:
    """The ASGI application. `hosts` are further names by which it may be reached, and `more` are further routes."""
    repeats = Repeats()
    routes = [
        *more,
        *(_route(path, handlers, repeats) for path, handlers in ROUTES.items()),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    on_error: dict[Any, Any] = {WorkspaceError: error_page, 404: _no_such_page}
    app = Starlette(routes=routes, lifespan=lifespan, exception_handlers=on_error)
    app.router.redirect_slashes = False
    return Gate(app, ws, owner_token, hosts)


def _route(path: str, handlers: Handlers, repeats: Repeats) -> Route:
    async def endpoint(request: Request) -> Response:
        ws = visitor_of(request).ws
        post = handlers.post
        if request.method != "POST" or post is None:
            return await run_in_threadpool(_get_if_changed, request, ws, handlers.get)
        access_of(ws).require_writable()
        try:
            async with request.form(max_part_size=_FIELD_BYTES) as form:
                return await repeats.once(request, form, lambda: run_in_threadpool(post, request, ws, form))
        except HTTPException as error:
            raise InvalidInput(f"The form cannot be read: {error.detail}", "send less at a time.") from None
        except ClientDisconnect:
            raise InvalidInput("The form did not arrive whole, and nothing was stored.", "send it again.") from None

    return Route(path, endpoint, methods=["GET", "POST"] if handlers.post else ["GET"])


def _get_if_changed(request: Request, ws: Workspace, get: Get) -> Response:
    """An open page asks for news every second, and says in `X-Shown` which state it last saw."""
    if "x-shown" not in request.headers:
        return get(request, ws)
    last_seq = access_of(ws).last_seq()
    period = int(time.time() // _STALE_SECONDS)
    state = hashlib.sha256(_SALT + f"{last_seq} {period}".encode()).hexdigest()[:16]
    response = Response(None, 204) if request.headers["x-shown"] == state else get(request, ws)
    response.headers["x-shown"] = state
    return response


def _no_such_page(request: Request, _: Exception) -> Response:
    if "visitor" not in request.scope:
        return Response(None, 404)
    return error_page(request, NotFound("There is no such page.", "go back to the files."))
