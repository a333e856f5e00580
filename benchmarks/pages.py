"""The browser's pages, with 100,000 artifacts and a file of 1 GB; and how soon a save wakes a waiting agent."""

import statistics
import sys
import tempfile
from pathlib import Path

from timing import medians, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import serving

from workspace import Workspace

PAGES = [
    "/",
    "/files/flat/",
    "/files/flat/?after=49000.txt",
    "/files/tree/",
    "/activity",
    "/search?q=77",
    "/files/large.csv",
    "/files/large.csv?offset=900000000",
    "/history/large.csv",
]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, Workspace(root) as ws:
        for first in range(0, 50_000, 1000):
            with ws.transaction() as tx:
                for n in range(first, first + 1000):
                    tx.put(f"flat/{n:05d}.txt", f"text {n}")
                    tx.put(f"tree/{n // 100:03d}/{n}.txt", f"text {n}")
        rows = "".join(f"{n},name {n},{n % 97}.5\n" for n in range(50_000)).encode()
        ws.put("large.csv", iter([b"id,name,total\n", *[rows] * (10**9 // len(rows) + 1)]))
        ws.search("text")
        with serving(root) as server, server.client() as client:
            Path(root, "first").write_text("x")
            ws.wait("first")
            for page in PAGES:
                (seconds,) = medians(lambda page=page: client.get(page).raise_for_status(), rounds=7)
                print(f"{page}: {1000 * seconds:.0f} ms")
            saves = [timed(lambda n: (Path(root, f"new{n}").write_text("x"), ws.wait(f"new{n}")), n) for n in range(10)]
            print(f"A new file wakes a waiter after {statistics.median(saves):.2f} s, at worst {max(saves):.2f} s")
