"""Finding the lines that match a pattern."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from workspace.errors import Corrupt, InvalidInput
from workspace.views import sandbox
from workspace.views.answers import grouped
from workspace.views.excerpt import Excerpt, clipped, counted, listed
from workspace.views.source import Source
from workspace.views.workers import grep as worker

_SPECIAL = re.compile(r"[.^$*+?{}\[\]\\|()]")


def grep(
    pattern: str,
    sources: Source | Iterable[Source],
    *,
    literal: bool,
    ignore_case: bool,
    context: int,
    offset: int,
    max_chars: int,
    seconds: float,
) -> Excerpt:
    if not pattern or "\n" in pattern:
        raise InvalidInput("The pattern is empty or spans lines.", "grep matches within one line at a time.")
    literal = literal or not _SPECIAL.search(pattern)
    skipped: list[str] = []
    doubts: list[tuple[str, str]] = []

    def messages() -> Iterator[object]:
        yield {
            "pattern": pattern,
            "literal": literal,
            "ignore_case": bool(ignore_case),
            "context": context,
            "offset": offset,
            "max_chars": max_chars,
        }
        if isinstance(sources, Source):
            yield from _messages_of_one(sources, "")
        else:
            yield from _messages_of_many(sources, skipped, doubts)

    # A literal pattern cannot make the search run away, so it needs no process of its own.
    found = worker.work(messages()) if literal else sandbox.run("grep", messages(), "The pattern", seconds)
    next_offset = offset + found["shown"] if found["full"] else None

    count = counted(found["matching_lines"], "matching line")
    if found["matches"] and found["matches"] > found["matching_lines"]:
        count += f" with {found['matches']:,} matches"
    notes = [count if found["complete"] else f"at least {count}"]
    if not found["matching_lines"] and "\\|" in pattern and not literal:
        notes.append("alternatives are written a|b, with no backslash")
    if next_offset is not None:
        notes.append(f"more matches follow; continue with offset {next_offset}")
    if found["lines_cut"]:
        notes.append("long lines are cut at …; read from the offset beside a match for more")
    if found["context_cut"]:
        notes.append("some lines of context did not fit")
    if isinstance(sources, Source):
        notes += sources.text_notes
    elif doubts:
        notes.append(clipped("; ".join(grouped(doubts)), 400))
    if skipped:
        notes.append(f"not searched: {listed(skipped, 400)}")
    artifact = sources.artifact if isinstance(sources, Source) else None
    return Excerpt(found["text"], next_offset is not None, next_offset, artifact, "; ".join(notes))


def _messages_of_many(sources: Iterable[Source], skipped: list[str], doubts: list[tuple[str, str]]) -> Iterator[object]:
    """A file that cannot be searched is added to `skipped`, with the reason. `doubts` gets those of the rest."""
    for source in sources:
        path = source.artifact.path
        try:
            if source.has_text:
                yield from _messages_of_one(source, path)
                doubts.extend((path, f": {doubt}") for doubt in source.doubts)
            elif source.unpacking_error:
                raise source.unpacking_error
            elif source.format != "image":
                skipped.append(f"{path} (not text)")
        except (Corrupt, InvalidInput) as error:
            skipped.append(f"{path} ({error.message.rstrip('.')[:120]})")


def _messages_of_one(source: Source, label: str) -> Iterator[object]:
    if source.format == "pdf" and source.document:
        yield label, "\n", True
        yield source.document.text
        return
    yield label, source.text.newline, False
    for piece in source.text.pieces():
        yield piece.text
