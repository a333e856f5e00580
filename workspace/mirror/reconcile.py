"""Bringing one plain file and its path's head into agreement. The caller holds that path's folder lock.

Three things are compared: the file, the record of what was last written to it, and the head. The version that the
record names is the "base", and `seen` is the file's status when it was examined.

A file is never overwritten. It is moved aside to the scratch directory, and deleted there if it is still as seen.
Only an append is written to the file itself.
"""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import time
from dataclasses import replace

from workspace.backends.system import boot_id, boot_time, remove, user_name
from workspace.errors import Conflict, InvalidInput, LeaseLost, Locked
from workspace.mirror import capture, growing, modes, names, plain
from workspace.mirror.authors import Authors
from workspace.mirror.checkouts import Checkout, Checkouts, stamp_of
from workspace.mirror.ignore_rules import Ignores
from workspace.mirror.plain import Changing
from workspace.mirror.scratch import Scratch, ref_of
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import BLOCK_BYTES, USUAL_MODE, Version
from workspace.store.ids import token
from workspace.store.model import Actor, Artifact
from workspace.store.sources import Rereadable
from workspace.store.store import Store
from workspace.store.writes import Writes

_CLOCK_SLACK_NS = 2_000_000_000
_SIGNATURE_NS = 271_800
"""The nanoseconds past the millisecond with which every checkout is dated. They tell our files from a person's."""


class Ignored(OSError):
    """A file that must not be stored, such as `.env`, cannot be replaced either."""


class _LeftAlone(Exception):
    """An edit met a lock in a git work tree, where a file is replaced only if a write needs its place."""


def _is_untouched(record: Checkout, seen: os.stat_result) -> bool:
    return record.stamp == stamp_of(seen) and record.is_trusted


