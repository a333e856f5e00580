"""Overwriting changes in the log's own bytes. Every line keeps its length, so that offsets into it stay true."""

from __future__ import annotations

import bisect
import itertools
import re
import zlib

import orjson

from workspace.store.log import lines

BLANK = b'{"op":"blank"}'

_COMMIT = re.compile(rb'\{"crc":"[0-9a-f]{8}","id":"[0-9a-z]*","seq":([0-9]+),')
_CHANGES = b',"changes":['
_STRING_OR_BRACE = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[{}]')


def blanked(segment: bytes, numbers: list[int]) -> bytes:
    """The segment without the changes that have these sorted numbers."""
    rows = segment.split(b"\n")
    commits = []  # the row of each commit, and the number of its first change
    for index, row in enumerate(rows):
        if found := _COMMIT.match(row):
            commits.append((index, int(found[1])))
    commits.append((len(rows), 2**63))  # so that the last commit has one after it
    for (index, first), (_, following) in itertools.pairwise(commits):
        wanted = numbers[bisect.bisect_left(numbers, first) : bisect.bisect_left(numbers, following)]
        if wanted and lines.decode(rows[index]):  # a new checksum must not make a damaged line look sound
            rows[index] = _blanked_line(rows[index], {number - first for number in wanted})
    return b"\n".join(rows)


def is_blank(segment: bytes, numbers: list[int]) -> bool:
    """Whether each of these changes is in an intact line of the segment, and is blank."""
    remaining = set(numbers)
    for row in segment.split(b"\n"):
        found = _COMMIT.match(row)
        if not found:
            continue
        first = int(found[1])
        if first <= numbers[-1] and b'"blank"' in row and lines.decode(row):
            for seq, change in enumerate(orjson.loads(row)["changes"], first):
                if change["op"] == "blank":
                    remaining.discard(seq)
    return not remaining


def _blanked_line(line: bytes, indexes: set[int]) -> bytes:
    """A commit's line, with the changes at these indexes of its list overwritten, and a new checksum."""
    result = bytearray(line)
    index = depth = start = 0
    changes_at = line.index(_CHANGES) + len(_CHANGES)
    # Strings are matched only to skip the braces in them.
    for token in _STRING_OR_BRACE.finditer(line, changes_at, len(line) - 1):
        first_byte = line[token.start()]
        if first_byte == ord("{"):
            if depth == 0:
                start = token.start()
            depth += 1
        elif first_byte == ord("}"):
            depth -= 1
            if depth == 0:
                if index in indexes:
                    result[start : token.end()] = BLANK.ljust(token.end() - start)
                index += 1
    result[8:16] = b"%08x" % zlib.crc32(memoryview(result)[lines.PREFIX :])
    return bytes(result)
