"""200 MCP clients on one `workspace serve`. Each writes, reads, searches, and edits a file that all share."""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from workspace import Workspace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import serving

CLIENTS, SECONDS = 200, 30


async def work(server, me, ready, waits, errors):
    headers = {"authorization": f"Bearer {server.token}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=120, verify=False) as http,  # there is no TLS
        Client(streamable_http_client(f"{server.address}/mcp", http_client=http)) as client,
    ):
        await ready.wait()
        end = time.monotonic() + SECONDS
        for n in itertools.count():
            if time.monotonic() > end:
                return n
            for tool, arguments in (
                ("workspace_write", {"path": f"{me}/{n}.md", "content": f"note{me}x{n}"}),
                ("workspace_read", {"target": f"{me}/{n}.md"}),
                ("workspace_edit", {"path": "shared.md", "old": f"<{me}:{n}>", "new": f"<{me}:{n + 1}>"}),
                ("workspace_search", {"query": f"note{me}x{n}"}),
            ):
                start = time.perf_counter()
                result = await client.call_tool(tool, arguments)
                waits.append(time.perf_counter() - start)
                is_found = tool != "workspace_search" or f"{me}/{n}.md" in result.content[0].text
                errors += [result.content[0].text] * (result.is_error or not is_found)
    return None


async def main(ws, server):
    ready, waits, errors = asyncio.Barrier(CLIENTS), [], []
    rounds = await asyncio.gather(*(work(server, me, ready, waits, errors) for me in range(CLIENTS)))
    kept = sum(f"<{me}:{n}>" in ws.get("shared.md").decode() for me, n in enumerate(rounds))
    print(f"{len(waits):,} calls, {len(errors)} errors, {min(rounds)} to {max(rounds)} rounds of four for each client")
    print(f"Median wait {statistics.median(waits):.1f} s, longest {max(waits):.1f} s; {kept} clients' edits all kept")
    print(*errors[:3], sep="\n", end="")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, Workspace(root) as ws, serving(root) as server:
        ws.put("shared.md", "".join(f"<{me}:0>\n" for me in range(CLIENTS)))
        asyncio.run(main(ws, server))
