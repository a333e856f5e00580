"""The lines of the log: JSON objects that begin with their own checksum."""

from __future__ import annotations

import re
import zlib
from typing import Any

import orjson

PREFIX = len(b'{"crc":"00000000",')
_MARK = re.compile(rb'\{"crc":"[0-9a-f]{8}","(?:synced|sealed)":[0-9]+\}(?=\n)')


def encode(fields: dict[str, Any]) -> bytes:
    """A line with these fields after its checksum, and with its newline."""
    body = orjson.dumps(fields)[1:]
    return b'{"crc":"%08x",%b\n' % (zlib.crc32(body), body)


def is_intact(line: bytes) -> bool:
    return line[:PREFIX] == b'{"crc":"%08x",' % zlib.crc32(memoryview(line)[PREFIX:])


def decode(line: bytes) -> dict[str, Any] | None:
    """The fields of a line without its newline, or `None` if it is damaged."""
    if not is_intact(line):
        return None
    try:
        fields: dict[str, Any] = orjson.loads(line)
    except ValueError:
        return None
    return fields


def highest_mark(damaged: bytes) -> int:
    """The last change that an intact mark among damaged bytes declares to be synced, or 0."""
    highest = 0
    for found in _MARK.finditer(damaged):
        if mark := decode(found[0]):
            highest = max(highest, mark.get("synced") or mark.get("sealed") or 0)
    return highest


def inline_span(line: bytes, op: str, ref: str, start: int) -> tuple[int, int]:
    """Where in a commit's line the JSON string with this change's inline content stands.

    The content follows its `ref` and precedes its `path`. Nothing earlier in the line can imitate the random
    reference, and inside a JSON string every quote follows a backslash.
    """
    anchor = b'{"op":"%b","ref":"%b","' % (op.encode(), ref.encode())
    begin = line.index(b":", line.index(anchor, start) + len(anchor)) + 1
    return begin, line.index(b',"path":', begin)


def inline_starts(segment: bytes, ref: str) -> list[int]:
    """Where in a segment the JSON strings begin that may be a version's inline content."""
    return [found.end() for found in re.finditer(rb'"ref":"%b","(?:text|base64)":' % ref.encode(), segment)]
