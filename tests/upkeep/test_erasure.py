"""Erasing and pruning, judged by the raw bytes that are left."""

import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import delete_cache, traces
from places import names

from workspace import Corrupt, Denied, InvalidInput, Locked, NotFound, Unavailable, Workspace
from workspace.mirror.bucket import Changed
from workspace.search import index
from workspace.store.journal.bucket import packer
from workspace.store.log import appender

pytestmark = pytest.mark.backends("disk", "s3")
on_disk = pytest.mark.backends("disk")
FILLER = " ".join(map(str, range(4000)))


def test_a_marker_is_found_nowhere(ws, other, root, connect, monkeypatch):
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 2000)
    monkeypatch.setattr(packer, "SHORT", 4)
    monkeypatch.setattr(index, "PART_WEIGHT", 4)
    first = ws.put("zq9u-draft.txt", "zq9u inline", description="zq9u", tags=["zq9u"], metadata={"who": "zq9u"})
    for n in range(12):
        ws.put(f"keep/{n}", f"kept {n}")
    ws.put("zq9u-draft.txt", f"zq9u {FILLER}")
    ws.search("zq9u")
    with ws.lock("zq9u-draft.txt", reason="zq9u"), pytest.raises(Locked):
        other.acquire("ZQ9U-draft.txt", timeout=0.05)
    ws.move("zq9u-draft.txt", "zq9u/final.html")
    with ws.transaction() as tx:
        tx.put("keep/before", '{"op":"put"} \\" }', metadata={"a": {"b": "}"}})
        tx.put("zq9u/final.html", f"<p>zq9u {FILLER * 20}</p>")
        tx.put("keep/after", b"\0\xff")
    for handle in (ws, other):
        assert "zq9u" in handle.search("zq9u")[0].snippet
    kept = ws.list("keep")
    assert len(traces("zq9u", root, ws, other)) > 5

    assert ws.erase("zq9u/final.html", dry_run=True).versions == 4
    report = ws.erase("zq9u/final.html")
    assert (report.paths, report.versions) == (("zq9u-draft.txt", "zq9u/final.html"), 4)
    assert traces("zq9u", root, ws) == []
    for target in (first, "zq9u/final.html", "zq9u-draft.txt@1"):
        with pytest.raises(NotFound, match="was erased"):
            other.get(target)
    assert traces("zq9u", root, ws, other) == []
    for handle in (ws, other, connect()):
        assert (handle.list(), handle.search("zq9u"), handle.verify().ok) == (kept, [], True)
        assert (len(handle.search("kept", limit=99)), handle.get("keep/after")) == (12, b"\0\xff")
        assert {event.path for event in handle.events()} == {"", *(one.path for one in kept)}
    assert ws.put("zq9u-draft.txt", "new").version == 3


def test_the_report_names_what_remains(ws, backend):
    secret = ws.put("a/secret", FILLER)
    ws.put("copy", FILLER)
    ws.put("summary", "short", parents=[secret])
    ws.put("a/leaves", "1")
    ws.move("a/leaves", "left")
    ws.put("ab", "beside the folder")
    remains = ws.erase("a/").remains
    assert [sentence.split("@")[0] for sentence in remains[:3]] == ["left", "summary", "copy"]
    assert ["moved out" in remains[0], "derived" in remains[1], "same content" in remains[2]] == [True] * 3
    assert len(remains) == (3 if backend == "disk" else 4)
    assert ([one.path for one in ws.list()], ws.get("copy")) == (["ab", "copy", "left", "summary"], FILLER.encode())
    assert ws.erase("a/secret").versions == 0


@pytest.mark.backends("s3")
def test_a_bucket_s_own_versions_are_named(ws, root):
    root.client.put_bucket_versioning(Bucket=root.bucket, VersioningConfiguration={"Status": "Enabled"})
    ws.put("a", "1")
    assert "The bucket keeps versions" in ws.erase("a").remains[-1]


