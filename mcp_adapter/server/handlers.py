"""The request handlers that the stdio server and the HTTP endpoint share."""

from __future__ import annotations

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from workspace.mcp_adapter.server import resources
from workspace.mcp_adapter.server.toolset import Toolset

Context = ServerRequestContext[Any]

INSTRUCTIONS = (
    "A versioned folder shared with other agents and people. Hand over references (art_...), not content. To learn "
    "something from a large file, look at its preview, then query or grep it; do not page through it. Search before "
    "you fetch something again."
)


def new_server(name: str, instructions: str) -> Server[Any]:
    """A server with no handlers yet."""
    server: Server[Any] = Server(name, version=version("agent-workspace-store"), instructions=instructions)
    server.middleware.clear()  # the only middleware that the SDK adds is telemetry
    return server


def workspace_server(toolset_of: Callable[[Context], Toolset], *, with_resources: bool) -> Server[Any]:
    """A server of a workspace's tools and resources. `toolset_of` gives the toolset that answers a request."""
    server = new_server("workspace", INSTRUCTIONS)

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=toolset_of(context).listing())

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await toolset_of(context).call(params.name, params.arguments or {})

    async def list_resources(context: Context, params: types.PaginatedRequestParams) -> types.ListResourcesResult:
        toolset = toolset_of(context)
        return await toolset.in_thread(lambda: resources.list_page(toolset.ws, params.cursor))

    async def list_templates(*_: object) -> types.ListResourceTemplatesResult:
        return types.ListResourceTemplatesResult(resource_templates=[resources.TEMPLATE])

    async def read_resource(context: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        toolset = toolset_of(context)
        return await toolset.in_thread(lambda: resources.read(toolset.ws, params.uri))

    async def list_prompts(*_: object) -> types.ListPromptsResult:
        return types.ListPromptsResult(prompts=[])

    server.add_request_handler("tools/list", types.PaginatedRequestParams, list_tools)
    server.add_request_handler("tools/call", types.CallToolRequestParams, call_tool)
    server.add_request_handler("prompts/list", types.PaginatedRequestParams, list_prompts)
    if with_resources:
        server.add_request_handler("resources/list", types.PaginatedRequestParams, list_resources)
        server.add_request_handler("resources/templates/list", types.PaginatedRequestParams, list_templates)
        server.add_request_handler("resources/read", types.ReadResourceRequestParams, read_resource)
    return server
