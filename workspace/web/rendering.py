"""From templates to responses. Everything that is put into a page is escaped, unless it is marked as made here."""

from __future__ import annotations

import json
import time
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from workspace import errors
from workspace.views.excerpt import clipped, size_in_words

STATUSES = {
    errors.InvalidInput: 400,
    errors.Denied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.LeaseLost: 409,
    errors.Locked: 423,
    errors.Unavailable: 503,
}


def url(request: Request, route: str, path: str | None = None, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    address = f"{request.scope.get('base', '')}/{route}{'' if path is None else '/' + quote(path)}"
    return f"{address}?{urlencode(given)}" if given else address


def ago(moment: datetime) -> str:
    seconds = time.time() - moment.timestamp()
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if length <= abs(seconds) < 7 * 86400:
            amount = f"{int(abs(seconds) // length)} {unit}"
            return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return (
        f"{moment.astimezone():%Y-%m-%d}" if abs(seconds) >= 60 else "just now" if seconds > -2 else "in under a minute"
    )


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("workspace.web"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(size=size_in_words, ago=ago, clipped=clipped, as_text=_as_text)


def page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    visitor = request.scope.get("visitor")
    if visitor:
        room, who = visitor.ws._store.room, visitor.ws._acting.who()
        name = visitor.ws.location.replace("\\", "/").rpartition("/")[2]
        home = "Shared file" if room.only else name
        values.update(home=home, who=who, is_guest=visitor.is_guest, may_write=not room.read_only)
    html = _templates.get_template(f"{template}.html").render(
        url=lambda *args, **query: url(request, *args, **query),
        here=request.scope["path"],
        asked=request.query_params,
        **values,
    )
    return HTMLResponse(html.encode(errors="replace"), status)


def failure(request: Request, error: Exception) -> Response:
    assert isinstance(error, errors.WorkspaceError)
    status = STATUSES.get(type(error), 500)
    if status >= 500 and request.scope["visitor"].grant:  # such a message names places on the server
        error = type(error)(f"The workspace has a problem ({type(error).__name__}).", "try again, or tell its owner.")
    return page(request, "error", status, error=error)


def signed_out(request: Request, *, is_link: bool, was_tried: bool) -> Response:
    if is_link or "text/html" in request.headers.get("accept", ""):
        response: Response = page(request, "login", 404 if is_link else 401, is_link=is_link, was_tried=was_tried)
    else:
        response = PlainTextResponse("Send a token from `workspace token create` as `Authorization: Bearer`.", 401)
    response.headers["www-authenticate"] = "Bearer"
    return response
