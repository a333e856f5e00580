"""Whose new files are, where several users share a directory.

What root makes in somebody's directory is given to that person. Otherwise one `sudo`, or one run in a container,
would leave files that the workspace's owner can neither write nor erase.
"""

from __future__ import annotations

import contextlib
import os
import stat
import sys


def is_root() -> bool:
    return sys.platform != "win32" and os.geteuid() == 0


def give(file: int | str, uid: int, gid: int) -> None:
    """Set the owner and the group, as far as this user may. -1 leaves one as it is. A link is not followed."""
    if sys.platform == "win32":
        return
    with contextlib.suppress(OSError):
        os.chown(file, uid if is_root() else -1, gid, follow_symlinks=isinstance(file, int))


def inherit(file: int | str, directory: os.stat_result) -> None:
    """Give a new file the owner and the group that it should have in a directory, wherever it was made."""
    if is_root() and directory.st_uid != 0:
        give(file, directory.st_uid, directory.st_gid)
    elif directory.st_mode & stat.S_ISGID:
        give(file, -1, directory.st_gid)


def copy_access(descriptor: int, replaced: os.stat_result, mode: int | None = None) -> None:
    """Give a new file the group and, for root, the owner of the one that it replaces, and `mode` or its own."""
    if sys.platform == "win32":
        return
    if mode is None:
        mode = replaced.st_mode & 0o777
    new = os.fstat(descriptor)
    if (new.st_uid, new.st_gid) != (replaced.st_uid, replaced.st_gid):
        give(descriptor, replaced.st_uid, replaced.st_gid)
    if new.st_mode & 0o777 != mode:
        os.fchmod(descriptor, mode)


def create_file(path: str, flags: int) -> int:
    """Open a file that must not exist yet, with all the permissions that the umask allows."""
    descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o666)
    if is_root():
        with contextlib.suppress(OSError):
            inherit(descriptor, os.stat(os.path.dirname(path)))
    return descriptor


def opener(path: str, flags: int) -> int:
    """The `opener` for `open`, wherever that may create a file."""
    if is_root() and flags & os.O_CREAT:
        with contextlib.suppress(FileExistsError):
            return create_file(path, flags)
    return os.open(path, flags, 0o666)


def make_directory(path: str) -> None:
    """Make one level, unless it is there."""
    try:
        os.mkdir(path)
    except FileExistsError:
        return
    if is_root():
        inherit(path, os.stat(os.path.dirname(path)))


def make_directories(path: str) -> None:
    """Make every level that is missing."""
    parent = os.path.dirname(path)
    if parent != path and not os.path.isdir(parent):
        make_directories(parent)
    make_directory(path)


def share_files(directory: str) -> None:
    """Open the files in a directory to all who may use the directory. For those that a library makes private."""
    if sys.platform == "win32":
        return
    folder = os.stat(directory)
    mode = folder.st_mode & 0o666
    with os.scandir(directory) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):  # it is gone, or is another user's, who has shared it
                found = entry.stat(follow_symlinks=False)
                is_own = stat.S_ISREG(found.st_mode) and found.st_uid == os.geteuid() and found.st_nlink == 1
                if is_own and (found.st_mode & 0o777 != mode or found.st_uid != folder.st_uid):
                    # Through a descriptor, so that root cannot be led elsewhere by a link that appears meanwhile.
                    descriptor = os.open(entry.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                    try:
                        os.fchmod(descriptor, mode)
                        inherit(descriptor, folder)
                    finally:
                        os.close(descriptor)
