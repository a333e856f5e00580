import asyncio
import subprocess
import sys

import pytest
from helpers import PROJECT

from workspace import Conflict, InvalidInput, LeaseLost, Locked

pytestmark = pytest.mark.backends("disk", "s3")
on_disk = pytest.mark.backends("disk")


def never(*_):
    raise AssertionError("a finished step ran again")


def test_a_rerun_gets_the_saved_results_and_state(ws, other):
    output = ws.offload("tool", list(range(3000)))
    results = [None, "é", b"\xff", {"dict": [1.5, 2**70], "out": [output]}, output, ws.put("a", "1"), "token=abc123"]
    with ws.task("Q3 report") as task:
        assert (task.state, task.done) == (None, False)
        for n, result in enumerate(results):
            assert task.step(f"step {n}", lambda *_, result=result: result, n, ws) is result
        task.save({"next": "draft", "password": "abc123"})
        assert [one.status for one in other.tasks()] == ["running"]
    (progress,) = other.tasks()
    assert (progress.status, len(progress.steps), progress.state["password"]) == ("open", 7, "[redacted]")
    with other.task("Q3 report") as task:
        assert task.state == {"next": "draft", "password": "abc123"}
        again = [task.step(f"step {n}", never, n, other) for n in range(7)]
        assert (again, again[3]["out"][0].ref, again[4].value) == (results, output.ref, list(range(3000)))
        with pytest.raises(Conflict, match="other arguments"):
            task.step("step 0", never, 1, other)
        task.finish("Built the Q3 report")
        task.finish("Built the Q3 report")
    (procedure,) = ws.memory.search("how did we build the report?")
    assert (procedure.kind, "7. step 6" in procedure.text, ws.tasks()) == ("procedure", True, [])


@on_disk
@pytest.mark.parametrize("result", [(1,), {1: 2}, {"a": {3}}, [b"x"], object()])
def test_a_result_that_would_come_back_changed_is_refused(ws, result):
    with ws.task("t") as task, pytest.raises(InvalidInput, match="has run, but its result has a"):
        task.step("s", lambda: result)


def test_one_runner_at_a_time_for_each_user(ws, other, clock):
    with pytest.raises(LeaseLost), ws.task("t") as stalled:
        with pytest.raises(Locked, match="being run by writer"), other.task("t", timeout=0):
            pass
        with other.acting(user_id="ann"), other.task("t") as hers:
            hers.save("hers")
        clock.now += 61
        with other.task("t") as second:
            assert (second.state, second.step("s", str, 2)) == (None, "2")
        stalled.step("late", str, 1)
    assert {(one.user_id, one.steps) for one in ws.tasks()} == {(None, ("s",)), ("ann", ())}


@on_disk
def test_async(ws):
    async def double(n):
        return 2 * n

    async def main(function):
        async with ws.task("t") as task:
            return [await task.step_async("a", function, 2), await task.step_async("b", lambda n: n, 3)]

    async def never_async(n):
        never()

    assert asyncio.run(main(double)) == asyncio.run(main(never_async)) == [4, 3]


@on_disk
def test_clean_up_spares_what_open_tasks_and_unknown_outcomes_need(ws):
    @ws.tool(once=True)
    def act(n):
        return "x" * 5000 if n else 1 / 0

    old = ws.offload("tool", "old")
    with ws.task("finished") as task:
        task.finish()
    with ws.task("open") as task:
        output, inside = task.step("fetch", act, 1), act(2)
    with pytest.raises(ZeroDivisionError):
        act(0)
    ws.gc(records_older_than=0)
    with ws.task("open") as task:
        assert (task.step("fetch", lambda n: never(), 1), act(2)) == (output, inside)
    assert old.artifact not in ws.list()
    assert ([one.name for one in ws.tasks(done=True)], len(ws.actions.list(status="unknown"))) == (["open"], 1)
    assert len(ws.memory.list()) == 1


@on_disk
def test_a_finished_task_keeps_its_steps_and_survives_an_erased_output(ws, clock):
    with ws.task("t") as task:
        task.save([output := task.step("fetch", ws.offload, "tool", "rows")])
        task.step("count", len, "rows")
        clock.now += 50
        task.finish()
    ws.gc(records_older_than=10)
    ws.erase(output)
    with ws.task("t") as task:
        assert (task.state, task.step("count", never, "rows")) == ([f"workspace://{output.ref}"], 4)


def test_the_example_repeats_no_effect(root):
    shown = subprocess.run(
        [sys.executable, PROJECT / "examples/resume.py", root], capture_output=True, text=True
    ).stdout
    assert "Effects: 7, of which repeated: 0" in shown
    assert (shown.count("running: pull request"), shown.count("running: push")) == (2, 1)


@pytest.mark.backends("disk")
def test_a_task_with_many_long_steps_finishes(connect):
    ws = connect(durable=False)
    with ws.task("long") as task:
        for n in range(100):
            task.step(f"{n} {'name ' * 38}", len, "argument " * 30)
        task.finish()
    assert ws.memory.list(kind="procedure")[0].text.startswith("Task long")
