"""Telling at once that the process behind a lease has died."""

from __future__ import annotations

import contextlib
import glob
import os
import re
from collections.abc import Collection

from workspace.backends.base import Storage
from workspace.backends.oslock import OsLock
from workspace.backends.system import boot_id
from workspace.errors import from_os_error
from workspace.store.ids import token


class Liveness:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._own: dict[int, tuple[str, OsLock]] = {}

    @property
    def own(self) -> str:
        """A name for this handle in this process, which is alive until `leave`."""
        if (pid := os.getpid()) not in self._own and self._own.setdefault(pid, made := self.announce()) is not made:
            self._withdraw(made)
        return self._own[pid][0]

    @property
    def is_announced(self) -> bool:
        return os.getpid() in self._own

    def leave(self) -> None:
        if own := self._own.pop(os.getpid(), None):
            self._withdraw(own)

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
        for process in self._announced():
            with contextlib.suppress(OSError):  # a new file is free for an instant, before it is locked
                if (
                    process not in needed
                    and os.stat(self._path(process)).st_mtime < before
                    and not self.is_alive(process)
                ):
                    self.forget(process)

    def _announced(self) -> list[str]:
        found = glob.glob("*.alive", root_dir=f"{self._storage.local}/locks")
        return [name.removesuffix(".alive") for name in found]

    def forget(self, process: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path(process))

    def _withdraw(self, announced: tuple[str, OsLock]) -> None:
        announced[1].release()
        self.forget(announced[0])

    def _path(self, process: str) -> str:
        return f"{self._storage.local}/locks/{process}.alive"
