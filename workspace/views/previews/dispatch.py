"""Choosing the preview for a format, and holding it to its budget."""

from __future__ import annotations

from collections.abc import Callable

from workspace.errors import InvalidInput
from workspace.views.excerpt import Excerpt, clipped, heading, size_in_words
from workspace.views.previews import binary, documents, json, plain, tables
from workspace.views.previews.glance import Glance
from workspace.views.source import Source

ADVICE_CHARS = 100

_BY_FORMAT: dict[str, Callable[[Source, int], Glance]] = {
    **dict.fromkeys(("json", "jsonl"), json.glance),
    **dict.fromkeys(("markdown", "html", "pdf", "docx"), documents.glance),
    **dict.fromkeys(("image", "binary"), binary.glance),
    "csv": tables.delimited,
    "xlsx": tables.sheets,
    "parquet": tables.parquet,
    "text": plain.glance,
}


def preview(source: Source, max_chars: int) -> Excerpt:
    """`max_chars` covers the heading and the note too, unless it is so small that they would fill it."""
    frame = len(heading(source.artifact)) + ADVICE_CHARS + 4
    room = max_chars - frame if max_chars >= 2 * frame else max_chars
    try:
        found = _BY_FORMAT[source.format](source, room)
    except InvalidInput as error:
        if any(option is not None for option in source.options):
            raise
        described = f"{source.media_type}, {size_in_words(source.artifact.size)}"
        found = Glance(f"{described}\n{error}", "its bytes are stored exactly")
    text = clipped(found.text.encode(errors="replace").decode(), room)
    advice = found.advice or ("read it for the rest" if len(found.text) > room else "")
    return Excerpt(text, bool(advice), None, source.artifact, clipped(advice, ADVICE_CHARS))
