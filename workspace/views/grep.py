"""Finding the lines that match a pattern."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from workspace.errors import Corrupt, InvalidInput
from workspace.views import sandbox
from workspace.views.excerpt import Excerpt, counted, listed
from workspace.views.source import Source
from workspace.views.text import encoding_in_words
from workspace.views.workers import grep as worker

_SPECIAL = re.compile(r"[.^$*+?{}\[\]\\|()]")


def grep(
    pattern: str,
    sources: Source | Iterable[Source],
    *,
    literal: bool,
    ignore_case: bool,
    offset: int,
    max_chars: int,
    seconds: float,
) -> Excerpt:
    if not pattern or "\n" in pattern:
        raise InvalidInput("The pattern is empty or spans lines.", "grep matches within one line at a time.")
    literal = literal or not _SPECIAL.search(pattern)
    unread: list[str] = []

    def messages() -> Iterator[object]:
        options = {"literal": literal, "ignore_case": bool(ignore_case), "offset": offset, "max_chars": max_chars}
        yield {"pattern": pattern, **options}
        if isinstance(sources, Source):
            yield from _text(sources, "")
            return
        for source in sources:
            try:
                if source.has_text:
                    yield from _text(source, source.artifact.path)
                elif source.format != "image":
                    unread.append(f"{source.artifact.path} (not text)")
            except (Corrupt, InvalidInput) as error:
                unread.append(f"{source.artifact.path} ({error.message.rstrip('.')[:120]})")

    # Plain text cannot make the search run away, so it needs no process of its own.
    found = worker.work(messages()) if literal else sandbox.run("grep", messages(), "The pattern", seconds)
    assert isinstance(found["shown"], int) and isinstance(found["lines"], int)
    following = offset + found["shown"] if found["full"] else None
    notes = [f"{'' if found['complete'] else 'at least '}{counted(found['lines'], 'matching line')}"]
    if not found["lines"] and "\\|" in pattern and not literal:
        notes.append("alternatives are written a|b, with no backslash")
    if following is not None:
        notes.append(f"more matches follow; continue with offset {following}")
    if found["windowed"]:
        notes.append("long lines are cut at …; read from the offset beside a match for more")
    if isinstance(sources, Source) and not sources.text.encoding.startswith("utf-8"):
        notes.append(f"read as {encoding_in_words(sources.text.encoding)}")
    if unread:
        notes.append(f"not searched: {listed(unread, 400)}")
    artifact = sources.artifact if isinstance(sources, Source) else None
    return Excerpt(str(found["text"]), following is not None, following, artifact, "; ".join(notes))


def _text(source: Source, label: str) -> Iterator[object]:
    yield label, source.text.newline
    for piece in source.text.pieces():
        yield piece.text
