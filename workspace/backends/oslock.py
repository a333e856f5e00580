"""Locks that the operating system frees when their process dies."""

from __future__ import annotations

import os
import sys
import threading
import time
import zlib

from workspace.backends import ownership
from workspace.backends.system import on_fork, try_lock, unlock
from workspace.errors import Unavailable, from_os_error

LOCK_TIMEOUT = 30.0
_STRIPES = 256

_open_locks: set[OsLock] = set()
_open_locks_guard = threading.RLock()  # held during a fork, so that a child finds every open descriptor in the set


class OsLock:
    """One exclusive hold on a lock file. It has its own descriptor, so it excludes other threads as well."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor: int | None = None
        self.has_waited = False

    @classmethod
    def striped(cls, directory: str, purpose: str, key: str) -> OsLock:
        """The lock for `key`, out of a fixed set whose file names tell nothing about the keys."""
        return cls(f"{directory}/{purpose}-{zlib.crc32(key.encode()) % _STRIPES:02x}.lock")

    def acquire(self, timeout: float, *, create: bool = True, pause: float = 0.001) -> bool:
        """Try every `pause` seconds. False if the lock is still taken after `timeout`."""
        descriptor = self._open_file(create)
        try:
            deadline = time.monotonic() + timeout
            while not try_lock(descriptor):
                if time.monotonic() >= deadline:
                    self.close_descriptor()
                    return False
                self.has_waited = True
                time.sleep(pause)
        except BaseException:
            self.close_descriptor()
            raise
        return True

    def is_free(self) -> bool:
        """Whether the file exists and nobody holds it. Where there are shared locks, two who ask do not collide."""
        try:
            if sys.platform == "win32":
                return self.acquire(0.005, create=False)
            return try_lock(self._open_file(create=False), shared=True)
        except OSError:
            return False
        finally:
            self.close_descriptor()

    def release(self) -> None:
        if self._descriptor is not None:
            try:
                # Closing is not enough: a child between fork and exec has a copy of the descriptor.
                unlock(self._descriptor)
            finally:
                self.close_descriptor()

    close = release

    def __enter__(self) -> OsLock:
        try:
            if self.acquire(LOCK_TIMEOUT):
                return self
        except OSError as error:
            raise from_os_error(error, f"lock {self.path}") from error
        raise Unavailable(
            f"Another process has held {self.path} for {LOCK_TIMEOUT:.0f} s.",
            "resume or end any suspended process that uses this workspace, then try again.",
        )

    def __exit__(self, *_: object) -> None:
        self.release()

    def _open_file(self, create: bool) -> int:
        with _open_locks_guard:
            self._descriptor = _open_or_create(self.path) if create else os.open(self.path, os.O_RDONLY)
            _open_locks.add(self)
            return self._descriptor

    def close_descriptor(self) -> None:
        """Close the file without unlocking it, which in a forked child would unlock it for the parent too."""
        with _open_locks_guard:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None
                _open_locks.discard(self)


def _open_or_create(path: str) -> int:
    try:
        return os.open(path, os.O_RDWR)
    except FileNotFoundError:
        # One level only: a workspace that was deleted must not come back in pieces.
        ownership.make_directory(os.path.dirname(path))
    try:
        return ownership.create_file(path, os.O_RDWR)
    except FileExistsError:
        return os.open(path, os.O_RDWR)


def _close_in_child() -> None:
    """A child that kept its copies of the descriptors would keep its parent's locks alive after the parent's death."""
    for lock in list(_open_locks):
        lock.close_descriptor()
    _open_locks_guard.release()


on_fork(before=_open_locks_guard.acquire, after_in_parent=_open_locks_guard.release, after_in_child=_close_in_child)