class Reconciler:
    """Owns the changes to a folder's files, and the `.new` and `.aside` files that they pass through."""

    def __init__(
        self, store: Store, checkouts: Checkouts, root: str, scratch: Scratch, spelling: names.Names, authors: Authors
    ) -> None:
        self._store, self._checkouts, self._root, self._scratch = store, checkouts, root, scratch
        self._names, self._authors = spelling, authors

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
        try:
            return self._run(path, conflicts, adopt, arriving, erasing)
        except OSError as error:
            # Only trying tells: a directory that is mounted in a second place has the same device number there.
            if error.errno != errno.EXDEV or not self._scratch.note_other_file_system(path):
                raise
        return self._run(path, conflicts, adopt, arriving, erasing)

    def _run(self, path: str, conflicts: list[str], adopt: bool, arriving: str | None, erasing: bool) -> bool:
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
        if head and record is None:
            self._take_name(path, conflicts)
        seen = self._regular_file(path, record, wanted=head is not None)
        if seen is None:
            # A person's deletion stands, unless there is a version that they have not seen.
            if head and (base is None or base.ref != head.artifact.ref):
                self._check_out(path, head, None, None)
            elif head is None and record:
                self._checkouts.forget(path)
            elif head is None:
                return self._adopt_other_case(path, conflicts, arriving)
            return False

        if base and record and _is_untouched(record, seen):
            on_disk = base
        else:
            self._authors.require_settled(path, seen)
            sha256 = plain.sha256(file, seen)
            if sha256 == arriving:
                return False
            try:
                on_disk = self._version_on_disk(path, seen, sha256, record, base, head)
            except _LeftAlone:
                return False
            if on_disk.path == path:
                self._checkouts.set(path, _record_for(on_disk, seen, record))
            elif on_disk.path not in conflicts:  # it became a conflict copy
                conflicts.append(on_disk.path)
            self._authors.calls.drop_notes([path])
            # The edit may be the head now, or another process may have committed meanwhile.
            head = self._store.read_cached(lambda catalog: catalog.head(path))

        if head is None:
            return self._remove(path, seen, on_disk)
        if on_disk.ref == head.artifact.ref:
            return False
        return self._check_out(path, head, seen, on_disk)

    def recover(self, file: str, path: str, conflicts: list[str]) -> None:
        """Deal with a file in a scratch directory: delete it if it is ours or known, and else keep it."""
        if file.endswith(".far"):
            self._scratch.remove_far(file)
            return
        seen = plain.status(file)
        if seen is None:
            return
        ref = ref_of(file)
        if file.endswith(".new") or self._store.read_cached(lambda catalog: catalog.erasures.cause(ref)) == "erased":
            remove(file)
            return
        is_open = not stat.S_ISREG(seen.st_mode) or plain.is_open(file)
        if is_open:
            return
        sha256 = plain.sha256(file, seen)
        kept = self._store.read_cached(lambda catalog: _kept_as(catalog, ref, path, sha256))
        if kept is None:
            kept = self._keep(path, file, seen, sha256, None)
            conflicts.append(kept.path)
        if is_open is None:
            self._scratch.hold(file, seen, kept.ref if kept.path == path else ref)
        else:
            remove(file)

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
        if seen := self._regular_file(path, record, wanted=False):
            is_copy = record is not None and record.stamp == stamp_of(seen)
            if is_copy or self._store.read_cached(lambda catalog: catalog.erasures.covers_copy(path, seen.st_mtime)):
                _require_unchanged(f"{self._root}/{path}", seen)
                remove(f"{self._root}/{path}")
        if head is None and self._names.is_exact(path):
            plain.prune(self._root, path)
        self._checkouts.forget(path)

    def _regular_file(self, path: str, record: Checkout | None, *, wanted: bool) -> os.stat_result | None:
        """The status of the file at `path`. Anything else there is in the way only if a file is wanted.

        A file whose name differs in case stands for a live path, since no other can have it, but not for a dead one.
        """
        file = f"{self._root}/{path}"
        try:
            names.require_allowed(path)
            plain.check_parents(self._root, path)
            seen = plain.status(file)
            # A path with no record has been through `_take_name`, if it is wanted.
            is_checked = record.stamp == (seen and stamp_of(seen)) if record else wanted
            if not is_checked and self._names.on_disk(path) != path and not wanted:
                return None
            if seen is None or stat.S_ISREG(seen.st_mode):
                return seen
            if not wanted or not plain.is_directory(seen):
                raise OSError(errno.EEXIST, "a symbolic link or a special file is in its place")
            os.rmdir(file)
        except OSError:
            if wanted:
                raise
        return None

    def _take_name(self, path: str, conflicts: list[str]) -> None:
        """Before a path gets its first record, give its case to whatever has its name on a disk that ignores case.

        Otherwise the next sync would find the file under the other spelling, and take that for a person's rename.
        """
        other = self._names.on_disk(path)
        if other == path:
            return
        plain.check_parents(self._root, path)
        if self._checkouts.get(other):  # the file of a path that was deleted or moved, whose lock is the same
            self.run(other, conflicts)
        elif plain.status(f"{self._root}/{other}") and Ignores(self._root).anywhere(other):
            raise Ignored(errno.EEXIST, "an ignored file is in its place")
        ours, theirs = path.split("/"), self._names.on_disk(path).split("/")
        for depth, (our_name, their_name) in enumerate(zip(ours, theirs, strict=True)):
            # With records in our spelling, it is a person who renamed the folder. A sync will record that.
            if our_name != their_name and not self._checkouts.has_beneath("/".join(ours[: depth + 1])):
                plain.change_case("/".join([self._root, *ours[:depth]]), their_name, our_name)

    def _adopt_other_case(self, path: str, conflicts: list[str], arriving: str | None) -> bool:
        """Keep a new file that a write to `path` would reach, under its own name. The write is then refused."""
        other = self._names.on_disk(path)
        if other == path:
            return False
        try:
            self._store.dry_run(Actor(user_name()), lambda draft: Writes(draft).admit(other, 0, past_locks=True))
        except (Conflict, InvalidInput):  # it is stored, in that spelling or a third
            return False
        return self.run(other, conflicts, adopt=True, arriving=arriving)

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
            mode = modes.of_file(seen, self._root)
            if record and record.ref == head.artifact.ref and mode not in (None, head.mode):
                return capture.keep_mode(self._store, head, self._authors.sign(path, seen, fresh=True).editor, mode)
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
        if head and base and growing.is_cut_short(self._store.content, seen.st_size, sha256, base.size, head):
            return replace(base, size=seen.st_size, sha256=sha256)
        return self._keep(path, file, seen, sha256, follows=None)

    def _keep(self, path: str, file: str, seen: os.stat_result, sha256: str, follows: int | None) -> Artifact:
        chunks = Rereadable(lambda: plain.read(file, seen))
        signature = self._authors.sign(path, seen, fresh=True)
        if follows is not None and self._authors.is_left_alone(path, seen, signature):
            raise _LeftAlone
        mode, may_copy = modes.of_file(seen, self._root), self._authors.work_tree is None
        try:
            return capture.keep(
                self._store,
                path,
                chunks,
                signature.author,
                sha256,
                follows,
                mode,
                signed=signature.editor,
                may_copy=may_copy,
            )
        except (Locked, LeaseLost):  # the locks have changed this very moment
            raise Changing from None

    def _check_out(self, path: str, head: Version, seen: os.stat_result | None, replaced: Artifact | None) -> bool:
        """Write the head to the file, which has the bytes of `replaced`. True if `recover` has work to do."""
        artifact = head.artifact
        file = f"{self._root}/{path}"
        content = self._store.content
        modified = round(artifact.created.timestamp() * 1000) * 1_000_000 + _SIGNATURE_NS
        mode = head.mode
        held = None
        if seen and replaced:
            held = self._details_of(replaced, head, seen)
            if held and growing.can_grow(content, seen, held, head):
                grown = growing.grow(content, file, seen, head, modified)
                if grown:
                    self._checkouts.set(path, Checkout(artifact.ref, stamp_of(grown), boot_id(), time.time_ns()))
                    return False
            mode = modes.changed(seen.st_mode & 0o777, held.mode if held else USUAL_MODE, head.mode)
        with self._scratch.for_path(path, artifact.ref) as directory:
            new = f"{directory}/{artifact.ref}.new"
            aside = f"{directory}/{artifact.ref}.{token(8)}.aside"
            try:
                written = plain.write(new, content.copy_of(head), modified, file, seen, mode)
                if seen is None:
                    plain.place(new, file)
                else:
                    _require_unchanged(file, seen)
                    plain.swap(new, file, aside)
            except BaseException:
                with contextlib.suppress(OSError):
                    remove(new)
                raise
            # A person may have saved over the new file already. Their stamp must not be recorded as ours.
            now = plain.status(file)
            stamp = stamp_of(now) if now and plain.same_file(now, written) else ""
            self._checkouts.set(path, Checkout(artifact.ref, stamp, boot_id(), time.time_ns()))
            return (
                seen is not None and replaced is not None and not _discard(self._scratch, aside, seen, replaced, held)
            )

    def _details_of(self, on_disk: Artifact, head: Version | None, seen: os.stat_result) -> Version | None:
        """How the version that a file has is stored. For most files that makes no difference, and is not asked."""
        is_usual = seen.st_size <= BLOCK_BYTES and not seen.st_mode & stat.S_IXUSR
        if is_usual and (head is None or (head.mode == USUAL_MODE and not head.content.appends)):
            return None
        return self._store.read_cached(lambda catalog: catalog.by_ref(on_disk.ref))

    def _remove(self, path: str, seen: os.stat_result, on_disk: Artifact) -> bool:
        """Remove the file of a deleted path. True if `recover` has work to do."""
        file = f"{self._root}/{path}"
        with self._scratch.for_path(path, on_disk.ref) as directory:
            aside = f"{directory}/{on_disk.ref}.{token(8)}.aside"
            _require_unchanged(file, seen)
            plain.move_aside(file, aside)
            self._checkouts.forget(path)
            is_done = _discard(self._scratch, aside, seen, on_disk, self._details_of(on_disk, None, seen))
        plain.prune(self._root, path)
        return not is_done


