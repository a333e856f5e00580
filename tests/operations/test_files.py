import hashlib
import io
import json
import os
import pickle
import random
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from places import names

from workspace import Conflict, InvalidInput, NotFound, Workspace
from workspace.operations import writing

pytestmark = pytest.mark.backends("disk", "s3")

BIG = random.Random(1).randbytes(2_500_000)


def test_a_manifest_describes_its_version(ws):
    source = ws.put("in.txt", "x")
    art = ws.put("a/b.md", "héllo", description="Greeting", tags=["x", "y"], metadata={"n": 1}, parents=["in.txt"])
    assert (art.path, art.version, art.size, art.media_type, art.agent) == ("a/b.md", 1, 6, "text/markdown", "writer")
    assert (art.description, art.tags, art.metadata, art.parents) == ("Greeting", ("x", "y"), {"n": 1}, (source.ref,))
    assert art.sha256 == hashlib.sha256("héllo".encode()).hexdigest()
    assert abs(art.created - datetime.now(UTC)) < timedelta(minutes=5)
    assert ws.stat("a/b.md") == art == pickle.loads(pickle.dumps(art))
    assert len({art, ws.stat(art.ref)}) == 1


@pytest.mark.parametrize("size", [0, 1, 8192, 8193, 1 << 20, (1 << 20) + 1, len(BIG)])
def test_bytes_come_back_exactly(ws, other, root, size):
    ws.put("f", BIG[:size])
    assert other.get("f") == other.open("f").read() == (root / "f").read_bytes() == BIG[:size]


def test_every_kind_of_data(ws, tmp_path):
    file = tmp_path / "in.csv"
    file.write_bytes(BIG)
    pieces = (BIG[at : at + 70_001] for at in range(0, len(BIG), 70_001))
    for data in (file, io.BytesIO(BIG), pieces, [BIG[:5], BIG[5:]], bytearray(BIG), memoryview(BIG), ws.put("s", BIG)):
        assert ws.get(ws.put("f", data)) == BIG
    assert ws.put("g", file).media_type == "text/csv"
    assert ws.get(ws.put("t", str(file))) == str(file).encode()
    for value in ({"a": [1, None, "é"]}, [], {"n": 2**70}):
        art = ws.put("j", value)
        assert (json.loads(ws.get(art)), art.media_type) == (value, "application/json")


def test_a_source_may_reuse_its_buffer(ws):
    def refilled():
        buffer = bytearray(3000)
        for value in range(10):
            buffer[:] = bytes([value]) * 3000
            yield buffer

    assert ws.get(ws.put("f", refilled())) == b"".join(bytes([value]) * 3000 for value in range(10))


def test_text_that_looks_like_the_log_or_like_json_is_kept_byte_for_byte(ws, connect, root):
    texts = ['{"a":  1}', '","path":"x"}\n{"crc":"0","synced":9}\n\\', "\u2028\x01\r"]
    with ws.transaction() as tx:
        for number, text in enumerate(texts):
            tx.put(f"{number}.json", text, metadata={"op": "put", "ref": "x", "text": "y", "path": "z"})
    assert [connect().get(f"{number}.json").decode() for number in range(3)] == texts


def test_targets(ws):
    first, second = ws.put("a.md", "1"), ws.put("a.md", "2")
    for target in ("a.md@1", first.ref, first, f"workspace://{first.ref}", "workspace://a.md@1"):
        assert ws.get(target) == b"1"
    for target in ("a.md", "workspace://a.md", second):
        assert ws.get(target) == b"2"


def test_a_stream_seeks_and_stays_with_its_version(ws):
    ws.put("f", BIG)
    with ws.open("f") as stream:
        ws.put("f", "new")
        for offset in (2_000_000, 5, (1 << 20) - 3):
            stream.seek(offset)
            assert stream.read(10) == BIG[offset : offset + 10]
        stream.seek(-4, os.SEEK_END)
        assert stream.read() == BIG[-4:]
        assert not stream.writable()


