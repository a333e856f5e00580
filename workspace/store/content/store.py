"""Putting content into storage and getting it back, with every byte checked."""

from __future__ import annotations

import binascii
import contextlib
import functools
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
from workspace.store.content.text_offsets import Counter
from workspace.store.ids import token
from workspace.store.log.segments import segment_name
from workspace.store.model import Artifact

if TYPE_CHECKING:
    from workspace.backends.pools import Pool

_REMOTE_RUN = 16  # blocks to a request


class ContentStore:
    """With a `cache`, the storage is far away: blocks are fetched several at a time, and kept."""

    def __init__(
        self, storage: Storage, fate: Callable[[str], WorkspaceError | None], cache: ContentCache | None = None
    ) -> None:
        self._fate = fate
        self.storage, self.cache = storage, cache
        self.run = 1 if storage.file("blobs") else _REMOTE_RUN
        self._latest = "", b""

    def within_commit(self) -> ContentStore:
        """For a commit in the making, which cannot ask the catalog anew."""
        return ContentStore(self.storage, lambda _: None, self.cache)

    def uncached(self) -> ContentStore:
        return ContentStore(self.storage, self._fate)

    def upload(self, chunks: Iterable[bytes | memoryview], writer: Callable[[], str]) -> Content:
        """Take in a stream. A blob is not yet durable. Its key begins with a name by which `gc` knows its writer."""
        source, size = iter(chunks), 0
        head: list[bytes] = []
        for chunk in source:
            size += len(chunk)
            if size > INLINE_BYTES:
                return self._upload_blob(writer() + token(16), itertools.chain(head, [chunk], source))
            head.append(bytes(chunk))  # a copy, since the source may fill the same buffer again
        data = b"".join(head)
        self._latest = sha256, _ = hashlib.sha256(data).hexdigest(), data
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
            return self._inline(version, source)
        if self.run > 1:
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
                for block in self.blocks(version.artifact, blob, index, self.run):
                    index += 1
                    yield block

    def copy_of(self, version: Version) -> Iterable[bytes]:
        """Like `chunks`. Small content that has just come in is not read back, and large content is read ahead."""
        sha256, data = self._latest
        if sha256 == version.content.sha256:
            return [data]
        return _read_ahead(self.chunks(version)) if version.content.size > 4 * BLOCK_BYTES else self.chunks(version)

    def check(self, version: Version) -> None:
        digest = hashlib.sha256()
        for chunk in self.chunks(version):
            digest.update(chunk)
        if digest.hexdigest() != version.content.sha256:
            raise self.damaged(version.artifact, "is damaged")

    def stream(self, version: Version) -> BinaryIO:
        source = version.content.source
        if isinstance(source, list):
            return io.BufferedReader(_BlobReader(self, version.artifact, source), 64 * 1024)
        return io.BufferedReader(io.BytesIO(self.read(version)))

    def blocks(self, artifact: Artifact, blob: Blob, first: int, most: int) -> list[bytes]:
        """The block numbered `first`, and those after it that came with it and are sound, up to `most` in all."""
        if self.cache and (kept := self.cache.get(f"{blob.key}.{first}")) and _is_sound(blob, first, kept):
            return [kept]
        offset = first * BLOCK_BYTES
        data = self._fetch(artifact, f"blobs/{blob.key}", offset, min(most * BLOCK_BYTES, blob.size - offset))
        found = []
        for index, start in enumerate(range(0, len(data), BLOCK_BYTES), first):
            if not _is_sound(blob, index, block := data[start : start + BLOCK_BYTES]):
                break
            found.append(block)
            self._keep(blob.key, index, block)
        if not found:
            raise self.damaged(artifact, f"is damaged in the block at byte {offset}")
        return found

    def damaged(self, artifact: Artifact, problem: str) -> WorkspaceError:
        return self._fate(artifact.ref) or Corrupt(
            f"The content of {artifact.path}@{artifact.version} ({artifact.ref}) {problem}.",
            "`workspace verify` names all damage. Restore .workspace/ from a backup, or put the content again.",
        )

    def _keep(self, key: str, index: int, block: bytes | memoryview) -> None:
        # Of a huge blob only the start is kept, or one pass over it would push out everything else.
        if self.cache and index * BLOCK_BYTES < self.cache.limit / 2:
            self.cache.add(f"{key}.{index}", block)

    def _inline(self, version: Version, span: Span) -> bytes:
        sha256, ref = version.content.sha256, version.artifact.ref
        if self.cache and (kept := self.cache.get(ref)) is not None and hashlib.sha256(kept).hexdigest() == sha256:
            return kept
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
        digest, size = hashlib.sha256(), 0
        sums: list[str] = []
        counter = Counter()

        def add(block: bytes | memoryview) -> None:
            digest.update(block)
            sums.append(f"{zlib.crc32(block):08x}")

        def summed() -> Iterator[bytes | memoryview]:
            nonlocal size
            with contextlib.ExitStack() as stack:
                helper = functools.cache(lambda: stack.enter_context(_helper()))
                for block in _in_blocks(chunks):
                    self._keep(key, len(sums), block)
                    adding = helper().submit(add, block) if len(block) == BLOCK_BYTES else None
                    counter.add(block)
                    size += len(block)
                    yield block
                    adding.result() if adding else add(block)  # before the source may fill the same buffer again

        try:
            self.storage.upload(f"blobs/{key}", summed())
        except BaseException:
            self.remove([Blob(key, size, "")])
            raise
        return Content(size, digest.hexdigest(), [Blob(key, size, "".join(sums), counter.result())])


