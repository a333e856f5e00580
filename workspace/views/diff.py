"""The difference between two versions, as a unified diff of bounded size."""

from __future__ import annotations

from collections.abc import Iterator

from workspace.errors import InvalidInput
from workspace.views.excerpt import Excerpt, clipped, size_in_words
from workspace.views.source import Source

MAX_BYTES = 64 * 1024 * 1024
MAX_LINES = 200_000
_CONTEXT = 3
_LONG_LINE = 1000
_WINDOW = 100

Change = tuple[int, int, int, int]
"""Lines `[0]` to `[1]` of the old text became lines `[2]` to `[3]` of the new."""


def diff(old: Source, new: Source, offset: int, max_chars: int) -> Excerpt:
    a, b = old.artifact, new.artifact
    if a.sha256 == b.sha256:
        return Excerpt("", False, None, b, f"the same bytes as {a.path}@{a.version}")
    if max(a.size, b.size) > MAX_BYTES:
        raise InvalidInput(f"diff compares up to {MAX_BYTES >> 20} MiB a side.", "get both and use a diff program.")
    before, after = _lines(old), _lines(new)
    if before is None or after is None:
        return Excerpt(
            f"Binary content differs: {size_in_words(a.size)}, then {size_in_words(b.size)}.\n", False, None, b
        )
    if before == after:
        return Excerpt("", False, None, b, f"the same text as {a.path}@{a.version}, in other bytes")

    pieces = [f"--- {a.path}@{a.version}\n", f"+++ {b.path}@{b.version}\n"]
    length, shortened = sum(map(len, pieces)), False
    for line, was_shortened in _unified(before, after):
        pieces.append(line)
        length += len(line)
        shortened |= was_shortened and length > offset
        if length > offset + max_chars:
            break
    more = length > offset + max_chars
    text = "".join(pieces)[offset : offset + max_chars]
    if more and "\n" in text:
        text = text[: text.rindex("\n") + 1]
    notes = [f"the diff goes on; continue with offset {offset + len(text)}"] if more else []
    notes += ["long lines are cut at …; read the versions to see them whole"] if shortened else []
    return Excerpt(text, more or shortened, offset + len(text) if more else None, b, "; ".join(notes))


def _lines(source: Source) -> list[str] | None:
    """HTML is compared as it is written, and other documents by their text."""
    if not source.has_text:
        return None
    text = source.raw if source.format == "html" else source.text
    *ended, last = text.slice(0, text.size).split(text.newline)
    return [*(line + text.newline for line in ended), *filter(None, [last])]


def _changes(before: list[str], after: list[str]) -> list[Change]:
    from rapidfuzz.distance import Levenshtein, Postfix, Prefix

    numbers: dict[str, int] = {}  # rapidfuzz would compare lines by their hashes alone
    old, new = ([numbers.setdefault(line, len(numbers)) for line in lines] for lines in (before, after))
    start = Prefix.similarity(old, new)
    end = Postfix.similarity(old[start:], new[start:])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    # The work grows with the length times the number of differences, so one of the two must be bounded.
    bound = MAX_LINES**2 // max(len(old), len(new))
    if min(len(old), len(new)) > bound and Levenshtein.distance(old, new, score_cutoff=bound, score_hint=64) > bound:
        raise InvalidInput(f"The versions differ in more than {bound:,} lines.", "get both and use a diff program.")
    changes: list[Change] = []
    for step in Levenshtein.opcodes(old, new, score_hint=64):
        if step.tag != "equal":
            a, b, c, d = (start + n for n in (step.src_start, step.src_end, step.dest_start, step.dest_end))
            if changes and changes[-1][1] == a:
                a, _, c, _ = changes.pop()
            changes.append((a, b, c, d))
    return changes


def _unified(before: list[str], after: list[str]) -> Iterator[tuple[str, bool]]:
    """Each line of the diff, and whether it was shortened."""
    hunks: list[list[Change]] = []
    for change in _changes(before, after):
        if not hunks or change[0] - hunks[-1][-1][1] > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append(change)
    for hunk in hunks:
        lead, trail = min(_CONTEXT, hunk[0][0]), min(_CONTEXT, len(before) - hunk[-1][1])
        at = hunk[0][0] - lead
        yield f"@@ -{_span(at, hunk[-1][1] + trail)} +{_span(hunk[0][2] - lead, hunk[-1][3] + trail)} @@\n", False
        for a, b, c, d in hunk:
            yield from (_shown(" ", line) for line in before[at:a])
            yield from (_shown("-", before[a + n], after[c + n] if c + n < d else "") for n in range(b - a))
            yield from (_shown("+", after[c + n], before[a + n] if a + n < b else "") for n in range(d - c))
            at = b
        yield from (_shown(" ", line) for line in before[at : at + trail])


def _span(start: int, end: int) -> str:
    return str(start + 1) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _shown(sign: str, line: str, counterpart: str = "") -> tuple[str, bool]:
    """A long line is cut down to the stretch in which it differs from its counterpart."""
    from rapidfuzz.distance import Postfix, Prefix

    if len(line) <= _LONG_LINE:
        ending = "" if line.endswith("\n") else "\n" if line.endswith("\r") else "\n\\ No newline at end of file\n"
        return f"{sign}{line}{ending}", False
    first = Prefix.similarity(line, counterpart)
    last = len(line) - Postfix.similarity(line[first:], counterpart[first:])
    start = max(0, first - _WINDOW)
    window = clipped(line[start:].rstrip("\r\n"), min(_LONG_LINE, last + _WINDOW - start))
    return f"{sign}{'…' if start else ''}{window}\n", True
