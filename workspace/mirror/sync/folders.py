"""One sync of a folder: the workspace's own, or one elsewhere that is kept in step with it."""

from __future__ import annotations

import contextlib
import os
import time
import unicodedata
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TypeVar

from workspace.backends.oslock import OsLock
from workspace.backends.system import user_name
from workspace.errors import Conflict, Denied, InvalidInput, Locked, NotFound
from workspace.mirror import capture, plain
from workspace.mirror.base import Copies
from workspace.mirror.checkouts import Checkout, stamp_of
from workspace.mirror.folder import FolderMirror
from workspace.mirror.plain import Changing
from workspace.mirror.sync import scanning
from workspace.mirror.sync.report import UNSETTLED, Changes, is_mass_deletion
from workspace.mirror.sync.scanning import Findings
from workspace.store import limits, media, paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.draft import Draft
from workspace.store.model import Actor, Artifact
from workspace.store.store import Staged, Store
from workspace.store.writes import Details, Writes

T = TypeVar("T")

_TOGETHER = 500
_WITHHELD = "withheld"
_OPEN_SECONDS = 30.0  # a file that a program keeps open for longer than this is taken as it is


def sync(
    store: Store, folder: FolderMirror, own: Copies, *, dry_run: bool, force: bool, hints: Collection[str] | None = None
) -> Changes:
    """With `hints`, only those paths are looked at, unless one of them has vanished.

    `own` are the workspace's own copies, whose edits come first if the folder is another.
    """
    turn = OsLock(f"{folder.meta}/locks/sync.lock")
    try:
        if not dry_run:
            turn.acquire(60)  # or two would do the same work. Safety does not rest on this
        return _Run(store, folder, Changes(dry_run=dry_run)).run(own, force, hints)
    finally:
        turn.release()


