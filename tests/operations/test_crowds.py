"""Many waiters in one process, and a holder that has lost its lease."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import until

from workspace import LeaseLost, Locked
from workspace.operations import pacing
from workspace.operations.scoped_store import ScopedStore
from workspace.store.leases.lines import NEAR, lines


def standing():
    """How many waiters have been refused, and stand in a line for what is in their way."""
    return sum(len(line) for name, line in list(lines.get()._lines.items()) if name.of_holders is not None)


def claims(ws):
    return {hold.lease for hold in ws._access.store.read(lambda catalog: catalog.locks.all()) if not hold.granted}


@pytest.mark.parametrize(
    "paths", [lambda n: ["d/m"], lambda n: [f"d/{n}"], lambda n: [f"own{n}", "d/m"]], ids=["one", "beneath", "several"]
)
def test_a_crowd_has_few_claims_and_asks_a_few_times_for_each_grant(connect, monkeypatch, paths):
    """Polls are too rare to happen here, so each waiter must be called when its turn comes."""
    ws, crowd, tries = connect(durable=False), 40, []
    storage = ws._access.store.storage
    monkeypatch.setattr(storage, "polling", storage.polling._replace(shortest=9000, longest=9000, claim=9000))

    def take(number):
        with ws.lock(*paths(number), timeout=None):
            pass

    with ThreadPoolExecutor(crowd) as pool:
        with ws.lock("d/"):
            served = pool.map(take, range(crowd))
            until(lambda: standing() == crowd and len(claims(ws)) == NEAR)
            until(lambda: len(ws._access.blocks._alive) == NEAR + 1)  # each takes a file descriptor
            try_lock = ScopedStore.try_lock
            monkeypatch.setattr(ScopedStore, "try_lock", lambda *a, **k: tries.append(1) or try_lock(*a, **k))
        assert len(list(served)) == crowd
    assert len(tries) < 6 * crowd
    assert (claims(ws), lines.get()._lines) == (set(), {})


@pytest.mark.parametrize(
    "wait",
    [
        lambda ws, number: ws.queue(f"q{number}").claim(timeout=0.5),
        lambda ws, number: ws.queue("unfinished").wait(timeout=0.5),
        lambda ws, number: ws.wait(f"{number}/", timeout=0.5),
        lambda ws, number: asyncio.run(ws.wait_async(f"{number}.md", timeout=0.5)),
    ],
    ids=["claim", "queue", "folder", "async"],
)
def test_those_who_wait_for_jobs_and_files_share_one_pace(ws, monkeypatch, wait):
    crowd, looks, look = 20, [], pacing._Poll.look
    ws.queue("unfinished").add("x")
    monkeypatch.setattr(pacing, "_SHARE", 1e-9)  # so that every look counts as the dearest
    monkeypatch.setattr(pacing._Poll, "look", lambda poll: looks.append(1) or look(poll))
    began = time.monotonic()
    with ThreadPoolExecutor(crowd) as pool:
        assert not any(pool.map(lambda number: wait(ws, number), range(crowd)))
    turns = (time.monotonic() - began) / pacing._DEAREST_LOOK
    assert crowd <= len(looks) <= turns + 3 * crowd


def test_those_who_sleep_in_a_line_keep_their_order_and_their_deadlines(ws):
    order = []

    def take(number):
        lease = ws.acquire("m", timeout=200)
        order.append(number)
        ws.release(lease)

    with ThreadPoolExecutor(12) as pool:
        lease = ws.acquire("m")
        for number in range(12):
            pool.submit(take, number)
            until(lambda number=number: standing() > number)
        with pytest.raises(Locked, match="locked by writer"):
            ws.acquire("m", timeout=0.05)
        ws.release(lease)
    assert order == list(range(12))


def test_a_holder_is_not_kept_behind_a_line_that_waits_for_it(ws, other):
    def take(*paths):
        other.release(other.acquire(*paths, timeout=200))

    with ThreadPoolExecutor(9) as pool, ws.lock("a"):
        pool.submit(take, "a", "b")
        until(lambda: claims(ws))
        for _ in range(8):
            pool.submit(take, "b")
        until(lambda: standing() == 9)
        with ws.lock("b", timeout=60):
            pass


def test_tasks_of_a_blocked_loop_do_not_hold_up_the_line(ws, monkeypatch):
    storage = ws._access.store.storage
    monkeypatch.setattr(storage, "polling", storage.polling._replace(claim=0.2))

    async def take():
        async with ws.lock("m", timeout=None):
            pass

    async def main():
        lease = ws.acquire("m")
        tasks = [asyncio.create_task(take()) for _ in range(NEAR + 1)]
        while standing() <= NEAR:
            await asyncio.sleep(0.005)
        threading.Timer(0.1, ws.release, [lease]).start()
        with ws.lock("m", timeout=60):  # which blocks the loop
            pass
        await asyncio.gather(*tasks)

    asyncio.run(main())


def test_200_equal_calls_of_a_cached_tool_run_it_once(ws):
    runs, start = [], threading.Barrier(200)

    @ws.tool(cache=600)
    def slow():
        until(lambda: standing() == 199)
        runs.append(1)
        return "answer"

    with ThreadPoolExecutor(200) as pool:
        assert set(pool.map(lambda _: (start.wait(), slow())[1], range(200))) == {"answer"}
    assert runs == [1]


def test_taking_over_passes_the_waiters_and_fences_the_old_lease(ws, other, connect):
    old = ws.acquire("a", "b")
    with ThreadPoolExecutor() as pool:
        waiter = pool.submit(other.acquire, "a", timeout=200)
        until(lambda: claims(ws))
        new = connect("writer").acquire("a", "c", timeout=0, take_over=True)
        assert (new.paths, new.fence > old.fence) == (("a", "b", "c"), True)
        with pytest.raises(LeaseLost):
            ws.put("b", "late", lease=old)
        ws.release(new)
    assert waiter.result().paths == ("a",)


def test_taking_over_ends_nothing_but_the_agents_own_acquired_lease(ws, other):
    own = ws.acquire("own")
    other.acquire("theirs")
    ws.acquire("acme/a", "elsewhere")
    with ws.acting(user_id="ann"):
        ws.acquire("anns")
    with ws.lock("block"), ThreadPoolExecutor() as pool, pytest.raises(Locked):
        pool.submit(ws.acquire, "block", timeout=0, take_over=True).result()
    for handle, user, paths in ((ws, None, ["own", "theirs"]), (ws.scoped("acme"), None, ["a"]), (ws, "bob", ["anns"])):
        with handle.acting(user_id=user), pytest.raises(Locked):
            handle.acquire(*paths, timeout=0, take_over=True)
    assert ws.put("own", "still mine", lease=own).version == 1
