"""A SQLite database that the processes of one machine share, and that may vanish or break at any time."""

from __future__ import annotations

import contextlib
import errno
import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from workspace.backends import ownership
from workspace.backends.oslock import LOCK_TIMEOUT, OsLock
from workspace.backends.system import on_fork
from workspace.errors import Unavailable

T = TypeVar("T")

_ATTEMPTS = 3
_BUSY_SECONDS = 0.1
_PATIENT_SECONDS = 6.0
_COPIED_BYTES_A_SECOND = 200e6
_STALLED_CHECK_SECONDS = 0.5
_PRIVATE_SECONDS = 30.0
_QUICK_CHECK_SECONDS = 0.0005
_FULL_CHECK_SECONDS = 0.02
_SHM_BYTES = 32768
_SUFFIXES = ("", "-wal", "-shm")
_DISCARDED = ".discarded"
"""A file with this suffix says that the database beside it counts as deleted. Windows does not delete an open one."""
_DAMAGE_CODES = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT}

_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_databases_lock = threading.Lock()
_held_for_fork: list[Database] = []


class Damaged(Exception):
    """Raised by a job that finds the database's content to be wrong."""


class InUse(Unavailable):
    """Another process keeps the database locked, and the caller would rather not wait."""


class Database:
    """Runs jobs against the database, and starts an empty one in place of one that is broken or gone.

    A file's name is never used twice, so a process that still has the old one open cannot mix its write-ahead log
    with the new one's. Where the directory cannot be written, or a stalled process blocks it, jobs run against a
    private database in memory for a while. A derived one starts as a copy, so that nobody waits for such a process.
    """

    def __init__(self, directory: str, stem: str, schema: str, *, derived: bool) -> None:
        """The file's name starts with `stem`. A database is `derived` if all of it can be rebuilt from the log."""
        self._directory, self._stem, self._schema = directory, stem, schema
        self._derived = derived
        self._connection: sqlite3.Connection | None = None
        self._path: str | None = None
        self._inodes: tuple[int, ...] | None = None
        self._next_quick_check = self._next_full_check = 0.0
        self._lock = threading.RLock()
        self._patience = threading.local()
        self._stalled: str | None = None  # the shared file, while another process keeps it locked
        self.generation = 0
        """Rises whenever the connection is replaced, so that users can drop what they remember of it."""
        self.refusal: OSError | None = None
        """Why the shared file could not be opened at the last try, if the system said why."""
        with _databases_lock:
            _databases.add(self)

    @property
    def private(self) -> bool:
        """Whether jobs run in memory for now, where other processes do not see them."""
        return self._connection is not None and self._path is None

    def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """Run `job`, which must be safe to repeat, with no other thread in the database."""
        with self._lock:
            attempt = 0
            waited = 0.0
            while True:
                try:
                    is_check_due = time.monotonic() >= self._next_quick_check
                    if self._connection is None or (is_check_due and not self._quick_check()):
                        self._full_check(shared=attempt < _ATTEMPTS)
                    assert self._connection is not None
                    return job(self._connection)
                except (sqlite3.ProgrammingError, sqlite3.InterfaceError):
                    raise
                except (sqlite3.Error, Damaged) as error:
                    if _is_busy(error) and self._connection and self._path and self._inodes:
                        waited += _BUSY_SECONDS
                        if waited < self._seconds_to_wait():
                            continue
                        if self._derived and self._copy_to_memory():
                            continue
                        if getattr(self._patience, "seconds", None) == 0:
                            raise InUse(f"Another process is using the {self._stem}.", "try again.") from error
                        attempt = max(attempt, _ATTEMPTS - 1)
                    attempt += 1
                    if attempt > _ATTEMPTS:
                        raise Unavailable(
                            f"Cannot use the {self._stem} in {self._directory}: {error}.",
                            "check the disk and the free memory, then try again.",
                        ) from error
                    self._disconnect(discard=_is_damage(error))

    @contextlib.contextmanager
    def waiting(self, seconds: float) -> Iterator[None]:
        """How long this thread's jobs wait for another process. With 0, one that it blocks raises `InUse`."""
        before = getattr(self._patience, "seconds", None)
        self._patience.seconds = seconds
        try:
            yield
        finally:
            self._patience.seconds = before

    def _seconds_to_wait(self) -> float:
        seconds: float | None = getattr(self._patience, "seconds", None)
        if seconds is not None:
            return seconds
        if self._derived and self._path:  # about as long as doing without it would take
            with contextlib.suppress(OSError):
                return min(_PATIENT_SECONDS, 2 * _BUSY_SECONDS + os.stat(self._path).st_size / _COPIED_BYTES_A_SECOND)
        return _PATIENT_SECONDS

    def _copy_to_memory(self) -> bool:
        """A writer never keeps others from reading what it has committed."""
        assert self._connection is not None
        copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        try:
            self._connection.backup(copy, progress=_fail_if_busy)
        except sqlite3.Error:
            copy.close()
            return False
        stalled = self._path
        self._disconnect(discard=False)
        self._connection, self._stalled = copy, stalled
        self.generation += 1
        self._next_full_check = time.monotonic() + _STALLED_CHECK_SECONDS
        return True

    def purge(self) -> None:
        """Leave no trace of deleted rows. SQLite's `secure_delete` would miss the copies that balancing leaves."""
        with self.waiting(_PATIENT_SECONDS):
            self.run(lambda db: db.execute("VACUUM"))
        deadline = time.monotonic() + LOCK_TIMEOUT
        while not self.run(_empty_write_ahead_log):
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"Another process has been using the {self._stem} in {self._directory} for {LOCK_TIMEOUT:.0f} s.",
                    "resume or end any suspended process that uses this workspace, then try again.",
                )
            time.sleep(0.01)
        self._delete_older_files()

    def close(self) -> None:
        with self._lock:
            self._disconnect(discard=False)

    def __del__(self) -> None:
        self.close()

    def before_fork(self) -> None:
        """Close the file, and keep other threads out until `after_fork`.

        A child that inherits a connection believes that it holds file locks which only its parent holds.
        """
        self._lock.acquire()
        if not self.private:
            self.close()

    def after_fork(self) -> None:
        self._lock.release()

    def _delete_older_files(self) -> None:
        """Delete the files of earlier databases, including those of other versions of the schema."""
        family = self._stem.rstrip("0123456789")
        current = os.path.basename(self._path or "/none")
        if not os.path.isdir(self._directory):
            return
        # With no file open we cannot tell which one is in use, and may delete only what can be rebuilt.
        if self._derived or self._path:
            names = [name for name in os.listdir(self._directory) if name.startswith(family) and ".db" in name]
            _delete(os.path.join(self._directory, name) for name in names if not name.startswith(current))

    def _quick_check(self) -> bool:
        """False if a full check is needed.

        Looks only at the `-shm` file, which is mapped into memory and would crash this process if it were cut short.
        """
        now = time.monotonic()
        self._next_quick_check = now + _QUICK_CHECK_SECONDS
        if now >= self._next_full_check:
            return False
        return self._inodes is None or _shm_inode(f"{self._path}-shm") == self._inodes[-1]

    def _full_check(self, shared: bool) -> None:
        """Reconnect if the files were replaced: to the shared database if `shared` and possible, else in memory."""
        if self._path is not None and _inodes(self._path) != self._inodes:
            self._disconnect(discard=False)
        if self._stalled and self._connection and _is_locked(self._stalled):
            self._next_full_check = time.monotonic() + _STALLED_CHECK_SECONDS
            return
        self._stalled = None
        if self._path is None and shared:
            self.refusal = None
            try:
                self._open_shared()
            except OSError as error:
                self.refusal = error.with_traceback(None)
        if self._connection is None:
            self._connection = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            self._connection.executescript(self._schema)
            self.generation += 1
        self._next_full_check = time.monotonic() + (_PRIVATE_SECONDS if self._path is None else _FULL_CHECK_SECONDS)

    def _open_shared(self) -> None:
        path = self._find() or self._create()
        self._widen(path)
        for file in (path + suffix for suffix in _SUFFIXES):
            # Asked twice, since another process may create or delete the file between any two of these calls.
            if not os.access(file, os.W_OK) and os.path.exists(file) and not os.access(file, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), file)
        self._disconnect(discard=False)
        self._path = path
        self._connection = _connect(path, "rw")
        self.generation += 1
        self._connection.execute("PRAGMA busy_timeout=2000")  # another process may be recovering or closing it
        self._connection.execute("PRAGMA synchronous=NORMAL")
        self._connection.execute("PRAGMA wal_autocheckpoint=8000")
        self._connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        self._connection.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000:.0f}")
        self._inodes = _inodes(path)
        if self._inodes is None:
            raise Damaged("its write-ahead log is missing")

    def _widen(self, path: str) -> None:
        """Give a database that SQLite created, as 0644, the permissions that the umask gave the lock beside it."""
        with contextlib.suppress(OSError):  # only its owner can
            allowed = os.stat(f"{self._directory}/{self._stem}.lock").st_mode & 0o666
            if allowed & 0o022 and os.lstat(path).st_mode & 0o777 == allowed & 0o644 and not ownership.is_root():
                for suffix in _SUFFIXES:
                    os.chmod(path + suffix, allowed)

    def _find(self) -> str | None:
        try:
            names = [name for name in os.listdir(self._directory) if name.startswith(f"{self._stem}-")]
        except FileNotFoundError:
            return None
        oldest = min((name for name in names if name.endswith(".db") and name + _DISCARDED not in names), default=None)
        return os.path.join(self._directory, oldest) if oldest else None

    def _create(self) -> str:
        lock = OsLock(f"{self._directory}/{self._stem}.lock")
        if not lock.acquire(2.0):
            raise TimeoutError
        try:
            # Another process may have created it while we waited for the lock.
            if path := self._find():
                return path
            names = [name for name in os.listdir(self._directory) if name.startswith(f"{self._stem}-")]
            _delete(os.path.join(self._directory, name) for name in names)
            path = os.path.join(self._directory, f"{self._stem}-{time.time_ns():x}{os.urandom(4).hex()}.db")
            # SQLite would create it as 0644 whatever the umask allows. Its other files take after this one.
            os.close(ownership.create_file(f"{path}.tmp", os.O_WRONLY))
            with contextlib.closing(_connect(f"{path}.tmp", "rw")) as connection:
                connection.execute("PRAGMA page_size=2048")  # a commit writes a whole page for each index
                connection.executescript(f"BEGIN; {self._schema}; COMMIT; PRAGMA journal_mode=WAL")
            os.rename(f"{path}.tmp", path)
            return path
        finally:
            lock.release()

    def _disconnect(self, *, discard: bool) -> None:
        connection, path = self._connection, self._path
        self._connection = self._path = None
        # Closing could checkpoint an orphaned write-ahead log into a file that others use, so that file is deleted
        # first. A database that cannot be rebuilt is kept all the same. Its log is orphaned only by a process that had
        # checkpointed it, and took itself for the last user because this one lost its locks by copying the workspace.
        orphaned = path is not None and self._inodes is not None and _inodes(path) != self._inodes
        if path is not None and (discard or (orphaned and self._derived)):
            _discard(path)
        self._inodes = None
        if connection is not None:
            connection.close()


