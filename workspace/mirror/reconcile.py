"""Bringing one plain file and its path's head into agreement. The caller holds that path's folder lock.

Three things are compared: the file, the record of what was last written to it, and the head.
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

_CLOCK_SLACK = 2_000_000_000
_SIGNATURE = 271_800
"""The nanoseconds past the millisecond with which every checkout is dated."""


class Ignored(OSError):
    """A file that must not be stored, such as `.env`, cannot be replaced either."""


def is_untouched(record: Checkout, seen: os.stat_result) -> bool:
    return record.stamp == stamp_of(seen) and record.is_trusted


class Reconciler:
    def __init__(self, store: Store, checkouts: Checkouts, root: str, scratch: str) -> None:
        self._store, self._checkouts, self._root, self._scratch = store, checkouts, root, scratch

    def run(
        self, path: str, copies: list[str], *, adopt: bool = False, arriving: str | None = None, erasing: bool = False
    ) -> bool:
        """Keep any edit, then check out the head. True if a file was left aside for `recover`.

        With `adopt`, a file that the store has never seen is kept too. A file whose SHA-256 is `arriving` is about
        to be written anyway, and is left alone. The paths of conflict copies are added to `copies`.
        """
        file = f"{self._root}/{path}"
        record = self._checkouts.get(path)
        head, base = self._head_and_base(path, record)
        if (record and base is None) or (record is None and erasing):
            self._drop_erased(path, record, head)
            record = self._checkouts.get(path)
            base = self._head_and_base(path, record)[1]
        if head is None and record is None and not adopt:
            return False
        seen = self._regular_file(path, wanted=head is not None)
        if seen is None:
            # A person's deletion stands, unless there is a version that they have not seen.
            if head and (base is None or base.ref != head.artifact.ref):
                self._install(path, head, None, "")
            elif head is None and record:
                self._checkouts.forget(path)
            return False

        if base and record and is_untouched(record, seen):
            on_disk = base
        else:
            plain.require_settled(file, seen)
            sha256 = plain.sha256(file, seen)
            if sha256 == arriving:
                return False
            on_disk = self._explain(path, seen, sha256, record, base, head)
            if on_disk.path != path:
                copies.append(on_disk.path)
            else:
                self._checkouts.set(path, _confirmed(on_disk, seen, record))
            head = self._store.read_cached(lambda catalog: catalog.head(path))

        if head is None:
            return self._remove(path, seen, on_disk)
        if on_disk.ref == head.artifact.ref:
            return False
        return self._install(path, head, seen, on_disk.sha256)

    def recover(self, name: str, path: str, copies: list[str]) -> None:
        """Deal with a file in the scratch directory: delete it if it is ours or known, and else keep it."""
        file = f"{self._scratch}/{name}"
        seen = plain.status(file)
        if seen and name.endswith(".aside"):
            if not stat.S_ISREG(seen.st_mode) or plain.is_open(file):
                return
            sha256 = plain.sha256(file, seen)
            if not self._store.read_cached(lambda catalog: _is_kept(catalog, name.partition(".")[0], path, sha256)):
                copies.append(self._keep(path, file, seen, sha256, None).path)
        if seen:
            os.unlink(file)

    def _head_and_base(self, path: str, record: Checkout | None) -> tuple[Version | None, Artifact | None]:
        """A record whose version the log lacks, after a power cut or a restored backup, vouches for nothing."""
        if record is None and (head := self._store.cached_head(path)):
            return head, None

        def both(catalog: Catalog) -> tuple[Version | None, Artifact | None]:
            head = catalog.head(path)
            base = record and (head if head and head.artifact.ref == record.ref else catalog.by_ref(record.ref))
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
            plain.check_way(self._root, path)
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

    def _explain(
        self,
        path: str,
        seen: os.stat_result,
        sha256: str,
        record: Checkout | None,
        base: Artifact | None,
        head: Version | None,
    ) -> Artifact:
        """The version that has the file's bytes, which is committed now if there is none."""
        for known in (head.artifact if head else None, base):
            if known and known.sha256 == sha256:
                return known
        if record is None and Ignores(self._root).anywhere(path):
            raise Ignored(errno.EEXIST, "an ignored file is in its place")
        suspect = _may_be_torn(seen, record)
        if head and base and base.ref == head.artifact.ref and not suspect:
            follows: int | None = base.version
        elif head is None and record is None:
            follows = 0
        else:
            follows = None
            after = base.version if base and not suspect else 0
            earlier = self._store.read_cached(lambda catalog: catalog.with_content(path, sha256))
            if earlier and earlier.version > after:  # a checkout that a crash cut short
                return earlier
        return self._keep(path, f"{self._root}/{path}", seen, sha256, follows)

    def _keep(self, path: str, file: str, seen: os.stat_result, sha256: str, follows: int | None) -> Artifact:
        return capture.keep(self._store, path, plain.read(file, seen), Actor(user_name(seen.st_uid)), sha256, follows)

    def _install(self, path: str, head: Version, seen: os.stat_result | None, replaced_sha256: str) -> bool:
        artifact, file = head.artifact, f"{self._root}/{path}"
        new, aside = f"{self._scratch}/{artifact.ref}.new", self._aside(artifact.ref)
        try:
            modified = round(artifact.created.timestamp() * 1000) * 1_000_000 + _SIGNATURE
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
        now = plain.status(file)
        stamp = stamp_of(now) if now and plain.same_file(now, written) else ""  # a save may have come already
        self._checkouts.set(path, Checkout(artifact.ref, stamp, boot_id(), time.time_ns()))
        return seen is not None and not _discard(aside, seen, replaced_sha256)

    def _remove(self, path: str, seen: os.stat_result, on_disk: Artifact) -> bool:
        file, aside = f"{self._root}/{path}", self._aside(on_disk.ref)
        _require_unchanged(file, seen)
        os.rename(file, aside)
        self._checkouts.forget(path)
        plain.prune(self._root, path)
        return not _discard(aside, seen, on_disk.sha256)

    def _aside(self, ref: str) -> str:
        """The name is the note of intent: the reference says to which path the file belongs."""
        return f"{self._scratch}/{ref}.{token(8)}.aside"


def _may_be_torn(seen: os.stat_result, record: Checkout | None) -> bool:
    """Checkouts are not synced, so after a reboot one that nobody has saved since may hold anything."""
    if record and not record.is_trusted and seen.st_mtime_ns <= record.time + _CLOCK_SLACK:
        return True
    return seen.st_mtime_ns % 1_000_000 == _SIGNATURE and seen.st_ctime < boot_time()  # its record was lost too


def _is_kept(catalog: Catalog, ref: str, path: str, sha256: str) -> bool:
    """Whether the version that was being installed, or one of the path's before it, has these bytes."""
    named = catalog.by_ref(ref)
    if named is None:
        return catalog.erasures.cause(ref) == "erased"
    return named.content.sha256 == sha256 or catalog.with_content(path, sha256) is not None


def _confirmed(on_disk: Artifact, seen: os.stat_result, record: Checkout | None) -> Checkout:
    if record and record.ref == on_disk.ref and record.boot == boot_id():
        return record._replace(stamp=stamp_of(seen))
    return Checkout(on_disk.ref, stamp_of(seen))


def _require_unchanged(file: str, seen: os.stat_result) -> None:
    now = plain.status(file)
    if now is None or stamp_of(now) != stamp_of(seen):
        raise Changing


def _discard(aside: str, seen: os.stat_result, sha256: str) -> bool:
    if not plain.is_as_seen(aside, seen, sha256):
        return False
    os.unlink(aside)
    return True
