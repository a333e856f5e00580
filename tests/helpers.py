"""What the tests of several packages share."""

import contextlib
import shutil
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

import pytest
import tantivy
from places import files

from workspace.backends import database

PROJECT = Path(__file__).parents[1]

_WITH_WORD = """
import sys
word, *files = sys.argv[1:]
others = bytes(set(range(256)) - set(b"abcdefghijklmnopqrstuvwxyz0123456789"))  # a row may be split between pages
for file in files:
    try:
        if word.encode() in open(file, "rb").read().translate(None, others):
            print(file)
    except FileNotFoundError:
        pass
    except PermissionError:
        assert file.endswith("-shm")  # which has no content, and of which Windows has locked a part
"""


def traces(word, root, *handles):
    """The files that have the word in their name or bytes, and the parts of an index that have it as a term.

    Give the word a letter that ids lack, such as `u`, or a random id will now and then spell it.
    """
    root = getattr(root, "folder", root)  # that of a server
    caches = [Path(handle._access.store.storage.local) for handle in handles]
    everything = {f"{place}/{name}": file for place in (root, *caches) for name, file in files(place).items()}
    # Closing a descriptor on a database would drop this process's locks on it, so a child reads those.
    databases = [str(file) for name, file in everything.items() if ".db" in name]
    found = run(sys.executable, "-I", "-S", "-c", _WITH_WORD, word, *databases, cwd=None).splitlines()
    for name, file in everything.items():
        # Windows lets nobody read a file that is locked, and lock files are empty.
        data = b"" if ".db" in name or name.endswith((".lock", ".alive")) else file.read_bytes()
        found += [name] * (word.encode() in data or word in name.removeprefix(str(root)))
        if name.endswith("meta.json"):
            searcher = tantivy.Index.open(str(file.parent)).searcher()
            found += [name for field in ("title", "details", "body") if searcher.doc_freq(field, word)]
    return found


def change_case(file, name):
    """In two steps, since Wine takes a rename to the same name in another case for none."""
    file.rename(file.with_name("between")).rename(file.with_name(name))


def symlink(link, target):
    """Skips the test where that cannot be done. Wine 8 says that it has, and makes nothing."""
    with contextlib.suppress(OSError):
        link.symlink_to(target)
    if not link.is_symlink():
        pytest.skip("needs symbolic links")


def delete_cache(folder):
    """Windows does not delete a database that is open, so there every handle lets go of its own first."""
    if sys.platform == "win32":
        for opened in list(database._databases):
            opened.close()
    shutil.rmtree(folder)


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
