"""One request for locks, from its first try to its grant or its withdrawal."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable
from typing import Protocol

from workspace.backends.base import Polling
from workspace.errors import Locked, WorkspaceError
from workspace.store import paths
from workspace.store.leases.lines import Line, Place, lines
from workspace.store.leases.model import LockRequest, Refusal
from workspace.store.model import Actor, Lease
from workspace.store.polling import pauses

_COUNTED_WAITERS = 60
_TRIPS_A_TURN = 4  # each waiter ahead must at least look, lock, write and release


class Granting(Protocol):
    """What a waiter needs of a workspace."""

    location: str

    @property
    def polling(self) -> Polling: ...

    def try_lock(self, actor: Actor, request: LockRequest, *, queue: bool, is_first: bool) -> Lease | Refusal:
        """Ask once. With `queue`, a refused request keeps its place for a while, and without it gives that up."""

    def withdraw(self, actor: Actor, lease: str) -> None:
        """Give up a request's place in the queue, or its lock."""


class SignOfLife(Protocol):
    """The proof of a block's process. It takes a file descriptor, so those who sleep in a line do without."""

    def show(self) -> str | None:
        """Make it if it is not there, and return its name."""

    def put_away(self) -> None: ...


class Waiter:
    """Owns a request's deadline and its rate of polling, and sees to it that a cancelled wait leaves nothing.

    It first stands in the line of those who have yet to ask for its path. Once refused, it stands in the line for what
    is in its way, and keeps a claim in the log only while it is near the front.
    """

    def __init__(
        self, granting: Granting, actor: Actor, request: LockRequest, timeout: float, sign: SignOfLife | None = None
    ) -> None:
        self._granting = granting
        self._actor = actor
        self._request = request
        self._sign = sign
        self._deadline = time.monotonic() + timeout
        self._pauses = pauses(granting.polling, math.inf)
        self._lines = lines.get()
        self._line = Line(granting.location, paths.key(request.paths[0]))
        self._ahead: int | None = None
        self._look_seconds = math.inf  # the quickest try so far, which is about one round trip
        self._has_claim = False
        self._abandoned = False
        self._busy = threading.Lock()

    def wait(self) -> Lease:
        called = threading.Event()
        place = self._new_place(called.set)
        try:
            while True:
                called.clear()
                outcome = self._try(place) if self._is_due(place) else self._rest()
                if isinstance(outcome, Lease):
                    return outcome
                called.wait(outcome)
        except Locked:
            raise
        except BaseException:
            self._abandon()
            raise
        finally:
            self._lines.leave(place)

    async def wait_async(self) -> Lease:
        """Sleeps in the event loop, so that many waiters cannot use up the threads that the holder needs."""
        import asyncio

        loop = asyncio.get_running_loop()
        called = asyncio.Event()

        def call() -> None:
            with contextlib.suppress(RuntimeError):  # the loop was closed with this task still in it
                loop.call_soon_threadsafe(called.set)

        place = self._new_place(call)
        try:
            while True:
                called.clear()
                outcome = await asyncio.to_thread(self._try, place) if self._is_due(place) else self._rest()
                if isinstance(outcome, Lease):
                    return outcome
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(outcome):
                        await called.wait()
        except Locked:
            raise
        except BaseException:
            await asyncio.shield(asyncio.to_thread(self._abandon))
            raise
        finally:
            self._lines.leave(place)

    def _new_place(self, call: Callable[[], object]) -> Place:
        return self._lines.new_place(call, self._granting.polling.claim)

    def _is_due(self, place: Place) -> bool:
        """Whether to ask now: because its turn is near, to give up a claim, or for the last time."""
        is_near = self._lines.stand(place, self._line, has_claim=self._has_claim)
        return is_near or self._has_claim or time.monotonic() >= self._deadline

    def _rest(self) -> float:
        """How long to sleep unless it is called. It wakes in between only to see whether those ahead are stuck."""
        if self._sign:
            self._sign.put_away()
        return max(0, min(self._deadline - time.monotonic(), self._granting.polling.claim))

    def _try(self, place: Place) -> Lease | float:
        """The lease, or the time to sleep before the next try."""
        with self._busy:
            if self._abandoned:
                return 0.0
            left = self._deadline - time.monotonic()
            request = self._request._replace(process=self._sign.show()) if self._sign else self._request
            queue = left > 0 and place.is_near and self._ahead is not None
            began = time.monotonic()
            outcome = self._granting.try_lock(self._actor, request, queue=queue, is_first=not self._has_claim)
            self._look_seconds = min(self._look_seconds, time.monotonic() - began)
            if isinstance(outcome, Lease):
                return outcome
            if left <= 0:
                raise outcome.error
            self._has_claim = queue
            self._line = Line(self._granting.location, outcome.obstacle, outcome.is_holder)
            if outcome.ahead != self._ahead:
                self._ahead = outcome.ahead
                self._pauses = pauses(self._granting.polling, math.inf)
            if queue and self._lines.stand(place, self._line, has_claim=True):
                return min(left, self._pause(place, outcome.ahead))
            return 0.0

    def _pause(self, place: Place, ahead: int) -> float:
        """The first in the queue polls often. Those behind poll seldom, or a long queue would crowd out the holder."""
        polling = self._granting.polling
        if ahead and not self._lines.is_first(place):
            return polling.claim / 4  # it is called when it is first, so it looks only to keep its claim
        if self._lines.is_held_here(self._line):
            return polling.longest  # it is called when that block ends
        turn = max(polling.per_waiter, _TRIPS_A_TURN * self._look_seconds)
        until_its_turn = min(min(_COUNTED_WAITERS, ahead) * turn + self._look_seconds, polling.claim / 4)
        return max(next(self._pauses), until_its_turn)

    def _abandon(self) -> None:
        # A cancelled try goes on in its thread and may win the lock, so this waits for it and gives that back too.
        with self._busy, contextlib.suppress(WorkspaceError):
            self._abandoned = True
            self._granting.withdraw(Actor(self._actor.agent), self._request.lease)
