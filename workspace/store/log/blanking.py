"""Overwriting changes in the log's own bytes. Every line keeps its length, so that offsets into it stay true."""

from __future__ import annotations

import bisect
import itertools
import re
import zlib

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
        # A new checksum must not make a damaged line look sound.
        if wanted and _CHANGES in rows[index] and lines.is_intact(rows[index]):
            rows[index] = _blanked_line(rows[index], {number - first for number in wanted})
    return b"\n".join(rows)


def is_blank(segment: bytes, numbers: list[int]) -> bool:
    """Whether each of these sorted changes is in an intact line of the segment, and is blank or skipped."""
    remaining = set(numbers)
    for row in segment.split(b"\n"):
        fields = lines.decode(row) if has_blanks(row) else None
        if not fields or "seq" not in fields:
            continue
        first = fields["seq"]
        end = first + fields.get("skipped", 0)
        remaining.difference_update(numbers[bisect.bisect_left(numbers, first) : bisect.bisect_left(numbers, end)])
        for seq, change in enumerate(fields.get("changes", ()), first):
            if change["op"] == "blank":
                remaining.discard(seq)
    return not remaining


def has_blanks(data: bytes) -> bool:
    """False if nothing was removed from these lines."""
    return BLANK in data or b',"skipped":' in data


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
