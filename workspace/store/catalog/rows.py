"""Values in the catalog: JSON behind a checksum, since SQLite does not notice damage inside a value."""

from __future__ import annotations

import zlib
from typing import Any

import orjson

from workspace.backends.database import Damaged


class Heads(dict[str, bytes]):
    """The rows of some paths' latest versions, up to a few megabytes."""

    _bytes = 0

    def note(self, path: str, packed: bytes) -> None:
        self._bytes += len(packed)
        if self._bytes > 8_000_000:
            self.clear()
            self._bytes = len(packed)
        self[path] = packed


def pack(value: object) -> bytes:
    body = orjson.dumps(value)
    return zlib.crc32(body).to_bytes(4) + body


def unpack(packed: object) -> Any:
    if not isinstance(packed, bytes) or zlib.crc32(body := packed[4:]).to_bytes(4) != packed[:4] or not body:
        raise Damaged("a row fails its checksum")
    return orjson.loads(body)
