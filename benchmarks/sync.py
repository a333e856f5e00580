"""A sync of 50,000 unchanged files, beside a bare walk that stats them."""

import os
import tempfile

from timing import medians, timed

from workspace import Changes, Workspace


def walk(root):
    for folder, inner, names in os.walk(root):
        inner[:] = [name for name in inner if name != ".workspace"]
        for name in names:
            os.lstat(os.path.join(folder, name))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, Workspace(root) as ws:
        for number in range(50_000):
            os.makedirs(folder := f"{root}/{number // 1000}/{number // 100}", exist_ok=True)
            with open(f"{folder}/{number}.txt", "w") as file:
                file.write(f"text {number}")
        print(f"Adopting 50,000 files: {timed(ws.sync):.0f} s")
        assert ws.sync() == Changes()
        ours, bare = medians(ws.sync, lambda: walk(root), rounds=7)
        print(f"Unchanged: {ours:.2f} s, beside {bare:.2f} s for a bare walk: {ours / bare:.2f}")
