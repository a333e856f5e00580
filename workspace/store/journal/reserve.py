"""Disk space that is set aside, so that `gc` and `erase` can work when nothing else can."""

from __future__ import annotations

import contextlib
import os
import sys

from workspace.backends import ownership
from workspace.store.log import appender
from workspace.store.log.segments import Position, segment_name

_LEAST = 1024 * 1024
_LOOKED_AT = 100
_STEP = 256 * 1024


class Reserve:
    """Owns a file of zeros in the cache, with room for a commit, the catalog's journal and a segment's new copy."""

    def __init__(self, local: str) -> None:
        self._file = f"{local}/cache/reserve"
        self._local = local
        self._earlier = (1, 0)  # a segment's number, and the size of the largest before it
        self._size = 0  # what this handle last saw to

    def keep(self, end: Position) -> None:
        """Make it large enough for a log that ends there, or as large as the disk allows."""
        if self._earlier[0] != end.segment:
            self._earlier = (end.segment, self._largest_before(end.segment))
        segment = min(max(self._earlier[1], end.offset), appender.SEGMENT_BYTES)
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

    def _largest_before(self, number: int) -> int:
        """`gc` seals segments early, so a small workspace may have several, and needs little room for them."""
        largest = 0
        for earlier in range(number - 1, 0, -1):
            with contextlib.suppress(OSError):
                largest = max(largest, os.stat(f"{self._local}/{segment_name(earlier)}").st_size)
            if largest >= appender.SEGMENT_BYTES or number - earlier > _LOOKED_AT:
                return appender.SEGMENT_BYTES
        return largest

    def give_up(self) -> None:
        self._size = sys.maxsize
        with contextlib.suppress(OSError):
            os.unlink(self._file)

    def take_back(self, end: Position) -> None:
        self._size = 0
        self.keep(end)
