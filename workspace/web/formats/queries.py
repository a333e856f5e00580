"""Running jq and SQL for a page."""

from __future__ import annotations

import csv
import io
import threading
from typing import Any, NamedTuple

from starlette.requests import Request

from workspace.api import Workspace
from workspace.errors import Unavailable
from workspace.store.model import Artifact
from workspace.views.excerpt import Excerpt
from workspace.web.paging import Pager
from workspace.web.parameters import number
from workspace.web.rendering import again

_ROWS_CHARS = 2_000_000
_ANSWER_CHARS = 50_000
_WAITED_SECONDS = 20
_engines = threading.BoundedSemaphore(2)  # each is a process that may take a gigabyte, and guests can start them


class Rows(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    total: int
    note: str


class Answer(NamedTuple):
    text: str
    note: str
    pager: Pager
    template: str = "answer"


def rows(ws: Workspace, artifact: Artifact, sql: str, counted_sql: str, start: int, size: int, **options: Any) -> Rows:
    """A page of the rows of `sql`, and how many rows `counted_sql` has."""
    paged = f"SELECT (SELECT count(*) FROM (\n{counted_sql}\n)), * FROM (\n{sql}\n) LIMIT {size} OFFSET {start}"
    excerpt = _query(ws, artifact, sql=paged, max_chars=_ROWS_CHARS, **options)
    csv.field_size_limit(max(csv.field_size_limit(), _ROWS_CHARS))
    header, *found = csv.reader(io.StringIO(excerpt.text, newline=""))
    if not found and start:  # past the end, where no row tells how many there are
        return rows(ws, artifact, sql, counted_sql, 0, 1, **options)._replace(rows=[])
    if not found and excerpt.truncated:
        return Rows(header[1:], [], 0, "The first row is too long to show. Ask for fewer columns.")
    total = int(found[0][0]) if found else 0
    return Rows(header[1:], [row[1:] for row in found], total, "" if excerpt.truncated else excerpt.note)


def with_jq(request: Request, ws: Workspace, artifact: Artifact, program: str) -> Answer:
    offset = number(request, "skip")
    excerpt = _query(ws, artifact, jq=program, offset=offset, max_chars=_ANSWER_CHARS)
    summary = f"Characters {offset + 1:,}–{offset + len(excerpt.text):,}" if offset or excerpt.truncated else ""
    pager = Pager(
        f"{summary}, and more follow" if excerpt.truncated else summary,
        first=again(request, skip=None) if offset else "",
        next=again(request, skip=excerpt.next_offset) if excerpt.next_offset else "",
    )
    return Answer(excerpt.text, "" if excerpt.truncated else excerpt.note, pager)


def _query(ws: Workspace, artifact: Artifact, **options: Any) -> Excerpt:
    if not _engines.acquire(timeout=_WAITED_SECONDS):
        raise Unavailable("The server is busy with other queries.", "try again in a moment.")
    try:
        return ws.query(artifact, **options)
    finally:
        _engines.release()
