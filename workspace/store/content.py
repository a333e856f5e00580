"""Content: small enough to ride in its commit, or in blobs with a checksum for each block."""

from __future__ import annotations

import binascii
import contextlib
import hashlib
import io
import itertools
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import orjson

from workspace.errors import Corrupt, WorkspaceError
from workspace.storage.base import Missing, Storage
from workspace.store.census import Census, Counter
from workspace.store.ids import token
from workspace.store.log import segment_name
from workspace.store.model import Artifact

INLINE_BYTES = 8 * 1024
BLOCK_BYTES = 1024 * 1024


class Blob(NamedTuple):
    key: str
    size: int
    crc32: str
    """Eight hexadecimal digits for each block."""
    census: Census | None = None

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Blob:
        census = Census(fields["ascii"], fields["chars"], fields["lines"]) if "chars" in fields else None
        return cls(fields["key"], fields["size"], fields["crc32"], census)

    def fields(self) -> dict[str, Any]:
        return {
            "key": self.key,
            "size": self.size,
            "crc32": self.crc32,
            **(self.census._asdict() if self.census else {}),
        }


class Span(NamedTuple):
    """Where in the log inline content stands."""

    segment: int
    offset: int
    length: int
    base64: bool


class Content(NamedTuple):
    """Some bytes, and the one way to get them: at hand, in the log or in blobs."""

    size: int
    sha256: str
    source: bytes | Span | list[Blob]


class Version(NamedTuple):
    artifact: Artifact
    content: Content


def upload(storage: Storage, chunks: Iterable[bytes | memoryview]) -> Content:
    """Take in a stream. A blob that this writes is not yet durable."""
    source, size = iter(chunks), 0
    head: list[bytes] = []
    for chunk in source:
        size += len(chunk)
        if size > INLINE_BYTES:
            return _upload_blob(storage, itertools.chain(head, [chunk], source))
        head.append(bytes(chunk))  # a copy, since the source may fill the same buffer again
    data = b"".join(head)
    return Content(size, hashlib.sha256(data).hexdigest(), data)


def _upload_blob(storage: Storage, chunks: Iterable[bytes | memoryview]) -> Content:
    key, digest, sums, size = token(24), hashlib.sha256(), [], 0
    counter = Counter()

    def summed() -> Iterator[bytes | memoryview]:
        nonlocal size
        for block in _blocks(chunks):
            digest.update(block)
            sums.append(f"{zlib.crc32(block):08x}")
            counter.add(block)
            size += len(block)
            yield block

    try:
        storage.upload(f"blobs/{key}", summed())
    except BaseException:
        remove(storage, [Blob(key, size, "")])
        raise
    return Content(size, digest.hexdigest(), [Blob(key, size, "".join(sums), counter.result())])


def _blocks(chunks: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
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


def remove(storage: Storage, blobs: list[Blob]) -> None:
    """Delete blobs that no commit names. One that stays is only wasted space."""
    for blob in blobs:
        with contextlib.suppress(WorkspaceError):
            storage.delete(f"blobs/{blob.key}")


def as_fields(source: bytes | list[Blob]) -> dict[str, Any]:
    """The member of a `put` change that holds or names the content."""
    if isinstance(source, list):
        return {"blobs": [blob.fields() for blob in source]}
    if b"\0" not in source:
        with contextlib.suppress(UnicodeDecodeError):
            return {"text": source.decode()}
    return {"base64": binascii.b2a_base64(source, newline=False).decode()}


def read(storage: Storage, version: Version) -> bytes:
    """All of a version's bytes, checked against its SHA-256."""
    size, sha256, source = version.content
    try:
        if isinstance(source, bytes):
            return source
        if isinstance(source, Span):
            text = orjson.loads(storage.read(segment_name(source.segment), source.offset, source.length))
            data: bytes = binascii.a2b_base64(text) if source.base64 else text.encode()
        else:
            data = b"".join([storage.read(f"blobs/{blob.key}", 0, blob.size) for blob in source])
    except Missing:
        raise _damaged(version.artifact, "is missing") from None
    except (ValueError, TypeError, AttributeError):
        raise _damaged(version.artifact, "is damaged") from None
    if len(data) != size or hashlib.sha256(data).hexdigest() != sha256:
        raise _damaged(version.artifact, "is damaged")
    return data


def chunks(storage: Storage, version: Version) -> Iterator[bytes]:
    """A version's bytes in order, each block checked before it is handed out."""
    source = version.content.source
    if not isinstance(source, list):
        yield read(storage, version)
        return
    for blob in source:
        for index in range(len(blob.crc32) // 8):
            yield _block(storage, version.artifact, blob, index)


def check(storage: Storage, version: Version) -> None:
    digest = hashlib.sha256()
    for chunk in chunks(storage, version):
        digest.update(chunk)
    if digest.hexdigest() != version.content.sha256:
        raise _damaged(version.artifact, "is damaged")


def stream(storage: Storage, version: Version) -> BinaryIO:
    source = version.content.source
    if isinstance(source, list):
        return io.BufferedReader(_BlobReader(storage, version.artifact, source), 64 * 1024)
    return io.BufferedReader(io.BytesIO(read(storage, version)))


class _BlobReader(io.RawIOBase):
    def __init__(self, storage: Storage, artifact: Artifact, blobs: list[Blob]) -> None:
        self._storage, self._artifact, self._blobs = storage, artifact, blobs
        self._position = 0
        self._block_start, self._block = 0, b""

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
        if not 0 <= self._position - self._block_start < len(self._block):
            self._load()
        start = self._position - self._block_start
        piece = memoryview(self._block)[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _load(self) -> None:
        within = self._position
        for blob in self._blobs:
            if within < blob.size:
                self._block = _block(self._storage, self._artifact, blob, within // BLOCK_BYTES)
                self._block_start = self._position - within % BLOCK_BYTES
                return
            within -= blob.size
        raise _damaged(self._artifact, "is shorter than its size")


def _block(storage: Storage, artifact: Artifact, blob: Blob, index: int) -> bytes:
    offset = index * BLOCK_BYTES
    length = min(BLOCK_BYTES, blob.size - offset)
    try:
        block = storage.read(f"blobs/{blob.key}", offset, length)
    except Missing:
        raise _damaged(artifact, "is missing") from None
    if len(block) != length or f"{zlib.crc32(block):08x}" != blob.crc32[index * 8 : index * 8 + 8]:
        raise _damaged(artifact, f"is damaged in the block at byte {offset}")
    return block


def _damaged(artifact: Artifact, problem: str) -> Corrupt:
    return Corrupt(
        f"The content of {artifact.path}@{artifact.version} ({artifact.ref}) {problem}.",
        "`workspace verify` names all damage. Restore .workspace/ from a backup, or put the content again.",
    )
