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

T = TypeVar("T")

DEADLINE_SECONDS = 48.0

_THREADS = 256  # mostly asleep in waits, which must not keep the write that ends them from running


def threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "workspace-tool")


class Toolset:
    def __init__(self, ws: Workspace, tools: list[Tool], shared: ThreadPoolExecutor | None = None) -> None:
        self.with_records = ws
        self.ws = ws._for_file_tools()
        self.tools = {tool.name: tool for tool in tools}
        self._threads = shared or threads()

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
            return as_result(Reply(f"There is no tool {name[:80]!r}.\nNext: use {', '.join(self.tools)}.", True))
        tool = self.tools[name]
        running = self._submit(lambda: tool.call(self.with_records if tool.on_records else self.ws, arguments))
        try:
            async with asyncio.timeout(DEADLINE_SECONDS):
                return as_result(await asyncio.wrap_future(running))
        except (TimeoutError, asyncio.CancelledError) as interruption:
            running.add_done_callback(_undo)  # a thread cannot be stopped, and may yet win a lock that nobody knows of
            if isinstance(interruption, asyncio.CancelledError):
                raise
        advice = "call again shortly" if self.tools[name].hints["readOnlyHint"] else "look before you repeat it"
        return as_result(
            Reply(f"{name} is still running after {DEADLINE_SECONDS:g} s, and may finish.\nNext: {advice}.", True)
        )

    def _submit(self, work: Callable[[], T]) -> Future[T]:
        return self._threads.submit(contextvars.copy_context().run, work)


def as_result(reply: Reply) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(text=reply.text.encode(errors="replace").decode())]
    if reply.image:
        content.append(types.ImageContent(data=base64.b64encode(reply.image[0]).decode(), mime_type=reply.image[1]))
    return types.CallToolResult(content=content, is_error=reply.is_error)


def _undo(finished: Future[Reply]) -> None:
    if not finished.cancelled() and not finished.exception() and (undo := finished.result().undo):
        with contextlib.suppress(WorkspaceError):
            undo()
