"""A relay on loopback before an S3 server, which counts requests, slows them down and makes them fail."""

import asyncio
import contextlib
import re
import threading
import time
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

CODES = {409: "ConditionalRequestConflict", 500: "InternalError", 503: "SlowDown", 403: "AccessDenied"}


class Request(NamedTuple):
    method: str
    target: str
    head: str
    time: float

    @property
    def is_listing(self):
        return "list-type" in self.target

    @property
    def is_commit(self):
        return self.method == "PUT" and "/.workspace/log/" in self.target


class Relay:
    """`fault(request)` gives a status to answer with, `None` to pass the request on, or one of these:

    "reset": the request is dropped. "lose": it is carried out, and the reply is dropped. "lie": it is carried out, and
    the reply is 500. "hold": the client is cut off, and the request is carried out after `release()` or `hold` seconds.
    A function rewrites the request's head.
    """

    def __init__(self, endpoint, latency=0.0):
        self.latency, self.hold = latency, 60.0
        self.fault = lambda request: None
        self.requests = []
        self._server = urlsplit(endpoint)
        self._loop = asyncio.new_event_loop()
        self._released, self._held = asyncio.Event(), 0
        self._listener = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=512))
        self.endpoint = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def once(self, matches, *faults):
        """The next requests that match meet these faults, in turn."""
        left = list(faults)
        self.fault = lambda request: left.pop(0) if left and matches(request) else None
        return left

    def release(self):
        self._loop.call_soon_threadsafe(self._released.set)
        while self._held:
            time.sleep(0.005)

    def close(self):
        async def stop():
            self._listener.close()
            tasks = asyncio.all_tasks() - {asyncio.current_task()}
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, reader, writer):
        upstream = []
        try:
            with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
                while True:
                    await self._relay(reader, writer, upstream)
        finally:
            for end in (writer, *upstream[1:]):
                end.transport.abort()

    async def _relay(self, reader, writer, upstream):
        head = await reader.readuntil(b"\r\n\r\n")
        if b"\r\nexpect: 100-continue" in head.lower():
            await asyncio.sleep(self.latency)
            writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await _body(reader, head)
        method, target, _ = head.decode().split(" ", 2)
        self.requests.append(request := Request(method, unquote(target), head.decode().lower(), time.monotonic()))
        fault = self.fault(request)
        await asyncio.sleep(self.latency / 2)
        if fault == "reset":
            raise EOFError
        if isinstance(fault, int):
            reply = _error(fault, method)
        elif fault == "hold":
            self._held += 1
            writer.transport.abort()
            try:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._released.wait(), self.hold)
                await self._forward(upstream, head, body)
            finally:
                self._held -= 1
            raise EOFError
        else:
            reply = await self._forward(upstream, fault(head) if callable(fault) else head, body)
        if fault == "lose":
            raise EOFError
        await asyncio.sleep(self.latency / 2)
        writer.write(_error(500, method) if fault == "lie" else reply)
        await writer.drain()

    async def _forward(self, upstream, head, body):
        if not upstream or upstream[0].at_eof():
            upstream[:] = await asyncio.open_connection(self._server.hostname, self._server.port)
        upstream[1].write(head + body)
        while (reply := await upstream[0].readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 100"):
            pass
        reply += b"" if head.startswith(b"HEAD") else await _body(upstream[0], reply)
        if re.search(rb"(?i)\r\nconnection: close", reply.partition(b"\r\n\r\n")[0]):
            upstream[1].close()
            upstream.clear()
        return reply


async def _body(reader, head):
    if length := re.search(rb"(?i)\r\ncontent-length: *(\d+)", head):
        return await reader.readexactly(int(length[1]))
    body, size = b"", b"chunked" in head.lower()
    while size:
        line = await reader.readline()
        size = int(line.partition(b";")[0], 16)
        body += line + await reader.readexactly(size + 2)
    return body


def _error(status, method):
    body = f"<Error><Code>{CODES[status]}</Code><Message>Injected</Message></Error>".encode()
    head = f"HTTP/1.1 {status} Injected\r\nContent-Type: application/xml\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + (b"" if method == "HEAD" else body)
