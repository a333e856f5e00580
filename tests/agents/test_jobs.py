import asyncio
import math
import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import PROJECT, run, traces, until

from workspace import Conflict, Denied, InvalidInput, LeaseLost, Locked, NotFound, Reference, Workspace
from workspace.agents.jobs import overview
from workspace.api import records_of
from workspace.store import config
from workspace.store.jobs import rules

both = pytest.mark.backends("disk", "s3")


def statuses(queue):
    return {job.payload: job.status for job in queue.jobs(limit=None)}


def drain(queue):
    taken = []
    while job := queue.claim():
        with job:
            taken.append(job.payload)
    return taken


@both
def test_a_job_goes_from_its_adder_to_one_worker_and_back(ws, other):
    added = ws.queue("pages").add({"url": "https://example.org"}, key="home")
    assert (added.status, added.attempt, added.agent, added.key, added.lease) == ("ready", 0, None, "home", None)
    job = other.queue("pages").claim()
    assert (job, job.payload, job.status, job.attempt) == (added, {"url": "https://example.org"}, "running", 1)
    assert ws.queue("pages").claim() is None
    assert not ws.queue("pages").wait(timeout=0)
    job.finish({"links": 12})
    assert (job.status, job.result) == ("done", {"links": 12})
    again = ws.queue("pages").add("something else" * 1000, key="home")
    assert (again.id, again.status, again.agent, again.result) == (added.id, "done", "other", {"links": 12})
    assert ws.queue("pages").jobs() == [added] and ws.queue("pages").wait(timeout=0)
    assert (ws.list(), ws.locks(), list(ws.events()), list(ws.search("example"))) == ([], [], [], [])


def test_jobs_are_claimed_by_priority_and_then_by_age_whatever_the_clocks_say(ws, other, clock):
    queue = ws.queue("q")
    for payload, priority in (("a", 0), ("b", -5), ("c", 10), ("d", 0), ("e", 9), ("f", 10)):
        clock.now -= 100
        queue.add(payload, priority=priority, to="writer" if payload == "d" else None)
    queue.add("theirs", priority=99, to="other")
    assert [job.payload for job in queue.jobs(limit=3)] == ["theirs", "c", "f"]
    assert drain(queue) == list("cfeadb")
    assert [job.payload for job in overview.addressed_to(records_of(ws), "other")] == ["theirs"]
    assert drain(other.queue("q")) == ["theirs"]


def test_attempts_are_counted_and_a_person_can_retry(ws):
    queue = ws.queue("q")
    added = queue.add("x", attempts=2)
    for attempt, status in ((1, "ready"), (2, "failed")):
        with pytest.raises(ValueError), queue.claim() as job:
            raise ValueError(f"bad {attempt}, with ghp_{'a1' * 18}")
        assert (job.attempt, job.status) == (attempt, status)
    (failed,) = queue.jobs(status="failed")
    assert failed.error.startswith("ValueError: bad 2") and "a1a1" not in failed.error
    assert queue.claim() is None and queue.wait(timeout=0)
    assert (queue.retry(added).status, queue.get(added.id).attempt) == ("ready", 0)
    with pytest.raises(Conflict, match="is ready"):
        queue.retry(added)
    queue.claim().fail("why " + "x" * 9000 + " because", retry=False)
    error = queue.get(added).error
    assert (len(error), error[:3], error[-7:], queue.get(added).status) == (2000, "why", "because", "failed")


@both
def test_a_late_worker_can_neither_write_nor_finish(ws, other, clock):
    ws.queue("q").add("x")
    late = ws.queue("q").claim(ttl=3000)
    with pytest.raises(LeaseLost, match=f"claim on {late.id} expired, and other took over"), late:
        clock.now += 3001
        assert [job.status for job in other.queue("q").jobs()] == ["ready"]
        ws.put("early", "late but unchallenged")
        job = other.queue("q").claim()
        assert (job.attempt, job.error) == (2, "The claim of writer expired.")
        for write in (lambda: ws.put("out", "late"), lambda: ws.queue("q").add("y"), lambda: late.fail("no")):
            with pytest.raises(LeaseLost):
                write()
        with pytest.raises(LeaseLost), ws.transaction() as tx:
            tx.put("out", "late")
            tx.finish(late)
    with other.transaction() as tx:
        tx.put("out", "in time")
        tx.finish(job, "r" * 5000)
    assert (tx.artifacts, job.status, job.result) == (ws.history("out"), "done", "r" * 5000)
    assert ws.put("free", "again").version == 1


