"""Waiting for something in the log. A look costs one `stat` or one request, so there is nothing to subscribe to."""

from __future__ import annotations

import time
from collections.abc import Iterator

from workspace.backends.base import Polling


def pauses(pace: Polling, timeout: float) -> Iterator[float]:
    """How long to sleep before each further look, until the time is up. The longer the wait, the rarer the looks."""
    started = time.monotonic()

    def remaining() -> Iterator[float]:
        while (waited := time.monotonic() - started) < timeout:
            yield min(max(pace.shortest, waited * pace.slowing), pace.longest, timeout - waited)

    return remaining()
