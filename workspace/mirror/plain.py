"""Reading and replacing plain files without following a link or dropping anybody's save."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator

from workspace.backends import ownership
from workspace.backends.system import BINARY, NO_FOLLOW, exchange, remove, rename_new, when_free, write_all
from workspace.backends.writers import has_writer
from workspace.mirror.checkouts import stamp_of
from workspace.store.content.model import BLOCK_BYTES

SETTLE_SECONDS = 0.2
"""A file has settled when it has been left alone for this long."""
SETTLE_OPEN_SECONDS = 2.0
"""The same for a file that a program has open for writing."""

_PLACE_ATTEMPTS = 3


class Changing(Exception):
    """The file is being written, or changed while it was being looked at."""

    def __init__(self, wait: float = 0.0, *, displaced: bool = False) -> None:
        self.wait = wait
        """How many seconds to wait before trying again."""
        self.displaced = displaced
        """Whether the file that stood there before was moved aside, and is still there."""


def status(file: str) -> os.stat_result | None:
    try:
        return os.lstat(file)
    except (FileNotFoundError, NotADirectoryError):
        return None


def changed_at(seen: os.stat_result) -> float:
    """When the file was last saved. Unlike the mtime, no program can set the ctime, but Windows does not give it."""
    return seen.st_mtime if sys.platform == "win32" else seen.st_ctime


def is_directory(seen: os.stat_result) -> bool:
    """Whether this is a real directory. A junction is a link that Windows shows as one."""
    if sys.platform == "win32" and seen.st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT:
        return False
    return stat.S_ISDIR(seen.st_mode)


def check_parents(root: str, path: str) -> None:
    """Refuse a path that leads through anything but real directories."""
    end = path.find("/", 1)
    while end > 0:
        found = status(f"{root}/{path[:end]}")
        if found is None:
            return
        if not is_directory(found):
            raise OSError(errno.ENOTDIR, f"{path[:end]} is a file or a symbolic link, not a directory")
        end = path.find("/", end + 1)


def require_settled(file: str, seen: os.stat_result) -> None:
    """Raise `Changing` if a save may still be under way."""
    age = abs(time.time() - changed_at(seen))
    if age < SETTLE_SECONDS:
        raise Changing(SETTLE_SECONDS - age)
    # A program that has the file open gets longer: a pause between its writes is not the end of its save.
    if age < SETTLE_OPEN_SECONDS and is_open(file):
        raise Changing(0.02)


def is_open(file: str) -> bool | None:
    """Whether a program has the file open for writing. `None` where the system cannot tell."""
    with _opened(file) as descriptor:
        return has_writer(file, descriptor)


def read(file: str, seen: os.stat_result) -> Iterator[bytes]:
    """The file's bytes, provided that it stays as it was seen until the last of them."""
    with _opened(file) as descriptor:
        while chunk := os.read(descriptor, BLOCK_BYTES):
            yield chunk
        if stamp_of(os.fstat(descriptor)) != stamp_of(seen):
            raise Changing


def sha256(file: str, seen: os.stat_result) -> str:
    digest = hashlib.sha256()
    for chunk in read(file, seen):
        digest.update(chunk)
    return digest.hexdigest()


def write(
    new: str, chunks: Iterable[bytes], modified: int, file: str, seen: os.stat_result | None, mode: int
) -> os.stat_result:
    """Write the file `new`, which is to become `file`: with `mode` and the owner of what was `seen` there, or else with
    what the umask leaves of `mode`.

    It is dated `modified`, in nanoseconds, so that even a save in the same tick of the clock changes its stamp.
    """
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY
    try:
        descriptor = os.open(new, flags, mode)
    except FileExistsError:
        remove(new)
        descriptor = os.open(new, flags, mode)
    try:
        for chunk in chunks:
            write_all(descriptor, chunk)
        if seen:
            ownership.copy_access(descriptor, seen, mode)
        else:
            ownership.inherit(descriptor, _nearest_directory(file))
    finally:
        os.close(descriptor)
    os.utime(new, ns=(modified, modified))
    return os.lstat(new)


