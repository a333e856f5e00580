"""The same work here and in the stores that one would else pick. Each runs with its own defaults."""

import asyncio
import hashlib
import multiprocessing
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import texts
from timing import in_words, means, medians, row, run, table, timed

from workspace import Workspace

STORED = 10_000
PUTS = 3000
TEXTS = [texts.text(number) for number in range(PUTS)]


def compare(work, peer, times, target):
    ours, theirs = times
    verdict = "" if target is None else f"{target}, {'met' if ours <= target * theirs else 'missed'}"
    row(
        work,
        peer,
        in_words(ours),
        in_words(theirs),
        f"{ours / theirs:.2g}" if ours < theirs else f"{ours / theirs:.2f}",
        verdict,
    )


def sqlite_store(folder):
    from langgraph.store.sqlite import SqliteStore

    return SqliteStore.from_conn_string(f"{folder}/store.db")


def item(number):
    """The namespace and the key that stand for a path."""
    *namespace, key = texts.path(number).split("/")
    return tuple(namespace), key


def durable_put(folder):
    with Workspace(f"{folder}/ours") as ws, sqlite_store(folder) as store:
        for work, target in (("durable put, 4 KiB", 1.0), ("the same, over a file", None)):
            times = means(
                lambda n: ws.put(texts.path(n), TEXTS[n]),
                lambda n: store.put(*item(n), {"text": TEXTS[n]}),
                count=PUTS,
            )
            compare(work, "LangGraph `SqliteStore.put`", times, target)
            TEXTS.reverse()


def quick_put(folder):
    from google.adk.artifacts import FileArtifactService
    from google.genai import types

    service, who = FileArtifactService(f"{folder}/theirs"), {"app_name": "a", "user_id": "u", "session_id": "s"}

    async def save(numbers):  # a turn at a time, so that starting the loop is not held against it
        for n in numbers:
            await service.save_artifact(**who, filename=texts.path(n), artifact=types.Part(text=TEXTS[n]))

    turns = [range(first, first + 50) for first in range(0, PUTS, 50)]
    ordinary = Workspace(f"{folder}/ours", durable=False)
    with ordinary, Workspace(f"{folder}/bare", durable=False, plain_files=False) as bare, asyncio.Runner() as runner:
        for work, ws, target in (
            ("put, 4 KiB, `durable=False`", ordinary, 0.6),
            ("the same, over a file", ordinary, None),
            ("the same, new, with `plain_files=False`", bare, 0.6),
        ):
            if ws is bare:
                who["session_id"] = "another"
            times = means(
                lambda turn, ws=ws: [ws.put(texts.path(n), TEXTS[n]) for n in turns[turn]],
                lambda turn: runner.run(save(turns[turn])),
                count=len(turns),
                turn=1,
            )
            compare(work, "ADK `FileArtifactService`", [taken / 50 for taken in times], target)
            TEXTS.reverse()


