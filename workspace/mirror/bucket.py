"""The plain objects of a bucket, which threads write after the commit and off the caller's path."""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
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

_THREADS, _THREADS_AT_CLOSE = 4, 24  # few beside the callers, with whom they share the interpreter
_CHECKED_TOGETHER = 64
_LINGER_SECONDS = 0.1  # a path that is written again meanwhile costs one object, not two
_RACES = 50

_views: weakref.WeakSet[BucketMirror] = weakref.WeakSet()
_ending = threading.Event()


class _Work:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.due: dict[str, float] = {}
        self.active: set[str] = set()
        self.written: dict[str, str | None] = {}
        """What the objects were given, until the log has been asked whether that is still the head."""
        self.failed: set[str] = set()
        self.threads = 0
        self.hurry = False


class BucketMirror:
    """The paths that a process owes are noted in the cache, so that another on its host can finish if it dies."""

    captures = False

    def __init__(self, store: Store, bucket: Bucket) -> None:
        self._store, self._bucket = store, bucket
        self.checkouts = Checkouts(f"{bucket.local}/folder")
        self.objects = PlainObjects(store, bucket, self.checkouts)
        self._work = PerProcess(_Work)
        _views.add(self)

    def before_read(self, path: str, head: Artifact) -> bool:
        return False

    def before_write(self, path: str, arriving: str | None = None) -> None:
        self.checkouts.owe(path, self._store.liveness.own)

    def after_commit(self, changed: Iterable[str]) -> None:
        paths = [path for path in changed if record_kind(path) != REPLAY]
        with contextlib.suppress(WorkspaceError):
            for path in paths:
                self.before_write(path)
        work = self._work.get()
        with work.changed:
            for path in (*paths, *work.failed):
                work.due.setdefault(path, time.monotonic() + _LINGER_SECONDS)
            work.failed.clear()
            with contextlib.suppress(RuntimeError):  # the program is ending, and `flush` does the work itself
                while work.threads < min(_THREADS_AT_CLOSE if work.hurry else _THREADS, len(work.due)):
                    threading.Thread(target=self._run, args=(work,), name="workspace-view", daemon=True).start()
                    work.threads += 1
        if _ending.is_set() and paths and not threading.current_thread().daemon and not work.hurry:
            self.flush()  # from a thread that has outlived the main one, after which nobody else would

    def catch_up(self) -> None:
        presence = self._store.liveness
        with contextlib.suppress(WorkspaceError):
            for debtor in self.checkouts.debtors():
                if not presence.is_alive(debtor):
                    self.after_commit(self.checkouts.owed(debtor))
                    self.checkouts.cancel(debtor)
                    presence.forget(debtor)

    def has_stray(self, path: str) -> bool:
        return False

    def names(self, folder: str = "") -> Iterator[str]:
        return (found.key for found in self._bucket.plain_objects() if is_beneath(found.key, folder))

    def remove_erased(self, names: list[str]) -> list[str]:
        self.after_commit(names)
        self.flush()
        if self._work.get().failed.intersection(names):
            raise Unavailable(f"Cannot remove plain objects from {self._bucket.location}.", "try again later.")
        return [path for path in names if path in self.objects.spared]

    def forget_erased(self) -> None:
        self.checkouts.forget_erased(self._store)

    def repair(self) -> None:
        self.after_commit(self._store.read(lambda catalog: [head.path for head in catalog.head_summaries()]))
        self.flush()

    def flush(self) -> None:
        """Wait until every object has been written, or has failed once more."""
        work = self._work.get()
        with work.changed:
            work.hurry = True
            work.changed.notify_all()
            self.after_commit(())
            work.threads += 1
        self._run(work)
        with work.changed:
            work.changed.wait_for(lambda: not work.threads)
            work.hurry = False

    def close(self) -> None:
        self.flush()
        _views.discard(self)
        if not self._work.get().failed and self._store.liveness.is_announced:
            with contextlib.suppress(WorkspaceError):
                self.checkouts.cancel(self._store.liveness.own)  # what is left is from writes that were refused
        self.checkouts.database.close()

    def _run(self, work: _Work) -> None:
        job = None
        try:
            while job := self._next(work):
                try:
                    self._write(work, job) if isinstance(job, str) else self._check(work, job)
                except Exception as error:
                    self._fail(work, [job] if isinstance(job, str) else list(job), error)
                with work.changed:
                    work.active.discard(job if isinstance(job, str) else "")
        except BaseException:  # an interrupt, in the thread that flushes
            with work.changed:
                work.active.discard(job if isinstance(job, str) else "")
                work.failed.update([job] if isinstance(job, str) else job or ())
                work.threads -= 1
                work.changed.notify_all()
            raise

    def _next(self, work: _Work) -> str | dict[str, str | None] | None:
        """A path to write, or written ones to check. `None` ends the thread."""
        with work.changed:
            while True:
                path = next((path for path in work.due if path not in work.active), None)
                pause = 0.0 if path is None or work.hurry else work.due[path] - time.monotonic()
                if len(work.written) >= _CHECKED_TOGETHER or (work.written and (path is None or pause > 0)):
                    written, work.written = work.written, {}
                    return written
                if path is None:
                    work.threads -= 1
                    work.changed.notify_all()
                    return None
                if pause <= 0:
                    del work.due[path]
                    work.active.add(path)
                    return path
                work.changed.wait(pause)

    def _write(self, work: _Work, path: str) -> None:
        copies: list[str] = []
        try:
            for _ in range(_RACES):
                with contextlib.suppress(Changed, NotFound):  # the latter if the head is erased meanwhile
                    ref = self.objects.write(path, copies)
                    with work.changed:
                        work.written[path] = ref
                    return
        finally:
            for copy in copies:
                warn(f"An object that someone put at {path} met a newer version, and was kept as {copy}.")
                self.after_commit([copy])
        raise Changed("others keep replacing it")

    def _check(self, work: _Work, written: dict[str, str | None]) -> None:
        """A newer version may have been committed, and even written, while an object was on its way."""
        heads = self._store.read(lambda catalog: {path: catalog.head(path) for path in written})
        for path, head in heads.items():
            with work.changed:
                if written[path] != (head and head.artifact.ref):
                    work.due.setdefault(path, time.monotonic() + _LINGER_SECONDS)
                elif path not in work.due:
                    self.checkouts.cancel(self._store.liveness.own, path)

    def _fail(self, work: _Work, paths: list[str], error: Exception) -> None:
        with work.changed:
            if isinstance(error, Unavailable | OutcomeUnknown | Denied):  # the others would meet the same
                work.failed.update(paths := [*paths, *work.due])
                work.due.clear()
            elif not isinstance(error, InvalidInput | Corrupt):  # which no later try would mend
                work.failed.update(paths)
        reason = getattr(error, "message", str(error)).rstrip(".")
        others = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
        warn(f"The bucket's plain copy of {paths[0]}{others} is behind the store ({reason}).")


def flush_all() -> None:
    for view in list(_views):
        view.flush()


with contextlib.suppress(RuntimeError):
    at_exit(flush_all)
    at_exit(_ending.set)