class _Run:
    def __init__(self, store: Store, folder: FolderMirror, changes: Changes) -> None:
        self._store, self._folder, self._changes = store, folder, changes
        self._root, self._checkouts = folder.root, folder.checkouts

    def run(self, own: Copies, force: bool, hints: Collection[str] | None) -> Changes:
        changes, folder = self._changes, self._folder
        self._store.read(Catalog.last_seq)
        if hints is None:
            folder.forget_the_unknown()
        behind = folder.behind()
        if not changes.dry_run:
            folder.follow_erasures()
        found = self._scan(hints)
        changes.skipped.update(found.skipped)
        new = {path: seen for name, seen in self._settled(found.new) if (path := self._storable(name))}
        if own is not folder and own.captures and not changes.dry_run:
            for path in (*new, *found.touched, *found.missing):
                with contextlib.suppress(Conflict, Denied):
                    own.before_write(path)
        gone = self._vanished(found.missing)
        moves = [(gone[old], path) for old, path in self._moves(gone, new)]
        if not self._move(moves, new):
            self._move([move for move in moves if not self._move([move], new)], new)
        for old, path in changes.moved.items():
            del gone[old], new[path]
        # Once withheld, a deletion stays so, even if enough files come to make it look small.
        before = set(self._checkouts.owed(_WITHHELD))
        if not force:
            changes.withheld = sorted(gone if is_mass_deletion(len(gone), found.tracked) else gone.keys() & before)
            gone = {path: gone[path] for path in gone.keys() - set(changes.withheld)}
        if found.tracked and not changes.dry_run and before != set(changes.withheld):
            self._checkouts.cancel(_WITHHELD)
            for path in changes.withheld:
                self._checkouts.owe(path, _WITHHELD)
        self._delete([gone[path] for path in sorted(gone)])
        unknown = {path: seen for path, seen in new.items() if not self._head(path)}
        for start in range(0, len(names := sorted(unknown)), _TOGETHER):
            self._add({path: unknown[path] for path in names[start : start + _TOGETHER]})
        for path, seen in (*self._settled(found.touched), *((path, new[path]) for path in new.keys() - unknown.keys())):
            self._edit(path, seen)
        changes.fetched = sorted(set(behind) - {*changes.conflicts, *changes.skipped})
        if not changes.dry_run:
            folder.catch_up()
        return changes

    def _scan(self, hints: Collection[str] | None) -> Findings:
        found = None if hints is None else scanning.look_at(self._root, self._checkouts, hints)
        if found is None or found.missing:
            found = scanning.scan(self._root, self._checkouts)
        # Saves get a moment to end. So does an editor that has renamed a file away in order to write it anew.
        latest = max((seen.st_ctime for seen in (*found.new.values(), *found.touched.values())), default=0)
        pause = plain.SETTLE_SECONDS - (0 if found.missing else time.time() - latest)
        if pause <= 0:
            return found
        time.sleep(min(pause, plain.SETTLE_SECONDS) + 0.01)
        if found.missing:
            return scanning.scan(self._root, self._checkouts)
        again = scanning.look_at(self._root, self._checkouts, [*found.new, *found.touched])
        return found._replace(new={**found.new, **again.new}, touched=again.touched)

    def _settled(self, files: dict[str, os.stat_result]) -> Iterator[tuple[str, os.stat_result]]:
        for path, seen in sorted(files.items()):
            with self._reading(path):
                plain.require_settled(file := f"{self._root}/{path}", seen)
                if time.time() - seen.st_ctime < _OPEN_SECONDS and plain.is_open(file):
                    raise Changing
                yield path, seen

    def _storable(self, name: str) -> str | None:
        """The path under which a new file is stored, if it can be."""
        try:
            path = name if paths.is_record(paths.key(name)) and self._head(name) else paths.Paths().writable(name)
            if path != unicodedata.normalize("NFC", name):
                raise InvalidInput("Its name would read as another path.")
        except (InvalidInput, UnicodeError) as error:
            self._changes.skipped[name] = getattr(error, "message", "Its name is not text.")
            return None
        if path != name and not self._changes.dry_run:  # the same name to every reader, in other code points
            same, twin = plain.status(f"{self._root}/{name}"), plain.status(f"{self._root}/{path}")
            if not (same and twin and same.st_ino == twin.st_ino):
                self._changes.skipped[name] = "Another file has the same name, with its accents encoded otherwise."
                with contextlib.suppress(Changing, OSError):
                    plain.place(f"{self._root}/{name}", f"{self._root}/{path}")
                    plain.prune(self._root, name)
                    del self._changes.skipped[name]
                    time.sleep(plain.SETTLE_SECONDS)
                    self._edit(path, os.lstat(f"{self._root}/{path}"))
            return path if twin and name not in self._changes.skipped else None
        return path

    def _vanished(self, missing: list[str]) -> dict[str, Artifact]:
        """The heads whose files a person has removed. Where there is a version that they have not seen, it comes."""
        gone = {}
        for path in missing:
            head, record = self._head(path), self._checkouts.get(path)
            if head and record and record.ref == head.ref and paths.record_kind(path) in ("", "memory"):
                with self._folder.holding(path):  # no checkout is halfway
                    if not self._folder.has_stray(path):
                        gone[path] = head
        return gone

    def _moves(self, gone: dict[str, Artifact], new: dict[str, os.stat_result]) -> list[tuple[str, str]]:
        """A new file with the bytes of one that has vanished. Among equals, the same file on the disk comes first."""
        sizes: dict[int, dict[str, dict[int, str]]] = {}
        for path, head in gone.items():
            record = self._checkouts.get(path)
            inode = int(record.stamp.partition(" ")[0] or 0) if record else 0
            if not paths.record_kind(path):
                sizes.setdefault(head.size, {}).setdefault(head.sha256, {})[inode] = path
        pairs = []
        for path, seen in new.items():
            with self._reading(path):
                if seen.st_size in sizes and not self._head(path):
                    equals = sizes[seen.st_size].get(plain.sha256(f"{self._root}/{path}", seen), {})
                    if seen.st_ino in equals or (equals and seen.st_size):
                        pairs.append((equals.pop(seen.st_ino if seen.st_ino in equals else next(iter(equals))), path))
        return pairs

    def _move(self, moves: list[tuple[Artifact, str]], new: dict[str, os.stat_result]) -> bool:
        """All or none."""
        editors = {self._editor(old.path, new[path]) for old, path in moves}
        if len(editors) != 1 or 2 * len(moves) > limits.CHANGES:
            return False
        try:
            arrived = self._apply(editors.pop(), lambda draft: Writes(draft).move_all(moves))
        except (Conflict, InvalidInput, Locked, NotFound):
            return False
        for (old, path), moved in zip(moves, arrived, strict=True):
            self._changes.moved[old.path] = path
            if not self._changes.dry_run:
                self._checkouts.forget(old.path)
                self._checkouts.set(path, Checkout(moved.ref, stamp_of(new[path])))
        return True

    def _delete(self, heads: list[Artifact]) -> None:
        def build(draft: Draft, batch: list[Artifact]) -> list[str]:
            writes, refused = Writes(draft), []
            for head in batch:
                try:
                    writes.delete(head.path, head.version)
                except (Conflict, Locked, NotFound):
                    refused.append(head.path)
            return refused

        by_editor: dict[Actor, list[Artifact]] = {}
        for head in heads:
            by_editor.setdefault(self._editor(head.path, None), []).append(head)
        for editor, own in by_editor.items():
            for start in range(0, len(own), _TOGETHER):
                refused = self._apply(editor, partial(build, batch=(batch := own[start : start + _TOGETHER])))
                for path in (head.path for head in batch):
                    (self._changes.conflicts if path in refused else self._changes.deleted).append(path)
                    if not self._changes.dry_run:
                        self._checkouts.forget(path)
                        self._folder.after_commit([path] * (path in refused))

    def _add(self, files: dict[str, os.stat_result]) -> None:
        staged: dict[str, Staged | None] = {}
        for path, seen in files.items():
            with self._reading(path):
                chunks = plain.read(f"{self._root}/{path}", seen)
                staged[path] = None if self._changes.dry_run else self._store.stage(chunks)

        def build(draft: Draft, own: list[str]) -> dict[str, Artifact | Exception | None]:
            writes, outcomes = Writes(draft), dict[str, Artifact | Exception | None]()
            for path in self._changes.deleted * self._changes.dry_run:  # which may have stood in the way
                with contextlib.suppress(Locked):
                    writes.delete(path)
            for path in own:
                try:
                    details, one = Details(media.from_name(path) or media.BYTES, cause="edit"), staged[path]
                    outcomes[path] = writes.put(path, one.content, details, 0) if one else writes.admit(path, 0)
                except (Conflict, InvalidInput, Locked) as refusal:
                    outcomes[path] = refusal
            return outcomes

        by_editor: dict[Actor, list[str]] = {}
        for path in staged:
            by_editor.setdefault(self._editor(path, files[path]), []).append(path)
        for editor, own in by_editor.items():
            with self._store.staging(*filter(None, map(staged.get, own))):
                outcomes = self._apply(editor, partial(build, own=own))
            for path, outcome in outcomes.items():
                if isinstance(outcome, Exception):
                    self._store.unstage(*filter(None, [staged[path]]))
                    if isinstance(outcome, InvalidInput):
                        self._changes.skipped[path] = outcome.message
                    else:
                        self._edit(path, files[path])
                else:
                    self._changes.added.append(path)
                    if outcome:
                        self._checkouts.set(path, Checkout(outcome.ref, stamp_of(files[path])))

    def _edit(self, path: str, seen: os.stat_result) -> None:
        changes, before, record = self._changes, self._head(path), self._checkouts.get(path)
        with self._reading(path):
            if changes.dry_run:
                sha256 = plain.sha256(f"{self._root}/{path}", seen)
                base = record and self._store.read_cached(partial(Catalog.by_ref, ref=record.ref))
                if sha256 not in (before and before.sha256, base and base.content.sha256):
                    is_current = before and record and record.ref == before.ref and self._may_write(path, seen)
                    (changes.changed if is_current else changes.conflicts).append(path)
            elif self._folder.capture(path):
                changes.conflicts.append(path)
            elif (after := self._head(path)) != before and after:
                (changes.changed if before else changes.added).append(path)

    def _may_write(self, path: str, seen: os.stat_result) -> bool:
        try:
            self._store.dry_run(self._editor(path, seen), lambda draft: draft.pass_locks(path), fresh=False)
        except Locked:
            return False
        return True

    def _editor(self, path: str, seen: os.stat_result | None) -> Actor:
        person = Actor(user_name(seen.st_uid if seen else None))
        return self._store.dry_run(person, lambda draft: capture.editor(draft, path), fresh=False)[1]

    def _apply(self, actor: Actor, build: Callable[[Draft], T]) -> T:
        if self._changes.dry_run:
            return self._store.dry_run(actor, build, fresh=False)[1]
        return self._store.commit(actor, build, durable=True)

    def _head(self, path: str) -> Artifact | None:
        head = self._store.read_cached(lambda catalog: catalog.head(path))
        return head and head.artifact

    @contextlib.contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except Changing:
            self._changes.skipped[path] = UNSETTLED
        except OSError as error:
            self._changes.skipped[path] = f"it cannot be read ({error.strerror})"