class _BlobReader(io.RawIOBase):
    """Fetches more at a time for as long as it is read in order, so that a slice costs little and a pass is quick."""

    def __init__(self, vault: ContentStore, artifact: Artifact, blobs: list[Blob]) -> None:
        self._vault, self._artifact, self._blobs = vault, artifact, blobs
        self._position = 0
        self._start, self._loaded, self._run = 0, b"", 1

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._artifact.size)[whence]
        if position < 0:
            raise ValueError(f"negative seek position {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._artifact.size:
            return 0
        if not 0 <= self._position - self._start < len(self._loaded):
            self._load()
        start = self._position - self._start
        piece = memoryview(self._loaded)[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _load(self) -> None:
        within = self._position
        in_order = self._loaded and within == self._start + len(self._loaded)
        self._run = min(2 * self._run, self._vault.run) if in_order else 1
        for blob in self._blobs:
            if within < blob.size:
                self._loaded = b"".join(self._vault.blocks(self._artifact, blob, within // BLOCK_BYTES, self._run))
                self._start = self._position - within % BLOCK_BYTES
                return
            within -= blob.size
        raise self._vault.damaged(self._artifact, "is shorter than its size")


def _helper() -> Pool:
    """A thread for the checksums, while the caller's writes."""
    from workspace.backends.pools import Pool

    return Pool(1)


def _read_ahead(chunks: Iterator[bytes]) -> Iterator[bytes]:
    with _helper() as helper:
        coming = helper.submit(next, chunks, b"")
        while chunk := coming.result():
            coming = helper.submit(next, chunks, b"")
            yield chunk


def _is_sound(blob: Blob, index: int, block: bytes) -> bool:
    whole = len(block) == min(BLOCK_BYTES, blob.size - index * BLOCK_BYTES)
    return whole and f"{zlib.crc32(block):08x}" == blob.crc32[index * 8 : index * 8 + 8]


def _in_blocks(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
    pending = bytearray()
    for chunk in chunks:
        view = memoryview(chunk)
        while len(pending) + len(view) >= BLOCK_BYTES:
            taken = BLOCK_BYTES - len(pending)
            yield bytes(pending) + view[:taken] if pending else view[:taken]
            pending.clear()
            view = view[taken:]
        pending += view
    if pending:
        yield bytes(pending)
