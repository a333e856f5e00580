"""Guessing how many segments are new. Asking for too few costs a round trip, and for too many a request each."""

from __future__ import annotations

import time

_HALF_LIFE_SECONDS = 3.0


class Arrivals:
    """Owns the recent rate at which other writers' segments have come. Threads may blur it, which does no harm."""

    def __init__(self) -> None:
        self._segments = 0.0
        self._seconds = 1e-3
        self._looked_at = time.monotonic()

    def note(self, segments: int, looked_at: float) -> None:
        """Record that this many had come since the look before."""
        elapsed = max(0, looked_at - self._looked_at)
        weight = 0.5 ** (elapsed / _HALF_LIFE_SECONDS)
        self._segments = self._segments * weight + segments
        self._seconds = self._seconds * weight + elapsed
        self._looked_at += elapsed

    def to_ask_for(self) -> int:
        """One more than have probably come, since only a segment that is missing shows the end."""
        share = min(1, (time.monotonic() - self._looked_at) / self._seconds)
        return round(self._segments * share) + 1
