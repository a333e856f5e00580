"""What history costs: appends, small edits, and the space that pruning gives back."""

import os
import random
import shutil
import statistics
import sysconfig
from pathlib import Path

from timing import in_words, means, row, run, table, timed

from workspace import Workspace


def stored(ws):
    """The log and the blobs, in bytes."""
    return sum(
        file.stat().st_size for name in ("log", "blobs") for file in Path(ws.location, ".workspace", name).glob("*")
    )


def megabytes(size):
    return f"{size / 1e6:.3g} MB"


def appends(scratch):
    line = b"x" * 99 + b"\n"
    with Workspace(f"{scratch}/long") as long, Workspace(f"{scratch}/others") as others:
        for _ in range(10_000):
            long.append("log", line)
        row("the store after 10,000 appends of 100 bytes", megabytes(stored(long)), "", megabytes(10_000 * 1400))
        others.put("large", (os.urandom(1_000_000) for _ in range(100)))
        for number in range(320):
            others.put(f"small/{number}", line)
        first, late, large = means(
            lambda number: others.append(f"small/{number}", line),
            lambda _: long.append("log", line),
            lambda _: others.append("large", line),
            count=320,
            turn=16,
        )
    row("an append after the 10,000th", in_words(late), f"{late / first:.2f} x the first to a small file", "1.5 x")
    row("an append to 100 MB", in_words(large), f"{large / first:.2f} x the same", "1.5 x")


def edits(scratch):
    source = b"".join(file.read_bytes() for file in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")))
    lines, chance = source[:1_000_000].splitlines(keepends=True), random.Random(0)
    with Workspace(scratch, durable=False) as ws:
        versions = [ws.put("code.py", b"".join(lines))]
        for number in range(1000):
            lines[chance.randrange(len(lines))] = b"    edited = compute(%d)\n" % number
            versions.append(ws.put("code.py", b"".join(lines)))
        row("the store after 1,000 one-line edits of 1 MB", megabytes(stored(ws)), "", "4 MB")

        def ratio(version):
            return statistics.median(timed(ws.get, version) / timed(ws.get, versions[0]) for _ in range(7))

        row("reading the latest of those", "", f"{ratio(versions[-1]):.2f} x a whole copy", "3 x")
        row("reading the slowest of those", "", f"{max(map(ratio, versions)):.2f} x the same", "10 x")


def pruning(scratch):
    def first_read():
        shutil.rmtree(f"{scratch}/.workspace/cache")
        return timed(lambda: Workspace(scratch).get("files/0"))

    with Workspace(scratch, durable=False) as ws:
        for number in range(100_000):
            ws.put(f"files/{number % 1000}", os.urandom(2048).hex())
        size = stored(ws)
    read = first_read()
    with Workspace(scratch) as ws:
        took = timed(lambda: ws.gc(keep=1))
        left = stored(ws)
    row("100,000 versions of 4 KiB pruned to 1,000", in_words(took), "", "")
    row("the store then", megabytes(left), f"{left / size:.3f} x what it was", "0.1 x")
    row("a first read with no cache then", in_words(now := first_read()), f"{now / read:.3f} x what it was", "0.2 x")


if __name__ == "__main__":
    table("", "measured", "ratio", "target")
    run(appends, edits, pruning)
