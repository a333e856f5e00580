"""Calls that differ between operating systems, each with a portable fallback."""

from __future__ import annotations

import errno
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Generic, TypeVar

if sys.platform == "win32":
    import filelock  # slow to import
else:
    import fcntl

T = TypeVar("T")

BINARY: int = getattr(os, "O_BINARY", 0)
NO_FOLLOW: int = getattr(os, "O_NOFOLLOW", 0)

_AT_FDCWD, _RENAME_NOREPLACE, _RENAME_EXCHANGE = -100, 1, 2


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, memoryview(data)[written:])


def read_at(descriptor: int, offset: int, length: int) -> bytes:
    if sys.platform != "win32":
        return os.pread(descriptor, length, offset)
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, length)


def try_lock(descriptor: int, *, shared: bool = False) -> bool:
    if sys.platform == "win32":
        return filelock.lock_descriptor(descriptor, blocking=False)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def unlock(descriptor: int) -> None:
    if sys.platform == "win32":
        filelock.unlock_descriptor(descriptor)
    else:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def start_writing_back(descriptor: int, length: int) -> None:
    """Have the disk begin on the bytes that were just written, so that the sync has less to wait for."""
    if sys.platform == "linux" and length >= 1 << 20:
        # On Linux this advice starts the writing of dirty pages, and leaves them in memory.
        end = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.posix_fadvise(descriptor, end - length, length, os.POSIX_FADV_DONTNEED)


def sync_file(descriptor: int) -> None:
    if sys.platform == "linux":
        os.fdatasync(descriptor)
    elif sys.platform == "darwin":
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # fsync stops at the drive's own cache there
    else:
        os.fsync(descriptor)


def sync_directory(path: str) -> None:
    if sys.platform != "win32":  # Windows cannot open a directory, and NTFS journals names by itself
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def rename_new(source: str, destination: str) -> None:
    """Rename, raising `FileExistsError` where a plain rename would replace the destination."""
    if sys.platform == "win32":
        os.rename(source, destination)
    elif not _rename_with(_RENAME_NOREPLACE, source, destination):
        os.link(source, destination)
        os.unlink(source)


def exchange(one: str, other: str) -> bool:
    """Swap two files in one step. False where the system cannot."""
    return _rename_with(_RENAME_EXCHANGE, one, other)


def _rename_with(flag: int, source: str, destination: str) -> bool:
    """Rename with a flag of Linux's `renameat2`. False where the system or the file system lacks it."""
    rename = _renameat2()
    if rename is None:
        return False
    code = rename(os.fsencode(source), os.fsencode(destination), flag)
    if code in (errno.ENOSYS, errno.EINVAL, errno.ENOTSUP):
        return False
    if code:
        raise OSError(code, os.strerror(code), destination)
    return True


@functools.cache
def _renameat2() -> Callable[[bytes, bytes, int], int] | None:
    if sys.platform != "linux":
        return None
    try:
        import ctypes

        call = ctypes.CDLL(None, use_errno=True).renameat2
    except (ImportError, AttributeError, OSError):
        return None

    def rename(old: bytes, new: bytes, flag: int) -> int:
        """Returns the error number, or 0."""
        failed = call(_AT_FDCWD, old, _AT_FDCWD, new, flag)
        return ctypes.get_errno() if failed else 0

    return rename


def has_writer(descriptor: int) -> bool:
    """Whether some process has this file open for writing. False where the system cannot tell."""
    if sys.platform != "linux":
        return False
    import signal

    try:
        # The kernel refuses a read lease while the file has a writer. If a program opens the file while we have the
        # lease, we are sent a signal. The default, SIGIO, would kill this process; SIGURG is ignored.
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return error.errno == errno.EAGAIN
    return False


@functools.cache
def boot_id() -> str:
    """Names this boot of this machine. The portable form may change without a reboot, which only costs time."""
    try:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().replace("-", "")[:16]
    except OSError:
        import hashlib
        import platform

        return hashlib.sha256(f"{platform.node()} {round(boot_time() / 60)}".encode()).hexdigest()[:16]


def boot_time() -> float:
    """When this machine started. Where its clock stops during sleep, somewhat later."""
    if sys.platform == "linux":
        return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.time() - time.monotonic()


def user_name(uid: int | None = None) -> str:
    """The login name that has `uid`, or that of the user who runs this process."""
    import getpass

    try:
        if uid is not None and sys.platform != "win32" and uid != os.getuid():
            import pwd

            return pwd.getpwuid(uid).pw_name
        return getpass.getuser()
    except (KeyError, OSError):
        return "user"


def on_fork(**hooks: Callable[[], object]) -> None:
    """`os.register_at_fork`, where there is forking."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def at_exit(hook: Callable[[], object]) -> None:
    """Run `hook` when the main thread ends. Unlike `atexit`, this also holds in a child of `multiprocessing`."""
    import atexit
    import threading

    getattr(threading, "_register_atexit", atexit.register)(hook)


class PerProcess(Generic[T]):
    """A value that each process makes for itself, since neither threads nor connections survive a fork."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[int, T] = {}

    def get(self) -> T:
        """This process's value, which is made at the first call."""
        pid = os.getpid()
        if pid in self._made:
            return self._made[pid]
        return self._made.setdefault(pid, self._make())  # of two threads that race here, both get the first value

    def take(self) -> T | None:
        """Remove and return this process's value, if it has made one."""
        return self._made.pop(os.getpid(), None)
