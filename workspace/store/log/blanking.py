"""Overwriting changes in the log's own bytes. Every line keeps its length, so that offsets into it stay true."""

from __future__ import annotations

import bisect
import re
import zlib

import orjson

from workspace.store.log import lines

BLANK = b'{"op":"blank"}'

_COMMIT = re.compile(rb'\{"crc":"[0-9a-f]{8}","id":"[0-9a-z]*","seq":([0-9]+),')
_CHANGES = b',"changes":['
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[{}]')


def blanked(segment: bytes, numbers: list[int]) -> bytes:
    """The segment without the changes that have these sorted numbers."""
    rows = segment.split(b"\n")
    commits = [(index, int(found[1])) for index, row in enumerate(rows) if (found := _COMMIT.match(row))]
    for (index, first), (_, following) in zip(commits, [*commits[1:], (0, 2**63)], strict=False):
        wanted = numbers[bisect.bisect_left(numbers, first) : bisect.bisect_left(numbers, following)]
        if wanted and lines.decode(rows[index]):  # a new checksum must not make a damaged line look sound
            rows[index] = _blanked_line(rows[index], {number - first for number in wanted})
    return b"\n".join(rows)


def is_blank(segment: bytes, numbers: list[int]) -> bool:
    """Whether each of these changes is in an intact line of the segment, and is blank."""
    left = set(numbers)
    for row in segment.split(b"\n"):
        if (found := _COMMIT.match(row)) and int(found[1]) <= numbers[-1] and (b'"blank"' in row) and lines.decode(row):
            changes = enumerate(orjson.loads(row)["changes"], int(found[1]))
            left.difference_update(seq for seq, change in changes if change["op"] == "blank")
    return not left


def _blanked_line(line: bytes, places: set[int]) -> bytes:
    result = bytearray(line)
    place = depth = start = 0
    for token in _TOKEN.finditer(line, line.index(_CHANGES) + len(_CHANGES), len(line) - 1):
        if line[token.start()] == ord("{"):
            start, depth = start if depth else token.start(), depth + 1
        elif line[token.start()] == ord("}") and not (depth := depth - 1):
            if place in places:
                result[start : token.end()] = BLANK.ljust(token.end() - start)
            place += 1
    result[8:16] = b"%08x" % zlib.crc32(memoryview(result)[lines.PREFIX :])
    return bytes(result)
