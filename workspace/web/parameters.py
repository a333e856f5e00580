"""What a request asks for."""

from __future__ import annotations

import contextlib

from starlette.datastructures import FormData
from starlette.requests import Request

from workspace.api import Workspace, access_of
from workspace.errors import InvalidInput, NotFound
from workspace.store.model import Artifact
from workspace.web.gate import Visitor


def visitor_of(request: Request) -> Visitor:
    visitor: Visitor = request.scope["visitor"]
    return visitor


def is_about_the_past(request: Request) -> bool:
    return "at" in request.scope


def text(source: Request | FormData, name: str) -> str:
    """A query parameter or a form's field. It is empty if it is absent, or is an uploaded file."""
    values = source.query_params if isinstance(source, Request) else source
    value = values.get(name, "")
    return value if isinstance(value, str) else ""


def lines(form: FormData, name: str) -> str:
    """A field that has several lines. Browsers end each with CRLF, whatever the page had."""
    return text(form, name).replace("\r\n", "\n")


def number(source: Request | FormData, name: str) -> int:
    """A parameter or a field as a whole number, which is 0 if it is absent."""
    value = text(source, name).strip() or "0"
    if not (value.isascii() and value.isdigit() and len(value) < 19):
        raise InvalidInput(f"`{name}` must be a whole number.", "follow a link on one of the pages.")
    return int(value)


def requested_version(request: Request, ws: Workspace) -> Artifact:
    """The version that the path and `?v=` name."""
    visitor = visitor_of(request)
    path = request.path_params.get("path", "")
    if visitor.is_guest:
        return shared_version(visitor, path)
    if text(request, "v"):
        return ws.stat(f"{path}@{number(request, 'v')}")
    return ws.stat(path)


def shared_version(visitor: Visitor, path: str) -> Artifact:
    """A share link reaches the latest versions, or the one that it was made for, and no others."""
    assert visitor.grant is not None
    access = access_of(visitor.ws)
    shared_file = access.scope.only_path
    name = shared_file.rpartition("/")[2] if shared_file else path
    with contextlib.suppress(NotFound):
        artifact = visitor.ws.stat(visitor.grant.ref or access.paths.file(name))
        if path in ("", artifact.path) and not visitor.is_kept_from(artifact.path):
            return artifact
    raise NotFound("This link does not show that file.", "ask whoever shared it.")
