"""`workspace mcp`: the workspace's tools and resources over stdio."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from importlib.metadata import version
from itertools import islice
from typing import Any

from mcp import types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.subscriptions import ResourcesListChanged, ResourceUpdated
from workspace.mcp_adapter import resources
from workspace.mcp_adapter.definitions import unescaped
from workspace.mcp_adapter.notices import Notices
from workspace.mcp_adapter.toolset import Toolset

from workspace import WorkspaceError
from workspace.store.paths import SCHEME

Context = ServerRequestContext[Any]

INSTRUCTIONS = (
    "A versioned folder shared with other agents and people. Hand over references (art_...), not content. To learn "
    "something from a large file, look at its preview, then query or grep it; do not page through it. Search before "
    "you fetch something again."
)
_POLL_SECONDS = 0.2


def new_server(name: str, instructions: str) -> Server[Any]:
    server: Server[Any] = Server(name, version=version("agent-workspace-store"), instructions=instructions)
    server.middleware.clear()  # the SDK's only own is telemetry
    return server


def with_handlers(toolset_of: Callable[[Context], Toolset], *, resources_too: bool) -> Server[Any]:
    server = new_server("workspace", INSTRUCTIONS)

    async def list_tools(context: Context, _: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=toolset_of(context).listing())

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        return await toolset_of(context).call(params.name, params.arguments or {})

    async def list_resources(context: Context, params: types.PaginatedRequestParams) -> types.ListResourcesResult:
        toolset = toolset_of(context)
        return await toolset.in_thread(lambda: resources.page(toolset.ws, params.cursor))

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
    if resources_too:
        server.add_request_handler("resources/list", types.PaginatedRequestParams, list_resources)
        server.add_request_handler("resources/templates/list", types.PaginatedRequestParams, list_templates)
        server.add_request_handler("resources/read", types.ReadResourceRequestParams, read_resource)
    return server


async def serve(toolset: Toolset) -> None:
    can_read, watching = "workspace_read" in toolset.tools, None
    server = with_handlers(lambda _: toolset, resources_too=can_read)
    if can_read:
        latest = toolset.ws._store.read(lambda catalog: catalog.last_seq())
        watching = asyncio.create_task(_watch(toolset, Notices(server), latest))
    try:
        async with stdio_server() as (incoming, outgoing):
            await server.run(
                incoming, outgoing, server.create_initialization_options(NotificationOptions(resources_changed=True))
            )
    finally:
        if watching:
            watching.cancel()


async def _watch(toolset: Toolset, notices: Notices, after: int) -> None:
    """Pass on what any process has changed. A look at a subscribed path also captures a person's edit to it."""
    ws = toolset.ws

    def changes() -> tuple[int, set[str]]:
        for uri in list(notices.wanted)[:200]:
            with contextlib.suppress(WorkspaceError):
                ws.stat(unescaped(ws, uri))
        events = list(islice(ws.events(after), 5000))
        return events[-1].seq if events else after, {event.path for event in events if event.artifact}

    while True:
        await asyncio.sleep(max(_POLL_SECONDS, ws._store.storage.polling.longest))
        with contextlib.suppress(WorkspaceError):  # calls will report it, and the next look may succeed
            after, changed = await toolset.in_thread(changes)
            for uri in (uri for path in changed for uri in {resources.uri_of(path), SCHEME + path}):
                await notices.publish(ResourceUpdated(uri))
            if changed:  # the list shows sizes too
                await notices.publish(ResourcesListChanged())
