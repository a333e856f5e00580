import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import until

from workspace import LeaseLost, Locked, NotFound

pytestmark = pytest.mark.backends("disk", "s3")

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def waiting(ws):
    return [hold.agent for hold in ws._access.store.read(lambda catalog: catalog.locks.all()) if not hold.granted]


def test_a_lock_refuses_every_write_without_its_lease(ws, other, clock):
    first = ws.put("a", "1")
    ws.put("b", "1")
    lease = ws.acquire("a", ttl=42, reason="drafting section 2")
    for handle in (ws, other):
        for write in (
            lambda w: w.put("a", "2"),
            lambda w: w.update("a", lambda old: b"2"),
            lambda w: w.edit("a", "1", "2"),
            lambda w: w.delete("a"),
            lambda w: w.move("a", "c"),
            lambda w: w.move("b", "a"),
            lambda w: w.restore(first),
            lambda w: w.acquire("a", timeout=0),
        ):
            with pytest.raises(Locked) as refusal:
                write(handle)
            assert refusal.value.message == 'a is locked by writer ("drafting section 2") for another 42 s.'
            assert refusal.value.holder == "writer"
    assert lease.id not in str(refusal.value) + repr(other.locks())
    assert [(lock.path, lock.holder, lock.fence) for lock in other.locks()] == [("a", "writer", lease.fence)]
    assert other.get("a") == b"1"
    assert other.put("a", "2", lease=lease.id).version == 2
    ws.release(lease)
    assert other.put("a", "3").version == 3


def test_a_folder_lock_covers_what_is_beneath_it(ws, other):
    ws.put("src/app.py", "1")
    with ws.lock("src") as lease:
        assert lease.paths == ("src/",)
        for refused in (lambda: other.put("src/new/x", "1"), lambda: other.acquire("SRC/app.py", timeout=0)):
            with pytest.raises(Locked, match="through src/"):
                refused()
        other.put("src-old/x", "1")
        ws.put("src/app.py", "2")
    with ws.lock("src/app.py"):
        for folder in ("src/", "/"):
            with pytest.raises(Locked):
                other.acquire(folder, timeout=0)
    with ws.lock("/"), pytest.raises(Locked):
        other.put("anything", "1")


def test_several_paths_are_locked_all_or_none(ws, other):
    other.acquire("b")
    with pytest.raises(Locked):
        ws.acquire("a", "b", timeout=0.05)
    assert [lock.path for lock in ws.locks()] == ["b"]
    assert waiting(ws) == []
    assert other.acquire("a", "c", "./a", timeout=0).paths == ("a", "c")


def test_expiry_only_permits_a_takeover(ws, other, clock):
    lease = ws.acquire("a", ttl=10)
    clock.now += 60
    assert ws.locks() == []
    assert ws.put("a", "late but unchallenged", lease=lease).version == 1
    assert ws.renew(lease).expires.timestamp() == clock.now + 10
    with pytest.raises(Locked):
        other.put("a", "x")


@pytest.mark.parametrize("takeover", [lambda w: w.release(w.acquire("a", timeout=0)), lambda w: w.put("a", "theirs")])
def test_a_lost_lease_can_do_nothing(ws, other, clock, takeover):
    lease = ws.acquire("a", "b", ttl=10)
    clock.now += 11
    takeover(other)
    clock.now -= 3600
    before = list(ws.events())
    for late in (
        lambda: ws.put("a", "late", lease=lease),
        lambda: ws.put("b", "late", lease=lease),
        lambda: ws.renew(lease),
        lambda: ws.release(lease),
    ):
        with pytest.raises(LeaseLost, match="other took over"):
            late()
    assert list(ws.events()) == before
    assert ws.acquire("a").fence > lease.fence


def test_a_block_belongs_to_its_context(ws, other):
    async def main():
        outside = asyncio.Event()

        async def bystander():
            await outside.wait()
            with pytest.raises(Locked):
                ws.put("a", "x")

        task = asyncio.create_task(bystander())
        async with ws.lock("a"):
            outside.set()
            await task
            await asyncio.to_thread(ws.put, "a", "carried")
            with ThreadPoolExecutor() as pool, pytest.raises(Locked):
                pool.submit(ws.put, "a", "x").result()
            with pytest.raises(Locked):
                other.put("a", "x")
            with pytest.raises(Locked, match="holds already"), ws.lock("a", timeout=None):
                pass
            with ws.lock("b"):
                ws.move("a", "b")

    asyncio.run(main())
    assert (ws.get("b"), ws.locks()) == (b"carried", [])


def test_a_block_releases_after_an_exception_and_reports_a_lost_lease(ws, other, root):
    with pytest.raises(KeyError), ws.lock("a"):
        raise KeyError
    with pytest.raises(LeaseLost, match="broken by other"), ws.lock("a"):
        with pytest.raises(Locked):
            other.unlock("a")
        other.unlock("a", force=True)
    with ws.lock("a") as lease:
        ws.release(lease)
    assert ws.put("a", "free").version == 1
    ws.close()
    assert not list(Path(ws._access.store.storage.local, "locks").glob("*.alive"))


