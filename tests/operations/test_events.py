import asyncio
import threading

import pytest

pytestmark = pytest.mark.backends("disk", "s3")


def test_events_come_in_order_and_resume_anywhere(ws, other):
    first = ws.put("acme/a", "1")
    with other.lock("acme/a"), other.transaction() as tx:
        tx.put("acme-corp/b", "1")
        tx.move("acme/a", "c")
    events = list(ws.events())
    assert [(event.kind, event.path, event.agent) for event in events] == [
        ("put", "acme/a", "writer"),
        ("lock", "acme/a", "other"),
        ("put", "acme-corp/b", "other"),
        ("delete", "acme/a", "other"),
        ("move", "c", "other"),
        ("unlock", "acme/a", "other"),
    ]
    assert (events[0].seq, events[0].time, events[0].artifact, events[3].artifact) == (1, first.created, first, first)
    for at, event in enumerate(events):
        assert list(ws.events(after=event.seq)) == events[at + 1 :]
    assert [event.kind for event in ws.events(prefix="acme")] == ["put", "lock", "delete", "unlock"]
    assert "lease_" not in repr(events)


def test_more_events_than_one_batch(ws):
    with ws.transaction() as tx:
        for number in range(1200):
            tx.put(f"f{number}", "")
    assert [event.seq for event in ws.events()] == list(range(1, 1201))


def test_following_sees_another_process(ws, spawn):
    following = ws.events(prefix="out", follow=True)
    spawn('for n in range(20): ws.put("elsewhere", "x"); ws.put("out/a", str(n))')
    assert [next(following).artifact.version for _ in range(20)] == list(range(1, 21))


def test_wait(ws, spawn):
    assert ws.wait("a", timeout=0.05) is None
    first = ws.put("a", "1")
    assert ws.wait("a", timeout=0) == first
    assert ws.wait("a", after_version=1, timeout=0) is None
    spawn('ws.put("a", "2")')
    assert ws.wait("a", after_version=1, timeout=60).agent == "child"


@pytest.mark.backends("disk")
def test_a_save_in_the_folder_ends_a_wait(ws, root):
    ws.put("a", "1")
    threading.Timer(0.05, (root / "a").write_text, ["by hand"]).start()
    assert ws.get(ws.wait("a", after_version=1, timeout=60)) == b"by hand"


def test_waiting_leaves_the_event_loop_free(ws):
    async def main():
        waiting = asyncio.create_task(ws.wait_async("a", timeout=60))
        await asyncio.sleep(0.05)
        written = ws.put("a", "1")
        assert await waiting == written
        assert await ws.wait_async("b", timeout=0.01) is None

    asyncio.run(main())