def test_an_earlier_name_goes_but_not_another_file_that_had_it(ws, connect):
    for owner in ("alice", "bob"):
        ws.put("tmp", f"{owner} 1")
        ws.put("tmp", f"{owner} 2")
        ws.move("tmp", owner)
    assert "its path's name stays" in " ".join(ws.erase("bob").remains)
    for handle in (ws, connect()):
        assert [handle.get(one) for one in handle.history("tmp")] == [b"alice 1", b"alice 2"]
        assert ([one.path for one in handle.list()], handle.verify().ok) == (["alice"], True)
    assert ws.put("tmp", "x").version == 5


def test_everything_of_one_user(ws, root, connect):
    ws.put("shared", "nobody's")
    ws.put("shared", "zq9u", user_id="zq9u")
    for user in ("zq9u", "Zq9y"):
        with ws.acting(user_id=user):
            with ws.lock(f"{user}/"):
                ws.put(f"{user}/a", f"{user} {FILLER}")
            ws.offload("tool", user)
    with ws.acting(user_id="Zq9y"):
        with pytest.raises(Denied):
            ws.erase(user_id="zq9u")
        with pytest.raises(NotFound):
            ws.erase("zq9u/a")
    assert ws.erase(user_id="zq9u").versions == 3
    assert traces("zq9u", root, ws) == []
    delete_cache(f"{ws._access.store.storage.local}/cache")
    for handle in (ws, connect()):
        assert ([one.user_id for one in handle.list()], handle.get("shared@1")) == (["Zq9y"] * 2, b"nobody's")


def test_erasing_obeys_locks(ws, other, root, clock):
    ws.put("zq9u", "1")
    lease = other.acquire("zq9u", ttl=10)
    with pytest.raises(Locked):
        ws.erase("zq9u")
    assert "The lock that you hold" in ws.erase("zq9u", lease=lease).remains[0]
    clock.now += 11
    ws.erase("zq9u")
    assert (traces("zq9u", root, ws), other.locks(), other.verify().ok) == ([], [], True)


def test_what_is_asked_for_must_be_plain(ws):
    ws.put("a", "1")
    for arguments in ({}, {"path": ""}, {"path": "."}, {"path": "a@1"}, {"path": "a", "user_id": "u"}):
        with pytest.raises(InvalidInput):
            ws.erase(**arguments)
    with pytest.raises(NotFound):
        ws.erase("b")
    for policy in ({"keep": 0}, {"older_than": "30"}, {"older_than": "1M"}, {"older_than": -1}):
        with pytest.raises(InvalidInput):
            ws.gc(**policy)
    assert ws.get("a") == b"1"


def test_an_edit_and_a_conflict_copy_go_too(ws, other, root, backend):
    ws.put("a.md", "1")
    with other.lock("a.md"):
        (root / "a.md").write_text("zq9u in a conflict")
        other.put("a.md", "2")
    (root / "a.md").read_text()
    (root / "a.md").write_text("zq9u edited")
    assert len(ws.list()) == 2
    ws.erase("a.md")
    assert (ws.list(), traces("zq9u", root, ws), names(root)) == ([], [], [".workspace"])


def test_a_read_that_an_erasure_overtakes_says_so(ws, other):
    ws.put("a", FILLER)
    stream = other.open("a")
    ws.erase("a")
    with pytest.raises(NotFound, match="was erased"):
        stream.read()


@pytest.mark.parametrize("step", ["_rewrite", "drop_packs", "clean_host"])
def test_gc_finishes_an_erasure_that_a_crash_cut_short(ws, root, spawn, step):
    ws.put("zq9u", f"zq9u {FILLER}")
    ws.put("zq9u", "zq9u")
    (root / "zq9u").read_text()
    code = f"from workspace.upkeep.scrubbing import *; Scrubber.{step} = lambda *_: os._exit(9); ws.erase('zq9u')"
    assert spawn(code).wait() == 9
    assert ws.list() == []
    ws.gc()
    assert traces("zq9u", root, ws) == []


