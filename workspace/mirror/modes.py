"""What a version keeps of its file's permissions: whether it is executable, and from whom it is withheld."""

from __future__ import annotations

import os
import stat
import sys

from workspace.store.content.model import USUAL_MODE

_EXECUTE = 0o111
_CLASSES = ((stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO))  # each one's bit for reading, and all its bits


def of_file(seen: os.stat_result, root: str) -> int | None:
    """The mode to store, or `None` where the system has none.

    What the folder itself withholds, as under a strict umask, says nothing of this file.
    """
    if sys.platform == "win32":
        return None
    mode = USUAL_MODE | _EXECUTE if seen.st_mode & stat.S_IXUSR else USUAL_MODE
    for read, everything in _CLASSES:
        if not seen.st_mode & read and os.stat(root).st_mode & read:
            mode &= ~everything
    return mode


def changed(present: int, old: int, new: int) -> int:
    """The permissions for a file that has `present` and goes from one stored mode to another. They never widen."""
    if old == new:
        return present
    present &= new | _EXECUTE
    if not new & stat.S_IXUSR:
        return present & ~_EXECUTE
    return (present | (present & 0o444) >> 2) & new
