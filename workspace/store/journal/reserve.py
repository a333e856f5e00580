"""Disk space that is set aside, so that `gc` and `erase` can work when nothing else can."""

from __future__ import annotations

import contextlib
import os
import sys

from workspace.backends import ownership
from workspace.store.log import appender
from workspace.store.log.segments import Position

_LEAST = 1024 * 1024
_STEP = 256 * 1024


class Reserve:
    """Owns a file of zeros in the cache, with room for a commit, the catalog's journal and a segment's new copy."""

    def __init__(self, local: str) -> None:
        self._file = f"{local}/cache/reserve"
        self._size = 0  # what this handle last saw to

    def keep(self, end: Position) -> None:
        """Make it large enough for a log that ends there, or as large as the disk allows."""
        segment = appender.SEGMENT_BYTES if end.segment > 1 else min(end.offset, appender.SEGMENT_BYTES)
        size = _LEAST + 2 * segment // _STEP * _STEP
        if size <= self._size:
            return
        self._size = size
        with contextlib.suppress(OSError), open(self._file, "ab", buffering=0, opener=ownership.opener) as file:
            for start in range(file.tell(), size, _STEP):
                if sys.platform == "linux":
                    os.posix_fallocate(file.fileno(), start, _STEP)
                else:
                    file.write(bytes(_STEP))

    def give_up(self) -> None:
        self._size = sys.maxsize
        with contextlib.suppress(OSError):
            os.unlink(self._file)

    def take_back(self, end: Position) -> None:
        self._size = 0
        self.keep(end)
