"""One request for locks, from its first try to its grant or its withdrawal."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from typing import Protocol

from workspace.backends.base import Polling
from workspace.errors import Locked, WorkspaceError
from workspace.store.leases.model import LockRequest, Refusal
from workspace.store.model import Actor, Lease
from workspace.store.polling import pauses

_COUNTED_WAITERS = 60


class Granting(Protocol):
    """What a waiter needs of a workspace."""

    @property
    def polling(self) -> Polling: ...

    def try_lock(self, actor: Actor, request: LockRequest, *, queue: bool, is_first: bool) -> Lease | Refusal:
        """Ask once. With `queue`, a refused request keeps its place for a while, and without it gives that up."""

    def withdraw(self, actor: Actor, lease: str) -> None:
        """Give up a request's place in the queue, or its lock."""


class Waiter:
    """Owns a request's deadline and its rate of polling, and sees to it that a cancelled wait leaves nothing."""

    def __init__(self, granting: Granting, actor: Actor, request: LockRequest, timeout: float) -> None:
        self._granting = granting
        self._actor = actor
        self._request = request
        self._deadline = time.monotonic() + timeout
        self._pauses = pauses(granting.polling, math.inf)
        self._ahead: int | None = None
        self._abandoned = False
        self._busy = threading.Lock()

    def wait(self) -> Lease:
        try:
            while True:
                outcome = self._try()
                if isinstance(outcome, Lease):
                    return outcome
                time.sleep(outcome)
        except Locked:
            raise
        except BaseException:
            self._abandon()
            raise

    async def wait_async(self) -> Lease:
        """Sleeps in the event loop, so that many waiters cannot use up the threads that the holder needs."""
        import asyncio

        try:
            while True:
                outcome = await asyncio.to_thread(self._try)
                if isinstance(outcome, Lease):
                    return outcome
                await asyncio.sleep(outcome)
        except Locked:
            raise
        except BaseException:
            await asyncio.shield(asyncio.to_thread(self._abandon))
            raise

    def _try(self) -> Lease | float:
        """The lease, or the time to sleep before the next try."""
        with self._busy:
            if self._abandoned:
                return 0.0
            left = self._deadline - time.monotonic()
            outcome = self._granting.try_lock(self._actor, self._request, queue=left > 0, is_first=self._ahead is None)
            if isinstance(outcome, Lease):
                return outcome
            if left <= 0:
                raise outcome.error
            return min(left, self._pause(outcome.ahead))

    def _pause(self, ahead: int) -> float:
        """The first in the queue polls often. Those behind poll seldom, or a long queue would crowd out the holder."""
        polling = self._granting.polling
        if ahead != self._ahead:
            self._ahead = ahead
            self._pauses = pauses(polling, math.inf)
        return max(next(self._pauses), min(_COUNTED_WAITERS, ahead) * polling.per_waiter)

    def _abandon(self) -> None:
        # A cancelled try goes on in its thread and may win the lock, so this waits for it and gives that back too.
        with self._busy, contextlib.suppress(WorkspaceError):
            self._abandoned = True
            self._granting.withdraw(Actor(self._actor.agent), self._request.lease)
