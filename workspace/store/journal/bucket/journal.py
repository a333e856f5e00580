"""Committing in a bucket: one process's concurrent commits share a segment, which races for the next number."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from workspace.backends.bucket import Bucket
from workspace.backends.database import Damaged
from workspace.backends.objects import ABSENT
from workspace.backends.system import PerProcess
from workspace.errors import Corrupt, Denied, InvalidInput, OutcomeUnknown, Unavailable, WorkspaceError, reworded
from workspace.store.catalog.catalog import Catalog, SharedCatalog
from workspace.store.content.cache import ContentCache
from workspace.store.content.model import Version
from workspace.store.draft import ContentNotWritten, Draft
from workspace.store.journal.base import Proposal
from workspace.store.journal.bucket import fetching
from workspace.store.journal.bucket.fairness import Fairness
from workspace.store.journal.bucket.fetching import Segment
from workspace.store.journal.bucket.follower import Follower
from workspace.store.journal.bucket.packer import Packer
from workspace.store.log import lines, segments

T = TypeVar("T")

RACE_SECONDS = 60.0

_SEGMENT_BYTES = 4 * 1024 * 1024
_CONTENDED_COMMITS = 3  # for how many of its own segments a process expects another writer to be back

_Outcome = tuple[Draft, Any] | BaseException


@dataclass(eq=False)
class _Request:
    """One thread's commit. The thread is woken when the request has an outcome, or is at the front of the queue."""

    propose: Proposal[Any]
    asked_at: float = field(default_factory=time.monotonic)
    outcome: _Outcome | None = None
    wake: threading.Event = field(default_factory=threading.Event)


class _Batch(NamedTuple):
    """A segment built from requests. The outcomes hold only if the log still ends where it was seen to."""

    outcomes: dict[_Request, _Outcome]
    written: list[_Request]
    """The requests that have a commit in the segment."""
    segment: Segment
    end: segments.Position


class _CommitQueue:
    """Owns the waiting commits of one process. The thread at the front leads: it makes one attempt for all of them."""

    def __init__(self, bucket: Bucket, follower: Follower) -> None:
        self._lock = threading.Lock()
        self.requests: list[_Request] = []
        self.fairness = Fairness(bucket)
        self.packer = Packer(bucket, follower)
        self.in_flight: list[_Request] = []
        """The requests whose segment is on its way, or has landed, and that have no outcome yet."""
        self.foreign_segments = 0
        """The follower's count of other writers' segments, as of the last attempt."""
        self.contended_commits = 0
        """For how many more segments to expect other writers."""
        self._expected_requests = 0
        self._expected_until = 0.0

    def join(self, request: _Request) -> None:
        with self._lock:
            self.requests.append(request)
            if len(self.requests) == 1:
                request.wake.set()

    def leave(self, request: _Request) -> None:
        """Remove a request, and wake the next leader."""
        with self._lock:
            if request in self.requests:
                self.requests.remove(request)
            self.requests[:] = [other for other in self.requests if other.outcome is None]
            if self.requests:
                self.requests[0].wake.set()

    def waiting(self) -> list[_Request]:
        with self._lock:
            return list(self.requests)

    def expect_more(self) -> None:
        """Note that the threads which are about to be answered may soon commit again."""
        self._expected_requests = len(self.requests)
        self._expected_until = time.monotonic() + self.fairness.round_trip / 2

    def gather(self) -> list[_Request]:
        """The requests for the next segment."""
        # The threads that were just answered get a moment to return, or they would take turns in two halves.
        while len(self.requests) < self._expected_requests and time.monotonic() < self._expected_until:
            time.sleep(0.001)
        return self.waiting()

    def answer(self, outcomes: Mapping[_Request, _Outcome]) -> None:
        """Give requests their outcomes, and wake their threads."""
        with self._lock:
            # The leader stays at the front until it leaves, so that no two threads ever lead.
            self.requests[1:] = [request for request in self.requests[1:] if request not in outcomes]
            for request, outcome in outcomes.items():
                if request.outcome is None:
                    request.outcome = outcome
                request.wake.set()
            self.in_flight = []


