"""Calls that differ between operating systems, each with a portable fallback."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import stat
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
_UNSUPPORTED = (errno.ENOSYS, errno.EINVAL, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOTTY)
_LITTER = frozenset({".ds_store", ".localized", "thumbs.db", "desktop.ini", "icon\r", ".directory", "lost+found"})
_APPEND_ONLY = 0x4 | 0x80 | 0x100000  # FILE_APPEND_DATA, FILE_READ_ATTRIBUTES and SYNCHRONIZE
_SHARE_ALL = 1 | 2 | 4
_WINDOWS_BOOTS = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters"


def is_litter(name: str) -> bool:
    """Whether a system leaves this file by itself, in a folder that a person would call empty."""
    return name.lower() in _LITTER or name.startswith("._")


def when_free(call: Callable[[], T], seconds: float = 0.25) -> T:
    """Make a call on a file. Windows refuses it while a reader or a virus scanner has the file open, so try again."""
    if sys.platform == "win32":
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with contextlib.suppress(PermissionError):
                return call()
            time.sleep(0.002)
    return call()


def remove(file: str, seconds: float = 0.25) -> None:
    """Delete a file, even one that is read-only, which Windows protects."""
    try:
        os.unlink(file)
    except PermissionError:
        if sys.platform != "win32":
            raise
        os.chmod(file, stat.S_IWRITE)
        when_free(lambda: os.unlink(file), seconds)


def open_to_append(file: str) -> int:
    """Open a file so that each write goes to its end, even if another program has just added to it."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        # `O_APPEND` is a seek and then a write there, which would overwrite whatever came between the two.
        handle = _winapi.CreateFile(file, _APPEND_ONLY, _SHARE_ALL, 0, _winapi.OPEN_EXISTING, 0, 0)
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)
    return os.open(file, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)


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
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)  # fsync stops at the drive's own cache there
        except OSError as error:
            # Network volumes lack it. Any other failure stands, since a second sync may succeed with the data lost.
            if error.errno not in _UNSUPPORTED:
                raise
            os.fsync(descriptor)
    else:
        os.fsync(descriptor)


def sync_directory(path: str) -> None:
    if sys.platform != "win32":  # Windows cannot open a directory, and NTFS journals names by itself
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # as on some network volumes, whose server keeps the names
                raise
        finally:
            os.close(descriptor)


def rename_new(source: str, destination: str) -> None:
    """Rename, raising `FileExistsError` where a plain rename would replace the destination."""
    if sys.platform == "win32":
        when_free(lambda: os.rename(source, destination))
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
    if code in _UNSUPPORTED:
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


@functools.cache
def boot_id() -> str:
    """Names this boot of this machine. Neither sleep nor a change of the clock changes it, if the system names it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().replace("-", "")[:16]
    import hashlib
    import socket

    # A Mac's host name follows the network that it is on, so it must not be a part of the usual answer.
    name = _boot_session() or f"{socket.gethostname()} {round(boot_time() / 60)}"
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _boot_session() -> str | None:
    """What macOS or Windows calls this boot."""
    with contextlib.suppress(OSError, ImportError, AttributeError):
        if sys.platform == "darwin":
            import ctypes

            value = ctypes.create_string_buffer(64)
            size = ctypes.c_size_t(len(value))
            sysctl = ctypes.CDLL(None).sysctlbyname
            if sysctl(b"kern.bootsessionuuid", value, ctypes.byref(size), None, ctypes.c_size_t(0)) == 0:
                return value.value.decode()
        elif sys.platform == "win32":
            import winreg

            with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _WINDOWS_BOOTS) as key:
                return f"{os.environ.get('COMPUTERNAME')} {winreg.QueryValueEx(key, 'BootId')[0]}"
    return None


def boot_time() -> float:
    """When this machine started, by a clock that runs on during sleep."""
    if sys.platform == "linux":
        running = time.clock_gettime(time.CLOCK_BOOTTIME)
    elif sys.platform == "darwin":
        running = time.clock_gettime(time.CLOCK_MONOTONIC)  # `time.monotonic` is another clock there, which stops
    else:
        running = time.monotonic()
    return time.time() - running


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
