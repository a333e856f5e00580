"""What the index holds for one version."""

from __future__ import annotations

import contextlib
import functools
import re
import unicodedata
from collections.abc import Iterator

import orjson
from tantivy import Document, Schema, SchemaBuilder

from workspace.errors import Corrupt, InvalidInput
from workspace.search.analysis import ANALYSER, indexable
from workspace.storage.base import Storage
from workspace.store import content, media
from workspace.store.content import Version
from workspace.store.model import Artifact
from workspace.views.text import as_text, without_colour

INDEXED_CHARS = 16 * 1024 * 1024
PASSAGE_CHARS = 32 * 1024

TOO_LONG = "only the first 16 million characters are searched"
DAMAGED = "the content cannot be read"
NOT_TEXT = "the content is not plain text"

_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')
_LAST_BREAK = re.compile(r".*[\s,;。，、]", re.DOTALL)
_WITHOUT_WORDS = ("image/", "audio/", "video/", "font/")


@functools.cache
def schema() -> Schema:
    builder = SchemaBuilder()
    builder.add_text_field("facts", tokenizer_name="raw", index_option="basic")
    builder.add_text_field("ref", stored=True, tokenizer_name="raw", index_option="basic")
    for field in ("title", "details", "body"):
        builder.add_text_field(field, tokenizer_name=ANALYSER)
    builder.add_bytes_field("stored", stored=True)
    return builder.build()


def fact(kind: str, value: str = "") -> str:
    """A term that documents are filtered or deleted by."""
    return f"{kind} {value}"


def documents(storage: Storage, version: Version) -> Iterator[Document]:
    """A document for each passage, so that a long output ranks by its best part and a snippet is quick to find.

    The first also has the manifest. One more says why the text is not all there, if it is not.
    """
    artifact = version.artifact
    facts = _facts(artifact)
    gaps: list[str] = []
    passages = _passages(storage, version, gaps)
    first = _document(artifact, facts, next(passages, ""))
    for title in (artifact.path, artifact.description, *artifact.tags):
        first.add_text("title", indexable(title))
    first.add_text("details", indexable(" ".join([artifact.agent, artifact.sha256, *leaves(artifact.metadata)])))
    yield first
    for passage in passages:
        yield _document(artifact, facts, passage)
    for gap in gaps:
        yield Document(ref=artifact.ref, facts=[*facts, fact("gap")], stored=gap.encode())


def leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield f"{name}:"
            yield from leaves(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner)
    else:
        yield value if isinstance(value, str) else orjson.dumps(value).decode()


def _facts(artifact: Artifact) -> list[str]:
    segments = artifact.path.split("/")
    return [
        fact("path", artifact.path),
        fact("agent", artifact.agent),
        fact("user", artifact.user_id or ""),
        *(fact("in", "/".join(segments[:end])) for end in range(1, len(segments) + 1)),
        *(fact("tag", tag) for tag in artifact.tags),
    ]


def _document(artifact: Artifact, facts: list[str], passage: str) -> Document:
    document = Document(ref=artifact.ref, facts=facts, body=indexable(passage))
    document.add_bytes("stored", passage.encode())
    return document


def _passages(storage: Storage, version: Version, gaps: list[str]) -> Iterator[str]:
    media_type = version.artifact.media_type
    escaped = "json" in media.essence(media_type)
    try:
        with content.stream(storage, version) as stream:
            text = as_text(stream, media_type, INDEXED_CHARS)
            if text is None:
                gaps.extend([] if media_type.startswith(_WITHOUT_WORDS) else [NOT_TEXT])
                return
            rest, room = "", INDEXED_CHARS
            while room > 0 and (piece := text.read(PASSAGE_CHARS)):
                escaped |= room == INDEXED_CHARS and piece.startswith(('{"', '[{"', '["', "{\n", "[\n"))
                room -= len(piece)
                cut = _LAST_BREAK.match(piece, len(piece) - 1000) if len(piece) == PASSAGE_CHARS else None
                end = cut.end() if cut and room > 0 else len(piece)
                yield _readable(rest + piece[:end], escaped)
                rest = piece[end:]
            if rest:
                yield _readable(rest, escaped)
            if text.read(1):
                gaps.append(TOO_LONG)
    except (Corrupt, InvalidInput, UnicodeError):
        gaps.append(DAMAGED)


def _readable(passage: str, escaped: bool) -> str:
    """The words as a reader sees them: in JSON, `caf\\u00e9` is café and `\\nnext` is not a word."""
    if escaped and "\\" in passage:
        passage = _ESCAPE.sub(_unescaped, passage)
    return unicodedata.normalize("NFC", without_colour(passage))


def _unescaped(escape: re.Match[str]) -> str:
    with contextlib.suppress(ValueError):
        return str(orjson.loads(f'"{escape[0]}"'))
    return " "
