"""Where jobs are stored, and the tags by which they are found without passing over others.

    JOBS/USER/QUEUE/RANK-NUMBER-ID    a job. Paths sort in the order of claims: by priority, and then by age
    JOBS/USER/unsettled/ID            this job's status has not reached all its followers yet

USER and QUEUE are hashes. A job's *followers* are the jobs that were added with it in `after`.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable

from workspace.store.job_model import JOBS, PRIORITY, JobState
from workspace.store.model import Artifact

UNSETTLED = "unsettled"

_AFTER = "after:"


def user_folder(user: str | None) -> str:
    return f"{JOBS}/{_digest(user or '')}"


def queue_folder(user: str | None, queue: str | None) -> str:
    """With no queue, the folder of all the user's queues."""
    return user_folder(user) if queue is None else f"{user_folder(user)}/{_digest(queue)}"


def unsettled_folder(user: str | None) -> str:
    return f"{user_folder(user)}/{UNSETTLED}"


def rank_prefix(user: str | None, queue: str, priority: int) -> str:
    """What the paths of a queue's jobs of one priority begin with."""
    return f"{queue_folder(user, queue)}/{PRIORITY - priority:010}-"


def next_path(prefix: str, last: str | None, job_id: str) -> str:
    """The path for a job that follows the one at `last`. Counting on from there needs no clock."""
    number = int(last.removeprefix(prefix).partition("-")[0]) + 1 if last else 1
    return f"{prefix}{number:010}-{job_id}"


def tags_of(state: JobState, prerequisites: Iterable[str]) -> tuple[str, ...]:
    tags = [state.id, state.status]
    if state.status == "ready":
        tags.append(ready_tag(state.to))
    if state.key is not None:
        tags.append(key_tag(state.key))
    return (*tags, *map(follower_tag, prerequisites))


def ready_tag(to: str | None) -> str:
    return f"for:{to or ''}"


def key_tag(key: str) -> str:
    return f"key:{key}"


def follower_tag(prerequisite: str) -> str:
    return _AFTER + prerequisite


def prerequisites_of(record: Artifact) -> list[str]:
    """Those that were not done when the job was added. It has them only while it waits, or has failed through one."""
    return [tag.removeprefix(_AFTER) for tag in record.tags if tag.startswith(_AFTER)]


@functools.lru_cache(maxsize=256)
def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:24]
