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

from workspace.web.gate import Visitor

REQUEST_BYTES = 32 * 1024 * 1024


class Endpoint:
    def __init__(self, groups: str) -> None:
        tools = {limited: choose(groups, read_only=limited, allow_import=[]) for limited in (False, True)}
        threads = toolset.threads()

        @functools.lru_cache(maxsize=1024)
        def of_visitor(visitor: Visitor) -> Toolset:
            return Toolset(visitor.ws, tools[visitor.ws._store.room.read_only], threads)

        def of_request(context: ServerRequestContext[Any]) -> Toolset:
            assert context.request is not None
            return of_visitor(context.request.scope["visitor"])

        self.manager = StreamableHTTPSessionManager(
            handlers.with_handlers(of_request, resources_too="read" in groups),
            json_response=True,
            stateless=True,
            security_settings=TransportSecuritySettings(enable_dns_rebinding_protection=False),  # the gate does that
            max_request_body_size=REQUEST_BYTES,
        )
        self.route = Route("/mcp", self)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        serve = self.manager.handle_request if scope["method"] == "POST" else Response(None, 405, {"allow": "POST"})
        await serve(scope, receive, send)
