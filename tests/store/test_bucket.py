"""What is particular to a bucket: faults, costs, plain objects, caches and copies."""

import asyncio
import gc
import json
import os
import random
import shutil
import socket
import stat
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import servers
from helpers import PROJECT, run, until
from places import files, names

from workspace import (
    Conflict,
    Corrupt,
    Denied,
    InvalidInput,
    LeaseLost,
    NotFound,
    OutcomeUnknown,
    Unavailable,
    Workspace,
)
from workspace.backends import s3
from workspace.store.journal.bucket import packer

pytestmark = pytest.mark.backends("s3")
needs_minio = pytest.mark.skipif(not servers.MINIO, reason="needs a real server, and this is moto's")
LARGE = random.Random(1).randbytes(20_000_000)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(s3, "RETRY_SECONDS", 0.3)


def is_commit(request):
    return request.is_commit


def on_the_log(requests):
    return [request.method for request in requests if "/.workspace/log" in request.target]


@pytest.mark.parametrize("fault", ["lose", "lie", "reset", "hold", 409, 500, 503])
def test_a_commit_that_meets_a_fault_is_made_once(relay, ws, other, fault):
    ws.put("a", "1")
    left = relay.once(is_commit, fault, fault, fault)
    written = ws.put("a", "2")
    assert len(left) < 3
    relay.release()
    assert other.history("a")[1:] == [written]
    assert other.verify().ok


def test_a_delayed_request_that_lands_after_a_rival_s_is_void(relay, ws, other, impatient):
    ws.put("a", "1")
    relay.fault = lambda request: "hold" if request.is_commit else None
    with pytest.raises(OutcomeUnknown):
        ws.put("a", "2")
    relay.fault = lambda request: None
    other.put("a", "3")
    relay.release()
    assert [ws.get(one) for one in ws.history("a")] == [b"1", b"3"]


def test_a_commit_of_unknown_outcome_keeps_its_blob_and_may_land_later(relay, ws, other, impatient):
    ws.put("a", "1")
    relay.fault = lambda request: "hold" if request.is_commit else None
    with pytest.raises(OutcomeUnknown, match="may or may not"):
        ws.put("a", LARGE[:50_000])
    assert other.stat("a").version == 1
    relay.fault = lambda request: None
    relay.release()
    assert other.get("a") == LARGE[:50_000]
    assert ws.put("a", "3").version == 3


def test_a_lost_reply_that_cannot_be_checked_is_unknown(relay, ws, other, root, impatient):
    ws.put("a", "1")
    relay.fault = lambda request: "lose" if request.is_commit else 503
    with pytest.raises(OutcomeUnknown):
        ws.put("a", "2")
    relay.fault = lambda request: None
    assert other.get("a") == (root / "a").read_bytes() == b"2"


def test_a_commit_that_the_server_turns_away_is_reported_as_not_made(relay, ws, root, impatient):
    ws.put("a", "1")
    relay.fault = lambda request: 503 if request.is_commit else None
    with pytest.raises(Unavailable, match="503"):
        ws.put("a", LARGE[:50_000])
    assert (ws.stat("a").version, names(root / ".workspace/blobs")) == (1, [])


def test_503_for_reads_during_a_save_never_gives_version_1_again(relay, ws, other, connect, impatient):
    ws.put("a", "1")
    other.get("a")
    ws.put("a", "2")
    for failing in (lambda request: request.is_listing, lambda request: request.method == "GET"):
        relay.fault = lambda request, failing=failing: 503 if failing(request) else None
        before = len(relay.requests)
        with pytest.raises(Unavailable):
            connect().put("a", "x")
        assert sum(map(failing, relay.requests[before:])) > 1
    for call in (lambda: other.put("a", "x"), lambda: other.get("a"), other.list, lambda: other.history("a")):
        with pytest.raises(Unavailable):
            call()
    relay.once(lambda request: request.method == "GET", 503, 503)
    assert other.put("a", "3").version == 3


