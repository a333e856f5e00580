"""Under SIGKILL and SIGSTOP, every job is done after its prerequisites, and its output is there once."""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from effort import LONG


@pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
@pytest.mark.backends(*(("disk", "s3") if LONG else ("disk",)))
def test_killed_and_stopped_workers_finish_each_job_once(root, ws, backend, tmp_path):
    count = {"disk": 1000, "s3": 100}[backend] if LONG else 60
    chance, queue, jobs, earlier, totals = random.Random(0), ws.queue("sums"), [], [], []
    for number in range(count):
        earlier.append(chance.sample(range(max(0, number - 30), number), min(number, chance.randrange(4))))
        totals.append(number + sum(totals[other] for other in earlier[-1]))
        jobs.append(queue.add(number, after=[jobs[other] for other in earlier[-1]], attempts=1000))

    (notes := tmp_path / "notes").mkdir()
    command = [sys.executable, Path(__file__).with_name("job_chaos.py"), str(root), notes]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as chaos:
        try:
            while not queue.wait(timeout=1):
                assert chaos.poll() is None, [file.read_text() for file in notes.glob("*.failure")]
        finally:
            (notes / "enough").touch()
        kills, stops = map(int, chaos.stdout.read().split())
    assert [file.read_text() for file in notes.glob("*.failure")] == []

    done = queue.jobs(limit=None)
    takeovers = sum(job.attempt - 1 for job in done)
    late = len((notes / "late").read_text().split()) if (notes / "late").exists() else 0
    print(
        f"\n{backend}: {count:,} jobs, {kills} kills, {stops} stops, {takeovers} takeovers, {late} late workers refused"
    )
    assert kills >= count // 20 and takeovers >= count // 20 and (late or not LONG)
    assert [(job.status, job.result) for job in done] == [("done", total) for total in totals]
    outputs = [ws.history(f"out/{number}") for number in range(count)]
    for job, (output, *repeats), total, others in zip(done, outputs, totals, earlier, strict=True):
        assert (repeats, int(ws.get(output)), output.agent) == ([], total, job.agent)
        assert all(outputs[other][0].seq < output.seq for other in others)
    assert sorted(map(json.loads, ws.get("all.jsonl").splitlines())) == [list(pair) for pair in enumerate(totals)]
    assert ws.verify().ok
