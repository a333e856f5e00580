"""One server behind the proxy: its connection, which is made again when it has broken."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.subscriptions import ServerEvent, event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError
from workspace.mcp_adapter.proxy.config import ServerConfig

T = TypeVar("T")

START_SECONDS = 45.0
_ROOTS_SECONDS = 0.3


class UpstreamError(MCPError):
    """The server could not be reached, went away, or gave an answer that cannot be read."""

    def __init__(self, message: str) -> None:
        super().__init__(types.INTERNAL_ERROR, message)


class Upstream:
    """One server behind the proxy.

    It owns the server's process or HTTP connection, the tasks that serve it, and the subscriptions to renew after a
    restart.
    """

    def __init__(
        self, config: ServerConfig, options: dict[str, Any], publish: Callable[[ServerEvent], Awaitable[None]]
    ) -> None:
        """`options` are for the SDK's client: the protocol mode, and callbacks for what the real client offers."""
        self.name = config.name
        self.capabilities = types.ServerCapabilities()
        self.instructions = ""
        self._config = config
        self._options = options
        self._publish = publish
        self._connection: asyncio.Future[Client] | None = None
        self._broken = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._subscribed: set[str] = set()
        self._has_connected = False

    async def client(self) -> Client:
        """The connected client. Only a request starts the server, so one that keeps dying cannot cause a loop."""
        if self._connection is None or (self._connection.done() and self._broken.is_set()):
            self._connection = asyncio.get_running_loop().create_future()
            self._broken = asyncio.Event()
            self._spawn(self._run_connection(self._connection, self._broken))
        return await asyncio.shield(self._connection)

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        client = await self.client()
        broken = self._broken
        try:
            return await request(client)
        except (ConnectionClosedError, SessionNotFoundError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            broken.set()
            raise UpstreamError(
                f"The server {self.name} went away during the request, which may or may not have taken effect.\n"
                "Next: it is restarted at the next call. Check before you repeat anything that changes something."
            ) from None
        except (ValidationError, MCPError) as error:
            if isinstance(error, MCPError) and error.code != types.PARSE_ERROR:
                raise
            problem = " ".join(str(error).split())[:300]
            raise UpstreamError(
                f"The server {self.name} did answer, but its answer cannot be read: {problem}\n"
                "Next: take it that the request was carried out, and do not repeat what changes something."
            ) from None

    async def subscribe(self, uri: str) -> None:
        if uri not in self._subscribed:
            await self.ask(lambda client: self._subscribe_to(client, [uri]))
            self._subscribed.add(uri)

    async def unsubscribe(self, uri: str) -> None:
        if uri not in self._subscribed:
            return
        connected = await self.client()
        if connected.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._subscribed.discard(uri)
            request = types.UnsubscribeRequest(params=types.UnsubscribeRequestParams(uri=uri))
            await self.ask(lambda client: client.session.send_request(request, types.EmptyResult))

    async def close(self) -> None:
        self._broken.set()
        if self._connection and not self._connection.done():
            for task in self._tasks:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run_connection(self, connection: asyncio.Future[Client], broken: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them, so each connection has a task."""
        # Some servers know only the newer protocol, and some exit when they are asked about it.
        modes = ["auto", "legacy"] if self._options["mode"] == "auto" else ["legacy", "auto"]
        try:
            while not connection.done():
                try:
                    await self._connect(modes.pop(0), connection, broken)
                except Exception as error:
                    try_other_mode = modes and isinstance(_innermost(error), MCPError)
                    if not connection.done() and not try_other_mode:
                        message = f"The server {self.name} could not be started: {_reason(error)}"
                        connection.set_exception(UpstreamError(message))
                        connection.exception()  # or asyncio logs it when nobody is waiting any more
        finally:
            broken.set()

    async def _connect(self, mode: str, connection: asyncio.Future[Client], broken: asyncio.Event) -> None:
        """Connect in one protocol mode, resolve `connection`, and stay connected until `broken` is set."""

        def on_end() -> None:
            if connection.done():
                broken.set()

        options: dict[str, Any] = {**self._options, "mode": mode, "message_handler": self._on_notification}
        with anyio.fail_after(START_SECONDS) as starting:
            async with Client(self._transport(on_end), cache=None, validate_tool_results=False, **options) as client:
                self.capabilities = client.server_capabilities
                self.instructions = client.instructions or ""
                await self._subscribe_to(client, [], lists=True)
                for uri in list(self._subscribed):
                    with contextlib.suppress(MCPError):  # the resource may not have survived the restart
                        await self._subscribe_to(client, [uri])
                if self._has_connected and "list_roots_callback" in options:
                    # A restarted server asks for the roots now, and does not say when it has applied them.
                    await anyio.sleep(_ROOTS_SECONDS)
                starting.deadline = math.inf
                self._options["mode"] = mode
                self._has_connected = True
                connection.set_result(client)
                await broken.wait()

    @contextlib.asynccontextmanager
    async def _transport(self, on_end: Callable[[], None]) -> AsyncIterator[Any]:
        """The server's streams. The end of its output is noticed at once, and not only by the next request."""
        async with contextlib.AsyncExitStack() as stack:
            incoming, outgoing = await _open_streams(self._config, stack)
            send, receive = anyio.create_memory_object_stream[Any](16)

            async def relay() -> None:
                with send, contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                    async for message in incoming:
                        payload = getattr(message, "message", None)  # the stream also carries exceptions
                        _fill_in_defaults(getattr(payload, "result", None))
                        await send.send(message)
                await anyio.sleep(0.05)  # the last answers are delivered before the connection is taken down
                on_end()

            group = await stack.enter_async_context(anyio.create_task_group())
            group.start_soon(relay)
            stack.callback(group.cancel_scope.cancel)
            yield receive, outgoing

    async def _subscribe_to(self, client: Client, uris: list[str], *, lists: bool = False) -> None:
        """Subscribe to `uris`, and with `lists` to changes of the lists, which an older server sends unasked."""
        if client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            for uri in uris:
                request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
                await client.session.send_request(request, types.EmptyResult)
            return
        listening = asyncio.Event()

        async def listen() -> None:
            changes = dict.fromkeys(("tools_list_changed", "prompts_list_changed", "resources_list_changed"), lists)
            try:
                with contextlib.suppress(MCPError, SubscriptionLost):
                    async with client.listen(resource_subscriptions=uris, **changes) as events:
                        listening.set()
                        async for event in events:
                            await self._publish(event)
            finally:
                listening.set()

        self._spawn(listen())
        await listening.wait()

    async def _on_notification(self, message: Any) -> None:
        """An older server's notifications. A newer one's come through `listen`."""
        if isinstance(message, Exception):
            return
        params = message.params.model_dump(by_alias=True) if message.params else {}
        meta = params.get("_meta") or {}
        if any("subscriptionId" in key for key in meta):
            return
        if event := event_from_wire(message.method, params):
            await self._publish(event)


async def _open_streams(config: ServerConfig, stack: contextlib.AsyncExitStack) -> Any:
    """Start the server or connect to it. Its incoming and outgoing streams close with `stack`."""
    if config.command:
        environment = {**os.environ, **config.env}
        process = StdioServerParameters(command=config.command, args=config.args, env=environment, cwd=config.cwd)
        return await stack.enter_async_context(stdio_client(process))
    if config.sse:
        return await stack.enter_async_context(sse_client(config.url, headers=config.headers))
    http = httpx2.AsyncClient(headers=config.headers, timeout=httpx2.Timeout(30, read=None))
    await stack.enter_async_context(http)
    streams = streamable_http_client(config.url, http_client=http, max_sse_event_size=None)
    return await stack.enter_async_context(streams)


def _fill_in_defaults(result: object) -> None:
    """Fill in what servers often leave out and other clients do not miss, since the SDK would refuse all of it."""
    if not isinstance(result, dict):
        return
    if "structuredContent" in result:
        result.setdefault("content", [])
    tools = result.get("tools")
    if not isinstance(tools, list):
        return
    for tool in tools:
        if isinstance(tool, dict):
            schema = tool.get("inputSchema") or {}
            if isinstance(schema, dict):
                tool["inputSchema"] = {"type": "object", **schema}


def _innermost(error: BaseException) -> BaseException:
    return _innermost(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _reason(error: BaseException) -> str:
    error = _innermost(error)
    if isinstance(error, TimeoutError):
        return f"it did not answer in {START_SECONDS:g} s."
    if isinstance(error, ConnectionClosedError) and error.__cause__ is None:
        return "it exited or hung up. Its own messages are in the proxy's standard error."
    reason = str(error.__cause__ or error)[:300]
    return f"{reason or type(error).__name__}."
