import importlib
import json
import re

import pytest
from helpers import PROJECT, traces

from workspace import Denied, InvalidInput, NotFound, Unavailable

both = pytest.mark.backends("disk", "s3")


@both
def test_store_search_update_and_list(ws, other):
    fact = ws.memory.store("The staging database is Postgres 16.", metadata={"project": "api", "tags": ["db"]})
    decision = ws.memory.store("We chose Postgres over MySQL.", kind="Decision", pinned=True)
    action = ws.actions.record("migrate", {"to": "postgres"}, "ok")
    memory = other.memory
    assert {one.id for one in memory.search("postgres")} == {fact.id, decision.id, action.id}
    assert memory.search("postgres", kind="decision") == [decision]
    for where in ({"project": "api"}, {"tags": ["db"]}):
        assert memory.search("postgres", where=where) == memory.list(where=where) == [fact]
    assert [one.text for one in memory.list(kind="action")] == ['migrate(to="postgres") -> ok']
    updated = memory.update(fact.id, "The staging database is SQLite.")
    assert (updated.id, updated.metadata, ws.memory.list()) == (fact.id, fact.metadata, [decision, updated])
    assert (ws.memory.search("16"), ws.list(), ws.search("postgres")) == ([], [], [])
    for bad in (lambda: memory.store(" "), lambda: memory.store("x" * 40_000), lambda: memory.update(action.id, "x")):
        with pytest.raises(InvalidInput):
            bad()


def test_nothing_crosses_between_users(ws):
    users = ["john_doe", "john-doe", "John_Doe", None]
    stored = {user: ws.memory.store(f"secret of {user}", user_id=user, pinned=True) for user in users}
    for user in users:
        ws.actions.record("look", {"secret": None}, "x" * 5000, user_id=user)
        assert {one.user_id for one in ws.memory.search("secret", user_id=user, limit=99)} == {user}
        assert re.findall(r"secret of (\S+)", ws.memory.briefing(user_id=user)) == [str(user)]
    with ws.acting(user_id="john_doe"):
        theirs = stored["john-doe"]
        assert (ws.memory.list(), len(ws.actions.list()), ws.actions.stats()["look"]["calls"]) == (
            [stored["john_doe"]],
            1,
            1,
        )
        for call in (lambda: ws.memory.update(theirs.id, "x"), lambda: ws.memory.forget(theirs.id)):
            with pytest.raises(NotFound):
                call()
        with pytest.raises(Denied):
            ws.memory.search("secret", user_id="john-doe")
        assert "john-doe" not in ws.grep("secret", "_agents").text + str(ws.search("secret", prefix="_agents"))


@both
def test_forget_in_one_process_and_search_in_another(ws, root, spawn, finish):
    kept, memory = ws.memory.store("likes tea"), ws.memory.store("zq9u likes coffee", metadata={"who": "zq9u"})
    ws.memory.update(memory.id, "zq9u likes cocoa")
    action = ws.actions.record("note", {"text": "zq9u " * 1000}, "zq9u")
    assert len(ws.memory.search("zq9u likes")) == 3
    ws._access.mirror.flush() if hasattr(ws._access.mirror, "flush") else None
    finish(spawn("for name in sys.argv[1:]: ws.memory.forget(name)", memory.id, action.id))
    assert (ws.memory.search("zq9u likes"), traces("zq9u", root, ws)) == ([kept], [])


@pytest.mark.direct
def test_a_person_may_correct_a_memory_and_no_other_record(ws, root):
    memory, action = ws.memory.store("The office is in Bonn."), ws.actions.record("tool")
    next(root.rglob(f"{memory.id}.md")).write_bytes(b"\xef\xbb\xbfThe office is in K\xc3\xb6ln.\r\n")
    (file := next(root.rglob(f"{action.id}.json"))).write_text("scribbled")
    assert [one.text for one in ws.memory.list()] == ["The office is in Köln."]
    assert ws.memory.search("koln")[0].id == memory.id
    assert json.loads(ws.get(file))["id"] == action.id
    assert ws.actions.list() == [action]


@pytest.mark.parametrize("budget", [100, 400, 4000])
def test_a_briefing_keeps_its_budget_and_says_what_it_left_out(ws, budget):
    ws.memory.store("Never deploy on Fridays.", pinned=True)
    for n in range(30):
        ws.actions.record("fetch", {"page": n}, "row " * 200)
        with ws.task(f"task {n}") as task:
            task.save({"next": "draft " * 40})
    text = ws.memory.briefing(max_chars=budget)
    assert len(text) <= budget and "left out" in text
    assert budget < 4000 or all(word in text for word in ("Fridays", "task 29", "page=29"))


def test_what_pull_requests_have_we_created(ws, samples, cli, monkeypatch):
    monkeypatch.syspath_prepend(PROJECT / "benchmarks")
    ws.actions.record("github_create_pr", {"repo": "acme/api", "title": "Fix the login"}, "Created PR #482")
    assert len(importlib.import_module("memory").record_calls(ws, samples / "bfcl")) == 731
    found = json.loads(cli("memory", "search", "what pull requests have we created?", "--json").stdout)
    assert any("Created PR #482" in one["text"] for one in found[:5])


@pytest.fixture
def semantic(connect):
    ws = connect(semantic=True)
    try:
        ws.search("loads the model")
    except Unavailable as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    return ws


@pytest.mark.direct
def test_paraphrases_are_found_and_their_vectors_forgotten(semantic, ws, root):
    car = ws.memory.store("Her automobile broke down on the motorway.", user_id="ann")
    ws.memory.store("The invoice is due in March.", user_id="ann")
    ws.memory.store("His car broke down too.", user_id="bob")
    note = ws.put("notes/a.txt", "The physician prescribed antibiotics.")
    assert (ws.memory.search("car trouble", user_id="ann"), ws.search("doctor medicine")) == ([], [])
    assert semantic.memory.search("car trouble", user_id="ann") == [car]
    assert [hit.artifact for hit in semantic.search("doctor medicine")] == [note]
    vectors = semantic._access.search_engine.get()._vectors["records"]._database
    stored = vectors.run(lambda db: db.execute("SELECT vector FROM vectors ORDER BY row").fetchall())[0][0]
    ws.memory.forget(car.id)
    ws.put("notes/a.txt", "Buy milk.")
    assert (semantic.memory.search("car trouble", user_id="ann"), semantic.search("doctor medicine")) == ([], [])
    semantic.close()
    assert not any(stored in file.read_bytes() for file in root.glob(".workspace/cache/vectors*/*"))


def test_the_commands(cli):
    memory = cli("memory", "store", "Ann", "prefers", "e-mail", "--user", "ann", "--pinned").stdout.strip()
    assert "need --user" in cli("memory", "list").stderr
    cli("memory", "update", memory, "Ann prefers calls")
    for command in (["search", "call"], ["list"], ["briefing"]):
        assert "Ann prefers calls" in cli("--user", "ann", "memory", *command).stdout
    cli("memory", "forget", memory)
    cli("memory", "forget", memory, code=3)
    assert "No task" in cli("tasks").stderr
