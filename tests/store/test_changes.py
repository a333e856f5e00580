"""Content as a base plus a change: appends, growth and edits, and what becomes of them when their bases go."""

import io
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from measures import decoded_bytes, stored_size

from workspace import Conflict, Corrupt, Locked, NotFound
from workspace.store.content import deltas, store

both = pytest.mark.backends("disk", "s3")


def source(lines=4000, seed=1):
    chance = random.Random(seed)
    return [b"value_%d = %d\n" % (n, chance.getrandbits(90)) for n in range(lines)]


def chain(ws, artifact):
    locator, ref, links = ws._access.store.content.locator, artifact.ref, []
    while ref:
        links.append(locator.by_ref(ref, fresh=True).content)
        ref = links[-1].base
    return links


@both
def test_append_adds_exactly_and_creates(ws, other):
    first = ws.append("found.jsonl", {"n": 1})
    other.append("found.jsonl", [2])
    ws.append("found.jsonl", "é")
    ws.append("found.jsonl", b"")
    last = other.append("found.jsonl", io.BytesIO(b"\0" * 9000))
    assert ws.get(last) == b'{"n":1}\n[2]\n\xc3\xa9' + b"\0" * 9000
    assert (ws.get(first), last.version, last.size) == (b'{"n":1}\n', 5, 9014)
    assert ws.append("lines", {"n": 1}).media_type == "application/x-ndjson"
    assert ws.verify().ok


def test_append_keeps_details_and_obeys_versions_and_locks(ws, other):
    ws.put("log", "a", description="Findings", tags=["q3"], media_type="text/csv")
    added = ws.append("log", "b", if_version=1)
    assert (added.description, added.tags, added.media_type) == ("Findings", ("q3",), "text/csv")
    with pytest.raises(Conflict):
        ws.append("log", "c", if_version=1)
    with ws.lock("log"):
        ws.append("log", "d")
        with pytest.raises(Locked):
            other.append("log", "e" * 9000)
    assert (ws.get("log"), ws.gc().waste) == (b"abd", 0)


@both
def test_appends_in_a_transaction_see_what_is_before_them(ws):
    with ws.transaction() as tx:
        tx.put("a", "x" * 9000)
        for n in range(40):
            tx.append("a", f"{n},")
        tx.move("a", "b")
        tx.append("b", "end")
    assert ws.get("b") == b"x" * 9000 + b"".join(b"%d," % n for n in range(40)) + b"end"
    assert ws.verify().ok


@both
def test_appends_of_many_processes_and_threads_are_each_kept_once(ws, together):
    code = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda n: ws.append("log", {"by": me, "n": n}), range(20)))
