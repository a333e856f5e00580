"""The latest pieces of work, what one of them changed, and undoing it."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.history import selecting
from workspace.history.model import FileChange
from workspace.store.history_model import Piece, WorkFilter
from workspace.store.model import from_milliseconds
from workspace.views.excerpt import counted
from workspace.web import paging, questions
from workspace.web.formats import diffs
from workspace.web.paging import Pager, Total
from workspace.web.parameters import number, text
from workspace.web.rendering import again, go_to, page, url

_PIECES_A_PAGE = 20
_FILES_A_PAGE = 100


class _Selection(NamedTuple):
    """The arguments of `review` and `undo`, as an address or a form has them. An empty one is not given."""

    prefix: str
    by: str
    label: str
    since: str
    until: str

    @classmethod
    def of(cls, source: Request | FormData) -> _Selection:
        return cls(*(text(source, name) for name in cls._fields))

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value}


def show(request: Request, ws: Workspace) -> Response:
    selection = _Selection.of(request)
    if selection.by or selection.label or selection.since:
        return _changes_page(request, ws, selection)
    return _pieces_page(request, ws, selection.prefix)


def undo(request: Request, ws: Workspace, form: FormData) -> Response:
    """A conflict refuses the whole undo, unless the form has `skip_conflicts`."""
    selection = _Selection.of(form)
    if questions.is_wanted(form):
        plan = ws.undo(**selection.given, dry_run=True)
        # The address has the selection as the person made it, and the form has it in numbers.
        title = _title(_Selection.of(request))
        return page(request, "undo", plan=plan, selection=selection, title=title)
    done = ws.undo(**selection.given, skip_conflicts="skip_conflicts" in form)
    skipped = len(done.conflicts) or None
    return go_to(request, "review", label=done.label, done="undone", count=len(done.files), skipped=skipped)


def _pieces_page(request: Request, ws: Workspace, prefix: str) -> Response:
    access = access_of(ws)
    wanted = WorkFilter(access.paths.prefix(prefix), text(request, "agent").strip() or None)
    start = paging.start_of(request)
    limit = start + _PIECES_A_PAGE + 1  # the one more tells that there is a next page
    pieces = access.pieces(wanted, limit)
    start = paging.within(start, len(pieces), _PIECES_A_PAGE)
    shown = pieces[start : start + _PIECES_A_PAGE]
    total = Total(len(pieces), "at least" if len(pieces) == limit else "")
    return page(
        request,
        "pieces",
        pieces=[(piece, from_milliseconds(piece.time), _address_of(request, piece, prefix)) for piece in shown],
        pager=paging.pager(request, start, len(shown), total, _PIECES_A_PAGE, "piece"),
    )


def _address_of(request: Request, piece: Piece, prefix: str) -> str:
    wanted = selecting.filter_of(piece, prefix)
    return url(request, "review", **wanted._asdict())


def _changes_page(request: Request, ws: Workspace, selection: _Selection) -> Response:
    # Undo must take out what this page shows, and not what is written or grows old while it is being read.
    access = access_of(ws)
    shown = selection._replace(until=selection.until or str(access.last_seq()))
    if selection.since:
        since = access.point(selecting.point_request(access, selection.since), whole=False)
        shown = shown._replace(since=str(since.seq))
    review = ws.review(**shown.given)
    files, files_pager = _page_of_files(request, review.files)
    return page(
        request,
        "review",
        title=_title(selection),
        selection=selection,
        shown=shown,
        files=files,
        files_pager=files_pager,
        diff=diffs.of_review(request, review),
        note=review.note,
    )


def _page_of_files(request: Request, files: tuple[FileChange, ...]) -> tuple[tuple[FileChange, ...], Pager]:
    """They have a parameter of their own, since `from` pages the diff."""
    start = paging.within(number(request, "skip"), len(files), _FILES_A_PAGE)
    end = min(len(files), start + _FILES_A_PAGE)
    total = counted(len(files), "file")
    return files[start:end], Pager(
        total if len(files) <= _FILES_A_PAGE else f"{start + 1:,}–{end:,} of {total}",
        previous=again(request, skip=max(0, start - _FILES_A_PAGE)) if start else "",
        next=again(request, skip=end) if end < len(files) else "",
    )


def _title(selection: _Selection) -> str:
    """Such as `the changes by coder under “rename the api”`."""
    words = ["the changes" if selection.by or selection.label else "everybody's changes"]
    if selection.by:
        words.append("by " + re.sub(r"\[([*?[])]", r"\1", selection.by))  # a glob has `[*]` for a plain `*`
    if selection.label:
        words.append(f"under “{selection.label}”")
    if selection.prefix:
        words.append(f"in {selection.prefix}")
    if selection.since and not selection.since.isdigit():
        words.append(f"since {selection.since}")
    return " ".join(words)
