"""The routes, behind the gate."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from workspace.api import Workspace
from workspace.errors import InvalidInput, NotFound, WorkspaceError
from workspace.web import downloads, files, overviews
from workspace.web.gate import Gate
from workspace.web.rendering import failure

Show = Callable[[Request, Workspace], Response]
Change = Callable[[Request, Workspace, FormData], Response]

ROUTES: dict[str, tuple[Show, Change | None]] = {
    "/": (files.browse, None),
    "/files/{path:path}": (files.browse, files.upload),
    "/raw/{path:path}": (downloads.download, None),
    "/history/{path:path}": (files.history, files.restore),
    "/edit/{path:path}": (files.edit, files.save),
    "/search": (overviews.search, None),
    "/activity": (overviews.activity, None),
    "/locks": (overviews.locks, overviews.release),
    "/tasks": (overviews.tasks, None),
    "/actions": (overviews.actions, overviews.resolve),
    "/memory": (overviews.memory, overviews.correct),
}

_FIELD_BYTES = 8 * 1024 * 1024
_STALE_SECONDS = 10  # locks expire and processes die with no commit
_SALT = os.urandom(16)


def application(
    ws: Workspace, owner_token: str, hosts: Collection[str], more: Sequence[BaseRoute] = (), lifespan: Any = None
) -> Gate:
    routes = [
        *more,
        *(Route(path, _endpoint(*pair), methods=["GET", *["POST"] * bool(pair[1])]) for path, pair in ROUTES.items()),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    app = Starlette(routes=routes, lifespan=lifespan, exception_handlers={WorkspaceError: failure, 404: _no_such_page})
    app.router.redirect_slashes = False
    return Gate(app, ws, owner_token, hosts)


def _endpoint(show: Show, change: Change | None) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        ws = request.scope["visitor"].ws
        if request.method != "POST" or change is None:
            return await run_in_threadpool(_unless_unchanged, request, ws, show)
        ws._store.require_writable()
        try:
            async with request.form(max_part_size=_FIELD_BYTES) as form:
                return await run_in_threadpool(change, request, ws, form)
        except HTTPException as error:
            raise InvalidInput(f"The form cannot be read: {error.detail}", "send less at a time.") from None

    return endpoint


def _unless_unchanged(request: Request, ws: Workspace, show: Show) -> Response:
    """An open page asks again every second, and says in `X-Shown` which state it has."""
    if "x-shown" not in request.headers:
        return show(request, ws)
    moment = f"{ws._store.read(lambda catalog: catalog.last_seq())} {int(time.time() // _STALE_SECONDS)}"
    state = hashlib.sha256(_SALT + moment.encode()).hexdigest()[:16]
    response = Response(None, 204) if request.headers["x-shown"] == state else show(request, ws)
    response.headers["x-shown"] = state
    return response


def _no_such_page(request: Request, _: Exception) -> Response:
    if "visitor" not in request.scope:
        return Response(None, 404)
    return failure(request, NotFound("There is no such page.", "go back to the files."))
