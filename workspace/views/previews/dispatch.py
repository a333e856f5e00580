"""Choosing the preview for a format, and holding it to its budget."""

from __future__ import annotations

from workspace.errors import InvalidInput
from workspace.views import known
from workspace.views.excerpt import Excerpt, clipped, heading, size_in_words
from workspace.views.previews.common import Preview
from workspace.views.source import Source

ADVICE_CHARS = 100


def preview(source: Source, max_chars: int) -> Excerpt:
    """`max_chars` covers the heading and the note too, unless it is so small that they would fill it."""
    overhead = len(heading(source.artifact)) + ADVICE_CHARS + 4  # two newlines, and the note's brackets
    budget = max_chars - overhead if max_chars >= 2 * overhead else max_chars
    try:
        found: Preview = known.function("previews", source.known.preview)(source, budget)
    except InvalidInput as error:
        # A file that cannot be parsed still gets a preview, unless the caller's own options may be at fault.
        if any(option is not None for option in source.options):
            raise
        summary = f"{source.media_type}, {size_in_words(source.artifact.size)}"
        found = Preview(f"{summary}\n{error}", "its bytes are stored exactly")
    text = clipped(found.text.encode(errors="replace").decode(), budget)  # JSON can hold lone surrogates
    advice = found.advice
    if not advice and len(found.text) > budget:
        advice = "read it for the rest"
    return Excerpt(text, bool(advice), None, source.artifact, clipped(advice, ADVICE_CHARS))