def test_details_that_are_not_given_are_kept(ws):
    ws.put("a", "1", description="d", tags="one", metadata={"k": 1})
    second = ws.put("a", "2")
    assert (second.description, second.tags, second.metadata) == ("d", ("one",), {"k": 1})
    third = ws.put("a", "3", description="", tags=[], metadata={})
    assert (third.description, third.tags, third.metadata) == ("", (), {})


def test_if_version(ws):
    first = ws.put("a", "1", if_version=0)
    for write in (
        lambda: ws.put("a", "2", if_version=0),
        lambda: ws.put("a", "2", if_version=2),
        lambda: ws.update("a", lambda old: b"2", if_version=2),
        lambda: ws.edit("a", "1", "2", if_version=2),
        lambda: ws.delete("a", if_version=2),
        lambda: ws.move("a", "b", if_version=2),
        lambda: ws.restore(first, if_version=2),
    ):
        with pytest.raises(Conflict) as refusal:
            write()
        assert refusal.value.current == first
    assert ws.put("a", "2", if_version=1).version == 2


def test_a_refused_write_leaves_no_blob_and_reads_no_stream(ws, root):
    ws.put("a", "1")
    stream = io.BytesIO(BIG)
    for data in (BIG, stream):
        with pytest.raises(Conflict):
            ws.put("a", data, if_version=0)
    assert stream.tell() == 0
    assert names(root / ".workspace/blobs") == []


def test_a_source_that_fails_changes_nothing(ws, root):
    def broken():
        yield BIG
        raise ConnectionError("gone")

    with pytest.raises(ConnectionError):
        ws.put("a", broken())
    assert ws.list() == names(root / ".workspace/blobs") == []


def test_equal_content_is_stored_once(ws, root):
    ws.put("a", BIG)
    ws.put("b", io.BytesIO(BIG))
    ws.move("a", "c")
    assert len(names(root / ".workspace/blobs")) == 1
    assert ws.get("b") == ws.get("c") == BIG


def test_delete_keeps_history_and_versions_only_rise(ws, root):
    first = ws.put("d/a", "1")
    assert ws.delete("d/a") == first
    assert ws.list() == []
    assert not (root / "d").exists()
    with pytest.raises(NotFound, match="deleted"):
        ws.get("d/a")
    with pytest.raises(Conflict):
        ws.put("d/a", "2", if_version=1)
    assert ws.get(first) == ws.get("d/a@1") == b"1"
    assert ws.put("d/a", "2", if_version=0).version == 2
    assert [one.version for one in ws.history("d/a")] == [1, 2]


def test_move(ws, root):
    old = ws.put("a.md", "1", description="d", tags=["t"])
    taken = ws.put("taken", "x")
    with pytest.raises(Conflict) as refusal:
        ws.move("a.md", "taken")
    assert refusal.value.current == taken
    new = ws.move("a.md", "b/c.md")
    assert (new.parents, new.description, new.tags, new.sha256) == ((old.ref,), "d", ("t",), old.sha256)
    assert ws.history("a.md") == [old]
    assert not (root / "a.md").exists()
    assert (root / "b/c.md").read_text() == "1"
    ws.move("b/c.md", "B/C.md")
    ws.move("B/C.md", "B")
    assert (root / "B").read_text() == "1"


def test_restore(ws):
    first = ws.put("a", "1", description="first")
    ws.put("a", "2", description="second")
    third = ws.restore("a@1")
    assert (third.version, third.description, third.parents, ws.get("a")) == (3, "first", (first.ref,), b"1")
    ws.delete("a")
    assert ws.restore("a").version == 4


def test_update_runs_again_after_another_write(ws, other):
    seen = []

    def append(old):
        seen.append(old)
        if len(seen) == 1:
            other.put("a", "theirs")
        return (old or b"") + b"+mine"

    ws.update("a", append)
    assert (seen, ws.get("a")) == ([None, b"theirs"], b"theirs+mine")
    with pytest.raises(InvalidInput, match="None"):
        ws.update("a", lambda old: None)


