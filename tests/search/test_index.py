"""How the index follows the log: recent writes, waiting, the background, and readers that fail."""

import math
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import until

from workspace import Unavailable, Workspace
from workspace.api import access_of
from workspace.search import background, building, common_words, index, parts, progress
from workspace.search.reading import Allowance
from workspace.views import sandbox

PAGE = "<html><body>" + "<p>ordinary text</p>" * 1000 + "<p>zebra</p>"


@pytest.fixture
def ws(connect):
    return connect("writer", durable=False)


def paths(hits):
    return [hit.artifact.path for hit in hits]


def commits(root):
    return {file: file.read_bytes() for file in root.glob(".workspace/cache/index*/*/meta.json")}


def indexed(ws):
    """How many short texts were written to the parts."""
    store = access_of(ws).store
    tables = [parts.Table.load(str(one), store.salt) for one in Path(store.storage.local).glob("cache/index*")]
    return sum(part.weight for table in tables for part in table.parts.values() if part)


def fill(ws, texts):
    with ws.transaction() as tx:
        for path, text in texts.items():
            tx.put(path, text)


@pytest.fixture
def held_build(monkeypatch):
    """Indexing stops at the file `slow`, until `go` is set."""
    reached, go = threading.Event(), threading.Event()
    real = building.passages

    def passages(store, version, failures):
        if version.artifact.path == "slow":
            reached.set()
            assert go.wait(60)
        return real(store, version, failures)

    monkeypatch.setattr(building, "passages", passages)
    yield reached, go
    go.set()


def test_recent_writes_are_found_with_no_commit_of_the_index(ws, other, root):
    fill(ws, {"old": "stale needle", "gone": "needle", "photo": bytes(100)})
    first = ws.memory.store("tea at four")
    assert len(ws.search("needle")) == 2 and ws.memory.search("tea")
    before = commits(root)
    other.put("old", "fresh needle")
    other.delete("gone")
    other.move("photo", "blob")
    for number in range(20):
        ws.put(f"new/{number}", f"needle mark{number}x", tags=["new"])
        assert paths(ws.search(f"mark{number}x", tags=["new"], prefix="new")) == [f"new/{number}"]
    second = ws.memory.store("tea at five", replaces=first)
    for handle in (ws, other):
        assert (len(handle.search("needle", limit=50)), handle.search("stale")) == (21, [])
        assert handle.search("needle").note == "Not searched in full: blob (the content is not plain text)."
        assert handle.memory.search("tea") == [second]
    assert commits(root) == before
    fill(ws, {f"many/{number}": "needle" for number in range(60)})
    assert len(ws.search("needle", limit=100)) == 81 and commits(root) != before


def test_a_recent_text_scores_as_its_twin_in_the_parts_does(ws):
    chance = random.Random(0)
    words = ["alpha", "beta", "gamma", "getUserById", "max_retry", "3f9a77c0de", "东京", *map(str, range(40))]
    texts = [" ".join(chance.choices(words, k=length)) for length in (2, 9, 30, 45, 130, 700)]
    for folder in ("early", "later"):
        for number, text in enumerate(texts):
            ws.put(f"{folder}/t{number}", text, description=text[:20], metadata={"about": text[-20:]})
        assert ws.search("alpha")
    for query in ("alpha", "beta gamma", "user max_retry", "3f9a77c", "东京 7", texts[1], texts[5][:40]):
        scores = {hit.artifact.path: hit.score for hit in ws.search(query, limit=50)}
        early, later = ({path[5:]: score for path, score in scores.items() if path[0] == one} for one in "el")
        assert early and later == pytest.approx(early, rel=1e-3), query


def test_a_word_is_as_rare_as_it_is_in_parts_and_recent_writes_together(ws):
    ws.put("first", "quince filler")
    assert ws.search("quince")
    fill(ws, {f"{number}": "apple filler" if number < 10 else "other filler" for number in range(40)})
    assert paths(ws.search("apple quince"))[0] == "first"


def test_searches_agree_with_a_model_whatever_is_recent(connect, monkeypatch):
    monkeypatch.setattr(index, "PART_WEIGHT", 6)
    monkeypatch.setattr(index, "USUAL", Allowance(at_once=3, in_all=5, changes=math.inf))
    handles = [connect(name, durable=False) for name in "ab"]
    chance = random.Random(1)
    model = {}
    for _ in range(120):
        ws = chance.choice(handles)
        path, to, word = f"p{chance.randrange(12)}", f"p{chance.randrange(12)}", chance.choice(["red", "green"])
        step = chance.choice(["put"] * 6 + ["delete", "delete", "move", "move", "prune", "erase"])
        if step == "put" or path not in model:
            model[ws.put(path, word).path] = word
        elif step == "move" and to not in model:
            model[ws.move(path, to).path] = model.pop(path)
        elif step != "move":
            (ws.erase if step == "erase" else ws.delete)(path)
            del model[path]
            if step == "prune":
                ws.gc(keep=1, deleted=True)
        expected = {path for path in model if model[path] == word}
        if chance.random() < 0.7:  # with no place to spare, so that an outdated hit would push one out
            assert set(paths(chance.choice(handles).search(word, limit=max(1, len(expected))))) == expected


