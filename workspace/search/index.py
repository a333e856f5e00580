"""An index that is up with the log. Writes never touch it: a search takes in what has changed.

Few changes are searched in memory. Many are written to the parts, which the host's processes share.
"""

from __future__ import annotations

import contextlib
import errno
import math
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from workspace.errors import Unavailable, WorkspaceError, warn
from workspace.search import parts, planning
from workspace.search.building import Builder
from workspace.search.corpus import Corpus
from workspace.search.reading import Allowance, Follower, View
from workspace.search.shelves import DiskShelf, MemoryShelf
from workspace.store.catalog.catalog import Catalog
from workspace.store.store import Store
from workspace.views.extraction import has_extra

T = TypeVar("T")

PART_WEIGHT = 7000
"""The greatest weight that a part is built with. It is split when it has grown by half."""

USUAL = Allowance(at_once=48, in_all=500, changes=5000)
"""A process that lives for one command analyses all recent writes, so it writes the parts long before others do."""
AT_NEED = Allowance(at_once=2000, in_all=2000, changes=math.inf)
"""While another holds the lock, or the parts cannot be written."""

REST_SECONDS = 60.0
"""For so long after a failure, the cache is not written."""

_NAME = "index5"  # changes with the schema or the analysis
_PAUSES = (0, 0, 0.05, 0.2)  # before each attempt at a search
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.EINTR)
_ERROR_NUMBER = re.compile(r"(?:os error|Os \{ code:) (\d+)")  # tantivy's errors have no fields

_indexes: weakref.WeakSet[Index] = weakref.WeakSet()
_indexes_lock = threading.Lock()


