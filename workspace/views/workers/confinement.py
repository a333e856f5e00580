"""Having the kernel refuse a process every write outside one directory, with Linux's Landlock.

Only a process that is confined so may read a blob in place. Any other gets a copy.
"""

from __future__ import annotations

import functools
import os
import struct
import sys
from typing import Any

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_VERSION_THAT_STOPS_TRUNCATION = 3
_PATH_BENEATH = 1
_NO_NEW_PRIVILEGES = 38
_EVERY_WRITE = 0x7FFF & ~0b1101  # the first fifteen rights, less those to execute and to read files and directories


@functools.cache
def is_available() -> bool:
    if sys.platform != "linux" or os.uname().machine not in ("x86_64", "aarch64"):
        return False
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, 1) >= _VERSION_THAT_STOPS_TRUNCATION
    except (OSError, ImportError):
        return False


def confine(folder: str) -> None:
    """Allow writes only beneath `folder`, for this thread and for those that it starts afterwards."""
    if sys.platform != "linux":
        raise OSError("only Linux has Landlock")
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("=Q", _EVERY_WRITE), 8, 0)
    rule = struct.pack("=Qi", _EVERY_WRITE, os.open(folder, os.O_PATH))
    _call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)


def _call(name: str, *arguments: Any) -> int:
    """Call a function of the C library, and raise `OSError` if it fails."""
    import ctypes

    words = [ctypes.c_long(one) if isinstance(one, int) else one for one in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
