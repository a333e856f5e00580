"""Asking the system whether a program has a file open for writing."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
from collections.abc import Sequence

_LSOF_SECONDS = 10.0
_SHARE_READ_AND_DELETE = 1 | 4
_SHARING_VIOLATION = 32


def has_writer(file: str, descriptor: int) -> bool | None:
    """The quick answer, for a file that this process has open for reading as `descriptor`.

    It is `None` where the system cannot tell: on macOS, and on Linux for another user's file or a network disk.
    """
    if sys.platform == "linux":
        import fcntl
        import signal

        try:
            # The kernel refuses a read lease while the file has a writer. If a program opens the file while we have
            # the lease, we are sent a signal. The default, SIGIO, would kill this process; SIGURG is ignored.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except OSError as error:
            return True if error.errno == errno.EAGAIN else None
        return False
    elif sys.platform == "win32":  # noqa: RET505 (mypy needs the branches)
        import _winapi

        try:
            # To open a file without sharing it with writers fails while it has one.
            handle = _winapi.CreateFile(
                file, _winapi.GENERIC_READ, _SHARE_READ_AND_DELETE, 0, _winapi.OPEN_EXISTING, 0, 0
            )
        except OSError as error:
            return True if error.winerror == _SHARING_VIOLATION else None
        _winapi.CloseHandle(handle)
        return False
    else:
        return None


def with_writers(files: Sequence[str]) -> set[str]:
    """Those of these files, whose own names are ASCII and differ, that `lsof` finds open for writing.

    This is the slow answer, for many files at once. `lsof` comes with macOS. It sees only this user's programs.
    """
    import shutil
    import subprocess

    program = shutil.which("lsof") or shutil.which("lsof", path="/usr/sbin")  # which a desktop app's PATH may lack
    if program is None or not files:
        return set()
    written = set()
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        command = [program, "-w", "-n", "-P", "-F", "an", "--", *files]
        listing = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LSOF_SECONDS).stdout
        access = b""
        for line in listing.splitlines():  # for each descriptor, a line `a<access>` and then a line `n<path>`
            if line.startswith(b"a"):
                access = line[1:]
            elif line.startswith(b"n") and access in (b"w", b"u"):
                written.add(os.path.basename(os.fsdecode(line)))
    return {file for file in files if os.path.basename(file) in written}
