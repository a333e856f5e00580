"""The MCP server and the proxy, beside the least that the same SDK can do. All calls alternate within one run."""

import asyncio
import contextlib
import statistics
import sys
import tempfile
import time

from mcp import Client, StdioServerParameters, types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from workspace import Workspace

CALLS = 1000
TEXT = "A small note of the kind that agents pass each other.\n" * 20


def process(*arguments):
    return StdioServerParameters(command=sys.executable, args=list(arguments))


async def serve(list_tools, call_tool):
    server = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


async def empty_server():
    async def list_tools(*_):
        return types.ListToolsResult(tools=[types.Tool(name="empty", input_schema={"type": "object"})])

    async def call_tool(*_):
        return types.CallToolResult(content=[types.TextContent(text="")])

    await serve(list_tools, call_tool)


async def bare_proxy(mode):
    async with Client(process(__file__, "server"), mode=mode) as upstream:
        await serve(lambda *_: upstream.list_tools(), lambda _, call: upstream.call_tool(call.name, call.arguments))


async def measure(folder, mode):
    ours = ("-m", "workspace", "-w", folder)
    contenders = {
        "empty": (process(__file__, "server"), "empty", {}),
        "read": (process(*ours, "mcp"), "workspace_read", {"target": "note.md"}),
        "bare": (process(__file__, "proxy", mode), "empty", {}),
        "proxy": (process(*ours, "proxy", "--", sys.executable, __file__, "server"), "empty", {}),
    }
    times = {name: [] for name in contenders}
    async with contextlib.AsyncExitStack() as stack:
        clients = {name: await stack.enter_async_context(Client(one[0], mode=mode)) for name, one in contenders.items()}
        for _ in range(CALLS):
            for name, (_, tool, arguments) in contenders.items():
                started = time.perf_counter()
                result = await clients[name].call_tool(tool, arguments)
                times[name].append(time.perf_counter() - started)
                assert not result.is_error
    return {name: statistics.median(taken) * 1000 for name, taken in times.items()}


def main():
    print("| call | protocol | ours | beside | ratio | target |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
        ws.put("note.md", TEXT)
        for mode, protocol in (("legacy", "2025-11-25"), ("auto", "2026-07-28")):
            took = asyncio.run(measure(folder, mode))
            for call, ours, other, target in (("read 1 kB", "read", "empty", 2), ("proxied", "proxy", "bare", 1.5)):
                figures = f"{took[ours]:.2f} ms | {took[other]:.2f} ms | {took[ours] / took[other]:.2f}"
                print(f"| {call} | {protocol} | {figures} | {target} |")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    else:
        asyncio.run(empty_server() if sys.argv[1] == "server" else bare_proxy(sys.argv[2]))
