"""A sync of 50,000 unchanged files, beside a bare walk that stats them."""

import os
import statistics
import tempfile
import time

from workspace import Changes, Workspace


def walk(root):
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name != ".workspace"]
        for name in names:
            os.lstat(os.path.join(folder, name))


def timed(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, Workspace(root) as ws:
        for number in range(50_000):
            os.makedirs(folder := f"{root}/{number // 1000}/{number // 100}", exist_ok=True)
            with open(f"{folder}/{number}.txt", "w") as file:
                file.write(f"text {number}")
        print(f"Adopting 50,000 files: {timed(ws.sync):.0f} s")
        assert ws.sync() == Changes()
        pairs = [(timed(ws.sync), timed(lambda: walk(root))) for _ in range(7)]
        ours, bare = map(statistics.median, zip(*pairs, strict=True))
        print(f"Unchanged: {ours:.2f} s, beside {bare:.2f} s for a bare walk: {ours / bare:.2f}")
