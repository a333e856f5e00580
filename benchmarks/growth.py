"""Whether anything slows down as a workspace grows. `million` runs only when it is named."""

import contextlib
import glob
import os
import random
import shutil
import subprocess
import sys
import tempfile
from functools import partial

import texts
from timing import chosen, in_words, means, row, table, timed

from workspace import Workspace

TEXT = texts.text(-1)

# What the process itself holds. Pages of mapped files are the system's to take back.
MEMORY = """
import sys, workspace
ws = workspace.Workspace(sys.argv[1], durable=False)
for n in range(1000):
    found = ws.list("notes", after=f"notes/{n * 7919 % int(sys.argv[2]) // 100:04d}", limit=100)
    ws.get(found[n % 100].path), ws.search(f"note{n}x")
for n in range(1000):
    ws.put(f"memory/{n}", "text")
print(*[line.split()[1] for line in open("/proc/self/status") if line.startswith("RssAnon")])
"""


def operations(ws, quick, size):
    """By name, a call and how often to make it."""
    numbers = random.Random(1).choices(range(size), k=5000)
    paths = [*map(texts.path, numbers)]

    def lock(n):
        with quick.lock(paths[n]):
            pass

    def open_and_get(n):
        with Workspace(ws.location) as new:
            new.get(paths[n])

    return {
        "search, a rare word": (lambda n: ws.search(texts.RARE[n]), 500),
        "search, three common words": (lambda n: ws.search(" ".join(texts.WORDS[100 + n : 103 + n])), 500),
        "get": (lambda n: ws.get(paths[n]), 5000),
        "list 100": (lambda n: ws.list(paths[n].rpartition("/")[0]), 500),
        "open, get and close": (open_and_get, 300),
        "lock and release, `durable=False`": (lock, 1000),
        "put, `durable=False`": (lambda n: quick.put(f"{paths[n]}.{n}", TEXT), 1000),
        "durable put": (lambda n: ws.put(f"{paths[n]}-{n}", TEXT), 500),
    }


def beside_a_small_one(folder, large, heading):
    with contextlib.ExitStack() as stack:
        small = stack.enter_context(Workspace(f"{folder}/small"))
        texts.fill(small, 0, 1000)
        sides = []
        for ws, size in ((small, 1000), (large, 100_000)):
            assert ws.search("note7x")
            sides.append(operations(ws, stack.enter_context(Workspace(ws.location, durable=False)), size))
        os.sync()
        table("", "1,000 artifacts", heading, "ratio")
        for name, (_, count) in sides[0].items():
            few, many = means(*(side[name][0] for side in sides), count=count, turn=10)
            row(name, in_words(few), in_words(many), f"{many / few:.2f}")
        for ws in (small, large):
            assert ws.search("note7x")
        few, many = (
            int(subprocess.check_output([sys.executable, "-c", MEMORY, ws.location, size])) / 1000
            for ws, size in ((small, "1000"), (large, "100000"))
        )
        row("a process's memory after 4,000 calls", f"{few:.0f} MB", f"{many:.0f} MB", f"{many / few:.2f}")


def rebuild(location):
    shutil.rmtree(f"{location}/.workspace/cache")
    seconds = timed(lambda: Workspace(location).close())
    with Workspace(location) as ws:
        seconds += timed(ws.stat, texts.path(7))
        print(f"\nWith no cache: {in_words(seconds)} to a read, and {in_words(timed(ws.search, 'x'))} more to a search")


def artifacts(folder):
    with Workspace(f"{folder}/large") as ws:
        texts.fill(ws, 0, 100_000)
        assert ws.search("note7x")
    parts = {"log": "log", "catalog": "cache/catalog*", "index": "cache/index*", "records of the folder": "folder"}
    places = {name: glob.glob(f"{ws.location}/.workspace/{part}") for name, part in parts.items()}
    for name, files in {**places, "plain file": [f"{ws.location}/notes"]}.items():
        size = int(subprocess.check_output(["du", "-sckL", *files]).split()[-2]) * 1024
        print(f"Bytes on the disk for each text of 4 KiB, {name}: {size / 100_000:,.0f}")
    with Workspace(ws.location) as large:
        beside_a_small_one(folder, large, "100,000")
    rebuild(ws.location)


def million(folder):
    with Workspace(f"{folder}/large") as ws:
        for first in range(0, 100_000, 500):
            with ws.transaction() as tx:
                for number in range(first, first + 500):
                    for data in [*(f"draft {n}" for n in range(9)), texts.text(number)]:
                        tx.put(texts.path(number), data)
        beside_a_small_one(folder, ws, "1,000,000 versions")
    rebuild(ws.location)


def pasts(folder):
    with Workspace(folder, durable=False) as ws:
        for _ in range(20):
            with ws.transaction() as tx:
                for n in range(5000):
                    tx.put("versions", f"draft {n}")
        for path in ("leases", "new"):
            ws.put(path, "draft")
        for _ in range(100_000):
            ws.release(ws.acquire("leases"))
    with Workspace(folder, durable=False) as ws:
        calls = {
            "get": lambda path, _: ws.get(path),
            "put": lambda path, n: ws.put(path, f"text {n}"),
            "update": lambda path, n: ws.update(path, lambda _: f"other {n}"),
            "lock and release": lambda path, _: ws.release(ws.acquire(path)),
            "delete and put": lambda path, _: (ws.delete(path), ws.put(path, "again")),
        }
        table("", "a new path", "100,000 versions", "100,000 past leases")
        for name, call in calls.items():
            new, *old = means(*(partial(call, path) for path in ("new", "versions", "leases")), count=1000, turn=10)
            row(name, in_words(new), *(f"{one / new:.2f} ×" for one in old))


if __name__ == "__main__":
    for case in chosen(artifacts, pasts, *[million] * ("million" in sys.argv)):
        with tempfile.TemporaryDirectory() as scratch:
            case(scratch)
