"""Showing a text by its lines: the beginning, the end, and what sums up the rest."""

from __future__ import annotations

import contextlib

from workspace.errors import InvalidInput
from workspace.views.colours import last_state, without_colour
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import clipped, counted
from workspace.views.formats import markdown
from workspace.views.formats.data import Data
from workspace.views.previews.common import Preview, chars_in, lines_that_fit, summary_line
from workspace.views.previews.errors import error_lines
from workspace.views.source import Source

CONVERTED_BYTES = 3_000_000
"""The most that a preview converts to JSON to show its shape."""

_LINE_CHARS = 150
_REDRAWN_CHARS = 2_000_000


def loose_data(source: Source) -> Data | None:
    """The file's data as JSON, if it has any and is short enough to convert for a preview."""
    with contextlib.suppress(InvalidInput):
        return source.data if source.size <= CONVERTED_BYTES else None
    return None


def preview_lines(source: Source, budget: int, remarks: list[str]) -> Preview:
    text = source.raw
    top = [summary_line(source, source.known.title, line_count_in_words(text)), *remarks]
    budget -= chars_in(top)
    whole = whole_if_it_fits(text, budget)
    if whole is not None:
        return Preview("\n".join([*top, whole]).rstrip("\n"))
    if "\r" in text.head.replace("\r\n", "") and text.newline == "\n" and text.size <= _REDRAWN_CHARS:
        lines = _nonblank_lines(text.slice(0, text.size), text.newline)
        if chars_in(lines) <= budget:
            return Preview("\n".join([*top, *lines]), "lines that were redrawn are shown in their last state")
    errors = error_lines(text, budget * 2 // 5) if source.format == "text" else []
    each_end = (budget - chars_in(errors)) // 2 - 1
    lines = [*top, *first_lines(text, each_end), "…", *_last_lines(text, each_end), *errors]
    has_table = markdown.HAS_TABLE.search(text.head)
    advice = "sql reads its table" if has_table else "in sql, t has n and line"
    return Preview("\n".join(lines), f"grep it, or read it by lines; {advice}")


def preview_digest(source: Source, budget: int, fact: str, digest: list[str], advice: str) -> Preview:
    """A short text whole, and a longer one as the lines that sum it up, with its opening if there is room."""
    summary = summary_line(source, source.known.title, line_count_in_words(source.raw), fact)
    budget -= len(summary) + 1
    whole = whole_if_it_fits(source.raw, budget)
    if whole is not None:
        return Preview(f"{summary}\n{whole}".rstrip("\n"))
    if not digest:
        return preview_lines(source, budget + len(summary) + 1, [])
    lines = digest if chars_in(digest) <= budget else lines_that_fit(digest, budget - 20)
    if len(lines) < len(digest):
        lines.append(f"+{len(digest) - len(lines):,} more")
    room = min(400, budget - chars_in([*lines, "Opening:"]))
    if room > 100:
        lines += ["Opening:", *first_lines(source.raw, room)]
    return Preview("\n".join([summary, *lines]), advice)


def line_count_in_words(text: DecodedText) -> str:
    if text.is_cheap_to_count:
        return counted(text.line_count, "line")
    head_bytes = len(text.head.encode(text.encoding, "replace"))
    estimate = text.head.count(text.newline) * text.size // head_bytes + 1
    return counted(estimate, "line", exact=False)


def whole_if_it_fits(text: DecodedText, budget: int) -> str | None:
    start = text.slice(0, max(0, budget) + 1)
    if len(start) > budget:
        return None
    return "\n".join(map(last_state, without_colour(start).split(text.newline)))


def first_lines(text: DecodedText, budget: int) -> list[str]:
    start = text.slice(0, 20 * max(budget, 0))
    whole_lines, newline, rest = start.rpartition(text.newline)
    if newline and "\r" in rest and text.size > len(start):  # its last state is further on
        start = whole_lines
    lines = _nonblank_lines(start, text.newline)
    width = _LINE_CHARS if len(lines) > 3 else budget - 1
    shown = lines_that_fit([clipped(line, width) for line in lines], budget)
    if lines and not shown:
        return [clipped(lines[0], max(1, budget - 1))]
    return shown


def _last_lines(text: DecodedText, budget: int) -> list[str]:
    tail = text.tail(20 * max(budget, 1))
    lines = _nonblank_lines(tail, text.newline)
    if not lines:
        return []
    if "\r" not in tail.partition(text.newline)[0].rstrip():
        lines = lines[1:] or lines  # the first may lack its beginning
    if len(lines) <= 2 and chars_in(lines) > budget:
        return [lines[-1][-max(1, budget - 1) :]]
    last_first = [clipped(line, _LINE_CHARS if len(lines) > 2 else budget) for line in reversed(lines)]
    return list(reversed(lines_that_fit(last_first, budget)))


def _nonblank_lines(text: str, newline: str) -> list[str]:
    return [last_state(line).rstrip() for line in without_colour(text).split(newline) if line.strip()]