class BucketJournal:
    """The `Journal` in a bucket. It owns the writing of segments, and leaves reading them to its `Follower`."""

    def __init__(self, bucket: Bucket, catalog: SharedCatalog, cache: ContentCache) -> None:
        self._bucket = bucket
        self._follower = Follower(bucket, catalog, cache)
        self._queue = PerProcess(lambda: _CommitQueue(bucket, self._follower))
        with contextlib.suppress(Corrupt):  # it is raised by the first read, so that `verify` can be called
            self._follower.sync()

    @property
    def saw_erasure(self) -> bool:
        return self._follower.saw_erasure

    @saw_erasure.setter
    def saw_erasure(self, value: bool) -> None:
        self._follower.saw_erasure = value

    def read(self, job: Callable[[Catalog], T], *, fresh: bool) -> T:
        if fresh:
            self._follower.sync()
        return self._follower.run(job)

    def cached_head(self, path: str) -> None:
        """Only a request can tell."""

    def likely_head(self, path: str) -> Version | None:
        return self._follower.run(lambda catalog: catalog.head(path))

    def commit(self, propose: Proposal[T], *, durable: bool) -> tuple[Draft, T]:
        queue = self._queue.get()
        request = _Request(propose)
        try:
            queue.join(request)
            request.wake.wait()
            while request.outcome is None:
                try:
                    self._lead(queue)
                finally:  # if the leader is interrupted, nothing that may have landed must be proposed again
                    queue.answer({sent: self._unknown("The write was interrupted.") for sent in queue.in_flight})
        finally:
            queue.leave(request)
        if isinstance(request.outcome, BaseException):
            raise request.outcome
        return request.outcome

    def make_durable(self) -> None:
        """What can be read from a bucket is."""

    def scans(self, start: segments.Position) -> Iterator[segments.Scan]:
        for batch in fetching.listed(self._bucket, segments.next_segment(start)):
            for segment in batch:
                scan = segments.whole_segment(self._bucket, segment.data, start)
                yield scan
                start = scan.end

    def confirm(self) -> None:
        self._follower.confirm()

    def leave_segment(self, number: int) -> None:
        """The erasure that hit it is in a later one."""

    def renew_packs(self, compacted: list[int]) -> None:
        self._queue.get().packer.renew(compacted)

    def using_reserve(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def close(self) -> None:
        self._queue.get().packer.finish()
        self._bucket.close()

    def _lead(self, queue: _CommitQueue) -> None:
        """Make one attempt for all waiting requests, and answer those that it settles or that are out of time."""
        requests = queue.waiting()
        try:
            self._prepare(queue)
            requests = queue.gather()
            outcomes = self._attempt(queue, requests)
        except WorkspaceError as error:
            # Each thread raises an error of its own, since raising one changes its traceback.
            outcomes = {request: reworded(error) for request in list(queue.requests)}
        for request in requests:
            if request not in outcomes and time.monotonic() > request.asked_at + RACE_SECONDS:
                outcomes[request] = Unavailable(
                    f"Other writers have taken every turn at {self._bucket.location} for {RACE_SECONDS:.0f} s.",
                    "try again, and put several writes into one transaction.",
                )
        queue.answer(outcomes)

    def _prepare(self, queue: _CommitQueue) -> None:
        """Wait for this host's turn. Read the log first only if the segment would otherwise probably lose."""
        follower, fairness = self._follower, queue.fairness
        self._bucket.probe(ABSENT)
        paused = fairness.wait_for_turn()
        is_contended = queue.contended_commits > 0 or follower.foreign_segments != queue.foreign_segments
        is_stale = follower.current_at < time.monotonic() - 1.5 * fairness.round_trip
        if paused or (is_contended and is_stale):
            follower.fetch_next()
        follower.confirm_if_due()
        if follower.foreign_segments != queue.foreign_segments:
            queue.foreign_segments = follower.foreign_segments
            queue.contended_commits = _CONTENDED_COMMITS

    def _attempt(self, queue: _CommitQueue, requests: list[_Request]) -> dict[_Request, _Outcome]:
        """The outcomes of the requests that one try settles."""
        current_at = self._follower.current_at
        batch = self._follower.run(lambda catalog: _build_batch(catalog, requests))
        if not batch.written:  # a refusal counts only against a state that is no older than its request
            settled = {request: outcome for request, outcome in batch.outcomes.items() if request.asked_at < current_at}
            if not settled:
                self._follower.sync()
            return settled
        sent_at = time.monotonic()
        queue.in_flight = batch.written
        try:
            won = self._create_segment(batch.segment, batch.end.id, queue.fairness)
        except OutcomeUnknown as error:
            return self._outcomes_of_outage(error, list(queue.requests), batch.written)
        if not won:
            return {}
        self._follower.acknowledged(batch.end, batch.segment, sent_at)
        queue.contended_commits = max(0, queue.contended_commits - 1)
        queue.fairness.won(sent_at)
        queue.expect_more()
        queue.packer.after(batch.end)
        return batch.outcomes

    def _outcomes_of_outage(
        self, error: OutcomeUnknown, waiting: list[_Request], sent: list[_Request]
    ) -> dict[_Request, _Outcome]:
        """Only the requests that were sent are in doubt. The others have certainly failed."""
        reason = getattr(error.__cause__, "message", f"{self._bucket.location} fails.")
        outcomes: dict[_Request, _Outcome] = {request: Unavailable(reason, "try again later.") for request in waiting}
        for request in sent:
            outcomes[request] = OutcomeUnknown(error.message, error.hint)
        return outcomes

    def _create_segment(self, segment: Segment, last_id: str, fairness: Fairness) -> bool:
        """Race for the segment's number. False if another writer took it, whose commits are then applied."""
        number, data = segment
        sent_at = time.monotonic()
        failure = None
        try:
            if self._bucket.create(segments.segment_name(number), data):
                return True
        except (Denied, InvalidInput):
            raise
        except WorkspaceError as error:
            failure = error
        round_trip = time.monotonic() - sent_at
        count = fairness.fetch_count
        # A request can land and still be refused or fail, because it was sent twice or its reply was lost.
        try:
            found = fetching.fetch(self._bucket, number, count)
        except WorkspaceError as error:
            raise self._unknown(error.message) from error
        if not found:
            if isinstance(failure, OutcomeUnknown):
                raise self._unknown(failure.message) from failure
            raise failure or self._unknown("The server refused a segment that it does not have.")
        # The id of a segment's last commit stays, even if an erasure or a compaction has rewritten it meanwhile.
        if b'"id":"%b"' % last_id.encode() in found[0].data:
            return True
        self._follower.apply_fetched(found, count, sent_at + round_trip)
        fairness.lost(round_trip, len(found))
        return False

    def _unknown(self, reason: str) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"The commit may or may not have reached {self._bucket.location}. {reason}",
            "look at the history before repeating the write.",
        )


