"""Putting content into storage and getting it back, with every byte checked."""

from __future__ import annotations

import binascii
import contextlib
import hashlib
import io
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import orjson

from workspace.backends.base import Missing, Storage
from workspace.errors import Corrupt, WorkspaceError
from workspace.store.content.cache import ContentCache
from workspace.store.content.model import BLOCK_BYTES, INLINE_BYTES, Blob, Content, Span, Version
from workspace.store.content.text_offsets import TextCounter
from workspace.store.ids import token
from workspace.store.log.segments import segment_name
from workspace.store.model import Artifact

if TYPE_CHECKING:
    from workspace.backends.pools import Pool

_REMOTE_BLOCKS_PER_READ = 16


class ContentStore:
    """Owns the bytes of versions: writes blobs, and reads and checks content wherever it is.

    In a bucket, blocks are fetched several at a time and kept in `cache`. `why_gone` is asked about a reference whose
    content is missing or wrong, and returns the error to raise if that is due to an erasure and not to damage.
    """

    def __init__(
        self, storage: Storage, why_gone: Callable[[str], WorkspaceError | None], cache: ContentCache | None = None
    ) -> None:
        self._why_gone = why_gone
        self.storage = storage
        self.cache = cache
        self.blocks_per_read = 1 if storage.file("blobs") else _REMOTE_BLOCKS_PER_READ
        self._last_inline = ("", b"")  # the SHA-256 and the bytes of the last small upload

    @property
    def cache_directory(self) -> str:
        return f"{self.storage.local}/cache"

    def file_of(self, version: Version) -> str | None:
        blobs = version.content.source
        if isinstance(blobs, list) and len(blobs) == 1:
            return self.storage.file(f"blobs/{blobs[0].key}")
        return None

    def within_commit(self) -> ContentStore:
        """For use while a commit is being built, when the catalog cannot be asked why content is gone."""
        return ContentStore(self.storage, lambda _: None, self.cache)

    def uncached(self) -> ContentStore:
        """For reading what the storage itself has."""
        return ContentStore(self.storage, self._why_gone)

    def upload(self, chunks: Iterable[bytes | memoryview], writer: Callable[[], str]) -> Content:
        """Take in a stream. A blob is not yet durable. Its key begins with a name by which `gc` knows its writer."""
        source = iter(chunks)
        size = 0
        head: list[bytes] = []
        for chunk in source:
            size += len(chunk)
            if size > INLINE_BYTES:
                return self._upload_blob(writer() + token(16), itertools.chain(head, [chunk], source))
            head.append(bytes(chunk))  # a copy, since the source may fill the same buffer again
        data = b"".join(head)
        sha256 = hashlib.sha256(data).hexdigest()
        self._last_inline = (sha256, data)
        return Content(size, sha256, data)

    def remove(self, blobs: list[Blob]) -> None:
        """Delete blobs that no commit names. One that stays is only wasted space."""
        for blob in blobs:
            with contextlib.suppress(WorkspaceError):
                self.storage.delete(f"blobs/{blob.key}")
        if self.cache and blobs:
            self.cache.drop({blob.key for blob in blobs})

    def read(self, version: Version) -> bytes:
        """All of a version's bytes, checked against its SHA-256."""
        size, sha256, source, _ = version.content
        if isinstance(source, bytes):
            return source
        if isinstance(source, Span):
            return self._read_inline(version, source)
        if self.blocks_per_read > 1:
            data = b"".join(self.chunks(version))
        else:
            data = b"".join([self._fetch(version.artifact, f"blobs/{blob.key}", 0, blob.size) for blob in source])
        if len(data) != size or hashlib.sha256(data).hexdigest() != sha256:
            raise self.damaged(version.artifact, "is damaged")
        return data

    def chunks(self, version: Version) -> Iterator[bytes]:
        """A version's bytes in order, each block checked before it is handed out."""
        source = version.content.source
        if not isinstance(source, list):
            yield self.read(version)
            return
        for blob in source:
            index = 0
            while index < blob.blocks:
                for block in self.blocks(version.artifact, blob, index, self.blocks_per_read):
                    index += 1
                    yield block

    def copy_of(self, version: Version) -> Iterable[bytes]:
        """Like `chunks`. Small content that has just come in is not read back, and large content is read ahead."""
        sha256, data = self._last_inline
        if sha256 == version.content.sha256:
            return [data]
        if version.content.size > 4 * BLOCK_BYTES:
            return _read_ahead(self.chunks(version))
        return self.chunks(version)

    def check(self, version: Version) -> None:
        """Read a version through, and raise if it is damaged."""
        digest = hashlib.sha256()
        for chunk in self.chunks(version):
            digest.update(chunk)
        if digest.hexdigest() != version.content.sha256:
            raise self.damaged(version.artifact, "is damaged")

    def stream(self, version: Version) -> BinaryIO:
        """A version as a seekable binary file."""
        source = version.content.source
        if isinstance(source, list):
            return io.BufferedReader(_BlobReader(self, version.artifact, source), 64 * 1024)
        return io.BufferedReader(io.BytesIO(self.read(version)))

    def blocks(self, artifact: Artifact, blob: Blob, first: int, most: int) -> list[bytes]:
        """The block numbered `first`, and those after it that came with it and are intact, up to `most` in all."""
        if self.cache:
            cached = self.cache.get(f"{blob.key}.{first}")
            if cached and _is_intact(blob, first, cached):
                return [cached]
        offset = first * BLOCK_BYTES
        data = self._fetch(artifact, f"blobs/{blob.key}", offset, min(most * BLOCK_BYTES, blob.size - offset))
        found = []
        for index, start in enumerate(range(0, len(data), BLOCK_BYTES), first):
            block = data[start : start + BLOCK_BYTES]
            if not _is_intact(blob, index, block):
                break
            found.append(block)
            self._cache_block(blob.key, index, block)
        if not found:
            raise self.damaged(artifact, f"is damaged in the block at byte {offset}")
        return found

    def damaged(self, artifact: Artifact, problem: str) -> WorkspaceError:
        """The error for content that is not as it should be. It may have been erased since it was looked up."""
        return self._why_gone(artifact.ref) or Corrupt(
            f"The content of {artifact.path}@{artifact.version} ({artifact.ref}) {problem}.",
            "`workspace verify` names all damage. Restore .workspace/ from a backup, or put the content again.",
        )

    def _cache_block(self, key: str, index: int, block: bytes | memoryview) -> None:
        # Of a huge blob only the start is kept, or one pass over it would push out everything else.
        if self.cache and index * BLOCK_BYTES < self.cache.limit / 2:
            self.cache.add(f"{key}.{index}", block)

    def _read_inline(self, version: Version, span: Span) -> bytes:
        sha256, ref = version.content.sha256, version.artifact.ref
        if self.cache:
            cached = self.cache.get(ref)
            if cached is not None and hashlib.sha256(cached).hexdigest() == sha256:
                return cached
        quoted = self._fetch(version.artifact, segment_name(span.segment), span.offset, span.length)
        try:
            text = orjson.loads(quoted)
            data: bytes = binascii.a2b_base64(text) if span.base64 else text.encode()
        except (ValueError, TypeError, AttributeError):
            raise self.damaged(version.artifact, "is damaged") from None
        if hashlib.sha256(data).hexdigest() != sha256:
            raise self.damaged(version.artifact, "is damaged")
        if self.cache:
            self.cache.add(ref, data)
        return data

    def _fetch(self, artifact: Artifact, name: str, offset: int, length: int) -> bytes:
        try:
            return self.storage.read(name, offset, length)
        except Missing:
            raise self.damaged(artifact, "is missing") from None

    def _upload_blob(self, key: str, chunks: Iterable[bytes | memoryview]) -> Content:
        digest = hashlib.sha256()
        size = 0
        checksums: list[str] = []
        counter = TextCounter()

        def hash_block(block: bytes | memoryview) -> None:
            digest.update(block)
            checksums.append(f"{zlib.crc32(block):08x}")

        def hashed_blocks() -> Iterator[bytes | memoryview]:
            """A full block is hashed in another thread while this one writes it."""
            nonlocal size
            with contextlib.ExitStack() as stack:
                pool = None
                for block in _in_blocks(chunks):
                    self._cache_block(key, len(checksums), block)
                    hashing = None
                    if len(block) == BLOCK_BYTES:
                        if pool is None:
                            pool = stack.enter_context(_one_thread())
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
        return Content(size, digest.hexdigest(), [Blob(key, size, "".join(checksums), counter.result())])


