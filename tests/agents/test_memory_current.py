"""Memories that are replaced, expire and are forgotten, and how they are searched."""

import json
import threading
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from helpers import traces
from hypothesis import given
from hypothesis import strategies as st
from workspace.mcp_adapter.tools import memory as mcp

from workspace import Conflict, InvalidInput, NotFound, Workspace
from workspace.agents import memory_overview
from workspace.agents.records import action_path, memory_path
from workspace.api import records_of
from workspace.search import periods
from workspace.store.commits import Details

both = pytest.mark.backends("disk", "s3")


@pytest.fixture
def ws(connect):
    return connect("writer", durable=False)


def texts(found):
    return [one.text for one in found]


@both
def test_a_replaced_memory_is_only_in_the_history(ws, other):
    berlin = ws.memory.store("Lives in Berlin", user_id="ann", pinned=True)
    ws.memory.store("lives in  Berlin.", user_id="ann")
    elsewhere = ws.memory.store("Lives in Berlin", user_id="bob")
    lisbon = ws.memory.store("Lives in Lisbn", user_id="ann", replaces=berlin)
    lisbon = ws.memory.update(lisbon.id, "Lives in Lisbon")
    assert other.memory.search("where do I live?", user_id="ann") == other.memory.list(user_id="ann") == [lisbon]
    assert other.memory.briefing(user_id="ann") == f"Pinned:\n- {lisbon.id} Lives in Lisbon"
    assert other.memory.list(user_id="bob") == [elsewhere]
    ws.gc(keep=1, deleted=True, records_older_than=0)
    for one in (berlin, lisbon):
        history = other.memory.history(one.id)
        assert texts(history) == ["Lives in Berlin", "lives in  Berlin.", "Lives in Lisbn", "Lives in Lisbon"]
        assert [one.status for one in history] == ["replaced"] * 3 + ["current"]
    for call in (
        lambda: ws.memory.update(berlin.id, "x"),
        lambda: ws.memory.store("x", user_id="ann", replaces=berlin),
    ):
        with pytest.raises(Conflict, match=lisbon.id):
            call()


def test_what_cannot_be_replaced_changes_nothing(ws):
    anns, action = ws.memory.store("Likes tea", user_id="ann"), ws.actions.record("tool")
    before = ws._access.last_seq()
    for options, error in [
        ({"replaces": anns.id}, NotFound),
        ({"replaces": anns.id, "user_id": "bob"}, NotFound),
        ({"replaces": [anns.id, "mem_0000000000aaaaa"], "user_id": "ann"}, NotFound),
        ({"replaces": 7}, NotFound),
        ({"replaces": action.id}, InvalidInput),
        ({"replaces": [anns.id] * 101, "user_id": "ann"}, InvalidInput),
        *(({"time": bad}, InvalidInput) for bad in ("03/04/2024", 1_700_000_000, datetime.min, True)),
        *(({"expires": bad}, InvalidInput) for bad in ("soon", 1_900_000_000, -1, datetime.max)),
        ({"thread": " "}, InvalidInput),
        ({"metadata": {"_mem.time": 1}}, InvalidInput),
    ]:
        with pytest.raises(error):
            ws.memory.store("x", **options)
    with ws.acting(user_id="bob"), pytest.raises(NotFound):
        ws.memory.history(anns.id)
    assert ws._access.last_seq() == before


def test_of_many_that_replace_one_memory_one_wins(ws):
    old = ws.memory.store("Lives in Berlin")
    start, outcomes = threading.Barrier(4), []

    def move(city):
        start.wait()
        try:
            outcomes.append(ws.memory.store(f"Lives in {city}", replaces=old))
        except Conflict:
            outcomes.append(None)

    threads = [threading.Thread(target=move, args=(city,)) for city in ("Rome", "Oslo", "Bern", "Riga")]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert outcomes.count(None) == 3 and ws.memory.list() == list(filter(None, outcomes))


def test_keys_that_the_first_release_allowed_are_still_the_user_s(ws):
    metadata = {"_time": "noon", "_expires": "2001-01-01", "_thread": 1, "_replaces": [2], "_source": "web"}
    stored = ws.memory.store("Likes tea", metadata=metadata)
    assert (stored.metadata, stored.time, ws.memory.search("tea", where=metadata)) == (
        metadata,
        stored.created,
        [stored],
    )


