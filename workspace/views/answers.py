"""What jq and SQL queries share: their request, and the excerpt that is made of their answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from workspace.store.model import Artifact
from workspace.views.excerpt import Excerpt, counted, size_in_words


class Ask(NamedTuple):
    text: str
    offset: int
    max_chars: int
    seconds: float
    save_as: str | None = None
    save: Callable[[str, str], Artifact] | None = None
    """Stores a file, given its media type, as the path `save_as`."""


def excerpt(answer: dict[str, Any], read: Artifact, notes: list[str], saved: Artifact | None, noun: str) -> Excerpt:
    following = answer["next"]
    if saved:
        whole = f"{counted(answer['count'], noun)} ({size_in_words(saved.size)})"
        notes = [f"saved {whole} as {saved.ref}, {saved.path}@{saved.version}", *notes]
    if following is not None:
        way = (
            "the saved result has the rest" if saved else f"continue with offset {following}, narrow it, or use save_as"
        )
        notes = [f"the result goes on; {way}", *notes]
    return Excerpt(answer["text"], following is not None, following, read, "; ".join(notes)[:900], saved)