@pytest.mark.parametrize("fault", ["lose", "reset", 500])
def test_every_step_of_an_upload_in_parts_survives_a_fault(relay, ws, other, root, fault):
    met = set()

    def first_time(request):
        step = (request.method, request.target.partition("uploadId")[0], "partNumber=2" in request.target)
        return None if step in met or "upload" not in request.target else met.add(step) or fault

    relay.fault = first_time
    ws.put("big", iter([LARGE]))
    assert other.get("big") == (root / "big").read_bytes() == LARGE
    assert [one.path for one in ws.list()] == ["big"]


@needs_minio
@pytest.mark.parametrize(
    "increment",
    [
        'ws.update("n", lambda old: b"%d" % (int(old) + 1))',
        'with ws.lock("n", timeout=250): ws.put("n", str(int(ws.get("n")) + 1))',
    ],
    ids=["update", "lock"],
)
@pytest.mark.slow
def test_8_hosts_count_to_200_through_faults(relay, together, ws, root, increment):
    ws.put("n", "0")
    assert (root / "n").read_text() == "0"
    chance, met = random.Random(5), set()
    relay.hold = 0.05

    def sometimes(request):
        if chance.random() < 0.06:
            met.add(fault := chance.choice(["lose", "lie", "reset", "hold", 409, 500, 503]))
            return fault
        return None

    relay.fault = sometimes
    together(8, f"for _ in range(25):\n    {increment}")
    relay.fault = lambda request: None
    assert len(met) == 7
    assert [int(ws.get(one)) for one in ws.history("n")] == list(range(201))
    assert (names(root), (root / "n").read_text()) == ([".workspace", "n"], "200")
    assert ws.verify().ok


def test_hosts_whose_clocks_differ_by_an_hour_lose_no_update(connect):
    hosts = [connect(f"host{n}") for n in range(3)]
    for hours, host in enumerate(hosts):
        host._access.store.clock = lambda hours=hours: time.time() + 3600 * hours
    hosts[0].put("n", "0")

    def count(host):
        done = 0
        while done < 8:
            try:
                lease = host.acquire("n", timeout=200)
                host.put("n", str(int(host.get("n")) + 1), lease=lease)
                done += 1
                host.release(lease)
            except LeaseLost:
                pass

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(count, hosts))
    assert [int(hosts[1].get(one)) for one in hosts[1].history("n")] == list(range(25))


def test_leases_are_timed_by_the_server_s_clock(ws, connect, monkeypatch):
    ws.acquire("a", ttl=60)
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 600)
    assert [lock.path for lock in connect().locks()] == ["a"]


@pytest.mark.parametrize("header", [b"If-None-Match", b"If-Match"])
def test_a_server_that_ignores_a_condition_is_refused(relay, root, header):
    options = ignoring(relay, root, header)
    with pytest.raises(InvalidInput, match=f"does not enforce {header.decode()}"):
        Workspace(root, storage_options=options)
    assert files(root) == {}


def test_a_copy_on_such_a_server_can_be_read_but_not_written(ws, relay, root):
    ws.put("a", "1")
    with Workspace(root, storage_options=ignoring(relay, root, b"If-None-Match")) as there:
        assert there.get("a") == b"1"
        with pytest.raises(InvalidInput, match="does not enforce"):
            there.put("a", "2")


def ignoring(relay, root, header):
    """Unsigned, since a signature would cover the header that the relay drops."""
    allow(root, "s3:*")
    relay.fault = lambda request: lambda head: head.replace(header, b"Ignored")
    return {"anon": True}


def allow(root, *actions):
    resources = [f"arn:aws:s3:::{root.bucket}", f"arn:aws:s3:::{root.bucket}/*"]
    statement = {"Effect": "Allow", "Principal": {"AWS": ["*"]}, "Action": list(actions), "Resource": resources}
    root.client.put_bucket_policy(
        Bucket=root.bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    )


