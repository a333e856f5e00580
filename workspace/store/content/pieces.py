"""Writing and reading the pieces that content is made of: bytes in the log, and blobs."""

from __future__ import annotations

import binascii
import contextlib
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import orjson

from workspace.backends.base import Missing, Storage
from workspace.errors import WorkspaceError
from workspace.store.content.cache import ContentCache
from workspace.store.content.hashes import HashStates
from workspace.store.content.model import BLOCK_BYTES, INLINE_BYTES, Based, Blob, Content, Span, Version, checksum
from workspace.store.content.text_offsets import TextCounter
from workspace.store.ids import token
from workspace.store.log import lines
from workspace.store.log.segments import segment_name

if TYPE_CHECKING:
    from workspace.backends.pools import Pool

_REMOTE_BLOCKS_PER_READ = 16


class Unreadable(Exception):
    """A piece is not as it should be. The argument ends the sentence "The content ..."."""


class Pieces:
    """Owns the blobs, and reads inline bytes from the log. It knows nothing of bases or of the catalog.

    In a bucket, blocks are fetched several at a time and kept in `cache`.
    """

    def __init__(self, storage: Storage, cache: ContentCache | None, hashes: HashStates) -> None:
        self.storage = storage
        self.cache = cache
        self.hashes = hashes
        self.blocks_per_read = 1 if storage.file("blobs") else _REMOTE_BLOCKS_PER_READ

    def upload(self, chunks: Iterable[bytes | memoryview], writer: Callable[[], str]) -> Content:
        """Take in a stream. A blob is not yet durable. Its key begins with a name by which `gc` knows its writer."""
        source = iter(chunks)
        size = 0
        head: list[bytes] = []
        for chunk in source:
            size += len(chunk)
            if size > INLINE_BYTES:
                return self.upload_blob(itertools.chain(head, [chunk], source), writer)
            head.append(bytes(chunk))  # a copy, since the source may fill the same buffer again
        data = b"".join(head)
        return Content(size, hashlib.sha256(data).hexdigest(), data)

    def remove(self, blobs: list[Blob]) -> None:
        """Delete blobs that no commit names. One that stays is only wasted space."""
        for blob in blobs:
            with contextlib.suppress(WorkspaceError):
                self.storage.delete(f"blobs/{blob.key}")
        if self.cache and blobs:
            self.cache.drop({blob.key for blob in blobs})

    def inline(self, version: Version, span: Span, on_moved: Callable[[int, bytes], None]) -> bytes:
        """A version's inline piece, checked. `on_moved` gets a segment in which it was no longer at `span`."""
        ref = version.artifact.ref
        if self.cache:
            cached = self.cache.get(ref)
            if cached is not None and _is_piece_of(version.content, cached):
                return cached
        name = segment_name(span.segment)
        data = _unquoted(self._fetch(name, span.offset, span.length), span.base64)
        if data is None or not _is_piece_of(version.content, data):
            segment = self._fetch(name, 0, None)  # `gc` may have compacted it
            data = _find_inline(version, span, segment)
            on_moved(span.segment, segment)
        if self.cache:
            self.cache.add(ref, data)
        return data

    def unchecked(self, blobs: list[Blob]) -> bytes:
        """All the bytes of some blobs, for a caller who checks the hash of what is made of them."""
        if self.blocks_per_read == 1:
            return b"".join([self._fetch(f"blobs/{blob.key}", 0, blob.size) for blob in blobs])
        found: list[bytes] = []
        for blob in blobs:
            first = len(found)
            while len(found) - first < blob.blocks:
                found += self.blocks(blob, len(found) - first, self.blocks_per_read)
        return b"".join(found)

    def blocks(self, blob: Blob, first: int, most: int) -> list[bytes]:
        """The block numbered `first`, and those after it that came with it and are intact, up to `most` in all."""
        if self.cache:
            cached = self.cache.get(f"{blob.key}.{first}")
            if cached and _is_intact(blob, first, cached):
                return [cached]
        offset = first * BLOCK_BYTES
        data = self._fetch(f"blobs/{blob.key}", offset, min(most * BLOCK_BYTES, blob.size - offset))
        found = []
        for index, start in enumerate(range(0, len(data), BLOCK_BYTES), first):
            block = data[start : start + BLOCK_BYTES]
            if not _is_intact(blob, index, block):
                break
            found.append(block)
            self._cache_block(blob.key, index, block)
        if not found:
            raise Unreadable(f"is damaged in the block at byte {offset}")
        return found

    def _cache_block(self, key: str, index: int, block: bytes | memoryview) -> None:
        # Of a huge blob only the start is kept, or one pass over it would push out everything else.
        if self.cache and index * BLOCK_BYTES < self.cache.limit / 2:
            self.cache.add(f"{key}.{index}", block)

    def _fetch(self, name: str, offset: int, length: int | None) -> bytes:
        try:
            return self.storage.read(name, offset, length)
        except Missing:
            raise Unreadable("is missing") from None

    def upload_blob(self, chunks: Iterable[bytes | memoryview], writer: Callable[[], str]) -> Content:
        key = writer() + token(16)
        digest = hashlib.sha256()
        size = 0
        checksums: list[str] = []
        counter = TextCounter()

        def hash_block(block: bytes | memoryview) -> None:
            digest.update(block)
            checksums.append(checksum(block))

        def hashed_blocks() -> Iterator[bytes | memoryview]:
            """A full block is hashed in another thread while this one writes it."""
            nonlocal size
            with contextlib.ExitStack() as stack:
                pool = None
                for block in in_blocks(chunks):
                    self._cache_block(key, len(checksums), block)
                    hashing = None
                    if len(block) == BLOCK_BYTES:
                        if pool is None:
                            pool = stack.enter_context(one_thread())
                        hashing = pool.submit(hash_block, block)
                    counter.add(block)
                    size += len(block)
                    yield block
                    # Finish with this block now: the source may fill the same buffer with the next.
                    if hashing:
                        hashing.result()
                    else:
                        hash_block(block)

        try:
            self.storage.upload(f"blobs/{key}", hashed_blocks())
        except BaseException:
            self.remove([Blob(key, size, "")])
            raise
        self.hashes.remember(digest.hexdigest(), digest)
        return Content(size, digest.hexdigest(), [Blob(key, size, "".join(checksums), counter.result())])