def test_two_erasers_and_a_writer_lose_nothing_and_restore_nothing(ws, together, root, connect):
    for n in range(8):
        with ws.transaction() as tx:
            for name in (f"zq9u/0/{n}", f"old/{n}", f"zq9u/1/{n}"):
                tx.put(name, name + FILLER * (n % 2))
    (root / "old/7").read_text()
    code = """
for n in range(8):
    ws.erase(f"zq9u/{me}/{n}") if me < 2 else [ws.put(f"new/{n}/{k}", f"{n} {k}") for k in range(5)]
"""
    together(3, code)
    fresh = connect()
    assert [fresh.get(f"old/{n}").decode() for n in range(8)] == [f"old/{n}" + FILLER * (n % 2) for n in range(8)]
    assert [fresh.get(one) for one in fresh.list("new")] == [b"%d %d" % (n, k) for n in range(8) for k in range(5)]
    assert (traces("zq9u", root, fresh), fresh.verify().ok) == ([], True)


def test_pruning_by_a_policy(ws, other, root, clock, connect):
    old = {
        path: [ws.put(path, f"{path} {n} {os.urandom(9000).hex()}") for n in range(4)]
        for path in ("a/x", "a/gone", "b/x")
    }
    ws.delete("a/gone")
    clock.now += 40 * 86400
    ws.put("a/x", "recent")
    ws.put("a/x", "latest")

    def left():
        return {path: [one.version for one in other.history(path)] for path in old}

    report = ws.gc()
    assert (report.pruned, [(one.prefix, one.versions) for one in report.usage]) == (0, [("a/", 10), ("b/", 4)])
    planned = ws.gc(keep=3, prefix="a", dry_run=True)
    assert (planned.pruned, planned.freed, len(left()["a/x"])) == (
        4,
        sum(a.size for a in old["a/x"][:3]) + old["a/gone"][0].size,
        6,
    )
    assert ws.gc(keep=3, prefix="a").freed == planned.freed
    assert left() == {"a/x": [4, 5, 6], "a/gone": [2, 3, 4], "b/x": [1, 2, 3, 4]}
    ws.gc(older_than="30 days")
    assert left() == {"a/x": [5, 6], "a/gone": [4], "b/x": [4]}
    ws.gc(deleted=True)
    assert len(names(root / ".workspace/blobs")) == 1
    for handle in (other, connect()):
        for target in (old["a/x"][0], "a/x@2", "a/gone"):
            with pytest.raises(NotFound, match="was pruned"):
                handle.get(target)
        assert ([handle.get(one)[:6] for one in handle.list()], handle.verify().ok) == ([b"latest", b"b/x 3 "], True)


def test_pruning_does_not_hide_an_earlier_name_from_erase(ws):
    ws.put("first", "1")
    ws.move("first", "second")
    ws.put("second", "2")
    ws.move("second", "third")
    ws.gc(keep=1, deleted=True)
    assert ws.erase("third").paths == ("first", "second", "third")


def test_old_records_are_cleared_out(ws, root, clock):
    ws.offload("tool", "zq9u")
    ws.put("file", "old")
    ws.search("zq9u")
    clock.now += 31 * 86400
    recent = ws.offload("tool", "recent")
    assert ws.gc(records_older_than="30d").pruned == 1
    assert ([one.path for one in ws.list()], traces("zq9u", root, ws)) == ([recent.artifact.path, "file"], [])


def test_gc_removes_what_a_killed_writer_left_and_spares_a_live_one(ws, other, root, spawn):
    code = "ws.transaction().__enter__().put('a', os.urandom(20_000)); os._exit(9)"
    spawn(code, beside=ws).wait()
    with other.transaction() as tx:
        tx.put("b", FILLER)
        assert (ws.gc(dry_run=True).waste, len(names(root / ".workspace/blobs"))) == (1, 2)
        assert ws.gc().freed == 20_000
    assert (ws.get("b"), len(names(root / ".workspace/blobs"))) == (FILLER.encode(), 1)


@pytest.mark.backends("s3")
def test_a_stalled_writer_cannot_name_a_blob_that_gc_took(ws, other):
    with pytest.raises(Unavailable, match="took it for waste"), other.transaction() as tx:
        tx.put("b", FILLER)
        assert ws.gc(grace=0).waste == 1
    assert ws.list() == []


