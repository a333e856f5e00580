"""Waiting for something in the log. A poll costs one `stat` or one request, so there is nothing to subscribe to."""

from __future__ import annotations

import time
from collections.abc import Iterator

from workspace.backends.base import Polling


def pauses(pace: Polling, timeout: float) -> Iterator[float]:
    """How long to sleep before each further poll, until the time is up. The longer the wait, the rarer the polls."""
    return _pauses_since(time.monotonic(), pace, timeout)  # the time runs from this call, not from the first pause


def _pauses_since(started: float, pace: Polling, timeout: float) -> Iterator[float]:
    while True:
        waited = time.monotonic() - started
        if waited >= timeout:
            return
        pause = max(pace.shortest, waited * pace.slowing)
        yield min(pause, pace.longest, timeout - waited)
