"""One request for locks, from its first try to its grant or its withdrawal."""

from __future__ import annotations

import contextlib
import math
import threading
import time

from workspace.errors import Locked, WorkspaceError
from workspace.store.draft import Draft
from workspace.store.leases import rules as leases
from workspace.store.leases.rules import Refusal, Request
from workspace.store.model import Actor, Lease
from workspace.store.polling import pauses
from workspace.store.store import Store

_COUNTED_WAITERS = 60


class Waiter:
    def __init__(self, store: Store, actor: Actor, request: Request, timeout: float) -> None:
        self._store, self._actor, self._request = store, actor, request
        self._deadline = time.monotonic() + timeout
        self._pace = store.storage.polling
        self._pauses = pauses(self._pace, math.inf)
        self._ahead: int | None = None
        self._abandoned = False
        self._busy = threading.Lock()

    def wait(self) -> Lease:
        try:
            while not isinstance(outcome := self._step(), Lease):
                time.sleep(outcome)
        except Locked:
            raise
        except BaseException:
            self._abandon()
            raise
        return outcome

    async def wait_async(self) -> Lease:
        """Sleeps in the event loop, so that many waiters cannot use up the threads that the holder needs."""
        import asyncio

        try:
            while not isinstance(outcome := await asyncio.to_thread(self._step), Lease):
                await asyncio.sleep(outcome)
        except Locked:
            raise
        except BaseException:
            await asyncio.shield(asyncio.to_thread(self._abandon))
            raise
        return outcome

    def _step(self) -> Lease | float:
        """Try once, and return the lease or the time to sleep before the next try."""
        with self._busy:
            if self._abandoned:
                return 0.0
            left = self._deadline - time.monotonic()

            def build(draft: Draft) -> Lease | Refusal:
                return leases.grant(draft, self._request, queue=left > 0)

            if self._ahead is not None:
                rehearsal, outcome = self._store.dry_run(self._actor, build)
            if self._ahead is None or rehearsal.changes:
                outcome = self._store.commit(self._actor, build)
            if isinstance(outcome, Lease):
                return outcome
            if left <= 0:
                raise outcome.error
            # The next in line looks often. Those behind look seldom, or a long line would crowd out the holder.
            if outcome.ahead != self._ahead:
                self._ahead, self._pauses = outcome.ahead, pauses(self._pace, math.inf)
            return min(left, max(next(self._pauses), min(_COUNTED_WAITERS, outcome.ahead) * self._pace.per_waiter))

    def _abandon(self) -> None:
        # A cancelled try goes on in its thread and may win the lock, so this waits for it and gives that back too.
        with self._busy, contextlib.suppress(WorkspaceError):
            self._abandoned = True
            self._store.commit(Actor(self._actor.agent), lambda draft: leases.withdraw(draft, self._request.lease))
