"""The page of a folder, and of the files that were deleted from it."""

from __future__ import annotations

from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.errors import NotFound
from workspace.store import limits, paths
from workspace.store.selections import Child
from workspace.views.excerpt import counted
from workspace.web import paging
from workspace.web.pages import file_status
from workspace.web.paging import Pager, Total
from workspace.web.parameters import is_about_the_past, text, visitor_of
from workspace.web.rendering import again, page

_PAGE_SIZE = 200


def show(request: Request, ws: Workspace, folder: str) -> Response:
    visitor = visitor_of(request)
    if visitor.is_kept_from(folder):
        raise NotFound("This link does not show that folder.", "ask whoever shared it.")
    path = f"{folder}/" if folder else ""
    if text(request, "deleted") and not visitor.is_guest and not is_about_the_past(request):
        return _deleted_files(request, ws, folder, path)

    # The one more tells that there is a next page.
    found = access_of(ws).children(folder, text(request, "after"), _PAGE_SIZE + 1)
    following = found[_PAGE_SIZE - 1].name if len(found) > _PAGE_SIZE else None
    entries = [entry for entry in found[:_PAGE_SIZE] if not visitor.is_kept_from(entry.name)]
    locks = {paths.key(lock.path): lock for lock in file_status.shown_locks(request, ws)}
    return page(
        request,
        "folder",
        path=path,
        entries=sorted(entries, key=_listing_order),
        pager=_pager(request, ws, folder, entries, following),
        locks={name: locks.get(paths.key(path + name)) for name, _ in entries} if locks else {},
        is_record=paths.is_record(paths.key(folder)),
    )


def _listing_order(entry: Child) -> int:
    """Folders, then the folder of records, then files."""
    if entry.artifact is not None:
        return 2
    return 1 if entry.name == f"{paths.RECORDS}/" else 0


def _pager(request: Request, ws: Workspace, folder: str, entries: list[Child], following: str | None) -> Pager:
    files = sum(entry.artifact is not None for entry in entries)
    amounts = [counted(count, noun) for count, noun in ((len(entries) - files, "folder"), (files, "file")) if count]
    summary = " and ".join(amounts)
    is_first = not text(request, "after")
    if is_first and following is None:
        return Pager(summary)
    count = access_of(ws).count(folder)
    total = ("at least " if count >= limits.COUNTED_FILES else "") + counted(count, "file")
    return Pager(
        f"{summary or 'Nothing'} on this page. With its subfolders, the folder has {total}.",
        first="" if is_first else again(request, after=None),
        next=again(request, after=following) if following else "",
    )


def _deleted_files(request: Request, ws: Workspace, folder: str, path: str) -> Response:
    start = paging.start_of(request)
    events, total = access_of(ws).deleted(folder, start, _PAGE_SIZE)
    pager = paging.pager(request, start, len(events), Total(total), _PAGE_SIZE, "deleted file")
    return page(request, "deleted", path=path, events=events, total=total, pager=pager)
