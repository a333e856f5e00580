"""A request's body, for the thread that serves it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterator

from starlette.types import Receive

from workspace.errors import InvalidInput, Unavailable, WorkspaceError
from workspace.remote import protocol

_AHEAD_BYTES = 256 * 1024
_STALLED_SECONDS = 60.0


class Body:
    """Owns what has arrived and was not read yet. No more is taken from the client than the reader asks for."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._loop = asyncio.get_running_loop()
        self._buffer = bytearray()
        self._received = 0
        self.has_ended = False

    async def read_ahead(self) -> None:
        """Most bodies are small, and their thread then never waits for the network."""
        while not self.has_ended and len(self._buffer) < _AHEAD_BYTES:
            await self._take()

    async def _take(self) -> None:
        try:
            async with asyncio.timeout(_STALLED_SECONDS):
                message = await self._receive()
        except TimeoutError:
            message = {"type": "http.disconnect"}
        if message["type"] == "http.disconnect":
            raise Unavailable("The request did not arrive whole, and nothing was stored.", "send it again.")
        self._buffer += message.get("body", b"")
        self._received += len(message.get("body", b""))
        self.has_ended = not message.get("more_body")
        if self._received > protocol.BODY_BYTES:
            raise protocol.too_large()

    async def discard(self) -> None:
        with contextlib.suppress(WorkspaceError):
            while not self.has_ended:
                self._buffer.clear()
                await self._take()

    def _wait_for_more(self) -> bool:
        if self.has_ended:
            return False
        asyncio.run_coroutine_threadsafe(self._take(), self._loop).result()
        return True

    def line(self) -> bytes:
        """Up to the first line break, or the end."""
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0 and len(self._buffer) <= protocol.CALL_BYTES:
            searched = len(self._buffer)
            if not self._wait_for_more():
                end = searched
                break
        if not 0 <= end <= protocol.CALL_BYTES:
            raise protocol.too_large()
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return line

    def chunks(self, size: int | None = None) -> Iterator[bytes]:
        """The next so many bytes, or all the rest."""
        left = protocol.BODY_BYTES if size is None else size
        while left > 0:
            if self._buffer:
                chunk = bytes(self._buffer[:left])
                del self._buffer[: len(chunk)]
                left -= len(chunk)
                yield chunk
            elif not self._wait_for_more():
                if size is None:
                    return
                raise InvalidInput("The request has less content than it announces.", "send it again.")
