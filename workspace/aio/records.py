"""Tasks, actions and memories, for async code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from workspace.agents.actions import Actions
from workspace.agents.memory import Memories
from workspace.agents.tasks import Task
from workspace.aio.threads import Wrapper, awaited, in_a_thread


class AsyncTask(Wrapper[Task]):
    """A `Task` for `async with`, whose calls are coroutines. A step's function may be async."""

    def __init__(self, name: str, make: Callable[[], Task]) -> None:
        super().__init__(make)
        self.name = name

    step = step_async = awaited(Task.step_async)
    save = in_a_thread(Task.save)
    finish = in_a_thread(Task.finish)

    @property
    def state(self) -> Any:
        """What was last given to `save`, by this run or an earlier one, or `None`."""
        return self._made[0].state if self._made else None

    @property
    def done(self) -> bool:
        """Whether the task has been finished."""
        return bool(self._made) and self._made[0].done

    async def __aenter__(self) -> Self:
        await (await self._ready()).__aenter__()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, _: object) -> None:
        await self._wrapped().__aexit__(kind, error)


class AsyncActions(Wrapper[Actions]):
    """`ws.actions`, with its calls as coroutines."""

    record = in_a_thread(Actions.record)
    list = in_a_thread(Actions.list)
    stats = in_a_thread(Actions.stats)
    resolve = in_a_thread(Actions.resolve)


class AsyncMemories(Wrapper[Memories]):
    """`ws.memory`, with its calls as coroutines. The model of `remember` may be async."""

    store = in_a_thread(Memories.store)
    remember = remember_async = awaited(Memories.remember_async)
    search = in_a_thread(Memories.search)
    list = in_a_thread(Memories.list)
    history = in_a_thread(Memories.history)
    update = in_a_thread(Memories.update)
    forget = in_a_thread(Memories.forget)
    briefing = in_a_thread(Memories.briefing)
