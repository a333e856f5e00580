"""A bounded piece of text, and what a reader must know about it."""

from __future__ import annotations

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

    def __str__(self) -> str:
        artifact = self.artifact
        heading = f"{artifact.ref}  {artifact.path}@{artifact.version}" if artifact else ""
        return "\n".join(filter(None, (heading, self.text.removesuffix("\n"), self.note and f"[{self.note}]")))


def size_in_words(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.1f} {unit}" if size < 9.95 and unit != "B" else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: max(0, limit - 1)]}…"
