"""Getting the content of versions back, with every byte checked."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any, BinaryIO

from workspace.store.content.chain import Chain, Locator, damaged
from workspace.store.content.hashes import Hash, HashStates
from workspace.store.content.model import BLOCK_BYTES, Span, Version
from workspace.store.content.pieces import Pieces, Unreadable, one_thread


class ContentStore:
    """Reads and checks the bytes of versions, however they are stored."""

    def __init__(self, pieces: Pieces, locator: Locator) -> None:
        self.pieces = pieces
        self.locator = locator
        self.latest_small = ("", b"")
        """The SHA-256 and the bytes of the last small content that came in."""
        self._checked: HashStates | None = None

    @property
    def cache_directory(self) -> str:
        return f"{self.pieces.storage.local}/cache"

    def file_of(self, version: Version) -> str | None:
        blobs = version.content.source
        if isinstance(blobs, list) and len(blobs) == 1:
            return self.pieces.storage.file(f"blobs/{blobs[0].key}")
        return None

    def uncached(self, locator: Locator | None = None) -> ContentStore:
        """For reading what the storage itself has."""
        return ContentStore(Pieces(self.pieces.storage, None, self.pieces.hashes), locator or self.locator)

    def read(self, version: Version) -> bytes:
        """All of a version's bytes, checked against its SHA-256."""
        if isinstance(version.content.source, bytes | Span):
            return self.inline_piece(version)
        return self._chain(version).whole()

    def inline_piece(self, version: Version) -> bytes:
        piece = version.content.piece
        assert not isinstance(piece, list)
        if isinstance(piece, bytes):
            return piece
        try:
            return self.pieces.inline(version, piece, self.locator.moved)
        except Unreadable as error:
            raise damaged(self.locator, version.artifact, str(error)) from None

    def chunks(self, version: Version, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """A version's bytes in order, or a range of them, each block checked before it is handed out."""
        if isinstance(version.content.source, bytes | Span):
            yield self.read(version)[start:end]
            return
        chain = self._chain(version)
        position = start
        end = version.content.size if end is None else end
        while position < end:
            at, blocks = chain.around(position, self.pieces.blocks_per_read)
            for block in blocks:
                if at < end:
                    yield block[position - at : end - at]
                at += len(block)
                position = at

    def copy_of(self, version: Version) -> Iterable[bytes]:
        """Like `chunks`. Small content that has just come in is not read back, and large content is read ahead."""
        sha256, data = self.latest_small
        if sha256 == version.content.sha256:
            return [data]
        if version.content.size > 4 * BLOCK_BYTES:
            return _read_ahead(self.chunks(version))
        return self.chunks(version)

    def stream(self, version: Version) -> BinaryIO:
        """A version as a seekable binary file."""
        if isinstance(version.content.source, bytes | Span):
            return io.BufferedReader(io.BytesIO(self.read(version)))
        reader = _ChainReader(self._chain(version), version.content.size, self.pieces.blocks_per_read)
        return io.BufferedReader(reader, 64 * 1024)

    def check(self, version: Version) -> None:
        """Read a version through, and raise if it is damaged. A base that this has checked is not read again."""
        if self._checked is None:
            self._checked = HashStates()
        self._hashed(version, self._checked, attrgetter("artifact.ref"))

    def hash_state(self, version: Version) -> Hash:
        """The SHA-256 of a version, ready to be fed what follows it."""
        return self._hashed(version, self.pieces.hashes, attrgetter("content.sha256"))

    def extends(self, longer: Version, shorter: Version) -> bool:
        """Whether a version that was appended to begins with all the bytes of another."""
        if longer.content.base is None or longer.content.is_delta or longer.content.size <= shorter.content.size:
            return False
        if longer.content.base == shorter.artifact.ref:
            return True
        state = self.hash_state(shorter)
        for chunk in self.chunks(longer, shorter.content.size):
            state.update(chunk)
        return state.hexdigest() == longer.content.sha256

    def _hashed(self, version: Version, states: HashStates, name: Callable[[Version], str]) -> Hash:
        """Goes down through appends to a base whose state is known, and reads only what was added since."""
        unread = []
        link: Version | None = version
        state = None
        while link and state is None:
            state = states.get(name(link))
            if state is None:
                unread.append(link)
                content = link.content
                link = self.locator.by_ref(content.base) if content.base and not content.is_delta else None
        position = link.content.size if link else 0
        state = state or hashlib.sha256()
        if not unread:
            return state
        with self.stream(version) as stream:
            stream.seek(position)
            for link in reversed(unread):
                for start in range(position, link.content.size, BLOCK_BYTES):
                    state.update(stream.read(min(BLOCK_BYTES, link.content.size - start)))
                if state.hexdigest() != link.content.sha256:
                    raise damaged(self.locator, version.artifact, "is damaged")
                states.remember(name(link), state)
                position = link.content.size
        return state

    def _chain(self, version: Version) -> Chain:
        return Chain(self.pieces, self.locator, version)


class _ChainReader(io.RawIOBase):
    """Fetches more at a time for as long as it is read in order, so that a slice costs little and a pass is quick."""

    def __init__(self, chain: Chain, size: int, most_blocks: int) -> None:
        self._chain = chain
        self._size = size
        self._most_blocks = most_blocks
        self._position = 0
        self._loaded = b""
        self._loaded_at = 0  # the position of the first loaded byte
        self._blocks_per_read = 1

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = (0, self._position, self._size)  # for SEEK_SET, SEEK_CUR and SEEK_END
        position = offset + origins[whence]
        if position < 0:
            raise ValueError(f"negative seek position {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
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
            self._blocks_per_read = min(2 * self._blocks_per_read, self._most_blocks)
        else:
            self._blocks_per_read = 1
        self._loaded_at, blocks = self._chain.around(self._position, self._blocks_per_read)
        self._loaded = b"".join(blocks)


def _read_ahead(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """The same chunks, each read in another thread while the caller uses the one before."""
    with one_thread() as pool:
        upcoming = pool.submit(next, chunks, None)
        while (chunk := upcoming.result()) is not None:
            upcoming = pool.submit(next, chunks, None)
            yield chunk