def is_dated_as_a_checkout(seen: os.stat_result) -> bool:
    """Whether a file was written from a version, and has not been saved since."""
    return seen.st_mtime_ns % 1_000_000 == _SIGNATURE_NS


def _may_be_torn(seen: os.stat_result, record: Checkout | None) -> bool:
    """Checkouts are not synced, so after a reboot one that nobody has saved since may hold anything."""
    if record and not record.is_trusted and seen.st_mtime_ns <= record.time + _CLOCK_SLACK_NS:
        return True
    # The power cut may have lost the record too. The file's date then shows that it is a checkout.
    return is_dated_as_a_checkout(seen) and seen.st_ctime < boot_time()


def _kept_as(catalog: Catalog, ref: str, path: str, sha256: str) -> Artifact | None:
    """The version with these bytes: the one that was being checked out, or another of the path's."""
    named = catalog.by_ref(ref)
    if named is None:
        return None
    return named.artifact if named.content.sha256 == sha256 else catalog.with_content(path, sha256)


def _record_for(on_disk: Artifact, seen: os.stat_result, record: Checkout | None) -> Checkout:
    """The record of a file that was just read. A checkout of this boot keeps its `boot`, as it is still not synced."""
    if record and record.ref == on_disk.ref and record.boot == boot_id():
        return record._replace(stamp=stamp_of(seen))
    return Checkout(on_disk.ref, stamp_of(seen))


def _require_unchanged(file: str, seen: os.stat_result) -> None:
    now = plain.status(file)
    if now is None or stamp_of(now) != stamp_of(seen):
        raise Changing


def _discard(scratch: Scratch, aside: str, seen: os.stat_result, version: Artifact, held: Version | None) -> bool:
    """Be rid of a file that was moved aside. False if it has a writer or was saved to, or if too many are held."""
    # Ask for writers first: one that closes the file after this has changed its status by then.
    is_open = plain.is_open(aside)
    if is_open or not plain.is_as_seen(aside, seen, version.sha256, in_full=bool(held and held.content.appends)):
        return False
    if is_open is None:
        scratch.hold(aside, seen, version.ref)
        return not scratch.is_full
    remove(aside)
    return True
