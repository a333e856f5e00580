"""The page of a file."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.errors import NotFound
from workspace.store import paths
from workspace.store.model import Artifact
from workspace.web.formats import contents
from workspace.web.pages import editing, file_status, folders
from workspace.web.parameters import requested_version, text, visitor_of
from workspace.web.rendering import go_to, page


def show(request: Request, ws: Workspace) -> Response:
    """A folder or a file, whichever the path names."""
    access = access_of(ws)
    path = request.path_params.get("path", "")
    if text(request, "since"):
        return file_status.show(request, ws)
    if not access.scope.only_path and (not path or path.endswith("/")):
        return folders.show(request, ws, access.paths.prefix(path))
    try:
        artifact = requested_version(request, ws)
    except NotFound:
        if access.scope.only_path or text(request, "v") or visitor_of(request).is_kept_from(path):
            raise
        if ws.list(path, limit=1):  # it is a folder's name without the slash
            return go_to(request, "files", f"{access.paths.prefix(path)}/")
        last = [] if visitor_of(request).is_guest else access.history(access.paths.prefix(path), limit=1)
        if not last:
            raise
        return _file_page(request, ws, last[0], 404)  # which says where it went, or offers to restore it
    return _file_page(request, ws, artifact, 200)


def _file_page(request: Request, ws: Workspace, artifact: Artifact, status: int) -> Response:
    access = access_of(ws)
    version = None if visitor_of(request).is_guest else artifact.version
    if version:  # so that the next page of a long file is of the same version
        request.scope["pinned"] = {"v": version} if artifact.path == request.path_params["path"] else {}
    shown = contents.of(request, ws, access.views.source(access.resolve(artifact)))
    if text(request, "part") and shown.view.template == "tree":
        return page(request, "branch", view=shown.view)
    status_now = file_status.of(request, ws, artifact.path, artifact.version)
    return page(
        request,
        "file",
        status,
        path=artifact.path,
        artifact=artifact,
        v=version,
        contents=shown,
        view=shown.view,
        status_now=status_now,
        live=status_now.address(request),
        is_record=paths.record_kind(artifact.path),
        may_edit=not access.scope.read_only and editing.editable_text(ws, artifact) is not None,
    )
