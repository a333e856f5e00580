"""Telling at once that the process behind a lease has died."""

from __future__ import annotations

import contextlib
import os
import re

from workspace.storage.oslock import OsLock
from workspace.storage.system import boot_id, explain
from workspace.store.ids import token


class Presence:
    def __init__(self, directory: str) -> None:
        self._directory = directory

    def announce(self) -> tuple[str, OsLock]:
        """A name for a lease to carry, and the lock that this process holds for as long as it lives."""
        process = f"{boot_id()}-{token(12)}"
        lock = OsLock(self._path(process))
        try:
            lock.acquire(0)
        except OSError as error:
            raise explain(error, f"write to {self._directory}") from error
        return process, lock

    def is_dead(self, process: str) -> bool:
        """True only on proof: the file is there, is from this boot of this machine, and can be locked."""
        return bool(re.fullmatch(rf"{boot_id()}-\w+", process)) and OsLock(self._path(process)).is_free()

    def forget(self, process: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path(process))

    def _path(self, process: str) -> str:
        return f"{self._directory}/{process}.alive"
