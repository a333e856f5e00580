"""Random histories of a queue, by two agents, against a model of a list."""

import itertools
from dataclasses import dataclass

import pytest
from effort import LONG
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from workspace import Conflict, LeaseLost
from workspace.agents.jobs import overview
from workspace.api import records_of
from workspace.store.jobs import rules

TTL = 1000
sides, some = st.integers(0, 1), st.integers(0, 5)


@dataclass(eq=False)
class Modelled:
    id: str
    key: str | None
    to: str | None
    priority: int
    attempts: int
    after: list
    attempt: int = 0
    end: str | None = None
    """Its own. Whether it waits, or has failed through a prerequisite, is worked out each time."""
    lease: str | None = None
    expires: float = 0
    result: object = None


class Machine(RuleBasedStateMachine):
    roots = clock = monkeypatch = None
    folders = itertools.count()

    def __init__(self):
        super().__init__()
        folder = f"run{next(self.folders)}"
        self.handles = [root.scoped(folder) for root in self.roots]
        self.queues = [handle.queue("q") for handle in self.handles]
        self.jobs, self.claims, self.outputs = [], [], {}

    def teardown(self):
        for handle in self.handles:
            handle.close()

    def is_abandoned(self, job):
        return job.lease is not None and job.expires <= self.clock.now

    def status(self, job):
        earlier = {other.end or self.status_by_prerequisites(other) for other in job.after}
        if self.is_abandoned(job):
            return "ready" if job.attempt < job.attempts else "failed"
        if job.end or job.lease:
            return job.end or "running"
        return "failed" if "failed" in earlier else "waiting" if earlier - {"done"} else "ready"

    def status_by_prerequisites(self, job):
        """For its followers, an abandoned last attempt has failed only once somebody has stored that."""
        return "running" if job.lease else self.status(job)

    def settled(self):
        for job in self.jobs:
            if self.is_abandoned(job) and job.attempt == job.attempts:
                job.end, job.lease = "failed", None

    def in_order(self):
        return sorted(self.jobs, key=lambda job: -job.priority)

    @rule(batch=st.sampled_from([1, 2, 1000]))
    def limit_commits(self, batch):
        self.monkeypatch.setattr(rules, "FOLLOWERS_A_COMMIT", batch)

    @rule(
        side=sides,
        key=st.sampled_from([None, None, "a", "b"]),
        to=st.sampled_from([None, None, None, "writer", "other"]),
        priority=st.sampled_from([0, 0, 1]),
        attempts=st.integers(1, 2),
        after=st.lists(some, max_size=3),
    )
    def add(self, side, key, to, priority, attempts, after):
        earlier = [self.jobs[-1 - index % len(self.jobs)] for index in after if self.jobs]
        options = {"key": key, "to": to, "priority": priority, "attempts": attempts}
        added = self.queues[side].add("x", after=[job.id for job in earlier], **options)
        same = [job.id for job in self.jobs if key and job.key == key]
        assert [job.id for job in self.jobs if job.id == added.id] == same
        if not same:
            self.jobs.append(Modelled(added.id, after=earlier, **options))

    @precondition(lambda self: self.jobs)
    @rule(side=sides)
    def claim(self, side):
        self.settled()
        takers = (None, self.handles[side].agent)
        expected = next((job for job in self.in_order() if self.status(job) == "ready" and job.to in takers), None)
        claimed = self.queues[side].claim(ttl=TTL)
        assert (claimed and claimed.id) == (expected and expected.id)
        if expected:
            expected.attempt, expected.lease, expected.expires = (
                expected.attempt + 1,
                claimed.lease,
                self.clock.now + TTL,
            )
            self.claims.append((expected, claimed, side))
        self.queues[side].wait(timeout=0)  # which passes on what a claim's one commit had no room for

    @precondition(lambda self: self.claims)
    @rule(index=some, how=st.sampled_from(["finish", "transaction", "retry", "give up"]))
    def end(self, index, how):
        job, claimed, side = self.claims[-1 - index % len(self.claims)]

        def call():
            if how == "transaction":
                with self.handles[side].transaction() as tx:
                    tx.put(job.id, claimed.lease)
                    tx.finish(claimed, claimed.lease)
            elif how == "finish":
                claimed.finish(claimed.lease)
            else:
                claimed.fail("no", retry=how == "retry")

        if job.lease != claimed.lease:
            with pytest.raises(LeaseLost):
                call()
            return
        call()
        job.lease = None
        if how in ("finish", "transaction"):
            job.end, job.result = "done", claimed.lease
        elif how == "give up" or job.attempt == job.attempts:
            job.end = "failed"
        if how == "transaction":
            self.outputs[job.id] = 1
        if job.end and rules.FOLLOWERS_A_COMMIT < 1000:  # a further commit may have settled other jobs too
            self.wait(side)

    @precondition(lambda self: self.jobs)
    @rule(side=sides, index=some)
    def retry(self, side, index):
        job = sorted(self.jobs, key=lambda job: self.status(job) != "failed")[index % len(self.jobs) // 2]
        if self.status(job) != "failed" or not job.attempt:
            with pytest.raises(Conflict):
                self.queues[side].retry(job.id)
            return
        self.queues[side].retry(job.id)
        job.end, job.lease, job.attempt = None, None, 0
        if rules.FOLLOWERS_A_COMMIT < 1000:
            self.wait(side)

    @rule(side=sides)
    def wait(self, side):
        self.settled()
        assert self.queues[side].wait(timeout=0) == all(self.status(job) in ("done", "failed") for job in self.jobs)

    @precondition(lambda self: self.claims)
    @rule(seconds=st.sampled_from([TTL / 2, TTL]))
    def time_passes(self, seconds):
        self.clock.now += seconds

    @precondition(lambda self: self.claims)
    @rule(side=sides)
    def gc(self, side):
        """Of what is old enough, which is nothing here. It must not touch the earlier versions of a job."""
        assert self.handles[side].gc(keep=1, records_older_than=10**9).pruned == 0

    @invariant()
    def agrees(self):
        expected = [(job.id, self.status(job), job.attempt, job.result) for job in self.in_order()]
        assert [(job.id, job.status, job.attempt, job.result) for job in self.queues[1].jobs()] == expected
        for queue in overview.queues(records_of(self.handles[0])):
            assert queue.counts == {name: [job[1] for job in expected].count(name) for name in queue.counts}
        assert {file.path: file.version for file in self.handles[0].list()} == self.outputs


@pytest.mark.backends(*(("disk", "s3") if LONG else ("disk",)))
def test_a_queue_agrees_with_the_model(ws, other, clock, backend, monkeypatch):
    ws._access.store.durable = other._access.store.durable = False
    Machine.roots, Machine.clock, Machine.monkeypatch = (ws, other), clock, monkeypatch
    examples = {"disk": 400, "s3": 20}[backend] if LONG else 15
    effort = settings(
        max_examples=examples, stateful_step_count=60, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
    )
    run_state_machine_as_test(Machine, settings=effort)
    assert ws.verify().ok
