"""Fetching runs of segments with few requests: several at once, and from packs where there are any."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from workspace.backends.base import Missing
from workspace.backends.bucket import Bucket
from workspace.store.log import packs, segments
from workspace.store.log.packs import Pack

AT_ONCE = 32
BATCH_BYTES = 16 * 1024 * 1024

_HEADER = re.compile(rb'^\{"crc":"[0-9a-f]{8}","id":"[0-9a-z]*","segment":([0-9]+),', re.MULTILINE)


class Segment(NamedTuple):
    number: int
    data: bytes


def fetch(bucket: Bucket, first: int, count: int) -> list[Segment]:
    """Segments from `first`, up to one that does not exist."""
    names = [segments.segment_name(number) for number in range(first, first + count)]
    found = []
    for number, data in enumerate(bucket.read_many(names), first):
        if data is None:
            break
        found.append(Segment(number, data))
    return found


def listed(bucket: Bucket, first: int, last: int | None = None) -> Iterator[list[Segment]]:
    """Every segment from `first` that a listing shows, in batches. A gap is damage."""
    count = size = 0  # of the batch that begins at `first`
    for number, length in segments.sizes(bucket, first):
        if number != first + count:
            yield _fetch_all(bucket, first, count)
            # A listing is no snapshot: it may show a segment, and not the one that was made just before it.
            for skipped in range(first + count, number):
                yield _fetch_all(bucket, skipped, 1)
            first, count, size = number, 0, 0
        if count == AT_ONCE or (count and size + length > BATCH_BYTES):
            yield _fetch_all(bucket, first, count)
            first, count, size = number, 0, 0
        count += 1
        size += length
        if number == last:
            break
    yield _fetch_all(bucket, first, count)


def unpacked(bucket: Bucket, pack: Pack) -> Iterator[list[Segment]]:
    """The segments of a pack, in batches. They end early if the pack has gone."""
    rest = b""
    for offset in range(0, pack.size, BATCH_BYTES):
        try:
            data = rest + bucket.read(pack.name, offset, BATCH_BYTES)
        except Missing:
            return
        starts = [(found.start(), int(found[1])) for found in _HEADER.finditer(data)]
        if offset + BATCH_BYTES >= pack.size:
            starts.append((len(data), 0))  # the end of the pack ends its last segment
        yield [Segment(number, data[start:end]) for (start, number), (end, _) in itertools.pairwise(starts)]
        # The last segment that began may go on in the next read.
        rest = data[starts[-1][0] :] if starts else data


def fetch_range(bucket: Bucket, known: list[Pack], first: int, last: int) -> Iterator[list[Segment]]:
    """The segments from `first` to `last`, by the cheapest way."""
    for pack in packs.worthwhile(known, first, last):
        if pack.first > first:
            yield from listed(bucket, first, pack.first - 1)
            first = pack.first
        for batch in unpacked(bucket, pack):
            batch = [segment for segment in batch if segment.number >= first]
            if [segment.number for segment in batch] != list(range(first, first + len(batch))):
                break  # the pack is damaged, and the log has the rest
            yield batch
            first += len(batch)
    if first <= last:
        yield from listed(bucket, first, last)


def _fetch_all(bucket: Bucket, first: int, count: int) -> list[Segment]:
    """Like `fetch`, for segments that must exist."""
    found = fetch(bucket, first, count)
    if len(found) < count:
        raise segments.damage(bucket, segments.segment_name(first + len(found)), "is missing")
    return found
