"""A bounded piece of text, and what a reader must know about it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from workspace.store.model import Artifact


@dataclass(frozen=True)
class Excerpt:
    """`text` is content alone. `str()` adds the reference, the version, and the `note` on what was cut."""

    text: str
    truncated: bool
    next_offset: int | None
    artifact: Artifact | None
    note: str = ""
    saved: Artifact | None = None
    """Where a query's whole result was stored, if it was."""

    def __str__(self) -> str:
        parts = (heading(self.artifact), self.text.removesuffix("\n"), self.note and f"[{self.note}]")
        return "\n".join(filter(None, parts))


def heading(artifact: Artifact | None) -> str:
    return f"{artifact.ref}  {clipped(artifact.path, 200)}@{artifact.version}" if artifact else ""


def counted(number: int, noun: str, *, exact: bool = True) -> str:
    """`3 rows`, or `about 4,100,000 rows` for an estimate."""
    if not exact:
        return f"about {int(float(f'{number:.2g}')):,} {noun}s"
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Iterable[str], limit: int) -> str:
    """As many of the names as fit, and how many more there are."""
    everything, length = list(names), 0
    for count, name in enumerate(everything):
        if (length := length + len(name) + 2) > limit + 2:
            return ", ".join([*everything[:count], f"+{len(everything) - count:,} more"])
    return ", ".join(everything)


def size_in_words(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: max(0, limit - 1)]}…"