def reads(folder):
    from deepagents.backends import FilesystemBackend
    from langgraph.store.base import PutOp

    with Workspace(f"{folder}/ours") as ws, sqlite_store(folder) as store:
        texts.fill(ws, 0, STORED)
        store.batch([PutOp(*item(n), {"text": texts.text(n)}) for n in range(STORED)])
        order = random.Random(1).sample(range(STORED), STORED)
        paths, items = [*map(texts.path, order)], [*map(item, order)]
        with Workspace(ws.location) as new:
            first, again = (
                means(lambda n: new.get(paths[n]), lambda n: store.get(*items[n]), count=STORED) for _ in "12"
            )
        compare("get latest, 4 KiB", "`SqliteStore.get`", again, 1.0)
        compare("the same, of a path that is new to the handle", "`SqliteStore.get`", first, 1.0)
        with Workspace(ws.location, plain_files=False) as bare:
            times = means(lambda n: bare.get(paths[n]), lambda n: store.get(*items[n]), count=STORED)
        compare("that, with `plain_files=False`", "`SqliteStore.get`", times, 1.0)

        assert len(ws.list(paths[0].rpartition("/")[0])) == len(store.search(items[0][0], limit=100)) == 100
        times = means(
            lambda n: ws.list(paths[n].rpartition("/")[0], limit=100),
            lambda n: store.search(items[n][0], limit=100),
            count=300,
            turn=10,
        )
        compare("list 100 of 10,000", "`SqliteStore.search`", times, 0.7)

        if not shutil.which("rg"):
            sys.exit("The search is compared with ripgrep, which is not on the PATH.")
        files = FilesystemBackend(shutil.copytree(f"{ws.location}/notes", f"{folder}/plain"), virtual_mode=True)
        words = texts.RARE
        found = {f"notes{match['path']}" for match in files.grep(words[-1]).matches}
        assert found & {hit.artifact.path for hit in ws.search(words[-1])}
        times = means(lambda n: ws.search(words[n]), lambda n: files.grep(words[n]), count=95, turn=5)
        compare("search 10,000 texts, with snippets", "deepagents' grep with ripgrep", times, 0.05)

        def python(*arguments):
            return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

        command = shutil.which("workspace", path=os.path.dirname(sys.executable))
        listing = python(command, "-w", ws.location, "list", "notes/0042")
        empty = python("-c", "import typer; typer.run(lambda: None)")
        compare("`workspace list`, whole process", "an empty typer command", medians(listing, empty, rounds=41), 1.4)
        first = python("-c", f"import workspace; workspace.Workspace({ws.location!r}).get({paths[0]!r})")
        times = medians(first, python("-c", "import langgraph.store.sqlite"), rounds=21)
        compare("`import workspace`, open, one get", "`import langgraph.store.sqlite`", times, 0.5)


def large(folder):
    data = bytearray(os.urandom(100 << 20))

    def put(name):
        data[-8:] = os.urandom(8)  # or it would be shared with an earlier version
        ws.put(name, data)

    def write(name):
        with open(f"{folder}/draft", "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(f"{folder}/draft", f"{folder}/{name}")

    with Workspace(f"{folder}/ours") as ws:
        for work, target in (("put, 100 MiB", 2.0), ("the same, over a file", None)):
            calls = (put, lambda _: os.sync(), write)  # so that neither waits for the other's pages
            rounds = [[timed(call, str(n)) for call in calls][::2] for n in range(11)]
            compare(work, "a plain write, sync and rename", map(statistics.median, zip(*rounds, strict=True)), target)
        times = medians(lambda: ws.get("0"), lambda: hashlib.sha256(Path(folder, "0").read_bytes()).digest(), rounds=11)
        compare("get, 100 MiB, hash checked", "a plain read plus SHA-256", times, 1.2)


def _count(folder, turns, plain_files):
    import diskcache

    def transact():
        with cache.transact():
            cache["n"] = str(int(cache.get("n", 0)) + 1).encode()

    with (
        Workspace(f"{folder}/ours", durable=False, plain_files=plain_files) as ws,
        diskcache.Cache(f"{folder}/theirs") as cache,
    ):
        for add in [lambda: ws.update("n", lambda old: str(int(old or 0) + 1)), transact] * 7:
            turns.wait()
            for _ in range(100):
                add()
            turns.wait()


def contention(folder):
    _contend(f"{folder}/ordinary", "8 processes × 100 updates, `durable=False`", True)
    _contend(f"{folder}/bare", "the same, with `plain_files=False`", False)


def _contend(folder, work, plain_files):
    import diskcache

    processes = multiprocessing.get_context("spawn")
    turns = processes.Barrier(9, timeout=120)
    children = [processes.Process(target=_count, args=(folder, turns, plain_files)) for _ in range(8)]
    for child in children:
        child.start()
    times = []
    for _ in range(14):
        turns.wait()
        start = time.perf_counter()
        turns.wait()
        times.append(time.perf_counter() - start)
    for child in children:
        child.join()
    with Workspace(f"{folder}/ours") as ws, diskcache.Cache(f"{folder}/theirs") as cache:
        assert ws.get("n") == cache["n"] == b"5600"
    times = sorted(times[0::2])[3], sorted(times[1::2])[3]
    compare(work, "diskcache `transact`", times, 3)


if __name__ == "__main__":
    table("work", "beside", "ours", "theirs", "ratio", "target")
    run(durable_put, quick_put, reads, large, contention)
