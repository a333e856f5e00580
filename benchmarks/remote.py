"""A workspace through `serve`: what a call costs on loopback, and a crowd of clients before one bucket."""

import asyncio
import contextlib
import json
import os
import resource
import statistics
import sys
import time
from pathlib import Path

from timing import in_words, means, row, run, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import servers
from relay import Relay
from serving import serving

from workspace import Workspace
from workspace.web import grants

DATA = os.urandom(512).hex()
CLIENTS = int(os.environ.get("CLIENTS", 1000))
SECONDS = 30
LATENCY = 0.05


def loopback(scratch):
    with (
        Workspace(f"{scratch}/local") as local,
        Workspace(f"{scratch}/served") as owner,
        serving(owner.location) as server,
    ):
        remote = Workspace(server.address, token=grants.create_token(owner, "bench", "", False, None)[0])
        client = server.client("")
        empty, put, remote_put, get, remote_get = means(
            lambda _: client.get("/api/v1/files/"),  # which has no token, and is refused before any work
            lambda n: local.put(f"{n}.txt", DATA),
            lambda n: remote.put(f"{n}.txt", DATA),
            lambda n: local.get(f"{n}.txt"),
            lambda n: remote.get(f"{n}.txt"),
            count=1000,
        )
    for name, here, there in (("put", put, remote_put), ("get", get, remote_get)):
        beside = f"the local {in_words(here)} + {(there - here) / empty:.2f} x an empty request's {in_words(empty)}"
        row(f"a {name} of 1 kB on loopback", in_words(there), beside, "+ 2 x")


async def one_client(port, token, number, until, waits):
    """Plain HTTP on a connection of its own, so that the clients leave the two cores to the server."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while (began := time.monotonic()) < until:
        head = (
            f"PUT /api/v1/files/{number}/{len(waits)}.txt HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {token}\r\n"
        )
        writer.write(f"{head}idempotency-key: {len(waits)}\r\ncontent-length: {len(DATA)}\r\n\r\n{DATA}".encode())
        reply = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(reply.partition(b"content-length: ")[2].split()[0]))
        assert "result" in json.loads(body), body
        waits.append(time.monotonic() - began)
    writer.close()


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def crowd(scratch):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with servers.s3_server(Path(scratch)) as endpoint, contextlib.closing(Relay(endpoint, LATENCY)) as relay:
        servers.client(endpoint).create_bucket(Bucket="bench")
        os.environ.update(servers.environment(relay.endpoint), WORKSPACE_CACHE=f"{scratch}/cache")
        with Workspace("s3://bench/team") as owner:
            token = grants.create_token(owner, "crowd", "", False, None)[0]
        with serving("s3://bench/team") as server:
            waits = [[] for _ in range(CLIENTS)]
            port, began, cpu = int(server.address.rpartition(":")[2]), time.monotonic(), cpu_seconds(server.pid)
            relay.requests.clear()

            async def everybody():
                await asyncio.gather(*(one_client(port, token, n, began + SECONDS, waits[n]) for n in range(CLIENTS)))

            asyncio.run(everybody())
            seconds, cpu = time.monotonic() - began, cpu_seconds(server.pid) - cpu
        steps = sum(request.is_commit for request in relay.requests)
    every = [wait for own in waits for wait in own]
    row(
        f"durable commits a second of {CLIENTS:,} clients",
        f"{len(every) / seconds:.0f}",
        f"{len(every) / steps:.0f} a step",
        300,
    )
    row("commits of the least and the most served client", f"{min(map(len, waits))}, {max(map(len, waits))}", "", "")
    row("a commit's median and longest wait", f"{in_words(statistics.median(every))}, {in_words(max(every))}", "", "")
    row("the server's CPU for each commit", in_words(cpu / len(every)), f"{cpu / seconds:.2f} cores", "")


if __name__ == "__main__":
    table("", "measured", "beside", "target")
    run(loopback, crowd)