def test_a_write_that_meant_to_share_an_erased_blob_keeps_its_own(ws, other):
    ws.put("a", FILLER)
    other.list()
    with other.transaction() as tx:
        tx.put("b", FILLER)
        ws.erase("a")
    assert ws.get("b") == FILLER.encode()


def test_gc_beside_writers(ws, other):
    def write():
        for n in range(25):
            other.update("n", lambda old, n=n: b"%d " % (int((old or b"0").split()[0]) + 1) + FILLER.encode())

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        while not writer.done():
            ws.gc(keep=1)
        writer.result()
    assert (ws.get("n")[:3], ws.verify().ok) == (b"25 ", True)


def test_repair_brings_back_what_is_derived(ws, root):
    ws.put("a", "needle")
    (root / "a").unlink()
    assert ws.verify(repair=True).ok
    assert ((root / "a").read_text(), len(ws.search("needle"))) == ("needle", 1)


@pytest.mark.parametrize("place", [b"text 2", b'\n{"crc"'])
def test_every_intact_commit_of_a_damaged_log_is_salvaged(ws, root, connect, tmp_path, place):
    written = [ws.put(f"f{n % 2}", f"text {n}" + FILLER * (n == 4)) for n in range(6)]
    ws.acquire("f0")
    segment = next(file for file in (root / ".workspace/log").iterdir() if b"text 2" in file.read_bytes())
    data = bytearray(segment.read_bytes())
    data[data.index(place, data.index(b"text 2"))] ^= 1
    segment.write_bytes(bytes(data))
    ws.close()
    shutil.rmtree(f"{ws._access.store.storage.local}/cache")
    damaged = connect()
    with pytest.raises(Corrupt, match="--salvage"):
        damaged.list()
    report = damaged.verify(salvage=tmp_path / "new")
    lost = [written[2]] if place == b"text 2" else []
    assert (report.ok, ["Change 3 is lost" in problem for problem in report.problems[1:]]) == (
        False,
        [True] * len(lost),
    )
    with Workspace(tmp_path / "new") as new:
        assert sorted(new.history("f0") + new.history("f1") + lost, key=lambda one: one.seq) == written
        assert (new.verify().ok, new.locks(), (tmp_path / "new/f1").read_text()) == (True, [], "text 5")


@on_disk
def test_the_commands(cli, ws):
    for n in range(3):
        ws.put("d/a", str(n))
    assert "d/" in cli("gc", "--keep", "2").stdout
    asked = cli("erase", "d/", input="n\n", code=2).stderr
    assert "Would erase 2 versions" in asked and "Erase for good?" in asked
    cli("erase", "d/", code=2)
    assert json.loads(cli("erase", "d/a", "--json", input="y\n").stdout)["versions"] == 2
    assert ws.list() == []


@pytest.mark.backends("disk")
def test_files_that_were_never_stored_are_named_by_erase_and_export(ws, root, cli, tmp_path):
    ws.put("ann/a.md", "stored")
    (root / "ann/b.md").write_text("only a file")
    (root / "beside.md").write_text("another's")
    time.sleep(0.3)
    assert cli("export", "ann", tmp_path / "ann.zip").stderr.endswith("yet: ann/b.md.\n")
    assert ws.erase("ann/").remains == ("The folder has files that were never stored, and stay: ann/b.md.",)


@pytest.mark.backends("s3")
def test_a_plain_object_that_will_not_go_leaves_the_erasure_unfinished(ws, root, monkeypatch):
    def lose(*_):
        raise Changed("another wrote it")

    ws.put("secret", "zq9u")
    assert (root / "secret").exists()
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(ws._access.mirror.objects, "write", lose)
        ws.erase("secret")
    ws.gc()
    assert not (root / "secret").exists()


def test_erasing_a_user_names_their_lock_that_is_still_held(ws):
    with ws.acting(user_id="ann"):
        lease = ws.acquire("tickets/", reason="a refund")
        ws.put("tickets/1", "x", lease=lease)
    assert any("lock that you hold names tickets/" in one for one in ws.erase(user_id="ann", lease=lease).remains)
