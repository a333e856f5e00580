"""What may be asked about jobs and done to them, as data. `store/jobs` answers and applies it."""

from __future__ import annotations

from typing import NamedTuple

from workspace.store import paths
from workspace.store.model import Artifact

JOBS = f"{paths.RECORDS}/{paths.REPLAY}/jobs"
"""Jobs are among the records that are kept exactly, and have no plain copy and no place in the index."""

STATUSES = ("waiting", "ready", "running", "done", "failed")
UNFINISHED = ("waiting", "ready", "running")

PRIORITY = 1_000_000_000
"""How far a priority may be from 0. Paths are made with it, so it cannot change."""

COUNTED = 100_000
"""Counting the jobs of one status stops here, so that no call's work grows with a queue without bound."""


class Value(NamedTuple):
    """A payload or a result as it is stored in a job's record."""

    data: bytes = b""
    parents: tuple[str, ...] = ()
    """The references that it names, which `gc` spares for as long as it keeps the job."""


class JobState(NamedTuple):
    """Where a job stands, which is the metadata of its record's latest version."""

    id: str
    queue: str
    key: str | None
    to: str | None
    attempts: int
    status: str = "ready"
    attempt: int = 0
    agent: str | None = None
    error: str | None = None


class StoredJob(NamedTuple):
    """A job with its record. The first version of that holds the payload, and the last of a done job the result."""

    state: JobState
    record: Artifact

    @classmethod
    def of(cls, record: Artifact) -> StoredJob:
        fields = record.metadata["job"]
        return cls(JobState._make(fields.get(name) for name in JobState._fields), record)


class AddJob(NamedTuple):
    """Raises `Conflict`, with that job's record as `current`, if the queue has a job with this key."""

    state: JobState
    payload: Value
    priority: int
    after: tuple[str, ...]


class ClaimJob(NamedTuple):
    """Take the first job that the actor may have. If there is none, this does what `SettleJobs` does."""

    queue: str
    lease: str
    ttl: int
    """In milliseconds."""
    process: str | None
    take_over: bool = False
    """Prefer a job that this agent has claimed outside any process, and end that claim."""


class EndJob(NamedTuple):
    """End the claim that has this lease, which the actor must present."""

    lease: str
    outcome: str
    """`done`, `failed`, `retry` if attempts are left, or `unused` if the attempt is not to count."""
    result: Value = Value()
    error: str | None = None


class RetryJob(NamedTuple):
    id: str


class SettleJobs(NamedTuple):
    """Do what has been left: fail the abandoned last attempts, and pass an end on to more of its followers."""


JobChange = AddJob | ClaimJob | EndJob | RetryJob | SettleJobs
"""Each returns its job's record, if there is one. Further artifacts say that `SettleJobs` may have more to do."""


class JobQuery(NamedTuple):
    """Some jobs of the acting user, in the order in which they are claimed."""

    queue: str | None = None
    """`None` is for all the user's queues."""
    statuses: tuple[str, ...] = STATUSES
    limit: int = 1
    id: str | None = None
    to: str | None = None
    """Only the jobs that are addressed to this agent and are ready, whatever `statuses` says."""


class QueueCounts(NamedTuple):
    """A queue, and how many jobs it has of each status. A count of `COUNTED` or more means at least so many."""

    name: str
    user_id: str | None
    counts: dict[str, int]


def job_id_at(path: str) -> str | None:
    """The id of the job whose record is at this path, if one is."""
    name = path.rpartition("/")[2]
    return name.rpartition("-")[2] if f"{JOBS}/" in path and "-job_" in name else None
