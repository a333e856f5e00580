import asyncio
import threading

import pytest

from workspace import InvalidInput


@pytest.mark.backends("disk", "s3")
def test_waiting_for_a_folder_gives_each_write_in_order(ws, other):
    other.put("results-old/a", "x")
    other.put("results/handled", "x")
    other.delete("results/handled")
    assert ws.wait("results/", timeout=0) is None
    with other.transaction() as tx:
        tx.put("results/z", "1")
        tx.put("results/deep/a", "2")
    written = [*tx.artifacts, other.put("results/z", "3"), other.move("results-old/a", "results/a")]
    other.acquire("results/b")
    seen = [ws.wait("results", timeout=0)]
    while found := ws.wait("results/", after_seq=seen[-1].seq, timeout=0):
        seen.append(found)
    assert seen == written
    threading.Timer(0.05, other.put, ["results/late", "x"]).start()
    assert asyncio.run(ws.wait_async("results/", after_seq=seen[-1].seq)).path == "results/late"


def test_a_wait_for_a_folder_sees_only_its_scope_and_user(ws):
    ws.put("outside", "x")
    ws.put("acme/anns", "x", user_id="ann")
    ws.scoped("acme").memory.store("x")
    with ws.acting(user_id="bob"):
        assert ws.scoped("acme").wait("/", timeout=0) is None
        ws.put("acme/bobs", "x")
        assert ws.scoped("acme").wait("/", timeout=0).path == "bobs"


def test_a_file_takes_a_seq_and_a_folder_takes_no_version(ws):
    first = ws.put("d/a", "1")
    assert (ws.wait("d/a", after_seq=first.seq - 1), ws.wait("d/a", after_seq=first.seq, timeout=0)) == (first, None)
    for path, options in (
        ("d/", {"after_version": 1}),
        ("d", {"after_version": 1}),
        ("d/", {"after_seq": -1}),
        ("", {}),
    ):
        with pytest.raises(InvalidInput):
            ws.wait(path, timeout=0, **options)
