"""Looking again and again for a job or a file, at a pace that all the waiters of a process share.

Hundreds that each polled at the pace of one would leave no time for the write that they are waiting for.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from workspace.backends.base import Polling
from workspace.backends.system import PerProcess
from workspace.store.polling import pauses

T = TypeVar("T")

_SHARE = 0.25
"""How much of a process's time may go into looks that find nothing."""
_DEAREST_LOOK = 0.025
"""The most seconds by which one look delays others. A slower one was waiting for storage, and not computing."""


def until_found(look: Callable[[], T | None], pace: Polling, timeout: float) -> T | None:
    """The first thing that `look` finds. It is called at once, and for the last time when the time is up."""
    poll = _Poll(look, pace, timeout)
    while (pause := poll.look()) is not None:
        time.sleep(pause)
    return poll.found


async def until_found_async(look: Callable[[], T | None], pace: Polling, timeout: float) -> T | None:
    import asyncio

    poll = _Poll(look, pace, timeout)
    while (pause := await asyncio.to_thread(poll.look)) is not None:
        await asyncio.sleep(pause)
    return poll.found


class _Budget:
    """Owns the time until which the past looks of a process have used up its share."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._spent_until = 0.0

    def charge(self, seconds: float, left: float) -> float:
        """Count a look that took so long, and return how long its waiter must sleep, of the time that it has `left`."""
        with self._guard:
            now = time.monotonic()
            due = max(self._spent_until, now) + min(seconds / _SHARE, _DEAREST_LOOK)
            if due > now + left:  # it takes no turn, or short waits in a loop would run up a debt without end
                return left
            self._spent_until = due
            return due - now


_budget = PerProcess(_Budget)


class _Poll(Generic[T]):
    def __init__(self, look: Callable[[], T | None], pace: Polling, timeout: float) -> None:
        self._look = look
        self._deadline = time.monotonic() + timeout
        self._pauses = pauses(pace, timeout)
        self.found: T | None = None

    def look(self) -> float | None:
        """How long to sleep before the next look, or `None` if this was the last."""
        began = time.monotonic()
        self.found = self._look()
        now = time.monotonic()
        pause = None if self.found is not None else next(self._pauses, None)
        if pause is None:
            return None
        return max(pause, _budget.get().charge(now - began, self._deadline - now))
