"""The text of a document, and its structure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from workspace.errors import InvalidInput

UNPACKED_BYTES = 512 * 1024**2
DOCUMENT_CHARS = 64 * 1024**2


class Heading(NamedTuple):
    level: int
    title: str
    location: str
    """Such as `line 12` or `page 3`. Empty if it is not known."""


class Document(NamedTuple):
    """What is extracted from a file whose text is not its bytes. It is cached, and sent between processes, as JSON."""

    text: str
    title: str = ""
    outline: Sequence[tuple[int, str, str]] = ()
    """The fields of each `Heading`."""
    pages: Sequence[tuple[str, int]] = ()
    """The name of each page or sheet, and the offset of the line, such as `[page 3]`, that announces it."""
    gaps: Sequence[str] = ()
    """What the file has and the text lacks, each as a clause."""
    column_notes: Sequence[tuple[str, int, str]] = ()
    """A sheet's name, a column's index, and what its cells do not show."""
    fraction_columns: Sequence[tuple[str, int]] = ()
    """Likewise, the columns with fractions that are stored as numbers. In any other, `1.200` is what a person typed."""

    def span(self, index: int) -> tuple[int, int]:
        """Where a page's own text begins and ends."""
        _, announced_at = self.pages[index]
        start = self.text.index("]\n", announced_at) + len("]\n")
        if index + 1 == len(self.pages):
            return start, len(self.text)
        _, end = self.pages[index + 1]
        return start, end


def paged(pages: Iterable[tuple[str, str]], name: str, prefix: str = "") -> Document:
    """Join titled pages into one text, each announced by a line such as `[page 3]`."""
    parts = []
    starts = []
    length = 0
    for title, text in pages:
        parts.append(f"[{prefix}{title}]\n{text}")
        starts.append((title, length))
        length += len(parts[-1])
        if length > DOCUMENT_CHARS:
            break
    return Document(within_limit("".join(parts), name), pages=starts)


def within_limit(text: str, name: str) -> str:
    if len(text) > DOCUMENT_CHARS:
        raise too_much_text(name)
    return text


def too_much_text(name: str) -> InvalidInput:
    return InvalidInput(f"{name} has more than {DOCUMENT_CHARS:,} characters of text.", "split it.")


def unpacks_too_far(name: str) -> InvalidInput:
    return InvalidInput(f"{name} unpacks to more than {UNPACKED_BYTES >> 20} MiB.", "split it.")


def first_few(names: Sequence[object], count: int = 5) -> str:
    more = f" and {len(names) - count:,} more" if len(names) > count else ""
    return ", ".join(str(name)[:80] for name in names[:count]) + more
