"""Reading a part of a text, by character offset, lines or page."""

from __future__ import annotations

import re

from workspace.errors import InvalidInput
from workspace.store import checks
from workspace.store.paths import shown
from workspace.views.decoded import Decoded
from workspace.views.excerpt import Excerpt, counted
from workspace.views.source import Source
from workspace.views.text import encoding_in_words

_RANGE = re.compile(r"\s*([0-9]{1,15})\s*(?:(-|–|:|,|\.\.)\s*([0-9]{1,15})?\s*)?")


def read(source: Source, offset: object, lines: object, page: object, max_chars: int) -> Excerpt:
    """`lines` or `page` choose a stretch, and `offset`, which counts from the text's start, continues within it."""
    if lines is not None and page is not None:
        raise InvalidInput("Give `lines` or `page`, not both.", "either chooses the stretch to read.")
    text, document = source.text, source.document
    start, end, notes = 0, None, []
    if lines is not None:
        start, end = _lines(text, lines, source.artifact.path)
    elif page is not None and document and document.pages:
        number = _page_number(page, len(document.pages), source.artifact.path)
        start, end = document.span(number - 1)
        notes.append(f"page {number} of {len(document.pages)}")
    elif page is not None:
        count = max(1, -(-text.length // max_chars))
        number = _page_number(page, count, source.artifact.path)
        start = (number - 1) * max_chars
        notes.append(f"page {number:,} of {count:,}")
    if offset is not None:
        given = checks.whole(offset, "offset", -(2**62))
        start = max(start, given if given >= 0 else text.length + given)

    wanted = max_chars + 1 if end is None else min(max_chars + 1, end - start)
    found = text.slice(start, wanted) if wanted > 0 else ""
    more = len(found) > max_chars
    if not found and start > 0 and start > text.length:
        raise InvalidInput(f"{source.artifact.path} has {counted(text.length, 'character')}.", "give a lower offset.")
    if more:
        size = f" of {text.length:,}" if text.is_counted else ""
        again = "" if end is None else f" and the same {'lines' if lines is not None else 'page'}"
        notes.append(f"cut at character {start + max_chars:,}{size}; continue with offset {start + max_chars}{again}")
    if source.format == "html":
        notes.append("the text of the HTML; for its source, read as format=text")
    elif not document and not text.encoding.startswith("utf-8"):
        notes.append(f"read as {encoding_in_words(text.encoding)}")
    return Excerpt(found[:max_chars], more, start + max_chars if more else None, source.artifact, "; ".join(notes))


def _lines(text: Decoded, lines: object, path: str) -> tuple[int, int | None]:
    first, last = _range(lines)
    if first < 0:
        first = max(1, text.line_count + first + 1)
    start = text.offset_of(first)
    if start is None or (first > 1 and not text.slice(start, 1)):
        raise InvalidInput(f"{path} has {counted(text.line_count, 'line')}.", "ask for earlier ones.")
    return start, None if last is None else text.offset_of(last + 1)


def _range(lines: object) -> tuple[int, int | None]:
    """The first line and the last, counted from 1. A negative first counts from the end."""
    if isinstance(lines, range | slice):
        lines = (lines.start or 1, lines.stop and lines.stop - 1)
    if isinstance(lines, tuple | list) and len(lines) == 2:
        lines = f"{lines[0]}-{'' if lines[1] is None else lines[1]}"
    spelt = str(lines) if isinstance(lines, str) or (type(lines) is int and abs(lines) < 10**15) else ""
    if re.fullmatch(r"-[1-9][0-9]{0,14}", spelt):
        return int(spelt), None
    if found := _RANGE.fullmatch(spelt):
        first = int(found[1])
        last = int(found[3]) if found[3] else None if found[2] else first
        if 1 <= first <= (last or first) and last != 0:
            return first, last
    raise InvalidInput(
        f"`lines` cannot be {shown(lines)}.", "lines count from 1: `10-20`, `10-`, `10`, or `-5` for the last 5."
    )


def _page_number(page: object, count: int, path: str) -> int:
    number = checks.whole(page, "page", -(2**62))
    if not 1 <= abs(number) <= count:
        raise InvalidInput(f"{path} has {counted(count, 'page')}.", "pages count from 1, and -1 is the last.")
    return number if number > 0 else count + number + 1
