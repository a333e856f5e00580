"""What a token allows is all that any request can do, however it is made."""

import copy
import hashlib
import socket
import typing

import httpx2
import orjson
import pytest

from workspace import Denied, InvalidInput, LeaseLost, Locked, NotFound, Workspace
from workspace.access import Access
from workspace.agents import keys, once
from workspace.remote import protocol
from workspace.remote.connection import Connection
from workspace.remote.protocol import SentPut
from workspace.store.commits import Commit, Delete, Details, EntryIs, Put, SetEntry
from workspace.store.history_model import WorkFilter
from workspace.store.selections import RecordFilter
from workspace.web import grants
from workspace.web.api import calls


def everything(ws):
    """Makes each call there is."""
    access = ws._access
    first = ws.put("d/a.csv", "n\n1\n")
    ws.snapshot("s")
    with ws.lock("d/a.csv") as lease:
        ws.append("d/a.csv", iter([b"2\n"]))
        ws.renew(lease)
        access.keep_alive([lease.id])
    ws.acquire("d/b")
    ws.locks(), ws.unlock("d/b"), access.withdraw(access.acting.who(), lease.id)
    ws.move("d/a.csv", "d/c.csv"), ws.restore(first), ws.delete("d/c.csv")
    ws.history("d/a.csv"), ws.list("d"), list(ws.events()), ws.search("n"), ws.at("s").get(first)
    ws.preview("d/a.csv"), ws.read("d/a.csv"), ws.grep("1", "d"), ws.diff(first, "d/a.csv")
    ws.query("d/a.csv", jq=".", read_as={"format": "yaml"}, save_as="d/out.json")
    ws.review("d", by="bot"), ws.undo("d", by="bot", since="s"), ws.snapshots(), ws.drop_snapshot("s")
    ws.tool(once=True, name="send")(lambda: 1)()
    ws.memory.forget(ws.memory.store("a fact").id), ws.memory.search("fact"), ws.memory.briefing()
    ws.queue("q").add(first), ws.queue("q").claim().finish(first), ws.queue("q").jobs()
    access.endings("d/c.csv"), access.derived(first.ref, 9), access.children("d", "", 9), access.last_seq()
    access.entries("once"), access.was_removed("d/a.csv"), access.count("d"), access.record_scopes()
    (
        access.deleted("d", 0, 9),
        access.lock_endings([first.seq]),
        access.waiters(),
        access.queues(),
        access.lock_on("d/b"),
    )
    access.pieces(WorkFilter("d"), 9), access.count_by_owner(RecordFilter("actions", {"record": "action"}, None, True))


def variants(value, others):
    """The value, and then the value with each of its texts, in turn, replaced by each of the others."""
    if isinstance(value, str) or value is None:
        yield from others(value)
    elif isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            for inner in variants(value[key], others) if key not in ("$", "sha256") else ():
                changed = copy.copy(value)
                changed[key] = inner
                yield changed


