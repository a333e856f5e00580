"""Reading a part of a text, by character offset, lines or page."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from workspace.errors import InvalidInput
from workspace.store import checks
from workspace.store.paths import shown
from workspace.views.colours import cut_outside_escapes, without_colour
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import Excerpt, counted
from workspace.views.source import Source

_RANGE = re.compile(r"\s*(?P<first>[0-9]{1,15})\s*(?:(?P<separator>-|–|:|,|\.\.)\s*(?P<last>[0-9]{1,15})?\s*)?")
_FROM_THE_END = re.compile(r"-[1-9][0-9]{0,14}")


class _Span(NamedTuple):
    """The characters that `lines` or `page` selects. With no `end`, it runs to the end of the text."""

    start: int
    end: int | None = None
    note: str = ""


def read(source: Source, offset: object, lines: object, page: object, max_chars: int) -> Excerpt:
    """`lines` or `page` selects a span, and `offset`, which counts from the text's start, continues within it."""
    if lines is not None and page is not None:
        raise InvalidInput("Give `lines` or `page`, not both.", "either chooses the stretch to read.")
    text = source.text
    if lines is not None:
        span = _span_of_lines(text, lines, source.artifact.path)
    elif page is not None:
        span = _span_of_page(source, page, max_chars)
    else:
        span = _Span(0)
    start = span.start
    if offset is not None:
        given = checks.whole(offset, "offset", -(2**62))
        start = max(start, given if given >= 0 else text.length + given)

    wanted = max_chars + 200  # the extra characters show whether more follows, and the end of a colour code
    if span.end is not None:
        wanted = min(wanted, span.end - start)
    found = text.slice(start, wanted) if wanted > 0 else ""
    if not found and start > 0 and start > text.length:
        raise InvalidInput(f"{source.artifact.path} has {counted(text.length, 'character')}.", "give a lower offset.")

    notes = [span.note] if span.note else []
    next_offset = None
    if len(found) > max_chars:
        found = found[: cut_outside_escapes(found, max_chars)]
        next_offset = start + len(found)
        total = f" of {text.length:,}" if text.is_cheap_to_count else ""
        note = f"cut at character {next_offset:,}{total}; continue with offset {next_offset}"
        if span.end is not None:
            note += " and the same page" if lines is None else " and the same lines"
        notes.append(note)
    if source.document and not source.known.is_binary:
        notes.append(f"the text of the {source.known.title}; for its source, read as format=text")
    shown = found if source.options.format == "text" else without_colour(found)
    if len(shown) < len(found):
        notes.append("colour codes are left out, though offsets count them; format=text keeps them")
    notes += source.text_notes
    return Excerpt(shown, next_offset is not None, next_offset, source.artifact, "; ".join(notes))


def _span_of_lines(text: DecodedText, lines: object, path: str) -> _Span:
    first, last = _parse_range(lines)
    if first < 0:
        first = max(1, text.line_count + first + 1)
    start = text.offset_of(first)
    if start is None or (first > 1 and not text.slice(start, 1)):
        raise InvalidInput(f"{path} has {counted(text.line_count, 'line')}.", "ask for earlier ones.")
    if last is None:
        return _Span(start)
    return _Span(start, text.offset_of(last + 1))


def _span_of_page(source: Source, page: object, max_chars: int) -> _Span:
    """A text with no pages of its own is divided into pages of `max_chars` characters."""
    document = source.document
    if document and document.pages:
        number = _page_number(page, len(document.pages), source.artifact.path)
        start, end = document.span(number - 1)
        return _Span(start, end, f"page {number} of {len(document.pages)}")
    count = max(1, math.ceil(source.text.length / max_chars))
    number = _page_number(page, count, source.artifact.path)
    return _Span((number - 1) * max_chars, note=f"page {number:,} of {count:,}")


def _parse_range(lines: object) -> tuple[int, int | None]:
    """The first line and the last, counted from 1. A negative first counts from the end."""
    if isinstance(lines, range | slice):
        inclusive_stop = lines.stop - 1 if lines.stop else lines.stop
        lines = (lines.start or 1, inclusive_stop)
    if isinstance(lines, tuple | list) and len(lines) == 2:
        start, stop = lines
        lines = f"{start}-" if stop is None else f"{start}-{stop}"
    is_line_number = type(lines) is int and abs(lines) < 10**15
    text = str(lines) if isinstance(lines, str) or is_line_number else ""
    if _FROM_THE_END.fullmatch(text):
        return int(text), None
    if match := _RANGE.fullmatch(text):
        first = int(match["first"])
        if match["last"]:
            last = int(match["last"])
        elif match["separator"]:
            last = None
        else:
            last = first
        if first >= 1 and (last is None or last >= first):
            return first, last
    raise InvalidInput(
        f"`lines` cannot be {shown(lines)}.", "lines count from 1: `10-20`, `10-`, `10`, or `-5` for the last 5."
    )


def _page_number(page: object, count: int, path: str) -> int:
    number = checks.whole(page, "page", -(2**62))
    if not 1 <= abs(number) <= count:
        raise InvalidInput(f"{path} has {counted(count, 'page')}.", "pages count from 1, and -1 is the last.")
    return number if number > 0 else count + number + 1
