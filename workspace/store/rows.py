"""Values in the catalog: JSON behind a checksum, since SQLite does not notice damage inside a value."""

from __future__ import annotations

import zlib
from typing import Any

import orjson

from workspace.storage.database import Damaged


def pack(value: object) -> bytes:
    body = orjson.dumps(value)
    return zlib.crc32(body).to_bytes(4) + body


def unpack(packed: object) -> Any:
    if not isinstance(packed, bytes) or zlib.crc32(body := packed[4:]).to_bytes(4) != packed[:4] or not body:
        raise Damaged("a row fails its checksum")
    return orjson.loads(body)
