"""The lines of a log that look like errors."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from workspace.views.colours import without_colour
from workspace.views.decoded import DecodedText, Piece
from workspace.views.excerpt import clipped, counted
from workspace.views.previews.common import lines_that_fit

_SCANNED_CHARS = 4_000_000
_LINE_CHARS = 150
_MAX_CANDIDATES = 20_000
_KEYWORDS = ("error", "warn", "fail", "fatal", "critical", "exception", "traceback", "panic", "severe")
# A word counts only by itself, and not within a name, a path or an option such as `on-error` or `src/error.py`.
_ALONE = r"(?<![\w/\\.$-])(?<!::)"
_ERROR = re.compile(
    rf"{_ALONE}(ERROR|FATAL|CRITICAL|SEVERE|PANIC|FAIL(?:ED|URE)?)\b(?![/\\]|[.-][a-zA-Z])|^Traceback"
    rf"|(?i:{_ALONE}(?:error|fatal|panic)(?: [A-Z]+[0-9]+)?\s*[:\]\[](?!:|\s*(?:null|none|nil|false|0)\b)"
    r"|level\W{1,3}(?:error|fatal))"
)
# The name of an exception is an error where it is reported, and not where code or a test's title mentions it.
_EXCEPTION = re.compile(
    rf"{_ALONE}(?:[a-z_]\w*+\.)*+(?:[A-Z][\w.]*)?(?:Exception|Error)(?=:\s|\s*$| in thread| at | occurred| while | \[)"
)
_MENTION = re.compile(
    r"\b(?:raise|except|new|class|def|catch|import|extends|throws?|func|function|returns?|raises)\b"
    r"|\b(?:INFO|DEBUG|TRACE)\b|[(=]$"
)
_PASSED = re.compile(r"\bPASS(?:ED)?\b|^\s*(?:[✓✔√]|ok\b)|\.\.\. ok$")
_WARNING = re.compile(
    rf"{_ALONE}(WARN(?:ING)?)\b|(?i:\bwarning\s*[:\]]|level\W{{1,3}}warn"
    rf"|(?<!\b0 ){_ALONE}failed\b(?![-.(]\w|\W{{1,3}}0\b))"
)
_LEVEL = re.compile(r"\b(?:FATAL|CRITICAL|SEVERE|ERROR|WARN(?:ING)?|FAILED)\b")


class _Example(NamedTuple):
    """The first line with one kind of error. Errors sort before warnings, and then by line."""

    is_warning: bool
    line_number: int
    text: str


def error_lines(text: DecodedText, budget: int) -> list[str]:
    """A title, and one line for each kind of error or warning. Lines that differ only in numbers are of one kind."""
    examples: dict[str, _Example] = {}
    repeats: Counter[str] = Counter()
    levels: Counter[str] = Counter()
    candidates = list(islice(_candidate_lines(text), _MAX_CANDIDATES))
    for number, line in candidates:
        if _PASSED.search(line) and not _LEVEL.search(line):
            continue
        error = _ERROR.search(line) or _reported_exception(line)
        match = error or _WARNING.search(line)
        if not match:
            continue
        kind = re.sub(r"\w*[0-9]\w*", "", line[match.start() : match.start() + 80])
        if kind not in examples:
            start = match.start() if match.start() < 60 else match.start() - 30
            examples[kind] = _Example(
                is_warning=not error, line_number=number, text=line[start:].partition("\r")[0].strip()
            )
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


def _reported_exception(line: str) -> re.Match[str] | None:
    match = _EXCEPTION.search(line)
    if match and _MENTION.search(line, 0, match.start()) and not match[0].count("."):
        return None
    return match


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