@needs_minio
def test_read_only_credentials_read_and_search(ws, root, connect):
    ws.put("a.txt", "a needle")
    ws.put("big", LARGE[:50_000])
    allow(root, "s3:GetObject", "s3:ListBucket")
    reader = connect(storage_options={"anon": True})
    assert (reader.get("big"), reader.search("needle")[0].artifact.path) == (LARGE[:50_000], "a.txt")
    assert reader.verify().ok
    for write in (lambda: reader.put("a.txt", "2"), lambda: reader.put("b", LARGE[:9000]), lambda: reader.acquire("a")):
        with pytest.raises(Denied, match="no permission to write"):
            write()


@needs_minio
def test_each_way_of_failing_to_open_has_its_own_error(root, monkeypatch, impatient):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = {"endpoint_url": f"http://127.0.0.1:{closed.getsockname()[1]}"}
        for location, options, error, words in [
            (root, {"key": "wrong", "secret": "wrong"}, Denied, "rejects the credentials"),
            (root, {"key": servers.KEY, "secret": "wrong"}, Denied, "rejects the credentials"),
            (root, {"key": "pasted\n", "secret": "x"}, Denied, "line break"),
            (root, {"profile": "absent"}, Denied, "no usable credentials"),
            (root, {"anon": True}, Denied, "no permission to read"),
            ("s3://absent-bucket/team", None, NotFound, "bucket of s3://absent-bucket/team does not exist"),
            (root, nowhere, Unavailable, "Cannot reach"),
            (root, {"endpoint": "misspelt"}, InvalidInput, "settings"),
            ("s3://", None, InvalidInput, "names no folder"),
            ("s3://a b/team", None, InvalidInput, "not valid"),
        ]:
            with pytest.raises(error, match=words):
                Workspace(location, storage_options=options)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(Denied, match="no usable credentials"):
        Workspace(root)


def test_what_a_put_a_read_and_a_wait_ask_of_the_log(relay, ws, other, root):
    ws.put("a", "0")
    (root / "a").read_text()
    for call, asked in [
        (
            lambda: ws._access.store.commit(
                ws._access.acting.who(), lambda draft: draft.add({"op": "withdraw", "lease": "x"})
            ),
            ["PUT"],
        ),
        (lambda: ws.get("a"), ["GET"]),
        (lambda: ws.preview("a"), ["GET"]),
        (lambda: ws.search("a"), ["GET"]),
        (lambda: ws.release(ws.acquire("a")), ["PUT", "PUT"]),
    ]:
        relay.requests.clear()
        call()
        assert [request.method for request in relay.requests] == asked
    relay.requests.clear()
    assert ws.wait("a", after_version=1, timeout=2) is None
    assert set(on_the_log(relay.requests)) == {"GET"}
    assert len(relay.requests) < 25
    assert not any(request.is_listing or "expect:" in request.head for request in relay.requests)


def test_threads_share_segments_and_each_gets_its_own_answer(relay, ws, other, root):
    relay.latency = 0.05
    start = threading.Barrier(24)

    def write(n):
        start.wait()
        try:
            ws.put(f"own/{n}", str(n))
            ws.move(f"own/{n}", f"moved/{n}")
            return ws.put("first", str(n), if_version=0) and n
        except Conflict as conflict:
            return conflict.current

    with ThreadPoolExecutor(24) as pool:
        answers = list(pool.map(write, range(24)))
    relay.latency = 0
    (winner,) = (answer for answer in answers if isinstance(answer, int))
    assert answers.count(other.stat("first")) == 23
    assert other.get("first") == str(winner).encode()
    assert [other.get(f"moved/{n}") for n in range(24)] == [str(n).encode() for n in range(24)]
    assert len(names(root / ".workspace/log")) < 24


