"""The pages about folders and files."""

from __future__ import annotations

import contextlib
import functools
import itertools
from typing import TYPE_CHECKING

from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from workspace.errors import Conflict, InvalidInput, NotFound, WorkspaceError
from workspace.store import paths
from workspace.store.catalog import lineage, listing
from workspace.store.catalog.catalog import Catalog
from workspace.store.model import Artifact
from workspace.web import showing
from workspace.web.parameters import number, text, version_of
from workspace.web.rendering import STATUSES, page, url

if TYPE_CHECKING:
    from workspace.api import Workspace

PAGE = 200
_RELATIVES = 30


def browse(request: Request, ws: Workspace) -> Response:
    path = request.path_params.get("path", "")
    if ws._store.room.only or (path and not path.endswith("/")):
        try:
            return _file(request, ws, version_of(request, ws))
        except NotFound:
            if ws._store.room.only or "v" in request.query_params or not ws.list(path, limit=1):
                raise
            return RedirectResponse(url(request, "files", f"{ws._reader.paths.prefix(path)}/"), 303)
    folder, user = ws._reader.paths.prefix(path), ws._acting.who().user_id
    after = request.query_params.get("after", "")
    entries = ws._store.read(
        lambda catalog: list(itertools.islice(listing.children(catalog, folder, user, after), PAGE + 1))
    )
    prefix = f"{folder}/" if folder else ""
    locks = [] if request.scope["visitor"].is_guest else ws.locks()
    return page(
        request,
        "folder",
        path=prefix,
        entries=sorted(entries[:PAGE], key=lambda entry: (entry[1] is not None, entry[0] == f"{paths.RECORDS}/")),
        following=entries[PAGE - 1][0] if len(entries) > PAGE else None,
        locks={paths.key(lock.path): lock for lock in locks},
        key=paths.key,
        is_record=paths.is_record(paths.key(folder)),
    )


def _file(request: Request, ws: Workspace, artifact: Artifact) -> Response:
    offset = number(request, "offset") if "offset" in request.query_params else None
    is_guest, head = request.scope["visitor"].is_guest, None
    with contextlib.suppress(NotFound):
        head = artifact if is_guest else ws.stat(artifact.path)
    return page(
        request,
        "file",
        path=artifact.path,
        artifact=artifact,
        head=head,
        view=showing.shown(ws, artifact, offset, functools.partial(url, request)),
        locks=[] if is_guest else [lock for lock in ws.locks() if paths.covers([lock.path], artifact.path)],
        is_record=paths.record_kind(artifact.path),
        may_edit=showing.editable(ws, artifact) is not None,
    )


def history(request: Request, ws: Workspace) -> Response:
    path, user = ws._reader.paths.file(request.path_params["path"]), ws._acting.who()
    head = ws._reader.head(path, user)
    before = number(request, "before") or 2**62

    def recent(catalog: Catalog) -> list[Artifact]:
        found = catalog.whole.latest_versions(catalog.to_global(path), before, PAGE + 1)
        return [seen for one in found if user.sees(one.user_id) and (seen := catalog.shown(one))]

    versions = ws._store.read_cached(recent) or ws.history(path)[:1]
    chosen = ws.stat(f"{path}@{number(request, 'v')}") if "v" in request.query_params else versions[0]
    earlier = next((one for one in versions if one.version < chosen.version), None)

    def relatives(catalog: Catalog) -> list[list[Artifact]]:
        parents = filter(None, map(catalog.by_ref, chosen.parents[:_RELATIVES]))
        children = catalog.by_seqs(lineage.linked(catalog, chosen.ref, 10 * _RELATIVES))
        kin = ([one.artifact for one in found if user.sees(one.artifact.user_id)] for found in (parents, children))
        return [[one for one in found if not paths.hidden_kind(one.path)][:_RELATIVES] for found in kin]

    sources, derived = ws._store.read_cached(relatives)
    return page(
        request,
        "history",
        path=path,
        head=head and head.artifact,
        versions=versions[:PAGE],
        following=versions[PAGE - 1].version if len(versions) > PAGE else None,
        chosen=chosen,
        earlier=earlier,
        diff=earlier and _diff(ws, earlier, chosen),
        sources=sources,
        derived=derived,
        is_record=paths.record_kind(path),
    )


def restore(request: Request, ws: Workspace, form: FormData) -> Response:
    path = request.path_params["path"]
    ws.restore(f"{path}@{number(form, 'v')}", if_version=number(form, "if_version"))
    return RedirectResponse(url(request, "files", path), 303)


def edit(request: Request, ws: Workspace) -> Response:
    artifact = ws.stat(ws._reader.paths.writable(request.path_params["path"]))
    if (content := showing.editable(ws, artifact)) is None:
        raise InvalidInput("Only UTF-8 text of up to 1 MB can be edited here.", "download it, and upload it again.")
    return page(request, "edit", path=artifact.path, content=content, version=artifact.version)


def save(request: Request, ws: Workspace, form: FormData) -> Response:
    """Whatever goes wrong, the person gets their text back."""
    path, expected = request.path_params["path"], number(form, "if_version")
    content, base = text(form, "content").replace("\r\n", "\n"), None
    try:
        with contextlib.suppress(NotFound):
            base = ws.stat(f"{path}@{expected}")
        old = (base and showing.editable(ws, base)) or ""
        data = content.replace("\n", "\r\n") if 2 * old.count("\r\n") > old.count("\n") else content
        if not base or content != old.replace("\r\n", "\n"):
            ws.put(path, data.encode(), if_version=expected, media_type=base.media_type if base else None)
    except WorkspaceError as error:
        current = error.current if isinstance(error, Conflict) else None
        version = (current.version if current else 0) if isinstance(error, Conflict) else expected
        diff = _diff(ws, base, current) if base and current else None
        status = STATUSES.get(type(error), 500)
        return page(
            request,
            "edit",
            status,
            path=path,
            content=content,
            version=version,
            error=error,
            current=current,
            diff=diff,
        )
    return RedirectResponse(url(request, "files", path), 303)


def upload(request: Request, ws: Workspace, form: FormData) -> Response:
    folder = ws._reader.paths.prefix(request.path_params["path"])
    sent = [one for one in form.getlist("file") if isinstance(one, UploadFile) and one.filename]
    if not sent:
        raise InvalidInput("No file was chosen.", "choose one, then upload it.")
    try:
        with ws.transaction() as tx:
            for one in sent:
                tx.put(f"{folder}/{one.filename}".lstrip("/"), one.file, if_version=None if "replace" in form else 0)
    except Conflict as error:
        raise Conflict(error.message, "tick “Replace” to store it as the next version.") from None
    return RedirectResponse(url(request, "files", f"{folder}/".lstrip("/")), 303)


def _diff(ws: Workspace, old: Artifact, new: Artifact) -> list[str]:
    if max(old.size, new.size) > 8_000_000:
        return ["These versions are too large to compare here."]
    try:
        excerpt = ws.diff(old, new, max_chars=showing.TEXT_CHARS)
    except InvalidInput as error:
        return [error.message]
    lines = excerpt.text.removesuffix("\n").split("\n")
    return (
        [*lines[2 * lines[0].startswith("---") :], *["… the rest is left out"] * excerpt.truncated]
        if excerpt.text
        else [excerpt.note]
    )
