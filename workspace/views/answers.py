"""What jq and SQL queries share: their request, and the excerpt that is made of their answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from workspace.errors import InvalidInput
from workspace.store.model import Artifact
from workspace.views.excerpt import Excerpt, clipped, counted, listed, size_in_words
from workspace.views.source import Source

_NOTE_CHARS = 1100


class QueryRequest(NamedTuple):
    """A jq filter or SQL statement, the part of its result to show, and where to save the whole."""

    text: str
    offset: int
    max_chars: int
    seconds: float
    save_as: str | None = None
    save: Callable[[str, str], Artifact] | None = None
    """Stores a file, given its media type, as the path `save_as`."""


def excerpt(
    answer: dict[str, Any], source: Source | list[Source], notes: list[str], saved: Artifact | None, noun: str
) -> Excerpt:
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
    artifact = None if isinstance(source, list) else source.artifact
    return Excerpt(answer["text"], truncated, next_offset, artifact, _joined(first_notes + notes), saved)


def grouped(notes: Iterable[tuple[str, str]]) -> list[str]:
    """Join each subject to what is said of it. What holds for several files is said once."""
    subjects: dict[str, list[str]] = {}
    for subject, predicate in dict.fromkeys(notes):
        subjects.setdefault(predicate, []).append(subject)
    return [
        f"{names[0]}{predicate}" if len(names) == 1 else f"each of {listed(names, 100)}{predicate}"
        for predicate, names in subjects.items()
    ]


def with_notes(error: InvalidInput, notes: list[str]) -> InvalidInput:
    """How a file was read often explains why a query on it failed."""
    if not notes:
        return error
    return InvalidInput(error.message, f"{error.hint} {clipped('; '.join(notes), 400)}.")


def _joined(notes: list[str]) -> str:
    """As many whole notes as fit, and how many more there are."""
    text = ""
    for count, note in enumerate(notes):
        longer = f"{text}; {clipped(note, 700)}".removeprefix("; ")
        if len(longer) > _NOTE_CHARS:
            return f"{text}; {counted(len(notes) - count, 'more note')}: ask for fewer columns or files, or preview it"
        text = longer
    return text
