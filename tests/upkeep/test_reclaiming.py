"""What is pruned gives its space back, and everything that must outlast it does."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from helpers import delete_cache
from measures import stored_size

from workspace import LeaseLost, NotFound, Workspace
from workspace.store.log import appender

both = pytest.mark.backends("disk", "s3")


def versions(ws, path, count, size=4000):
    with ws.transaction() as tx:
        for _ in range(count):
            tx.put(path, os.urandom(size // 2).hex())
    return tx.artifacts


@both
def test_pruned_inline_content_leaves_the_log_and_every_handle_reads_on(ws, other, connect):
    old = versions(ws, "state", 100)
    kept = {path: ws.get(ws.put(path, path * 100)) for path in ("a", "b")}
    assert other.stat("a").version == 1
    before = stored_size(ws)
    report = ws.gc(keep=1)
    assert (report.pruned, report.freed) == (99, 99 * 4000)
    assert stored_size(ws) < before / 20
    for handle in (ws, other, connect()):
        shutil.rmtree(f"{handle._access.host_directory}/cache/content1", ignore_errors=True)
        assert {path: handle.get(path) for path in kept} == kept
        assert len(handle.get("state")) == 4000
        with pytest.raises(NotFound, match="was pruned"):
            handle.get(old[0])
        assert handle.verify().ok


@both
def test_floors_and_once_only_keys_outlast_it(ws, connect):
    calls = []
    send = ws.tool(once=True, name="send")(lambda number: calls.append(number))
    send(1)
    versions(ws, "gone", 3)
    ws.delete("gone")
    ws.gc(deleted=True)
    new = connect()
    delete_cache(f"{new._access.host_directory}/cache")
    new.tool(once=True, name="send")(lambda number: calls.append(number))(1)
    assert (calls, new.put("gone", "again").version) == ([1], 4)


def test_ended_leases_leave_the_log_but_one_that_was_just_lost_still_says_why(connect):
    ws = connect(durable=False)
    for _ in range(300):
        lease = ws.acquire("a", "b")
        ws.renew(lease)
        ws.release(lease)
    forced, standing = ws.acquire("c"), ws.acquire("d")
    connect("rival").unlock("c", force=True)
    before, last = stored_size(ws), list(ws.events())[-1].seq
    ws.gc()
    assert stored_size(ws) < before / 10
    assert [(event.kind, event.path) for event in ws.events()] == [("lock", "c"), ("lock", "d"), ("unlock", "c")]
    with pytest.raises(LeaseLost, match="was broken"):
        ws.put("c", "x", lease=forced)
    with pytest.raises(LeaseLost):
        ws.put("a", "x", lease=lease)
    assert ws.put("d", "x", lease=standing).seq > last and ws.verify().ok


def test_gc_frees_the_space_of_what_was_erased_before(ws):
    versions(ws, "secret", 50)
    ws.put("stays", "here")
    ws.erase("secret")
    before = stored_size(ws)
    ws.gc()
    assert (stored_size(ws) < before / 20, ws.get("stays")) == (True, b"here")


def test_a_compacted_log_can_be_erased_from_salvaged_and_compacted_again(ws, tmp_path, monkeypatch):
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 3000)
    for n in range(30):
        ws.put("abc"[n % 3], f"zq9u{n}" * 50)
    ws.gc(keep=4)
    ws.erase("a")
    ws.gc(keep=1)
    assert ws.verify(salvage=tmp_path / "new").problems == ()
    with Workspace(tmp_path / "new") as new:
        assert [(one.path, one.version, new.get(one)) for one in new.list()] == [
            ("b", 10, b"zq9u28" * 50),
            ("c", 10, b"zq9u29" * 50),
        ]


@pytest.mark.backends("s3")
def test_pruning_renews_the_packs(relay, ws, connect):
    for n in range(70):
        ws.put(f"file{n % 5}", os.urandom(1000).hex())
    ws._access.mirror.flush()
    ws._access.store.journal._queue.get().packer.finish()
    storage = ws._access.store.storage
    before = [one.size for one in storage.listing("packs")]
    ws.gc(keep=1)
    after = [one.size for one in storage.listing("packs")]
    assert len(before) == len(after) == 2 and sum(after) < sum(before) / 5
    relay.requests.clear()
    assert len(connect().list()) == 5
    assert len(relay.requests) < 30


def test_gc_and_erase_work_on_a_disk_with_no_byte_free(tmp_path):
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=96m disk "$0" && exec "$@"']
    if not shutil.which("unshare") or subprocess.run([*mount, tmp_path, "true"]).returncode:
        pytest.skip("needs a small disk of its own")
    script = """
        import os, subprocess, sys
        from workspace import Workspace, Unavailable

        def fill():
            with open(f"{sys.argv[1]}/filler", "ab", buffering=0) as file:
                try:
                    while True:
                        file.write(bytes(4096))
                except OSError:
                    assert os.statvfs(sys.argv[1]).f_bavail == 0

        def command(*words):
            subprocess.run([sys.executable, "-m", "workspace", "-w", f"{sys.argv[1]}/team", *words], check=True)

        with Workspace(f"{sys.argv[1]}/team", durable=False) as ws:
            for n in range(600):
                ws.put("state", os.urandom(4000).hex())
            for name in ("secret", "other"):
                ws.put(name, "zq9u")
            fill()
            ws.erase("secret")
        fill()
        command("erase", "other", "--yes")
        fill()
        command("gc", "--keep", "1")
        assert os.statvfs(sys.argv[1]).f_bavail * 4096 > 4_000_000
        assert subprocess.run(["grep", "-r", "zq9u", f"{sys.argv[1]}/team"]).returncode == 1
        with Workspace(f"{sys.argv[1]}/team") as ws:
            assert ([one.path for one in ws.list()], ws.put("new", "x").version, ws.verify().ok) == (["state"], 1, True)
    """
    done = subprocess.run(
        [*mount, tmp_path, sys.executable, "-c", textwrap.dedent(script), tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_pruning_keeps_the_index_and_a_later_erasure_still_clears_it(ws, root):
    def parts():
        return {file.parent for file in (root / ".workspace/cache").glob("index*/*/meta.json")}

    for path, text in (("kept", "old"), ("kept", "quince"), ("gone", "quince zq9u")):
        ws.put(path, text)
    assert len(ws.search("quince")) == 2
    before = parts()
    ws.delete("gone")
    assert ws.gc(keep=1, deleted=True).pruned == 2
    assert ([hit.artifact.path for hit in ws.search("quince zq9u", limit=1)], parts()) == (["kept"], before)
    ws.erase("gone")
    assert not parts() & before


def test_pruning_a_small_workspace_does_not_enlarge_its_reserve(ws, root):
    for text in "ab":
        ws.put("a", text)
    before = (root / ".workspace/cache/reserve").stat().st_size
    assert ws.gc(keep=1).pruned == 1
    ws.put("a", "c")
    assert (root / ".workspace/cache/reserve").stat().st_size == before
