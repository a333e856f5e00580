"""A first look at an artifact."""

from __future__ import annotations

from workspace.storage.base import Storage
from workspace.store import content, media
from workspace.store.content import Version
from workspace.views.excerpt import Excerpt, size_in_words
from workspace.views.text import as_text, without_colour

_TAIL_BYTES = 4096


def preview(storage: Storage, version: Version, max_chars: int) -> Excerpt:
    """The type and size, then the text's beginning and end."""
    artifact = version.artifact
    summary = f"{media.essence(artifact.media_type)}, {size_in_words(artifact.size)}"
    room = max(0, max_chars - len(summary) - 4)
    with content.stream(storage, version) as stream:
        text = as_text(stream, artifact.media_type)
        if text is None:
            return Excerpt(summary[:max_chars], True, None, artifact)
        head = text.read(room + 1)
        if len(head) <= room:
            return Excerpt(f"{summary}\n{without_colour(head)}"[:max_chars], False, None, artifact)
        stream.seek(max(0, artifact.size - _TAIL_BYTES) // 4 * 4)
        tail = without_colour(stream.read().decode(text.encoding, "replace"))
    body = f"{without_colour(head)[: room - room // 3]}\n…\n{tail[len(tail) - room // 3 :]}"
    return Excerpt(f"{summary}\n{body}"[:max_chars], True, None, artifact, "the middle is left out; get it to see all")
