"""Queues and jobs, for async code."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec

from workspace.agents.jobs.job import Job, claim_of
from workspace.agents.jobs.queue import Queue
from workspace.aio.threads import Wrapper, described_by, run, run_to_its_end
from workspace.backends.base import Polling
from workspace.errors import WorkspaceError
from workspace.operations.pacing import until_found_async
from workspace.store import checks
from workspace.store.job_model import StoredJob

P = ParamSpec("P")


class AsyncJob(Job):
    """A `Job` for `async with`, whose `finish` and `fail` are coroutines. Its payload and result are read already."""

    def __init__(self, job: Job) -> None:
        vars(self).update(vars(job))
        if self._claim:
            self._claim.on_end = self._ended
        self._read_ahead()

    @described_by(Job.finish)
    async def finish(self, result: Any = None) -> None:  # type: ignore[override]
        await run_to_its_end(lambda: Job.finish(self, result))

    @described_by(Job.fail)
    async def fail(self, error: str | BaseException, *, retry: bool = True) -> None:  # type: ignore[override]
        await run_to_its_end(lambda: Job.fail(self, error, retry=retry))

    def _ended(self, stored: StoredJob) -> None:
        self._show(stored)
        self._read_ahead()

    def _read_ahead(self) -> None:
        for name in ("payload", "result"):
            with contextlib.suppress(WorkspaceError):  # which whoever asks for it meets again
                getattr(self, name)


def _giving_a_job(
    method: Callable[Concatenate[Queue, P], Job],
) -> Callable[Concatenate[AsyncQueue, P], Coroutine[Any, Any, AsyncJob]]:
    @functools.wraps(method)
    async def call(self: AsyncQueue, /, *args: P.args, **options: P.kwargs) -> AsyncJob:
        return await run(lambda: AsyncJob(method(self._wrapped(), *args, **options)))

    return call


class AsyncQueue(Wrapper[Queue]):
    """A `Queue` whose calls are coroutines. Waiting holds no thread."""

    def __init__(self, name: str, make: Callable[[], Queue], polling: Callable[[], Polling]) -> None:
        super().__init__(make)
        self.name = name
        self._polling = polling

    add = _giving_a_job(Queue.add)
    get = _giving_a_job(Queue.get)
    retry = _giving_a_job(Queue.retry)

    @described_by(Queue.jobs)
    async def jobs(self, *, status: str | None = None, limit: int | None = 100) -> list[AsyncJob]:
        return await run(lambda: [AsyncJob(job) for job in self._wrapped().jobs(status=status, limit=limit)])

    @described_by(Queue.claim)
    async def claim(self, *, timeout: float | None = 0, ttl: float = 60) -> AsyncJob | None:
        queue = await self._ready()

        busy = threading.Lock()
        claimed: list[AsyncJob | None] = []

        def look() -> AsyncJob | None:
            with busy:
                if not claimed and (job := queue.claim(ttl=ttl)):
                    claimed.append(AsyncJob(job))
                return claimed[0] if claimed else None

        def give_back() -> None:
            """A look that was under way when its task was cancelled may have won a job. No later one begins."""
            with busy, contextlib.suppress(WorkspaceError):
                claimed.append(None)
                if claimed[0]:
                    claim_of(claimed[0]).give_back()

        try:
            return await until_found_async(look, self._polling(), checks.timeout(timeout))
        except asyncio.CancelledError:
            await run_to_its_end(give_back)
            raise

    @described_by(Queue.wait)
    async def wait(self, *, timeout: float | None = None) -> bool:
        queue = await self._ready()
        return bool(
            await until_found_async(lambda: queue.wait(timeout=0) or None, self._polling(), checks.timeout(timeout))
        )
