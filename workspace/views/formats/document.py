"""The text of a document, and its structure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Document(NamedTuple):
    text: str
    title: str = ""
    outline: Sequence[tuple[int, str, str]] = ()
    """The level, the words and the place of each heading."""
    pages: Sequence[tuple[str, int]] = ()
    """The name of each page or sheet, and the offset of the line that announces it."""

    def span(self, index: int) -> tuple[int, int]:
        """Where a page's own text begins and ends."""
        end = self.pages[index + 1][1] if index + 1 < len(self.pages) else len(self.text)
        return self.text.index("]\n", self.pages[index][1]) + 2, end