def test_an_expired_memory_is_only_in_the_history(ws, clock):
    home = ws.memory.store("Is usually at home, in the old town")
    away = [ws.memory.store(f"Is at {n}", expires=3600, pinned=n == 0) for n in range(14)]
    assert away[0].expires.timestamp() == clock.now + 3600 and "14 memories" in ws.memory.briefing()
    for later in (3600, 30 * 86400):  # by the time, and by the day in the index
        clock.now += later
        assert ws.memory.search("is at", limit=1) == ws.memory.list(limit=1) == [home]
        assert ws.memory.briefing().startswith("1 memory is not pinned")
    assert [one.status for one in ws.memory.history(away[0].id)] == ["expired"]


def test_a_text_takes_one_place_however_often_it_was_said(ws):
    allergy = ws.memory.store("Food: allergic to peanuts and to all other nuts")
    for n in range(70):
        ws.memory.store("Food: vegetarian" if n % 2 else "food:  Vegetarian.", metadata={"_n": n})
    for _ in range(3):
        ws.actions.record("order", {"food": "soup"})
    found = ws.memory.search("food", limit=3)
    assert sum("vegetarian" in text.lower() for text in texts(found)) == 1
    assert allergy in found and [one.kind for one in found].count("action") == 1
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True) and found[-1].score > 0
    assert len(ws.actions.list(query="food")) == 3


def test_times_rank_and_filter(ws, clock):
    tokyo = timezone(timedelta(hours=9))
    april = ws.memory.store("Went hiking", time=datetime(2023, 4, 30, 12, tzinfo=UTC))
    may = ws.memory.store("Went hiking with the dog", time=datetime(2023, 5, 1, 3, tzinfo=tokyo))
    recent = ws.memory.store("Bought a kayak", time="24h")
    for question, best in [
        ("hiking", april),
        ("hiking in May", may),
        ("may I go hiking", april),
        ("yesterday", recent),
    ]:
        assert ws.memory.search(question)[0] == best
    assert ws.memory.search("what happened in May 2023?") == [may]
    assert ws.memory.search("hiking", since=april.time) == [may]
    assert ws.memory.search("hiking", until="2023-04-30t12:00z") == [april]
    assert ws.memory.search("hiking kayak", since="2d") == [recent]
    day = ws.memory.store("A whole day", time=date(2020, 2, 29))
    assert ws.memory.search("day", since="2020-02-29", until=date(2020, 2, 29)) == [day]


@pytest.mark.parametrize(
    ("question", "named"),
    [
        ("in May", {"-05"}),
        ("on the 8th of May, 2023", {"2023-05-08", "2023-05"}),
        ("Sept. 3", {"-09-03", "-09"}),
        ("2023-05-08T10:00 or in 2021", {"2023-05-08", "2023-05", "2021"}),
        ("last month, last year", {"2023-12", "2023"}),
        ("last Wednesday, 2 days ago", {"2024-01-03", "2024-01-08"}),
        ("last week", {f"2024-01-0{day}" for day in range(1, 8)}),
        ("this may march on; ask Jan or April about port 2020", set()),
    ],
)
def test_the_periods_that_a_question_names(question, named):
    assert set(periods.named_in(question, date(2024, 1, 10))) == named


@given(*[st.dates(date(2019, 11, 1), date(2022, 3, 1))] * 3)
def test_a_span_is_covered_exactly(first, last, day):
    assert len(set(periods.covering(first, last)) & set(periods.of_day(day))) == (first <= day <= last)


def test_an_answer_is_found_by_the_words_of_its_question(ws):
    def say(text, user="ann", thread="talk", on=ws, **options):
        return on.memory.store(text, user_id=user, thread=thread, **options)

    question = say("What is your favourite instrument?")
    for _ in range(2):
        say("Another user's", user="bob")
        say("Another thread's", thread="other")
        say("Another scope's", on=ws.scoped("inner"))
    answer = say("The clarinet, ever since school")
    say("Long gone", expires=0)
    say("Three turns later")
    assert ws.memory.search("favourite instrument", user_id="ann") == [question, answer]
    assert (answer.thread, answer.metadata) == ("talk", {})
    room = ws.scoped("inner")
    say("Which instrument?", on=room)
    assert texts(room.memory.search("instrument", user_id="ann")) == ["Which instrument?", "Another scope's"]


