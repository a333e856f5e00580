"""Content: inline in its commit if it is small, or in blobs with a checksum for each block."""

from __future__ import annotations

import binascii
import contextlib
from typing import Any, NamedTuple

from workspace.store.content.text_offsets import TextOffsets
from workspace.store.model import Artifact

INLINE_BYTES = 8 * 1024
BLOCK_BYTES = 1024 * 1024


class Blob(NamedTuple):
    """The object `blobs/<key>`, as a commit describes it."""

    key: str
    size: int
    crc32: str
    """Eight hexadecimal digits for each block."""
    text_offsets: TextOffsets | None = None

    @property
    def blocks(self) -> int:
        return len(self.crc32) // 8

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Blob:
        text_offsets = None
        if "chars" in fields:
            text_offsets = TextOffsets(fields["ascii"], fields["chars"], fields["lines"])
        return cls(fields["key"], fields["size"], fields["crc32"], text_offsets)

    def fields(self) -> dict[str, Any]:
        fields = {"key": self.key, "size": self.size, "crc32": self.crc32}
        if self.text_offsets:
            fields.update(self.text_offsets._asdict())
        return fields


class Span(NamedTuple):
    """Where in the log inline content stands."""

    segment: int
    offset: int
    length: int
    base64: bool


class Content(NamedTuple):
    """Some bytes, and the one way to get them: in memory, in the log or in blobs."""

    size: int
    sha256: str
    source: bytes | Span | list[Blob]
    twin: list[Blob] | None = None
    """Blobs with the same bytes that were stored already, to be named instead if they still are."""


class Version(NamedTuple):
    """One version of a file: what callers see of it, where its bytes are, and the `cause` of its `put`."""

    artifact: Artifact
    content: Content
    cause: str | None = None


def as_fields(source: bytes | list[Blob]) -> dict[str, Any]:
    """The member of a `put` change that holds or names the content."""
    if isinstance(source, list):
        return {"blobs": [blob.fields() for blob in source]}
    if b"\0" not in source:
        with contextlib.suppress(UnicodeDecodeError):
            return {"text": source.decode()}
    return {"base64": binascii.b2a_base64(source, newline=False).decode()}


def inline(put: dict[str, Any]) -> bytes:
    """The content that is inline in a `put` change."""
    if "base64" in put:
        return binascii.a2b_base64(put["base64"])
    return str(put["text"]).encode()
