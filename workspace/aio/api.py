"""`AsyncWorkspace`: the front for async code."""

from __future__ import annotations

import builtins
import contextlib
import functools
import itertools
import math
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Literal, Self, Unpack, overload

from workspace.aio.files import AsyncReview, AsyncStream, AsyncTransaction
from workspace.aio.jobs import AsyncQueue
from workspace.aio.records import AsyncActions, AsyncMemories, AsyncTask
from workspace.aio.threads import Wrapper, awaited, described_by, in_a_thread, run, run_to_its_end, start
from workspace.api import Moment, Tool, ToolOptions, Workspace, access_of, handle_on
from workspace.errors import InvalidInput
from workspace.history import selecting
from workspace.operations import locking
from workspace.operations.arguments import Leases, PathName, Target
from workspace.operations.pacing import until_found_async
from workspace.store import checks
from workspace.store.model import Event, Lease

_EVENTS_AT_A_TIME = 1000
_DEFAULTS = (None, None, True, None, True, None, False, True)


class AsyncWorkspace(Wrapper[Workspace]):
    """A `Workspace` whose calls are coroutines, and never block the event loop.

    Waits and locks hold no thread. `acting` and the leases of blocks follow the task, and the tasks that it starts.

    A write that is cancelled is made whole or not at all, perhaps a moment later: look before you repeat it. A
    cancelled wait for a lock or a job leaves nothing held.

    Example:
        async with AsyncWorkspace("team", agent="researcher") as ws:
            async with ws.lock("plan.md"):
                await ws.put("plan.md", "Status: draft")
            async for event in ws.events():
                print(event.kind, event.path)
    """

    def __init__(
        self,
        location: PathName | Workspace | None = None,
        *,
        agent: str | None = None,
        token: str | None = None,
        durable: bool = True,
        storage_options: dict[str, Any] | None = None,
        create: bool = True,
        redact: str | Callable[[str], str] | None = None,
        semantic: bool | PathName = False,
        plain_files: bool | Literal["deferred"] = True,
    ) -> None:
        """Begin to open a workspace, in the background. `async with`, or else the first call, raises what that does.

        Args:
            location: What `Workspace` takes. Or a `Workspace` that is open already, and is left open at the end.
            agent: As for `Workspace`, like all the rest.
            token: For a server.
            durable: Sync each commit to the disk.
            storage_options: Passed to fsspec for a bucket.
            create: Make a new workspace if there is none.
            redact: What is masked in actions and memories.
            semantic: Also search by meaning.
            plain_files: Whether each write also updates the file that people open.
        """
        self._closes = not isinstance(location, Workspace)
        if isinstance(location, Workspace):
            if (agent, token, durable, storage_options, create, redact, semantic, plain_files) != _DEFAULTS:
                raise InvalidInput("A workspace that is open already takes no options.", "give them to `Workspace`.")
            super().__init__(lambda: location)
            self._wrapped()
            return
        options: dict[str, Any] = {
            "agent": agent,
            "token": token,
            "durable": durable,
            "storage_options": storage_options,
        }
        opening = functools.partial(
            Workspace, location, create=create, redact=redact, semantic=semantic, plain_files=plain_files, **options
        )
        super().__init__(start(opening).result)

    def _derived(self, derive: Callable[[Workspace], Workspace]) -> AsyncWorkspace:
        other = object.__new__(AsyncWorkspace)
        Wrapper.__init__(other, lambda: derive(self._wrapped()))
        other._closes = True
        if self._made:
            other._wrapped()
        return other

    @property
    def location(self) -> str:
        """The workspace's directory as an absolute path, or its URL."""
        return self._wrapped().location

    @property
    def agent(self) -> str:
        """Who acts in the present context."""
        return self._wrapped().agent

    @described_by(Workspace.close)
    async def close(self) -> None:
        if self._closes:
            await run_to_its_end(lambda: self._wrapped().close())

    async def __aenter__(self) -> Self:
        await self._ready()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"Async{self._made[0]!r}" if self._made else "AsyncWorkspace(...)"

    put = in_a_thread(Workspace.put)
    append = in_a_thread(Workspace.append)
    update = in_a_thread(Workspace.update)
    edit = in_a_thread(Workspace.edit)
    delete = in_a_thread(Workspace.delete)
    move = in_a_thread(Workspace.move)
    restore = in_a_thread(Workspace.restore)
    get = in_a_thread(Workspace.get)
    stat = in_a_thread(Workspace.stat)
    list = in_a_thread(Workspace.list)
    history = in_a_thread(Workspace.history)
    preview = in_a_thread(Workspace.preview)
    read = in_a_thread(Workspace.read)
    grep = in_a_thread(Workspace.grep)
    query = in_a_thread(Workspace.query)
    diff = in_a_thread(Workspace.diff)
    search = in_a_thread(Workspace.search)
    undo = in_a_thread(Workspace.undo)
    snapshot = in_a_thread(Workspace.snapshot)
    snapshots = in_a_thread(Workspace.snapshots)
    drop_snapshot = in_a_thread(Workspace.drop_snapshot)
    wait = wait_async = awaited(Workspace.wait_async)
    renew = in_a_thread(Workspace.renew)
    release = in_a_thread(Workspace.release)
    unlock = in_a_thread(Workspace.unlock)
    locks = in_a_thread(Workspace.locks)
    tasks = in_a_thread(Workspace.tasks)
    offload = in_a_thread(Workspace.offload)
    sync = in_a_thread(Workspace.sync)
    export = in_a_thread(Workspace.export)
    erase = in_a_thread(Workspace.erase)
    gc = in_a_thread(Workspace.gc)
    verify = in_a_thread(Workspace.verify)
    upgrade = in_a_thread(Workspace.upgrade)

    @described_by(Workspace.acting)
    def acting(self, *, agent: str | None = None, user_id: str | None = None, label: str | None = None) -> _Acting:
        return _Acting(lambda: self._wrapped().acting(agent=agent, user_id=user_id, label=label))

    @described_by(Workspace.transaction, "async with ws.transaction() as tx: await tx.put(...)")
    def transaction(self, *, lease: Leases | None = None) -> AsyncTransaction:
        return AsyncTransaction(lambda: self._wrapped().transaction(lease=lease))

    @described_by(Workspace.open, "async with ws.open(target) as stream")
    def open(self, target: Target) -> AsyncStream:
        return AsyncStream(lambda: self._wrapped().open(target))

    @described_by(Workspace.events, "async for event in ws.events()")
    async def events(
        self,
        after: int = 0,
        *,
        prefix: PathName = "",
        by: str | None = None,
        since: Moment | None = None,
        follow: bool = False,
    ) -> AsyncIterator[Event]:
        ws = await self._ready()
        access = access_of(ws).acting_as(access_of(ws).acting.who())
        ws = handle_on(access, ws)
        after = await run(lambda: selecting.start_of_events(access, after, since))

        def look() -> builtins.list[Event] | None:
            nonlocal after
            end = access.last_seq()
            found = [*itertools.islice(ws.events(after, prefix=prefix, by=by), _EVENTS_AT_A_TIME)]
            after = found[-1].seq if found else max(after, end)
            return found or None

        while found := await (until_found_async(look, access.polling, math.inf) if follow else run(look)):
            for event in found:
                yield event

    @described_by(Workspace.review)
    async def review(
        self,
        prefix: PathName = "",
        *,
        by: str | None = None,
        label: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
    ) -> AsyncReview:
        return AsyncReview(
            await run(lambda: self._wrapped().review(prefix, by=by, label=label, since=since, until=until))
        )

    @described_by(Workspace.at)
    async def at(self, point: Moment) -> AsyncWorkspace:
        return AsyncWorkspace(await run(lambda: self._wrapped().at(point)))

    @described_by(Workspace.scoped)
    def scoped(self, prefix: PathName, *, read_only: bool = False) -> AsyncWorkspace:
        return self._derived(lambda ws: ws.scoped(prefix, read_only=read_only))

    @described_by(Workspace.lock, "async with ws.lock(path)")
    def lock(
        self, *paths: PathName, ttl: float = 60, timeout: float | None = 30, reason: str = "", edits: bool = False
    ) -> AbstractAsyncContextManager[Lease]:
        @contextlib.asynccontextmanager
        async def block() -> AsyncIterator[Lease]:
            ws = await self._ready()
            async with ws.lock(*paths, ttl=ttl, timeout=timeout, reason=reason, edits=edits) as lease:
                yield lease

        return block()

    @described_by(Workspace.acquire)
    async def acquire(
        self,
        *paths: PathName,
        ttl: float = 60,
        timeout: float | None = 30,
        reason: str = "",
        edits: bool = False,
        take_over: bool = False,
    ) -> Lease:
        access = access_of(await self._ready())
        wanted = locking.request(access, paths, ttl, reason, edits)._replace(take_over=bool(take_over))
        waiter = await run(lambda: locking.waiter_to_acquire(access, wanted, checks.timeout(timeout)))
        return await waiter.wait_async()

    @overload
    def tool(self, function: Tool, /, **options: Unpack[ToolOptions]) -> Tool: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[Tool], Tool]: ...
    @functools.wraps(Workspace.tool)
    def tool(self, /, *function: Tool, **options: Unpack[ToolOptions]) -> Tool:
        return self._wrapped().tool(*function, **options)

    @described_by(Workspace.task, "async with ws.task(name) as task")
    def task(self, name: str, *, timeout: float | None = 30) -> AsyncTask:
        return AsyncTask(name, lambda: self._wrapped().task(name, timeout=timeout))

    @described_by(Workspace.queue, "job = await ws.queue(name).claim(); async with job: ...")
    def queue(self, name: str) -> AsyncQueue:
        return AsyncQueue(name, lambda: self._wrapped().queue(name), lambda: access_of(self._wrapped()).polling)

    @property
    def actions(self) -> AsyncActions:
        """The history of tool calls: `record`, `list`, `stats` and `resolve`."""
        return AsyncActions(lambda: self._wrapped().actions)

    @property
    def memory(self) -> AsyncMemories:
        """What agents remember: `store`, `remember`, `search`, `list`, `history`, `update`, `forget` and `briefing`."""
        return AsyncMemories(lambda: self._wrapped().memory)


class _Acting:
    """For `with` and for `async with`. Only the second opens the workspace and masks a label in a thread."""

    def __init__(self, prepared: Callable[[], AbstractContextManager[None]]) -> None:
        self._prepared = prepared
        self._entered = contextlib.ExitStack()

    def __enter__(self) -> None:
        self._entered.enter_context(self._prepared())

    def __exit__(self, *_: object) -> None:
        self._entered.close()

    async def __aenter__(self) -> None:
        self._entered.enter_context(await run(self._prepared))

    async def __aexit__(self, *_: object) -> None:
        self._entered.close()
