"""The ASGI side of /api/v1: who is asking, the thread that serves them, and the answer."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from workspace import errors
from workspace.errors import Denied, InvalidInput, NotFound, OutcomeUnknown, Unavailable, WorkspaceError
from workspace.remote import protocol, wire
from workspace.store import repeats
from workspace.web.api import calls, files
from workspace.web.api.body import Body
from workspace.web.api.files import Download

ROUTES = {f"{protocol.PREFIX}/files/{{target:path}}": files.METHODS, f"{protocol.PREFIX}/call/{{name}}": ("POST",)}

# A thread waits while its commit is on its way to a bucket, and all those that wait share the next step of the log.
_THREADS = 512
_STATUSES = {
    errors.InvalidInput: 400,
    errors.Denied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.LeaseLost: 412,
    errors.Locked: 423,
    errors.Unavailable: 503,
    errors.OutcomeUnknown: 504,
}
_HEADERS = {
    protocol.VERSION_HEADER: protocol.VERSION,
    "content-security-policy": "sandbox; default-src 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}
_JSON = {"content-type": "application/json"}


class _NoEntry(Denied):
    """The token opens nothing."""


class Api:
    """Owns the threads that serve programs. It keeps nothing from one request to the next.

    Only `Authorization: Bearer` opens it, and never a cookie, so no other site's page can make a browser call it.
    """

    def __init__(self, identify: Callable[[str], calls.Bearer | None], now: Callable[[], float]) -> None:
        """`identify` gives all that a token allows, by a fresh look at the log."""
        self._identify = identify
        self._now = now
        self._threads = ThreadPoolExecutor(_THREADS, "workspace-api")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        body = Body(receive)
        try:
            _check_headers(request)
            await body.read_ahead()
        except WorkspaceError as error:
            return await self._reply(send, *_failure(error), closes=not body.has_ended)
        working = asyncio.get_running_loop().run_in_executor(self._threads, self._serve, request, body)
        is_a_call = scope["path"].startswith(f"{protocol.PREFIX}/call/")
        while is_a_call and not await _ends_soon(working):
            if body.has_ended:
                return await self._reply_with_heartbeats(send, working)
        status, answer = await working
        if isinstance(answer, Download):
            return await self._send_download(receive, send, answer)
        if not body.has_ended and status not in (401, 413):
            await body.discard()  # many clients hear nothing until they have sent it all
        return await self._reply(send, status, answer, closes=not body.has_ended)

    def _serve(self, request: Request, body: Body) -> tuple[int, bytes | Download]:
        try:
            secret = request.headers["authorization"].partition(" ")[2].strip()
            bearer = self._identify(secret)
            if bearer is None:
                raise _NoEntry("The token is wrong, has expired or was revoked.", "`workspace token create` makes one.")
            path = request.scope["path"]
            route, _, rest = path.removeprefix(f"{protocol.PREFIX}/").partition("/")
            with repeats.serving(_key(request, secret)):
                if route == "call" and request.method == "POST":
                    return 200, calls.serve(bearer, rest, body)
                if route == "files" and request.method in files.METHODS:
                    return 200, files.serve(bearer, request, rest, body)
            raise NotFound("There is no such route.", f"there are {' and '.join(ROUTES)}.")
        except WorkspaceError as error:
            return _failure(error)
        except Exception:
            logging.getLogger("workspace").exception("A request failed.")
            kind = OutcomeUnknown if protocol.KEY_HEADER in request.headers else Unavailable
            return 500, wire.encode({"error": kind("The server failed at this request.", "its log has the cause.")})

    async def _start(self, send: Send, status: int, headers: dict[str, str]) -> None:
        every = {**_HEADERS, protocol.TIME_HEADER: f"{self._now():.4f}", **headers}
        encoded = [(name.encode(), value.encode()) for name, value in every.items()]
        await send({"type": "http.response.start", "status": status, "headers": encoded})

    async def _reply(self, send: Send, status: int, answer: bytes, *, closes: bool) -> None:
        headers = {**_JSON, "content-length": str(len(answer))}
        if status == 401:
            headers["www-authenticate"] = "Bearer"
        await self._start(send, status, {**headers, "connection": "close"} if closes else headers)
        await send({"type": "http.response.body", "body": answer})

    async def _reply_with_heartbeats(self, send: Send, working: asyncio.Future[tuple[int, bytes | Download]]) -> None:
        await self._start(send, 200, {**_JSON, "x-accel-buffering": "no"})
        while not working.done():
            await send({"type": "http.response.body", "body": b" ", "more_body": True})
            await _ends_soon(working)
        await send({"type": "http.response.body", "body": working.result()[1]})

    async def _send_download(self, receive: Receive, send: Send, download: Download) -> None:
        await self._start(send, download.status, download.headers)
        await send({"type": "http.response.body", "body": download.first, "more_body": download.rest is not None})
        if download.rest is None:
            return
        hung_up = asyncio.ensure_future(receive())
        # After a failure the body ends short of its length. The client asks for the rest, and gets the error then.
        with contextlib.suppress(WorkspaceError), contextlib.ExitStack() as stack:
            stack.callback(hung_up.cancel)
            while not hung_up.done():
                chunk = await asyncio.get_running_loop().run_in_executor(self._threads, next, download.rest, None)
                await send({"type": "http.response.body", "body": bytes(chunk or b""), "more_body": chunk is not None})
                if chunk is None:
                    return


async def _ends_soon(working: asyncio.Future[tuple[int, bytes | Download]]) -> bool:
    await asyncio.wait([working], timeout=protocol.HEARTBEAT_SECONDS)
    return working.done()


def _check_headers(request: Request) -> None:
    theirs = request.headers.get(protocol.VERSION_HEADER, protocol.VERSION)
    if theirs != protocol.VERSION or not request.scope["path"].startswith(f"{protocol.PREFIX}/"):
        message = f"This server has version {protocol.VERSION} of the protocol, beneath {protocol.PREFIX}/."
        raise InvalidInput(message, "install the same release of agent-workspace-store on both.")
    if not request.headers.get("authorization", "").lower().startswith("bearer "):
        raise _NoEntry("This needs a token.", "send it as `Authorization: Bearer TOKEN`.")
    if int(request.headers.get("content-length", 0)) > protocol.BODY_BYTES:
        raise protocol.too_large()


def _key(request: Request, secret: str) -> str | None:
    """No client can take another's key, and the same key for another route is another request."""
    key = request.headers.get(protocol.KEY_HEADER)
    if not key:
        return None
    return hashlib.sha256(ascii((secret, key, request.method, request.scope["path"])).encode()).hexdigest()[:24]


def _failure(error: WorkspaceError) -> tuple[int, bytes]:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
    if isinstance(error, _NoEntry | protocol.TooLarge):
        status = 401 if isinstance(error, _NoEntry) else 413
    return status, wire.encode({"error": error})
