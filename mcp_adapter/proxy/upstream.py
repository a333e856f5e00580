"""One server behind the proxy: its connection, which is made again when it has broken."""

from __future__ import annotations

import asyncio
import contextlib
import math
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, TypeVar

import anyio
from mcp import Client, MCPError, types
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.subscriptions import ServerEvent, event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError
from workspace.mcp_adapter.proxy.config import ServerConfig
from workspace.mcp_adapter.proxy.repairs import repair
from workspace.mcp_adapter.proxy.transports import open_streams

T = TypeVar("T")

START_SECONDS = 45.0
_ROOTS_SECONDS = 0.3


class UpstreamError(MCPError):
    """The server could not be reached, went away, or gave an answer that cannot be read."""

    def __init__(self, message: str) -> None:
        super().__init__(types.INTERNAL_ERROR, message)


class _Connection:
    """One run of a server's process, or one session with it."""

    def __init__(self) -> None:
        self.client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.ended = asyncio.Event()
        self._is_retired = False
        self._requests = 0

    def takes_requests(self) -> bool:
        if not self.client.done():  # it is still starting, and requests wait for it
            return True
        return not self.ended.is_set() and not self._is_retired

    def retire(self) -> None:
        """End when the requests under way have their answers, which tell whether they were carried out."""
        self._is_retired = True
        if not self._requests:
            self.ended.set()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1
            if self._is_retired:
                self.retire()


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
        self._is_for_modern_client = options["mode"] == "auto"
        self._objects_only = True
        self._connections: list[_Connection] = []
        self._warned: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._subscribed: set[str] = set()
        self._has_connected = False

    async def client(self) -> Client:
        """The connected client. Only a request starts the server, so one that keeps dying cannot cause a loop."""
        return await asyncio.shield(self._current().client)

    def is_starting(self) -> bool:
        """Whether a connection is being made, so that `capabilities` may not be known yet."""
        return any(not connection.client.done() for connection in self._connections)

    def warn_once(self, message: str) -> None:
        """Tell the person, through the log that clients keep of standard error."""
        if message not in self._warned:
            self._warned.add(message)
            print(message, file=sys.stderr)

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Make a request. One refused for a stale session was not carried out, and is made again in a new one."""
        for _ in range(2):
            with contextlib.suppress(SessionNotFoundError):
                return await self._ask_once(request)
        raise UpstreamError(
            f"The server {self.name} refuses even a new session, so the request was not carried out.\n"
            "Next: try again later."
        )

    async def _ask_once(self, request: Callable[[Client], Awaitable[T]]) -> T:
        connection = self._current()
        try:
            with connection.in_use():
                return await request(await asyncio.shield(connection.client))
        except (ConnectionClosedError, anyio.ClosedResourceError, anyio.BrokenResourceError):
            connection.ended.set()
            raise UpstreamError(
                f"The server {self.name} went away during the request, which may or may not have taken effect.\n"
                "Next: it is restarted at the next call. Check before you repeat anything that changes something."
            ) from None
        except SessionNotFoundError:
            connection.retire()
            raise
        except (ValidationError, MCPError) as error:
            if isinstance(error, MCPError) and error.code != types.PARSE_ERROR:
                raise
            problem = " ".join(str(error).split())[:300]
            raise UpstreamError(
                f"The server {self.name} did answer, but its answer cannot be read: {problem}\n"
                "Next: take it that the request was carried out, and do not repeat what changes something."
            ) from None

    async def subscribe(self, uri: str) -> None:
        """Have the server announce changes of a resource, also after a restart."""
        if uri not in self._subscribed:
            await self.ask(lambda client: self._subscribe_to(client, [uri]))
            self._subscribed.add(uri)

    async def unsubscribe(self, uri: str) -> None:
        """End a subscription with an older server. A newer one goes on announcing."""
        if uri not in self._subscribed:
            return
        connected = await self.client()
        if connected.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._subscribed.discard(uri)
            request = types.UnsubscribeRequest(params=types.UnsubscribeRequestParams(uri=uri))
            await self.ask(lambda client: client.session.send_request(request, types.EmptyResult))

    async def close(self) -> None:
        """End every connection, without waiting for a server that is still starting."""
        for connection in self._connections:
            connection.ended.set()
        if self.is_starting():
            for task in self._tasks:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _current(self) -> _Connection:
        """The connection for a new request, which is begun if there is none."""
        if not self._connections or not self._connections[-1].takes_requests():
            self._connections = [connection for connection in self._connections if not connection.ended.is_set()]
            self._connections.append(_Connection())
            self._spawn(self._run_connection(self._connections[-1]))
        return self._connections[-1]

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _run_connection(self, connection: _Connection) -> None:
        """The SDK's contexts must be left by the task that entered them, so each connection has a task."""
        # Some servers know only the newer protocol, and some exit when they are asked about it.
        modes = ["auto", "legacy"] if self._options["mode"] == "auto" else ["legacy", "auto"]
        try:
            while not connection.client.done():
                try:
                    await self._connect(modes.pop(0), connection)
                except Exception as error:
                    try_other_mode = modes and isinstance(_innermost(error), MCPError)
                    if not connection.client.done() and not try_other_mode:
                        message = f"The server {self.name} could not be started: {_reason(error)}"
                        connection.client.set_exception(UpstreamError(message))
                        connection.client.exception()  # or asyncio logs it when nobody is waiting any more
        finally:
            connection.ended.set()

    async def _connect(self, mode: str, connection: _Connection) -> None:
        """Connect in one protocol mode, and stay connected until the connection is ended."""

        def on_end() -> None:
            if connection.client.done():
                connection.ended.set()

        options: dict[str, Any] = {**self._options, "mode": mode, "message_handler": self._on_notification}
        with anyio.fail_after(START_SECONDS) as starting:
            async with Client(self._transport(on_end), cache=None, validate_tool_results=False, **options) as client:
                is_modern = client.protocol_version in MODERN_PROTOCOL_VERSIONS
                self._objects_only = not (is_modern and self._is_for_modern_client)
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
                connection.client.set_result(client)
                await connection.ended.wait()

    @contextlib.asynccontextmanager
    async def _transport(self, on_end: Callable[[], None]) -> AsyncIterator[Any]:
        """The server's streams. The end of its output is noticed at once, and not only by the next request."""
        async with contextlib.AsyncExitStack() as stack:
            incoming, outgoing = await open_streams(self._config, stack, on_end)
            send, receive = anyio.create_memory_object_stream[Any](16)

            async def relay() -> None:
                with send, contextlib.suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
                    async for message in incoming:
                        payload = getattr(message, "message", None)  # the stream also carries exceptions
                        repair(getattr(payload, "result", None), objects_only=self._objects_only)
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
        event = event_from_wire(message.method, params)
        if event:
            await self._publish(event)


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
