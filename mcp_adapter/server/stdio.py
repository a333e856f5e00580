"""`workspace mcp`: the workspace's tools and resources over stdio."""

from __future__ import annotations

import asyncio
import contextlib
from itertools import islice

from mcp.server import NotificationOptions
from mcp.server.stdio import stdio_server
from mcp.shared.subscriptions import ResourcesListChanged, ResourceUpdated
from workspace.mcp_adapter.server import resources
from workspace.mcp_adapter.server.handlers import workspace_server
from workspace.mcp_adapter.server.notifications import Notifier
from workspace.mcp_adapter.server.toolset import Toolset
from workspace.mcp_adapter.tools.definitions import unescape_target

from workspace import WorkspaceError
from workspace.api import access_of
from workspace.store.paths import SCHEME

_POLL_SECONDS = 0.2


async def serve(toolset: Toolset) -> None:
    can_read = "workspace_read" in toolset.tools
    watching = None
    server = workspace_server(lambda _: toolset, with_resources=can_read)
    if can_read:
        latest = access_of(toolset.ws).last_seq()
        watching = asyncio.create_task(_watch(toolset, Notifier(server), latest))
    try:
        async with stdio_server() as (incoming, outgoing):
            options = server.create_initialization_options(NotificationOptions(resources_changed=True))
            await server.run(incoming, outgoing, options)
    finally:
        if watching:
            watching.cancel()


async def _watch(toolset: Toolset, notifier: Notifier, after: int) -> None:
    """Notify the client of what any process has changed since the event numbered `after`."""
    ws = toolset.ws

    def changes() -> tuple[int, set[str]]:
        for uri in list(notifier.watched)[:200]:
            with contextlib.suppress(WorkspaceError):
                ws.stat(unescape_target(ws, uri))  # this stores a person's edit to the file, which makes an event
        events = list(islice(ws.events(after), 5000))
        last_seq = events[-1].seq if events else after
        return last_seq, {event.path for event in events if event.artifact}

    while True:
        await asyncio.sleep(max(_POLL_SECONDS, access_of(ws).polling.longest))
        with contextlib.suppress(WorkspaceError):  # calls will report it, and the next poll may succeed
            after, changed = await toolset.in_thread(changes)
            for path in changed:
                for uri in {resources.uri_of(path), SCHEME + path}:  # a client may subscribe with or without escapes
                    await notifier.publish(ResourceUpdated(uri))
            if changed:  # the list shows sizes too
                await notifier.publish(ResourcesListChanged())
