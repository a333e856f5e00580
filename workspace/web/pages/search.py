"""Search, with each hit's best lines."""

from __future__ import annotations

from typing import NamedTuple

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.errors import Corrupt, InvalidInput, NotFound
from workspace.search.hits import Hit, Hits
from workspace.store import limits
from workspace.store.model import Artifact
from workspace.web import paging
from workspace.web.formats import finding
from workspace.web.formats.text import marked_match, place_of
from workspace.web.paging import Total
from workspace.web.parameters import text
from workspace.web.rendering import page, url

_PAGE_SIZE = 20
_COUNTED_AHEAD = 80
_LINES = 3


class _Result(NamedTuple):
    artifact: Artifact
    lines: list[tuple[int, str, Markup]]
    """The number, the address and the text of each."""
    snippet: Markup
    """For a hit by the file's name, its description or its meaning, which has no lines."""


def show(request: Request, ws: Workspace) -> Response:
    query = text(request, "q").strip()
    start = paging.start_of(request)
    limit = min(limits.HITS, start + _PAGE_SIZE + _COUNTED_AHEAD)
    hits = Hits()
    if query:
        hits = ws.search(query, prefix=text(request, "in"), agent=text(request, "agent").strip() or None, limit=limit)
    start = paging.within(start, len(hits), _PAGE_SIZE)
    marker = finding.Marker.of_query(query)
    results = [_result(request, ws, hit, query, marker) for hit in hits[start : start + _PAGE_SIZE]]
    total = Total(len(hits), "at least" if len(hits) == limit else "")
    return page(
        request,
        "search",
        query=query,
        results=results,
        marker=marker,
        note=hits.note,
        is_at_limit=start + _PAGE_SIZE >= limits.HITS,
        pager=paging.pager(request, start, len(results), total, _PAGE_SIZE, "file"),
    )


def _result(request: Request, ws: Workspace, hit: Hit, query: str, marker: finding.Marker) -> _Result:
    access = access_of(ws)
    artifact = hit.artifact
    try:
        source = access.views.source(access.resolve(artifact))
        source.finds_tables = False
        matches = finding.best_lines(source.text, query, _LINES) if source.has_text else []
    except (Corrupt, InvalidInput, NotFound):  # the file's own page says what is wrong with it
        matches = []
    lines = []
    for match in sorted(matches):
        place = {**place_of(match), "as": "text" if source.format == "html" else None}
        address = url(request, "files", artifact.path, v=artifact.version, words=query, **place)
        lines.append((match.line, f"{address}#L{match.line}", marked_match(match, marker)))
    return _Result(artifact, lines, marker(hit.snippet))
