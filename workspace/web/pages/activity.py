"""The latest changes."""

from __future__ import annotations

from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.store.model import Event
from workspace.store.selections import LockEnding
from workspace.views.excerpt import counted
from workspace.web.paging import Pager
from workspace.web.parameters import number, text
from workspace.web.rendering import again, page

_PAGE_SIZE = 100


class _Row(NamedTuple):
    event: Event
    ending: LockEnding | None
    moved_from: str | None


def show(request: Request, ws: Workspace) -> Response:
    access = access_of(ws)
    folder = access.paths.prefix(text(request, "in"))
    before = number(request, "before") or 2**62
    events: list[Event] = []
    while len(events) <= _PAGE_SIZE + 1:  # a batch may have few events that this visitor sees
        batch = access.events(before, folder, _PAGE_SIZE + 2, backwards=True)
        events += batch.events
        before = batch.reached
        if batch.is_last:
            break
    count = _PAGE_SIZE
    if len(events) > count and _is_one_move(events[count - 1], events[count]):
        count += 1
    rows = _rows(ws, events[:count])
    has_more = len(events) > count
    is_first = not number(request, "before")
    summary = counted(len(rows), "change")
    pager = Pager(
        f"{summary}, and earlier ones follow" if has_more else f"{summary}, back to the first",
        first="" if is_first else again(request, before=None),
        next=again(request, before=events[count - 1].seq) if has_more else "",
    )
    return page(request, "activity", rows=rows, pager=pager)


def _rows(ws: Workspace, events: list[Event]) -> list[_Row]:
    """A move is two events, which make one row."""
    unlocks = [event.seq for event in events if event.kind == "unlock"]
    endings = {ending.seq: ending for ending in access_of(ws).lock_endings(unlocks)} if unlocks else {}
    rows: list[_Row] = []
    for event in events:
        if rows and _is_one_move(rows[-1].event, event):
            rows[-1] = rows[-1]._replace(moved_from=event.path)
        else:
            rows.append(_Row(event, endings.get(event.seq), None))
    return rows


def _is_one_move(later: Event, earlier: Event) -> bool:
    if later.kind != "move" or earlier.kind != "delete" or later.artifact is None or earlier.artifact is None:
        return False
    return earlier.artifact.ref in later.artifact.parents