def test_unlock_by_the_holders_name(ws, connect):
    ws.acquire("a", "b")
    assert [lock.path for lock in connect("writer").unlock("a")] == ["a", "b"]
    with pytest.raises(NotFound):
        ws.unlock("a")


def test_a_block_is_renewed(ws, other):
    with ws.lock("a", ttl=0.3) as lease:
        until(lambda: any(lock.expires.timestamp() > lease.expires.timestamp() + 0.6 for lock in other.locks()))
        ws.put("a", "still mine")


def test_waiters_get_their_turns_in_order(ws, connect):
    order = []

    def take(handle, *paths):
        with handle.lock(*paths, timeout=60):
            order.append(handle.agent)

    threads = []
    with ws.lock("d/a"):
        for agent, path in (("first", "d/a"), ("folder", "d/"), ("third", "d/b"), ("fourth", "d/a")):
            threads.append(threading.Thread(target=take, args=(connect(agent), path)))
            threads[-1].start()
            until(lambda agent=agent: agent in waiting(ws))
    take(ws, "d/a", "d/b")
    for thread in threads:
        thread.join()
    assert order[:2] == ["first", "folder"]
    assert order[4] == "writer"


def test_fairness_makes_no_deadlock(ws, other):
    with ThreadPoolExecutor() as pool, ws.lock("a"):
        both = pool.submit(other.acquire, "a", "b", timeout=60)
        until(lambda: waiting(ws))
        with ws.lock("b", timeout=0):
            pass
    assert both.result().paths == ("a", "b")


def test_a_cancelled_waiter_leaves_nothing(ws, other):
    async def main():
        lease = other.acquire("a")
        task = asyncio.create_task(ws.lock("a").__aenter__())
        while not waiting(ws):
            await asyncio.sleep(0.005)
        other.release(lease)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())
    assert (ws.locks(), waiting(ws)) == ([], [])


def test_many_tasks_take_turns(ws):
    async def add():
        async with ws.lock("n", timeout=None):
            count = int(ws.get("n"))
            await asyncio.to_thread(ws.put, "n", str(count + 1))

    async def main():
        await asyncio.gather(*(add() for _ in range(40)))

    ws.put("n", "0")
    asyncio.run(main())
    assert ws.get("n") == b"40"


@pytest.mark.direct
def test_a_killed_holders_lock_is_free_at_the_next_look(ws, spawn):
    holder = spawn('with ws.lock("a", ttl=900): print(); time.sleep(900)', beside=ws)
    holder.stdout.readline()
    with pytest.raises(Locked):
        ws.acquire("a", timeout=0)
    holder.kill()
    holder.wait()
    assert ws.locks() == []
    assert ws.acquire("a", timeout=0).paths == ("a",)


@pytest.mark.parametrize("code", ['ws.acquire("a")', 'ws.lock("a").__enter__(); os._exit(0)'])
def test_without_proof_of_death_a_lock_lasts_until_it_expires(ws, spawn, finish, root, code):
    finish(spawn(code))
    for file in Path(ws._access.store.storage.local, "locks").glob("*.alive"):  # as another machine would find it
        file.unlink()
    with pytest.raises(Locked):
        ws.put("a", "x")
    ws._access.store.clock = lambda: time.time() + 61
    assert ws.put("a", "x").version == 1


@pytest.mark.direct
def test_a_killed_waiter_holds_nobody_up(ws, spawn):
    with ws.lock("a"):
        waiter = spawn('ws.lock("a").__enter__()', beside=ws)
        until(lambda: waiting(ws))
        waiter.kill()
        waiter.wait()
    assert ws.acquire("a", timeout=0).paths == ("a",)


@posix
def test_a_stalled_holders_late_write_is_refused(ws, spawn, finish):
    holder = spawn(
        """
        try:
            with ws.lock("a", ttl=600):
                print(); input()
                try:
                    ws.put("a", "late")
                except LeaseLost:
                    print("write refused")
        except LeaseLost:
            print("release refused")
        """
    )
    holder.stdout.readline()
    holder.send_signal(signal.SIGSTOP)
    with pytest.raises(Locked):
        ws.put("a", "too early")
    ws._access.store.clock = lambda: time.time() + 601
    with ws.lock("a", timeout=0):
        ws.put("a", "taken over")
    holder.send_signal(signal.SIGCONT)
    print(file=holder.stdin, flush=True)
    assert finish(holder) == ["write refused\nrelease refused\n"]
    assert [ws.get(one) for one in ws.history("a")] == [b"taken over"]


@posix
@pytest.mark.direct
def test_a_forked_child_neither_borrows_the_lease_nor_keeps_it_alive(ws, spawn):
    holder = spawn(
        """
        with ws.lock("a", ttl=900):
            if os.fork() == 0:
                try:
                    ws.put("a", "borrowed")
                except Locked:
                    print("refused", ws.put("b", "own").version)
            sys.stdin.read()
            os._exit(0)  # adlfs would wait for ever at a forked child's exit
        """,
        beside=ws,
    )
    assert holder.stdout.readline() == "refused 1\n"
    holder.kill()
    holder.wait()
    assert ws.acquire("a", timeout=0).paths == ("a",)
