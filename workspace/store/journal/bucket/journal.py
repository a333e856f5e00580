"""Committing in a bucket: one process's concurrent commits share a segment, which races for the next number."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from workspace.backends.bucket import Bucket
from workspace.backends.database import Damaged, Database
from workspace.backends.objects import ABSENT
from workspace.backends.system import PerProcess
from workspace.errors import Corrupt, Denied, InvalidInput, OutcomeUnknown, Unavailable, WorkspaceError
from workspace.store.catalog import replay
from workspace.store.content.cache import ContentCache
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
_CONFIRM_SECONDS = 30.0
_COMPANY_COMMITS = 3


@dataclass(eq=False)
class _Request:
    propose: Proposal[Any]
    asked_at: float = field(default_factory=time.monotonic)
    outcome: tuple[Draft, Any] | BaseException | None = None
    wake: threading.Event = field(default_factory=threading.Event)


class _Batch(NamedTuple):
    """What the requests come to, provided that the log still ends where it was seen to."""

    outcomes: dict[_Request, tuple[Draft, Any] | BaseException]
    written: list[_Request]
    segment: Segment
    end: segments.Position


class _Line:
    """The waiting commits of one process. The thread at the front leads: it makes one attempt for all of them."""

    def __init__(self, bucket: Bucket, follower: Follower) -> None:
        self.lock = threading.Lock()
        self.requests: list[_Request] = []
        self.fairness, self.packer = Fairness(bucket), Packer(bucket, follower)
        self.sent: list[_Request] = []
        """Those whose segment is on its way, or has landed, and who have no answer yet."""
        self.news = self.company = 0
        self.expected, self.expected_until = 0, 0.0

    def gather(self) -> list[_Request]:
        """The threads that were just answered get a moment to return, or they would take turns in two halves."""
        while len(self.requests) < self.expected and time.monotonic() < self.expected_until:
            time.sleep(0.001)
        with self.lock:
            return list(self.requests)


class BucketJournal:
    def __init__(self, bucket: Bucket, database: Database, cache: ContentCache) -> None:
        self._bucket = bucket
        self._follower = Follower(bucket, database, cache)
        self._lines = PerProcess(lambda: _Line(bucket, self._follower))
        with contextlib.suppress(Corrupt):  # it is raised by the first read, so that `verify` can be called
            self._follower.sync()

    @property
    def saw_erasure(self) -> bool:
        return self._follower.saw_erasure

    @saw_erasure.setter
    def saw_erasure(self, value: bool) -> None:
        self._follower.saw_erasure = value

    def read(self, job: Callable[[sqlite3.Connection], T], *, fresh: bool) -> T:
        if fresh:
            self._follower.sync()
        return self._follower.run(job)

    def cached_head(self, path: str) -> None:
        """Only a request can tell."""

    def commit(self, propose: Proposal[T], *, durable: bool) -> tuple[Draft, T]:
        line, request = self._lines.get(), _Request(propose)
        try:
            with line.lock:
                line.requests.append(request)
                if len(line.requests) == 1:
                    request.wake.set()
            request.wake.wait()
            while request.outcome is None:
                try:
                    self._lead(line)
                finally:  # if the leader is interrupted, nothing that may have landed must be proposed again
                    self._answer(line, {sent: self._unknown("The write was interrupted.") for sent in line.sent})
        finally:
            with line.lock:
                if request in line.requests:
                    line.requests.remove(request)
                line.requests[:] = [other for other in line.requests if other.outcome is None]
                for front in line.requests[:1]:
                    front.wake.set()
        if isinstance(request.outcome, BaseException):
            raise request.outcome
        return request.outcome

    def scans(self, start: segments.Position) -> Iterator[segments.Scan]:
        for batch in fetching.listed(self._bucket, segments.next_segment(start)):
            for segment in batch:
                scan = segments.whole_segment(self._bucket, segment.data, start)
                yield scan
                start = scan.end

    def close(self) -> None:
        self._lines.get().packer.finish()
        self._bucket.close()

    def _lead(self, line: _Line) -> None:
        with line.lock:
            requests = list(line.requests)
        try:
            self._prepare(line)
            requests = line.gather()
            outcomes = self._attempt(line, requests)
        except WorkspaceError as error:
            outcomes = {request: type(error)(error.message, error.hint) for request in list(line.requests)}
        for request in requests:
            if request not in outcomes and time.monotonic() > request.asked_at + RACE_SECONDS:
                outcomes[request] = Unavailable(
                    f"Other writers have taken every turn at {self._bucket.location} for {RACE_SECONDS:.0f} s.",
                    "try again, and put several writes into one transaction.",
                )
        self._answer(line, outcomes)

    def _answer(self, line: _Line, outcomes: dict[_Request, Any]) -> None:
        with line.lock:
            # The leader stays at the front until it leaves, so that no two threads ever lead.
            line.requests[1:] = [request for request in line.requests[1:] if request not in outcomes]
            for request, outcome in outcomes.items():
                request.outcome = request.outcome or outcome
                request.wake.set()
            line.sent = []

    def _prepare(self, line: _Line) -> None:
        """Look at the log first only where the segment would probably be lost without."""
        follower = self._follower
        self._bucket.probe(ABSENT)
        paused = line.fairness.wait_for_turn()
        has_company = line.company or follower.news != line.news
        if paused or (has_company and follower.current_at < time.monotonic() - 1.5 * line.fairness.trip):
            follower.glance(line.fairness.window)
        if time.monotonic() > follower.confirmed_at + _CONFIRM_SECONDS:
            follower.confirm()
        if follower.news != line.news:
            line.news, line.company = follower.news, _COMPANY_COMMITS

    def _attempt(self, line: _Line, requests: list[_Request]) -> dict[_Request, Any]:
        """The outcomes of the requests that one try settles."""
        current_at = self._follower.current_at
        batch = self._follower.run(lambda db: _batch(db, requests))
        if not batch.written:  # a refusal counts only against a state that is no older than its request
            settled = {request: outcome for request, outcome in batch.outcomes.items() if request.asked_at < current_at}
            if not settled:
                self._follower.sync()
            return settled
        sent_at, line.sent = time.monotonic(), batch.written
        try:
            won = self._race(line, batch)
        except OutcomeUnknown as error:
            outage = getattr(error.__cause__, "message", f"{self._bucket.location} fails.")
            unsent = {request: Unavailable(outage, "try again later.") for request in list(line.requests)}
            return {**unsent, **{request: OutcomeUnknown(error.message, error.hint) for request in batch.written}}
        if not won:
            return {}
        self._follower.acknowledged(batch.end, batch.segment, sent_at)
        line.company = max(0, line.company - 1)
        line.fairness.won(sent_at)
        line.expected, line.expected_until = len(line.requests), time.monotonic() + line.fairness.trip / 2
        line.packer.after(batch.end)
        return batch.outcomes

    def _race(self, line: _Line, batch: _Batch) -> bool:
        number, data = batch.segment
        sent_at, failure = time.monotonic(), None
        try:
            if self._bucket.create(segments.segment_name(number), data):
                return True
        except (Denied, InvalidInput):
            raise
        except WorkspaceError as error:
            failure = error
        trip, count = time.monotonic() - sent_at, line.fairness.window
        # A request can land and still be refused or fail, because it was sent twice or its reply was lost.
        try:
            found = fetching.fetch(self._bucket, number, count)
        except WorkspaceError as error:
            raise self._unknown(error.message) from error
        if not found:
            if isinstance(failure, OutcomeUnknown):
                raise self._unknown(failure.message) from failure
            raise failure or self._unknown("The server refused a segment that it does not have.")
        if _first_commit(found[0].data) == _first_commit(data):
            return True
        self._follower.take(found, count, sent_at + trip)
        line.fairness.lost(trip, len(found))
        return False

    def _unknown(self, reason: str) -> OutcomeUnknown:
        return OutcomeUnknown(
            f"The commit may or may not have reached {self._bucket.location}. {reason}",
            "look at the history before repeating the write.",
        )


def _batch(db: sqlite3.Connection, requests: list[_Request]) -> _Batch:
    """Each request sees those before it, in a transaction of the catalog that is then taken back."""
    db.execute("BEGIN IMMEDIATE" if len(requests) > 1 else "BEGIN")
    try:
        at = replay.position(db)
        number = segments.next_segment(at)
        data = bytearray(segments.header(number, at))
        outcomes: dict[_Request, tuple[Draft, Any] | BaseException] = {}
        written, seq, last = [], at.seq, (at.id, 0)
        for request in requests:
            try:
                draft, result = request.propose(db, seq)
                commit, line = draft.finished() if draft.changes else ({}, b"")
            except ContentNotWritten:
                continue
            except (sqlite3.Error, Damaged):
                raise
            except Exception as refusal:
                outcomes[request] = refusal
                continue
            outcomes[request] = (draft, result)
            if commit:
                if request is not requests[-1]:
                    replay.apply(db, segments.Entry(commit, line[:-1], number, len(data)))
                written.append(request)
                seq, last = seq + len(draft.changes), (commit["id"], len(data))
                data += line
            if len(data) > _SEGMENT_BYTES:
                break
    finally:
        db.rollback()
    data += lines.encode({"sealed": seq})
    end = segments.Position(number, len(data), seq, *last, len(data), True)
    return _Batch(outcomes, written, Segment(number, bytes(data)), end)


def _first_commit(segment: bytes) -> object:
    """Its id, which stays even if an erasure has rewritten the segment meanwhile."""
    second = segment.split(b"\n", 2)[1:2]
    return second and (lines.decode(second[0]) or {}).get("id")