def test_a_refused_transaction_leaves_the_job_running(ws):
    queue = ws.queue("q")
    queue.add("x")
    ws.put("out", "taken")
    with queue.claim() as job:
        with pytest.raises(Conflict), ws.transaction() as tx:
            tx.put("out", "mine", if_version=0)
            tx.finish(job)
        with pytest.raises(InvalidInput, match="twice"), ws.transaction() as tx:
            tx.finish(job)
            tx.finish(job)
        with pytest.raises(InvalidInput, match="another workspace or scope"), ws.scoped("s").transaction() as tx:
            tx.finish(job)
        assert queue.get(job).status == "running"
        with ws.transaction() as tx:
            tx.finish(job, 1)
        ws.put("after", "the claim is presented no more")
    assert queue.get(job).result == 1


@both
@pytest.mark.direct
def test_a_killed_workers_jobs_are_ready_at_once_on_its_host(ws, other, spawn, backend):
    queue = ws.queue("q")
    added = [queue.add("one"), queue.add("two"), queue.add("last", attempts=1)]
    queue.add("follower", after=added[2])
    worker = spawn('[ws.queue("q").claim(ttl=900) for _ in range(3)]; print(); time.sleep(900)', beside=ws)
    worker.stdout.readline()
    assert queue.claim() is None
    worker.kill()
    worker.wait()
    if backend == "s3":
        assert other.queue("q").claim() is None
    assert overview.queues(records_of(ws))[0].counts == {"waiting": 1, "ready": 2, "running": 0, "done": 0, "failed": 1}
    assert drain(queue) == ["one", "two"]
    assert [(job.attempt, job.error) for job in queue.jobs(status="failed")] == [
        (1, "The process of child died."),
        (0, f"Its prerequisite {added[2].id} failed."),
    ]


def test_waiting_ends_when_the_last_attempt_of_a_prerequisite_in_another_queue_expires(ws, clock):
    ws.queue("second").add("y", after=ws.queue("first").add("x", attempts=1))
    ws.queue("first").claim(ttl=10)
    assert not ws.queue("second").wait(timeout=0)
    clock.now += 11
    assert not ws.scoped("", read_only=True).queue("second").wait(timeout=0)
    assert ws.queue("second").wait(timeout=0) and statuses(ws.queue("second")) == {"y": "failed"}


def test_a_block_renews_its_claim(ws):
    ws.queue("q").add("x")

    def expiry():
        return ws._access.store.read(lambda catalog: catalog.locks.all())[0].expires

    async def work():
        async with ws.queue("q").claim(ttl=0.15) as job:
            first = expiry()
            until(lambda: expiry() > first + 150)
        return job.status

    assert asyncio.run(work()) == "done"


def test_a_claim_that_was_closed_released_or_exported_is_ready_again(ws, connect, tmp_path):
    queue = ws.queue("q")
    queue.add("x", attempts=9)
    with connect("leaver") as leaver:
        leaver.queue("q").claim()
    job = queue.claim()
    assert (job.attempt, job.error) == (2, "leaver closed the workspace before the job was finished.")
    ws.release(job.lease)
    assert queue.claim().attempt == 3
    ws.put("file", "x")
    with Workspace(ws.export("", tmp_path / "copy")) as copy:
        copy.queue("q").add("y")
        assert drain(copy.queue("q")) == ["x", "y"]


@pytest.mark.parametrize("batch", [1000, 1])
def test_followers_wait_fail_and_come_back_with_their_prerequisites(ws, monkeypatch, batch):
    monkeypatch.setattr(rules, "FOLLOWERS_A_COMMIT", batch)
    queue = ws.queue("q")
    root, slow = queue.add("root", attempts=1), queue.add("slow", to="other")
    left, right = queue.add("left", after=[root]), queue.add("right", after=root.id)
    both_sides = queue.add("both", after=[left, right, slow], priority=5)
    queue.claim().fail("no")
    late = queue.add("late", after=[both_sides])
    assert [name for name, status in statuses(queue).items() if status != "failed"] == ["slow"]
    with pytest.raises(Conflict, match=both_sides.id):
        queue.retry(late)
    queue.retry(root)
    assert {job.payload for job in queue.jobs(status="waiting")} == {"left", "right", "both", "late"}
    assert drain(queue) == ["root", "left", "right"]
    with ws.acting(agent="other"):
        assert drain(queue) == ["slow", "both", "late"]
    assert queue.add("after the end", after=[late]).status == "ready"


