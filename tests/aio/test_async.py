import asyncio
import inspect
import threading

import pytest

from workspace import AsyncWorkspace, Conflict, InvalidInput, Job, Locked, NotFound, Review, Transaction, Workspace
from workspace.agents.actions import Actions
from workspace.agents.jobs.queue import Queue
from workspace.agents.memory import Memories
from workspace.agents.tasks import Task
from workspace.aio import files, jobs, records, threads
from workspace.operations.scoped_store import ScopedStore
from workspace.remote.connection import Connection
from workspace.store.store import Store

pytestmark = pytest.mark.anyio
everywhere = pytest.mark.backends("disk", "s3", "http")

PAIRS = {
    Workspace: AsyncWorkspace,
    Transaction: files.AsyncTransaction,
    Review: files.AsyncReview,
    Queue: jobs.AsyncQueue,
    Job: jobs.AsyncJob,
    Task: records.AsyncTask,
    Actions: records.AsyncActions,
    Memories: records.AsyncMemories,
}
NO_COROUTINES = {"acting", "transaction", "open", "events", "scoped", "lock", "tool", "task", "queue"}


@pytest.mark.parametrize("blocking", PAIRS)
def test_the_two_classes_are_in_step(blocking):
    def parameters(function):
        return [(one.name, one.kind, one.default) for one in inspect.signature(function).parameters.values()]

    public = {name: member for name, member in vars(blocking).items() if name[0] != "_"}
    assert public.keys() <= set(dir(PAIRS[blocking]))
    for name, member in public.items():
        if inspect.isfunction(member):
            twin = getattr(PAIRS[blocking], name)
            assert (name, parameters(twin), bool(twin.__doc__)) == (name, parameters(member), True)
            assert inspect.iscoroutinefunction(twin) or name in NO_COROUTINES or blocking is Transaction, name
    assert parameters(AsyncWorkspace.__init__) == parameters(Workspace.__init__)


@pytest.fixture
def never_in_the_loop(monkeypatch):
    """Whatever reaches the store or a server from the loop's thread fails."""
    is_on = []
    for kind, names in ((Store, ("read", "read_cached", "commit", "stage", "close")), (Connection, ("retried",))):
        for name in names:

            def guarded(*args, real=getattr(kind, name), **options):  # noqa: B008
                assert threading.get_ident() not in is_on
                return real(*args, **options)

            monkeypatch.setattr(kind, name, guarded)
    yield lambda: is_on.append(threading.get_ident())
    is_on.clear()


@everywhere
async def test_a_piece_of_work_never_blocks_the_loop(root, never_in_the_loop):
    never_in_the_loop()
    async with AsyncWorkspace(root, agent="coder") as ws:
        first = await ws.put("a.csv", "n\n1\n")
        await ws.snapshot("s")
        async with ws.acting(label="more"), ws.lock("a.csv"), ws.transaction() as tx:
            await tx.append("a.csv", "2\n")
            tx.put("b", "not awaited")
        assert [one.path for one in tx.artifacts] == ["a.csv", "b"]
        async with ws.open("a.csv") as stream:
            assert (await stream.read(2), [line async for line in stream]) == (b"n\n", [b"1\n", b"2\n"])
        assert "+2" in (await (await ws.review(label="more")).diff()).text
        assert await (await ws.at("s")).get("a.csv") == await ws.get(first)
        assert [event.path async for event in ws.events(since="s") if event.kind == "put"] == ["a.csv", "b"]
        with pytest.raises(Conflict):
            await ws.scoped("sub").put("c", "x", if_version=3)

        queue = ws.queue("q")
        added = await queue.add({"n": 1})
        await queue.add(2, after=[added])
        async with await queue.claim() as job, ws.transaction() as tx:
            await tx.finish(job, job.payload["n"] + 1)
        async with await queue.claim(timeout=30) as last:
            assert last.payload == 2
        assert (job.result, (await queue.get(added)).result, await queue.wait(timeout=0)) == (2, 2, True)

        @ws.tool(once=True)
        async def double(n):
            return 2 * n

        async with ws.task("t") as task:
            assert await task.step("one", double, 4) == 8
            await task.save({"n": 1})
        await ws.memory.store("a fact")
        assert ([one.text for one in await ws.memory.list()], len(await ws.actions.list())) == (["a fact"], 1)
    with pytest.raises(InvalidInput, match="closed"):
        await ws.get("a.csv")


