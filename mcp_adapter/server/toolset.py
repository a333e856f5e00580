"""The workspace's own tools on an MCP connection."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import contextvars
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from mcp import types
from workspace.mcp_adapter.tools.definitions import Reply, Tool

from workspace import Workspace, WorkspaceError
from workspace.api import for_file_tools

T = TypeVar("T")

DEADLINE_SECONDS = 48.0

# Many threads sleep in waits and locks. There must still be one free for the write that they are waiting for.
_THREADS = 256


def thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "workspace-tool")


class Toolset:
    """The tools that one client may call, bound to its workspace.

    It owns the threads in which calls run, and the deadline on each call. `ws` is the handle for the file tools, from
    which actions, tasks and memories are hidden; `with_records` sees them too.
    """

    def __init__(self, ws: Workspace, tools: list[Tool], threads: ThreadPoolExecutor | None = None) -> None:
        self.with_records = ws
        self.ws = for_file_tools(ws)
        self.tools = {tool.name: tool for tool in tools}
        self._threads = threads or thread_pool()

    def listing(self) -> list[types.Tool]:
        return [
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                annotations=types.ToolAnnotations.model_validate({**tool.hints, "openWorldHint": False}),
            )
            for tool in self.tools.values()
        ]

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._submit(work))

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if name not in self.tools:
            return error_result(f"There is no tool {name[:80]!r}.\nNext: use {', '.join(self.tools)}.")
        tool = self.tools[name]
        ws = self.with_records if tool.on_records else self.ws
        running = self._submit(lambda: tool.call(ws, arguments))
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                return as_result(await asyncio.wrap_future(running))
        except asyncio.CancelledError:
            running.add_done_callback(_undo)
            raise
        except TimeoutError:
            running.add_done_callback(_undo)
        advice = "call again shortly" if tool.hints["readOnlyHint"] else "look before you repeat it"
        return error_result(f"{name} is still running after {DEADLINE_SECONDS:g} s, and may finish.\nNext: {advice}.")

    def _submit(self, work: Callable[[], T]) -> Future[T]:
        return self._threads.submit(contextvars.copy_context().run, work)


def as_result(reply: Reply) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=reply.text.encode(errors="replace").decode())]
    if reply.image:
        data, media_type = reply.image
        content.append(types.ImageContent(data=base64.b64encode(data).decode(), mime_type=media_type))
    return types.CallToolResult(content=content, is_error=reply.is_error)


def error_result(text: str) -> types.CallToolResult:
    return as_result(Reply(text, is_error=True))


def _undo(finished: Future[Reply]) -> None:
    """Undo a call that nobody waits for any more. Its thread cannot be stopped, and may have won a lock since."""
    if finished.cancelled() or finished.exception():
        return
    undo = finished.result().undo
    if undo:
        with contextlib.suppress(WorkspaceError):
            undo()
