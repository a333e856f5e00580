"""Bringing one plain file and its path's head into agreement. The caller holds that path's folder lock.

Three things are compared: the file, the record of what was last written to it, and the head. The version that the
record names is the "base", and `seen` is the file's status when it was examined.

A file is never overwritten. It is moved aside to the scratch directory, and deleted there if it is still as seen.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time

from workspace.backends.system import boot_id, boot_time, user_name
from workspace.mirror import capture, plain
from workspace.mirror.checkouts import Checkout, Checkouts, stamp_of
from workspace.mirror.ignore_rules import Ignores
from workspace.mirror.plain import Changing
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version
from workspace.store.ids import token
from workspace.store.model import Actor, Artifact
from workspace.store.store import Store

_CLOCK_SLACK_NS = 2_000_000_000
_SIGNATURE_NS = 271_800
"""The nanoseconds past the millisecond with which every checkout is dated. They tell our files from a person's."""


class Ignored(OSError):
    """A file that must not be stored, such as `.env`, cannot be replaced either."""


def _is_untouched(record: Checkout, seen: os.stat_result) -> bool:
    return record.stamp == stamp_of(seen) and record.is_trusted


class Reconciler:
    """Owns the changes to a folder's files, and the `.new` and `.aside` files that they pass through."""

    def __init__(self, store: Store, checkouts: Checkouts, root: str, scratch: str) -> None:
        self._store, self._checkouts, self._root, self._scratch = store, checkouts, root, scratch

    def run(
        self,
        path: str,
        conflicts: list[str],
        *,
        adopt: bool = False,
        arriving: str | None = None,
        erasing: bool = False,
    ) -> bool:
        """Keep any edit, then check out the head. True if a file was left aside for `recover`.

        With `adopt`, a file that the store has never seen is kept too. A file whose SHA-256 is `arriving` is about
        to be written anyway, and is left alone. With `erasing`, the copy of an erased version is removed even if it
        has no record. The paths of conflict copies are added to `conflicts`.
        """
        file = f"{self._root}/{path}"
        record = self._checkouts.get(path)
        head, base = self._head_and_base(path, record)
        is_base_gone = record is not None and base is None
        if is_base_gone or (record is None and erasing):
            self._drop_erased(path, record, head)
            record = self._checkouts.get(path)
            _, base = self._head_and_base(path, record)
        if head is None and record is None and not adopt:
            return False
        seen = self._regular_file(path, wanted=head is not None)
        if seen is None:
            # A person's deletion stands, unless there is a version that they have not seen.
            if head and (base is None or base.ref != head.artifact.ref):
                self._check_out(path, head, None, "")
            elif head is None and record:
                self._checkouts.forget(path)
            return False

        if base and record and _is_untouched(record, seen):
            on_disk = base
        else:
            plain.require_settled(file, seen)
            sha256 = plain.sha256(file, seen)
            if sha256 == arriving:
                return False
            on_disk = self._version_on_disk(path, seen, sha256, record, base, head)
            if on_disk.path != path:  # it became a conflict copy
                conflicts.append(on_disk.path)
            else:
                self._checkouts.set(path, _record_for(on_disk, seen, record))
            # The edit may be the head now, or another process may have committed meanwhile.
            head = self._store.read_cached(lambda catalog: catalog.head(path))

        if head is None:
            return self._remove(path, seen, on_disk)
        if on_disk.ref == head.artifact.ref:
            return False
        return self._check_out(path, head, seen, on_disk.sha256)

    def recover(self, name: str, path: str, conflicts: list[str]) -> None:
        """Deal with a file in the scratch directory: delete it if it is ours or known, and else keep it."""
        file = f"{self._scratch}/{name}"
        seen = plain.status(file)
        if seen is None:
            return
        if name.endswith(".aside"):
            if not stat.S_ISREG(seen.st_mode) or plain.is_open(file):
                return
            sha256 = plain.sha256(file, seen)
            ref = name.partition(".")[0]
            if not self._store.read_cached(lambda catalog: _is_kept(catalog, ref, path, sha256)):
                conflicts.append(self._keep(path, file, seen, sha256, None).path)
        os.unlink(file)

    def _head_and_base(self, path: str, record: Checkout | None) -> tuple[Version | None, Artifact | None]:
        """There is no base if the log lacks the record's version, as after a power cut or a restored backup."""
        if record is None:
            cached = self._store.cached_head(path)
            if cached:
                return cached, None

        def both(catalog: Catalog) -> tuple[Version | None, Artifact | None]:
            head = catalog.head(path)
            if record is None:
                return head, None
            if head and head.artifact.ref == record.ref:
                return head, head.artifact
            base = catalog.by_ref(record.ref)
            return head, base.artifact if base else None

        return self._store.read_cached(both)

    def _drop_erased(self, path: str, record: Checkout | None, head: Version | None) -> None:
        """The copy of a version that is gone must not come back as an edit. What was saved since is a new file."""
        if record and not self._store.read_cached(lambda catalog: catalog.erasures.cause(record.ref)):
            return
        if seen := self._regular_file(path, wanted=False):
            is_copy = record is not None and record.stamp == stamp_of(seen)
            if is_copy or self._store.read_cached(lambda catalog: catalog.erasures.covers_copy(path, seen.st_mtime)):
                _require_unchanged(f"{self._root}/{path}", seen)
                os.unlink(f"{self._root}/{path}")
        if head is None:
            plain.prune(self._root, path)
        self._checkouts.forget(path)

    def _regular_file(self, path: str, *, wanted: bool) -> os.stat_result | None:
        """The status of the file at `path`. Anything else there is in the way only if a file is wanted."""
        file = f"{self._root}/{path}"
        try:
            plain.check_parents(self._root, path)
            seen = plain.status(file)
            if seen is None or stat.S_ISREG(seen.st_mode):
                return seen
            if not wanted or not stat.S_ISDIR(seen.st_mode):
                raise OSError(errno.EEXIST, "a symbolic link or a special file is in its place")
            os.rmdir(file)
        except OSError:
            if wanted:
                raise
        return None

    def _version_on_disk(
        self,
        path: str,
        seen: os.stat_result,
        sha256: str,
        record: Checkout | None,
        base: Artifact | None,
        head: Version | None,
    ) -> Artifact:
        """The version that has the file's bytes, which is committed now if there is none."""
        if head and head.artifact.sha256 == sha256:
            return head.artifact
        if base and base.sha256 == sha256:
            return base
        if record is None and Ignores(self._root).anywhere(path):
            raise Ignored(errno.EEXIST, "an ignored file is in its place")
        file = f"{self._root}/{path}"
        trusted_base = None if _may_be_torn(seen, record) else base
        if head and trusted_base and trusted_base.ref == head.artifact.ref:
            return self._keep(path, file, seen, sha256, follows=trusted_base.version)
        if head is None and record is None:
            return self._keep(path, file, seen, sha256, follows=0)
        # A crash between a checkout and its record leaves the file with a version that is newer than its base.
        base_version = trusted_base.version if trusted_base else 0
        same_bytes = self._store.read_cached(lambda catalog: catalog.with_content(path, sha256))
        if same_bytes and same_bytes.version > base_version:
            return same_bytes
        return self._keep(path, file, seen, sha256, follows=None)

    def _keep(self, path: str, file: str, seen: os.stat_result, sha256: str, follows: int | None) -> Artifact:
        return capture.keep(self._store, path, plain.read(file, seen), Actor(user_name(seen.st_uid)), sha256, follows)

    def _check_out(self, path: str, head: Version, seen: os.stat_result | None, replaced_sha256: str) -> bool:
        """Write the head to the file. True if the file that it replaced was left aside."""
        artifact = head.artifact
        file = f"{self._root}/{path}"
        new = f"{self._scratch}/{artifact.ref}.new"
        aside = self._aside_path(artifact.ref)
        try:
            modified = round(artifact.created.timestamp() * 1000) * 1_000_000 + _SIGNATURE_NS
            written = plain.write(new, self._store.content.copy_of(head), modified, seen)
            if seen is None:
                plain.place(new, file)
            else:
                _require_unchanged(file, seen)
                plain.swap(new, file, aside)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(new)
            raise
        # A person may have saved over the new file already. Their stamp must not be recorded as ours.
        now = plain.status(file)
        stamp = stamp_of(now) if now and plain.same_file(now, written) else ""
        self._checkouts.set(path, Checkout(artifact.ref, stamp, boot_id(), time.time_ns()))
        return seen is not None and not _discard(aside, seen, replaced_sha256)

    def _remove(self, path: str, seen: os.stat_result, on_disk: Artifact) -> bool:
        """Remove the file of a deleted path. True if it was left aside."""
        file = f"{self._root}/{path}"
        aside = self._aside_path(on_disk.ref)
        _require_unchanged(file, seen)
        os.rename(file, aside)
        self._checkouts.forget(path)
        plain.prune(self._root, path)
        return not _discard(aside, seen, on_disk.sha256)

    def _aside_path(self, ref: str) -> str:
        """The name has the reference, from which `recover` learns after a crash to which path the file belongs."""
        return f"{self._scratch}/{ref}.{token(8)}.aside"


