"""The rules for jobs. They run inside a commit, so rivals for a job never have to try again."""

from __future__ import annotations

import contextlib
import hashlib
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from workspace.errors import Conflict, InvalidInput, LeaseLost, NotFound
from workspace.store import media, paths
from workspace.store.commits import Details
from workspace.store.content.model import Content
from workspace.store.draft import Draft
from workspace.store.job_model import (
    AddJob,
    ClaimJob,
    EndJob,
    JobChange,
    JobQuery,
    JobState,
    RetryJob,
    SettleJobs,
    StoredJob,
    Value,
    job_id_at,
)
from workspace.store.jobs import finding, layout
from workspace.store.model import Artifact
from workspace.store.selections import Selection
from workspace.store.writes import Writes

FOLLOWERS_A_COMMIT = 1000
"""How many followers one commit looks at. It leaves a note for the rest, so that no commit grows without bound."""

_NOTHING = Value()


class JobWrites:
    """Applies changes of jobs to a draft. Each sees those before it, and the commit's changes of files."""

    def __init__(self, draft: Draft, writes: Writes) -> None:
        self._draft = draft
        self._writes = writes
        self._user = draft.actor.user_id
        self._folder = layout.user_folder(self._user)
        self._followers_left = FOLLOWERS_A_COMMIT

    def apply(self, changes: Sequence[JobChange]) -> list[Artifact]:
        results: list[Artifact] = []
        for change in changes:
            match change:
                case AddJob():
                    results.append(self._add(change).record)
                case ClaimJob():
                    claimed = self._claim(change)
                    results += [claimed.record] if claimed else self._settle()
                case EndJob():
                    results += self._end(change)
                case RetryJob():
                    results += self._retry(change.id)
                case SettleJobs():
                    results += self._settle()
        return results

    def _add(self, change: AddJob) -> StoredJob:
        state = change.state
        if state.key is not None:
            folder = layout.queue_folder(self._user, state.queue)
            for same in finding.tagged(self._draft, folder, layout.key_tag(state.key)):
                raise Conflict(f"The queue has a job with the key {paths.shown(state.key)}.", current=same.record)
        prerequisites = [self._require(job_id).state for job_id in change.after]
        unfinished = sorted(other.id for other in prerequisites if other.status != "done")
        failed = [other.id for other in prerequisites if other.status == "failed"]
        state = _as_a_follower(state, bool(unfinished), failed[0] if failed else None)
        prefix = layout.rank_prefix(self._user, state.queue, change.priority)
        return self._write(
            layout.next_path(prefix, self._last_path(prefix), state.id), state, change.payload, unfinished, change.after
        )

    def _last_path(self, prefix: str) -> str | None:
        with contextlib.closing(self._draft.catalog.neighbouring_names(f"{prefix}~", above=False)) as names:
            last = next(names, "")
        return last if last.startswith(prefix) else None

    def _claim(self, change: ClaimJob) -> StoredJob | None:
        draft = self._draft
        folder = layout.queue_folder(self._user, change.queue)
        job = self._own_claim(folder) if change.take_over else None
        if job:
            attempt = job.state.attempt
        else:
            job = self._first_ready(folder)
            if job is None:
                return None
            attempt = job.state.attempt + 1
        # The write ends a lease that has lapsed, so a takeover and the count of its attempt are one commit.
        claimed = self._write(
            job.record.path, job.state._replace(status="running", attempt=attempt, agent=draft.actor.agent)
        )
        lock = {"op": "lock", "path": job.record.path, "lease": change.lease}
        draft.add(
            {**lock, "expires": draft.now + change.ttl, "ttl": change.ttl}, process=change.process, user_id=self._user
        )
        return claimed

    def _first_ready(self, folder: str) -> StoredJob | None:
        draft = self._draft
        takers = (None, draft.actor.agent)
        ready = [job for to in takers for job in finding.tagged(draft, folder, layout.ready_tag(to))]
        for job in finding.abandoned(draft, folder):
            if job.state.status == "failed":
                self._store_end(job)
            elif job.state.to in takers:
                ready.append(job)
        return min(ready, key=lambda job: job.record.path, default=None)

    def _own_claim(self, folder: str) -> StoredJob | None:
        for hold in finding.claims_in(self._draft, folder):
            if hold.agent == self._draft.actor.agent and hold.process is None and self._writes.head(hold.path):
                self._draft.end(hold, "forced")
                return self._at(hold.path)
        return None

    def _end(self, change: EndJob) -> list[Artifact]:
        hold = self._draft.held(change.lease)[0]
        if job_id_at(hold.path) is None or hold.user_id != self._user:
            raise InvalidInput("That lease is no claim on a job of this user.", "pass the one that came with the job.")
        if self._writes.head(hold.path) is None:  # only the claim's holder can have done that
            raise LeaseLost(f"The job {job_id_at(hold.path)} was erased.", "leave that job, and claim another.")
        job = self._at(hold.path)
        state = job.state
        if state.status != "running":
            raise InvalidInput(f"This commit ends {state.id} twice.", "finish each job once.")
        if change.outcome == "done":
            state = state._replace(status="done", error=None)
        elif change.outcome == "unused":
            state = state._replace(status="ready", attempt=state.attempt - 1)
        else:
            goes_on = change.outcome == "retry" and state.attempt < state.attempts
            state = state._replace(status="ready" if goes_on else "failed", error=change.error)
        self._draft.end(hold, "released")
        if state.status == "ready":
            return [self._write(hold.path, state).record]
        return self._store_end(job._replace(state=state), change.result)

    def _retry(self, job_id: str) -> list[Artifact]:
        job = self._require(job_id)
        (shown,) = finding.matching(self._draft, JobQuery(job.state.queue, id=job_id))
        if shown.state.status != "failed":
            raise Conflict(f"The job {job_id} is {shown.state.status}.", "only a failed job can be retried.")
        prerequisites = layout.prerequisites_of(job.record)
        state = self._by_prerequisites(job.state._replace(attempt=0), prerequisites, thorough=True)
        if state.status == "failed":
            raise Conflict(f"The job {job_id} cannot run. {state.error}", "retry that job, and this one follows.")
        retried = self._write(job.record.path, state, prerequisites=prerequisites if state.status == "waiting" else ())
        return [retried.record, *self._pass_on(retried.state)]

    def _settle(self) -> list[Artifact]:
        """Returns something if it has done anything."""
        touched = []
        for job in finding.abandoned(self._draft, self._folder):
            if job.state.status == "failed" and self._at(job.record.path).state.status == "running":
                touched += self._store_end(job)
        for stored in self._draft.catalog.select(Selection(layout.unsettled_folder(self._user), limit=1)):
            note = self._writes.delete(stored.path)
            touched.append(note)
            if cause := self._find(note.path.rpartition("/")[2]):
                touched += self._pass_on(cause.state, note.metadata.get("reached"))
        return touched

    # Prerequisites and followers

    def _store_end(self, job: StoredJob, result: Value = _NOTHING) -> list[Artifact]:
        return [self._write(job.record.path, job.state, result).record, *self._pass_on(job.state)]

    def _pass_on(self, changed: JobState, reached: str | None = None) -> list[Artifact]:
        """Bring a job's followers in line with its status, and then theirs. Returns the notes of what is left."""
        notes = []
        pending = deque([(changed, reached)])
        while pending:
            cause, reached = pending.popleft()
            tag = layout.follower_tag(cause.id)
            for follower in finding.tagged(self._draft, self._folder, tag, self._followers_left + 1, reached):
                if not self._followers_left:
                    path = f"{layout.unsettled_folder(self._user)}/{cause.id}"
                    notes.append(self._put(path, _NOTHING, (), {"reached": reached}))
                    break
                self._followers_left -= 1
                reached = follower.record.path
                if state := self._follow(self._at(reached), cause):
                    pending.append((state, None))
        return notes

    def _follow(self, follower: StoredJob, cause: JobState) -> JobState | None:
        """Returns the follower's new state, if that concerns its own followers."""
        before = follower.state
        prerequisites = layout.prerequisites_of(follower.record)
        has_failed = before.status == "failed"
        if not prerequisites or (has_failed and cause.status == "failed"):
            return None
        if cause.status == "failed":
            state = _as_a_follower(before, True, cause.id)
        else:
            state = self._by_prerequisites(before, prerequisites, thorough=has_failed)
        if state != before:
            self._write(follower.record.path, state, prerequisites=() if state.status == "ready" else prerequisites)
        return state if has_failed != (state.status == "failed") else None

    def _by_prerequisites(self, state: JobState, prerequisites: Iterable[str], *, thorough: bool) -> JobState:
        """Unless `thorough`, this stops at the first that is unfinished. Ids are random, so that one comes early."""
        must_wait = False
        for job_id in prerequisites:
            other = self._find(job_id)
            if other is None or other.state.status == "done":  # one that `gc` has cleared holds nothing back
                continue
            if other.state.status == "failed":
                return _as_a_follower(state, True, job_id)
            must_wait = True
            if not thorough:
                break
        return _as_a_follower(state, must_wait, None)

    # Records

    def _find(self, job_id: str) -> StoredJob | None:
        for stored in finding.tagged(self._draft, self._folder, job_id):
            return self._at(stored.record.path)
        return None

    def _require(self, job_id: str) -> StoredJob:
        job = self._find(job_id)
        if job is None:
            raise NotFound(f"There is no job {job_id}.", "pass a job of this scope and user, as `add` returned it.")
        return job

    def _at(self, path: str) -> StoredJob:
        """The job as this commit has left it so far."""
        head = self._writes.head(path)
        assert head is not None
        return StoredJob.of(head.artifact)

    def _write(
        self,
        path: str,
        state: JobState,
        value: Value = _NOTHING,
        prerequisites: Iterable[str] = (),
        after: Sequence[str] = (),
    ) -> StoredJob:
        """`prerequisites` are those that it has to hear of. `after` has all, and is kept in the first version alone."""
        metadata: dict[str, Any] = {
            "job": {name: field for name, field in state._asdict().items() if field is not None}
        }
        if after:
            metadata["after"] = list(after)
        return StoredJob(state, self._put(path, value, layout.tags_of(state, prerequisites), metadata))

    def _put(self, path: str, value: Value, tags: tuple[str, ...], metadata: dict[str, Any]) -> Artifact:
        content = Content(len(value.data), hashlib.sha256(value.data).hexdigest(), value.data)
        media_type = media.JSON if value.data else media.BYTES
        return self._writes.put(path, content, Details(media_type, "", tags, metadata, value.parents))


def _as_a_follower(state: JobState, must_wait: bool, failed_prerequisite: str | None) -> JobState:
    if failed_prerequisite:
        return state._replace(status="failed", error=f"Its prerequisite {failed_prerequisite} failed.")
    return state._replace(status="waiting" if must_wait else "ready", error=None)
