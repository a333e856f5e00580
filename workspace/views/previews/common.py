"""What the previews of all formats share."""

from __future__ import annotations

from typing import NamedTuple

from workspace.views.excerpt import size_in_words
from workspace.views.source import Source
from workspace.views.text import encoding_in_words


class Preview(NamedTuple):
    """What a format's preview returns, before it is cut to the budget."""

    text: str
    advice: str = ""
    """How to get at the rest. Empty if the text is all there is."""


def summary_line(source: Source, kind: str, *facts: str) -> str:
    """The first line: the kind, the size, and the encoding where it is not plain UTF-8."""
    parts = [kind, size_in_words(source.artifact.size)]
    if source.unpacked:
        parts[1] = f"{size_in_words(source.size)} (gzip of {parts[1]})"
    if source.guessed_encoding:
        parts.append(f"{source.guessed_encoding} (a guess; else read as encoding=…)")
    elif source.is_decoded and source.raw.encoding != "utf-8":
        parts.append(encoding_in_words(source.raw.encoding))
    parts += [fact for fact in facts if fact]
    return ", ".join(parts)


def chars_in(lines: list[str]) -> int:
    """The length of the lines, with a newline each."""
    return sum(len(line) + 1 for line in lines)


def lines_that_fit(lines: list[str], budget: int) -> list[str]:
    """As many of the first lines as fit in `budget` characters, with a newline each."""
    for count, line in enumerate(lines):
        budget -= len(line) + 1
        if budget < 0:
            return lines[:count]
    return lines
