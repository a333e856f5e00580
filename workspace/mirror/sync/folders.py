"""One sync of a folder: the workspace's own, or an external one that is kept in step with it."""

from __future__ import annotations

import contextlib
import os
import time
import unicodedata
from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import TypeVar

from workspace.backends.oslock import OsLock
from workspace.errors import Conflict, Denied, InvalidInput, Locked, NotFound
from workspace.mirror import modes, plain
from workspace.mirror.base import Mirror
from workspace.mirror.checkouts import Checkout, stamp_of
from workspace.mirror.folder import FolderMirror, not_fetched
from workspace.mirror.plain import Changing
from workspace.mirror.sync import scanning
from workspace.mirror.sync.report import UNSETTLED, Changes, is_mass_deletion
from workspace.mirror.sync.scanning import Findings
from workspace.store import limits, media, paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.commits import Details, Staged
from workspace.store.content.model import INLINE_BYTES
from workspace.store.draft import Draft
from workspace.store.model import Actor, Artifact
from workspace.store.store import Store
from workspace.store.writes import Writes

T = TypeVar("T")

_Files = dict[str, os.stat_result]
"""By path, the status with which each file was seen."""

_Move = tuple[Artifact, str]
"""The head whose file has vanished, and the path at which its bytes have appeared."""

_Outcome = Artifact | Exception | None
"""What became of a new file: its version, the refusal, or `None` if a dry run would have added it."""

_PATHS_PER_COMMIT = 500
_MOVE_BYTES = 600  # in the log, besides inline content
_OPEN_SECONDS = 30.0  # a file that a program keeps open for longer than this is taken as it is


def sync(
    store: Store,
    folder: FolderMirror,
    own: Mirror,
    *,
    dry_run: bool,
    force: bool,
    hints: Collection[str] | None = None,
    later: Collection[str] = (),
    patient: bool = False,
) -> Changes:
    """With `hints`, only those paths are looked at, unless one of them has vanished. Edits at `later` are left.

    `own` are the workspace's own copies, whose edits come first if the folder is external. If `patient`, a change is
    left for as long as a hook may yet sign it.
    """
    lock = OsLock(f"{folder.meta}/locks/sync.lock")
    try:
        if not dry_run:
            lock.acquire(60)  # this only keeps two syncs from doing the same work, so go on after a timeout
        return _FolderSync(store, folder, dry_run=dry_run).run(own, force, hints, later, patient)
    finally:
        lock.release()


def record(store: Store, folder: FolderMirror, found: Findings) -> Changes:
    """Store what a scan of the workspace's own folder has found."""
    store.read(Catalog.last_seq)
    return _FolderSync(store, folder, dry_run=False).record(found, folder, force=False)


