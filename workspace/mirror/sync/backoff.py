"""How long a watcher leaves a large file alone that keeps changing. Each version of it costs a pass over all of it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from typing import NamedTuple

LARGE_BYTES = 1024 * 1024
_BYTES_PER_SECOND = 4 * 1024 * 1024  # of the first pause
_LONGEST_SECONDS = 600.0


class _Pause(NamedTuple):
    until: float
    seconds: float


class Backoff:
    """Owns the pauses of one watcher. A pause doubles for as long as the file has changed again by its end."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._pauses: dict[str, _Pause] = {}

    def stored(self, paths: Iterable[str], now: float) -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                size = os.path.getsize(f"{self._root}/{path}")
                if size >= LARGE_BYTES:
                    before = self._pauses.get(path)
                    seconds = max(1, size / _BYTES_PER_SECOND, 2 * before.seconds if before else 0)
                    seconds = min(seconds, _LONGEST_SECONDS)
                    self._pauses[path] = _Pause(now + seconds, seconds)

    def paused(self, now: float) -> set[str]:
        """A file that has gone unstored for as long again after its pause starts afresh."""
        self._pauses = {path: one for path, one in self._pauses.items() if now < one.until + one.seconds + 2}
        return {path for path, one in self._pauses.items() if now < one.until}