def test_no_route_reaches_another_scope_or_user(ws, url, token, outside, monkeypatch):
    with ws.acting(user_id="bob"):
        bobs = ws.scoped("acme").put("bobs.md", "zq9u of bob", description="zq9u")
        ws.scoped("acme").memory.store("zq9u fact")
        ws.scoped("acme").queue("q").add("zq9u")
        ws.scoped("acme").snapshot("zq9u")
    secret = token(scope="acme", user="ann")
    sent = {}
    real = Connection.call

    def recording(self, name, message, attachments=(), **options):
        request = orjson.loads(message)
        kinds = [
            one["$"] for part in ("changes", "jobs") for one in request["arguments"].get("commit", {}).get(part, ())
        ]
        sent.setdefault((name, *kinds), (request, b"".join(b"".join(one.chunks()) for one in attachments)))
        return real(self, name, message, attachments, **options)

    monkeypatch.setattr(Connection, "call", recording)
    with Workspace(url, token=secret) as remote:
        everything(remote)
    assert {name for name, *_ in sent} == calls.names()

    def others(text):
        if text and text.startswith("art_"):
            return [outside.ref, bobs.ref]
        return ["bobs.md", "../acme-corp/", f"{ws.location}/acme-corp"] if text and "d" in text.split("/") else []

    def protected():
        events = ws._access.events(0, "", 10_000, all_records=True).events
        return [one for one in events if not one.path.startswith("acme/") or one.artifact in (bobs,)], ws.locks()[:1]

    before = protected()
    with httpx2.Client(
        base_url=f"{url}/api/v1", headers={"authorization": f"Bearer {secret}"}, trust_env=False
    ) as http:
        answers = []
        for (name, *_), (request, content) in sent.items():
            contexts = [{"folder": "../acme-corp"}, {"user_id": "bob"}, {"user_id": None}, {"outputs_of": "bob"}]
            requests = [{**request, "context": {**request["context"], **context}} for context in contexts]
            requests += [{**request, "arguments": one} for one in variants(request["arguments"], others)]
            answers += [http.post(f"/call/{name}", content=orjson.dumps(one) + b"\n" + content) for one in requests]
        for target in (outside.ref, bobs.ref, "bobs.md", "%2e%2e/acme-corp/zq9u.md", "/acme-corp/zq9u.md"):
            refused = [http.request(method, f"/files/{target}", content=b"x") for method in ("GET", "HEAD", "DELETE")]
            assert {answer.status_code for answer in refused} <= {400, 404}
        answers += [http.request(method, "/files/bobs.md", content=b"x") for method in ("PUT", "POST")]
        answers.append(http.get("/files/"))
    assert len(answers) > 300
    assert [answer.text for answer in answers if "zq9u" in answer.text or answer.status_code >= 500] == []
    assert (protected(), ws.stat("acme/bobs.md").ref) == (before, bobs.ref)

    read_only = token(scope="acme", read_only=True)
    last = ws._access.store.read(lambda catalog: catalog.position().seq)
    with httpx2.Client(
        base_url=f"{url}/api/v1", headers={"authorization": f"Bearer {read_only}"}, trust_env=False
    ) as http:
        for (name, *_), (request, content) in sent.items():
            assert http.post(f"/call/{name}", content=orjson.dumps(request) + b"\n" + content).status_code < 500
        assert {http.request(method, "/files/plan.md").status_code for method in ("PUT", "POST", "DELETE")} == {403}
    assert ws._access.store.read(lambda catalog: catalog.position().seq) == last


def test_every_argument_that_is_not_a_number_has_a_check():
    for name, checks in calls.FORWARDED.items():
        hints = typing.get_type_hints(getattr(Access, name))
        unchecked = {one for one, hint in hints.items() if hint not in (int, bool)} - {"return", "actor", *checks}
        assert (name, unchecked) == (name, set())


def test_a_client_signs_as_its_token_says_and_cannot_present_what_it_was_not_given(ws, url, client, token):
    remote = client(url, user="ann")
    remote._access._welcome = remote._access.acting._welcome = remote._access._welcome._replace(agent=None)
    with remote.acting(agent="boss"):
        assert remote.put("a", "x").agent == "bot"
        remote.actions.record("tool", {}, "x")
    assert [action.agent for action in ws.actions.list(user_id="ann")] == ["bot"]
    with Workspace(url, token=token(), agent="boss") as honest, honest.acting(agent="boss"):
        assert honest.agent == honest.put("b", "x").agent == "bot"
    for as_another in (lambda: remote.put("c", "x", user_id="bob"), lambda: remote.acting(user_id="bob")):
        with pytest.raises(Denied):
            as_another()

    lease = ws.acquire("a")
    assert lease.id not in f"{remote.locks()} {list(remote.events())} {remote._access.waiters()}"
    with pytest.raises(LeaseLost):
        remote.put("a", "x", lease="lease_0000000000000000")
    with pytest.raises(Locked):
        remote.acquire("a", timeout=0, take_over=True)


