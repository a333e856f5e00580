"""Storage whose Nth call fails, and a disk that forgets what was not synced."""

import errno
import os
import threading
from pathlib import Path

from workspace import OutcomeUnknown, Unavailable
from workspace.backends import disk
from workspace.backends.objects import Changed
from workspace.errors import from_os_error

READS = ("stamp", "read", "listing", "get", "get_many", "head")
WRITES = ("upload", "sync", "append", "truncate", "delete", "_sync_folder", "put", "copy")
WAYS = ("not done", "done", "dies", "full")


class Died(BaseException):
    pass


class Fault:
    """At call `n`: it is "not done"; it is "done" and reported failed; the process "dies"; the disk is "full" from
    then on; or, in a bucket, it is "resent", and refused for its own first copy."""

    def __init__(self, handle, n, way):
        self.left, self.way, self.struck, self.armed = n, way, False, True
        storage = handle._access.store.storage
        target = getattr(storage, "objects", storage)
        for name in (*READS, *WRITES):
            if hasattr(target, name):
                setattr(target, name, self._wrapped(name, getattr(target, name)))

    def _wrapped(self, name, real):
        def call(*args, **options):
            if self.struck and self.way == "dies":
                raise Unavailable("dead") if _in_background() else Died
            # A read that was done, or a death before one, is no different from the cases beside it.
            counts = self.armed and not _in_background() and (name in WRITES or self.way == "not done")
            self.left -= counts
            if not counts or self.left > 0 or (self.struck and self.way != "full"):
                return real(*args, **options)
            self.struck = True
            if self.way == "dies":
                raise Died
            if self.way == "full":
                if name == "append":
                    real(args[0], args[1][: len(args[1]) // 2])
                elif name not in ("upload", "put"):
                    return real(*args, **options)
                raise from_os_error(OSError(errno.ENOSPC, "No space left on device"), "write")
            if self.way != "not done":
                result = real(*args, **options)
                if self.way == "resent":
                    if name == "put" and len(args) > 2:
                        raise Changed
                    return result
            raise OutcomeUnknown("injected") if name == "put" and self.way == "done" else Unavailable("injected")

        return call


def _in_background():
    return threading.current_thread().name.startswith("workspace-")


class Platter:
    """What a disk really holds of the log and the blobs: the names and the bytes as they were last synced."""

    def __init__(self, root, monkeypatch):
        self.folders = [Path(root, ".workspace", name) for name in ("log", "blobs")]
        self.names = {folder: self._names(folder) for folder in self.folders}
        self.open = [os.open(file, os.O_RDONLY) for folder in self.folders for file in folder.iterdir()]
        self.bytes = {os.fstat(one).st_ino: os.pread(one, 1 << 24, 0) for one in self.open}
        monkeypatch.setattr(disk, "sync_file", self._sync_file)
        monkeypatch.setattr(disk, "sync_directory", lambda path: self.names.update({Path(path): self._names(path)}))

    def cut_the_power(self):
        for folder in self.folders:
            for file in list(folder.iterdir()):
                file.unlink()
            for name, inode in self.names[folder].items():
                (folder / name).write_bytes(self.bytes.get(inode, b""))
        for descriptor in self.open:
            os.close(descriptor)

    def _names(self, folder):
        return {entry.name: entry.stat().st_ino for entry in os.scandir(folder)}

    def _sync_file(self, descriptor):
        inode = os.fstat(descriptor).st_ino
        for file in (folder / name for folder in self.folders for name, n in self._names(folder).items() if n == inode):
            self.open.append(os.open(file, os.O_RDONLY))  # so that its number is not used again
            self.bytes[inode] = file.read_bytes()
