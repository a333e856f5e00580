"""A text as numbered lines, a page at a time, and the lines of it that have some words."""

from __future__ import annotations

from typing import NamedTuple

from markupsafe import Markup
from starlette.requests import Request

from workspace.views.colours import without_colour
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import counted
from workspace.web import paging
from workspace.web.formats import finding
from workspace.web.paging import Pager
from workspace.web.parameters import number, text
from workspace.web.rendering import again

PARAMETERS = ("offset", "end", "line", "find", "words")
"""Any of these asks for the text, and not for a richer view."""

_PAGE_LINES = 500
_PAGE_CHARS = 50_000
_LINES_ABOVE = 5
_MATCHES = 100
_NO_PLACE = dict.fromkeys(("offset", "end", "line", "from"))


class Lines(NamedTuple):
    first_line: int
    lines: list[Markup]
    target: int
    """The line that was asked for, or 0."""
    line_address: str
    """A line's number after it makes that line's address."""
    pager: Pager
    note: str
    template: str = "lines"


class Found(NamedTuple):
    matches: list[tuple[int, str, Markup]]
    """The number, the address and the text of each line."""
    pager: Pager
    template: str = "found"


def show(request: Request, content: DecodedText) -> Lines | Found:
    needle = text(request, "find")
    names_a_place = any(text(request, name) for name in ("offset", "end", "line"))
    if needle and not names_a_place:
        return _found(request, content, needle)
    marker = finding.Marker([needle]) if needle else finding.Marker.of_query(text(request, "words"))
    return _lines(request, content, marker)


def place_of(match: finding.Match) -> dict[str, object]:
    """The parameters that lead to a match. A line of any length may have come before its place."""
    return {"offset": match.offset} if match.is_part else {"line": match.line}


def marked_match(match: finding.Match, marker: finding.Marker) -> Markup:
    shown = without_colour(match.text)
    return marker(f"…{shown}…" if match.is_part else shown)


def _found(request: Request, content: DecodedText, needle: str) -> Found:
    marker = finding.Marker([needle])
    matches, pager = paging.one_page(request, finding.occurrences(content, needle), _MATCHES, "matching line")
    shown = []
    for match in matches:
        address = f"{again(request, **{**_NO_PLACE, **place_of(match)})}#L{match.line}"
        shown.append((match.line, address, marked_match(match, marker)))
    return Found(shown, pager)


def _lines(request: Request, content: DecodedText, marker: finding.Marker) -> Lines:
    note = ""
    target = number(request, "line")
    start = _start_near(content, target) if target else number(request, "offset")
    end = number(request, "end")
    stretch = "" if start is None or end else content.slice(start, _PAGE_CHARS + 1)
    if end:
        start, stretch = _stretch_before(content, min(end, content.length))
    elif start is None or (start and not stretch):
        note = "The text is not that long, so this is its end."
        start, stretch = _stretch_before(content, content.length)
    assert start is not None

    shown = _first_page(stretch, content.newline)
    has_more = len(shown) < len(stretch) or (bool(end) and end < content.length)
    lines = shown.removesuffix(content.newline).split(content.newline) if shown else []
    first_line = _line_at(content, start)

    def address(**place: object) -> str:
        return again(request, **{**_NO_PLACE, **place})

    pager = Pager(
        _summary(content, first_line, len(lines), start, len(shown), has_more),
        first=address(offset=0) if start else "",
        previous=address(end=start) if start else "",
        next=address(offset=start + len(shown)) if has_more else "",
        last=address(end=2**53) if has_more else "",
    )
    marked = [marker(without_colour(line.removesuffix("\r"))) for line in lines]
    base = address()
    line_address = f"{base}{'&' if '?' in base else '?'}line="
    return Lines(first_line, marked, target, line_address, pager, note)


def _start_near(content: DecodedText, line: int) -> int | None:
    """Where a page begins that shows a line with a few before it. `None` if there is no such line."""
    at = content.offset_of(line)
    if at is None or (line > 1 and not content.slice(at, 1)):
        return None
    above = content.offset_of(max(1, line - _LINES_ABOVE)) or 0
    return above if at - above < _PAGE_CHARS // 10 else at


def _first_page(stretch: str, newline: str) -> str:
    """As many whole lines as fit, or else the first part of a long one."""
    *lines, rest = stretch[:_PAGE_CHARS].split(newline, _PAGE_LINES)
    if len(lines) < _PAGE_LINES and (len(stretch) <= _PAGE_CHARS or len(rest) > _PAGE_CHARS // 2):
        return stretch[:_PAGE_CHARS]
    return newline.join(lines) + newline


def _stretch_before(content: DecodedText, end: int) -> tuple[int, str]:
    """The page that ends at `end`, and where it begins."""
    start = max(0, end - _PAGE_CHARS)
    stretch = content.slice(start, end - start)
    rest, *lines = stretch.removesuffix(content.newline).rsplit(content.newline, _PAGE_LINES)
    if len(lines) == _PAGE_LINES or (start and lines and len(rest) < _PAGE_CHARS // 2):
        return start + len(rest) + 1, stretch[len(rest) + 1 :]
    return start, stretch


def _line_at(content: DecodedText, offset: int) -> int:
    if offset:
        for piece in content.pieces(offset=offset):
            if offset <= piece.offset + len(piece.text):
                return piece.line + piece.text.count(content.newline, 0, offset - piece.offset)
    return 1


def _summary(content: DecodedText, first_line: int, count: int, start: int, length: int, has_more: bool) -> str:
    if not start and not has_more:
        return counted(count, "line")
    if not content.is_cheap_to_count:
        return f"Lines {first_line:,}–{first_line + count - 1:,}" + (", and more follow" if has_more else "")
    if count == 1:
        return f"{start + 1:,}–{start + length:,} of {counted(content.length, 'character')}"
    return f"{first_line:,}–{first_line + count - 1:,} of {counted(content.line_count, 'line')}"
