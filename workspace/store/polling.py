"""Waiting for something in the log. A look costs one `stat`, so there is nothing to subscribe to."""

from __future__ import annotations

import time
from collections.abc import Iterator

_SHORTEST, _LONGEST = 0.001, 0.025


def pauses(timeout: float) -> Iterator[float]:
    """How long to sleep before each further look, until the time is up. The longer the wait, the rarer the looks."""
    started = time.monotonic()

    def remaining() -> Iterator[float]:
        while (waited := time.monotonic() - started) < timeout:
            yield min(max(_SHORTEST, waited / 20), _LONGEST, timeout - waited)

    return remaining()