def one_thread() -> Pool:
    from workspace.backends.pools import Pool

    return Pool(1)


def _unquoted(quoted: bytes, is_base64: bool) -> bytes | None:
    try:
        text = orjson.loads(quoted)
        data: bytes = binascii.a2b_base64(text) if is_base64 else text.encode()
    except (ValueError, TypeError, AttributeError):
        return None
    return data


def _is_piece_of(content: Content, data: bytes) -> bool:
    if isinstance(content.source, Based):
        return len(data) == content.source.size and checksum(data) == content.source.crc32
    return hashlib.sha256(data).hexdigest() == content.sha256


def _find_inline(version: Version, span: Span, segment: bytes) -> bytes:
    for start in lines.inline_starts(segment, version.artifact.ref):
        data = _unquoted(segment[start : start + span.length], span.base64)
        if data is not None and _is_piece_of(version.content, data):
            return data
    raise Unreadable("is damaged")


def _is_intact(blob: Blob, index: int, block: bytes) -> bool:
    whole = len(block) == min(BLOCK_BYTES, blob.size - index * BLOCK_BYTES)
    return whole and checksum(block) == blob.crc32[index * 8 : index * 8 + 8]


def in_blocks(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    """The same bytes in whole blocks, of which the last may be short."""
    pending = bytearray()
    for chunk in chunks:
        view = memoryview(chunk)
        while len(pending) + len(view) >= BLOCK_BYTES:
            taken = BLOCK_BYTES - len(pending)
            if pending:
                yield bytes(pending) + view[:taken]
            else:
                yield view[:taken]  # not copied
            pending.clear()
            view = view[taken:]
        pending += view
    if pending:
        yield bytes(pending)
