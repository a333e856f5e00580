"""The editor. Whatever goes wrong with a save, the person gets their text back."""

from __future__ import annotations

import hashlib

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.errors import Conflict, InvalidInput, WorkspaceError
from workspace.store.model import Artifact
from workspace.store.paths import Address
from workspace.views import merge
from workspace.web.formats import diffs
from workspace.web.pages import file_status
from workspace.web.parameters import lines, number, text
from workspace.web.rendering import for_visitor, go_to, page, status_of

_EDITABLE_BYTES = 1_000_000


def editable_text(ws: Workspace, artifact: Artifact) -> str | None:
    """The text, if a form would bring every byte back but for the ends of lines."""
    if artifact.size > _EDITABLE_BYTES:
        return None
    try:
        content = ws.get(artifact).decode()
    except UnicodeDecodeError:
        return None
    return None if "\0" in content else content


def show(request: Request, ws: Workspace) -> Response:
    access = access_of(ws)
    path = access.paths.writable(request.path_params["path"])
    if access.scope.read_only:
        return go_to(request, "files", path)
    head = access.head(path)
    if head is None and text(request, "new"):
        return _editor(request, ws, path, "", 0)
    # A file that has gone keeps its editor, since the browser may hold a draft of it.
    artifact = head.artifact if head else (access.history(path, limit=1) or [ws.stat(path)])[0]
    content = editable_text(ws, artifact)
    if content is None:
        raise InvalidInput("Only UTF-8 text of up to 1 MB can be edited here.", "download it, and upload it again.")
    return _editor(request, ws, path, content, artifact.version, 200 if head else 404)


def save(request: Request, ws: Workspace, form: FormData) -> Response:
    """`if_version` is the version that the text began as, whatever has come since.

    `over` and `into` come only from the buttons that a conflict shows. They name the version which the person chose to
    replace: as a whole, or where it clashes with the text.
    """
    access = access_of(ws)
    path = access.paths.writable(request.path_params["path"])
    version = number(form, "if_version")
    content = lines(form, "content")
    stored = access.find(Address(path=path, version=version)) if version else None
    base = stored.artifact if stored else None
    try:
        if text(form, "over"):
            saved, was_merged = _put(ws, _present_path(ws, path, base), content, base, number(form, "over")), False
        elif base and text(form, "into"):
            theirs = ws.stat(f"{_present_path(ws, path, base)}@{number(form, 'into')}")
            data = _merged(ws, base, theirs, _encoded(ws, content, base), mine_win=True)
            saved, was_merged = ws.put(theirs.path, data, if_version=theirs.version, media_type=theirs.media_type), True
        else:
            saved, was_merged = _save(ws, path, content, version, base)
    except WorkspaceError as error:
        return _editor(request, ws, path, content, version, status_of(error), for_visitor(request, error), base)
    return go_to(request, "files", saved.path, done="merged" if was_merged else "saved")


def _present_path(ws: Workspace, path: str, base: Artifact | None) -> str:
    moved_to = None if access_of(ws).head(path) or not base else file_status.destination(ws, path)
    return moved_to.path if moved_to else path


def _save(ws: Workspace, path: str, content: str, version: int, base: Artifact | None) -> tuple[Artifact, bool]:
    """The version that has the text, and whether it has others' changes too. Unchanged text makes no version."""
    if base and content == (editable_text(ws, base) or "").replace("\r\n", "\n"):
        return base, False
    if base is None:
        return _put(ws, path, content, None, version), False
    data = _encoded(ws, content, base)
    moved = None if access_of(ws).head(path) else file_status.destination(ws, path)
    if moved:
        saved = ws.put(moved.path, _merged(ws, base, moved, data), if_version=moved.version, merge=True)
    else:
        saved = ws.put(path, data, if_version=version, merge=True, media_type=base.media_type)
    return saved, saved.sha256 != hashlib.sha256(data).hexdigest()


def _merged(ws: Workspace, base: Artifact, theirs: Artifact, data: bytes, *, mine_win: bool = False) -> bytes:
    """A change to `base`, as a change to the file that it has become."""
    try:
        merge.require_size(theirs.size)
        return merge.merge(ws.get(base), data, ws.get(theirs), theirs.media_type, ours_win=mine_win)
    except merge.Clash as clash:
        raise Conflict(f"{theirs.path} does not merge with this change: {clash.why}.") from None


def _clashing_lines(ws: Workspace, base: Artifact, theirs: Artifact, content: str) -> str:
    """The first of them, counted in the person's text. Empty if the two clash as wholes."""
    try:
        merge.require_size(theirs.size)
        merge.merge(ws.get(base), _encoded(ws, content, base), ws.get(theirs), theirs.media_type)
    except merge.Clash as clash:
        return clash.lines
    return ""


def _put(ws: Workspace, path: str, content: str, base: Artifact | None, if_version: int) -> Artifact:
    media_type = base.media_type if base else None
    return ws.put(path, _encoded(ws, content, base), if_version=if_version, media_type=media_type)


def _encoded(ws: Workspace, content: str, base: Artifact | None) -> bytes:
    """A form's text, with the line ends that most lines of `base` have."""
    old = (editable_text(ws, base) or "") if base else ""
    if 2 * old.count("\r\n") > old.count("\n"):
        content = content.replace("\n", "\r\n")
    return content.encode()


def _editor(
    request: Request,
    ws: Workspace,
    path: str,
    content: str,
    version: int,
    status: int = 200,
    error: WorkspaceError | None = None,
    base: Artifact | None = None,
) -> Response:
    status_now = file_status.of(request, ws, path, version)
    theirs = status_now.head or status_now.moved_to
    is_conflict = isinstance(error, Conflict) and theirs != base
    return page(
        request,
        "edit",
        status,
        path=path,
        content=content,
        version=version,
        status_now=status_now,
        live=status_now.address(request),
        error=error,
        is_conflict=is_conflict,
        theirs=theirs,
        clashing_lines=_clashing_lines(ws, base, theirs, content) if is_conflict and base and theirs else "",
        diff=diffs.between(request, ws, base, theirs) if is_conflict and base and theirs else None,
    )
