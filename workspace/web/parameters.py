"""What a request asks for."""

from __future__ import annotations

import contextlib

from starlette.datastructures import FormData
from starlette.requests import Request

from workspace.api import Workspace, access_of
from workspace.errors import InvalidInput, NotFound
from workspace.store.model import Artifact


def text(source: Request | FormData, name: str) -> str:
    """A query parameter or a form's field. It is empty if it is absent, or is an uploaded file."""
    values = source.query_params if isinstance(source, Request) else source
    value = values.get(name, "")
    return value if isinstance(value, str) else ""


def number(source: Request | FormData, name: str) -> int:
    """The same as a whole number, which is 0 if it is absent."""
    value = text(source, name) or "0"
    if not (value.isascii() and value.isdigit() and len(value) < 19):
        raise InvalidInput(f"`{name}` must be a whole number.", "follow a link on one of the pages.")
    return int(value)


def requested_version(request: Request, ws: Workspace) -> Artifact:
    """The version that the path and `?v=` name."""
    visitor = request.scope["visitor"]
    path = request.path_params.get("path", "")
    if visitor.is_guest:
        return _shared_version(ws, path, visitor.grant.ref)
    if "v" in request.query_params:
        return ws.stat(f"{path}@{number(request, 'v')}")
    return ws.stat(path)


def _shared_version(ws: Workspace, path: str, shared_ref: str | None) -> Artifact:
    """A share link reaches the latest versions, or the one that it was made for, and no others."""
    shared_file = access_of(ws).scope.only_path
    name = shared_file.rpartition("/")[2] if shared_file else path
    with contextlib.suppress(NotFound):
        artifact = ws.stat(shared_ref or access_of(ws).paths.file(name))
        if path in ("", artifact.path):
            return artifact
    raise NotFound("This link does not show that file.", "ask whoever shared it.")
