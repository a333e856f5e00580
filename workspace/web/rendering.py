"""From templates to responses. Everything that is put into a page is escaped, unless it is marked as made here."""

from __future__ import annotations

import functools
import json
import time
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from workspace import errors
from workspace.api import access_of
from workspace.views.excerpt import clipped, size_in_words

_STATUSES = {
    errors.InvalidInput: 400,
    errors.Denied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.LeaseLost: 409,
    errors.Locked: 423,
    errors.Unavailable: 503,
}


def status_of(error: errors.WorkspaceError) -> int:
    return _STATUSES.get(type(error), 500)


def url(request: Request, route: str, path: str | None = None, **query: object) -> str:
    """The address of a page, beneath the share link if the request came by one. Empty parameters are left out."""
    address = f"{request.scope.get('base', '')}/{route}"
    if path is not None:
        address += f"/{quote(path)}"
    parameters = {name: value for name, value in query.items() if value not in (None, "")}
    if parameters:
        address += f"?{urlencode(parameters)}"
    return address


def ago(moment: datetime) -> str:
    """Such as "5 min ago" or "in 2 h". A week or more from now, the date."""
    elapsed = time.time() - moment.timestamp()
    distance = abs(elapsed)
    if distance >= 7 * 86400:
        return f"{moment.astimezone():%Y-%m-%d}"
    for unit, seconds in (("d", 86400), ("h", 3600), ("min", 60)):
        if distance >= seconds:
            amount = f"{int(distance // seconds)} {unit}"
            return f"{amount} ago" if elapsed > 0 else f"in {amount}"
    return "just now" if elapsed > -2 else "in under a minute"  # another host's clock may be a little ahead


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
    """Render a template with `values`, and with what every page knows of the request and the visitor."""
    if visitor := request.scope.get("visitor"):
        scope = access_of(visitor.ws).scope
        workspace_name = visitor.ws.location.replace("\\", "/").rpartition("/")[2]
        values.update(
            home="Shared file" if scope.only_path else workspace_name,
            who=access_of(visitor.ws).acting.who(),
            is_guest=visitor.is_guest,
            may_write=not scope.read_only,
        )
    html = _templates.get_template(f"{template}.html").render(
        url=functools.partial(url, request),
        here=request.scope["path"],
        asked=request.query_params,
        **values,
    )
    return HTMLResponse(html.encode(errors="replace"), status)


def error_page(request: Request, error: Exception) -> Response:
    assert isinstance(error, errors.WorkspaceError)
    status = status_of(error)
    if status >= 500 and request.scope["visitor"].grant:  # such a message names places on the server
        error = type(error)(f"The workspace has a problem ({type(error).__name__}).", "try again, or tell its owner.")
    return page(request, "error", status, error=error)


def signed_out_page(request: Request, *, is_link: bool, was_tried: bool) -> Response:
    if is_link or "text/html" in request.headers.get("accept", ""):
        response: Response = page(request, "login", 404 if is_link else 401, is_link=is_link, was_tried=was_tried)
    else:
        response = PlainTextResponse("Send a token from `workspace token create` as `Authorization: Bearer`.", 401)
    response.headers["www-authenticate"] = "Bearer"
    return response