"""
    together(3, code)
    found = [json.loads(line) for line in ws.get("log").splitlines()]
    assert sorted((one["by"], one["n"]) for one in found) == [(by, n) for by in range(3) for n in range(20)]
    assert ([one.path for one in ws.list()], ws.verify().ok) == (["log"], True)


def test_a_long_run_of_appends_stays_small_and_shallow_and_reads_anywhere(connect):
    ws, chance, expected, kept = connect(durable=False), random.Random(2), b"", []
    for n in range(600):
        piece = chance.randbytes(1_100_000 if n in (40, 41, 300) else chance.randrange(200))
        expected += piece
        kept.append(ws.append("log", piece))
    assert stored_size(ws) < 3_300_000 + 600 * 1400
    assert max(len(chain(ws, one)) for one in kept) <= 32
    fresh = connect()
    for artifact in chance.sample(kept, 12):
        assert fresh.get(artifact) == expected[: artifact.size]
        with fresh.open(artifact) as stream:
            for at in (chance.randrange(artifact.size) for _ in range(5)):
                stream.seek(at)
                assert stream.read(3000) == expected[: artifact.size][at : at + 3000]


@both
@pytest.mark.parametrize("way", ["bytes", "text", "stream", "transaction"])
def test_growth_and_edits_cost_what_changed_however_they_arrive(ws, other, way):
    def write(data):
        if way == "transaction":
            with ws.transaction() as tx:
                tx.put("code.py", data)
            return tx.artifacts[0]
        return ws.put("code.py", {"bytes": bytes, "text": bytes.decode, "stream": io.BytesIO}[way](data))

    lines, written = source(), {}
    write(b"".join(lines))
    before = stored_size(ws)
    for n in range(6):
        if n % 3:
            lines[n * 500] = b"edited = %d\n" % n
        else:
            lines.append(b"added = %d\n" % n)
        written[write(b"".join(lines))] = b"".join(lines)
    assert stored_size(ws) - before < 6 * 1200
    assert {artifact: other.get(artifact) for artifact in written} == written


def test_no_read_applies_more_than_three_deltas(connect):
    ws, lines, chance = connect(durable=False), source(), random.Random(3)
    for n in range(300):
        lines[chance.randrange(len(lines))] = b"edit = %d\n" % n
        assert sum(link.is_delta for link in chain(ws, ws.put("code.py", b"".join(lines)))) <= 3
    assert ws.get("code.py") == b"".join(lines)
    assert stored_size(ws) < 700_000


def test_unrelated_content_and_a_large_edit_are_stored_whole(ws, monkeypatch):
    ws.put("a", b"".join(source(seed=1)))
    assert len(chain(ws, ws.put("a", b"".join(source(seed=2))))) == 1
    monkeypatch.setattr(deltas, "LARGEST", 100_000)
    assert len(chain(ws, ws.put("a", b"#" + b"".join(source(seed=2))))) == 1
    assert len(chain(ws, ws.put("a", b"#" + b"".join(source(seed=2)) + b"more"))) == 2


@pytest.mark.parametrize("size", [8 << 20, (8 << 20) + 5])
def test_a_large_file_with_another_end_is_not_read_through(ws, monkeypatch, size):
    monkeypatch.setattr(deltas, "LARGEST", 1 << 20)
    old = random.Random(1).randbytes(size)
    ws.put("large", old)
    grown = ws.put("large", old + b"more")
    assert len(chain(ws, grown)) == 2
    read, readinto = [], store._ChainReader.readinto
    monkeypatch.setattr(store._ChainReader, "readinto", lambda *given: read.append(readinto(*given)) or read[-1])
    edited = ws.put("large", old + b"less")
    assert 0 < sum(read) < 3 << 20
    assert (ws.get(grown), ws.get(edited)) == (old + b"more", old + b"less")


def test_the_views_and_search_read_such_content(ws):
    ws.put("sales.csv", "region,total\n" + "north,1\n" * 2000)
    ws.append("sales.csv", "south,5\n")
    ws.edit("sales.csv", "region,total", "area,total")
    last = ws.append("sales.csv", "quince,7\n")
    assert [(link.is_delta, link.appends) for link in chain(ws, last)] == [
        (False, 1),
        (True, 0),
        (False, 1),
        (False, 0),
    ]
    assert "2012" in ws.query("sales.csv", sql="SELECT sum(total) FROM t WHERE area > ''").text.replace(",", "")
    assert "quince,7" in ws.grep("quince").text and "quince,7" in ws.read("sales.csv", lines="2003").text
    assert ws.search("quince")[0].artifact == last


@both
def test_pruning_bases_loses_nothing_that_stays(ws, other):
    lines, written = source(), []
    for n in range(24):
        lines[n * 100] = b"edit = %d\n" % n
        written.append((ws.put("code.py", b"".join(lines)), b"".join(lines)))
        written.append((log := ws.append("log", b"%d" % n * 500), ws.get(log)))
    assert other.get("log") == written[-1][1]
    assert ws.gc(keep=10).pruned == 28
    assert all(other.get(artifact) == data for artifact, data in written[28:])
    assert stored_size(ws) < 1.5 * len(written[-2][1])
    assert (other.append("log", "!").size, ws.get("log")) == (log.size + 1, written[-1][1] + b"!")
    assert ws.verify().ok and other.verify().ok


def test_pruning_a_large_base_shares_its_blob(ws, root):
    ws.put("log", random.Random(4).randbytes(2_000_000))
    (blob,) = (root / ".workspace/blobs").iterdir()
    expected = ws.get(ws.append("log", "end"))
    assert ws.gc(keep=1).freed == 0
    assert (ws.get("log"), blob.exists(), ws.verify().ok) == (expected, True, True)
    ws.erase("log")
    assert list(blob.parent.iterdir()) == []


@both
@pytest.mark.parametrize("copy", ["moved", "copied", "another user's"])
def test_an_erased_base_leaves_no_trace_and_a_copy_of_a_later_version_still_reads(ws, other, copy):
    text = b"".join(source())
    ws.put("a.py", b"zq9u\n" + text, user_id="ann")
    ws.put("a.py", b"zq9u\n" + text + b"zq9u\n")
    later = ws.put("a.py", text, user_id="bob" if copy == "another user's" else None)
    assert chain(ws, later)[0].is_delta
    assert b"zq9u" in decoded_bytes(ws)
    if copy == "another user's":
        ws.erase(user_id="ann")
    else:
        later = ws.move("a.py", "b.py") if copy == "moved" else ws.put("b.py", later)
        ws.erase("a.py")
    assert b"zq9u" not in decoded_bytes(ws)
    assert (other.get(later), ws.verify().ok) == (text, True)


@both
def test_a_write_whose_base_goes_before_its_commit_is_stored_whole(ws, other):
    text = b"".join(source())
    ws.put("a.py", text)
    with ws.transaction() as tx:
        tx.put("a.py", io.BytesIO(text + b"more"))
        other.erase("a.py")
    assert ws.get("a.py") == text + b"more"


@both
def test_an_open_stream_survives_the_pruning_of_its_base_and_names_that_of_its_version(ws, other, monkeypatch):
    monkeypatch.setenv("WORKSPACE_CACHE_MB", "0")
    old = ws.put("log", b"a" * 100_000)
    for letter in b"bcd":
        ws.append("log", bytes([letter]) * 100_000)
    with other.open("log") as stays, other.open(old) as goes:
        stays.seek(300_000)
        assert stays.read(1) == b"d"
        ws.gc(keep=1)
        stays.seek(0)
        assert stays.read() == b"".join(bytes([letter]) * 100_000 for letter in b"abcd")
        with pytest.raises(NotFound, match="was pruned"):
            goes.read()


def test_writers_and_readers_go_on_while_gc_takes_their_bases(connect):
    ws, lines = connect(durable=False), source(400)

    def write(kind):
        for n in range(120):
            if kind == "log":
                assert ws.append("log", f"{n}\n").size == len(ws.get("log"))
            else:
                lines[n] = b"edit\n"
                ws.put("code.py", b"".join(lines))
                assert ws.get("code.py") == b"".join(lines)

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, kind) for kind in ("log", "code")]
        cleaner = connect(durable=False)
        while not all(writer.done() for writer in writers):
            cleaner.gc(keep=1)
        assert [writer.result() for writer in writers] == [None, None]
    assert ws.get("log").split() == [b"%d" % n for n in range(120)] and ws.verify().ok


def test_damage_to_a_base_is_named_and_writing_again_mends_it(ws, root):
    text = b"".join(source())
    ws.put("secret/a.py", text)
    ws.put("secret/a.py", text + b"more")
    ws.move("secret/a.py", "public/b.py")
    (blob,) = (root / ".workspace/blobs").iterdir()
    blob.write_bytes(text.replace(b"value_7 ", b"VALUE_7 "))
    with pytest.raises(Corrupt) as caught:
        ws.scoped("public").get("b.py")
    assert "b.py@1" in str(caught.value) and "secret" not in str(caught.value)
    assert len(ws.verify().problems) == 3
    assert ws.get(ws.put("public/b.py", text + b"more")) == text + b"more"
