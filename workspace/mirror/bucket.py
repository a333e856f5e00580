"""The plain objects of a bucket, which background threads write after the commit."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterable, Iterator

from workspace.backends.bucket import Bucket
from workspace.backends.objects import Changed
from workspace.backends.system import PerProcess, at_exit
from workspace.errors import Corrupt, Denied, InvalidInput, NotFound, OutcomeUnknown, Unavailable, WorkspaceError, warn
from workspace.mirror.checkouts import Checkouts
from workspace.mirror.plain_objects import PlainObjects
from workspace.store.model import Artifact
from workspace.store.paths import REPLAY, is_beneath, record_kind
from workspace.store.store import Store

_THREADS = 4  # few, since they share the interpreter with the callers
_THREADS_WHILE_FLUSHING = 24
# While so many commits come in so short a time, one thread writes the objects: each costs as much as several commits.
_FLOOD = 100
_FLOOD_SECONDS = 1.0
_CHECKED_TOGETHER = 64
_DELAY_SECONDS = 0.1  # a path that is written again meanwhile costs one object, not two
_WRITE_ATTEMPTS = 50
_LARGE_BYTES = 1024 * 1024
_REST = 10  # so that uploading a large file that keeps growing takes a tenth of the time at most

_open_mirrors: weakref.WeakSet[BucketMirror] = weakref.WeakSet()
_main_thread_ended = threading.Event()


_Written = dict[str, str | None]
"""By path, the reference that its object was given, or `None` if it was given no version."""


class _Queue:
    """The writes that one process has yet to do. A path goes from `due` to `active` to `written`, or to `failed`."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        """Guards all the rest."""
        self.due: dict[str, float] = {}
        """The time from which each path may be written."""
        self.active: set[str] = set()
        self.written: _Written = {}
        """Kept until the log has been asked whether these are still the heads."""
        self.failed: set[str] = set()
        """Tried again after the next commit."""
        self.resting: dict[str, float] = {}
        """Until when a path is not written again, because its object took long."""
        self.threads = 0
        self.flushing = False
        self.commit_times: deque[float] = deque(maxlen=_FLOOD)

    def most_threads(self) -> int:
        if self.flushing:
            return _THREADS_WHILE_FLUSHING
        is_flooded = len(self.commit_times) == _FLOOD and time.monotonic() - self.commit_times[0] < _FLOOD_SECONDS
        return 1 if is_flooded else _THREADS


class BucketMirror:
    """The `Mirror` for a bucket. It owns the queue of plain objects to write, and the threads that write them.

    Pending writes are also noted in the cache, so that another process on this host can finish them if this one dies.
    """

    captures = False

    def __init__(self, store: Store, bucket: Bucket) -> None:
        self._store, self._bucket = store, bucket
        self.checkouts = Checkouts(f"{bucket.local}/folder")
        self.objects = PlainObjects(store, bucket, self.checkouts)
        self._queue = PerProcess(_Queue)
        _open_mirrors.add(self)

    def before_read(self, path: str, head: Artifact) -> bool:
        return False

    def before_write(self, path: str, arriving: str | None = None) -> None:
        self.checkouts.add_pending(self._store.liveness.own, path)

    def after_commit(self, changed: Iterable[str]) -> None:
        paths = [path for path in changed if record_kind(path) != REPLAY]
        with contextlib.suppress(WorkspaceError):
            for path in paths:
                self.before_write(path)
        queue = self._queue.get()
        with queue.changed:
            for path in (*paths, *queue.failed):
                queue.due.setdefault(path, time.monotonic() + _DELAY_SECONDS)
            queue.failed.clear()
            queue.commit_times.append(time.monotonic())
            self._start_threads(queue)
        # The flush at exit is over. If this thread has outlived the main one, nobody else would wait for the writes.
        if _main_thread_ended.is_set() and paths and not threading.current_thread().daemon and not queue.flushing:
            self.flush()

    def catch_up(self) -> None:
        """Take over the pending writes of processes that have died."""
        liveness = self._store.liveness
        with contextlib.suppress(WorkspaceError):
            for process in self.checkouts.processes_with_pending():
                if not liveness.is_alive(process):
                    self.after_commit(self.checkouts.pending(process))
                    self.checkouts.clear_pending(process)
                    liveness.forget(process)

    def has_stray(self, path: str) -> bool:
        return False

    def names(self, folder: str = "") -> Iterator[str]:
        return (found.key for found in self._bucket.plain_objects() if is_beneath(found.key, folder))

    def remove_erased(self, names: list[str]) -> list[str]:
        self.after_commit(names)
        self.flush()
        if self._queue.get().failed.intersection(names):
            raise Unavailable(f"Cannot remove plain objects from {self._bucket.location}.", "try again later.")
        return [path for path in names if path in self.objects.left_alone]

    def forget_erased(self) -> None:
        self.checkouts.forget_erased(self._store)

    def repair(self) -> None:
        self.after_commit(self._store.read(lambda catalog: [head.path for head in catalog.head_summaries()]))
        self.flush()

    def flush(self) -> None:
        """Wait until every object has been written, or has failed once more."""
        queue = self._queue.get()
        with queue.changed:
            queue.flushing = True
            queue.changed.notify_all()
            self.after_commit(())  # queues the failed paths again, and starts more threads
            queue.threads += 1  # this thread works too
        self._run(queue)
        with queue.changed:
            queue.changed.wait_for(lambda: not queue.threads)
            queue.flushing = False

    def close(self) -> None:
        self.flush()
        _open_mirrors.discard(self)
        if not self._queue.get().failed and self._store.liveness.is_announced:
            with contextlib.suppress(WorkspaceError):
                # What is still noted as pending is from commits that were refused.
                self.checkouts.clear_pending(self._store.liveness.own)
        self.checkouts.database.close()

    def _start_threads(self, queue: _Queue) -> None:
        with contextlib.suppress(RuntimeError):  # no thread can start while the program ends, so `flush` does the work
            while queue.threads < min(queue.most_threads(), len(queue.due)):
                threading.Thread(target=self._run, args=(queue,), name="workspace-view", daemon=True).start()
                queue.threads += 1

    def _run(self, queue: _Queue) -> None:
        """Do jobs until there are none. The thread has been counted in `queue.threads`."""
        job = None
        try:
            while True:
                job = self._next_job(queue)
                if job is None:
                    return
                self._do_job(queue, job)
        except BaseException:  # an interrupt, in the thread that flushes
            with queue.changed:
                if isinstance(job, str):
                    queue.active.discard(job)
                if job is not None:
                    queue.failed.update(_paths_of(job))
                queue.threads -= 1
                queue.changed.notify_all()
            raise

    def _next_job(self, queue: _Queue) -> str | _Written | None:
        """A path to write, or written ones to check. `None` ends the thread."""
        with queue.changed:
            while True:
                # Two threads must not write the same path at once.
                now = time.monotonic()
                queue.resting = {path: until for path, until in queue.resting.items() if until > now}
                path = next(
                    (path for path in queue.due if path not in queue.active and path not in queue.resting), None
                )
                if path is None:
                    path = next(
                        (path for path in queue.resting if path in queue.due and path not in queue.active), None
                    )
                pause = 0.0
                if path is not None and not queue.flushing:
                    pause = max(queue.due[path], queue.resting.get(path, 0)) - now
                is_idle = path is None or pause > 0
                if len(queue.written) >= _CHECKED_TOGETHER or (queue.written and is_idle):
                    written, queue.written = queue.written, {}
                    return written
                if path is None or queue.threads > queue.most_threads():
                    queue.threads -= 1
                    queue.changed.notify_all()
                    return None
                if pause <= 0:
                    del queue.due[path]
                    queue.active.add(path)
                    self._start_threads(queue)  # after a flood
                    return path
                queue.changed.wait(min(pause, _DELAY_SECONDS))

    def _do_job(self, queue: _Queue, job: str | _Written) -> None:
        try:
            if isinstance(job, str):
                self._write(queue, job)
            else:
                self._check(queue, job)
        except Exception as error:
            self._fail(queue, _paths_of(job), error)
        if isinstance(job, str):
            with queue.changed:
                queue.active.discard(job)

    def _write(self, queue: _Queue, path: str) -> None:
        copies: list[str] = []
        try:
            for _ in range(_WRITE_ATTEMPTS):
                # Somebody may replace the object meanwhile (`Changed`), or erase the head (`NotFound`).
                with contextlib.suppress(Changed, NotFound):
                    began = time.monotonic()
                    ref = self.objects.write(path, copies)
                    head = self._store.read_cached(lambda catalog: catalog.head_summary(path))
                    with queue.changed:
                        if head and head.size >= _LARGE_BYTES:
                            queue.resting[path] = began + _REST * (time.monotonic() - began)
                        queue.written[path] = ref
                    return
        finally:
            for copy in copies:
                warn(f"An object that someone put at {path} met a newer version, and was kept as {copy}.")
                self.after_commit([copy])
        raise Changed("others keep replacing it")

    def _check(self, queue: _Queue, written: _Written) -> None:
        """A newer version may have been committed, and even written, while an object was on its way."""
        heads = self._store.read(lambda catalog: {path: catalog.head(path) for path in written})
        for path, head in heads.items():
            head_ref = head.artifact.ref if head else None
            with queue.changed:
                if written[path] != head_ref:
                    queue.due.setdefault(path, time.monotonic() + _DELAY_SECONDS)
                elif path not in queue.due:
                    self.checkouts.remove_pending(self._store.liveness.own, path)

    def _fail(self, queue: _Queue, paths: list[str], error: Exception) -> None:
        with queue.changed:
            if isinstance(error, Unavailable | OutcomeUnknown | Denied):  # the other paths would fail too
                paths = [*paths, *queue.due]
                queue.failed.update(paths)
                queue.due.clear()
            elif not isinstance(error, InvalidInput | Corrupt):  # no later try would mend these two
                queue.failed.update(paths)
        reason = getattr(error, "message", str(error)).rstrip(".")
        others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
        warn(f"The bucket's plain copy of {paths[0]}{others} is behind the store ({reason}).")


def _paths_of(job: str | _Written) -> list[str]:
    return [job] if isinstance(job, str) else list(job)


def flush_all() -> None:
    """Wait for the pending writes of every open bucket."""
    for mirror in list(_open_mirrors):
        mirror.flush()


with contextlib.suppress(RuntimeError):
    at_exit(flush_all)
    at_exit(_main_thread_ended.set)
