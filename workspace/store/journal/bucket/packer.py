"""Writing packs, off the path of the commit that completes a run."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import threading
from collections.abc import Iterator

from workspace.backends.bucket import Bucket
from workspace.errors import WorkspaceError
from workspace.store.journal.bucket import fetching
from workspace.store.journal.bucket.follower import Follower
from workspace.store.log import packs, segments
from workspace.store.log.packs import Pack

# The two lengths of a run, in segments.
SHORT = 32
LONG = 1024

_LARGE_SEGMENT = 256 * 1024  # a run with segments of this average size gains nothing from a pack
_RUNS_AT_A_TIME = 4


class Packer:
    """Owns the background thread in which one process writes packs.

    Whoever writes a run's last segment packs that run, and a few that others left unpacked.
    """

    def __init__(self, bucket: Bucket, follower: Follower) -> None:
        self._bucket = bucket
        self._follower = follower
        self._lock = threading.Lock()
        self._due: segments.Position | None = None
        self._thread: threading.Thread | None = None

    def after(self, end: segments.Position) -> None:
        """Start packing if the segment that was just written completes a run."""
        if end.segment % SHORT == 0:
            with self._lock, contextlib.suppress(RuntimeError):  # no thread starts while the program is ending
                self._due = end
                if self._thread is None:
                    thread = threading.Thread(target=self._run, name="workspace-packs", daemon=True)
                    thread.start()
                    self._thread = thread

    def finish(self) -> None:
        """Wait for the packs that are being written."""
        if thread := self._thread:
            thread.join()

    def renew(self, compacted: list[int]) -> None:
        """Write anew each pack that has one of these sorted segments, or anything that was removed since."""
        self.finish()
        seq = self._follower.run(lambda catalog: catalog.position().seq)
        for pack in packs.listing(self._bucket):
            is_hit = bisect.bisect_left(compacted, pack.first) < bisect.bisect_right(compacted, pack.last)
            if pack.seq < seq and (is_hit or self._may_hold_erased(pack)):
                self._write(Pack(pack.first, pack.last, seq), [])
                self._bucket.delete(pack.name)

    def _run(self) -> None:
        while True:
            with self._lock:
                end = self._due
                self._due = None
                if end is None:
                    self._thread = None
                    return
            with contextlib.suppress(WorkspaceError):
                self._pack_runs(end)

    def _pack_runs(self, end: segments.Position) -> None:
        known = packs.listing(self._bucket)
        for first, last in itertools.islice(_runs_without_pack(known, end.segment), _RUNS_AT_A_TIME):
            inner = [other for other in known if first <= other.first and other.last <= last]
            self._write(Pack(first, last, end.seq), inner)

    def _write(self, pack: Pack, inner: list[Pack]) -> None:
        """Write a pack, and delete the `inner` ones that it replaces."""
        bucket = self._bucket
        count = pack.last - pack.first + 1
        total_size = sum(size for _, size in itertools.islice(segments.sizes(bucket, pack.first), count))
        if self._may_hold_erased(pack):
            return
        usable = [other for other in inner if not self._may_hold_erased(other)]
        if total_size < _LARGE_SEGMENT * count:
            bucket.upload(pack.name, _joined(bucket, usable, pack))
        else:
            bucket.upload(pack.name, [])
        # An erasure during the upload could not see this pack to delete it, so check again.
        self._follower.sync()
        obsolete = [pack] if self._may_hold_erased(pack) else inner
        bucket.delete_many([other.name for other in obsolete])

    def _may_hold_erased(self, pack: Pack) -> bool:
        return self._follower.run(lambda catalog: catalog.erasures.may_hold_erased(pack.first, pack.last, pack.seq))


def _runs_without_pack(known: list[Pack], upto: int) -> Iterator[tuple[int, int]]:
    """The whole runs that have no pack: the long ones, and the short ones after them. The newest come first."""
    packed = {(pack.first, pack.last) for pack in known}
    long_end = upto - upto % LONG
    long = ((last - LONG + 1, last) for last in range(long_end, 0, -LONG))
    short = ((last - SHORT + 1, last) for last in range(upto - upto % SHORT, long_end, -SHORT))
    return (run for run in itertools.chain(long, short) if run not in packed)


def _joined(bucket: Bucket, inner: list[Pack], pack: Pack) -> Iterator[bytes]:
    for batch in fetching.fetch_range(bucket, inner, pack.first, pack.last):
        for number, data in batch:
            yield segments.intact_part(bucket, number, data)
