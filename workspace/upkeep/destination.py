"""The place that a new workspace is copied to. A copy that was interrupted there is cleared away by the next."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workspace.backends.base import META, Missing
from workspace.backends.disk import Disk
from workspace.backends.system import is_litter, remove
from workspace.errors import InvalidInput, from_os_error
from workspace.mirror.reconcile import is_dated_as_a_checkout
from workspace.store.ids import token
from workspace.store.log import lines, segments

if TYPE_CHECKING:
    from workspace.backends.bucket import Bucket

_MARK = "unfinished"
_END = "unfinished-end"


class Destination:
    """Owns the mark which says that a copy has begun at a place, and of what.

    Call `clear`, check that the place is empty, and call `begin`. Write the log, call `seal`, write the config and the
    plain files, and call `finish`.
    """

    def __init__(self, storage: Disk | Bucket, subject: str) -> None:
        """`subject` tells what is copied. Only a copy of the same is ever cleared away."""
        self._storage = storage
        self._subject = hashlib.sha256(subject.encode()).hexdigest().encode()
        self._mark = b"%s %s\n" % (self._subject, token(16).encode())

    def clear(self) -> None:
        """Delete an unfinished copy, unless somebody has committed to it or saved a file in it."""
        if not self._read(_MARK).startswith(self._subject) or self._has_new_commits():
            return
        try:
            if isinstance(self._storage, Disk):
                _clear_directory(self._storage)
            else:
                _clear_bucket(self._storage)
        except OSError as error:
            raise from_os_error(error, f"clear {self._storage.location}") from error

    def begin(self) -> None:
        self._storage.create(_MARK, self._mark)
        self._require_own()

    def seal(self, seq: int) -> None:
        """Note the copy's last change, by which commits that others make afterwards are noticed."""
        self._require_own()
        self._storage.create(_END, b"%d" % seq)

    def finish(self) -> None:
        self._require_own()
        self._storage.delete_many([_MARK, _END])

    def _require_own(self) -> None:
        """Raise if another copy has begun here, which took this one for interrupted."""
        if self._read(_MARK) != self._mark:
            raise InvalidInput(f"Someone else is writing to {self._storage.location}.", "name a new folder.")

    def _read(self, name: str) -> bytes:
        try:
            return self._storage.read(name)
        except Missing:
            return b""

    def _has_new_commits(self) -> bool:
        if not self._read("config.json"):  # without which nobody can open it
            return False
        last = self._read(segments.segment_name(max(segments.numbers(self._storage), default=1)))
        return not last.endswith(lines.encode({"sealed": int(self._read(_END) or -1)}))


def _clear_directory(disk: Disk) -> None:
    plain_files = list(_files_outside_the_store(disk.location))
    if not all(is_litter(os.path.basename(file)) or is_dated_as_a_checkout(os.lstat(file)) for file in plain_files):
        return
    for file in plain_files:
        remove(file)
    disk.delete("config.json")  # from here on it is no workspace, so nobody takes what is left for a damaged one
    for directory in (disk.location, disk.local):
        for entry in list(os.scandir(directory)):
            if entry.name != META and entry.is_dir(follow_symlinks=False):
                shutil.rmtree(entry.path)
    disk.delete(_END)
    disk.delete(_MARK)


def _files_outside_the_store(root: str) -> Iterator[str]:
    for directory, subdirectories, files in os.walk(root):
        if directory == root:
            with contextlib.suppress(ValueError):
                subdirectories.remove(META)
        links = [name for name in subdirectories if os.path.islink(os.path.join(directory, name))]
        yield from (os.path.join(directory, name) for name in files + links)


def _clear_bucket(bucket: Bucket) -> None:
    plain_objects = [bucket.objects.head(listed.key) for listed in bucket.plain_objects()]
    if not all(found and found.ref for found in plain_objects):
        return
    for found in filter(None, plain_objects):
        bucket.objects.delete(found.key, found.tag)
    bucket.delete("config.json")
    bucket.delete_many(
        [f"{folder}/{one.name}" for folder in ("log", "blobs", "packs") for one in bucket.listing(folder)]
    )
    bucket.delete(_END)
    bucket.delete(_MARK)
