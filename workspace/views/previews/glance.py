"""What a format's preview hands back."""

from __future__ import annotations

from typing import NamedTuple

from workspace.views.excerpt import size_in_words
from workspace.views.source import Source
from workspace.views.text import encoding_in_words


class Glance(NamedTuple):
    text: str
    advice: str = ""
    """How to get at the rest. Empty if the text is all there is."""


def summary(source: Source, kind: str, *facts: str) -> str:
    """The first line: the kind, the size, and the encoding where it is not plain UTF-8."""
    is_decoded = source.has_text and source.format not in ("pdf", "docx", "xlsx")
    encoding = encoding_in_words(source.raw.encoding) if is_decoded and source.raw.encoding != "utf-8" else ""
    return ", ".join(filter(None, (kind, size_in_words(source.artifact.size), encoding, *facts)))


def fitting(lines: list[str], room: int) -> list[str]:
    """As many of the first lines as fit, with a newline each."""
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return lines[:count]
    return lines
