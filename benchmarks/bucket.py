"""What a workspace in a bucket costs, through a relay on loopback that adds 50 ms to each request."""

import contextlib
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import chosen, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import servers
from relay import Relay

from workspace import Workspace

LATENCY = 0.05
DATA = os.urandom(2048).hex()
processes = multiprocessing.get_context("spawn")


def host(name, **options):
    os.environ["WORKSPACE_CACHE"] = tempfile.mkdtemp(dir=os.environ["SCRATCH"])
    return Workspace(f"s3://bench/{name}", **options)


def trips(call):
    return int(timed(call) / LATENCY)


def uncontended(relay):
    with host("alone") as ws, host("alone") as other:
        print("Round trips of 100 puts:", dict(Counter(trips(lambda: ws.put("a", DATA)) for _ in range(100))))
        print("Round trips of 100 reads:", dict(Counter(trips(lambda: ws.get("a")) for _ in range(100))))
        other.get("a")
        turns = Counter()
        for handle in [ws, other] * 20:
            time.sleep(0.3)
            turns[trips(lambda handle=handle: handle.put("a", DATA))] += 1
        print("Round trips of 40 puts by two hosts in turn:", dict(turns))
    with host("alone") as ws:
        relay.requests.clear()
        ws.wait("never", timeout=20)
        listings = sum(request.is_listing for request in relay.requests)
        print(f"Waiting for 20 s: {len(relay.requests)} requests, {listings} listings")


def threaded(results):
    with host("threads") as ws, ThreadPoolExecutor(64) as pool:
        start = time.perf_counter()
        list(pool.map(lambda n: ws.put(f"f/{n}", DATA), range(3200)))
        written = time.perf_counter()
    results.put((3200 / (written - start), time.perf_counter() - written))


def threads(relay):
    results = processes.Queue()
    (child := processes.Process(target=threaded, args=(results,))).start()
    print("64 threads: {:.0f} puts a second; the plain objects took {:.1f} s more".format(*results.get()))
    child.join()


def flat_out(number, start, results):
    with host("crowd", agent=f"host{number}") as ws, ws.lock(f"held/{number}", ttl=15):
        start.wait()
        waits, end = [], time.monotonic() + 40
        while (began := time.monotonic()) < end:
            ws.put(f"held/{number}", DATA)  # fails if the lease was lost
            waits.append(time.monotonic() - began)
        results.put((waits, any(lock.holder == ws.agent for lock in ws.locks())))


def crowd(relay):
    start, results = processes.Barrier(8), processes.Queue()
    children = [processes.Process(target=flat_out, args=(number, start, results)) for number in range(8)]
    for child in children:
        child.start()
    waits, kept = zip(*[results.get() for _ in children], strict=True)
    for child in children:
        child.join()
    every = [wait for own in waits for wait in own]
    shares = sorted(len(own) / len(every) for own in waits)
    print(
        f"8 hosts: {len(every) / 40:.1f} commits a second, shares {shares[0]:.1%} to {shares[-1]:.1%},",
        f"median wait {statistics.median(every):.1f} s, longest {max(every):.1f} s, leases kept {sum(kept)}",
    )


def increment(name, start, count):
    with host(name) as ws:
        start.wait()
        for _ in range(count):
            with ws.lock("count", timeout=None):
                ws.put("count", str(int(ws.get("count")) + 1))


def increments(relay):
    for hosts in (1, 6):
        name, start = f"count{hosts}", processes.Barrier(hosts + 1)
        with host(name) as ws:
            ws.put("count", "0")
        children = [processes.Process(target=increment, args=(name, start, 10)) for _ in range(hosts)]
        for child in children:
            child.start()
        start.wait()
        relay.requests.clear()
        seconds = timed(lambda: [child.join() for child in children]) / (10 * hosts)  # noqa: B023
        kinds = Counter(f"{one.method} {'log' if '/log/' in one.target else 'other'}" for one in relay.requests)
        each = {kind: round(count / (10 * hosts), 1) for kind, count in kinds.most_common()}
        print(f"A locked increment among {hosts}: {sum(each.values()):.0f} requests and {seconds:.2f} s,", each)
        with host(name) as ws:
            assert int(ws.get("count")) == 10 * hosts


def newcomer(relay):
    with host("long", storage_options={"endpoint_url": os.environ["DIRECT"]}) as ws:
        for n in range(20_000):
            ws.put(f"f/{n % 200}", DATA)
    relay.requests.clear()
    start = time.perf_counter()
    with host("long") as ws:
        assert sum(artifact.version for artifact in ws.list()) == 20_000
        print(f"A new host lists 20,000 commits: {len(relay.requests)} requests, {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, servers.s3_server(scratch) as endpoint:
        servers.client(endpoint).create_bucket(Bucket="bench")
        with contextlib.closing(Relay(endpoint, LATENCY)) as relay:
            os.environ.update(servers.environment(relay.endpoint), SCRATCH=scratch, DIRECT=endpoint)
            for case in chosen(uncontended, threads, crowd, increments, newcomer):
                case(relay)
