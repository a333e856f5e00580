"""Erasing one artifact among 100,000 texts of 4 KiB, and the search that follows."""

import tempfile
import time

import texts

from workspace import Workspace

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Workspace(folder) as ws:
        texts.fill(ws, 0, 100_000)
        start = time.perf_counter()
        assert ws.search("note7x")
        print(f"Building the index: {time.perf_counter() - start:.0f} s")
        for number in (7, 50_000, 99_999):
            start = time.perf_counter()
            ws.erase(texts.path(number))
            erased = time.perf_counter()
            assert not ws.search(f"note{number}x")
            print(f"Erase: {erased - start:.2f} s. The next search: {time.perf_counter() - erased:.2f} s")
