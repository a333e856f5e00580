"""The difference between two versions, as a unified diff of bounded size."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workspace.errors import InvalidInput
from workspace.store.model import Artifact
from workspace.views import alignment
from workspace.views.alignment import Hunk
from workspace.views.excerpt import Excerpt, clipped, size_in_words
from workspace.views.source import Source

MAX_BYTES = 64 * 1024 * 1024
_CONTEXT_LINES = 3
_LONG_LINE_CHARS = 1000
_CONTEXT_CHARS = 100


class DiffLine(NamedTuple):
    text: str
    shortened: bool = False


def diff(old: Source, new: Source, offset: int, max_chars: int) -> Excerpt:
    old_name = f"{old.artifact.path}@{old.artifact.version}"
    new_name = f"{new.artifact.path}@{new.artifact.version}"
    if old.artifact.sha256 == new.artifact.sha256:
        return Excerpt("", False, None, new.artifact, f"the same bytes as {old_name}")
    if max(old.size, new.size) > MAX_BYTES:
        raise InvalidInput(f"diff compares up to {MAX_BYTES >> 20} MiB a side.", "get both and use a diff program.")
    before = lines_of(old)
    after = lines_of(new)
    if before is None or after is None:
        sizes = f"{size_in_words(old.artifact.size)}, then {size_in_words(new.artifact.size)}"
        return Excerpt(f"Binary content differs: {sizes}.\n", False, None, new.artifact)
    if before == after:
        return Excerpt("", False, None, new.artifact, f"the same text as {old_name}, in other bytes")

    header = DiffLine(f"--- {old_name}\n+++ {new_name}\n")
    return bounded(itertools.chain([header], unified(before, after)), offset, max_chars, new.artifact)


def bounded(lines: Iterable[DiffLine], offset: int, max_chars: int, artifact: Artifact | None) -> Excerpt:
    """A stretch of a diff. No more of it is worked out than that needs."""
    parts = []
    length = 0
    end = offset + max_chars
    shortened = False
    for line in lines:
        parts.append(line.text)
        length += len(line.text)
        if line.shortened and length > offset:
            shortened = True
        if length > end:
            break
    text = "".join(parts)[offset:end]

    notes = []
    next_offset = None
    if length > end:
        if "\n" in text:
            text = text[: text.rindex("\n") + 1]
        next_offset = offset + len(text)
        notes.append(f"the diff goes on; continue with offset {next_offset}")
    if shortened:
        notes.append("long lines are cut at …; read the versions to see them whole")
    return Excerpt(text, length > end or shortened, next_offset, artifact, "; ".join(notes))


def lines_of(source: Source) -> list[str] | None:
    """HTML is compared as it is written, and other documents by their text."""
    source.finds_tables = False
    if not source.has_text:
        return None
    text = source.raw if source.format == "html" else source.text
    *ended, last = text.slice(0, text.size).split(text.newline)
    lines = [line + text.newline for line in ended]
    if last:
        lines.append(last)
    return lines


def unified(before: list[str], after: list[str]) -> Iterator[DiffLine]:
    hunks: list[list[Hunk]] = []
    previous_end = 0
    for change in alignment.hunks(before, after):
        if not hunks or change.old_start - previous_end > 2 * _CONTEXT_LINES:
            hunks.append([])
        hunks[-1].append(change)
        previous_end = change.old_end
    for hunk in hunks:
        yield from _hunk_lines(hunk, before, after)


def _hunk_lines(hunk: list[Hunk], before: list[str], after: list[str]) -> Iterator[DiffLine]:
    first, last = hunk[0], hunk[-1]
    leading = min(_CONTEXT_LINES, first.old_start)
    trailing = min(_CONTEXT_LINES, len(before) - last.old_end)
    old_range = _range(first.old_start - leading, last.old_end + trailing)
    new_range = _range(first.new_start - leading, last.new_end + trailing)
    yield DiffLine(f"@@ -{old_range} +{new_range} @@\n")
    position = first.old_start - leading
    for change in hunk:
        for line in before[position : change.old_start]:
            yield _diff_line(" ", line)
        removed = before[change.old_start : change.old_end]
        added = after[change.new_start : change.new_end]
        for index, line in enumerate(removed):
            yield _diff_line("-", line, added[index] if index < len(added) else "")
        for index, line in enumerate(added):
            yield _diff_line("+", line, removed[index] if index < len(removed) else "")
        position = change.old_end
    for line in before[position : position + trailing]:
        yield _diff_line(" ", line)


def _range(start: int, end: int) -> str:
    """A range as a hunk's header writes it. An empty one names the line before it."""
    count = end - start
    if count == 0:
        return f"{start},0"
    if count == 1:
        return str(start + 1)
    return f"{start + 1},{count}"


def _diff_line(sign: str, line: str, counterpart: str = "") -> DiffLine:
    if len(line) > _LONG_LINE_CHARS:
        return DiffLine(f"{sign}{_differing_part(line, counterpart)}\n", shortened=True)
    if line.endswith("\n"):
        return DiffLine(f"{sign}{line}")
    if line.endswith("\r"):
        return DiffLine(f"{sign}{line}\n")
    return DiffLine(f"{sign}{line}\n\\ No newline at end of file\n")


def _differing_part(line: str, counterpart: str) -> str:
    """A long line, cut down to the part in which it differs from its counterpart."""
    from rapidfuzz.distance import Postfix, Prefix

    first = Prefix.similarity(line, counterpart)
    last = len(line) - Postfix.similarity(line[first:], counterpart[first:])
    start = max(0, first - _CONTEXT_CHARS)
    part = clipped(line[start:].rstrip("\r\n"), min(_LONG_LINE_CHARS, last + _CONTEXT_CHARS - start))
    return f"…{part}" if start > 0 else part