def test_a_briefing_counts_the_rest_and_may_have_what_is_pinned_for_all(ws):
    assert ws.memory.briefing() == "Nothing is remembered yet."
    rule = ws.memory.store("Never deploy on Fridays", pinned=True)
    ws.memory.store("Not pinned")
    for n in range(3):
        ws.memory.store(f"Fact {n}", user_id="ann")
    with ws.acting(user_id="ann"):
        assert ws.memory.briefing().startswith("3 memories are not pinned; search")
        shared = ws.memory.briefing(shared=True)
        assert "Fridays" in shared and rule.id not in shared and "Not pinned" not in shared
        short = ws.memory.briefing(shared=True, max_chars=100)
        assert len(short) <= 100 and "3" in short
    assert ws.memory.briefing(shared=True).count("Fridays") == 1


def test_an_owner_sees_every_user_s_memories(ws):
    for user in ("bob", "ann", None):
        ws.memory.store("Likes tea", user_id=user, pinned=user == "bob")
    ws.memory.store("Liked tea", user_id="cy", expires=0)
    records = records_of(ws)
    assert list(memory_overview.users(records).items()) == [(None, 1), ("ann", 1), ("bob", 1)]
    with ws.acting(user_id="ann"):
        assert set(memory_overview.users(records)) == {None, "ann"}


def test_an_empty_answer_for_no_user_says_that_users_have_memories(ws):
    assert "name the user" not in mcp.search(ws, "tea")
    ws.memory.store("Likes tea", user_id="ann")
    assert "name the user" in mcp.search(ws, "tea") and "name the user" in ws.memory.briefing()
    assert "name the user" not in mcp.search(ws, "tea", user_id="bob") + ws.memory.briefing(user_id="bob")


def test_a_time_with_no_words_lists_what_was_said_then(ws):
    old = ws.memory.store("Likes tea", time="2020-02-29")
    new = ws.memory.store("Likes cake", time="1d")
    assert ws.memory.search("", since="30d") == ws.memory.search(" * ", since="30d") == [new]
    assert ws.memory.list(until="2020-02-29", limit=1) == [old]
    assert new.id in mcp.search(ws, "", since="30d") and old.id not in mcp.search(ws, "", since="30d")
    assert "no words" in ws.memory.search("").note


def test_a_search_of_the_past_points_to_the_history(ws):
    berlin = ws.memory.store("Lives in Berlin", time="2024-01-10")
    lisbon = ws.memory.store("Lives in Lisbon", time="2024-05-10", replaces=berlin)
    assert f"history of {lisbon.id}" in mcp.search(ws, "live", until="2024-03-01")
    assert f"history of {lisbon.id}" in ws.memory.search("where did I live in February").note
    assert "not searched" in ws.memory.search("Berlin", until="2024-03-01").note
    assert ws.memory.search("where do I live").note == ws.memory.search("live", until="2024-06-01").note == ""
    assert f"{lisbon.id} (current)" in mcp.forget(ws, berlin.id)


@pytest.mark.parametrize("damage", [b"\xff\xfe{", b'["\xff"]', b'{"id": "\xff"}'])
def test_an_unreadable_record_is_left_out_and_named(ws, damage):
    good = ws.memory.store("tea", pinned=True)
    bad = [memory_path(ws.memory.store("more tea", pinned=True).id), action_path(ws.actions.record("tea").id)]
    records = records_of(ws)
    contents = [damage, damage.replace(b"\xff", b"")]
    entries = [records.entry(path, data, Details("text/plain")) for path, data in zip(bad, contents, strict=True)]
    records.commit(records.actor(), entries)
    found = ws.memory.list(limit=1)
    assert found == [good] and bad[0] in found.note and bad[0] in mcp.search(ws, "")
    assert ws.memory.search("tea") == [good] and ws.actions.list() == []
    assert all(name in ws.memory.briefing() for name in (*bad, good.id))
    for path in bad:
        ws.memory.forget(path.rpartition("/")[2].partition(".")[0])
    assert "cannot be read" not in ws.memory.briefing()


@pytest.mark.parametrize(
    "where", [{"n": {"gt": 1}}, {"n": {"$in": [2]}}, {"AND": [{"n": 2}]}, {"n__gt": 1}, {"n": ">1"}]
)
def test_a_filter_with_an_operator_gets_a_hint(ws, where, caplog):
    ws.memory.store("tea", metadata={"n": 2})
    assert (ws.memory.list(where={"n": 3}).note, caplog.text) == ("", "")
    assert "no operators" in ws.memory.list(where=where).note and "no operators" in caplog.text
    assert "no operators" in mcp.search(ws, "tea", where=where)
    literal = ws.memory.store("more tea", metadata=where)
    found = ws.memory.search("tea", where=where)
    assert (found, found.note) == ([literal], "")


