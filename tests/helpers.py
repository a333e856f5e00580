"""What the tests of several packages share."""

import os
import struct
import subprocess
import time
import zlib
from pathlib import Path

import tantivy
from places import files

PROJECT = Path(__file__).parents[1]


def traces(word, root, *handles):
    """The files that have the word in their name or bytes, and the parts of an index that have it as a term."""
    caches = [Path(handle._access.store.storage.local) for handle in handles]
    everything = {f"{place}/{name}": file for place in (root, *caches) for name, file in files(place).items()}
    found = []
    for name, file in everything.items():
        # Closing a descriptor on a database would drop this process's locks on it, so a child reads those.
        data = os.popen(f"cat '{file}' | tr -cd a-z0-9").read().encode() if ".db" in name else file.read_bytes()
        found += [name] * (word.encode() in data or word in name.removeprefix(str(root)))
        if name.endswith("meta.json"):
            searcher = tantivy.Index.open(str(file.parent)).searcher()
            found += [name for field in ("title", "details", "body") if searcher.doc_freq(field, word)]
    return found


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, pixels = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0), zlib.compress(bytes((width + 1) * height))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