def _connect(path: str, mode: str) -> sqlite3.Connection:
    quoted = path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    return sqlite3.connect(
        f"file:{quoted}?mode={mode}", timeout=_BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False
    )


def _empty_write_ahead_log(db: sqlite3.Connection) -> bool:
    """False if another process is in the way."""
    is_busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
    return not is_busy


def _inodes(path: str) -> tuple[int, ...] | None:
    """What identifies a database's files, or `None` if one is missing or the mapped one was cut short."""
    if sys.platform == "win32" and os.path.exists(path + _DISCARDED):
        return None
    try:
        main, wal, shm = os.stat(path), os.stat(f"{path}-wal"), _shm_inode(f"{path}-shm")
    except OSError:
        return None
    return None if shm is None else (main.st_ino, wal.st_ino, shm)


def _shm_inode(path: str) -> int | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino if status.st_size >= _SHM_BYTES else None


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY


def _fail_if_busy(status: int, *_: int) -> None:
    """A backup would try again for ever."""
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise sqlite3.OperationalError("database is locked")


def _is_locked(path: str) -> bool:
    try:
        with contextlib.closing(_connect(path, "rw")) as db:
            db.executescript("PRAGMA busy_timeout=0; BEGIN IMMEDIATE; ROLLBACK")
    except sqlite3.Error as error:
        return _is_busy(error)
    return False


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", None)
    return code is None or code & 0xFF in _DAMAGE_CODES or code == sqlite3.SQLITE_IOERR_SHORT_READ


def _discard(path: str) -> None:
    """Take a database that this process has open out of use, for every process."""
    if sys.platform == "win32":
        with contextlib.suppress(OSError), open(path + _DISCARDED, "wb"):
            pass
    else:
        _delete(path + suffix for suffix in _SUFFIXES)


def _delete(files: Iterable[str]) -> None:
    """Delete the files of databases. One that Windows keeps for another process is emptied, and keeps its mark."""
    for file in sorted(files):  # so a database comes before its mark
        if file.endswith(_DISCARDED) and os.path.exists(file.removesuffix(_DISCARDED)):
            continue
        try:
            os.unlink(file)
        except OSError:
            if sys.platform == "win32" and not file.endswith("-shm"):  # which is mapped, and has no content
                with contextlib.suppress(OSError):
                    os.truncate(file, 0)


def _before_fork() -> None:
    _databases_lock.acquire()
    _held_for_fork.extend(_databases)
    for database in _held_for_fork:
        database.before_fork()


def _after_fork() -> None:
    while _held_for_fork:
        _held_for_fork.pop().after_fork()
    _databases_lock.release()


on_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
