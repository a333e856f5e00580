import json
import math
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest
from workspace.cli import jobs_worker

from workspace import Unavailable
from workspace.agents.jobs.queue import Queue
from workspace.agents.jobs.values import typed_value

SQUARE = """
import os, sys
text = sys.stdin.read()
if text == "bad":
    sys.exit("cannot square " + text)
print(int(text) ** 2 if text.isdigit() else text.upper())
"""


def test_a_command_is_a_worker(cli, ws):
    large = ws.put("large.txt", "x" * 100_000)
    ids = cli(
        "jobs", "add", "q", "--lines", "--attempts", 2, input=f"\ufeff3\r\n\r\nbad\r\nworkspace://{large.path}\r\n"
    ).stdout
    queue = ws.queue("q")
    queue.add({"a": "é"}, after=ids.split()[0])
    queue.add("for another", to="nobody")
    worked = cli("jobs", "work", "q", "--", sys.executable, "-X", "utf8", "-c", SQUARE)
    assert worked.stderr.count("cannot square bad") == 2 and len(worked.stdout.splitlines()) == 5
    assert "No job is ready for" in worked.stderr and "q has 1 ready, 3 done, 1 failed." in worked.stderr
    squared, bad, shouted, follower, theirs = queue.jobs()
    assert (squared.payload, squared.result, follower.result, theirs.status) == (3, 9, {"A": "É"}, "ready")
    assert bad.error.endswith("exited with 1. cannot square bad") and ws.get(shouted.result).strip() == b"X" * 100_000
    assert "1 ready, 3 done, 1 failed" in cli("jobs", "wait", "q", "--timeout", 0, code=1).stderr
    assert "bad -> " in cli("jobs", "list", "q", "--status", "failed").stdout
    cli("jobs", "retry", bad.id)
    cli("jobs", "work", "q", "--", "no-such-command", code=127)
    assert (queue.get(bad).status, queue.get(bad).attempt) == ("ready", 0)
    (counts,) = json.loads(cli("jobs", "list", "--json").stdout)
    assert (counts["name"], counts["ready"], counts["done"]) == ("q", 2, 3)


def test_a_queues_failed_jobs_are_retried_together(cli, ws):
    queue = ws.queue("q")
    _, first, second = (queue.add(number) for number in range(3))
    queue.add("follower", after=first)
    queue.claim().finish()
    for _ in (first, second):
        queue.claim().fail("the site is down", retry=False)
    assert "These have some: q." in cli("jobs", "retry", "Q", code=3).stderr
    assert [job["id"] for job in json.loads(cli("jobs", "retry", "q", "--json").stdout)] == [first.id, second.id]
    assert [job.status for job in queue.jobs()] == ["done", "ready", "ready", "waiting"]


def test_a_worker_that_stays_waits_out_an_outage(ws, monkeypatch, capsys):
    added, claim = ws.queue("q").add("7"), Queue.claim
    troubles = [SystemExit(), None, Unavailable("No network."), Unavailable("No network.")]

    def unreliable(queue, **options):
        if trouble := troubles.pop():
            raise trouble
        return claim(queue, **options)

    monkeypatch.setattr(Queue, "claim", unreliable)
    monkeypatch.setattr(jobs_worker, "_OUTAGE_SECONDS", 0)
    session = SimpleNamespace(ws=ws, json=False, environment=lambda: dict(os.environ))
    worker = jobs_worker.Worker(session, "q", [sys.executable, "-c", SQUARE], 60)
    with pytest.raises(Unavailable):
        worker.run(follow=False, patience=math.inf)
    with pytest.raises(SystemExit):
        worker.run(follow=True, patience=math.inf)
    assert (ws.queue("q").get(added).result, capsys.readouterr().err.count("No network.")) == (49, 1)


