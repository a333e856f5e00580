"""Content on its way from and to a server, in bounded memory."""

from __future__ import annotations

import contextlib
import hashlib
import io
import itertools
import os
import tempfile
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import httpx2

from workspace.backends.system import write_all
from workspace.errors import Corrupt, from_os_error
from workspace.remote import protocol
from workspace.remote.connection import Attachment, Connection, NoAnswer
from workspace.store.commits import Staged
from workspace.store.content.model import BLOCK_BYTES, Content, Version

_IN_MEMORY_BYTES = 64 * 1024


@dataclass(eq=False)
class _Spooled(Staged):
    file: str = ""


class RemoteContent:
    """The `ContentReader` of a client. The server checks each block, and this checks what is read whole."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    @property
    def cache_directory(self) -> str:
        """It goes with the handle, since an erasure could not reach it."""
        return self._connection.scratch

    def file_of(self, version: Version) -> None:
        return None

    def read(self, version: Version) -> bytes:
        return b"".join(self.chunks(version))

    def stream(self, version: Version) -> BinaryIO:
        if isinstance(version.content.source, bytes):
            return io.BufferedReader(io.BytesIO(self.read(version)))
        return io.BufferedReader(_Download(self, version), 64 * 1024)

    def chunks(self, version: Version, start: int = 0, end: int | None = None) -> Generator[bytes]:
        content = version.content
        end = content.size if end is None else min(end, content.size)
        digest = hashlib.sha256()
        position = start
        source = (
            [content.source[start:end]] if isinstance(content.source, bytes) else self._fetched(version, start, end)
        )
        for chunk in source:
            digest.update(chunk)
            position += len(chunk)
            if start == 0 and position == content.size and digest.hexdigest() != content.sha256:
                message = f"What came from {self._connection.url} is not the content of {version.artifact.ref}."
                raise Corrupt(message, "read it again, and check what stands between this host and the server.")
            yield chunk

    def _fetched(self, version: Version, position: int, end: int) -> Iterator[bytes]:
        """A download that breaks off goes on from where it was."""

        def begin(seconds: float) -> tuple[contextlib.ExitStack, bytes, Iterator[bytes]]:
            with contextlib.ExitStack() as stack:
                headers = {"range": f"bytes={position}-{end - 1}", "accept-encoding": "identity"}
                route = f"files/{version.artifact.ref}"
                response = stack.enter_context(self._connection.request("GET", route, headers, seconds))
                chunks = response.iter_bytes()
                first = next(chunks, b"")
                if not first or (position and response.status_code != 206):
                    raise NoAnswer("it did not send the range that was asked for")
                return stack.pop_all(), first, chunks

        while position < end:
            stack, chunk, chunks = self._connection.retried(begin)
            with stack, contextlib.suppress(httpx2.TransportError):
                while chunk and position < end:
                    chunk = chunk[: end - position]
                    position += len(chunk)
                    yield chunk
                    chunk = next(chunks, b"")

    # Content waits here for its commit, and goes with that. So a server keeps nothing from one request to the next.

    def stage(self, chunks: Iterable[bytes | memoryview]) -> Staged:
        start = bytearray()
        rest = iter(chunks)
        for chunk in rest:
            if len(start) + len(chunk) > _IN_MEMORY_BYTES:
                return self._spool([bytes(start), chunk], rest)
            start += chunk
        return Staged(Content(len(start), hashlib.sha256(start).hexdigest(), bytes(start)))

    def _spool(self, *parts: Iterable[bytes | memoryview]) -> Staged:
        digest = hashlib.sha256()
        with _as_our_error():
            descriptor, name = tempfile.mkstemp(dir=self._connection.scratch)
        size = 0
        try:
            with open(descriptor, "wb", buffering=0):
                for chunk in itertools.chain(*parts):  # the source's own errors are the caller's
                    digest.update(chunk)
                    size += len(chunk)
                    if size > protocol.BODY_BYTES:
                        raise protocol.too_large()
                    with _as_our_error():
                        write_all(descriptor, chunk)
        except BaseException:
            os.unlink(name)
            raise
        return _Spooled(Content(size, digest.hexdigest(), []), file=name)

    def unstage(self, *staged: Staged) -> None:
        for one in staged:
            if isinstance(one, _Spooled):
                with contextlib.suppress(OSError):
                    os.unlink(one.file)

    def attachment(self, staged: Staged) -> Attachment:
        def chunks() -> Iterator[bytes]:
            if isinstance(staged, _Spooled):
                with open(staged.file, "rb") as file:
                    yield from iter(lambda: file.read(BLOCK_BYTES), b"")
            elif isinstance(staged.content.source, bytes):
                yield staged.content.source

        return Attachment(staged.content.size, chunks)


@contextlib.contextmanager
def _as_our_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise from_os_error(error, "keep the content until it is sent") from error


class _Download(io.RawIOBase):
    """Asks for a little after a seek, and for ever more while it is read in order."""

    def __init__(self, content: RemoteContent, version: Version) -> None:
        self._content = content
        self._version = version
        self._position = 0
        self._window = 64 * 1024
        self._fetched_at = 0
        self._fetched = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._version.content.size)[whence]
        if position < 0:
            raise ValueError("negative seek position")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        offset = self._position - self._fetched_at
        if not 0 <= offset < len(self._fetched):
            is_in_order = offset == len(self._fetched)
            self._window = min(4 * self._window, 8 * BLOCK_BYTES) if is_in_order else 64 * 1024
            self._fetched = b"".join(self._content.chunks(self._version, self._position, self._position + self._window))
            self._fetched_at, offset = self._position, 0
        part = memoryview(self._fetched)[offset : offset + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)
