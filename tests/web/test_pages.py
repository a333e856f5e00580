"""What the pages list and what their forms do, over plain HTTP."""

import contextlib
import functools
import re
import threading
import time

import pytest
from helpers import until
from scraping import get, link, pages, plain, summary, texts

from workspace import Conflict, LeaseLost
from workspace.agents import settling
from workspace.api import access_of, records_of
from workspace.store import limits
from workspace.web import grants

ITEMS = r'<div class="card item.*?<strong>(.*?)</strong>'


def paths(ws):
    return {one.path: ws.get(one).decode() for one in ws.list()}


def confirmed(client, address, meanwhile=lambda: None, **form):
    """Send a form, and answer its question with yes."""
    question = client.post(address, data={**form, "ask": 1})
    assert question.status_code == 200, plain(question.text)
    meanwhile()
    fields = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', question.text.partition("<main")[2])
    return client.post(address, data={name: plain(value) for name, value in fields})


def left_unknown(ws, name="pay"):
    @ws.tool(once=True, name=name)
    def tool():
        raise TimeoutError

    with contextlib.suppress(TimeoutError):
        tool()
    return tool, ws.actions.list(tool=name)[0].id


def test_new_move_delete_and_restore(ws, client, monkeypatch):
    assert client.post("/files/", data={"do": "new folder", "name": "d"}).headers["location"] == "/files/d/"
    editor = client.post("/files/d/", data={"do": "new file", "name": "a.txt"}).headers["location"]
    assert 'name="if_version" value="0"' in get(client, editor)
    client.post("/edit/d/a.txt", data={"content": "a", "if_version": 0})
    assert client.post("/files/d/", data={"do": "new file", "name": "a.txt"}).status_code == 409
    for name in "bc":
        ws.put(f"d/sub/{name}.txt", name)

    monkeypatch.setattr(limits, "CHANGES", 2)
    assert client.post("/files/d/", data={"do": "move", "to": "d/sub"}).status_code == 400
    client.post("/files/d/", data={"do": "move", "to": "e"})
    client.post("/files/e/a.txt", data={"do": "move", "to": "e/sub"})
    assert paths(ws) == {f"e/sub/{name}.txt": name for name in "abc"}
    assert "This file was moved to e/sub/a.txt." in client.get("/files/d/a.txt").text
    assert "owner moved e/a.txt to e/sub/a.txt@1" in plain(get(client, "/activity"))

    assert confirmed(client, "/files/e/", lambda: ws.put("e/new.txt", "new"), do="delete").status_code == 409
    assert len(paths(ws)) == 4
    confirmed(client, "/files/e/sub/", do="delete")
    page = get(client, "/files/", deleted=1)
    assert (summary(page), texts("<bdi>(e/.*?)</bdi>", page)) == ("3 deleted files", [f"e/sub/{n}.txt" for n in "cba"])
    confirmed(client, "/files/e/", do="restore")
    assert len(paths(ws)) == 4
    assert "No file was deleted" in get(client, "/files/", deleted=1)


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({}, {"a.txt": "old"}),
        ({"taken": "skip"}, {"a.txt": "old", "b.txt": "new"}),
        ({"taken": "replace"}, {"a.txt": "new", "b.txt": "new"}),
        ({"replace": "on"}, {"a.txt": "new", "b.txt": "new"}),
        ({"taken": "both", "page": "1"}, {"a.txt": "old", "a (2).txt": "new", "b.txt": "new"}),
    ],
)
def test_an_upload_with_a_taken_name(ws, client, form, expected):
    ws.put("a.txt", "old")
    for _ in range(1 + ("page" in form)):  # a double click in a browser with no script
        answer = client.post("/files/", data=form, files=[("file", (name, b"new")) for name in ("a.txt", "b.txt")])
    assert paths(ws) == expected
    assert ("Nothing was stored. These names are taken: a.txt." in answer.text) == (not form)


