"""The streams to one server: a child process, streamable HTTP, or the older HTTP with server-sent events."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import httpx2
from mcp import StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from workspace.mcp_adapter.proxy.config import ServerConfig

_PING = {"jsonrpc": "2.0", "id": "workspace-proxy-session", "method": "ping"}
_PING_SECONDS = 10


async def open_streams(config: ServerConfig, stack: contextlib.AsyncExitStack, on_end: Callable[[], None]) -> Any:
    """Start the server or connect to it. Its incoming and outgoing streams close with `stack`.

    `on_end` is called if the streams stay open and are of no more use.
    """
    if config.command:
        environment = {**os.environ, **config.env}
        process = StdioServerParameters(command=config.command, args=config.args, env=environment, cwd=config.cwd)
        return await stack.enter_async_context(stdio_client(process))
    if config.sse:
        factory = partial(httpx2.AsyncClient, event_hooks={"response": [partial(_end_if_refused, on_end)]})
        return await stack.enter_async_context(sse_client(config.url, config.headers, httpx_client_factory=factory))
    http = httpx2.AsyncClient(headers=config.headers, timeout=httpx2.Timeout(30, read=None))
    http.event_hooks["response"].append(partial(_mark_lost_session, http))
    await stack.enter_async_context(http)
    streams = streamable_http_client(config.url, http_client=http, max_sse_event_size=None)
    return await stack.enter_async_context(streams)


async def _end_if_refused(on_end: Callable[[], None], response: httpx2.Response) -> None:
    """Once a message has been refused, the SDK's SSE client sends no other, and its caller would wait for ever."""
    if response.is_error:
        on_end()


async def _mark_lost_session(http: httpx2.AsyncClient, response: httpx2.Response) -> None:
    """Give a refusal the status 404 if, and only if, the server has lost the session. The SDK goes by that.

    Many servers answer a stale session with 400, and some answer a bad request with 404. The session is lost if a ping
    in it is refused in the same way.
    """
    request = response.request
    is_in_session = request.method == "POST" and MCP_SESSION_ID in request.headers
    if response.status_code not in (400, 404) or not is_in_session or request.extensions.get("is_ping"):
        return
    await response.aread()
    headers = {name: value for name, value in request.headers.items() if name != "content-length"}
    ping = http.build_request(
        "POST", request.url, json=_PING, headers=headers, timeout=_PING_SECONDS, extensions={"is_ping": True}
    )
    try:
        async with contextlib.aclosing(await http.send(ping, stream=True)) as answer:
            if answer.is_success:
                response.status_code = 400
            elif answer.status_code == response.status_code:
                await answer.aread()
                code = _error_code(answer)
                if code == _error_code(response) and code != types.METHOD_NOT_FOUND:
                    response.status_code = 404
    except httpx2.HTTPError:
        pass  # the status stays as the server gave it


def _error_code(response: httpx2.Response) -> object:
    try:
        return response.json()["error"]["code"]
    except (ValueError, KeyError, TypeError):
        return None
