"""Content: inline in its commit if it is small, in blobs with a checksum for each block, or a base plus a change."""

from __future__ import annotations

import binascii
import contextlib
import zlib
from typing import Any, NamedTuple

from workspace.store.content.text_offsets import TextOffsets
from workspace.store.model import Artifact

INLINE_BYTES = 8 * 1024
BLOCK_BYTES = 1024 * 1024
USUAL_MODE = 0o666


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


Piece = bytes | Span | list[Blob]
"""Some bytes, and the one way to get them: in memory, in the log or in blobs."""

APPEND = "append"
DELTA = "zstd"


class Based(NamedTuple):
    """Content that is another version's, the base's, with a change."""

    base: str
    how: str
    """`APPEND`: the piece follows the base's bytes. `DELTA`: it is a zstd frame whose dictionary they are."""
    piece: Piece
    size: int
    """The piece's."""
    crc32: str
    """The piece's, if it is inline."""
    appends: int
    """How many appends have led here since the last delta or whole copy."""
    edits: int
    """How many deltas have led here since the last whole copy."""

    @classmethod
    def on(cls, base: Version, how: str, piece: Content, appends: int, edits: int) -> Based:
        assert not isinstance(piece.source, Based)
        crc32 = checksum(piece.source) if isinstance(piece.source, bytes) else ""
        return cls(base.artifact.ref, how, piece.source, piece.size, crc32, appends, edits)

    @classmethod
    def appended(cls, base: Version, piece: Content) -> Based:
        return cls.on(base, APPEND, piece, base.content.appends + 1, base.content.edits)


class Content(NamedTuple):
    """All the bytes of a version."""

    size: int
    sha256: str
    source: Piece | Based
    twin: list[Blob] | None = None
    """Blobs with the same bytes that were stored already, to be named instead if they still are."""

    @property
    def piece(self) -> Piece:
        """What is stored for this version itself."""
        return self.source.piece if isinstance(self.source, Based) else self.source

    @property
    def piece_at(self) -> int:
        """Where that begins in the content, if it is a part of it and not a delta."""
        source = self.source
        return self.size - source.size if isinstance(source, Based) and source.how == APPEND else 0

    @property
    def blobs(self) -> list[Blob]:
        """Those of the piece."""
        piece = self.piece
        return piece if isinstance(piece, list) else []

    @property
    def base(self) -> str | None:
        return self.source.base if isinstance(self.source, Based) else None

    @property
    def is_delta(self) -> bool:
        return isinstance(self.source, Based) and self.source.how == DELTA

    @property
    def appends(self) -> int:
        return self.source.appends if isinstance(self.source, Based) else 0

    @property
    def edits(self) -> int:
        return self.source.edits if isinstance(self.source, Based) else 0

    def with_piece(self, piece: Piece) -> Content:
        """The same content, with its piece taken from elsewhere."""
        source = self.source._replace(piece=piece) if isinstance(self.source, Based) else piece
        return Content(self.size, self.sha256, source)


class Version(NamedTuple):
    """One version of a file: what callers see of it, where its bytes are, and the `cause` of its `put`."""

    artifact: Artifact
    content: Content
    cause: str | None = None
    mode: int = USUAL_MODE
    """The widest permissions that its plain file may have."""


def checksum(data: bytes | memoryview) -> str:
    return f"{zlib.crc32(data):08x}"


def as_fields(piece: Piece) -> dict[str, Any]:
    """The member of a `put` or `rebase` change that holds or names the piece."""
    assert not isinstance(piece, Span)  # inline bytes are repeated, so that no change depends on another's line
    if isinstance(piece, list):
        return {"blobs": [blob.fields() for blob in piece]}
    if b"\0" not in piece:
        with contextlib.suppress(UnicodeDecodeError):
            return {"text": piece.decode()}
    return {"base64": binascii.b2a_base64(piece, newline=False).decode()}


def base_fields(content: Content) -> dict[str, Any] | None:
    """The member `base` of such a change."""
    source = content.source
    if not isinstance(source, Based):
        return None
    optional = {"crc32": source.crc32, "appends": source.appends, "edits": source.edits}
    fields = {"ref": source.base, "how": source.how, "size": source.size}
    return {**fields, **{name: value for name, value in optional.items() if value}}


def source_of(piece: Piece, base: dict[str, Any] | None) -> Piece | Based:
    """The reverse of those two."""
    if base is None:
        return piece
    return Based(
        base["ref"],
        base["how"],
        piece,
        base["size"],
        base.get("crc32", ""),
        base.get("appends", 0),
        base.get("edits", 0),
    )


def inline(put: dict[str, Any]) -> bytes:
    """The content that is inline in a `put` or `rebase` change."""
    if "base64" in put:
        return binascii.a2b_base64(put["base64"])
    return str(put["text"]).encode()