def test_an_edit_of_a_file_that_was_deleted_or_locked_keeps_the_text(ws, client):
    ws.put("a.txt", "old")
    form = {"content": "mine", "if_version": 1}
    with ws.lock("a.txt"):
        assert "writer has locked a.txt" in get(client, "/edit/a.txt")
        answer = client.post("/edit/a.txt", data=form)
        assert (answer.status_code, texts("<textarea.*?>(.*?)</", answer.text)) == (423, ["mine"])
    ws.delete("a.txt")
    assert "the file was deleted while you were editing" in client.post("/edit/a.txt", data=form).text
    client.post("/edit/a.txt", data={**form, "over": 0})
    assert paths(ws) == {"a.txt": "mine"}


def test_long_lists_can_be_followed_to_their_ends(ws, client, monkeypatch):
    with ws.transaction() as tx:
        for number in range(205):
            tx.put(f"d/{number}.txt", "needle")
            tx.put("a.txt", str(number))
    shown = list(pages(client, "/search?q=needle"))
    assert (summary(shown[0]), summary(shown[-1])) == ("1–20 of at least 100 files", "201–205 of 205 files")
    assert len({name for page in shown for name in texts("<bdi>(.*?)</bdi>", page)}) == 205
    assert summary(get(client, "/files/d/")).endswith("the folder has 205 files.")
    monkeypatch.setattr(limits, "COUNTED_FILES", 203)
    for point in ("", ws.snapshot("now").name):
        assert summary(get(client, "/files/d/", at=point)).endswith("the folder has at least 203 files.")
    versions = [texts(r"<strong>(\d+)</strong>", page) for page in pages(client, "/history/a.txt", "Earlier")]
    assert [int(number) for page in versions for number in page] == list(range(205, 0, -1))
    assert sum(page.count(">wrote<") for page in pages(client, "/activity", "Earlier")) == 410


def test_the_filters_of_actions_add_up_and_cover_every_scope(connect, client):
    ws = connect("writer", durable=False)
    for number in range(55):
        ws.actions.record("fetch", {"n": number}, "page")
    for agent, user, success in (
        ("bot", "ann", False),
        ("bot", "ann", True),
        ("bot", "bob", False),
        ("x", "ann", False),
    ):
        with ws.acting(agent=agent, user_id=user):
            ws.scoped("clients/acme").actions.record("mail", {"text": "word " * 900 + "end"}, "sent", success=success)
    shown = list(pages(client, "/actions"))
    assert summary(shown[-1]) == "51–59 of 59 calls"
    assert [tool for page in shown for tool in texts(ITEMS, page)] == ["mail"] * 4 + ["fetch"] * 55
    filters = {}
    for name, value, count in (("tool", "mail", 4), ("user", "ann", 3), ("status", "failed", 2), ("agent", "bot", 1)):
        filters[name] = value
        assert summary(get(client, "/actions", **filters)).startswith(f"{count} call")
    page = get(client, "/actions", q="sent", **filters)
    assert len(texts(ITEMS, page)) == 1
    assert "word " * 900 + "end" in get(client, link("<strong>mail</strong>", page))
    assert texts(ITEMS, get(client, "/actions", scope="/", tool="mail")) == []


def test_a_failed_command_shows_its_standard_error_and_a_scoped_outcome_is_settled_by_command(ws, client, cli):
    cli("run", "--", "sh", "-c", "echo no such $((6 * 7)) >&2; exit 3", code=3)
    assert "Standard error no such 42" in plain(get(client, "/actions", id=ws.actions.list()[0].id))

    pay, action = left_unknown(ws.scoped("clients/acme"))
    assert action in cli("actions", "--status", "unknown").stdout
    cli("--agent", "ann", "actions", "--resolve", action, "--happened", "--result", '{"receipt": 7}')
    assert pay() == {"receipt": 7}
    assert "ann said that it happened" in plain(get(client, "/actions", id=action))


