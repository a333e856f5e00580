"""A queue of jobs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable
from typing import Any

from workspace.agents.jobs import values
from workspace.agents.jobs.claim import Claim, settle
from workspace.agents.jobs.job import Job
from workspace.agents.records import Records
from workspace.errors import Conflict, Denied, InvalidInput, NotFound
from workspace.operations.pacing import until_found
from workspace.store import checks, limits, paths
from workspace.store.commits import Commit
from workspace.store.ids import ALPHABET, new_lease_id, token
from workspace.store.job_model import (
    PRIORITY,
    STATUSES,
    UNFINISHED,
    AddJob,
    ClaimJob,
    JobQuery,
    JobState,
    RetryJob,
    StoredJob,
)

_ID_DIGITS = 12
_ID = re.compile(f"job_[{ALPHABET}]{{{_ID_DIGITS}}}")
_KEY_CHARS = 2000  # room for a URL
_ALL = 2**62


class Queue:
    """Jobs that any number of workers, in any process or on any host, take one each. `ws.queue(name)` returns it.

    Each scope and each user has their own queue of a name. A call acts for whoever is acting when it is made.

    Attributes:
        name: The queue's name.

    Example:
        pages = ws.queue("pages")
        pages.add({"url": "https://example.org"}, key="home")
        while job := pages.claim(timeout=5):
            with job:
                job.finish(crawl(job.payload))
    """

    name: str

    def __init__(self, records: Records, name: object) -> None:
        self._records = records
        self.name = checks.name(name, "queue's name")

    def __repr__(self) -> str:
        return f"Queue({self.name!r})"

    def add(
        self,
        payload: Any,
        *,
        key: str | None = None,
        after: Job | str | Iterable[Job | str] | None = None,
        to: str | None = None,
        priority: int = 0,
        attempts: int = 3,
    ) -> Job:
        """Add a job.

        Args:
            payload: What the worker needs: JSON data, which may hold references and artifacts. One of over 4,000
                characters is stored as an output, which the job refers to.
            key: If the queue has a job with this key, whatever its status, that one is returned and nothing is added.
            after: The jobs, or their ids, that must be done first. They may be in other queues. If one fails, so does
                this job.
            to: The only agent that may claim it.
            priority: Jobs with a higher one are claimed first.
            attempts: How often it may be claimed before it fails.

        Returns:
            The job.

        Raises:
            InvalidInput: JSON cannot carry the payload exactly, or an argument is malformed.
            NotFound: A prerequisite, or a reference in the payload, is not of this scope and user.
            LeaseLost: The call is inside the block of a claim or a lock that has been lost.
        """
        return add(self._records, self.name, payload, key=key, after=after, to=to, priority=priority, attempts=attempts)

    def claim(self, *, timeout: float | None = 0, ttl: float = 60) -> Job | None:
        """Take the most urgent, and then the oldest, ready job that is for anybody or for this agent.

        If this process dies, the job is ready again at once on this host, and after `ttl` elsewhere.

        Args:
            timeout: Seconds to wait for one. 0 looks once, and `None` waits for ever.
            ttl: Seconds after which others may take the job over. Inside `with job:` the claim is renewed.

        Returns:
            The job, which is now running, or `None` if there was none in time.
        """
        return claim(self._records, self.name, timeout, ttl)

    def get(self, job: Job | str) -> Job:
        """Look up how a job stands now, such as for the result of a prerequisite.

        Args:
            job: The job, or its id. It may be in another queue.

        Returns:
            A new object for it, which holds no claim.

        Raises:
            NotFound: This scope and user have no such job, or `gc` has cleared it.
        """
        return find(self._records, job)

    def jobs(self, *, status: str | None = None, limit: int | None = 100) -> list[Job]:
        """List the jobs, in the order in which they are claimed.

        Args:
            status: Only those that are `waiting`, `ready`, `running`, `done` or `failed`.
            limit: The most to return, or `None` for all.

        Returns:
            The jobs, which hold no claim.
        """
        if status is not None and status not in STATUSES:
            raise InvalidInput(f"A job has no status {paths.shown(status)}.", f"choose from {', '.join(STATUSES)}.")
        most = _ALL // 2 if limit is None else checks.whole(limit, "limit")
        return matching(self._records, JobQuery(self.name, STATUSES if status is None else (status,), most))

    def retry(self, job: Job | str) -> Job:
        """Give a failed job all its attempts again. The jobs that failed because of it wait for it again.

        Args:
            job: The job, or its id.

        Returns:
            The job as it stands now.

        Raises:
            NotFound: This scope and user have no such job.
            Conflict: It has not failed, or one of its prerequisites has. Retry that one.
        """
        return retry(self._records, job)

    def wait(self, *, timeout: float | None = None) -> bool:
        """Wait until every job of the queue is done or has failed.

        Args:
            timeout: Seconds to wait, or `None` for ever.

        Returns:
            True if that is so, as it is of an empty queue, and false if the time ran out.
        """
        polling = self._records.access.polling
        return bool(until_found(lambda: self._is_finished() or None, polling, checks.timeout(timeout)))

    def _is_finished(self) -> bool:
        with contextlib.suppress(Denied):  # one who may only read waits for others to do this
            settle(self._records)
        return not self._records.access.jobs(JobQuery(self.name, UNFINISHED))


def add(
    records: Records,
    queue: str,
    payload: object,
    *,
    key: object,
    after: object,
    to: object,
    priority: object,
    attempts: object,
    lease: object = None,
) -> Job:
    """A command presents its `lease` here, since it is in no block."""
    state = JobState(
        id=f"job_{token(_ID_DIGITS)}",
        queue=queue,
        key=None if key is None else _key(key),
        to=None if to is None else checks.name(to, "agent in `to`"),
        attempts=checks.whole(attempts, "attempts", 1),
    )
    urgency = checks.whole(priority, "priority", -PRIORITY, PRIORITY)
    named = () if after is None else checks.several(after, "prerequisites", limits.CHANGES)
    prerequisites = tuple(dict.fromkeys(map(job_id, named)))
    actor = records.access.acting.writer(lease)
    packed = values.pack(records, payload, "payload")
    change = AddJob(state, packed.value, urgency, prerequisites)
    try:
        record = records.access.commit(Commit(actor, packed.outputs, jobs=[change]))[-1]
    except Conflict as same_key:
        return find(records, StoredJob.of(same_key.current).state.id)
    return Job(records.acting_as(records.actor()), StoredJob.of(record))


def claim(
    records: Records, queue: str, timeout: object, ttl: object, *, detached: bool = False, take_over: bool = False
) -> Job | None:
    """A `detached` claim is tied to no process, like a lease from `acquire`. `take_over` prefers the agent's own."""
    access = records.access
    patience = checks.timeout(timeout)
    milliseconds = checks.ttl(ttl)
    change = ClaimJob(queue, new_lease_id(), milliseconds, None if detached else access.sign_of_life(), take_over)
    commit = Commit(records.actor(), [], jobs=[change])

    def try_to_claim() -> StoredJob | None:
        nonlocal commit
        while True:
            touched = access.commit(commit)
            commit = commit._replace(is_poll=True)
            if not touched:
                return None
            if "running" in touched[0].tags:  # or else the commit has settled something, which may have readied a job
                return StoredJob.of(touched[0])

    stored = until_found(try_to_claim, access.polling, patience)
    if stored is None:
        return None
    held = Claim(records, change.lease, milliseconds)
    if not detached:
        held.tie_to_handle()
    return Job(held.records, stored, held)


