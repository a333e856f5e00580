"""The browser's pages, with 100,000 artifacts and a file of 1 GB; and how soon a save wakes a waiting agent.

An argument, such as 0.1, scales the workspace.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from timing import in_words, medians, row, table, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import serving

from workspace import Workspace

SCALE = float(sys.argv[1]) if sys.argv[1:] else 1
FILES = int(50_000 * SCALE)
BYTES = int(10**9 * SCALE)
PAGES = [
    "/",
    "/files/flat/",
    f"/files/flat/?after={FILES - 1000:05d}.txt",
    "/files/tree/",
    "/activity",
    "/search?q=77",
    "/files/large.csv",
    f"/files/large.csv?offset={BYTES * 9 // 10}",
    "/history/large.csv",
    f"/files/large.csv?from={BYTES // 30}",
    "/files/?deleted=1",
    "/files/flat/?at=halfway",
    "/review",
    "/review?label=batch+0",
    "/snapshots",
    "/locks",
    "/tasks",
    "/jobs",
    "/actions",
    "/memory",
]


def fill(ws):
    for first in range(0, FILES, 1000):
        with ws.acting(label=f"batch {first // 1000}"), ws.transaction() as tx:
            for n in range(first, first + 1000):
                tx.put(f"flat/{n:05d}.txt", f"text {n}")
                tx.put(f"tree/{n // 100:03d}/{n}.txt", f"text {n}")
        if first == FILES // 2000 * 1000:
            ws.snapshot("halfway")
    rows = "".join(f"{n},name {n},{n % 97}.5\n" for n in range(50_000)).encode()
    ws.put("large.csv", iter([b"id,name,total\n", *[rows] * (BYTES // len(rows) + 1)]))
    for n in range(int(1000 * SCALE)):
        ws.actions.record("fetch", {"page": n}, "done")
        ws.memory.store(f"Note {n}", user_id=f"user{n % 100}")
        ws.queue("pages").add(n)
    ws.search("text")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, Workspace(root) as ws:
        fill(ws)
        with serving(root) as server, server.client() as client:
            Path(root, "first").write_text("x")
            ws.wait("first")
            table("page", "first", "median of 7")
            for page in PAGES:

                def show(page=page):
                    client.get(page).raise_for_status()

                row(page, in_words(timed(show)), in_words(*medians(show, rounds=7)))
            saves = [timed(lambda n: (Path(root, f"new{n}").write_text("x"), ws.wait(f"new{n}")), n) for n in range(10)]
            print(f"A new file wakes a waiter after {statistics.median(saves):.2f} s, at worst {max(saves):.2f} s")