@pytest.mark.parametrize(
    ("typed", "more", "result"),
    [
        ("482", {}, 482),
        ("482", {"result_as": "text"}, "482"),
        ("007", {}, "007"),
        ("a\r\nb", {}, "a\nb"),
        ("", {}, None),
    ],
)
def test_what_a_typed_result_becomes(ws, client, typed, more, result):
    pay, action = left_unknown(ws.scoped("acme"))
    form = {"id": action, "happened": "yes"}
    assert client.post("/actions", data={**form, "result": "{'a': 1}"}).status_code == 400
    assert client.post("/actions", data={"id": action}).status_code == 400
    assert client.post("/actions", data={**form, "result": typed, **more}).status_code == 303
    assert pay() == result


def test_an_outcome_is_not_corrected_once_its_call_has_run_again(ws):
    pay, action = left_unknown(ws)
    with pytest.raises(Conflict):
        settling.reopen(records_of(ws), action, 2)
    ws.actions.resolve(action, happened=False)
    with pytest.raises(TimeoutError):
        pay()
    with pytest.raises(Conflict, match="made again"):
        settling.reopen(records_of(ws), action, 3)
    assert [one.status for one in ws.actions.list()] == ["unknown", "failed"]


def test_a_hung_runner_is_shown_and_can_be_released(ws, client, spawn, monkeypatch):
    def hang(address):
        assert "In the step fetch" in plain(get(client, "/tasks"))
        with monkeypatch.context() as patch:
            patch.setattr("workspace.web.pages.tasks._STALLED_SECONDS", 0)
            page = get(client, link("<strong>crawl</strong>", get(client, "/tasks")))
        assert "Its runner, writer, may be hung" in plain(page)
        confirmed(client, "/tasks", **dict(re.findall(r'name="(id|scope|fence)" value="(.*?)"', page)))

    with pytest.raises(LeaseLost), ws.scoped("acme").task("crawl") as task:
        task.step("fetch", hang, "example.org")
    spawn("with ws.task('killed') as task: task.step('one', int); task.step('two', os._exit, 1)").wait()
    assert re.findall(r"Interrupted in the step (\w+)", plain(get(client, "/tasks"))) == ["two", "fetch"]


def test_a_lock_shows_its_age_paths_and_waiters_and_activity_says_how_it_ended(ws, other, client):
    ws._access.store.clock = lambda: time.time() - 330
    lease = ws.acquire("a.txt", "d/", ttl=3600)
    ws.acquire("lapsed.txt", ttl=1)
    waiter = threading.Thread(target=lambda: other.release(other.acquire("d/b.txt", "lapsed.txt")))
    waiter.start()
    until(access_of(other).waiters)
    assert re.search("writer holds a.txt, d/ Taken 5 min ago.* waiting other", plain(get(client, "/locks")))
    confirmed(client, "/locks", path="a.txt", fence=lease.fence)
    waiter.join()
    activity = plain(get(client, "/activity"))
    for sentence in ("owner broke the lock of writer on d/", "ended the expired lock of writer", "other unlocked d/b"):
        assert sentence in activity


def test_a_lock_that_changes_hands_while_its_release_is_handled_stays(ws, other, client, monkeypatch):
    seen = ws.acquire("a.txt")

    def hand_over(form):
        ws.release(seen)
        other.acquire("a.txt")
        return False

    monkeypatch.setattr("workspace.web.questions.is_wanted", hand_over)
    answer = client.post("/locks", data={"path": "a.txt", "fence": seen.fence})
    assert "Nothing was released: other has locked a.txt" in plain(answer.text)
    assert [lock.holder for lock in ws.locks()] == ["other"]


