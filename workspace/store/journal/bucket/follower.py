"""Keeping this host's catalog up with the log in a bucket. No request is made while the catalog is in use."""

from __future__ import annotations

import contextlib
import itertools
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from workspace.backends.base import Missing
from workspace.backends.bucket import Bucket
from workspace.backends.database import Damaged, Database
from workspace.backends.system import PerProcess
from workspace.errors import Corrupt, Unavailable, WorkspaceError
from workspace.store.catalog import replay
from workspace.store.catalog.catalog import Catalog
from workspace.store.content import model as content
from workspace.store.content.cache import ContentCache
from workspace.store.journal.bucket import fetching
from workspace.store.journal.bucket.fetching import Segment
from workspace.store.log import packs, segments
from workspace.store.log.blanking import BLANK
from workspace.store.log.segments import Position

T = TypeVar("T")

_LOOKS_AT_ONCE = 4
_FAR_BEHIND = 40
_ATTEMPTS = 8


class _Behind(Exception):
    """The catalog lacks commits that this handle has seen: it was replaced by an empty or an older one."""


class Follower:
    def __init__(self, bucket: Bucket, database: Database, cache: ContentCache) -> None:
        self._bucket, self._database, self._cache = bucket, database, cache
        self._reached: Position | None = None
        self._trusted_generation = 0
        self._looks = PerProcess(lambda: threading.Semaphore(_LOOKS_AT_ONCE))
        self._long_haul = PerProcess(threading.RLock)
        self._window = 1
        self._failure: tuple[float, WorkspaceError] | None = None
        self.current_at = 0.0
        """When the latest request began that showed the end of the log, by the monotonic clock."""
        self.confirmed_at = time.monotonic()
        self.saw_erasure = True
        self.news = 0
        """How many segments have come from other writers."""

    def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run `job` on a catalog with all that this handle has seen."""

        def checked(db: sqlite3.Connection) -> T:
            at = replay.position(db)
            if self._reached is None or not self._is_trusted(db, at) or at.seq < self._reached.seq:
                raise _Behind
            return job(db)

        for _ in range(_ATTEMPTS):
            self._bucket.local  # noqa: B018  # brings back a cache folder that was deleted
            try:
                return self._database.run(checked)
            except _Behind:
                self._catch_up()
        raise Unavailable(f"The cache in {self._bucket.local} keeps being lost.", "check the disk, then try again.")

    def sync(self, since: float | None = None) -> None:
        """Take in every commit that was acknowledged by `since`, or by now. Threads share the requests."""
        since = time.monotonic() if since is None else since
        with self._looks.get():
            if self._failure and self._failure[0] > since > self.current_at:
                raise self._failure[1]  # or a queue of threads would wait out an outage one after the other
            if self.current_at <= since:
                try:
                    self._catch_up()
                except Unavailable as error:
                    self._failure = (time.monotonic(), error)
                    raise

    def glance(self, count: int) -> None:
        """Catch up in one round trip, unless `count` segments or more are new."""
        began, first = time.monotonic(), self.run(lambda db: segments.next_segment(replay.position(db)))
        self.take(fetching.fetch(self._bucket, first, count), count, began)

    def take(self, found: list[Segment], asked: int, began: float) -> None:
        """Take in what a request for the next segments has brought, and catch up if there may be more."""
        self.news += len(found)
        if not self.adopt(found) or len(found) == asked or any(BLANK in data for _, data in found):
            self._catch_up()
        elif found:
            self.current_at = max(self.current_at, began)

    def confirm(self) -> None:
        """Check that the log is still the one that was read, and was not deleted or restored meanwhile."""
        at = self._database.run(replay.position)
        if not self._holds(at):
            self._start_over()
            self._catch_up()
        self.confirmed_at = time.monotonic()

    def adopt(self, found: list[Segment]) -> bool:
        """Apply those of some consecutive segments that are new. False if the catalog is not up to the first."""
        entries: list[segments.Entry] = []

        def job(db: sqlite3.Connection) -> Position | None:
            while True:
                start = end = replay.position(db)
                entries.clear()
                if not self._is_trusted(db, start) or found[0].number > segments.next_segment(start):
                    return None
                for number, data in found:
                    if number == segments.next_segment(end):
                        scan = segments.whole_segment(self._bucket, data, end)
                        entries.extend(scan.entries)
                        end = scan.end
                if end == start or replay.advance(db, start, segments.Scan(entries, end, None)):
                    self._note(end)
                    return end

        if found and self._database.run(job) is None:
            return False
        for change in itertools.chain.from_iterable(entry.commit["changes"] for entry in entries):
            if change["op"] == "put" and "blobs" not in change:
                self._cache.add(change["ref"], content.inline(change))
            self.saw_erasure |= change["op"] in ("erase", "erased")
        return True

    def acknowledged(self, end: Position, segment: Segment, sent_at: float) -> None:
        """Take in a segment that this handle has written."""
        with contextlib.suppress(WorkspaceError):  # the commit stands, and the next look applies it
            self.adopt([segment])
        self._note(end)
        self.current_at = max(self.current_at, sent_at)

    def _note(self, end: Position) -> None:
        if self._reached is None or end.seq >= self._reached.seq:
            self._reached = end

    def _is_trusted(self, db: sqlite3.Connection, at: Position) -> bool:
        generation = self._database.generation
        if generation != self._trusted_generation and (at.offset == 0 or at == self._reached):
            Catalog(db).check_holds()
            self._trusted_generation = generation
        return generation == self._trusted_generation

    def _catch_up(self) -> None:
        began, fetched = time.monotonic(), 0
        while True:
            at, trusted = self._database.run(lambda db: ((at := replay.position(db)), self._is_trusted(db, at)))
            if not trusted or self._reached is None or at.offset == 0 or fetched >= _FAR_BEHIND:
                with self._long_haul.get():
                    try:
                        if self._load():
                            break
                    except WorkspaceError:
                        self._reached = None  # it may have stopped at a gap, which only a listing tells from the end
                        raise
                fetched = 0
                continue
            count = min(fetching.AT_ONCE, max(self._window, 3 * fetched))
            found = fetching.fetch(self._bucket, segments.next_segment(at), count)
            fetched += len(found)
            # The request that found no more may have been answered before the one that found a blank.
            if self.adopt(found) and len(found) < count and not any(BLANK in data for _, data in found):
                self._note(at)
                break
        self.news += fetched
        self._window = fetched + 2 if fetched else max(1, self._window // 2)
        self.current_at = max(self.current_at, began)

    def _load(self) -> bool:
        """Catch up by listing, which also shows a gap. True if that has shown the end of the log."""
        at, generation = self._database.run(lambda db: (replay.position(db), self._database.generation))
        if generation != self._trusted_generation or self._reached is None:
            if not self._holds(at):
                self._start_over()
                return False
            self._database.run(lambda db: Catalog(db).check_holds())
            self._trusted_generation = generation
        first = segments.next_segment(at)
        if first > 1 and next(segments.sizes(self._bucket, first), None) is None:
            self._note(at)
            return True
        known = packs.worthwhile(packs.listing(self._bucket), first, None)
        if known:
            # The last segment comes from the log itself, so that its header vouches for all that the packs have said.
            last, vouched = known[-1].last, False
            with contextlib.suppress(Corrupt):
                batches = fetching.run(self._bucket, known, first, last)
                if not self._adopt_all([one for one in batch if one.number < last] for batch in batches):
                    return False
                vouched = bool(final := fetching.fetch(self._bucket, last, 1)) and self.adopt(final)
            if not vouched:  # a pack is damaged, or is from before a restore
                self._start_over()
            first = last + 1 if vouched else 1
        if not self._adopt_all(fetching.listed(self._bucket, first)):
            return False
        at = self._database.run(replay.position)
        if at.offset == 0 and not fetching.fetch(self._bucket, 1, 1):
            raise segments.damage(self._bucket, segments.segment_name(1), "is missing")
        self._note(at)
        return False  # a last look follows, for an erasure whose blanks were read after the listing

    def _adopt_all(self, batches: Iterable[list[Segment]]) -> bool:
        return all(map(self.adopt, batches))

    def _holds(self, at: Position) -> bool:
        try:
            return at.offset == 0 or segments.names(self._bucket, at)
        except Missing:
            return False

    def _start_over(self) -> None:
        def refuse(db: sqlite3.Connection) -> None:
            if replay.position(db).offset and self._database.generation == generation:
                raise Damaged("it does not match the log")

        generation, self._reached = self._database.generation, None
        self._database.run(refuse)
