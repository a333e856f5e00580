"""The history of calls, the cache, and once-only effects."""

import asyncio
import dataclasses
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import pytest
from helpers import traces

from workspace import Conflict, InvalidInput, NotFound, OutcomeUnknown, Reference

pytestmark = pytest.mark.backends("disk", "s3")
on_disk = pytest.mark.backends("disk")
ROWS = [{"id": n, "name": f"zq9u {n}"} for n in range(900)]


def test_every_call_is_recorded(ws, other, root):
    @ws.tool
    def fetch(org, size=1, note=""):
        """Fetch the rows of an organisation."""
        return ROWS[: 900 // size]

    with ws.acting(user_id="ann"):
        fetch("acme", 900)
    large = fetch("acme", note="x" * 5000)
    with pytest.raises(ZeroDivisionError):
        fetch("acme", size=0)
    failed, stored, small = other.actions.list()
    assert (small.tool, small.arguments, small.user_id) == ("fetch", {"org": "acme", "size": 900, "note": ""}, "ann")
    assert (json.loads(small.summary), small.output, small.agent, small.duration >= 0) == (
        ROWS[:1],
        None,
        "writer",
        True,
    )
    assert (stored.output, stored.description) == (large.ref, "Fetch the rows of an organisation.")
    assert ("900 objects" in stored.summary, other.get(stored.arguments["note"])) == (True, b"x" * 5000)
    assert (failed.status, failed.summary[:17]) == ("failed", "ZeroDivisionError")
    for wanted, expected in [({"status": "failed"}, [failed]), ({"user_id": "ann"}, [small]), ({"agent": "x"}, [])]:
        assert other.actions.list(tool="fetch", **wanted) == expected
    assert other.actions.list(query="division by zero") == [failed]
    counts = other.actions.stats()["fetch"]
    assert (counts["calls"], counts["failures"], counts["kept_out"] > 20_000) == (3, 1, True)
    assert (ws.list(), ws.list(newest=True), len(ws.list("_agents/actions"))) == ([large.artifact], [large.artifact], 4)
    assert ([event.artifact for event in ws.events()], ws.locks()) == ([large.artifact], [])
    assert [hit.artifact for hit in ws.search("acme rows")] == [large.artifact]
    assert json.loads((root / ws.list("_agents/actions")[0].path).read_text())["id"] == small.id


def counted(ws, result=lambda *args, **kwargs: "done", **options):
    calls = []

    @ws.tool(**options)
    def act(target, extra=None):
        calls.append(target)
        return result(target)

    return act, calls


def test_the_cache_is_shared_and_expires(ws, other, clock, root):
    mine, calls = counted(
        ws, lambda target: ROWS if target == "big" else {"n": [len(calls), b""[:0].decode()]}, cache=300
    )
    theirs, their_calls = counted(other, cache=300)
    first, big = mine("a", {"x": 1, "y": 2}), mine("big")
    assert theirs(extra={"y": 2, "x": 1}, target="a") == first
    again = theirs("big")
    assert (again, again.ref, again.value, their_calls) == (big, big.ref, ROWS, [])
    assert [mine("a", True), mine("a", 1), mine("a", "1")] == [{"n": [n, ""]} for n in (3, 4, 5)]
    clock.now += 301
    assert theirs("big") == "done"
    assert ws.actions.stats()["act"]["cache_hits"] == 2
    assert not (root / "_agents/replay").exists()


def test_two_users_call_one_cached_tool_with_equal_arguments(ws):
    act, _ = counted(ws, lambda _: ws._access.acting.who().user_id, cache=300)
    for user in ["john_doe", "john-doe", "John_Doe", None] * 2:
        with ws.acting(user_id=user):
            assert act("a") == user
            assert {one.user_id for one in ws.actions.list()} == {user} or user is None


@on_disk
def test_errors_and_results_that_would_change_are_not_cached(ws, caplog):
    results = iter([ValueError(), (1, 2), [1, 2]])

    def result(_):
        if isinstance(value := next(results), Exception):
            raise value
        return value

    act, calls = counted(ws, result, cache=300)
    with pytest.raises(ValueError):
        act("a")
    assert ([act("a"), act("a"), act("a")], len(calls)) == ([(1, 2), [1, 2], [1, 2]], 3)
    assert "not cached" in caplog.text
    with pytest.raises(InvalidInput, match="no value by which"):
        act(object())


@on_disk
def test_a_path_s_new_content_is_another_call(ws):
    act, _ = counted(ws, str.upper, cache=300)
    for text in ("one", "two"):
        ws.put("a.txt", text)
        assert act("workspace://a.txt") == text.upper()


@pytest.mark.parametrize("options", [{"cache": 300}, {"once": True}], ids=["cache", "once"])
def test_a_call_that_arrives_while_its_like_is_running_waits_for_that_result(ws, other, options):
    inside, go = threading.Event(), threading.Event()
    first, _ = counted(ws, lambda _: (inside.set(), go.wait(), "the first's")[2], **options)
    second, calls = counted(other, **options)
    with ThreadPoolExecutor(2) as pool:
        running = pool.submit(first, "a")
        inside.wait()
        assert [one.status for one in other.actions.list()] == ["running"] * ("once" in options)
        with other.lock("/", timeout=0):
            waiting = pool.submit(second, "a")
        while len(ws._access.store.read(lambda catalog: catalog.locks.all())) < 2:
            assert not waiting.done()
        go.set()
        assert (running.result(), waiting.result(), calls) == ("the first's", "the first's", [])


@pytest.mark.direct
def test_the_process_dies_after_the_effect_and_before_the_record(ws, spawn):
    code = "@ws.tool(once=lambda target, **_: target)\ndef act(target, extra=None): os._exit(9)\nact(sys.argv[1], 'x')"
    act, calls = counted(ws, once=lambda target, **_: target)
    for target, happened in (("a", True), ("b", False)):
        spawn(code, target, beside=ws).wait()
        (action,) = ws.actions.list(status="unknown")
        assert action.id in ws.memory.briefing().partition("Latest")[0]
        for _ in range(2):
            with pytest.raises(OutcomeUnknown, match=action.id):
                act(target)
        assert (
            ws.actions.resolve(action.id, happened=happened, result="PR #1").status == ("failed", "succeeded")[happened]
        )
        assert [act(target), act(target, "other")] == ["PR #1" if happened else "done"] * 2
        with pytest.raises(Conflict):
            ws.actions.resolve(action.id, happened=False)
    assert calls == ["b"]


@on_disk
def test_only_an_exception_in_retry_on_lets_a_call_be_repeated(ws):
    errors = iter([ValueError("refused"), TimeoutError("no answer")])

    def fail(_):
        raise next(errors)

    act, calls = counted(ws, fail, once=True, retry_on=(ValueError,))
    for error in (ValueError, TimeoutError, OutcomeUnknown):
        with pytest.raises(error):
            act("a")
    assert (len(calls), [one.status for one in ws.actions.list()]) == (2, ["unknown", "failed"])


@on_disk
def test_async_calls_share_a_result_and_a_cancelled_one_is_unknown(ws):
    calls = []

    @ws.tool(once=True)
    async def send(to):
        calls.append(to)
        await asyncio.sleep(0.05 if to == "a" else 600)
        return dataclasses.make_dataclass("Sent", ["to"])(to)

    async def main():
        results = await asyncio.gather(*(send("a") for _ in range(40)))
        assert (results.count({"to": "a"}), calls) == (39, ["a"])
        slow = asyncio.create_task(send("b"))
        while len(calls) < 2:
            await asyncio.sleep(0.01)
        slow.cancel()
        await asyncio.gather(slow, return_exceptions=True)
        with pytest.raises(OutcomeUnknown):
            await send("b")

    asyncio.run(main())


@pytest.mark.parametrize("how", ["erase", "gc"])
def test_the_key_outlives_clean_up_and_erasure(ws, root, how):
    act, calls = counted(ws, lambda _: "zq9u sent", once=True)
    with ws.acting(user_id="zq9u" if how == "erase" else "ann"):
        act("zq9u")
        ws.memory.search("sent")
        ws.erase(user_id="zq9u") if how == "erase" else ws.gc(records_older_than=0)
        assert traces("zq9u", root, ws) == []
        with pytest.raises(NotFound, match="is not repeated"):
            act("zq9u")
    assert len(calls) == 1


def test_erasing_an_output_takes_its_preview_out_of_every_record(ws, root):
    act, _ = counted(ws, lambda _: ROWS, cache=300)
    with ws.task("report") as task:
        output = task.step("fetch", act, "a")
        task.step("use", len, output)
        task.save({"rows": output})
        task.finish()
    assert isinstance(output, Reference) and "zq9u" in ws.actions.list()[0].summary
    ws.erase(output)
    assert (traces("zq9u", root, ws), ws.actions.list()[0].summary) == ([], "The output is gone.")
    assert act("a").ref != output.ref


@on_disk
def test_the_commands(cli, ws):
    act, _ = counted(ws, lambda _: 1 / 0, once=True)
    with pytest.raises(ZeroDivisionError):
        act("a")
    cli("run", "--", "sh", "-c", "echo listing; exit 3", "--token", "hunter2222", code=3)
    cli("run", "--", "no-such-command", code=127)
    absent, ran, unknown = map(json.loads, cli("actions", "--json").stdout.splitlines())
    assert (absent["status"], ran["arguments"]["command"][-1], ws.get(ran["output"])) == (
        "failed",
        "[redacted]",
        b"listing\n",
    )
    assert unknown["id"] in cli("actions", "--status", "unknown").stdout
    cli("actions", "--resolve", unknown["id"], "--happened", "--result", "sent")
    assert act("a") == "sent"
    assert cli("actions", "--stats").stdout.splitlines()[1].split() == ["act", "2", "0", "1", "0"]


@on_disk
def test_recording_breaks_no_call(ws):
    class Hostile:
        def __repr__(self):
            raise RuntimeError

        def __getattr__(self, name):
            raise AttributeError(name)

    loop = []
    loop.append(loop)
    act, _ = counted(ws, lambda value: value)
    assert all(act(value) is value for value in (Hostile(), MagicMock(), 10**5000, loop, {(1, 2): b"x"}, iter([])))
    assert len(ws.actions.list()) == 6


@on_disk
def test_what_cannot_be_told_apart_or_has_not_run_is_refused(ws):
    class Mailer:
        def send(self):
            yield

    class Client:
        def get(self):
            return id(self)

    ann, bob = Client(), Client()
    assert ws.tool(ann.get, cache=60)() != ws.tool(bob.get, cache=60, name="bob_get")()
    for wrap in (lambda: ws.tool(bob.get, cache=60), lambda: ws.tool(Mailer().send, once=True)):
        with pytest.raises(InvalidInput):
            wrap()
    for options, result in (({"once": lambda **_: None}, str), ({"once": True}, asyncio.sleep)):
        with pytest.raises(InvalidInput):
            counted(ws, result, **options)[0](0)


@on_disk
def test_erasure_and_the_actions_that_touched_a_file(ws, root):
    act, _ = counted(ws, lambda given: "counted" if isinstance(given, list) else given, once=True)
    output = ws.offload("tool", ROWS)
    act([output, (output.artifact,)])
    assert (ws.erase(output).remains, traces("zq9u", root, ws)) == ((), [])
    act(f"workspace://{ws.put('a.txt', 'quoted').ref}")
    assert ws.actions.list()[0].id in ws.erase("a.txt").remains[0]


@on_disk
def test_an_unknown_outcome_can_be_resolved_after_its_action_was_erased(ws):
    act, _ = counted(ws, lambda _: 1 / 0, once=True)
    with ws.acting(user_id="ann"):
        with pytest.raises(ZeroDivisionError):
            act("a")
        (action,) = ws.actions.list()
        with pytest.raises(Conflict):
            ws.memory.forget(action.id)
        ws.erase(user_id="ann")
        ws.actions.resolve(action.id, happened=True, result="sent")
        assert act("a") == "sent"