@pytest.mark.backends("disk")
@pytest.mark.direct
@pytest.mark.parametrize(("thinking", "attempts"), [(0, 200), (20, 10)])
def test_an_update_that_always_loses_gives_up_sooner_if_its_function_is_slow(
    ws, other, monkeypatch, thinking, attempts
):
    now = [0]
    monkeypatch.setattr(writing, "time", SimpleNamespace(monotonic=lambda: now[0]))
    commit = writing.commit_one

    def lose_after_a_second(access, actor, change):
        if actor.agent == "writer":
            now[0] += 1
            other.put("a", "theirs")
        return commit(access, actor, change)

    def think(old):
        now[0] += thinking
        return "mine"

    monkeypatch.setattr(writing, "commit_one", lose_after_a_second)
    with pytest.raises(Conflict):
        ws.update("a", think)
    assert ws.stat("a").version == attempts


def test_list(ws, other):
    ws.put("acme/a.md", "1", tags=["x", "y"], metadata={"n": 1, "l": [1]})
    ws.put("acme-corp/b.md", "1", tags=["x"], metadata={"n": True})
    other.put("acme/deep/c.csv", "1", metadata={"n": 1.0})
    ws.put("Z[1].md", "1")

    def paths(*args, **options):
        return [one.path for one in ws.list(*args, **options)]

    assert paths() == ["Z[1].md", "acme-corp/b.md", "acme/a.md", "acme/deep/c.csv"]
    assert paths("acme") == paths("/acme/") == ["acme/a.md", "acme/deep/c.csv"]
    assert paths("acme/a.md") == ["acme/a.md"]
    assert paths("acme/a") == paths(limit=0) == []
    assert paths(glob="*.csv") == paths(glob="acme/**/c.*") == paths("acme", glob="deep/*") == ["acme/deep/c.csv"]
    assert paths(glob="acme/*") == paths(tags=["x", "y"]) == paths(where={"l": [1]}) == ["acme/a.md"]
    assert paths(where={"n": 1}) == ["acme/a.md", "acme/deep/c.csv"]
    assert paths(where={"n": True}) == paths("acme-corp", tags="x") == ["acme-corp/b.md"]
    assert paths(agent="other") == ["acme/deep/c.csv"]
    assert paths(newest=True, limit=2) == ["Z[1].md", "acme/deep/c.csv"]
    ws.put("acme/a.md", "2", tags=[])
    assert paths(tags=["y"]) == []


@pytest.mark.parametrize("newest", [False, True])
@pytest.mark.parametrize("cursor", [lambda one: one, lambda one: one.path, lambda one: one.ref])
def test_pages_join_to_the_whole_list(ws, newest, cursor):
    with ws.transaction() as tx:
        for number in range(25):
            tx.put(f"p/{number * 7 % 25}", "x", tags=["t"])
    pages, after = [], None
    while page := ws.list("p", tags=["t"], newest=newest, limit=4, after=after):
        pages, after = pages + page, cursor(page[-1])
    assert pages == ws.list(newest=newest)
    assert len(pages) == 25


def test_near_misses_get_a_suggestion(ws):
    art = ws.put("reports/q3.md", "x")
    swapped = art.ref[:-1] + ("0" if art.ref[-1] != "0" else "1")
    for miss, meant in [
        (swapped, art.ref),
        (art.ref[:-1], art.ref),
        (art.ref.upper(), art.ref),
        (art.ref[4:], art.ref),
        ("report/q3.md", "reports/q3.md"),
        ("Reports/Q3.md", "reports/q3.md"),
        ("q3.md", "reports/q3.md"),
    ]:
        with pytest.raises(NotFound) as refusal:
            ws.get(miss)
        assert f"did you mean {meant}" in refusal.value.hint
    with pytest.raises(NotFound, match="latest is reports/q3.md@1"):
        ws.get("reports/q3.md@7")
    with pytest.raises(NotFound, match="folder"):
        ws.get("reports")


def test_a_closed_handle_refuses(root):
    with Workspace(root) as ws:
        ws.put("a", "1")
    ws.close()
    with pytest.raises(InvalidInput, match="closed"):
        ws.get("a")
