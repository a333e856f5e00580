"""What a request asks for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from starlette.datastructures import FormData
from starlette.requests import Request

from workspace.errors import InvalidInput, NotFound
from workspace.store.model import Artifact

if TYPE_CHECKING:
    from workspace.api import Workspace


def text(given: Request | FormData, name: str) -> str:
    value = (given.query_params if isinstance(given, Request) else given).get(name, "")
    return value if isinstance(value, str) else ""


def number(given: Request | FormData, name: str) -> int:
    value = text(given, name) or "0"
    if not (value.isascii() and value.isdigit() and len(value) < 19):
        raise InvalidInput(f"`{name}` must be a whole number.", "follow a link on one of the pages.")
    return int(value)


def version_of(request: Request, ws: Workspace) -> Artifact:
    """A share link reaches the latest versions, or the one that it was made for, and no others."""
    visitor, path = request.scope["visitor"], request.path_params.get("path", "")
    if not visitor.is_guest:
        return ws.stat(f"{path}@{number(request, 'v')}" if "v" in request.query_params else path)
    try:
        only = ws._store.room.only
        artifact = ws.stat(visitor.grant.ref or ws._reader.paths.file(only.rpartition("/")[2] if only else path))
        if path in ("", artifact.path):
            return artifact
    except NotFound:
        pass
    raise NotFound("This link does not show that file.", "ask whoever shared it.")
