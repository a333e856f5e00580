"""Logs and other text: the beginning, the end, and the lines that look like errors."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from workspace.views.decoded import Decoded, Piece
from workspace.views.excerpt import clipped, counted
from workspace.views.previews.glance import Glance, fitting, summary
from workspace.views.source import Source
from workspace.views.text import without_colour

_SCANNED_CHARS = 4_000_000
_LINE_CHARS = 150
_SUSPECTS = 20_000
_CLUES = ("error", "warn", "fail", "fatal", "critical", "exception", "traceback", "panic", "severe")
_GRAVE = re.compile(
    r"\b(ERROR|FATAL|CRITICAL|SEVERE|PANIC|FAIL(?:ED|URE)?)\b|\b\w*(?:Exception|Error)\b|^Traceback"
    r"|(?i:\b(?:error|fatal|panic)\s*[:\]\[]|level\W{1,3}(?:error|fatal))"
)
_MILD = re.compile(r"\b(WARN(?:ING)?)\b|(?i:\bwarning\s*[:\]]|level\W{1,3}warn|\bfailed\b)")
_LEVEL = re.compile(r"\b(?:FATAL|CRITICAL|SEVERE|ERROR|WARN(?:ING)?|FAILED)\b")


def glance(source: Source, room: int) -> Glance:
    text = source.raw
    first = summary(source, "Text", lines_in(text))
    if (whole := if_short(text, room - len(first) - 1)) is not None:
        return Glance(f"{first}\n{whole}".rstrip("\n"))
    trouble = _trouble(text, (room - len(first)) * 2 // 5)
    left = room - len(first) - sum(len(line) + 1 for line in trouble)
    ends = [*head(text, left // 2 - 1), "…", *_tail(text, left // 2 - 1)]
    return Glance("\n".join([first, *ends, *trouble]), "grep it, or read it by lines")


def lines_in(text: Decoded) -> str:
    if text.is_counted:
        return counted(text.line_count, "line")
    read = len(text.start.encode(text.encoding, "replace"))
    return counted(text.start.count(text.newline) * text.size // read + 1, "line", exact=False)


def if_short(text: Decoded, room: int) -> str | None:
    start = text.slice(0, max(0, room) + 1)
    return without_colour(start) if len(start) <= room else None


def head(text: Decoded, room: int) -> list[str]:
    lines = _lines(text, text.slice(0, 20 * max(room, 0)))
    return fitting([clipped(line, _LINE_CHARS if len(lines) > 3 else room - 1) for line in lines], room) or [
        clipped(line, max(1, room - 1)) for line in lines[:1]
    ]


def _tail(text: Decoded, room: int) -> list[str]:
    lines = _lines(text, text.end(20 * max(room, 1)))
    if len(lines) <= 3:
        return [line[-max(1, room - 1) :] for line in lines[-1:]]
    return fitting([clipped(line, _LINE_CHARS) for line in reversed(lines[1:])], room)[::-1]


def _lines(text: Decoded, stretch: str) -> list[str]:
    return [line.rstrip() for line in without_colour(stretch).split(text.newline) if line.strip()]


def _trouble(text: Decoded, room: int) -> list[str]:
    """One line of each kind, with numbers ignored in telling kinds apart. The graver and the rarer come first."""
    kinds: dict[str, tuple[bool, int, str]] = {}
    repeats: Counter[str] = Counter()
    levels: Counter[str] = Counter()
    seen = 0
    for number, line in _suspects(text):
        seen += 1
        if match := (grave := _GRAVE.search(line)) or _MILD.search(line):
            start = match.start() if match.start() < 60 else match.start() - 30
            kind = re.sub(r"\w*[0-9]\w*", "", line[match.start() : match.start() + 80])
            kinds.setdefault(kind, (not grave, number, line[start:].strip()))
            repeats[kind] += 1
            levels.update(_LEVEL.findall(line)[:1])
        if seen == _SUSPECTS:
            break
    if not kinds:
        return []
    partial = seen == _SUSPECTS or text.size > 2 * _SCANNED_CHARS
    by_level = ", ".join(f"{count:,} {level}" for level, count in levels.most_common())
    where = " near the start and end" * partial
    title = f"{counted(repeats.total(), 'line')} like errors{where}{by_level and f' ({by_level})'}:"
    shown = [
        f"{number}: {clipped(line, _LINE_CHARS)}{f' (×{repeats[kind]:,})' * (repeats[kind] > 1)}"
        for kind, (_, number, line) in sorted(kinds.items(), key=lambda item: item[1])[:40]
    ]
    return fitting([title, *shown], room)


def _suspects(text: Decoded) -> Iterator[tuple[int, str]]:
    """The lines that hold a telling word. Plain searches find those far quicker than a pattern could."""
    for _, number, stretch in _stretches(text):
        lower = stretch.lower() if stretch.isascii() else stretch.encode("ascii", "replace").decode().lower()
        spans: dict[int, int] = {}
        for clue in _CLUES:
            end = 0
            while len(spans) < _SUSPECTS and (at := lower.find(clue, end)) >= 0:
                start = lower.rfind(text.newline, max(0, at - 500), at) + 1 or max(0, at - 500)
                end = lower.find(text.newline, at) % (len(lower) + 1)
                spans[start] = min(end, at + 500)
        counted_to = 0
        for start, end in sorted(spans.items()):
            number, counted_to = number + stretch.count(text.newline, counted_to, start), start
            yield number, without_colour(stretch[start:end])


def _stretches(text: Decoded) -> Iterator[Piece]:
    if text.size <= 2 * _SCANNED_CHARS:
        yield Piece(0, 1, text.slice(0, text.size))
        return
    yield from takewhile(lambda piece: piece.offset < _SCANNED_CHARS // 2, text.pieces())
    if text.is_counted and text.length > _SCANNED_CHARS * 2:
        yield from text.pieces(offset=text.length - _SCANNED_CHARS // 2)
