"""Private directories for an engine's files. They hold copies of content, so those of killed processes are swept."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator

from workspace.backends.oslock import OsLock
from workspace.errors import from_os_error

_PREFIX = "workspace-scratch-"


@contextlib.contextmanager
def scratch() -> Iterator[str]:
    """A directory that is gone afterwards."""
    try:
        with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder:
            files = os.path.join(os.path.realpath(folder), "files")
            os.mkdir(files)
            with OsLock(f"{folder}/new") as lock:
                # The lock gets the name that `sweep` looks for only once it is held. Windows cannot rename it then.
                with contextlib.suppress(OSError):
                    os.rename(lock.path, f"{folder}/in-use")
                yield files
    except OSError as error:
        raise from_os_error(error, "work in the directory for temporary files") from error


def sweep() -> None:
    """Remove the directories of processes that were killed."""
    for lock in glob.glob(f"{glob.escape(tempfile.gettempdir())}/{_PREFIX}*/in-use"):
        if OsLock(lock).is_free():
            shutil.rmtree(os.path.dirname(lock), ignore_errors=True)
