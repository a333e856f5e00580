"""Real processes at the same time, and killed."""

import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from workspace import Workspace


@pytest.mark.parametrize(
    "increment",
    [
        'ws.update("n", lambda old: b"%d" % (int(old or 0) + 1))',
        'with ws.lock("n", timeout=120): ws.put("n", str(int(ws.get("n")) + 1 if ws.list("n") else 1))',
    ],
    ids=["update", "lock"],
)
def test_8_processes_count_to_800(together, connect, root, increment):
    together(8, f"for _ in range(100):\n    {increment}")
    assert sorted(os.listdir(root)) == [".workspace", "n"]
    assert (root / "n").read_text() == "800"
    ws = connect()
    assert [int(ws.get(one)) for one in ws.history("n")] == list(range(1, 801))
    assert ws.verify().ok


def test_8_processes_put_versions_1_to_400(together, ws, root):
    printed = together(8, 'for n in range(50): print(ws.put("a", f"{me} {n}").version, me, n)')
    acknowledged = sorted(
        (int(line.split()[0]), line.split(" ", 1)[1]) for text in printed for line in text.splitlines()
    )
    assert [version for version, _ in acknowledged] == list(range(1, 401))
    assert [(one.version, ws.get(one).decode()) for one in ws.history("a")] == acknowledged
    assert (root / "a").read_text() == acknowledged[-1][1]


@pytest.mark.backends("disk", "s3")
def test_20_parallel_edits_are_all_kept(together, ws):
    ws.put("a", "".join(f"line {n} todo\n" for n in range(20)))
    together(4, 'for n in range(me, 20, 4): ws.edit("a", f"line {n} todo", f"line {n} done")')
    assert ws.get("a").decode() == "".join(f"line {n} done\n" for n in range(20))


@pytest.mark.backends("disk", "s3")
def test_threads_share_a_handle(ws):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: ws.update("n", lambda old: b"%d" % (int(old or 0) + 1)), range(200)))
        found = pool.map(lambda n: (ws.put(f"f{n}", f"word{n}x"), ws.search(f"word{n}x")[0].artifact), range(32))
        assert all(written == hit for written, hit in found)
    assert ws.get("n") == b"200"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.backends("disk", "s3")
def test_a_handle_works_on_both_sides_of_a_fork(ws, spawn, finish):
    child = spawn(
        """
        ws.put("n", "0"); ws.search("n")
        children = [pid for _ in range(4) if (pid := os.fork()) or [
            [ws.update("n", lambda old: b"%d" % (int(old) + 1)) for _ in range(25)], ws.search("n")[0], os._exit(0)
        ]]
        ws.close()
        print([os.waitpid(pid, 0)[1] for pid in children])
        """
    )
    assert finish(child) == ["[0, 0, 0, 0]\n"]
    assert ws.get("n") == b"100"


@pytest.mark.backends("disk", "s3")
def test_every_process_finds_what_any_has_acknowledged(together, ws):
    together(
        4,
        """
for n in range(12):
    art = ws.put(f"{me}/{n}", f"common token{me}x{n}y")
    assert ws.search(f"token{me}x{n}y")[0].artifact == art
    listed = set(ws.list())
    assert listed <= {hit.artifact for hit in ws.search("common", limit=100)}
""",
    )
    assert len(ws.search("common", limit=100)) == 48


def test_the_cache_may_be_deleted_beneath_running_processes(together, ws, root):
    def keep_deleting(running):
        while running():
            shutil.rmtree(root / ".workspace/cache", ignore_errors=True)
            time.sleep(0.1)

    code = """
for n in range(60):
    ws.update("n", lambda old: b"%d" % (int(old or 0) + 1))
    assert n % 20 or ws.search("n")
"""
    together(3, code, keep_deleting)
    assert ws.get("n") == b"180"
    assert ws.verify().ok


def test_writers_cross_segments_together(together, ws, root):
    code = "from workspace.store.log import appender as a; a.SEGMENT_BYTES = 3000\n"
    code += 'for n in range(60): ws.put(f"{me}", str(n))'
    together(4, code, lambda running: [ws.list() for _ in iter(running, False)])
    assert len(os.listdir(root / ".workspace/log")) > 15
    assert [(one.version, ws.get(one)) for one in ws.list()] == [(60, b"59")] * 4
    assert ws.verify().ok


@pytest.mark.slow
def test_20_kills_during_20_mb_overwrites_leave_nothing_torn(spawn, root):
    size, chance, acknowledged = 20_000_000, random.Random(2), 0
    for _ in range(20):
        writer = spawn(
            """
            while True:
                version = ws.stat("big").version if ws.list() else 0
                print(ws.put("big", bytes([version + 1 & 255]) * 20_000_000, if_version=version).version)
            """
        )
        acknowledged = int(writer.stdout.readline())
        started = time.monotonic()
        acknowledged = int(writer.stdout.readline())
        time.sleep(chance.random() * (time.monotonic() - started))
        writer.kill()
        writer.wait()
        acknowledged = max([acknowledged, *map(int, writer.stdout.read().split())])

        plain = (root / "big").read_bytes()
        assert plain in (bytes([acknowledged & 255]) * size, bytes([acknowledged + 1 & 255]) * size)
        with Workspace(root) as ws:
            (head,) = ws.list()
            assert head.version in (acknowledged, acknowledged + 1)
            assert ws.get("big") == (root / "big").read_bytes() == bytes([head.version & 255]) * size
    with Workspace(root) as ws:
        assert ws.verify().ok
        assert {one.agent for one in ws.history("big")} == {"child"}
    assert not [name for name in os.listdir(root / ".workspace/folder") if not name.startswith("checkouts")]
    shutil.rmtree(root)


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="reads Linux's measure of peak memory")
@pytest.mark.slow
def test_2_gb_go_in_and_out_in_under_150_mb(spawn, finish, root):
    child = spawn(
        """
        import hashlib
        block = os.urandom(1 << 20)
        art = ws.put("big", (n.to_bytes(8) + block[8:] for n in range(2048)))
        with ws.open("big") as stream:
            assert hashlib.file_digest(stream, "sha256").hexdigest() == art.sha256
        print(art.size, *[line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")])
        """
    )
    size, peak_kilobytes = map(int, finish(child)[0].split())
    assert size == (root / "big").stat().st_size == 2**31
    shutil.rmtree(root)
    assert peak_kilobytes < 150_000


def test_threads_that_update_one_path_take_turns(connect):
    ws, calls = connect(durable=False), []

    def slowly(old):
        calls.append(time.sleep(0.1))
        return str(int(old or 0) + 1)

    with ThreadPoolExecutor(30) as pool:  # the last waits for longer than anybody would for one that is stuck
        list(pool.map(lambda _: ws.update("n", slowly), range(30)))
    assert (ws.get("n"), len(calls)) == (b"30", 30)