async def test_opening_fails_at_the_first_use_and_a_given_workspace_stays_open(ws, tmp_path):
    with pytest.raises(NotFound):
        await AsyncWorkspace(tmp_path / "none", create=False).list()
    async with AsyncWorkspace(ws) as twin:
        await twin.put("a", "x")
    assert ws.get("a") == b"x"


async def test_acting_and_leases_follow_the_task(ws):
    twin, is_held = AsyncWorkspace(ws), asyncio.Event()

    async def holder():
        with twin.acting(agent="holder"):
            async with twin.lock("a"):
                is_held.set()
                await asyncio.gather(outsider_task, asyncio.create_task(twin.put("a", "from a task of the holder's")))

    async def outsider():
        await is_held.wait()
        with pytest.raises(Locked):
            await twin.put("a", "x")
        await twin.put("b", "x")

    outsider_task = asyncio.create_task(outsider())
    await holder()
    assert [one.agent for one in ws.list()] == ["holder", "writer"]


async def test_waits_hold_no_thread(ws, other):
    twin, lease = AsyncWorkspace(ws), other.acquire("held")

    async def first_event():
        return await anext(twin.events(prefix="new", follow=True))

    async def take_turn():
        await twin.release(await twin.acquire("held", timeout=None))

    # There are more of each than there are threads.
    kinds = (lambda: twin.wait("new"), first_event, lambda: twin.queue("q").claim(timeout=None), take_turn)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads._pool, "get", lambda pool=threads.ThreadPoolExecutor(2): pool)  # noqa: B008
        waiting = [asyncio.create_task(kind()) for kind in kinds for _ in range(40)]
        await asyncio.sleep(0.2)
        await twin.put("new", "x")
        for n in range(40):
            await twin.queue("q").add(n)
        other.release(lease)
        results = await asyncio.gather(*waiting)
    assert sorted(job.payload for job in results[80:120]) == list(range(40))


@pytest.mark.parametrize("what", ["write", "claim"])
async def test_a_cancelled_write_is_whole_and_a_cancelled_claim_leaves_the_job_ready(ws, monkeypatch, what):
    twin, began, go_on = AsyncWorkspace(ws), threading.Event(), threading.Event()
    ws.queue("q").add(1)
    real = ScopedStore.commit

    def slow(self, commit):
        began.set()
        go_on.wait()
        return real(self, commit)

    monkeypatch.setattr(ScopedStore, "commit", slow)
    task = asyncio.create_task(twin.put("a", "whole") if what == "write" else twin.queue("q").claim(timeout=None))
    await asyncio.to_thread(began.wait)
    task.cancel()
    await asyncio.sleep(0)
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    if what == "write":
        assert ws.get(await twin.wait("a", timeout=30)) == b"whole"
    else:
        assert [(job.status, job.attempt) for job in ws.queue("q").jobs()] == [("ready", 0)]
        assert len(ws.history(ws.queue("q").jobs()[0]._record)) == 3


async def test_a_commit_that_has_begun_ends_before_a_cancellation_fails_its_job(ws, monkeypatch):
    twin, began, go_on = AsyncWorkspace(ws), threading.Event(), threading.Event()
    ws.queue("q").add(1, attempts=1)
    real = ScopedStore.commit

    def slow(self, commit):
        if commit.changes:
            began.set()
            go_on.wait()
        return real(self, commit)

    async def work():
        async with await twin.queue("q").claim() as job, twin.transaction() as tx:
            await tx.put("out", "x")
            await tx.finish(job)

    monkeypatch.setattr(ScopedStore, "commit", slow)
    task = asyncio.create_task(work())
    await asyncio.to_thread(began.wait)
    task.cancel()
    await asyncio.wait([task], timeout=0.2)
    go_on.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (ws.queue("q").jobs()[0].status, ws.get("out")) == ("done", b"x")
