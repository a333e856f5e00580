"""A unified diff as numbered lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from starlette.requests import Request

from workspace.api import Workspace
from workspace.errors import InvalidInput
from workspace.history.model import Review
from workspace.store.model import Artifact
from workspace.web import paging
from workspace.web.paging import Pager, Total

_MOST_CHARS = 30_000_000
_FIRST_CHARS = 20_000
_PAGE_LINES = 1000
_HUNK = re.compile(r"@@ -([0-9]+)(?:,([0-9]+))? \+([0-9]+)(?:,([0-9]+))? @@")


class Line(NamedTuple):
    """`kind` is `added`, `removed`, `same`, `gap`, `file` or `remark`. A number is 0 on a side that lacks the line."""

    kind: str
    text: str
    old: int = 0
    new: int = 0


class Diff(NamedTuple):
    lines: list[Line]
    added: int
    removed: int
    pager: Pager
    note: str


def between(request: Request, ws: Workspace, old: Artifact, new: Artifact) -> Diff:
    try:
        excerpt = ws.diff(old, new, max_chars=_MOST_CHARS)
    except InvalidInput as error:
        return Diff([], 0, 0, Pager(""), f"{error.message} Download both to compare them.")
    note = "The diff is too long to show whole. Download the versions." if excerpt.next_offset else excerpt.note
    return _whole(request, [line for line in _parsed(excerpt.text) if line.kind != "file"], note)


def of_review(request: Request, review: Review) -> Diff:
    """A review may have any number of files, so little more of its diff is worked out than the page needs."""
    start = paging.start_of(request)
    max_chars = _FIRST_CHARS
    while True:
        excerpt = review.diff(max_chars=max_chars)
        lines = list(_parsed(excerpt.text))
        if not excerpt.next_offset:
            return _whole(request, lines, "" if excerpt.note == review.note else excerpt.note)
        if len(lines) > start + _PAGE_LINES or max_chars >= _MOST_CHARS:
            break
        max_chars *= 4
    shown = lines[start : start + _PAGE_LINES]
    pager = paging.pager(request, start, len(shown), Total(len(lines), "at least"), _PAGE_LINES, "line")
    return Diff(shown, 0, 0, pager, "" if pager.next else "The diff goes on. Look at one file at a time for the rest.")


def _whole(request: Request, lines: list[Line], note: str) -> Diff:
    added = sum(line.kind == "added" for line in lines)
    removed = sum(line.kind == "removed" for line in lines)
    shown, pager = paging.one_page(request, lines, _PAGE_LINES, "line")
    return Diff(shown, added, removed, pager, note)


def _parsed(diff: str) -> Iterator[Line]:
    """A hunk's header says how many lines it has, so content that looks like a header is not taken for one."""
    old = new = old_left = new_left = 0
    old_name = ""
    is_first_hunk = True
    for text in diff.removesuffix("\n").split("\n") if diff else ():
        text = text.removesuffix("\r")
        sign = text[:1]
        hunk = _HUNK.match(text)
        if (old_left or new_left) and sign in ("+", "-", " "):
            is_old, is_new = sign != "+", sign != "-"
            kind = {"+": "added", "-": "removed", " ": "same"}[sign]
            yield Line(kind, text[1:], old if is_old else 0, new if is_new else 0)
            old, old_left = old + is_old, old_left - is_old
            new, new_left = new + is_new, new_left - is_new
        elif hunk:
            old, new = int(hunk[1]), int(hunk[3])
            old_left, new_left = int(hunk[2] or 1), int(hunk[4] or 1)
            if not is_first_hunk:
                yield Line("gap", "")
            is_first_hunk = False
        elif text.startswith("--- "):
            old_name = text[4:]
        elif text.startswith("+++ "):
            is_first_hunk = True
            yield Line("file", old_name if text[4:] == "/dev/null" else text[4:])
        else:
            yield Line("remark", text.removeprefix("\\ "))
