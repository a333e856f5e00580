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
                # `sweep` must not find the lock before it is held, so it gets its name only now.
                try:
                    os.rename(lock.path, f"{folder}/in-use")
                except OSError:  # Windows cannot rename an open file, so there a mark says that `new` counts
                    os.mkdir(f"{folder}/held")
                yield files
    except OSError as error:
        raise from_os_error(error, "work in the directory for temporary files") from error


def sweep() -> None:
    """Remove the directories of processes that were killed."""
    for folder in glob.glob(f"{glob.escape(tempfile.gettempdir())}/{_PREFIX}*"):
        lock = "new" if os.path.exists(f"{folder}/held") else "in-use"
        if OsLock(f"{folder}/{lock}").is_free():
            # The copies go first: while a worker that outlived its parent has one open, the lock stays for next time.
            shutil.rmtree(f"{folder}/files", ignore_errors=True)
            if not os.path.exists(f"{folder}/files"):
                shutil.rmtree(folder, ignore_errors=True)
