"""Storage in a local directory."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from workspace.backends import ownership
from workspace.backends.base import META, Missing, Polling, Stamp, Stored
from workspace.backends.oslock import OsLock
from workspace.backends.system import (
    BINARY,
    NO_FOLLOW,
    is_litter,
    read_at,
    remove,
    rename_new,
    start_writing_back,
    sync_directory,
    sync_file,
    when_free,
    write_all,
)
from workspace.errors import from_os_error

_IN_USE_SECONDS = 5.0  # how long Windows may refuse a file because another process is reading or replacing it


class Disk:
    """The `AppendableStorage` that owns the files beneath a directory's `.workspace/`.

    It keeps no descriptor between calls, so a fork or a replaced file cannot leave it with a stale one.
    """

    polling = Polling(shortest=0.001, longest=0.025, slowing=0.05, per_waiter=0.004, claim=2.0)

    def __init__(self, root: str) -> None:
        self.location = root
        self.local = os.path.join(root, META)

    def check_usable(self) -> None:
        """Any directory will do. In a repository, `git add` would take the store in, and `git clean` delete it."""
        self.create(".gitignore", b"*\n")

    def open_cache(self, identity: str) -> None:
        """The directory holds its own cache."""

    def now(self) -> float:
        return time.time()

    def stamp(self, name: str) -> Stamp | None:
        try:
            status = os.stat(f"{self.local}/{name}")
        except FileNotFoundError:
            return None
        except OSError as error:
            raise from_os_error(error, f"read {self.local}/{name}") from error
        return Stamp(status.st_size, status.st_ino, status.st_mtime_ns)

    def read(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        try:
            descriptor = when_free(lambda: os.open(f"{self.local}/{name}", os.O_RDONLY | BINARY))
            try:
                if length is None:
                    length = max(0, os.fstat(descriptor).st_size - offset)
                data = read_at(descriptor, offset, length)
                while len(data) < length:
                    more = read_at(descriptor, offset + len(data), length - len(data))
                    if not more:
                        break
                    data += more
                return data
            finally:
                os.close(descriptor)
        except FileNotFoundError:
            raise Missing(name) from None
        except OSError as error:
            raise from_os_error(error, f"read {self.local}/{name}") from error

    def file(self, name: str) -> str | None:
        return f"{self.local}/{name}"

    def create(self, name: str, data: bytes) -> bool:
        temporary = f"{name}.{os.urandom(8).hex()}.tmp"
        path = f"{self.local}/{name}"
        try:
            self.upload(temporary, [data])
            self.sync(temporary)
            try:
                rename_new(f"{self.local}/{temporary}", path)
                created = True
            except FileExistsError:
                created = False
            # The loser of a race syncs too: it goes on to rely on the winner's object.
            sync_directory(os.path.dirname(path))
        except OSError as error:
            raise from_os_error(error, f"write to {self.location}") from error
        finally:
            with contextlib.suppress(OSError):
                os.unlink(f"{self.local}/{temporary}")
        return created

    def upload(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        path = f"{self.local}/{name}"
        try:
            try:
                descriptor = ownership.create_file(path, os.O_WRONLY | BINARY)
            except FileNotFoundError:
                _make_durable_directory(os.path.dirname(path))
                descriptor = ownership.create_file(path, os.O_WRONLY | BINARY)
        except OSError as error:
            raise from_os_error(error, f"write to {self.location}") from error
        try:
            for chunk in chunks:  # the source's own errors are the caller's, so they stay outside the `try`
                try:
                    write_all(descriptor, chunk)
                    start_writing_back(descriptor, len(chunk))
                except OSError as error:
                    raise from_os_error(error, f"write to {self.location}") from error
        finally:
            os.close(descriptor)

    def sync(self, name: str, *, new: bool = False) -> None:
        path = f"{self.local}/{name}"
        try:
            descriptor = os.open(path, os.O_WRONLY | BINARY)
            try:
                sync_file(descriptor)
            finally:
                os.close(descriptor)
            if new:
                sync_directory(os.path.dirname(path))
        except OSError as error:
            raise from_os_error(error, f"sync {path}") from error

    def listing(self, folder: str, after: str = "") -> Iterator[Stored]:
        try:
            names = sorted(os.listdir(f"{self.local}/{folder}"))
        except FileNotFoundError:
            return
        except OSError as error:
            raise from_os_error(error, f"list {self.local}/{folder}") from error
        for name in names:
            if name <= after:
                continue
            # A file may be deleted after it was listed.
            if stamp := self.stamp(f"{folder}/{name}"):
                yield Stored(name, stamp.size, stamp.modified / 1e9)

    def delete(self, name: str) -> None:
        try:
            remove(f"{self.local}/{name}", _IN_USE_SECONDS)
        except FileNotFoundError:
            return
        except OSError as error:
            raise from_os_error(error, f"delete {self.local}/{name}") from error

    def delete_many(self, names: Sequence[str]) -> None:
        for name in names:
            self.delete(name)
        for folder in {name.rpartition("/")[0] for name in names}:
            self._sync_folder(folder)

    def rewrite(self, changes: Mapping[str, Callable[[bytes], bytes]]) -> None:
        for name, change in changes.items():
            with self.commit_lock():
                old = self.read(name)
                new = change(old)
                if new != old:
                    temporary = f"{name}.{os.urandom(8).hex()}.tmp"
                    self.upload(temporary, [new])
                    self.sync(temporary)
                    self._replace(f"{self.local}/{temporary}", f"{self.local}/{name}")
                # Still under the lock, or another process could append to a file whose name a power cut would undo.
                self._sync_folder(name.rpartition("/")[0])

    def _replace(self, new: str, old: str) -> None:
        """The new file is open to the same users as the old, whoever wrote it and with whatever umask."""
        try:
            replaced = os.stat(old)
            descriptor = os.open(new, os.O_RDONLY | NO_FOLLOW)
            try:
                ownership.copy_access(descriptor, replaced)
            finally:
                os.close(descriptor)
            when_free(lambda: os.replace(new, old), _IN_USE_SECONDS)
        except OSError as error:
            raise from_os_error(error, f"write to {self.location}") from error

    def is_empty(self) -> bool:
        """The litter of file managers does not count, nor does a `.workspace/` that has nothing stored in it."""
        if not os.path.isdir(self.location):
            return True
        if not all(name == META or is_litter(name) for name in os.listdir(self.location)):
            return False
        names = (name for _, _, files in os.walk(self.local) for name in files)
        return all(name == ".gitignore" or name.endswith(".tmp") or is_litter(name) for name in names)

    def leftovers(self) -> list[Stored]:
        with self.commit_lock():  # temporary files in the log's folder are written only under this lock
            found = [one for one in self.listing("log") if one.name.endswith((".tail", ".tmp"))]
        return [one._replace(name=f"log/{one.name}") for one in found]

    def unfinished(self) -> list[Stored]:
        return []

    def discard(self, found: list[Stored]) -> None:
        self.delete_many([one.name for one in found])

    def unreachable_copies(self) -> list[str]:
        return []

    def _sync_folder(self, folder: str) -> None:
        try:
            sync_directory(f"{self.local}/{folder}")
        except OSError as error:
            raise from_os_error(error, f"sync {self.local}/{folder}") from error

    def commit_lock(self) -> OsLock:
        return OsLock(f"{self.local}/locks/commit.lock")

    def append(self, name: str, data: bytes) -> None:
        try:
            descriptor = os.open(f"{self.local}/{name}", os.O_WRONLY | os.O_APPEND | BINARY)
            try:
                write_all(descriptor, data)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise from_os_error(error, f"write to {self.location}") from error

    def truncate(self, name: str, size: int) -> None:
        try:
            os.truncate(f"{self.local}/{name}", size)
        except OSError as error:
            raise from_os_error(error, f"write to {self.location}") from error


def _make_durable_directory(path: str) -> None:
    parent = os.path.dirname(path)
    if not os.path.isdir(parent):
        _make_durable_directory(parent)
    ownership.make_directory(path)
    sync_directory(parent)
