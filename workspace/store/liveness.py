"""Telling at once that the process behind a lease has died."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import threading
import weakref
from collections.abc import Callable, Collection

from workspace.backends.base import Storage
from workspace.backends.oslock import OsLock
from workspace.backends.system import PerProcess, boot_id
from workspace.errors import from_os_error
from workspace.store.ids import token


class _OwnName:
    """The name that one handle has announced in one process, if any, with the call that withdraws it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.announced: tuple[str, Callable[[], object]] | None = None


def _withdraw(os_lock: OsLock, pid: int) -> None:
    if os.getpid() == pid:  # a forked child has a copy of the handle, but the name is its parent's
        os_lock.release()
        with contextlib.suppress(OSError):
            os.unlink(os_lock.path)


class Liveness:
    """Owns the files `locks/<process>.alive`.

    A process keeps an OS lock on its file, so a file that can be locked proves that its process has died.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._own = PerProcess(_OwnName)

    @property
    def own(self) -> str:
        """A name for this handle in this process, which is alive until `leave`."""
        own = self._own.get()
        with own.lock:  # or two threads could each announce a name, and one would never be withdrawn
            if own.announced is None:
                process, os_lock = self.announce()
                withdraw = weakref.finalize(self, _withdraw, os_lock, os.getpid())  # for a handle that is dropped
                withdraw.atexit = False  # threads may still be at work under the name
                own.announced = process, withdraw
            return own.announced[0]

    @property
    def is_announced(self) -> bool:
        """Whether `own` has a name already."""
        return self._own.get().announced is not None

    def leave(self) -> None:
        """Withdraw the name that `own` announced."""
        own = self._own.get()
        with own.lock:
            if own.announced is None:
                return
            _, withdraw = own.announced
            own.announced = None
        withdraw()

    def announce(self) -> tuple[str, OsLock]:
        """A name for a lease to carry, and the lock that this process holds for as long as it lives."""
        process = f"{boot_id()}-{token(12)}"
        lock = OsLock(self._path(process))
        try:
            lock.acquire(0)
        except OSError as error:
            raise from_os_error(error, f"write to {self._storage.local}") from error
        return process, lock

    def is_dead(self, process: str) -> bool:
        """True only on proof: the file is there, is from this boot of this machine, and can be locked."""
        return bool(re.fullmatch(rf"{boot_id()}-\w+", process)) and OsLock(self._path(process)).is_free()

    def is_alive(self, process: str) -> bool:
        return os.path.exists(self._path(process)) and not OsLock(self._path(process)).is_free()

    def survey(self) -> dict[str, bool]:
        """Whether each process that this host knows of is alive, by the end of its name."""
        return {process[-12:]: self.is_alive(process) for process in self._announced()}

    def sweep(self, needed: Collection[str | None], before: float) -> None:
        """Remove the files of dead processes, except those that are `needed` or were made since `before`."""
        for process in self._announced():
            if process in needed:
                continue
            with contextlib.suppress(OSError):
                # Only an old file counts, since a new one is free for an instant before it is locked.
                if os.stat(self._path(process)).st_mtime < before and not self.is_alive(process):
                    self.forget(process)

    def _announced(self) -> list[str]:
        found = glob.glob("*.alive", root_dir=f"{self._storage.local}/locks")
        return [name.removesuffix(".alive") for name in found]

    def forget(self, process: str) -> None:
        """Remove a process's file."""
        with contextlib.suppress(OSError):
            os.unlink(self._path(process))

    def _path(self, process: str) -> str:
        return f"{self._storage.local}/locks/{process}.alive"
