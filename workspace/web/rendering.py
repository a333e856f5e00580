"""From templates to responses. Everything that is put into a page is escaped, unless it is marked as made here."""

from __future__ import annotations

import functools
import html
import json
import time
from datetime import datetime
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from workspace import errors
from workspace.api import access_of
from workspace.store.ids import token
from workspace.views.excerpt import clipped, counted, size_in_words

_STATUSES = {
    errors.InvalidInput: 400,
    errors.Denied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.LeaseLost: 409,
    errors.Locked: 423,
    errors.Unavailable: 503,
}
_PASSING_PARAMETERS = ("done", "count", "skipped", "part")
_ROUTES_WITH_A_PAST = ("files", "raw", "history")
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def status_of(error: errors.WorkspaceError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def url(request: Request, route: str, path: str | None = None, **query: object) -> str:
    """The address of a page, beneath the share link if the request came by one. Empty parameters are left out.

    From a page about the past, the addresses of files stay in that past.
    """
    address = f"{request.scope.get('base', '')}/{route}"
    if path is not None:
        address += f"/{quote(path)}"
    if "at" in request.scope and route in _ROUTES_WITH_A_PAST:
        query.setdefault("at", request.scope["at"])
    return _with_parameters(address, query)


def again(request: Request, **changes: object) -> str:
    """The address of the present page, with some parameters changed and the others kept.

    A page adds those that it put into `scope["pinned"]`.
    """
    kept = {name: value for name, value in request.query_params.items() if name not in _PASSING_PARAMETERS}
    pinned = request.scope.get("pinned", {})
    return _with_parameters(request.scope.get("base", "") + quote(request.scope["path"]), {**kept, **pinned, **changes})


def go_to(request: Request, route: str, path: str | None = None, **query: object) -> Response:
    """The answer to a form that has worked. `done` names the sentence that the next page says about it."""
    return RedirectResponse(url(request, route, path, **query), 303)


def _with_parameters(address: str, query: dict[str, object]) -> str:
    parameters = {name: value for name, value in query.items() if value is not None and value != ""}
    return f"{address}?{urlencode(parameters)}" if parameters else address


def ago(moment: datetime) -> str:
    """Such as "5 min ago" or "in 2 h". A week or more from now, the date."""
    elapsed = time.time() - moment.timestamp()
    distance = abs(elapsed)
    if distance >= 7 * 86400:
        return f"{moment.astimezone():%Y-%m-%d}"
    for unit, seconds in _UNITS:
        if distance >= seconds:
            amount = f"{int(distance // seconds)} {unit}"
            return f"{amount} ago" if elapsed > 0 else f"in {amount}"
    return "just now" if elapsed > -2 else "in under a minute"  # another host's clock may be a little ahead


def when(moment: datetime) -> Markup:
    """A page may have hundreds of these, for which `Markup.format` would take most of its time."""
    exactly = html.escape(f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}")
    return Markup(f'<time datetime="{moment.isoformat()}" title="{exactly}">{ago(moment)}</time>')


def as_text(value: object, indent: int | None = None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)


def _sentence(hint: str) -> str:
    return hint[:1].upper() + hint[1:]


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("workspace.web"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    size=size_in_words,
    when=when,
    clipped=clipped,
    counted=counted,
    as_text=as_text,
    sentence=_sentence,
    thousands="{:,}".format,
)


def page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Render a template with `values`, and with what every page knows of the request and the visitor."""
    visitor = request.scope.get("visitor")
    if visitor:
        access = access_of(visitor.ws)
        workspace_name = access.location.replace("\\", "/").rpartition("/")[2]
        values.update(
            home="Shared file" if access.scope.only_path else workspace_name,
            who=access.acting.who(),
            identity=visitor.identity,
            is_guest=visitor.is_guest,
            at=request.scope.get("at"),
            may_write=not access.scope.read_only and "at" not in request.scope,
            page_id=token(12),
        )
    rendered = _templates.get_template(f"{template}.html").render(
        url=functools.partial(url, request),
        again=functools.partial(again, request),
        section=request.scope["path"].split("/")[1],
        asked=dict(request.query_params),
        **values,
    )
    return HTMLResponse(rendered.encode(errors="replace"), status)


def for_visitor(request: Request, error: errors.WorkspaceError) -> errors.WorkspaceError:
    """The error as the visitor may read it. One about the storage names places on the server."""
    if status_of(error) >= 500 and request.scope["visitor"].grant:
        message = f"The workspace has a problem ({type(error).__name__})."
        return errors.reworded(error, message, "try again, or tell its owner.")
    return error


def error_page(request: Request, error: Exception) -> Response:
    assert isinstance(error, errors.WorkspaceError)
    was_a_form = request.method == "POST"
    return page(request, "error", status_of(error), error=for_visitor(request, error), was_a_form=was_a_form)
