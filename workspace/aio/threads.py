"""Running the blocking calls in threads, as the task that makes them."""

from __future__ import annotations

import asyncio
import contextvars
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from workspace.backends.system import PerProcess

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")

# The loop's own pool has a few threads, which some slow queries would use up. These are made as they are needed.
_pool = PerProcess(lambda: ThreadPoolExecutor(256, "workspace-async"))


def start(work: Callable[[], R]) -> Future[R]:
    """It sees who is acting in the present context, and the leases of its blocks."""
    return _pool.get().submit(contextvars.copy_context().run, work)


async def run(work: Callable[[], R]) -> R:
    """If the task is cancelled after the work has begun, that goes on."""
    return await asyncio.wrap_future(start(work))


async def run_to_its_end(work: Callable[[], R]) -> R:
    """A cancellation waits for the work, so that what cleans up afterwards does not race it."""
    running = asyncio.wrap_future(start(work))
    cancellation = None
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from running.exception()
    return running.result()


class Wrapper(Generic[T]):
    """An async object that stands for a blocking one, which is made in a thread when it is first needed."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: list[T] = []

    def _wrapped(self) -> T:
        if not self._made:
            self._made.append(self._make())  # of two threads that race here, both get the first
        return self._made[0]

    async def _ready(self) -> T:
        return self._made[0] if self._made else await run(self._wrapped)


def in_a_thread(
    method: Callable[Concatenate[T, P], R],
) -> Callable[Concatenate[Wrapper[T], P], Coroutine[Any, Any, R]]:
    """A method of the blocking class as a coroutine, with its signature and its docstring."""

    @functools.wraps(method)
    async def call(self: Wrapper[T], /, *args: P.args, **options: P.kwargs) -> R:
        return await run(lambda: method(self._wrapped(), *args, **options))

    return call


def awaited(
    method: Callable[Concatenate[T, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate[Wrapper[T], P], Coroutine[Any, Any, R]]:
    """The same for a method that is a coroutine already."""

    @functools.wraps(method)
    async def call(self: Wrapper[T], /, *args: P.args, **options: P.kwargs) -> R:
        return await method(await self._ready(), *args, **options)

    return call


def described_by(method: Callable[..., Any], usage: str = "") -> Callable[[T], T]:
    """For a coroutine that is written out, and takes what `method` takes. `usage` is how it is written, if not so."""

    def with_its_docstring(function: T) -> T:
        function.__doc__ = f"{method.__doc__}\n        In async code: `{usage}`" if usage else method.__doc__
        return function

    return with_its_docstring
