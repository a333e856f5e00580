"""Writing packs, off the path of the commit that completes a run."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator

from workspace.backends.bucket import Bucket
from workspace.errors import WorkspaceError
from workspace.store.catalog.erasures import Erasures
from workspace.store.journal.bucket import fetching
from workspace.store.journal.bucket.follower import Follower
from workspace.store.log import packs, segments
from workspace.store.log.packs import Pack

SHORT, LONG = 32, 1024

_LARGE_SEGMENT = 256 * 1024
_AT_A_TIME = 4


class Packer:
    """Belongs to one process. Whoever writes a run's last segment packs it, and a few that others left undone."""

    def __init__(self, bucket: Bucket, follower: Follower) -> None:
        self._bucket, self._follower = bucket, follower
        self._lock = threading.Lock()
        self._due: segments.Position | None = None
        self._thread: threading.Thread | None = None

    def after(self, end: segments.Position) -> None:
        if end.segment % SHORT == 0:
            with self._lock, contextlib.suppress(RuntimeError):  # no thread starts while the program is ending
                self._due = end
                if self._thread is None:
                    thread = threading.Thread(target=self._run, name="workspace-packs", daemon=True)
                    thread.start()
                    self._thread = thread

    def finish(self) -> None:
        if thread := self._thread:
            thread.join()

    def _run(self) -> None:
        while True:
            with self._lock:
                end, self._due = self._due, None
                if end is None:
                    self._thread = None
                    return
            with contextlib.suppress(WorkspaceError):
                self._pack_up(end)

    def _pack_up(self, end: segments.Position) -> None:
        bucket = self._bucket
        known = packs.listing(bucket)
        for first, last in itertools.islice(_unpacked(known, end.segment), _AT_A_TIME):
            pack = Pack(first, last, end.seq)
            inner = [other for other in known if first <= other.first and other.last <= last]
            size = sum(size for _, size in itertools.islice(segments.sizes(bucket, first), last - first + 1))
            if not self._is_spoilt(pack):
                sound = [other for other in inner if not self._is_spoilt(other)]
                bucket.upload(
                    pack.name, _joined(bucket, sound, pack) if size < _LARGE_SEGMENT * (last - first + 1) else []
                )
                self._follower.sync()
                bucket.delete_many([other.name for other in ([pack] if self._is_spoilt(pack) else inner)])

    def _is_spoilt(self, pack: Pack) -> bool:
        return self._follower.run(lambda db: Erasures(db).may_hold_erased(pack.first, pack.last, pack.seq))


def _unpacked(known: list[Pack], upto: int) -> Iterator[tuple[int, int]]:
    """The whole runs that have no pack: the long ones, and the short ones after them. The newest come first."""
    packed = {(pack.first, pack.last) for pack in known}
    border = upto - upto % LONG
    long = ((last - LONG + 1, last) for last in range(border, 0, -LONG))
    short = ((last - SHORT + 1, last) for last in range(upto - upto % SHORT, border, -SHORT))
    return (run for run in itertools.chain(long, short) if run not in packed)


def _joined(bucket: Bucket, inner: list[Pack], pack: Pack) -> Iterator[bytes]:
    for batch in fetching.run(bucket, inner, pack.first, pack.last):
        for number, data in batch:
            yield segments.intact_part(bucket, number, data)
