"""The text of a document, and its structure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Heading(NamedTuple):
    level: int
    title: str
    location: str
    """Such as `line 12` or `page 3`. Empty if it is not known."""


class Document(NamedTuple):
    """What is extracted from HTML, PDF, docx or xlsx. It is cached and sent between processes as plain sequences."""

    text: str
    title: str = ""
    outline: Sequence[tuple[int, str, str]] = ()
    """The fields of each `Heading`."""
    pages: Sequence[tuple[str, int]] = ()
    """The name of each page or sheet, and the offset of the line, such as `[page 3]`, that announces it."""

    def span(self, index: int) -> tuple[int, int]:
        """Where a page's own text begins and ends."""
        _, announced_at = self.pages[index]
        start = self.text.index("]\n", announced_at) + len("]\n")
        if index + 1 == len(self.pages):
            return start, len(self.text)
        _, end = self.pages[index + 1]
        return start, end
