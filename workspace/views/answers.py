"""What jq and SQL queries share: their request, and the excerpt that is made of their answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from workspace.store.model import Artifact
from workspace.views.excerpt import Excerpt, counted, size_in_words


class QueryRequest(NamedTuple):
    """A jq filter or SQL statement, the part of its result to show, and where to save the whole."""

    text: str
    offset: int
    max_chars: int
    seconds: float
    save_as: str | None = None
    save: Callable[[str, str], Artifact] | None = None
    """Stores a file, given its media type, as the path `save_as`."""


Ask = QueryRequest


def excerpt(answer: dict[str, Any], source: Artifact, notes: list[str], saved: Artifact | None, noun: str) -> Excerpt:
    """The excerpt for a worker's answer. `noun` is what the result is made of, such as `row`."""
    next_offset = answer["next_offset"]
    truncated = next_offset is not None
    first_notes = []
    if truncated and saved:
        first_notes.append("the result goes on; the saved result has the rest")
    elif truncated:
        first_notes.append(f"the result goes on; continue with offset {next_offset}, narrow it, or use save_as")
    if saved:
        amount = f"{counted(answer['count'], noun)} ({size_in_words(saved.size)})"
        first_notes.append(f"saved {amount} as {saved.ref}, {saved.path}@{saved.version}")
    note = "; ".join(first_notes + notes)[:900]
    return Excerpt(answer["text"], truncated, next_offset, source, note, saved)
