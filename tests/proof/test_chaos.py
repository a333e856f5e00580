"""Real processes under SIGKILL and SIGSTOP, and the check of what they were told."""

import bisect
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from effort import LONG


class Told(NamedTuple):
    kind: str
    began: float
    ended: float
    path: str
    version: int
    ref: str
    data: str
    fence: int


@pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
@pytest.mark.backends("disk", "s3")
def test_kills_and_stops_lose_nothing(root, connect, backend, tmp_path):
    wanted = (
        {"disk": (1000, 100_000), "s3": (100, 2000)}[backend] if LONG else {"disk": (30, 1000), "s3": (6, 100)}[backend]
    )
    (notes := tmp_path / "notes").mkdir()
    command = [sys.executable, Path(__file__).with_name("chaos.py"), root, notes, *map(str, wanted)]
    kills, stops = map(int, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())
    assert [file.read_text() for file in notes.glob("*.failure")] == []
    told = [Told(*json.loads(line)) for file in notes.glob("*.jsonl") for line in file.read_text().splitlines()]
    print(f"\n{backend}: {kills:,} kills, {stops:,} stops, {len(told):,} operations")
    assert kills >= wanted[0] and len(told) >= wanted[1]

    ws = connect()
    check_the_order_of_locks(ws, told)
    ws.gc(grace=0)
    assert ws.verify().ok
    assert not ws.list(glob="*.conflict-*")
    appended = ws.get("pruned/log").decode().split()
    assert len(set(appended)) == len(appended) == ws.stat("pruned/log").version, "an append was lost or doubled"
    assert all(appended[one.version - 1] == one.data for one in told if one.kind == "append")
    edits = sum(map(int, ws.get("pruned/counters").split()[1::2]))
    assert edits + 1 == ws.stat("pruned/counters").version >= max(one.version for one in told if one.kind == "edit")

    for path in {one.path for one in told if one.kind in ("read", "write")}:
        history = ws.history(path)
        contents = [
            ws._access.store.content.read(ws._access.store.read_cached(lambda c, a=a: c.by_ref(a.ref))).decode().strip()
            for a in history
        ]
        assert [artifact.version for artifact in history] == list(range(1, len(history) + 1))
        if path in ("updated", "locked"):
            assert contents == list(map(str, range(len(history)))), "an update was lost"
        else:
            assert len(set(contents)) == len(contents), "a write was made twice"

        own = sorted((one for one in told if one.path == path), key=lambda one: one.ended)
        ends, highest = [one.ended for one in own], [0, *itertools.accumulate((one.version for one in own), max)]
        for one in own:
            assert (history[one.version - 1].ref, contents[one.version - 1]) == (one.ref, one.data), "a write was lost"
            assert one.version >= highest[bisect.bisect_left(ends, one.began)], "a read went backwards"


def check_the_order_of_locks(ws, told):
    by_version = [fence for _, fence in sorted((one.version, one.fence) for one in told if one.fence)]
    assert by_version == sorted(set(by_version)), "a lost lease wrote"
    removals = ws._access.store.read(lambda catalog: catalog.erasures.since(0))
    freed = max((one.seq for one in removals if one.changes and not one.refs), default=0)
    holder, fences = None, {one.ref: one.fence for one in told if one.fence}
    for event in ws.events(prefix="locked"):
        if event.kind == "put" and event.artifact.version > 1 and event.seq > freed:
            assert (event.agent, fences.get(event.artifact.ref, holder.seq)) == (holder.agent, holder.seq)
        elif event.kind in ("lock", "unlock"):
            assert (holder is None) == (event.kind == "lock"), "two held one lock"
            holder = event if event.kind == "lock" else None
