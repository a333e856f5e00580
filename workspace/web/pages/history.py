"""A file's versions, what each changed, and what it was made from and used by."""

from __future__ import annotations

from collections.abc import Iterable

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.store import paths
from workspace.store.model import Artifact
from workspace.views.excerpt import counted
from workspace.web.formats import diffs
from workspace.web.pages import file_status
from workspace.web.paging import Pager
from workspace.web.parameters import is_about_the_past, number, text
from workspace.web.rendering import go_to, page, url

_PAGE_SIZE = 200
_MOST_RELATIVES = 1000


def show(request: Request, ws: Workspace) -> Response:
    access = access_of(ws)
    path = access.paths.file(request.path_params["path"])
    newest = (access.history(path, limit=1) or ws.history(path))[-1]  # the latter raises `NotFound`
    status_now = file_status.of(request, ws, path, newest.version)
    chosen = ws.stat(f"{path}@{number(request, 'v')}") if text(request, "v") else None
    before = number(request, "before")
    if chosen and not before and chosen.version <= newest.version - _PAGE_SIZE:
        before = chosen.version + _PAGE_SIZE // 2
    versions = access.history(path, before or 2**62, _PAGE_SIZE + 1, fresh=False)[::-1] or [newest]
    chosen = chosen or versions[0]
    earlier = access.history(path, chosen.version, 1, fresh=False)
    parents = [access.find(paths.Address(ref), fresh=False) for ref in chosen.parents]
    children = [] if is_about_the_past(request) else access.derived(chosen.ref, _MOST_RELATIVES + 1)
    return page(
        request,
        "history",
        path=path,
        before=before or None,
        versions=versions[:_PAGE_SIZE],
        pager=_pager(request, versions, newest),
        chosen=chosen,
        earlier=earlier[0] if earlier else None,
        diff=diffs.between(request, ws, earlier[0], chosen) if earlier else None,
        sources=_without_records(parent.artifact for parent in parents if parent),
        derived=_without_records(children[:_MOST_RELATIVES]),
        has_more_derived=len(children) > _MOST_RELATIVES,
        status_now=status_now,
        live=status_now.address(request),
        is_record=paths.record_kind(path),
    )


def restore(request: Request, ws: Workspace, form: FormData) -> Response:
    path = request.path_params["path"]
    ws.restore(f"{path}@{number(form, 'v')}", if_version=number(form, "if_version"))
    return go_to(request, "files", path, done="restored")


def _pager(request: Request, versions: list[Artifact], newest: Artifact) -> Pager:
    """`versions` has one more than a page, if there is a next one."""
    shown = versions[:_PAGE_SIZE]
    has_more = len(versions) > _PAGE_SIZE
    is_first = shown[0] == newest
    if is_first and not has_more:
        return Pager(counted(len(shown), "version"))
    return Pager(
        f"{shown[0].version:,}–{shown[-1].version:,} of {counted(newest.version, 'version')}",
        first="" if is_first else url(request, "history", newest.path),
        next=url(request, "history", newest.path, before=shown[-1].version) if has_more else "",
    )


def _without_records(relatives: Iterable[Artifact]) -> list[Artifact]:
    return [other for other in relatives if not paths.hidden_kind(other.path)]