def _build_batch(catalog: Catalog, requests: list[_Request]) -> _Batch:
    """Build the next segment. Each request sees those before it, in a transaction that is then rolled back."""
    with catalog.snapshot(for_writing=len(requests) > 1):
        at = catalog.position()
        number = segments.next_segment(at)
        data = bytearray(segments.header(number, at))
        outcomes: dict[_Request, _Outcome] = {}
        written = []
        seq, last_id, named_at = at.seq, at.id, 0
        for request in requests:
            try:
                draft, result = request.propose(catalog, seq)
                commit, line = draft.finished() if draft.changes else ({}, b"")
            except ContentNotWritten:
                continue  # it needs the content of an earlier commit of this batch, so it waits for the next
            except (sqlite3.Error, Damaged):
                raise
            except Exception as refusal:
                outcomes[request] = refusal
                continue
            outcomes[request] = (draft, result)
            if commit:
                if request is not requests[-1]:
                    catalog.try_out(segments.Entry(commit, line[:-1], number, len(data)))
                written.append(request)
                seq += len(draft.changes)
                last_id = commit["id"]
                named_at = len(data)
                data += line
            if len(data) > _SEGMENT_BYTES:
                break
    data += lines.encode({"sealed": seq})
    end = segments.Position(number, len(data), seq, last_id, named_at, synced=len(data), sealed=True)
    return _Batch(outcomes, written, Segment(number, bytes(data)), end)
