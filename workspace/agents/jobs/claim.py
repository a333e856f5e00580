"""A worker's hold on a job, from the claim to the commit that ends it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace

from workspace.agents.jobs import values
from workspace.agents.records import Records
from workspace.errors import InvalidInput, LeaseLost, WorkspaceError
from workspace.operations.transaction import JobEnding
from workspace.store import checks
from workspace.store.acting import HeldLease
from workspace.store.commits import Commit
from workspace.store.job_model import EndJob, SettleJobs, StoredJob
from workspace.store.model import Artifact

_ERROR_CHARS = 2000


class Claim:
    """Owns a claim's lease: its renewal, its presentation in a block, and its end. It stays its claimer's.

    Made from a lease's id alone, it can end a claim that another process took.
    """

    def __init__(self, records: Records, lease: str, ttl: int = 0) -> None:
        self._access = records.access
        self._actor = replace(records.actor(), leases=(lease,))
        self.records = records.acting_as(records.actor())
        self._ttl = ttl
        self._pid = os.getpid()
        self._held: HeldLease | None = None
        self.lease = lease
        self.has_ended = False
        self.on_end: Callable[[StoredJob], None] = lambda job: None
        """Told how the job stands after this claim has ended it."""

    def tie_to_handle(self) -> None:
        """Have closing the workspace end this attempt, since others would otherwise wait for it to expire."""
        self._access.keep_block(self.lease, 0, self)

    def enter(self) -> None:
        """Renew the lease from now on, and present it with the writes of this context."""
        if self._held or self.has_ended:
            raise InvalidInput("This claim has had its block, or has ended.", "claim a job for each `with`.")
        self._held = HeldLease(self.lease)
        self._access.acting.hold(self._held)
        self._access.keep_block(self.lease, self._ttl, self)

    def finish(self, result: object) -> StoredJob:
        ending = self.finishing(self._access.location, result)
        return self._commit(Commit(self._actor, ending.outputs, jobs=[ending.change]))

    def finishing(self, location: str, result: object) -> JobEnding:
        """What a commit to the scope at `location` must hold to finish the job."""
        if location != self._access.location:
            raise InvalidInput("The job is of another workspace or scope.", "use a transaction of the job's own.")
        packed = values.pack(self.records, result, "result")
        return JobEnding(EndJob(self.lease, "done", packed.value), packed.outputs, self._ended)

    def fail(self, error: object, *, retry: bool) -> StoredJob:
        if isinstance(error, str):
            error = error.encode(errors="backslashreplace").decode()
        text = self.records.redactor().text(checks.text(error, "error"))
        change = EndJob(self.lease, "retry" if retry else "failed", error=_shortened(text))
        return self._commit(Commit(self._actor, [], jobs=[change]))

    def give_back(self) -> None:
        """Make the job ready again without counting this attempt, for a worker that never began it."""
        self._commit(Commit(self._actor, [], jobs=[EndJob(self.lease, "unused")]))

    def close(self) -> None:
        if self._pid == os.getpid():  # a forked child holds nothing
            self.fail(f"{self._actor.agent} closed the workspace before the job was finished.", retry=True)

    def end(self, *, released: bool) -> None:
        self.has_ended = True
        if self._held:
            self._held.active = False
        self._access.end_block(self.lease, None, released=released)

    def _commit(self, commit: Commit) -> StoredJob:
        try:
            record, *notes = self.records.access.commit(commit)[len(commit.changes) :]
        except LeaseLost:
            with contextlib.suppress(WorkspaceError):  # the lease of a job that was erased still stands
                self.records.access.release(self.lease)
            raise
        self._ended(record, bool(notes))
        return StoredJob.of(record)

    def _ended(self, record: Artifact, is_unsettled: bool) -> None:
        self.end(released=True)
        self.on_end(StoredJob.of(record))
        if is_unsettled:
            with contextlib.suppress(WorkspaceError):  # the end stands, and the next claim or wait does the rest
                settle(self.records)


def settle(records: Records) -> None:
    """Fail the acting user's abandoned last attempts, and pass every end on to all its followers."""
    while records.access.commit(Commit(records.actor(), [], jobs=[SettleJobs()], is_poll=True)):
        pass


def _shortened(text: str) -> str:
    """An error's start says what failed, and its end often says why."""
    if len(text) <= _ERROR_CHARS:
        return text
    gap = "\n[cut]\n"
    start = _ERROR_CHARS // 4
    return text[:start] + gap + text[start + len(gap) - _ERROR_CHARS :]