def test_common_words_stop_early_say_so_and_miss_nothing_rare(ws, monkeypatch):
    monkeypatch.setattr(index, "PART_WEIGHT", 40)
    fill(ws, {f"{number}": "red green blue and so on" for number in range(60)})
    ws.put("ordered", "blue green red and so on")
    ws.put("named", "nothing", description="green")
    hits = ws.search("red green blue", limit=3)
    assert (len(hits), paths(hits)[0], hits.note) == (3, "named", common_words.NOTE)
    hits = ws.search("blue green red", limit=3)
    assert (len(hits), paths(hits)[:2], hits.note) == (3, ["named", "ordered"], "")


def test_only_a_search_of_the_same_files_waits_for_a_build(ws, other, tmp_path, held_build, monkeypatch, caplog):
    monkeypatch.setattr(parts, "LOCK_TIMEOUT", 1)
    monkeypatch.setattr(progress, "BEAT_SECONDS", 0.02)
    monkeypatch.setattr(progress, "REPORT_SECONDS", 0.1)
    reached, go = held_build
    fill(ws, {"quick": "needle", "slow": "needle"})
    with ThreadPoolExecutor() as pool, Workspace(tmp_path / "elsewhere", durable=False) as elsewhere:
        builder = pool.submit(ws.search, "needle")
        assert reached.wait(60)
        waiter = pool.submit(other.search, "needle")
        ws.memory.store("tea")
        elsewhere.put("a", "needle")
        assert ws.memory.search("tea") and other.memory.search("tea") and elsewhere.search("needle")
        time.sleep(1.5)  # past the time for which a holder may be silent
        until(lambda: "Indexing for search: 1 of 2." in caplog.text)
        assert not waiter.done()
        go.set()
        assert len(builder.result()) == len(waiter.result()) == 2


def test_a_silent_holder_of_the_lock_fails_only_a_search_that_needs_it(ws, root, monkeypatch):
    monkeypatch.setattr(parts, "LOCK_TIMEOUT", 0.1)
    monkeypatch.setattr(progress, "BEAT_SECONDS", 0.02)
    ws.put("a", "needle")
    holding = parts.locked(f"{root}/.workspace/cache/files")
    with holding, pytest.raises(Unavailable, match="no progress"):
        ws.search("needle")
    assert ws.search("needle")
    fill(ws, {f"{number}": "needle" for number in range(60)})
    with parts.locked(f"{root}/.workspace/cache/files"):
        assert len(ws.search("needle", limit=100)) == 61


def test_the_background_writes_the_parts_and_stops_midway(ws, other, held_build, monkeypatch):
    monkeypatch.setattr(background, "PAUSE_SECONDS", 0.02)
    reached, go = held_build

    with access_of(ws).indexing():
        other.put("a", "needle")
        other.memory.store("tea")
        until(lambda: indexed(ws) == 2)
        other.put("slow", "needle")
        assert reached.wait(60)
        threading.Timer(0.5, go.set).start()
    assert indexed(ws) == 2
    assert len(ws.search("needle")) == 2


@pytest.mark.parametrize("command", [["mcp", "--read-only"], ["serve", "--port", "0"]])
def test_a_server_indexes_with_no_search(ws, root, command):
    ws.put("a", "needle")
    arguments = [sys.executable, "-m", "workspace", "-w", root, *command]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as server:
        try:
            until(lambda: indexed(ws) == 1)
        finally:
            server.kill()


@pytest.mark.parametrize("is_recent", [False, True])
def test_a_reader_that_is_killed_is_tried_again_and_ever_less_often(ws, connect, monkeypatch, is_recent):
    real = sandbox._feed
    runs = []

    def feed(child, messages):
        runs.append(child.pid)
        child.kill() if len(runs) < 3 else real(child, messages)

    monkeypatch.setattr(sandbox, "_feed", feed)
    if is_recent:
        ws.search("zebra")
    ws.put("page.html", PAGE)
    for expected_runs in (1 + is_recent, 2, 2):  # a recent write is read again as it goes into the parts
        hits = ws.search("zebra")
        assert (hits, len(runs)) == ([], expected_runs) and "page.html (its reader was stopped" in hits.note
    assert (connect().search("zebra"), len(runs)) == ([], 2)
    monkeypatch.setattr(access_of(ws).store, "clock", lambda: time.time() + 61)
    hits = ws.search("zebra")
    assert (paths(hits), hits.note, len(runs)) == (["page.html"], "", 3)


def test_a_document_that_its_reader_refuses_is_read_once(ws, monkeypatch):
    pytest.importorskip("pypdfium2")
    ws.put("broken.pdf", b"%PDF-1.7\n" + bytes(100))
    assert "broken.pdf (the content cannot be read)" in ws.search("broken").note
    monkeypatch.setattr(sandbox, "run", lambda *_: pytest.fail("read again"))
    assert paths(ws.search("broken")) == ["broken.pdf"]