def test_followers_hear_of_an_end_even_if_its_worker_dies_while_telling_them(ws, monkeypatch):
    monkeypatch.setattr(rules, "FOLLOWERS_A_COMMIT", 2)
    queue = ws.queue("q")
    first = queue.add("first")
    for number in range(7):
        queue.add(number, after=first, to="other" if number < 5 else None)
    with monkeypatch.context() as dying:
        dying.setattr("workspace.agents.jobs.claim.settle", lambda records: None)
        queue.claim().finish()
    assert len(queue.jobs(status="ready")) == 2
    ws.gc(records_older_than=0)
    assert drain(queue) == [5, 6]


def test_values_come_back_exactly_and_large_ones_are_outputs(ws):
    queue = ws.queue("q")
    artifact, reference = ws.put("a.png", b"\x89PNG"), ws.offload("tool", {"rows": [1, 2]})
    large = [{"n": n, "file": artifact} for n in range(900)]
    for value in (None, "", 0, False, 2**70, 1.5, "é\0\n", {"value": {"text": []}}, artifact, "é" * 5000, large):
        queue.add(value)
        job = queue.claim()
        job.finish(value)
        for back in (job.payload, queue.get(job).result):
            assert (back, type(back)) == (value, type(value))
    assert len(ws.list("_agents/outputs/jobs")) == 4
    assert ws.query(overview.as_data(records_of(ws), job)["payload"], jq="length").text.strip() == "900"
    queue.add({"in": reference})
    back = queue.claim().payload["in"]
    assert (type(back), back.ref, back.value) == (Reference, reference.ref, {"rows": [1, 2]})


def test_bad_input_is_refused_and_stores_nothing(ws):
    queue = ws.queue("q")
    loop = []
    loop.append(loop)
    for payload in (b"x", {1}, (1,), math.nan, [math.inf], {1: 2}, object(), "\ud800", loop, 10**5000):
        with pytest.raises(InvalidInput, match="payload"):
            queue.add(payload)
    for options in ({"key": ""}, {"key": 1}, {"to": ""}, {"priority": 0.5}, {"priority": 2**40}, {"attempts": 0}):
        with pytest.raises(InvalidInput):
            queue.add("x", **options)
    for unknown in ("job_000000000000", "home"):
        with pytest.raises(NotFound, match=unknown):
            queue.add("x" * 20_000, after=[unknown])
    for call in (lambda: ws.queue(" "), lambda: queue.jobs(status="new"), lambda: queue.claim(ttl=0)):
        with pytest.raises(InvalidInput):
            call()
    assert (ws._access.last_seq(), ws.gc(grace=0).waste) == (0, 0)
    with pytest.raises(InvalidInput, match="claim"):
        queue.add("x").finish()
    with pytest.raises(InvalidInput, match="result"), queue.claim() as job:
        job.finish({1})
    assert job.status == "ready"


def test_each_scope_and_user_has_queues_of_their_own(ws, root):
    sides = [(ws, None), (ws, "ann"), (ws, "Ann"), (ws.scoped("acme"), None), (ws.scoped("acme"), "ann")]
    added = []
    for number, (handle, user) in enumerate(sides):
        with handle.acting(user_id=user):
            for foreign in added:
                with pytest.raises(NotFound):
                    handle.queue("q").add("x", after=foreign)
            added.append(handle.queue("q").add(f"zq9u{number}" if number == 1 else number, key="same"))
    assert [(one.name, one.user_id) for one in overview.queues(records_of(ws))] == [
        ("q", None),
        ("q", "Ann"),
        ("q", "ann"),
    ]
    with pytest.raises(NotFound):
        ws.scoped("acme").queue("q").add(ws.put("outside", "x"))
    with pytest.raises(Denied):
        ws.scoped("acme", read_only=True).queue("q").claim()
    for (handle, user), expected in zip(sides, added, strict=True):
        with handle.acting(user_id=user):
            job = handle.queue("q").claim()
            assert (job, handle.queue("q").claim(), handle.queue("q").jobs()) == (expected, None, [expected])
            assert len(overview.queues(records_of(handle))) == 1 or user is None
        job.fail("outside the block, it is still that user's", retry=False)
    assert overview.retry(records_of(ws), added[1].id, "ann").status == "ready"
    ws.erase(user_id="ann")
    assert traces("zq9u", root, ws) == []


