"""Damage to the log, the blobs and the cache."""

import os
import random
import shutil
import sqlite3
from contextlib import closing

import pytest
from helpers import delete_cache

from workspace import Corrupt, InvalidInput, Locked, Workspace
from workspace.store.log import appender, lines

BIG = random.Random(3).randbytes(3_000_000)


@pytest.fixture
def log(ws, root):
    return root / ".workspace/log/0000000001.jsonl"


def flip(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    with open(file, "r+b") as stream:
        stream.write(data)


def without_cache(root):
    delete_cache(root / ".workspace/cache")
    return Workspace(root)


def test_half_a_line_at_the_end_is_set_aside(ws, other, log, root):
    ws.put("a", "1")
    with open(log, "ab") as file:
        file.write(b'{"crc":"00000000","id":"half')
    assert other.get("a") == b"1"
    assert other.put("a", "2").version == 2
    assert ws.get("a") == b"2"
    assert [file.read_bytes() for file in log.parent.glob("*.tail")] == [b'{"crc":"00000000","id":"half']
    assert without_cache(root).verify().ok


def test_a_power_cut_takes_only_commits_that_were_not_synced(ws, connect, log, root, tmp_path):
    ws.put("a", "durable")
    synced = log.stat().st_size
    hasty = connect(durable=False)
    for text in ("lost", "lost too", "after the hole"):
        hasty.put("b", text)
    hasty.search("hole")
    copy = shutil.copytree(root, tmp_path / "after")
    with open(copy / log.relative_to(root), "r+b") as file:
        file.seek(synced + 40)
        file.write(bytes(50))
    with Workspace(copy) as rebooted:
        assert [one.path for one in rebooted.list()] == ["a"]
        assert rebooted.search("hole") == []
        rebooted.put("b", "new")
        assert [rebooted.get(one) for one in rebooted.history("b")] in ([b"after the hole", b"new"], [b"new"])
        assert b"after the hole" in [rebooted.get(one) for one in rebooted.history("b") + rebooted.list()]
        assert rebooted.verify().ok


def test_any_damaged_byte_of_a_synced_commit_is_reported(ws, log, root):
    ws.put("a", "1")
    ws.put("a", "2")
    ws.close()
    last_mark = log.read_bytes().rindex(b'{"crc"')
    for offset in [*range(0, last_mark, 7), last_mark - 1]:
        flip(log, offset)
        with without_cache(root) as damaged:
            with pytest.raises(Corrupt):
                damaged.get("a")
            with pytest.raises(Corrupt):
                damaged.put("a", "3")
            assert not damaged.verify().ok
        flip(log, offset)
    assert Workspace(root).get("a") == b"2"


def test_close_syncs_what_was_written_in_haste(connect, log, root):
    with connect(durable=False) as hasty:
        hasty.put("a", "1")
    flip(log, 100)
    assert not without_cache(root).verify().ok


@pytest.mark.parametrize("number", [1, 2])
def test_a_missing_segment_is_never_skipped(ws, root, monkeypatch, number):
    monkeypatch.setattr(appender, "SEGMENT_BYTES", 500)
    for _ in range(8):
        ws.put("a", "x")
    (root / f".workspace/log/{number:010}.jsonl").unlink()
    assert "missing" in ws.verify().problems[0]
    with pytest.raises(Corrupt, match="missing"):
        without_cache(root).list()


def test_a_crash_between_sealing_and_the_next_segment(ws, other, log, root):
    ws.put("a", "1")
    with open(log, "ab") as file:
        file.write(lines.encode({"sealed": 1}))
    assert ws.get("a") == b"1"
    other.put("a", "2")
    assert ws.get("a") == without_cache(root).get("a") == b"2"


def test_a_change_from_a_newer_format_is_refused(ws, log):
    with open(log, "ab") as file:
        file.write(lines.encode({"id": "x", "seq": 1, "time": 0, "agent": "a", "changes": [{"op": "teleport"}]}))
    with pytest.raises(InvalidInput, match="newer format"):
        ws.list()


def test_a_restored_backup_is_noticed(ws, log, root):
    ws.put("a", "kept")
    backup = log.read_bytes()
    ws.put("a", "undone")
    assert ws.search("undone")
    log.write_bytes(backup)
    assert ws.get("a") == b"kept"
    assert ws.search("kept")[0].artifact.path == "a"
    assert [hit.artifact.path.split("-")[0] for hit in ws.search("undone")] == ["a.conflict"]


def test_damaged_content_is_never_returned(ws, root, log):
    big, small = ws.put("big", BIG), ws.put("small", "some inline text")
    ws.put("sound", "x")
    (blob,) = (root / ".workspace/blobs").iterdir()
    flip(blob, 2_500_000)
    flip(log, log.read_bytes().index(b"inline text"))
    for art in (big, small):
        with pytest.raises(Corrupt, match=art.ref):
            ws.get(art)
    with ws.open(big) as stream:
        assert stream.read(1000) == BIG[:1000]
        with pytest.raises(Corrupt):
            stream.read()
    in_log, in_blob, inline = ws.verify().problems
    assert "0000000001.jsonl" in in_log and big.ref in in_blob and small.ref in inline
    assert ws.get(ws.put("again", BIG)) == BIG
    blob.unlink()
    with pytest.raises(Corrupt, match="missing"):
        ws.get(big)


def scramble(file):
    with open(file, "r+b") as stream:
        stream.write(random.Random(4).randbytes(file.stat().st_size))


@pytest.mark.parametrize("while_open", [False, True])
@pytest.mark.parametrize(
    "damage",
    [os.unlink, scramble, lambda file: file.write_bytes(b""), lambda file: file.write_bytes(b"garbage")],
    ids=["deleted", "scrambled", "emptied", "replaced"],
)
def test_a_damaged_cache_loses_nothing(ws, connect, root, damage, while_open):
    if while_open and damage is not scramble and os.name == "nt":
        pytest.skip("Windows neither deletes nor shortens a file that is mapped")
    written = [ws.put(f"f{number}", f"text {number}") for number in range(10)]
    lease = ws.acquire("locked")
    assert ws.search("text")
    if not while_open:
        ws.close()
    for file in [file for file in (root / ".workspace/cache").rglob("*") if file.is_file()]:
        damage(file)
    ws = ws if while_open else connect()
    assert ws.list() == written
    assert len(ws.search("text")) == 10
    assert ws.put("f1", "new").version == 2
    assert connect().locks()[0].fence == lease.fence


@pytest.mark.parametrize("statement", ["DELETE FROM heads", "UPDATE changes SET packed = zeroblob(9)"])
def test_verify_mends_a_catalog_that_is_quietly_wrong(ws, connect, root, statement):
    written = ws.put("a", "1")
    ws.close()
    with sqlite3.connect(next((root / ".workspace/cache").glob("*.db"))) as db:
        db.execute(statement)
    db.close()
    again = connect()
    assert again.verify().ok
    assert again.list() == [written]


def test_a_copy_is_a_workspace_of_its_own(ws, root, tmp_path):
    ws.put("a", BIG)
    with Workspace(shutil.copytree(root, tmp_path / "copy")) as copy:
        assert (copy.get("a"), copy.put("a", "2").version, len(copy.list())) == (BIG, 2, 1)
    assert ws.stat("a").version == 1


def test_a_catalog_that_goes_backwards_beneath_a_handle_is_caught_up(ws, other, root):
    ws.put("a", "1")
    file = next((root / ".workspace/cache").glob("*.db"))
    with closing(sqlite3.connect(file)) as live, closing(sqlite3.connect(":memory:")) as old:
        live.backup(old)
        other.put("b", "1")
        other.acquire("b")
        assert ws.get("b") == b"1"
        old.backup(live)
    with pytest.raises(Locked):
        ws.put("b", "intruder")


def test_verify_mends_an_index_that_is_quietly_wrong(ws, root):
    ws.put("a", "needle")
    assert ws.search("needle")
    terms = next((root / ".workspace/cache").glob("*/*/*.term"))
    assert ws.verify().ok and terms.exists()
    flip(terms, 30)
    assert ws.verify().ok and not terms.exists()
    assert ws.search("needle")
