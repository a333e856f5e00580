"""Values in the catalog: JSON behind a checksum, since SQLite does not notice damage inside a value."""

from __future__ import annotations

import sqlite3
import zlib
from typing import Any

import orjson

from workspace.backends.database import Damaged
from workspace.store.content.model import USUAL_MODE, Blob, Content, Span, Version, source_of
from workspace.store.model import Artifact, artifact_of


class HeadCache(dict[str, bytes]):
    """The rows of some paths' latest versions, up to a few megabytes."""

    _bytes = 0

    def remember(self, path: str, packed: bytes) -> None:
        self._bytes += len(packed)
        if self._bytes > 8_000_000:
            self.clear()
            self._bytes = len(packed)
        self[path] = packed


def pack(value: object) -> bytes:
    body = orjson.dumps(value)
    return zlib.crc32(body).to_bytes(4) + body


def unpack(packed: bytes) -> Any:
    body = packed[4:] if isinstance(packed, bytes) else b""
    if not body or not packed.startswith(zlib.crc32(body).to_bytes(4)):
        raise Damaged("a row fails its checksum")
    return orjson.loads(body)


def manifest(packed: bytes) -> Artifact:
    put = unpack(packed)
    return artifact_of(put, put["seq"], put["agent"], put["time"])


def version_of(packed: bytes) -> Version:
    put = unpack(packed)
    piece = Span(*put["span"]) if "span" in put else [Blob.from_fields(blob) for blob in put["blobs"]]
    return Version(
        artifact_of(put, put["seq"], put["agent"], put["time"]),
        Content(put["size"], put["sha256"], source_of(piece, put.get("base"))),
        put.get("cause"),
        int(put["mode"], 8) & 0o777 if "mode" in put else USUAL_MODE,
    )


def one_version(db: sqlite3.Connection, query: str, values: Any) -> Version | None:
    rows = db.execute(query, values).fetchall()
    return version_of(rows[0][0]) if rows else None


def versions_where(db: sqlite3.Connection, condition: str, values: Any) -> list[Version]:
    """Oldest first."""
    rows = db.execute(f"SELECT packed FROM changes WHERE +version IS NOT NULL AND {condition}", values)
    return sorted((version_of(packed) for (packed,) in rows), key=lambda version: version.artifact.seq)
