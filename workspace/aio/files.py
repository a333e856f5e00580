"""Streams, transactions and reviews, for async code."""

from __future__ import annotations

import collections
import contextvars
import functools
import os
import threading
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any, BinaryIO, Concatenate, ParamSpec, Self

from workspace.aio.threads import Wrapper, in_a_thread, run, run_to_its_end
from workspace.errors import InvalidInput
from workspace.history.model import Review
from workspace.operations.transaction import Transaction
from workspace.store.model import Artifact

P = ParamSpec("P")

_LINE_BYTES = 256 * 1024


class AsyncStream(Wrapper[BinaryIO]):
    """What `AsyncWorkspace.open` returns. Await it or use it with `async with`. `async for` gives its lines."""

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._ready()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while lines := await run(lambda: self._wrapped().readlines(_LINE_BYTES)):
            for line in lines:
                yield line

    async def read(self, size: int = -1) -> bytes:
        """The next `size` bytes, or all the rest. Empty at the end."""
        return await run(lambda: self._wrapped().read(size))

    async def readline(self) -> bytes:
        """The next line, with its end."""
        return await run(lambda: self._wrapped().readline())

    async def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Go to a position, and return it."""
        return await run(lambda: self._wrapped().seek(offset, whence))

    async def tell(self) -> int:
        """The present position."""
        return await run(lambda: self._wrapped().tell())

    async def close(self) -> None:
        """Free what the stream holds."""
        if self._made:
            await run(self._wrapped().close)


class _Queued:
    """Awaiting it takes the writes so far into the transaction."""

    def __init__(self, take_in: Callable[[], None]) -> None:
        self._take_in = take_in

    def __await__(self) -> Generator[Any, None, None]:
        return run(self._take_in).__await__()


def _queued(method: Callable[Concatenate[Transaction, P], None]) -> Callable[Concatenate[AsyncTransaction, P], _Queued]:
    @functools.wraps(method)
    def call(self: AsyncTransaction, /, *args: P.args, **options: P.kwargs) -> _Queued:
        return self._queue(lambda transaction: method(transaction, *args, **options))

    return call


class AsyncTransaction(Wrapper[Transaction]):
    """A `Transaction` for `async with`. A write's data is read when it is awaited, or else when the block ends."""

    _waiting: collections.deque[Callable[[], None]] | None = None

    put = _queued(Transaction.put)
    append = _queued(Transaction.append)
    delete = _queued(Transaction.delete)
    move = _queued(Transaction.move)
    finish = _queued(Transaction.finish)

    @property
    def artifacts(self) -> list[Artifact]:
        """After the block, what each call would have returned by itself, in order."""
        return self._made[0].artifacts if self._made else []

    async def __aenter__(self) -> Self:
        (await self._ready()).__enter__()
        self._waiting = collections.deque()
        self._busy = threading.RLock()  # tasks that are gathered write at once, and a cancelled write goes on
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        def end() -> None:
            with self._busy:
                outcome = kind
                try:
                    if kind is None:
                        self._take_in()
                except BaseException as error:
                    outcome = type(error)
                    raise
                finally:
                    self._waiting = None
                    self._wrapped().__exit__(outcome)

        await run_to_its_end(end)

    def _queue(self, write: Callable[[Transaction], None]) -> _Queued:
        if self._waiting is None:
            raise InvalidInput("The transaction is not open.", "write inside `async with ws.transaction() as tx:`.")
        self._waiting.append(functools.partial(contextvars.copy_context().run, write, self._wrapped()))
        return _Queued(self._take_in)

    def _take_in(self) -> None:
        with self._busy:
            while self._waiting:
                self._waiting.popleft()()


class AsyncReview(Wrapper[Review]):
    """A `Review` whose `diff` is a coroutine, since that reads the files."""

    def __init__(self, review: Review) -> None:
        super().__init__(lambda: review)
        self.files = review.files
        self.note = review.note

    diff = in_a_thread(Review.diff)