def test_gc_clears_old_finished_jobs_and_spares_what_others_need(ws, clock):
    queue = ws.queue("q")
    old, needed = queue.add("old" * 2000, key="old"), queue.add("needed")
    blocker = queue.add("b" * 5000, to="nobody")
    waiting = queue.add({"in": ws.offload("tool", "input")}, after=[needed, blocker])
    queue.claim().finish()
    queue.claim().finish("r" * 5000)
    clock.now += 100
    recent = queue.add("recent")
    drain(queue)
    assert ws.gc(keep=1).pruned == 0
    ws.gc(records_older_than=50)
    assert queue.jobs() == [needed, blocker, waiting, recent]
    assert (queue.get(needed).result, queue.get(blocker).payload) == ("r" * 5000, "b" * 5000)
    assert queue.get(waiting).payload["in"].value == "input"
    assert len(ws.list("_agents/outputs/jobs")) == 2
    assert queue.add("again", key="old") != old
    assert ws.verify().ok


@both
def test_an_erasure_waits_for_a_running_job_and_names_it(ws, other):
    with ws.acting(user_id="ann"):
        ws.queue("q").add("x")
        job = ws.queue("q").claim()
    with pytest.raises(Locked, match=f"writer is working on {job.id}"):
        other.erase(user_id="ann")


@pytest.mark.direct
def test_a_worker_that_erases_its_own_job_is_told_and_leaves_no_lease(ws):
    with ws.acting(user_id="ann"):
        ws.queue("q").add("forget me")
        with pytest.raises(LeaseLost, match="was erased"), ws.queue("q").claim():
            ws.erase(user_id="ann")
        assert ws.queue("q").jobs() == []
    assert ws._access.store.read(lambda catalog: catalog.locks.all()) == []


def test_rivals_take_each_job_once(ws, other):
    def add(handle):
        return [handle.queue("q").add(number, key=str(number)).id for number in range(8)]

    with ThreadPoolExecutor(6) as pool:
        first, second = pool.map(add, (ws, other))
        taken = pool.map(lambda handle: drain(handle.queue("q")), [ws, other] * 3)
        assert (first, sorted(number for some in taken for number in some)) == (second, list(range(8)))


def test_an_idle_claimer_wakes_for_a_new_job_and_writes_nothing_meanwhile(ws, other):
    assert ws.queue("q").claim(timeout=0.05) is None
    assert ws._access.last_seq() == 0
    threading.Timer(0.05, other.queue("q").add, ["x"]).start()
    assert ws.queue("q").claim(timeout=None).payload == "x"


def test_no_call_does_more_work_in_a_longer_queue(connect):
    def steps(length):
        """SQLite's own count of its steps, which needs no timing."""
        handle = connect(durable=False).scoped(str(length))
        queue = handle.queue("q")
        for number in range(length):
            first = queue.add(number, key=str(number), to=None if number % 2 else "nobody", priority=1 - number % 2)
            if number % 4 == 1:
                queue.claim().finish()
        queue.add("follower", after=first)
        counted = []
        handle._access.store.database.run(lambda db: db.set_progress_handler(lambda: counted.append(1), 10))
        queue.add("new", key="new", after=first)
        queue.claim().finish()
        queue.jobs(limit=3), queue.jobs(status="failed"), queue.wait(timeout=0), queue.get(first)
        overview.addressed_to(records_of(handle), "other")
        return len(counted)

    assert steps(400) < 1.1 * steps(20)


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_forked_child_that_closes_the_workspace_leaves_its_parents_claim(ws, spawn, finish):
    ws.queue("q").add("x")
    code = """
        with ws.queue("q").claim() as job:
            if os.fork() == 0:
                ws.close()
                os._exit(0)
            os.wait()
        print(job.status, job.attempt)
    """
    assert finish(spawn(code)) == ["done 1\n"]


def test_the_example_survives_its_dead_worker(tmp_path):
    printed = run(sys.executable, PROJECT / "examples/supervisor.py", cwd=tmp_path)
    assert re.search(r"dies in chapter 3\n.*chapter  3:  3,000 words, by worker-\d, attempt 2\n", printed, re.DOTALL)
    assert printed.endswith("Outputs: 12, of which repeated: 0\n")


@pytest.mark.direct
def test_jobs_work_in_format_1_and_go_on_after_the_upgrade(connect, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(config, "FORMAT", 1)
        connect().close()
    ws = connect()
    queue = ws.queue("q")
    queue.add(2, after=queue.add(1))
    for format in (1, 2):
        assert ws._access.store.format() == format
        with queue.claim() as job, ws.transaction() as tx:
            tx.append("out", str(job.payload))
            tx.finish(job)
            if format == 2:
                ws.gc(keep=1)
        ws.upgrade()
    assert ws.get("out") == b"12" and queue.wait(timeout=0) and ws.verify().ok