@both
def test_forgetting_takes_the_chain_and_the_text_in_calls(ws, root):
    @ws.tool(once=True)
    def note(text, topic, replaces=None):
        return ws.memory.store(f"Ann: {text.lower()}", user_id="ann", replaces=replaces).text

    @ws.tool(cache=60)
    def recall(query):
        return texts(ws.memory.search(query, user_id="ann", limit=1))

    note('The LAUNCH is "zq9u"', "plans")
    (first,) = ws.memory.list(user_id="ann")
    note("The launch was renamed zq9u2. " + "Much more. " * 300, "plans", first.id)
    middle = ws.memory.list(user_id="ann")[0]
    ws.memory.store("The launch\nis now zq9u3", user_id="ann", replaces=middle)
    ws.actions.record("by_hand", {"content": ["The launch\nis now zq9u3"]}, "ok", user_id="ann")
    recall("launch")
    unrelated = ws.actions.record("launch", {"what": "the launch of a rocket"}, "ok")
    before = {action.id: action.started for action in ws.actions.list()}

    ws.memory.forget(middle.id)
    ws._access.mirror.flush() if hasattr(ws._access.mirror, "flush") else None
    assert (ws.memory.search("zq9u"), ws.memory.list(user_id="ann"), traces("zq9u", root, ws)) == ([], [], [])
    actions = ws.actions.list()
    assert {action.id: action.started for action in actions} == before and unrelated in actions
    assert actions[-1].arguments == {"text": "[forgotten]", "topic": "plans", "replaces": None}
    with pytest.raises(NotFound, match="not repeated"):
        note('The LAUNCH is "zq9u"', "plans")
    with pytest.raises(NotFound):
        ws.memory.history(first.id)


def test_forgetting_a_short_text_spares_the_calls_that_only_have_its_word(ws, clock):
    earlier = ws.actions.record("ask", {"answer": "yes"}, "yes")
    clock.now += 60
    memory = ws.memory.store("yes")
    clock.now += 60
    later = ws.actions.record("ask", {"answer": "yes"}, "yes")
    ws.memory.forget(memory.id)
    assert ws.actions.list() == [later, earlier]


def test_an_export_keeps_chains(ws, tmp_path):
    room = ws.scoped("acme")
    room.put("notes", "a file")
    old = room.memory.store("Berlin")
    room.memory.store("Lisbon", replaces=old)
    with Workspace(room.export("", tmp_path / "copy")) as copy:
        assert (texts(copy.memory.history(old.id)), texts(copy.memory.list())) == (["Berlin", "Lisbon"], ["Lisbon"])


def test_a_model_is_shown_similar_memories_and_can_replace_one(ws):
    berlin = mcp.store(ws, "Ann lives in Berlin", "ann").removeprefix("Remembered as ")
    mcp.store(ws, "Bob lives in Bonn", "bob")
    answer = mcp.store(ws, "Ann lives in Lisbon", "ann")
    assert berlin in answer and "Bonn" not in answer and answer.split()[2] == answer.split()[-1] != berlin
    lisbon = mcp.store(ws, "Ann lives in Lisbon", "ann", replaces=[berlin]).split()[-1]
    assert [one.id for one in ws.memory.list(user_id="ann")] == [lisbon]
    assert "Berlin [replaced]" in mcp.search(ws, lisbon, "ann") and "Berlin" not in mcp.search(ws, lisbon, "bob")
    assert "masked. It reads: password=[redacted]" in mcp.store(ws, "password=hunter22")
    copy = mcp.store(ws, "Ann lives in Lisbon", "ann").split()[-1]
    assert copy in mcp.forget(ws, lisbon)


def test_the_commands(cli):
    old = cli("memory", "store", "Lives in Berlin", "--time", "2023-05-08", "--thread", "a").stdout.strip()
    stored = cli("memory", "store", "Lives in Lisbon, token=abc123", "--replaces", old, "--expires", "30d")
    assert "masked" in stored.stderr
    assert [line.split()[1] for line in cli("memory", "history", old).stdout.splitlines()[1:]] == [
        "replaced",
        "current",
    ]
    (found,) = json.loads(cli("memory", "search", "lives", "--since", "1h", "--json").stdout)
    assert found["replaces"] == [old] and found["score"] > 0