def _may_be_torn(seen: os.stat_result, record: Checkout | None) -> bool:
    """Checkouts are not synced, so after a reboot one that nobody has saved since may hold anything."""
    if record and not record.is_trusted and seen.st_mtime_ns <= record.time + _CLOCK_SLACK_NS:
        return True
    # The power cut may have lost the record too. The file's date then shows that it is a checkout.
    return seen.st_mtime_ns % 1_000_000 == _SIGNATURE_NS and seen.st_ctime < boot_time()


def _is_kept(catalog: Catalog, ref: str, path: str, sha256: str) -> bool:
    """Whether the version that was being checked out, or one of the path's before it, has these bytes."""
    named = catalog.by_ref(ref)
    if named is None:
        return catalog.erasures.cause(ref) == "erased"
    return named.content.sha256 == sha256 or catalog.with_content(path, sha256) is not None


def _record_for(on_disk: Artifact, seen: os.stat_result, record: Checkout | None) -> Checkout:
    """The record of a file that was just read. A checkout of this boot keeps its `boot`, as it is still not synced."""
    if record and record.ref == on_disk.ref and record.boot == boot_id():
        return record._replace(stamp=stamp_of(seen))
    return Checkout(on_disk.ref, stamp_of(seen))


def _require_unchanged(file: str, seen: os.stat_result) -> None:
    now = plain.status(file)
    if now is None or stamp_of(now) != stamp_of(seen):
        raise Changing


def _discard(aside: str, seen: os.stat_result, sha256: str) -> bool:
    """Delete a file that was moved aside. False if it was saved to between the last check and the move."""
    if not plain.is_as_seen(aside, seen, sha256):
        return False
    os.unlink(aside)
    return True