def test_memories_of_all_users_and_scopes_and_only_ones_own_with_a_token(connect, site, client):
    ws = connect("writer", durable=False)
    for number in range(52):
        ws.memory.store(f"Note {number}", user_id=f"user{number % 26}")
    ws.scoped("acme").memory.store("Has an allergy, among much else that is known of her.", user_id="ann")
    for _ in range(3):
        ws.scoped("acme").actions.record("allergy", {"allergy": "allergy"}, user_id="ann")
    shown = list(pages(client, "/memory"))
    assert summary(shown[-1]) == "51–53 of 53 memories"
    assert len({text for page in shown for text in texts('class="lines">(.*?)</p>', page)}) == 53
    assert summary(get(client, link("All 27 users…", shown[0]))) == "27 users"
    assert summary(get(client, "/memory", q="allergy")) == "1 memory"

    with ws.acting(user_id="user3"):
        token, _ = grants.create_token(ws, "bot", "", False, None)
    with site.client(token) as user:
        page = get(user, "/memory")
        assert (summary(page), "ann" in texts(r"<main.*", page)[0], "acme" in page) == ("2 memories", False, False)
        assert texts(ITEMS, get(user, "/actions")) == []
        assert user.get("/memory", params={"user": "ann"}).status_code == 403


def test_a_memorys_history_and_those_that_were_replaced_or_have_expired(ws, client):
    berlin = ws.memory.store("Lives in Brelin.", user_id="ann")
    ws.memory.update(berlin.id, "Lives in Berlin.")
    lisbon = ws.memory.store("Lives in Lisbon.", user_id="ann", replaces=berlin)
    ws._access.store.clock = lambda: time.time() - 100
    ws.memory.store("Is away.", user_id="ann", expires=50)
    shown = 'class="lines">(.*?)</p>'
    assert texts(shown, get(client, "/memory")) == ["Lives in Lisbon."]
    assert texts(shown, get(client, link("Expired memories", get(client, "/memory")))) == ["Is away."]
    page = get(client, "/memory", id=lisbon.id)
    assert texts(shown, page) == ["Lives in Lisbon.", "Lives in Berlin.", "Lives in Brelin."]
    assert "<textarea" not in get(client, link("Open", page))

    answer = client.post("/memory", data={"id": berlin.id, "text": "Lives in Bonn.", "if_version": 2})
    assert (answer.status_code, texts("<textarea.*?>(.*?)</", answer.text)) == (409, ["Lives in Bonn."])
    assert f"was replaced by {lisbon.id}" in answer.text
    moves_again = functools.partial(ws.memory.store, "Lives in Porto.", user_id="ann", replaces=lisbon)
    assert confirmed(client, "/memory", moves_again, id=lisbon.id, forget=1).status_code == 409


def test_failed_jobs_of_any_scope_and_user_are_retried(ws, client):
    with ws.acting(user_id="ann"):
        queue = ws.scoped("acme").queue("pages")
        follower = queue.add("sum", after=queue.add("fetch", attempts=1), priority=1)
        queue.claim().fail("The server is down.")
    page = get(client, link("<strong>pages</strong>", get(client, "/jobs")))
    assert ("2 failed" in page, "The server is down." in page) == (True, True)
    place = {"queue": "pages", "scope": "acme", "user": "ann"}
    assert (page.count(">Retry<"), f'value="{follower.id}"' in page) == (1, False)
    assert ">Retry<" not in client.get("/jobs", params={**place, "id": follower.id}).text
    assert client.post("/jobs", data={**place, "id": follower.id}).status_code == 409
    assert confirmed(client, "/jobs", **place).headers["location"].endswith("count=2")
    with ws.acting(user_id="ann"):
        assert [job.status for job in queue.jobs()] == ["waiting", "ready"]


@pytest.mark.parametrize("elsewhere", ["//example.org/", "/\\example.org", "https://example.org/", "/\t/example.org"])
def test_signing_in_leads_only_to_own_pages(site, elsewhere):
    with site.client("") as nobody:
        assert nobody.get("/login", params={"token": site.token, "next": elsewhere}).headers["location"] == "/"
