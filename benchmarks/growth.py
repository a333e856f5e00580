"""Whether anything slows down as a workspace grows. `million` runs only when it is named."""

import contextlib
import glob
import os
import random
import shutil
import subprocess
import sys
from functools import partial

import texts
from timing import in_words, means, row, run, table, timed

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
    paths = [*map(texts.path, random.Random(1).sample(range(size), 1000))]

    def search(*ranks):
        assert len(ws.search(" ".join(texts.WORDS[rank] for rank in ranks))) == 10

    def lock(n):
        with quick.lock(paths[n]):
            pass

    def open_and_get(n):
        with Workspace(ws.location) as new:
            new.get(paths[n])

    return {
        "get, of a path that is new to the handle": (lambda n: ws.get(paths[n]), 1000),
        "get, again": (lambda n: ws.get(paths[n % 1000]), 5000),
        "search, a word that one text has": (lambda n: ws.search(f"note{n}x"), 500),
        "search, a word in one text of 14": (lambda n: search(600 + n), 500),
        "search, three words, each in one text of 5": (lambda n: search(100 + n, 101 + n, 102 + n), 300),
        "search, three words that every text has": (lambda n: search(n % 5, n % 5 + 1, n % 5 + 2), 100),
        "list 100": (lambda n: ws.list(paths[n].rpartition("/")[0]), 500),
        "open, get and close": (open_and_get, 300),
        "lock and release, `durable=False`": (lock, 1000),
        "put, `durable=False`": (lambda n: quick.put(f"{paths[n]}.{n}", TEXT), 1000),
        "durable put": (lambda n: ws.put(f"{paths[n]}-{n}", TEXT), 500),
    }


def beside_a_small_one(folder, large, heading):
    with Workspace(f"{folder}/small") as filled:
        texts.fill(filled, 0, 1000)
    with contextlib.ExitStack() as stack:
        small, large = (stack.enter_context(Workspace(location)) for location in (filled.location, large))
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


def erase(location):
    with Workspace(location) as ws:
        for number in (7, 50_000, 99_999):
            seconds = timed(ws.erase, texts.path(number)), timed(ws.search, f"note{number}x")
            assert not ws.search(f"note{number}x")
            print("Erasing one: {}, and {} for the next search".format(*map(in_words, seconds)))


def artifacts(folder):
    with Workspace(f"{folder}/large") as ws:
        texts.fill(ws, 0, 100_000)
        assert ws.search("note7x")
    parts = {"log": "log", "catalog": "cache/catalog*", "index": "cache/index*", "records of the folder": "folder"}
    places = {name: glob.glob(f"{ws.location}/.workspace/{part}") for name, part in parts.items()}
    for name, files in {**places, "plain file": [f"{ws.location}/notes"]}.items():
        size = int(subprocess.check_output(["du", "-sckL", *files]).split()[-2]) * 1024
        print(f"Bytes on the disk for each text of 4 KiB, {name}: {size / 100_000:,.0f}")
    beside_a_small_one(folder, ws.location, "100,000")
    rebuild(ws.location)
    erase(ws.location)


def million(folder):
    with Workspace(f"{folder}/large") as ws:
        for first in range(0, 100_000, 500):
            with ws.transaction() as tx:
                for number in range(first, first + 500):
                    for data in [*(f"draft {n}" for n in range(9)), texts.text(number)]:
                        tx.put(texts.path(number), data)
    beside_a_small_one(folder, ws.location, "1,000,000 versions")
    rebuild(ws.location)


def opening(folder):
    locations = []
    for size in (1000, 50_000):
        with Workspace(f"{folder}/{size}") as ws:
            texts.fill(ws, 0, size)
        locations.append(ws.location)
    os.sync()
    calls = [lambda _, location=location: Workspace(location).close() for location in locations]
    few, many = means(*calls, count=300, turn=10)
    table("", "1,000 artifacts", "50,000", "ratio")
    row("open and close", in_words(few), in_words(many), f"{many / few:.2f}")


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
    run(artifacts, opening, pasts, *[million] * ("million" in sys.argv))
