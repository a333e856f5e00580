"""MCP over streamable HTTP. There are no sessions: each request is served for whoever its token names."""

from __future__ import annotations

import functools
from typing import Any

from mcp.server import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send
from workspace.mcp_adapter.server import handlers, toolset
from workspace.mcp_adapter.server.toolset import Toolset
from workspace.mcp_adapter.tools.groups import choose

from workspace.api import access_of
from workspace.web.gate import Visitor

REQUEST_BYTES = 32 * 1024 * 1024


class Endpoint:
    """The /mcp route of `workspace serve`.

    It owns the SDK's request manager, which the application must run, and a toolset for each recent visitor. All the
    toolsets share one thread pool.
    """

    def __init__(self, groups: str) -> None:
        tools = {read_only: choose(groups, read_only=read_only, allow_import=[]) for read_only in (False, True)}
        threads = toolset.thread_pool()

        @functools.lru_cache(maxsize=1024)
        def of_visitor(visitor: Visitor) -> Toolset:
            return Toolset(visitor.ws, tools[access_of(visitor.ws).scope.read_only], threads)

        def of_request(context: ServerRequestContext[Any]) -> Toolset:
            assert context.request is not None
            return of_visitor(context.request.scope["visitor"])

        self.manager = StreamableHTTPSessionManager(
            handlers.workspace_server(of_request, with_resources="read" in groups),
            json_response=True,
            stateless=True,
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # the gate does that
            max_request_body_size=REQUEST_BYTES,
        )
        self.route = Route("/mcp", self)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "POST":
            await self.manager.handle_request(scope, receive, send)
        else:
            refusal = Response(status_code=405, headers={"allow": "POST"})
            await refusal(scope, receive, send)