def test_a_result_outlasts_an_outage_that_began_while_the_command_ran(ws, monkeypatch):
    added, commit = ws.queue("q").add("7", attempts=1), type(ws._access).commit
    claims = [ws.queue("q").claim()]
    troubles = [Unavailable("No network.")] * 2

    def unreliable(*arguments):
        if troubles:
            raise troubles.pop()
        return commit(*arguments)

    monkeypatch.setattr(type(ws._access), "commit", unreliable)
    monkeypatch.setattr(Queue, "claim", lambda *_, **options: claims.pop() if claims else sys.exit())
    monkeypatch.setattr(jobs_worker, "_OUTAGE_SECONDS", 0)
    session = SimpleNamespace(ws=ws, json=False, environment=lambda: dict(os.environ))
    with pytest.raises(SystemExit):
        jobs_worker.Worker(session, "q", [sys.executable, "-c", SQUARE], 60).run(follow=True, patience=math.inf)
    assert (ws.queue("q").get(added).result, troubles) == (49, [])


def test_a_script_claims_and_ends_jobs(cli, ws):
    added = ws.queue("q").add({"n": 1})
    job, lease, payload = cli("jobs", "claim", "q").stdout.split()
    assert (job, payload) == (added.id, '{"n":1}')
    cli("jobs", "claim", "q", code=1)
    cli("jobs", "finish", job, "--lease", ws.acquire("a").id, code=2)
    assert "another attempt" in cli("jobs", "fail", job, "timed out", "--lease", lease).stdout
    cli("jobs", "add", "q", "from a late worker", "--lease", lease, code=6)
    claimed = json.loads(cli("jobs", "claim", "q", "--agent", "named", "--json").stdout)
    assert (claimed["attempt"], claimed["error"]) == (2, "timed out")
    cli("jobs", "finish", job, "007", "--agent", "named")
    assert [job.result for job in ws.queue("q").jobs()] == ["007"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_worker_that_is_told_to_stop_gives_its_job_back(root, ws):
    added = ws.queue("q").add("x", attempts=1)
    script = """
import os, time, workspace
ws = workspace.Workspace(os.environ["WORKSPACE_URL"])
ws.put("id", os.environ["WORKSPACE_JOB"], lease=os.environ["WORKSPACE_LEASE"])
time.sleep(900)
"""
    command = [
        sys.executable,
        "-m",
        "workspace",
        "-w",
        root,
        "jobs",
        "work",
        "q",
        "-f",
        "--",
        sys.executable,
        "-c",
        script,
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as worker:
        try:
            assert ws.get(ws.wait("id", timeout=120)).decode() == added.id
        finally:
            worker.send_signal(signal.SIGTERM)
    assert (worker.returncode, ws.queue("q").claim().attempt) == (143, 1)


def test_a_lock_is_taken_over_and_a_folder_is_waited_for(cli, ws):
    old = ws.acquire("out/")
    new = cli("lock", "out/", "--take-over", "--agent", "writer", "--timeout", 0).stdout.strip()
    first, second = ws.put("out/b", "1", lease=new), ws.put("out/a", "2", lease=new)
    assert new != old.id and cli("wait", "out/", "--after-seq", first.seq).stdout.strip() == second.ref


def test_typed_text_is_data_only_where_nothing_is_lost():
    texts = ["007", "1.10", "null", '"quoted"', "[NaN]", '["\\ud800"]', "a=b", "{broken", ""]
    assert list(map(typed_value, texts)) == texts
    assert list(map(typed_value, ["3", "true", ' {"a": [1]} '])) == [3, True, {"a": [1]}]


def test_finding_no_job_says_whose_they_are(ws, cli):
    with ws.acting(user_id="ann"):
        ws.queue("hers").add(1)
    ws.queue("q").add(1, to="reviewer")
    assert "ann" in cli("jobs", "wait", "hers").stderr
    claiming = cli("jobs", "claim", "q", "--agent", "coder", code=1)
    assert "are for reviewer" in claiming.stdout + claiming.stderr
