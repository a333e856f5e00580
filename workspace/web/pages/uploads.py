"""Storing the files that a person sends, all or none."""

from __future__ import annotations

import itertools
import posixpath

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from workspace.api import Workspace, access_of
from workspace.errors import Conflict, InvalidInput, OutcomeUnknown, WorkspaceError, reworded
from workspace.views.excerpt import listed
from workspace.web.parameters import text
from workspace.web.rendering import go_to

_CHOICES = ("", "replace", "skip", "both")


def check(request: Request, ws: Workspace, form: FormData) -> Response:
    """Which of some names, one a line, are taken. The page asks before it sends any bytes."""
    names = text(form, "names").splitlines()
    return JSONResponse([name for name in names if _is_taken(ws, _path_for(request, ws, name))])


def store(request: Request, ws: Workspace, form: FormData) -> Response:
    """The field `taken` says what becomes of a file whose name is taken: `replace`, `skip`, or keep `both`."""
    uploads = [field for field in form.getlist("file") if isinstance(field, UploadFile) and field.filename]
    choice = "replace" if "replace" in form else text(form, "taken")
    if not uploads or choice not in _CHOICES:
        raise InvalidInput("No file was chosen.", "choose one, then upload it.")
    try:
        wanted = [(_path_for(request, ws, str(upload.filename)), upload) for upload in uploads]
        placed = _placed(ws, wanted, choice)
        with ws.transaction() as tx:
            for path, upload in placed:
                tx.put(path, upload.file, if_version=None if choice == "replace" else 0)
    except OutcomeUnknown:
        raise
    except WorkspaceError as error:
        raise reworded(error, f"Nothing was stored. {error.message}") from None
    folder = f"{access_of(ws).paths.prefix(request.path_params['path'])}/".lstrip("/")
    return go_to(request, "files", folder, done="stored", count=len(placed), skipped=len(uploads) - len(placed) or None)


def _placed(ws: Workspace, wanted: list[tuple[str, UploadFile]], choice: str) -> list[tuple[str, UploadFile]]:
    """The files to store, each with its path."""
    taken = {path for path, _ in wanted if _is_taken(ws, path)}
    if taken and not choice:
        hint = "upload again, and choose to replace them, to skip them or to keep both."
        raise Conflict(f"These names are taken: {listed(sorted(taken), 1000)}.", hint)
    if choice == "skip":
        return [(path, upload) for path, upload in wanted if path not in taken]
    if choice != "both":
        return wanted
    reserved = {path for path, _ in wanted}
    placed = []
    for path, upload in wanted:
        if path in taken:
            path = _free_path(ws, path, reserved)
            reserved.add(path)
        placed.append((path, upload))
    return placed


def _free_path(ws: Workspace, path: str, reserved: set[str]) -> str:
    stem, extension = posixpath.splitext(path)
    numbered = (f"{stem} ({number}){extension}" for number in itertools.count(2))
    return next(other for other in numbered if other not in reserved and not _is_taken(ws, other))


def _path_for(request: Request, ws: Workspace, name: str) -> str:
    rules = access_of(ws).paths
    return rules.writable(f"{rules.prefix(request.path_params['path'])}/{name}".lstrip("/"))


def _is_taken(ws: Workspace, path: str) -> bool:
    return access_of(ws).head(path) is not None
