"""Keeping this host's catalog up with the log in a bucket. No request is made while the catalog is in use."""

from __future__ import annotations

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from workspace.backends.base import Missing
from workspace.backends.bucket import Bucket
from workspace.backends.database import Damaged
from workspace.backends.system import PerProcess
from workspace.errors import Corrupt, Unavailable, WorkspaceError
from workspace.store.catalog.catalog import Catalog, SharedCatalog
from workspace.store.content import model as content
from workspace.store.content.cache import ContentCache
from workspace.store.journal.bucket import fetching
from workspace.store.journal.bucket.arrivals import Arrivals
from workspace.store.journal.bucket.fetching import Segment
from workspace.store.log import packs, segments
from workspace.store.log.blanking import has_blanks
from workspace.store.log.segments import Position

T = TypeVar("T")

CONFIRM_SECONDS = 5.0
"""A missing next segment looks the same in a log that was made anew, so this often the last one is asked for too."""

_SYNCS_AT_ONCE = 4
_FAR_BEHIND = 40  # after this many new segments, list the log instead of asking for them by number
_ATTEMPTS = 8


class _Behind(Exception):
    """The catalog lacks commits that this handle has seen: it was replaced by an empty or an older one."""


class Follower:
    """Owns the reading of the log in a bucket: fetches new segments and applies them to this host's catalog.

    The catalog is shared with other processes and may be replaced at any time, so the follower also remembers how far
    this handle has seen the log, and never answers from an earlier state.
    """

    def __init__(self, bucket: Bucket, catalog: SharedCatalog, cache: ContentCache) -> None:
        self._bucket = bucket
        self._catalog = catalog
        self._cache = cache
        self._reached: Position | None = None  # the furthest that this handle has seen
        self._trusted_generation = 0  # that of the last catalog which was checked against the log
        self._sync_slots = PerProcess(lambda: threading.Semaphore(_SYNCS_AT_ONCE))
        self._listing_lock = PerProcess(threading.RLock)
        self._arrivals = Arrivals()
        self._failure: tuple[float, WorkspaceError] | None = None  # when a sync last failed, and why
        self.current_at = 0.0
        """When the latest request began that showed the end of the log, by the monotonic clock."""
        self._confirmed_at = time.monotonic()
        self.saw_erasure = True
        self.foreign_segments = 0
        """How many segments have come from other writers."""

    def run(self, job: Callable[[Catalog], T]) -> T:
        """Run `job` on a catalog with all that this handle has seen."""

        def checked(catalog: Catalog) -> T:
            at = catalog.position()
            if self._reached is None or not self._is_trusted(catalog, at) or at.seq < self._reached.seq:
                raise _Behind
            return job(catalog)

        for _ in range(_ATTEMPTS):
            self._bucket.local  # noqa: B018  # brings back a cache folder that was deleted
            try:
                return self._catalog.run(checked)
            except _Behind:
                self._catch_up()
        raise Unavailable(f"The cache in {self._bucket.local} keeps being lost.", "check the disk, then try again.")

    def sync(self, since: float | None = None) -> None:
        """Take in every commit that was acknowledged by `since`, or by now. Threads share the requests."""
        since = time.monotonic() if since is None else since
        with self._sync_slots.get():
            if self._failure:
                failed_at, failure = self._failure
                # It failed while this thread waited. If each tried again, they would sit out an outage one by one.
                if failed_at > since > self.current_at:
                    raise failure
            if self.current_at <= since:
                try:
                    self.confirm_if_due()
                    self._catch_up()
                except Corrupt:
                    if self.confirm():
                        raise
                except Unavailable as error:
                    self._failure = (time.monotonic(), error)
                    raise

    def fetch_next(self) -> None:
        """Catch up before a commit, for which one round trip is worth a spare request."""
        began = time.monotonic()
        count = min(fetching.AT_ONCE, max(2, self._arrivals.to_ask_for()))
        first = self.run(lambda catalog: segments.next_segment(catalog.position()))
        self.apply_fetched(fetching.fetch(self._bucket, first, count), count, began)

    def apply_fetched(self, found: list[Segment], asked: int, began: float) -> None:
        """Apply the answer to a request for the next `asked` segments, and catch up if there may be more."""
        self.foreign_segments += len(found)
        self._arrivals.note(len(found), began)
        if not self._apply(found) or not _shows_end(found, asked):
            self._catch_up()
        elif found:
            self.current_at = max(self.current_at, began)

    def confirm(self) -> bool:
        """Whether the log is still the one that was read. If it was restored or made anew, that one is read instead."""
        self._confirmed_at = time.monotonic()
        if self._log_leads_to(self._catalog.run(Catalog.position)):
            return True
        self._discard_catalog()
        self._catch_up()
        return False

    def confirm_if_due(self) -> None:
        if time.monotonic() > self._confirmed_at + CONFIRM_SECONDS:
            self.confirm()

    def acknowledged(self, end: Position, segment: Segment, sent_at: float) -> None:
        """Take in a segment that this handle has written."""
        with contextlib.suppress(WorkspaceError):  # the commit stands, and the next read applies it
            self._apply([segment])
        self._mark_reached(end)
        self._arrivals.note(0, sent_at)
        self.current_at = max(self.current_at, sent_at)

    def _apply(self, found: list[Segment]) -> bool:
        """Apply those of some consecutive segments that are new. False if the catalog is not up to the first."""
        if not found:
            return True
        entries = self._catalog.run(lambda catalog: self._advance_catalog(catalog, found))
        if entries is None:
            return False
        for entry in entries:
            for change in entry.commit["changes"]:
                if change["op"] in ("put", "rebase") and "blobs" not in change:
                    self._cache.add(change["ref"], content.inline(change))
                elif change["op"] in ("erase", "erased"):
                    self.saw_erasure = True
        return True

    def _advance_catalog(self, catalog: Catalog, found: list[Segment]) -> list[segments.Entry] | None:
        """The commits that were new to the catalog, or `None` if it cannot take these segments yet."""
        while True:  # again whenever another process has moved the catalog meanwhile
            start = catalog.position()
            if not self._is_trusted(catalog, start) or found[0].number > segments.next_segment(start):
                return None
            entries: list[segments.Entry] = []
            end = start
            for number, data in found:
                if number == segments.next_segment(end):
                    scan = segments.whole_segment(self._bucket, data, end)
                    entries.extend(scan.entries)
                    end = scan.end
            if end == start or catalog.advance(start, segments.Scan(entries, end, None)):
                self._mark_reached(end)
                return entries

    def _mark_reached(self, end: Position) -> None:
        if self._reached is None or end.seq >= self._reached.seq:
            self._reached = end

    def _is_trusted(self, catalog: Catalog, at: Position) -> bool:
        """Whether the catalog is known to match the log. One that is empty, or where this handle left off, does."""
        generation = self._catalog.generation
        if generation != self._trusted_generation and (at.offset == 0 or at == self._reached):
            catalog.locks.check()
            self._trusted_generation = generation
        return generation == self._trusted_generation

    def _catch_up(self) -> None:
        """Bring the catalog to the end of the log: by asking for the next numbers, or if need be by listing."""

        def position_and_trust(catalog: Catalog) -> tuple[Position, bool]:
            at = catalog.position()
            return at, self._is_trusted(catalog, at)

        began = time.monotonic()
        fetched = 0
        counts = itertools.chain([self._arrivals.to_ask_for(), 2, 6, 18], itertools.repeat(fetching.AT_ONCE))
        while True:
            at, trusted = self._catalog.run(position_and_trust)
            if not trusted or self._reached is None or at.offset == 0 or fetched >= _FAR_BEHIND:
                if self._catch_up_by_listing():
                    break
                fetched = 0
                continue
            count = min(fetching.AT_ONCE, next(counts))
            found = fetching.fetch(self._bucket, segments.next_segment(at), count)
            fetched += len(found)
            if self._apply(found) and _shows_end(found, count):
                self._mark_reached(at)
                break
        self.foreign_segments += fetched
        self._arrivals.note(fetched, began)
        self.current_at = max(self.current_at, began)

    def _catch_up_by_listing(self) -> bool:
        """Run `_load`, in one thread at a time."""
        with self._listing_lock.get():
            try:
                return self._load()
            except WorkspaceError:
                self._reached = None  # it may have stopped at a gap, which only a listing tells from the end
                raise

    def _load(self) -> bool:
        """Apply all that a listing shows, which also reveals a gap. True if that has shown the end of the log."""
        at, generation = self._catalog.run(lambda catalog: (catalog.position(), self._catalog.generation))
        if generation != self._trusted_generation or self._reached is None:
            if not self._log_leads_to(at):
                self._discard_catalog()
                return False
            self._catalog.run(lambda catalog: catalog.locks.check())
            self._trusted_generation = generation
        first = segments.next_segment(at)
        if first > 1 and next(segments.sizes(self._bucket, first), None) is None:
            self._mark_reached(at)
            return True
        after_packs = self._load_packs(first)
        if after_packs is None or not self._apply_all(fetching.listed(self._bucket, after_packs)):
            return False
        at = self._catalog.run(Catalog.position)
        if at.offset == 0 and not fetching.fetch(self._bucket, 1, 1):
            raise segments.damage(self._bucket, segments.segment_name(1), "is missing")
        self._mark_reached(at)
        return False  # one more request follows, for an erasure whose blanks were read after the listing

    def _load_packs(self, first: int) -> int | None:
        """Apply what packs have of the segments from `first`.

        Returns the segment to go on from, or `None` if the catalog was replaced meanwhile.
        """
        usable = packs.worthwhile(packs.listing(self._bucket), first, None)
        if not usable:
            return first
        last = usable[-1].last
        with contextlib.suppress(Corrupt):
            for batch in fetching.fetch_range(self._bucket, usable, first, last):
                if not self._apply([segment for segment in batch if segment.number < last]):
                    return None
            # The last segment comes from the log itself, so that its header confirms all that came from packs.
            final = fetching.fetch(self._bucket, last, 1)
            if final and self._apply(final):
                return last + 1
        self._discard_catalog()  # a pack is damaged, or is from before a restore
        return 1

    def _apply_all(self, batches: Iterable[list[Segment]]) -> bool:
        return all(self._apply(batch) for batch in batches)

    def _log_leads_to(self, at: Position) -> bool:
        try:
            return at.offset == 0 or segments.names(self._bucket, at) or segments.follows(self._bucket, at)
        except Missing:
            return False

    def _discard_catalog(self) -> None:
        """Have the database replace the catalog by an empty one."""
        generation = self._catalog.generation
        self._reached = None

        def report_damage(catalog: Catalog) -> None:
            # The database runs this again on the new catalog, which another process may have begun to fill.
            if catalog.position().offset and self._catalog.generation == generation:
                raise Damaged("it does not match the log")

        self._catalog.run(report_damage)


def _shows_end(found: list[Segment], asked: int) -> bool:
    """Whether the answer to a request for `asked` segments proves that the log has no more."""
    # A blank means a later erasure, and the request that found no more may have been answered before that was made.
    return len(found) < asked and not any(has_blanks(segment.data) for segment in found)