def test_a_busy_host_lets_a_newcomer_in(relay, ws, other):
    relay.latency = 0.03
    done = threading.Event()

    def flat_out():
        while not done.is_set():
            ws.put("busy", "x")

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(flat_out)
        try:
            other.wait("busy", after_version=5)
            assert [other.put("late", "x").version for _ in range(3)] == [1, 2, 3]
        finally:
            done.set()
        busy.result()


@pytest.fixture
def packed(ws, root, monkeypatch):
    monkeypatch.setattr(packer, "SHORT", 4)
    monkeypatch.setattr(packer, "LONG", 16)
    for n in range(41):
        ws.put(f"f{n % 3}", f"text {n}")
        ws._access.store.journal._queue.get().packer.finish()
    return root / ".workspace/packs"


def test_a_new_host_reads_packs(relay, packed, connect):
    assert [name[:21] for name in names(packed)] == [
        f"{first:010d}-{last:010d}" for first, last in [(1, 16), (17, 32), (33, 36), (37, 40)]
    ]
    relay.requests.clear()
    new = connect()
    assert [new.get(one) for one in new.history("f1")] == [b"text %d" % n for n in range(1, 41, 3)]
    assert len({request.target for request in relay.requests}) <= 12


@pytest.mark.parametrize(
    "harm", [lambda data: data[:-300], lambda data: data.replace(b"text 2", b"text X"), bytes.upper]
)
def test_a_damaged_pack_does_no_harm(packed, connect, harm):
    for pack in packed.iterdir():
        pack.write_bytes(harm(pack.read_bytes()))
    new = connect()
    assert [new.get(one) for one in new.history("f2")] == [b"text %d" % n for n in range(2, 41, 3)]


@pytest.mark.parametrize("harm", [lambda data: data[:-100], lambda data: b"x" + data[1:]])
def test_nor_does_one_at_the_end_of_the_log(ws, root, connect, harm, monkeypatch):
    monkeypatch.setattr(packer, "SHORT", 4)
    for n in range(3):
        ws.put("a", str(n))
    ws.close()
    (pack,) = (root / ".workspace/packs").iterdir()
    pack.write_bytes(harm(pack.read_bytes()))
    assert connect().put("a", "3").version == 4


def test_an_interrupted_leader_has_nobody_s_commit_made_twice(relay, ws, monkeypatch):
    relay.latency, follower = 0.1, ws._access.store.journal._follower
    real = follower.acknowledged

    def interrupted(end, segment, sent_at):
        if segment.data.count(b'"op":"put"') > 1:
            raise KeyboardInterrupt
        real(end, segment, sent_at)

    monkeypatch.setattr(follower, "acknowledged", interrupted)
    with ThreadPoolExecutor(6) as pool:
        failures = [future.exception() for future in [pool.submit(ws.put, f"f{n}", "x") for n in range(6)]]
    assert {KeyboardInterrupt, OutcomeUnknown} <= set(map(type, failures))
    assert [one.version for one in ws.list()] == [1] * 6


def test_a_restored_log_outranks_packs_and_caches(packed, ws, root, monkeypatch):
    cache = os.path.dirname(ws._access.store.storage.local)
    ws.close()
    for name in names(root / ".workspace/log")[7:]:
        (root / ".workspace/log" / name).unlink()
    monkeypatch.setenv("WORKSPACE_CACHE", cache)
    with Workspace(root) as again:
        assert [one.version for one in again.list()] == [2, 2, 2]


@pytest.mark.parametrize("harm", ["missing", "changed"])
def test_a_damaged_segment_is_never_taken_for_the_end(ws, root, connect, harm):
    for n in range(4):
        ws.put("a", f"text {n}")
    segment = root / ".workspace/log/0000000004.jsonl"
    segment.unlink() if harm == "missing" else segment.write_bytes(segment.read_bytes().replace(b"text", b"test"))
    newcomer = connect()
    for call in (newcomer.list, newcomer.list, lambda: newcomer.put("b", "into the gap")):
        with pytest.raises(Corrupt, match="0000000004"):
            call()
    assert "0000000004" in ws.verify().problems[0]