class _BlobReader(io.RawIOBase):
    """Fetches more at a time for as long as it is read in order, so that a slice costs little and a pass is quick."""

    def __init__(self, content: ContentStore, artifact: Artifact, blobs: list[Blob]) -> None:
        self._content = content
        self._artifact = artifact
        self._blobs = blobs
        self._position = 0
        self._loaded = b""
        self._loaded_at = 0  # the position of the first loaded byte
        self._blocks_per_read = 1

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = (0, self._position, self._artifact.size)  # for SEEK_SET, SEEK_CUR and SEEK_END
        position = offset + origins[whence]
        if position < 0:
            raise ValueError(f"negative seek position {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._artifact.size:
            return 0
        if not 0 <= self._position - self._loaded_at < len(self._loaded):
            self._load()
        start = self._position - self._loaded_at
        piece = memoryview(self._loaded)[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _load(self) -> None:
        """Load the block at the current position, and perhaps some after it."""
        is_sequential = self._loaded and self._position == self._loaded_at + len(self._loaded)
        if is_sequential:
            self._blocks_per_read = min(2 * self._blocks_per_read, self._content.blocks_per_read)
        else:
            self._blocks_per_read = 1
        offset = self._position  # within the blob at hand
        for blob in self._blobs:
            if offset < blob.size:
                blocks = self._content.blocks(self._artifact, blob, offset // BLOCK_BYTES, self._blocks_per_read)
                self._loaded = b"".join(blocks)
                self._loaded_at = self._position - offset % BLOCK_BYTES
                return
            offset -= blob.size
        raise self._content.damaged(self._artifact, "is shorter than its size")


def _one_thread() -> Pool:
    from workspace.backends.pools import Pool

    return Pool(1)


def _read_ahead(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same chunks, each read in another thread while the caller uses the one before."""
    with _one_thread() as pool:
        upcoming = pool.submit(next, chunks, b"")
        while chunk := upcoming.result():
            upcoming = pool.submit(next, chunks, b"")
            yield chunk


def _is_intact(blob: Blob, index: int, block: bytes) -> bool:
    whole = len(block) == min(BLOCK_BYTES, blob.size - index * BLOCK_BYTES)
    return whole and f"{zlib.crc32(block):08x}" == blob.crc32[index * 8 : index * 8 + 8]


def _in_blocks(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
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
