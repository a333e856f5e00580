"""The pages about folders and files."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from workspace.api import Workspace, access_of
from workspace.errors import Conflict, InvalidInput, NotFound, WorkspaceError
from workspace.store import paths
from workspace.store.model import Artifact
from workspace.web import showing
from workspace.web.parameters import number, requested_version, text
from workspace.web.rendering import page, status_of, url

_PAGE_SIZE = 200
_MOST_RELATIVES = 30
_DIFFED_BYTES = 8_000_000


def browse(request: Request, ws: Workspace) -> Response:
    path = request.path_params.get("path", "")
    is_single_file_link = bool(access_of(ws).scope.only_path)
    names_a_folder = not path or path.endswith("/")
    if names_a_folder and not is_single_file_link:
        return _folder_page(request, ws, path)
    try:
        return _file_page(request, ws, requested_version(request, ws))
    except NotFound:
        if is_single_file_link or "v" in request.query_params or not ws.list(path, limit=1):
            raise
        # It is a folder's name without the slash.
        return RedirectResponse(url(request, "files", f"{access_of(ws).paths.prefix(path)}/"), 303)


def history(request: Request, ws: Workspace) -> Response:
    access = access_of(ws)
    path = access.paths.file(request.path_params["path"])
    head = access.head(path)
    before = number(request, "before") or 2**62
    versions = access.history(path, before, _PAGE_SIZE + 1, fresh=False)[::-1]
    if not versions:
        versions = ws.history(path)[:1]  # which raises `NotFound` for a path that never was
    chosen = ws.stat(f"{path}@{number(request, 'v')}") if "v" in request.query_params else versions[0]
    earlier = next((version for version in versions if version.version < chosen.version), None)
    sources, derived = _parents_and_children(ws, chosen)
    return page(
        request,
        "history",
        path=path,
        head=head.artifact if head else None,
        versions=versions[:_PAGE_SIZE],
        following=versions[_PAGE_SIZE - 1].version if len(versions) > _PAGE_SIZE else None,
        chosen=chosen,
        earlier=earlier,
        diff=_diff_lines(ws, earlier, chosen) if earlier else None,
        sources=sources,
        derived=derived,
        is_record=paths.record_kind(path),
    )


def restore(request: Request, ws: Workspace, form: FormData) -> Response:
    path = request.path_params["path"]
    ws.restore(f"{path}@{number(form, 'v')}", if_version=number(form, "if_version"))
    return RedirectResponse(url(request, "files", path), 303)


def edit(request: Request, ws: Workspace) -> Response:
    artifact = ws.stat(access_of(ws).paths.writable(request.path_params["path"]))
    content = showing.editable_text(ws, artifact)
    if content is None:
        raise InvalidInput("Only UTF-8 text of up to 1 MB can be edited here.", "download it, and upload it again.")
    return page(request, "edit", path=artifact.path, content=content, version=artifact.version)


def save(request: Request, ws: Workspace, form: FormData) -> Response:
    """Whatever goes wrong, the person gets their text back."""
    path = request.path_params["path"]
    version = number(form, "if_version")
    content = text(form, "content").replace("\r\n", "\n")
    base = None
    try:
        with contextlib.suppress(NotFound):
            base = ws.stat(f"{path}@{version}")
        _put_edited(ws, path, content, version, base)
    except WorkspaceError as error:
        current = None
        if isinstance(error, Conflict):  # the page shows what changed, and saving again replaces that
            current = error.current
            version = current.version if current else 0
        return page(
            request,
            "edit",
            status_of(error),
            path=path,
            content=content,
            version=version,
            error=error,
            current=current,
            diff=_diff_lines(ws, base, current) if base and current else None,
        )
    return RedirectResponse(url(request, "files", path), 303)


def upload(request: Request, ws: Workspace, form: FormData) -> Response:
    folder = access_of(ws).paths.prefix(request.path_params["path"])
    uploads = [field for field in form.getlist("file") if isinstance(field, UploadFile) and field.filename]
    if not uploads:
        raise InvalidInput("No file was chosen.", "choose one, then upload it.")
    if_version = None if "replace" in form else 0
    try:
        with ws.transaction() as tx:
            for uploaded in uploads:
                tx.put(f"{folder}/{uploaded.filename}".lstrip("/"), uploaded.file, if_version=if_version)
    except Conflict as error:
        raise Conflict(error.message, "tick “Replace” to store it as the next version.") from None
    return RedirectResponse(url(request, "files", f"{folder}/".lstrip("/")), 303)


def _folder_page(request: Request, ws: Workspace, path: str) -> Response:
    folder = access_of(ws).paths.prefix(path)
    after = request.query_params.get("after", "")
    entries = access_of(ws).children(folder, after, _PAGE_SIZE + 1)  # the one more tells that there is a next page
    locks = [] if request.scope["visitor"].is_guest else ws.locks()
    return page(
        request,
        "folder",
        path=f"{folder}/" if folder else "",
        entries=sorted(entries[:_PAGE_SIZE], key=_listing_order),
        following=entries[_PAGE_SIZE - 1][0] if len(entries) > _PAGE_SIZE else None,
        locks={paths.key(lock.path): lock for lock in locks},
        key=paths.key,
        is_record=paths.is_record(paths.key(folder)),
    )


def _listing_order(entry: tuple[str, Artifact | None]) -> int:
    """Folders, then the folder of records, then files."""
    name, artifact = entry
    if artifact is not None:
        return 2
    return 1 if name == f"{paths.RECORDS}/" else 0


def _file_page(request: Request, ws: Workspace, artifact: Artifact) -> Response:
    offset = number(request, "offset") if "offset" in request.query_params else None
    head = None
    locks = []
    if request.scope["visitor"].is_guest:  # who is told of no other version, and of no lock
        head = artifact
    else:
        with contextlib.suppress(NotFound):
            head = ws.stat(artifact.path)
        locks = [lock for lock in ws.locks() if paths.covers([lock.path], artifact.path)]
    return page(
        request,
        "file",
        path=artifact.path,
        artifact=artifact,
        head=head,
        view=showing.view_of(ws, artifact, offset, functools.partial(url, request)),
        locks=locks,
        is_record=paths.record_kind(artifact.path),
        may_edit=showing.editable_text(ws, artifact) is not None,
    )


def _parents_and_children(ws: Workspace, artifact: Artifact) -> tuple[list[Artifact], list[Artifact]]:
    def without_records(relatives: Iterable[Artifact]) -> list[Artifact]:
        return [other for other in relatives if not paths.hidden_kind(other.path)][:_MOST_RELATIVES]

    access = access_of(ws)
    parents = [access.find(paths.Address(ref), fresh=False) for ref in artifact.parents[:_MOST_RELATIVES]]
    children = access.derived(artifact.ref, 10 * _MOST_RELATIVES)  # many of them may be records
    return without_records(parent.artifact for parent in parents if parent), without_records(children)


def _put_edited(ws: Workspace, path: str, content: str, version: int, base: Artifact | None) -> None:
    """Store a form's text with the line ends that most lines of `base` have. Unchanged text makes no version."""
    if base is None:
        ws.put(path, content.encode(), if_version=version)
        return
    old = showing.editable_text(ws, base) or ""
    if content == old.replace("\r\n", "\n"):
        return
    if 2 * old.count("\r\n") > old.count("\n"):
        content = content.replace("\n", "\r\n")
    ws.put(path, content.encode(), if_version=version, media_type=base.media_type)


def _diff_lines(ws: Workspace, old: Artifact, new: Artifact) -> list[str]:
    """The lines of a diff, or one line that says why there is none."""
    if max(old.size, new.size) > _DIFFED_BYTES:
        return ["These versions are too large to compare here."]
    try:
        excerpt = ws.diff(old, new, max_chars=showing.TEXT_CHARS)
    except InvalidInput as error:
        return [error.message]
    if not excerpt.text:
        return [excerpt.note]
    lines = excerpt.text.removesuffix("\n").split("\n")
    if lines[0].startswith("---"):
        del lines[:2]  # the page names the two versions itself
    if excerpt.truncated:
        lines.append("… the rest is left out")
    return lines