@pytest.mark.parametrize(
    ("path", "details"),
    [
        ("a", Details("text/plain", cause="conflict")),
        ("a", Details("text/plain", mode=0o777)),
        ("a", Details("text/plain\r\nx: y")),
        ("a", Details("text/plain", user_id="bob")),
        ("a", Details("text/plain", description="x" * 5000)),
        (".workspace/config.json", Details("text/plain")),
        (".git/hooks/x", Details("text/plain")),
        ("/a", Details("text/plain")),
        ("_Agents/outputs/a", Details("text/plain")),
        ("_agents/replay/jobs/a/b/c", Details("text/plain")),
        ("_agents/tasks/t/task.json", Details("text/plain", metadata={"record": "task"})),
    ],
)
def test_a_write_that_the_library_would_not_make_is_refused(ws, url, client, path, details):
    access = client(url, user="ann")._access
    with pytest.raises((InvalidInput, Denied)):
        access.commit(Commit(access.acting.who(), [Put(path, access.stage([b"x"]), details)]))
    assert ws._access.last_seq() == 0


def test_tokens_settings_and_others_once_only_keys_are_out_of_reach(ws, url, client):
    access = client(url)._access
    for space in ("grant", "setting", "snapshot", "request"):
        for reach in (
            lambda space: access.entries(space),
            lambda space: access.commit(Commit(access.acting.who(), [SetEntry(space, "key", 1)])),
            lambda space: access.commit(Commit(access.acting.who(), [Delete("a")], [EntryIs(space, "key", 1)])),
        ):
            with pytest.raises(Denied):
                reach(space)

    sent = []
    for grant in ({"scope": "other"}, {"scope": "acme", "user": "bob"}):
        access = client(url, **grant)._access
        key = keys.digest("once", "acme", "send", "ann", len(sent))
        access.commit(Commit(access.acting.who(), [once.mark_done(key, "act_made_up")]))
        with ws.acting(user_id="ann"):
            ws.scoped("acme").tool(once=lambda n: n, name="send")(lambda n: sent.append(n))(len(sent))
        assert list(access.entries("once").values()) == [{"action": "act_made_up", "done": True}]
    assert sent == [0, 1]


def test_what_needs_the_store_says_so(ws, url, client, tmp_path):
    ws.put("a", "x")
    remote = client(url)
    for call in (remote.sync, remote.gc, remote.verify, remote.upgrade, lambda: remote.export("", tmp_path / "copy")):
        with pytest.raises(Denied, match="needs the whole store"):
            call()
    for call in (lambda: remote.erase("a"), lambda: remote.erase(user_id="ann"), lambda: grants.listed(remote)):
        with pytest.raises(Denied, match="needs the whole store"):
            call()
    with pytest.raises(NotFound):
        remote._access.call("__class__", None, {})


def test_bad_and_oversized_bodies_are_refused_without_being_read(ws, url, token, monkeypatch):
    secret = token()
    headers = {"authorization": f"Bearer {secret}"}
    put = SentPut("a", 5, hashlib.sha256(b"other").hexdigest(), Details("text/plain")._asdict(), None, None)._asdict()
    commit = {"changes": [{"$": "SentPut", **put}], "preconditions": [], "durable": None, "jobs": [], "is_poll": False}
    announced = orjson.dumps({"context": {}, "arguments": {"commit": commit}})
    for body in (
        b"",
        b"[]",
        b"[" * 100_000,
        b'{"context":{"leases":1},"arguments":{}}',
        announced,
        announced + b"\nwrong",
    ):
        assert (
            httpx2.post(f"{url}/api/v1/call/commit", content=body, headers=headers, trust_env=False).status_code == 400
        )
    link = grants.create_link(ws, ws.put("shared", "x").ref, None)[0]
    for other in ({}, {"cookie": f"token={secret}"}, {"authorization": f"Bearer {link}"}):
        assert httpx2.get(f"{url}/api/v1/files/shared", headers=other, trust_env=False).status_code == 401

    monkeypatch.setattr(protocol, "CALL_BYTES", 1000)
    for route, size, sent in (("files/a", protocol.BODY_BYTES + 1, b""), ("call/commit", 10**9, b" " * 300_000)):
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30) as connection:
            head = (
                f"POST /api/v1/{route} HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {secret}\r\ncontent-length: {size}"
            )
            connection.sendall(f"{head}\r\n\r\n".encode() + sent)
            assert connection.recv(12) == b"HTTP/1.1 413"
    assert [one.path for one in ws.list()] == ["shared"]
