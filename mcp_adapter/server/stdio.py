"""`workspace mcp`: the workspace's tools and resources over stdio."""

from __future__ import annotations

import asyncio
import contextlib
from itertools import islice

from mcp.server import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.shared.subscriptions import ResourcesListChanged, ResourceUpdated
from workspace.mcp_adapter.server import resources
from workspace.mcp_adapter.server.handlers import with_handlers
from workspace.mcp_adapter.server.notifications import Notices
from workspace.mcp_adapter.server.toolset import Toolset
from workspace.mcp_adapter.tools.definitions import unescaped

from workspace import WorkspaceError
from workspace.store.paths import SCHEME

_POLL_SECONDS = 0.2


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
