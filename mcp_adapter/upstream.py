"""One server behind the proxy: its connection, which is made again when it has broken."""

from __future__ import annotations

import asyncio
import contextlib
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
from mcp.shared.subscriptions import ServerEvent, ToolsListChanged, event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from workspace.mcp_adapter.config import Endpoint

T = TypeVar("T")

START_SECONDS = 45.0


class Down(MCPError):
    """The server could not be reached, or went away."""

    def __init__(self, message: str) -> None:
        super().__init__(types.INTERNAL_ERROR, message)


class Upstream:
    def __init__(
        self, endpoint: Endpoint, options: dict[str, Any], publish: Callable[[ServerEvent], Awaitable[None]]
    ) -> None:
        """`options` are for the SDK's client: the protocol mode, and callbacks for what the real client offers."""
        self.name = endpoint.name
        self.capabilities = types.ServerCapabilities()
        self.instructions = ""
        self._endpoint, self._options, self._publish = endpoint, options, publish
        self._connection: asyncio.Future[Client] | None = None
        self._broken = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._subscribed: set[str] = set()
        self._has_failed = False

    async def client(self) -> Client:
        """Starts the server if need be. That waits for a request, so a server that keeps dying cannot spin."""
        if self._connection is None or (self._connection.done() and self._broken.is_set()):
            self._connection, self._broken = asyncio.get_running_loop().create_future(), asyncio.Event()
            self._spawn(self._keep(self._connection, self._broken))
        return await asyncio.shield(self._connection)

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        client = await self.client()
        broken = self._broken
        try:
            return await request(client)
        except (ConnectionClosedError, SessionNotFoundError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            broken.set()
            raise Down(
                f"The server {self.name} went away during the request, which may or may not have taken effect.\n"
                "Next: it is restarted at the next call. Check before you repeat anything that changes something."
            ) from None

    async def subscribe(self, uri: str) -> None:
        if uri not in self._subscribed and self.capabilities.resources and self.capabilities.resources.subscribe:
            await self.ask(lambda client: self._follow(client, [uri]))
            self._subscribed.add(uri)

    async def close(self) -> None:
        self._broken.set()
        if self._connection and not self._connection.done():
            for task in self._tasks:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Any) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def _keep(self, connection: asyncio.Future[Client], broken: asyncio.Event) -> None:
        """The SDK's contexts must be left by the task that entered them, so each connection has a task."""
        try:
            with anyio.fail_after(START_SECONDS) as starting:
                options: dict[str, Any] = {
                    **self._options,
                    "message_handler": self._hear,
                    "cache": None,
                    "validate_tool_results": False,
                }
                async with Client(self._transport(broken), **options) as client:
                    self.capabilities, self.instructions = client.server_capabilities, client.instructions or ""
                    await self._follow(client, [*self._subscribed], lists=True)
                    starting.deadline = float("inf")
                    connection.set_result(client)
                    if self._has_failed:
                        await self._publish(ToolsListChanged())
                    await broken.wait()
        except Exception as error:
            if not connection.done():
                self._options = {**self._options, "mode": "auto"}  # it may speak only the newer protocol
                connection.set_exception(Down(f"The server {self.name} could not be started: {_reason(error)}"))
                connection.exception()
        finally:
            self._has_failed = True
            broken.set()

    @contextlib.asynccontextmanager
    async def _transport(self, broken: asyncio.Event) -> AsyncIterator[Any]:
        """The server's streams. The end of its output is noticed at once, and not only by the next request."""
        endpoint = self._endpoint
        async with contextlib.AsyncExitStack() as stack:
            if endpoint.command:
                environment = {**os.environ, **endpoint.env}
                started = StdioServerParameters(
                    command=endpoint.command, args=endpoint.args, env=environment, cwd=endpoint.cwd
                )
                incoming, outgoing = await stack.enter_async_context(stdio_client(started))
            elif endpoint.sse:
                incoming, outgoing = await stack.enter_async_context(sse_client(endpoint.url, headers=endpoint.headers))
            else:
                http = httpx2.AsyncClient(headers=endpoint.headers, timeout=httpx2.Timeout(30, read=None))
                await stack.enter_async_context(http)
                streams = streamable_http_client(endpoint.url, http_client=http, max_sse_event_size=None)
                incoming, outgoing = await stack.enter_async_context(streams)
            send, receive = anyio.create_memory_object_stream[Any](16)

            async def relay() -> None:
                with send, contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                    async for message in incoming:
                        await send.send(message)
                await anyio.sleep(0.05)  # the last answers are delivered before the connection is taken down
                broken.set()

            group = await stack.enter_async_context(anyio.create_task_group())
            group.start_soon(relay)
            stack.callback(group.cancel_scope.cancel)
            yield receive, outgoing

    async def _follow(self, client: Client, uris: list[str], *, lists: bool = False) -> None:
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

    async def _hear(self, message: Any) -> None:
        """An older server's notifications. A newer one's come through `listen`."""
        if not isinstance(message, Exception):
            params = message.params.model_dump(by_alias=True) if message.params else {}
            is_listened_to = any("subscriptionId" in key for key in params.get("_meta") or ())
            if not is_listened_to and (event := event_from_wire(message.method, params)):
                await self._publish(event)


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it did not answer in {START_SECONDS:g} s."
    if isinstance(error, ConnectionClosedError) and error.__cause__ is None:
        return "it exited or hung up. Its own messages are in the proxy's standard error."
    return f"{str(error.__cause__ or error)[:300] or type(error).__name__}."
