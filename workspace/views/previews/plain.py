"""Logs and other text: the beginning, the end, and the lines that look like errors."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from workspace.views.decoded import DecodedText, Piece
from workspace.views.excerpt import clipped, counted
from workspace.views.previews.common import Preview, chars_in, lines_that_fit, summary_line
from workspace.views.source import Source
from workspace.views.text import without_colour

_SCANNED_CHARS = 4_000_000
_LINE_CHARS = 150
_MAX_CANDIDATES = 20_000
_KEYWORDS = ("error", "warn", "fail", "fatal", "critical", "exception", "traceback", "panic", "severe")
_ERROR = re.compile(
    r"\b(ERROR|FATAL|CRITICAL|SEVERE|PANIC|FAIL(?:ED|URE)?)\b|\b\w*(?:Exception|Error)\b|^Traceback"
    r"|(?i:\b(?:error|fatal|panic)\s*[:\]\[]|level\W{1,3}(?:error|fatal))"
)
_WARNING = re.compile(r"\b(WARN(?:ING)?)\b|(?i:\bwarning\s*[:\]]|level\W{1,3}warn|\bfailed\b)")
_LEVEL = re.compile(r"\b(?:FATAL|CRITICAL|SEVERE|ERROR|WARN(?:ING)?|FAILED)\b")


class _Example(NamedTuple):
    """The first line with one kind of error. Errors sort before warnings, and then by line."""

    is_warning: bool
    line_number: int
    text: str


def preview(source: Source, budget: int) -> Preview:
    text = source.raw
    summary = summary_line(source, "Text", line_count_in_words(text))
    budget -= len(summary)
    whole = whole_if_it_fits(text, budget - 1)
    if whole is not None:
        return Preview(f"{summary}\n{whole}".rstrip("\n"))
    errors = _error_lines(text, budget * 2 // 5)
    each_end = (budget - chars_in(errors)) // 2 - 1
    lines = [summary, *first_lines(text, each_end), "…", *_last_lines(text, each_end), *errors]
    return Preview("\n".join(lines), "grep it, or read it by lines")


def line_count_in_words(text: DecodedText) -> str:
    if text.is_cheap_to_count:
        return counted(text.line_count, "line")
    head_bytes = len(text.head.encode(text.encoding, "replace"))
    estimate = text.head.count(text.newline) * text.size // head_bytes + 1
    return counted(estimate, "line", exact=False)


def whole_if_it_fits(text: DecodedText, budget: int) -> str | None:
    start = text.slice(0, max(0, budget) + 1)
    return without_colour(start) if len(start) <= budget else None


def first_lines(text: DecodedText, budget: int) -> list[str]:
    lines = _nonblank_lines(text.slice(0, 20 * max(budget, 0)), text.newline)
    width = _LINE_CHARS if len(lines) > 3 else budget - 1
    shown = lines_that_fit([clipped(line, width) for line in lines], budget)
    if lines and not shown:
        return [clipped(lines[0], max(1, budget - 1))]
    return shown


def _last_lines(text: DecodedText, budget: int) -> list[str]:
    lines = _nonblank_lines(text.tail(20 * max(budget, 1)), text.newline)
    if not lines:
        return []
    if len(lines) <= 3:
        return [lines[-1][-max(1, budget - 1) :]]
    last_first = [clipped(line, _LINE_CHARS) for line in reversed(lines[1:])]  # the first may lack its beginning
    return list(reversed(lines_that_fit(last_first, budget)))


def _nonblank_lines(text: str, newline: str) -> list[str]:
    return [line.rstrip() for line in without_colour(text).split(newline) if line.strip()]


def _error_lines(text: DecodedText, budget: int) -> list[str]:
    """A title, and one line for each kind of error or warning. Lines that differ only in numbers are of one kind."""
    examples: dict[str, _Example] = {}
    repeats: Counter[str] = Counter()
    levels: Counter[str] = Counter()
    candidates = list(islice(_candidate_lines(text), _MAX_CANDIDATES))
    for number, line in candidates:
        error = _ERROR.search(line)
        match = error or _WARNING.search(line)
        if not match:
            continue
        kind = re.sub(r"\w*[0-9]\w*", "", line[match.start() : match.start() + 80])
        if kind not in examples:
            start = match.start() if match.start() < 60 else match.start() - 30
            examples[kind] = _Example(is_warning=not error, line_number=number, text=line[start:].strip())
        repeats[kind] += 1
        if level := _LEVEL.search(line):
            levels[level[0]] += 1
    if not examples:
        return []

    is_partial = len(candidates) == _MAX_CANDIDATES or text.size > 2 * _SCANNED_CHARS
    lines = [_errors_title(repeats.total(), levels, is_partial)]
    for kind in sorted(examples, key=lambda kind: examples[kind])[:40]:
        example = examples[kind]
        times = f" (×{repeats[kind]:,})" if repeats[kind] > 1 else ""
        lines.append(f"{example.line_number}: {clipped(example.text, _LINE_CHARS)}{times}")
    return lines_that_fit(lines, budget)


def _errors_title(total: int, levels: Counter[str], is_partial: bool) -> str:
    title = f"{counted(total, 'line')} like errors"
    if is_partial:
        title += " near the start and end"
    if levels:
        by_level = ", ".join(f"{count:,} {level}" for level, count in levels.most_common())
        title += f" ({by_level})"
    return f"{title}:"


def _candidate_lines(text: DecodedText) -> Iterator[tuple[int, str]]:
    """The number and the text of each line that has a keyword."""
    for piece in _scanned_pieces(text):
        number = piece.line
        counted_to = 0
        for start, end in _keyword_spans(piece.text, text.newline):
            number += piece.text.count(text.newline, counted_to, start)
            counted_to = start
            yield number, without_colour(piece.text[start:end])


def _keyword_spans(text: str, newline: str) -> list[tuple[int, int]]:
    """Where the lines with a keyword begin and end. Plain searches find them far quicker than a pattern could."""
    if not text.isascii():
        text = text.encode("ascii", "replace").decode()  # `lower` changes the length of some other characters
    text = text.lower()
    spans: dict[int, int] = {}
    for keyword in _KEYWORDS:
        line_end = 0
        while len(spans) < _MAX_CANDIDATES:
            found = text.find(keyword, line_end)
            if found < 0:
                break
            earliest = max(0, found - 500)  # of a long line, only the part around the keyword is taken
            start = max(earliest, text.rfind(newline, earliest, found) + 1)
            line_end = text.find(newline, found)
            if line_end < 0:
                line_end = len(text)
            spans[start] = min(line_end, found + 500)
    return sorted(spans.items())


def _scanned_pieces(text: DecodedText) -> Iterator[Piece]:
    """All of a short text, and the two ends of a long one."""
    if text.size <= 2 * _SCANNED_CHARS:
        yield Piece(0, 1, text.slice(0, text.size))
        return
    yield from takewhile(lambda piece: piece.offset < _SCANNED_CHARS // 2, text.pieces())
    if text.is_cheap_to_count and text.length > _SCANNED_CHARS * 2:
        yield from text.pieces(offset=text.length - _SCANNED_CHARS // 2)