def test_closing_within_an_event_loop_leaves_that_loop_alone(root):
    async def main():
        with Workspace(root) as ws:
            ws.put("a", "text")
        del ws
        gc.collect()
        return len(asyncio.all_tasks())

    assert asyncio.run(main()) == 1


def test_plain_objects_follow_the_heads_and_are_complete_by_close(root, s3_client):
    with Workspace(root) as ws:
        for name in ("a[1]", "a1", "gone", "was-a-file", "x?versionId=1", "100% + ü"):
            ws.put(name, name)
        ws.put("big.pdf", LARGE)
    with Workspace(root) as ws, ws.transaction() as tx:
        for name in ("a[1]", "gone", "was-a-file"):
            tx.delete(name)
        tx.put("was-a-file/b", "b")
        tx.put("big.pdf", LARGE[::-1])
    plain = {name: file.read_bytes() for name, file in files(root).items() if not name.startswith(".workspace/")}
    assert plain.pop("big.pdf") == LARGE[::-1]
    assert plain == {"was-a-file/b": b"b", **{name: name.encode() for name in ("a1", "x?versionId=1", "100% + ü")}}
    assert s3_client.head_object(Bucket=root.bucket, Key="team/big.pdf")["ContentType"] == "application/pdf"


@pytest.mark.parametrize("write", ["put", "large", "delete", "first"])
def test_an_object_that_someone_put_there_is_kept(ws, other, root, write):
    if write != "first":
        ws.put("a.md", "1")
    (root / "a.md").write_text("by hand")
    ws.delete("a.md") if write == "delete" else ws.put("a.md", LARGE if write == "large" else "2")
    ws.close()
    (copy,) = other.list(glob="a.conflict-*")
    assert other.get(copy) == (root / copy.path).read_bytes() == b"by hand"
    assert not (root / "a.md").exists() if write == "delete" else (root / "a.md").read_bytes() == other.get("a.md")


def test_a_late_plain_object_does_not_win(relay, ws, other, root):
    ws.put("a", "1")
    assert (root / "a").read_text() == "1"
    left = relay.once(lambda request: request.method == "PUT" and request.target.endswith("/a"), "hold")
    ws.put("a", "2")
    while left:
        time.sleep(0.01)
    other.put("a", "3")
    assert (root / "a").read_text() == "3"
    relay.release()
    assert ((root / "a").read_text(), len(ws.list())) == ("3", 1)


def test_one_thread_writes_the_plain_objects_of_a_flood_and_misses_none(root, monkeypatch):
    monkeypatch.setattr("workspace.mirror.bucket._FLOOD", 1)
    monkeypatch.setattr("workspace.mirror.bucket._FLOOD_SECONDS", 3600)
    with Workspace(root) as ws:
        objects, writers = ws._access.mirror.objects, []
        write = objects.write
        monkeypatch.setattr(objects, "write", lambda *given: (write(*given), writers.append(threading.get_ident()))[0])
        with ws.transaction() as tx:
            for number in range(12):
                tx.put(f"{number}.txt", "text")
        until(lambda: len(writers) == 12)
        assert len(set(writers)) == 1
    assert [(root / f"{number}.txt").read_text() for number in range(12)] == ["text"] * 12


def test_plain_objects_are_written_at_exit_or_after_a_kill(spawn, finish, root, tmp_path, monkeypatch):
    finish(spawn('ws.put("a", "1")'))
    assert (root / "a").read_text() == "1"
    late = 'import threading; threading.Timer(0.3, ws.put, ["late", "1"]).start()'
    assert finish(spawn(late)) == [""]
    assert (root / "late").read_text() == "1"
    killed = spawn('ws.put("a", "2"); print(os.environ["WORKSPACE_CACHE"]); os._exit(0)')
    monkeypatch.setenv("WORKSPACE_CACHE", finish(killed)[0].strip())
    Workspace(root).close()
    assert (root / "a").read_text() == "2"


