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
    kept, memory = ws.memory.store("likes tea"), ws.memory.store("zq9x likes coffee", metadata={"who": "zq9x"})
    ws.memory.update(memory.id, "zq9x likes cocoa")
    action = ws.actions.record("note", {"text": "zq9x " * 1000}, "zq9x")
    assert len(ws.memory.search("zq9x likes")) == 3
    ws._access.mirror.flush() if hasattr(ws._access.mirror, "flush") else None
    finish(spawn("for name in sys.argv[1:]: ws.memory.forget(name)", memory.id, action.id))
    assert (ws.memory.search("zq9x likes"), traces("zq9x", root, ws)) == ([kept], [])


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


SECRETS = [
    ({"headers": [["X-Api-Key", "hunter2!"]], "env": [{"name": "DB_PASSWORD", "value": "xyzzy"}]}, "hunter2!|xyzzy"),
    ({"api_keys": ["hunter2!"], "text": "DB_PASS=xyzzy <password>plugh</password>"}, "hunter2!|xyzzy|plugh"),
    ({"text": "Cookie: a=1; session=xyzzy\nAuthorization: Digest plugh\npassword=ab&cd;efgh"}, "xyzzy|plugh|efgh"),
    ({"url": "postgres://u:pa/xyzzy@h/db", "text": "password: correct horse plugh"}, "xyzzy|plugh"),
    ({"api_key": "hunter2!"}, "hunter2!"),
    ({"headers": {"X-Auth-Token": "hunter2!"}, "echo": "got hunter2!"}, "hunter2!"),
    ({"command": ["deploy", "--password", "hunter2!"]}, "hunter2!"),
    ({"command": "curl -u me:hunter2! -H 'Authorization: Bearer abc.def.12345' x"}, "hunter2!|abc.def"),
    ({"url": "postgres://app:hunter2!@db:5432/app?sslmode=require"}, "hunter2!"),
    ({"text": 'DB_PASSWORD="hunter2! xyzzy"\nthe password is swordfish9'}, "hunter2!|xyzzy|swordfish9"),
    ({"text": json.dumps({"clientSecret": "hunter2!"})}, "hunter2!"),
    ({"text": f"use ghp_{'a1' * 18} or sk-ant-{'B2' * 20} or AKIA{'A' * 16}"}, "a1a1|B2B2|AAAA"),
    ({"text": "-----BEGIN RSA PRIVATE KEY-----\nhunter2!\n" + "x" * 5000}, "hunter2!"),
]


@pytest.mark.parametrize(("arguments", "secret"), SECRETS)
def test_credentials_are_masked_before_the_first_write(ws, root, arguments, secret):
    ws.actions.record("tool", arguments, arguments)
    ws.memory.store("a note", metadata=arguments)
    written = [file.read_bytes() for file in root.rglob("*") if file.suffix in (".jsonl", ".json", ".md")]
    assert "[redacted]" in str(ws.actions.list()[0].arguments)
    assert len(json.dumps(arguments)) > 4000 or not re.search(secret.encode(), b"".join(written))  # outputs are exact
    assert not re.search(secret, str(ws.actions.list()) + str(ws.memory.list()))


def test_ordinary_text_is_left_alone(ws):
    text = "See http://localhost:8080/a, max_tokens=100, the token is expired, basic authentication, 2024-01-15 10:30"
    text += ". The secret: always test first. if token == 5. Pass the --token flag. docker run -u 1000:1000 PWD=/home"
    arguments = {"max_tokens": 100, "author": "ann@example.org", "text": text, "bypass": "yes"}
    assert ws.actions.record("tool", arguments).arguments == arguments


def test_personal_data_and_rules_of_one_s_own(root, cli, connect):
    text = (
        "Mail ann@example.org, call +49 30 1234567 or (212) 555-0100, card 4111 1111 1111 1111, order 1234567890123456"
    )
    assert connect().memory.store(text).text == text
    cli("init", "--redact", "pii")
    assert (
        connect().memory.store(text).text
        == "Mail [e-mail], call [phone] or [phone], card [card], order 1234567890123456"
    )
    assert connect(redact=str.upper).memory.store("token=a1").text == "TOKEN=A1"
    with pytest.raises(InvalidInput):
        connect(redact="PPI")


def test_masking_merges_no_keys_and_changes_no_result(ws):
    @ws.tool(once=True)
    def log_in(token):
        return {"token": token}

    assert [log_in(token)["token"] for token in ("first1", "second2") * 2] == ["first1", "second2"] * 2
    assert {one.summary for one in ws.actions.list()} == {'{"token": "[redacted]"}'}
    assert ws.search("first1", prefix="_agents") == []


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


def test_paraphrases_are_found_and_their_vectors_forgotten(semantic, ws, root):
    car = ws.memory.store("Her automobile broke down on the motorway.", user_id="ann")
    ws.memory.store("The invoice is due in March.", user_id="ann")
    ws.memory.store("His car broke down too.", user_id="bob")
    note = ws.put("notes/a.txt", "The physician prescribed antibiotics.")
    assert (ws.memory.search("car trouble", user_id="ann"), ws.search("doctor medicine")) == ([], [])
    assert semantic.memory.search("car trouble", user_id="ann") == [car]
    assert [hit.artifact for hit in semantic.search("doctor medicine")] == [note]
    vectors = semantic._access.search_engine.get()._vectors._database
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