class _FolderSync:
    """One pass over a folder. It owns the `Changes` that its steps fill in."""

    def __init__(self, store: Store, folder: FolderMirror, *, dry_run: bool) -> None:
        self._store, self._folder = store, folder
        self._root, self._checkouts, self._authors = folder.root, folder.checkouts, folder.authors
        self._dry_run = dry_run
        self._changes = Changes(dry_run=dry_run)

    def run(
        self, own: Mirror, force: bool, hints: Collection[str] | None, later: Collection[str], patient: bool
    ) -> Changes:
        behind = self._refresh(is_full_scan=hints is None)
        found = self._scan(hints)
        if patient and self._authors.calls.all():
            found = self._without_those_awaiting_a_hook(found)
        for path in later:
            if found.touched.pop(path, None):
                self._changes.skipped[path] = UNSETTLED
        self.record(found, own, force)
        self._fetch(behind, is_full_scan=hints is None)
        return self._changes

    def record(self, found: Findings, own: Mirror, force: bool) -> Changes:
        self._changes.skipped.update(found.skipped)
        new = self._storable_files(found.new)
        self._capture_own_edits(own, [*new, *found.touched, *found.missing])

        gone = self._vanished(found.missing)
        self._record_moves(self._find_moves(gone, new), new)
        for old_path, new_path in self._changes.moved.items():
            del gone[old_path]
            del new[new_path]

        # Deletions come before additions, since a new file may stand where a folder was, or the other way round.
        withheld = self._withhold_deletions(set(gone), found.tracked, force)
        self._record_deletions([gone[path] for path in sorted(gone) if path not in withheld])

        unstored = {path for path in new if not self._head(path)}
        for batch in _batches(sorted(unstored)):
            self._record_additions({path: new[path] for path in batch})

        # A file with no record, at a path that is stored, is an edit too.
        edited = list(self._settled(found.touched))
        edited += [(path, seen) for path, seen in new.items() if path not in unstored]
        for path, seen in edited:
            self._record_edit(path, seen)

        changes = self._changes
        if not self._dry_run:
            self._authors.calls.drop_notes([*changes.added, *changes.deleted, *changes.moved, *changes.moved.values()])
        return changes

    def _without_those_awaiting_a_hook(self, found: Findings) -> Findings:
        files = {**dict.fromkeys(found.missing), **found.new, **found.touched}
        waiting = [
            path for path, seen in files.items() if path.isprintable() and self._authors.awaits_a_hook(path, seen)
        ]
        self._changes.skipped.update({path: UNSETTLED for path in waiting if files[path]})
        return found.without(waiting)

    def _fetch(self, behind: list[str], *, is_full_scan: bool) -> None:
        """Write the files that are behind the store. One that cannot be written is reported as skipped."""
        if self._dry_run:
            for path in behind:
                try:
                    self._folder.spelling.on_disk(path)
                except OSError as error:
                    self._changes.skipped.setdefault(path, not_fetched(error))
        else:
            failures = self._folder.fetch(None if is_full_scan else behind)
            self._changes.skipped = failures | self._changes.skipped
        self._changes.fetched = sorted(set(behind) - {*self._changes.conflicts, *self._changes.skipped})

    def _refresh(self, *, is_full_scan: bool) -> list[str]:
        """Learn what has happened in the workspace. Returns the paths whose files are behind it."""
        self._store.read(Catalog.last_seq)  # so that the cached reads from here on see every commit so far
        if is_full_scan:
            self._folder.forget_unknown_versions()
        behind = self._folder.behind(with_failed=is_full_scan)
        if not self._dry_run:
            self._folder.follow_erasures()
            self._folder.git_moves.follow()
        return behind

    def _scan(self, hints: Collection[str] | None) -> Findings:
        found = None if hints is None else scanning.scan_paths(self._root, self._checkouts, hints)
        if found is None or found.missing:
            found = self._scan_all()
        # Saves get a moment to end. So does an editor that has renamed a file away in order to write it anew.
        pause = plain.SETTLE_SECONDS
        if not found.missing:
            latest = max(map(plain.changed_at, (*found.new.values(), *found.touched.values())), default=0)
            pause -= time.time() - latest
        if pause <= 0:
            return found
        time.sleep(min(pause, plain.SETTLE_SECONDS) + 0.01)
        if found.missing:
            return self._scan_all()
        again = scanning.scan_paths(self._root, self._checkouts, [*found.new, *found.touched])
        return found._replace(new={**found.new, **again.new}, touched=again.touched)

    def _scan_all(self) -> Findings:
        found = scanning.scan(self._root, self._checkouts)
        if found.missing and self._authors.work_tree:
            # `git clean` and `git stash --all` take the records' files, and nobody means to forget a memory by that.
            return found.without([path for path in found.missing if paths.record_kind(path)])
        return found

    def _settled(self, files: _Files) -> Iterator[tuple[str, os.stat_result]]:
        """The files that nobody is writing. The rest are reported as skipped."""
        for path, seen in sorted(files.items()):
            file = f"{self._root}/{path}"
            with self._skip_if_unreadable(path):
                self._authors.require_settled(path, seen)
                if time.time() - plain.changed_at(seen) < _OPEN_SECONDS and plain.is_open(file):
                    raise Changing
                yield path, seen

    def _storable_files(self, files: _Files) -> _Files:
        """The new files that can be stored now, by the paths under which they will be."""
        storable = {}
        for name, seen in self._settled(files):
            if path := self._storable_path(name):
                storable[path] = seen
        return storable

    def _storable_path(self, name: str) -> str | None:
        try:
            is_stored_record = paths.is_record(paths.key(name)) and self._head(name) is not None
            path = name if is_stored_record else paths.Paths().writable(name)
            if path != unicodedata.normalize("NFC", name):
                raise InvalidInput("Its name would read as another path.")
        except (InvalidInput, UnicodeError) as error:
            self._changes.skipped[name] = getattr(error, "message", "Its name is not text.")
            return None
        if path == name or self._dry_run:
            return path
        return self._compose_name(name, path)

    def _compose_name(self, name: str, path: str) -> str | None:
        """Rename a file whose `name` has decomposed accents to `path`, the composed spelling, and record it.

        Returns `path` if the file is still to be recorded, as where the file system takes the two names for one.
        """
        decomposed = plain.status(f"{self._root}/{name}")
        composed = plain.status(f"{self._root}/{path}")
        is_one_file = decomposed and composed and decomposed.st_ino == composed.st_ino
        if not is_one_file:
            self._changes.skipped[name] = "Another file has the same name, with its accents encoded otherwise."
            with contextlib.suppress(Changing, OSError):
                plain.place(f"{self._root}/{name}", f"{self._root}/{path}")
                plain.prune(self._root, name)
                del self._changes.skipped[name]
                time.sleep(plain.SETTLE_SECONDS)  # the rename makes the file look as if it had just been saved
                self._record_edit(path, os.lstat(f"{self._root}/{path}"))
        if composed and name not in self._changes.skipped:
            return path
        return None

    def _capture_own_edits(self, own: Mirror, changed: list[str]) -> None:
        """A person may have edited the same path in the workspace's own directory. That edit comes first."""
        if own is self._folder or not own.captures or self._dry_run:
            return
        for path in changed:
            with contextlib.suppress(Conflict, Denied):
                own.before_write(path)

    def _vanished(self, missing: list[str]) -> dict[str, Artifact]:
        """The heads whose files a person has removed. A version that they have not seen is not among them."""
        gone = {}
        for path in missing:
            head, record = self._head(path), self._checkouts.get(path)
            if head and record and record.ref == head.ref and paths.record_kind(path) in ("", "memory"):
                # Look again under the lock: a file is also absent between the two renames of a checkout.
                with self._folder.locked(path):
                    if not self._folder.has_stray(path):
                        gone[path] = head
        return gone

    def _find_moves(self, gone: dict[str, Artifact], new: _Files) -> list[_Move]:
        """Pair new files with vanished ones that had the same bytes."""
        sizes = set()
        by_content: dict[tuple[int, str], dict[int, Artifact]] = {}  # by size and SHA-256, and then by inode
        for path, head in gone.items():
            record = self._checkouts.get(path)
            if not paths.record_kind(path):
                sizes.add(head.size)
                inode = record.inode if record else 0
                by_content.setdefault((head.size, head.sha256), {})[inode] = head
        moves = []
        for path, seen in new.items():
            with self._skip_if_unreadable(path):
                if seen.st_size not in sizes or self._head(path):
                    continue
                sha256 = plain.sha256(f"{self._root}/{path}", seen)
                candidates = by_content.get((seen.st_size, sha256), {})
                if seen.st_ino in candidates:
                    moves.append((candidates.pop(seen.st_ino), path))
                elif candidates and seen.st_size > 0:  # that two files are both empty says nothing
                    first_inode = next(iter(candidates))
                    moves.append((candidates.pop(first_inode), path))
        return moves

    def _record_moves(self, moves: list[_Move], new: _Files) -> None:
        """In as few commits as can be. Those that could not go apart, as in a change of case, get a try together."""

        def refused_among(some: list[_Move]) -> list[_Move]:
            if self._try_moves(some, new):
                return []
            half = len(some) // 2
            return refused_among(some[:half]) + refused_among(some[half:]) if half else some

        self._try_moves(refused_among(moves), new)

    def _try_moves(self, moves: list[_Move], new: _Files) -> bool:
        """Record all of them in one commit, or none."""
        if sum(min(old.size, INLINE_BYTES) + _MOVE_BYTES for old, _ in moves) > limits.COMMIT_BYTES // 2:
            return False
        editors = set()
        for old, path in moves:
            leaving, arriving = (
                self._authors.sign(old.path, None, new[path].st_uid),
                self._authors.sign(path, new[path]),
            )
            if leaving.author != arriving.author:
                return False
            editors.add(leaving.editor)
        if len(editors) != 1:  # a commit has one author
            return False
        try:
            arrived = self._apply(editors.pop(), lambda draft: Writes(draft).move_all(moves))
        except (Conflict, InvalidInput, Locked, NotFound):
            return False
        for (old, path), moved in zip(moves, arrived, strict=True):
            self._changes.moved[old.path] = path
            if not self._dry_run:
                self._checkouts.forget(old.path)
                self._checkouts.set(path, Checkout(moved.ref, stamp_of(new[path])))
        return True

    def _withhold_deletions(self, gone: set[str], tracked: int, force: bool) -> set[str]:
        """Choose the deletions that are not to be recorded, and remember them for the next sync."""
        before = set(self._checkouts.withheld())
        if self._authors.calls.exist:  # what git or an agent removed is no accident of the disk's
            gone = {path for path in gone if not self._authors.sign(path, None).is_noted}
        if force:
            withheld = set()
        elif is_mass_deletion(len(gone), tracked):
            withheld = gone
        else:
            withheld = gone & before  # a deletion stays withheld even if enough files come to make it look small
        self._changes.withheld = sorted(withheld)
        # A scan of only some paths has no `tracked`, and says nothing of the others.
        if tracked and not self._dry_run and withheld != before:
            self._checkouts.set_withheld(self._changes.withheld)
        return withheld

    def _record_deletions(self, heads: list[Artifact]) -> None:
        by_editor: dict[Actor, list[Artifact]] = {}
        for head in heads:
            if not self._is_left_alone(head.path, None):
                by_editor.setdefault(self._editor(head.path, None), []).append(head)
        for editor, theirs in by_editor.items():
            for batch in _batches(theirs):
                refused = self._apply(editor, partial(_delete_all, heads=batch))
                for head in batch:
                    self._finish_deletion(head.path, is_refused=head.path in refused)

    def _finish_deletion(self, path: str, *, is_refused: bool) -> None:
        if is_refused and self._authors.work_tree:  # a lock or a write came this very moment
            self._changes.skipped[path] = UNSETTLED
            return
        if is_refused:
            self._changes.conflicts.append(path)
        else:
            self._changes.deleted.append(path)
        if not self._dry_run:
            self._checkouts.forget(path)
            if is_refused:
                self._folder.after_commit([path])  # brings the file back

    def _record_additions(self, files: _Files) -> None:
        staged: dict[str, Staged | None] = {}  # a dry run stages nothing
        for path, seen in files.items():
            with self._skip_if_unreadable(path):
                chunks = plain.read(f"{self._root}/{path}", seen)
                staged[path] = None if self._dry_run else self._store.stage(chunks)

        by_editor: dict[Actor, dict[str, Staged | None]] = {}
        for path, content in staged.items():
            by_editor.setdefault(self._editor(path, files[path]), {})[path] = content
        for editor, theirs in by_editor.items():
            contents = [content for content in theirs.values() if content]
            with self._store.staging(*contents):
                outcomes = self._apply(editor, partial(self._put_all, staged=theirs, files=files))
            for path, outcome in outcomes.items():
                self._finish_addition(path, files[path], staged[path], outcome)

    def _put_all(self, draft: Draft, staged: dict[str, Staged | None], files: _Files) -> dict[str, _Outcome]:
        writes = Writes(draft)
        if self._dry_run:
            # The deletions were not really committed, and may stand in the way.
            for path in self._changes.deleted:
                with contextlib.suppress(Locked):
                    writes.delete(path)
        outcomes: dict[str, _Outcome] = {}
        for path, one in staged.items():
            try:
                if one:
                    mode = modes.of_file(files[path], self._root)
                    details = Details(media.from_name(path) or media.BYTES, cause="edit", mode=mode)
                    outcomes[path] = writes.put(path, one.content, details, 0)
                else:
                    outcomes[path] = writes.admit(path, 0)
            except (Conflict, InvalidInput, Locked) as refusal:
                outcomes[path] = refusal
        return outcomes

    def _finish_addition(self, path: str, seen: os.stat_result, staged: Staged | None, outcome: _Outcome) -> None:
        if not isinstance(outcome, Exception):
            self._changes.added.append(path)
            if outcome:
                self._checkouts.set(path, Checkout(outcome.ref, stamp_of(seen)))
            return
        if staged:
            self._store.unstage(staged)
        if isinstance(outcome, InvalidInput):
            self._changes.skipped[path] = outcome.message
        else:
            self._record_edit(path, seen)  # another writer has locked or created the path, so this may be a conflict

    def _record_edit(self, path: str, seen: os.stat_result) -> None:
        before, record = self._head(path), self._checkouts.get(path)
        with self._skip_if_unreadable(path):
            if self._dry_run:
                self._predict_edit(path, seen, before, record)
                return
            conflict_copies = self._folder.capture(path)
            if conflict_copies:
                self._changes.conflicts.append(path)
                return
            after = self._head(path)
            if after is None or after == before:
                if not self._checkouts.get_if_untouched(path, seen):
                    self._is_left_alone(path, seen)
                return
            if before:
                self._changes.changed.append(path)
            else:
                self._changes.added.append(path)

    def _predict_edit(self, path: str, seen: os.stat_result, head: Artifact | None, record: Checkout | None) -> None:
        """Report what capturing the file would do."""
        sha256 = plain.sha256(f"{self._root}/{path}", seen)
        base = self._store.read_cached(partial(Catalog.by_ref, ref=record.ref)) if record else None
        if (head and head.sha256 == sha256) or (base and base.content.sha256 == sha256):
            return
        is_current = head.ref == record.ref if head and record else not (head or record)
        if is_current and self._is_left_alone(path, seen):
            return
        if head and is_current and self._authors.sign(path, seen).obstacle is None:
            self._changes.changed.append(path)
        else:
            self._changes.conflicts.append(path)

    def _is_left_alone(self, path: str, seen: os.stat_result | None) -> bool:
        """Whether the change met a lock in a git work tree. It is then reported as skipped."""
        signature = self._authors.sign(path, seen)
        if signature.obstacle is None:
            return False
        is_left = self._authors.work_tree if self._dry_run else self._authors.is_left_alone(path, seen, signature)
        if is_left:
            holder = self._authors.holder(signature.obstacle)
            self._changes.skipped[path] = f"it changed while {holder} has it locked, and is left as it is"
        return bool(is_left)

    def _editor(self, path: str, seen: os.stat_result | None) -> Actor:
        return self._authors.sign(path, seen).editor

    def _apply(self, actor: Actor, build: Callable[[Draft], T]) -> T:
        """Commit, or in a dry run only build the commit."""
        if self._dry_run:
            _, result = self._store.dry_run(actor, build, fresh=False)
            return result
        return self._store.commit(actor, build, durable=True)

    def _head(self, path: str) -> Artifact | None:
        head = self._store.read_cached(lambda catalog: catalog.head(path))
        return head.artifact if head else None

    @contextlib.contextmanager
    def _skip_if_unreadable(self, path: str) -> Iterator[None]:
        """Report the path as skipped if its file changes or cannot be read during the block."""
        try:
            yield
        except Changing:
            self._changes.skipped[path] = UNSETTLED
        except OSError as error:
            self._changes.skipped[path] = f"it cannot be read ({error.strerror})"


def _delete_all(draft: Draft, heads: list[Artifact]) -> list[str]:
    """Returns the paths that could not be deleted."""
    writes = Writes(draft)
    refused = []
    for head in heads:
        try:
            writes.delete(head.path, head.version)
        except (Conflict, Locked, NotFound):
            refused.append(head.path)
    return refused


def _batches(items: list[T]) -> Iterator[list[T]]:
    for start in range(0, len(items), _PATHS_PER_COMMIT):
        yield items[start : start + _PATHS_PER_COMMIT]