def matching(records: Records, query: JobQuery) -> list[Job]:
    fixed = records.acting_as(records.actor())
    return [Job(fixed, stored) for stored in fixed.access.jobs(query)]


def find(records: Records, job: object) -> Job:
    """A job of the acting user, in any queue."""
    wanted = job_id(job)
    for found in matching(records, JobQuery(id=wanted)):
        return found
    raise NotFound(f"There is no job {wanted}.", "list the jobs of this scope and user.")


def retry(records: Records, job: object) -> Job:
    """Retry a failed job of the acting user, in any queue."""
    commit = Commit(records.access.acting.writer(), [], jobs=[RetryJob(job_id(job))])
    record, *notes = records.access.commit(commit)
    if notes:
        settle(records)
    return Job(records.acting_as(records.actor()), StoredJob.of(record))


def job_id(job: object) -> str:
    if isinstance(job, Job):
        return job.id
    text = checks.text(job, "id of a job").strip()
    if not _ID.fullmatch(text):
        raise NotFound(f"There is no job {paths.shown(text)}.", "pass a job or its id, which begins with `job_`.")
    return text


def _key(key: object) -> str:
    text = checks.text(key, "key", _KEY_CHARS)
    if not text:
        raise InvalidInput("The key is empty.", "pass what makes the job unique, or leave it out.")
    return text
