"""Content that this host has fetched from a bucket, kept up to a size. Whoever reads a piece checks it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Collection

from workspace.backends import ownership
from workspace.backends.base import Storage
from workspace.errors import InvalidInput
from workspace.store.ids import token

_UNIT = 4096  # what the smallest file takes on most disks
_GROWTH = "growth"  # a file to which every process appends a byte for each unit that it adds


class ContentCache:
    """Owns a folder with a file for each block of a blob and each inline content, shared by this host's processes.

    Whenever a quarter of the limit has been added, the least recently used files are removed.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        megabytes = os.environ.get("WORKSPACE_CACHE_MB", "").strip() or "1024"
        if not megabytes.isdecimal():
            raise InvalidInput("WORKSPACE_CACHE_MB is not a whole number.", "give megabytes, such as 1024.")
        self.limit = int(megabytes) * 1_000_000

    @property
    def _directory(self) -> str:
        return f"{self._storage.local}/cache/content1"

    def get(self, name: str) -> bytes | None:
        path = f"{self._directory}/{name}"
        with contextlib.suppress(OSError), open(path, "rb") as file:
            os.utime(path)  # marks it as recently used
            return file.read()
        return None

    def add(self, name: str, data: bytes | memoryview) -> None:
        """Keep a piece, unless it is too large or the disk fails."""
        if len(data) >= self.limit / 4:
            return
        directory = self._directory
        temporary = f"{directory}/{name}.{token(8)}"
        with contextlib.suppress(OSError):
            if not os.path.isdir(directory):
                ownership.make_directories(directory)
            with open(f"{directory}/{_GROWTH}", "ab", buffering=0, opener=ownership.opener) as growth:
                growth.write(bytes(_units(len(data))))
                if growth.tell() * _UNIT > self.limit / 4:
                    growth.truncate(_units(len(data)))
                    self._trim(directory)
            with open(temporary, "wb", opener=ownership.opener) as file:
                file.write(data)
            os.replace(temporary, f"{directory}/{name}")

    def drop(self, keys: Collection[str]) -> None:
        """Remove the pieces of these blobs."""
        directory = self._directory
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(directory):
                if name.partition(".")[0] in keys:
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(f"{directory}/{name}")

    def _trim(self, directory: str) -> None:
        """Keep the most recently used pieces, up to three quarters of the limit."""
        pieces = []
        for entry in os.scandir(directory):
            with contextlib.suppress(OSError):
                pieces.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.name))
        kept = 0
        for _, size, name in sorted(pieces, reverse=True):
            kept += _units(size) * _UNIT
            if kept > self.limit * 3 / 4 and name != _GROWTH:
                with contextlib.suppress(OSError):
                    os.unlink(f"{directory}/{name}")


def _units(size: int) -> int:
    return size // _UNIT + 1