class Index:
    """Owns one process's view of the index of files, or of that of records. Neither waits for the other.

    A failure never costs the files on disk, unless they are shown to be damaged. While they cannot be written or
    read, the process searches in its own memory.
    """

    def __init__(self, store: Store, subject: str) -> None:
        self._store = store
        self._subject = subject
        reader = "-documents" if subject == parts.FILES and has_extra() else ""
        self._disk = DiskShelf(f"{store.storage.local}/cache/{_NAME}{reader}-{subject}", store.salt)
        self._lock = threading.Lock()  # for the followers, and never held while parts are written
        self._on_disk = Follower(store, self._disk, subject)
        self._in_memory: Follower | None = None
        self._may_write = os.access(store.storage.local, os.W_OK)
        self._rests_until = 0.0
        if sys.platform == "win32":
            with _indexes_lock:
                _indexes.add(self)

    def run(self, job: Callable[[Corpus], T]) -> T:
        """Run `job` on a state that has every commit acknowledged so far."""
        reached = self._store.read(Catalog.last_file_change)
        failure: BaseException | None = None
        for attempt, pause in enumerate(_PAUSES):
            try:
                if failure is not None:
                    time.sleep(pause)
                    self._remedy(failure, attempt)
                return job(self._view(reached, is_a_repeat=attempt > 0).corpus)
            except BaseException as error:
                # tantivy reports any trouble as ValueError, or as a Rust panic, which is no `Exception`.
                if not isinstance(error, ValueError | OSError) and type(error).__name__ != "PanicException":
                    raise
                failure = error.with_traceback(None)  # which would keep files open
        hint = "check the disk, the free memory and the limit on open files, then try again."
        raise Unavailable(f"Cannot search: {str(failure).rstrip('.')}.", hint) from failure

    def write_pending(self, stop: threading.Event) -> None:
        """Bring the parts up with the log, unless another is at it. Raises `Interrupted` once `stop` is set."""
        if not self._can_write():
            return
        try:
            if self._is_behind():
                with self._disk.locked(wait=False) as is_held:
                    if is_held:
                        self._written(self._on_disk, stop)
        except (ValueError, OSError):
            self.let_go()
            self._disk.drop_damaged()
            raise

    def verify(self) -> None:
        """Delete the parts that are damaged, which tantivy may not notice. The next search builds them again."""
        self.let_go()
        if self._may_write:
            try:
                self._disk.drop_damaged()
            except OSError as error:
                raise Unavailable(f"Cannot check the index: {error}.", "check the disk, then try again.") from error

    def discard(self) -> None:
        """Delete the index. The next search builds it again."""
        self.let_go()
        self._rests_until = 0
        if self._may_write:
            self._disk.discard()

    def let_go(self, local: str | None = None) -> None:
        """Close the files, if they are beneath `local`. The next search opens them again."""
        if local is None or self._disk.directory.startswith(f"{local}/"):
            with self._lock:
                self._on_disk.close()

    def _is_behind(self) -> bool:
        table = self._disk.table()
        if (table.seq, table.anchor) != self._store.read_cached(Catalog.last_file_change):
            return True
        if not table.seq:
            return False  # nothing was ever stored
        view = self._advance(self._on_disk, USUAL)
        return view is None or bool(self._due(view))

    def _view(self, reached: tuple[int, str], *, is_a_repeat: bool) -> View:
        can_write = self._can_write()
        follower = self._on_disk if can_write or self._in_memory is None else self._in_memory
        if view := self._still_good(follower, reached):
            return view
        if can_write:
            view = self._caught_up(follower, is_a_repeat=is_a_repeat)
            self._in_memory = None
            return view
        if self._in_memory is None and self._may_write:
            with contextlib.suppress(ValueError, OSError):
                if view := self._advance(follower, AT_NEED):
                    return view
        with self._lock:
            in_memory = self._in_memory or Follower(self._store, MemoryShelf(self._store.salt), self._subject)
            self._in_memory = in_memory
        return self._caught_up(in_memory, is_a_repeat=is_a_repeat)

    def _still_good(self, follower: Follower, reached: tuple[int, str]) -> View | None:
        """Nobody may hold on to a view that is not, or Windows could not delete the parts that were replaced."""
        view = follower.view
        if view and view.reached == reached and view.table_stamp == follower.shelf.stamp() and not self._due(view):
            return view
        return None

    def _caught_up(self, follower: Follower, *, is_a_repeat: bool) -> View:
        """A repeat takes the lock at once, since the failure may have been another process replacing a part."""
        if not is_a_repeat:
            view = self._advance(follower, USUAL)
            if view and not self._due(view):
                return view
            with follower.shelf.locked(wait=False) as is_held:
                view = self._written(follower) if is_held else self._advance(follower, AT_NEED)
            if view:
                return view
        with follower.shelf.locked():
            view = self._advance(follower, USUAL)  # the last holder may have done the work
            return view if view and not self._due(view) else self._written(follower)

    def _written(self, follower: Follower, stop: threading.Event | None = None) -> View:
        """Bring the parts up with the log. The caller holds the shelf's lock."""
        due = self._due(follower.view)
        plan = planning.plan(self._store, follower.shelf.table(), self._subject, due, PART_WEIGHT)
        Builder(self._store, follower.shelf, due, stop).run(plan)
        with self._lock:
            return follower.as_written()

    def _advance(self, follower: Follower, allowance: Allowance) -> View | None:
        with self._lock:
            return follower.advance(allowance)

    def _due(self, view: View | None) -> dict[str, int]:
        """By reference, how often each version that is to be read again now has failed."""
        if view is None or not view.retries:
            return {}
        now = self._store.clock()
        return {ref: retry.failures for ref, retry in view.retries.items() if retry.due <= now}

    def _can_write(self) -> bool:
        return self._may_write and time.monotonic() >= self._rests_until

    def _remedy(self, failure: BaseException, attempt: int) -> None:
        """Each is more drastic than the last. A shortage says nothing about the index, and needs only patience."""
        self.let_go()
        if _is_a_shortage(failure):
            return
        if not self._can_write():
            self._in_memory = None
        elif attempt == 2:
            with contextlib.suppress(OSError, WorkspaceError):
                self._disk.drop_damaged()
        elif attempt == 3:
            warn(f"The search index cannot be kept in the cache, and is in memory for now: {failure}")
            self._rests_until = time.monotonic() + REST_SECONDS


def purge(store: Store) -> None:
    """Throw away the parts of this host's indexes that may hold erased text, as far as the system allows."""
    if sys.platform == "win32":  # which does not delete a file that is mapped into memory
        with _indexes_lock:
            indexes = list(_indexes)
        for index in indexes:
            index.let_go(store.storage.local)
    parts.purge(store)


def undeleted(store: Store) -> list[str]:
    """The folders of parts that were thrown away but are still there, because they are in use or another user's."""
    return parts.undeleted(store)


def _is_a_shortage(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in _SHORTAGES
    found = _ERROR_NUMBER.search(str(error))
    return sys.platform != "win32" and found is not None and int(found[1]) in _SHORTAGES
