"""Finding that new content is its path's last version with a change, so that only the change need be stored."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from workspace.store.content import deltas
from workspace.store.content.model import BLOCK_BYTES, DELTA, Based, Content, Version
from workspace.store.content.pieces import in_blocks
from workspace.store.content.store import ContentStore

Chunks = Iterable[bytes | memoryview]
Upload = Callable[[Chunks], Content]

SMALLEST_BASE = 2048
"""Below this, naming a base saves too little to pay for reading it."""

RADIX = 16
"""Chains are kept short by counting: the base of number 0x3A7 is 0x3A0, whose base is 0x300, whose base is 0."""

_MOST_EDITS = RADIX**3  # so that no read applies more than three deltas
_PROBES = 6
_PROBE_BYTES = 48


def as_change(content: ContentStore, head: Version, chunks: Chunks, upload: Upload) -> Content | None:
    """The content of `chunks`, which is read several times, as a change. `None` if it is better stored whole.

    The base is always read, so that writing a file again mends a damaged one. That raises `Corrupt`.
    """
    start = bytes(next(in_blocks(chunks), b""))
    if len(start) < SMALLEST_BASE:
        return None
    with content.stream(head) as old:
        old_start = old.read(BLOCK_BYTES)
        if start.startswith(old_start) and (grown := _as_growth(content, head, old, chunks, upload)):
            return grown
    if head.content.size > deltas.LARGEST or not _resembles(old_start, start):
        return None
    new = _whole_if_small(chunks)
    base = _base_for_edit(content, head)
    if new is None or base is None:
        return None
    delta = deltas.make(content.read(base), new)
    # A delta against an earlier base repeats the edits since. After a large one it is cheaper to begin anew.
    if len(delta) > len(new) // (2 if base is head else 8):
        return None
    sha256 = hashlib.sha256(new).hexdigest()
    return Content(len(new), sha256, Based.on(base, DELTA, upload([delta]), 0, head.content.edits + 1))


def span_of(count: int) -> int:
    """How many steps the change with this number covers: the highest power of `RADIX` that divides it."""
    span = 1
    while count % (span * RADIX) == 0:
        span *= RADIX
    return span


def _as_growth(content: ContentStore, head: Version, old: BinaryIO, chunks: Chunks, upload: Upload) -> Content | None:
    """Compares the two in bounded memory, and uploads only what follows the old bytes."""
    if isinstance(chunks, list) and not _has_last_block(chunks, old, head.content.size):
        return None
    old.seek(0)
    digest = hashlib.sha256()
    blocks = in_blocks(chunks)
    rest: bytes | memoryview = b""
    unmatched = head.content.size
    while unmatched:
        block = next(blocks, b"")
        shared, rest = block[:unmatched], block[unmatched:]
        if not shared or old.read(len(shared)) != bytes(shared):
            return None
        digest.update(shared)
        unmatched -= len(shared)

    def added() -> Iterator[bytes | memoryview]:
        for chunk in itertools.chain([rest], blocks):
            digest.update(chunk)
            yield chunk

    piece = upload(added())
    content.pieces.hashes.remember(digest.hexdigest(), digest)
    if piece.size == 0 and head.content.blobs:
        return head.content
    return Content(head.content.size + piece.size, digest.hexdigest(), Based.appended(head, piece))


def _has_last_block(chunks: Chunks, old: BinaryIO, old_size: int) -> bool:
    """Most edits shift or change the old end. For bytes in memory, a look there spares reading all before it."""
    number = (old_size - 1) // BLOCK_BYTES
    if number == 0:
        return True
    old.seek(number * BLOCK_BYTES)
    return bytes(next(itertools.islice(in_blocks(chunks), number, None), b"")).startswith(old.read())


def _resembles(old: bytes, new: bytes) -> bool:
    """Whether one of a few samples of the new bytes is among the old ones. This spares unrelated content a delta."""
    step = (len(new) - _PROBE_BYTES) // _PROBES
    return any(new[at : at + _PROBE_BYTES] in old for at in range(step // 2, step * _PROBES, step))


def _whole_if_small(chunks: Chunks) -> bytes | None:
    parts = []
    size = 0
    for chunk in chunks:
        size += len(chunk)
        if size > deltas.LARGEST:
            return None
        parts.append(bytes(chunk))
    return b"".join(parts)


def _base_for_edit(content: ContentStore, head: Version) -> Version | None:
    number = head.content.edits + 1
    if number >= _MOST_EDITS:
        return None
    span = span_of(number) * RADIX
    base: Version | None = head
    while base and base.content.base and base.content.edits > number - number % span:
        base = content.locator.by_ref(base.content.base)
    return base
