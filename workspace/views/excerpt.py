"""A bounded piece of text, and what a reader must know about it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from workspace.store.model import Artifact


@dataclass(frozen=True)
class Excerpt:
    """A bounded part of a file or of a result, as `preview`, `read`, `grep`, `query` and `diff` return it.

    `str(excerpt)` is the form to show a model: the reference and version, then the text, then the note in brackets.

    Attributes:
        text: The content alone, with no heading or note.
        truncated: Whether something was left out.
        next_offset: The `offset` with which the same call continues, or `None` if there is no next part.
        artifact: The version that was read; for `diff`, the second. `None` for a `grep` of several files.
        note: What was cut and how to get the rest, and how the file was read. May be empty.
        saved: The version that holds a query's whole result, if `save_as` was given.
    """

    text: str
    truncated: bool
    next_offset: int | None
    artifact: Artifact | None
    note: str = ""
    saved: Artifact | None = None

    def __str__(self) -> str:
        note = f"[{self.note}]" if self.note else ""
        parts = (heading(self.artifact), self.text.removesuffix("\n"), note)
        return "\n".join(part for part in parts if part)


def heading(artifact: Artifact | None) -> str:
    return f"{artifact.ref}  {clipped(artifact.path, 200)}@{artifact.version}" if artifact else ""


def counted(number: int, noun: str, *, exact: bool = True) -> str:
    """`3 rows`, or `about 4,100,000 rows` for an estimate."""
    if not exact:
        rounded = int(float(f"{number:.2g}"))
        return f"about {rounded:,} {noun}s"
    plural = "" if number == 1 else "s"
    return f"{number:,} {noun}{plural}"


def listed(names: Iterable[str], limit: int) -> str:
    """As many of the names as fit in `limit` characters, and how many more there are."""
    everything = list(names)
    length = 0
    for count, name in enumerate(everything):
        if length + len(name) > limit:
            return ", ".join([*everything[:count], f"+{len(everything) - count:,} more"])
        length += len(name) + len(", ")
    return ", ".join(everything)


def size_in_words(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def clipped(text: str, limit: int) -> str:
    """The text, cut to `limit` characters with an ellipsis if it is longer."""
    return text if len(text) <= limit else f"{text[: max(0, limit - 1)]}…"
