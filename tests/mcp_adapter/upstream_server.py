"""An MCP server for the proxy to stand in front of: `upstream_server.py NAME [PORT]`."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

NAME = sys.argv[1]
server = MCPServer(NAME, instructions=f"This is {NAME}.", log_level="ERROR")


class Row(BaseModel):
    id: int
    name: str


class Page(BaseModel):
    rows: list[Row]
    total: int


class Batch(BaseModel):
    rows: list[Row]
    notes: list[str] | None = None


@server.tool()
def rows(count: int) -> Page:
    """List some rows."""
    return Page(rows=[Row(id=n, name=f"row {n}") for n in range(count)], total=count)


@server.tool(structured_output=False)
def text(lines: int) -> str:
    return f"{'x' * 98}é\n" * lines


@server.tool()
def whoami() -> str:
    return f"{NAME} {os.getpid()} {os.environ.get('PLANTED')}"


@server.tool(name=f"{NAME}_receive")
def receive(batch: Batch, label: str = "") -> str:
    return f"{len(batch.rows)} rows, notes of {[len(note) for note in batch.notes or []]}, label {label}"


@server.tool()
def fail(size: int) -> str:
    raise ToolError("no " * size)


@server.tool()
def crash() -> str:
    os._exit(3)


@server.tool()
async def slow(marker: str, ctx: Context) -> str:
    try:
        await ctx.report_progress(1, 2, "half")
        await asyncio.sleep(600)
    finally:
        Path(marker).write_text("cancelled")
    return "finished"


@server.tool()
async def change(ctx: Context) -> str:
    server.add_tool(lambda: "new", name="added")
    await ctx.notify_tools_changed()
    await ctx.notify_resource_updated("demo://greeting")
    if ctx.session.can_send_request:
        await ctx.session.send_tool_list_changed()
    return "changed"


@server.prompt()
def greet(who: str) -> str:
    return f"{NAME} greets {who}"


@server.resource("demo://greeting")
def greeting() -> str:
    return f"hello from {NAME}"


@server.resource(f"{NAME}://echo/{{word}}")
def echo(word: str) -> str:
    return word


if len(sys.argv) > 2:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