def _nearest_directory(file: str) -> os.stat_result:
    directory = os.path.dirname(file)
    found = status(directory)
    return found or (os.stat(directory) if directory == file else _nearest_directory(directory))


def place(new: str, file: str) -> None:
    """Rename `new` to `file`. Raises `Changing` if somebody has saved a file there meanwhile."""
    for attempt in range(1, _PLACE_ATTEMPTS + 1):
        try:
            rename_new(new, file)
            return
        except FileExistsError:
            raise Changing from None
        except FileNotFoundError:
            if attempt == _PLACE_ATTEMPTS:
                raise
            # The deletion of a neighbouring file may remove the empty directory again before our next attempt.
            ownership.make_directories(os.path.dirname(file))


def swap(new: str, file: str, aside: str) -> None:
    """Put `new` in the place of `file`, which ends up at `aside`. In one step where the system can."""
    when_free(lambda: os.rename(new, aside))
    try:
        if exchange(aside, file):
            return
    except OSError as error:
        remove(aside)
        if isinstance(error, FileNotFoundError):  # somebody has just deleted the file
            raise Changing from None
        raise
    # The system cannot exchange two files. Between the next renames the name is free, and an editor may take it.
    when_free(lambda: os.rename(aside, new))
    move_aside(file, aside)
    try:
        place(new, file)
    except Changing:
        raise Changing(displaced=True) from None


def change_case(directory: str, old: str, new: str) -> None:
    """Rename a file or a folder to a name that the disk takes for the same."""
    os.rename(f"{directory}/{old}", f"{directory}/{new}")
    if old in os.listdir(directory):  # some systems do nothing when both names lead to one file
        between = f"{directory}/{new}.{os.urandom(3).hex()}"
        os.rename(f"{directory}/{old}", between)
        os.rename(between, f"{directory}/{new}")


def move_aside(file: str, aside: str) -> None:
    try:
        when_free(lambda: os.rename(file, aside))
    except FileNotFoundError:
        if os.path.isdir(os.path.dirname(aside)):  # so somebody has just deleted the file
            raise Changing from None
        raise


def is_as_seen(aside: str, seen: os.stat_result, expected_sha256: str, *, in_full: bool = False) -> bool:
    """Whether a file that was moved aside is the one that was examined."""
    with _opened(aside) as descriptor:
        if not same_file(os.fstat(descriptor), seen):
            return False
        if seen.st_size > BLOCK_BYTES:
            return not in_full or sha256(aside, os.lstat(aside)) == expected_sha256
        # On a disk with a coarse clock, only the bytes show a quick save of equal length.
        return hashlib.sha256(os.read(descriptor, seen.st_size)).hexdigest() == expected_sha256


def same_file(one: os.stat_result, other: os.stat_result) -> bool:
    """Compares all that is in a stamp but the ctime, which a rename changes."""
    return (one.st_ino, one.st_size, one.st_mtime_ns) == (other.st_ino, other.st_size, other.st_mtime_ns)


def prune(root: str, path: str) -> None:
    """Remove the directories above a deleted file that are empty now, except for the current directory."""
    folder = path.rpartition("/")[0]
    with contextlib.suppress(OSError):
        while folder and not os.path.samefile(f"{root}/{folder}", "."):
            os.rmdir(f"{root}/{folder}")
            folder = folder.rpartition("/")[0]


@contextlib.contextmanager
def _opened(file: str) -> Iterator[int]:
    try:
        descriptor = when_free(lambda: os.open(file, os.O_RDONLY | BINARY | NO_FOLLOW | getattr(os, "O_NONBLOCK", 0)))
    except FileNotFoundError:
        raise Changing from None
    try:
        yield descriptor
    finally:
        os.close(descriptor)