def test_a_copy_opens_in_a_bucket_and_the_reverse(root, connect, tmp_path):
    with Workspace(tmp_path / "first") as first:
        written = [first.put("a", "1"), first.put("a", LARGE[:3_000_000], tags=["t"])]
        lease = first.acquire("a")
    with open(tmp_path / "first/.workspace/log/0000000001.jsonl", "ab") as log:
        log.write(b'{"crc":"half a line')
    for name, file in files(tmp_path / "first").items():
        (root / name).write_bytes(file.read_bytes())
    ws = connect()
    written.append(ws.put("a", "3", lease=lease))
    for name, file in files(root).items():
        (tmp_path / "second" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "second" / name).write_bytes(file.read_bytes())
    with Workspace(tmp_path / "second") as second:
        written.append(second.put("a", "4", lease=lease))
        assert second.history("a") == written
        assert ([one.path for one in second.list()], second.verify().ok, ws.verify().ok) == (["a"], True, True)


def test_slices_use_ranges_and_the_cache_is_bounded_private_and_dispensable(relay, ws, connect, monkeypatch):
    ws.put("big", LARGE)
    ws.close()
    monkeypatch.setenv("WORKSPACE_CACHE_MB", "6")
    new = connect()
    cache = new._access.store.storage.local
    relay.requests.clear()
    for _ in range(2):
        with new.open("big") as stream:
            stream.seek(2_000_000)
            assert stream.read(10) == LARGE[2_000_000:2_000_010]
    (fetched,) = (request for request in relay.requests if "/blobs/" in request.target)
    assert "range: bytes=1048576-2097151" in fetched.head
    for n in range(8):
        new.put(f"f{n}", LARGE[n : n + 1_000_000])
    pieces = list(os.scandir(f"{cache}/cache/content1"))
    assert 2_000_000 < sum(piece.stat().st_size for piece in pieces) <= 6_000_000
    assert stat.S_IMODE(os.stat(cache).st_mode) == 0o700
    for piece in pieces:
        with open(piece, "r+b") as file:
            file.write(b"damage")
    assert new.get("f7") == LARGE[7:1_000_007]
    shutil.rmtree(cache, ignore_errors=True)
    with new.lock("big"):
        assert (new.get("big"), new.put("big", "2").version, len(new.search("big"))) == (LARGE, 2, 1)
    assert stat.S_IMODE(os.stat(cache).st_mode) == 0o700


def test_the_demo_and_the_command_line(root, tmp_path, cli):
    run(sys.executable, PROJECT / "examples/handoff.py", "-w", root, cwd=tmp_path)
    assert (root / "report.md").read_text() == cli("get", "report.md").stdout
    lease = cli("--agent", "a", "lock", "report.md").stdout
    cli("put", "report.md", "-", input="x", code=5)
    cli("--agent", "a", "put", "report.md", "-", input="x")
    assert lease.startswith("lease_")
    assert [entry.name for entry in tmp_path.iterdir()] == ["cache"]


def test_other_protocols_work_or_are_refused_with_the_reason(tmp_path):
    location = f"memory://{tmp_path.name}/team"
    with Workspace(location) as one, Workspace(location) as two, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda ws: ws.update("n", lambda old: b"%d" % (int(old or 0) + 1)), [one, two] * 20))
        one.put("big", LARGE)
        assert (two.get("n"), two.get("big"), two.verify().ok) == (b"40", LARGE, True)
    import fsspec

    assert fsspec.filesystem("memory").cat_file(f"{location}/n") == b"40"
    for refused in ("ftp://127.0.0.1/team", f"local://{tmp_path}/team", "zip://team"):
        with pytest.raises(InvalidInput, match="only if it is absent"):
            Workspace(refused)
