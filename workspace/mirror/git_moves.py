"""Telling the files that git changed, in a switch, a pull, a merge or a rebase, from anybody's own work.

The reflog says how `HEAD` has moved since it was last read. A commit moves it too, but changes no file.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

import orjson

from workspace.backends import ownership
from workspace.backends.oslock import OsLock
from workspace.errors import WorkspaceError
from workspace.mirror import capture, plain
from workspace.mirror.authors import Authors, stamp
from workspace.mirror.calls import GIT, UNKNOWN, Note
from workspace.mirror.checkouts import Checkout, Checkouts
from workspace.mirror.git import GitFailed, WorkTree
from workspace.mirror.ignore_rules import Ignores
from workspace.store.model import Actor
from workspace.store.store import Store

_STOPPED = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
"""One of these names the commit at whose conflicts git has stopped."""
_WATCHED = ("HEAD", "logs/HEAD", "reftable/tables.list", "ORIG_HEAD", *_STOPPED)
_BUSY_SECONDS = 2.0
_PATHS_PER_COMMAND = 100


class _Position(NamedTuple):
    """How far git's doings have been followed."""

    stamps: str
    head: str
    entries: int
    last_entry: str
    stopped_at: str


class _Move(NamedTuple):
    old: str
    new: str
    is_reset: bool
    """A reset may have left the files as they were."""


class _Change(NamedTuple):
    move: _Move
    old_blob: str | None
    new_blob: str | None


class GitMoves:
    """Owns `authors/git.json`, and notes git's changes as git's before they are captured."""

    def __init__(
        self,
        store: Store,
        root: str,
        checkouts: Checkouts,
        authors: Authors,
        locked: Callable[[str], AbstractContextManager[None]],
    ) -> None:
        self._store, self._root, self._checkouts, self._authors = store, root, checkouts, authors
        self._locked = locked
        self._file = f"{authors.calls.directory}/git.json"
        self._followed = ""

    def begin(self) -> None:
        """Take the present as the start, unless there is one."""
        if not os.path.exists(self._file):
            self.follow()

    def follow(self) -> bool:
        """Catch up with git. The caller holds no path's lock. False if it has moved, and will not say how."""
        tree = self._authors.work_tree
        if tree is None:
            return True
        _wait_for(tree)
        if _stamps(tree) == self._followed:
            return True
        try:
            self._authors.calls.create()
            with OsLock(f"{self._authors.calls.directory}/git.lock"):
                return self._follow(tree)
        except (OSError, WorkspaceError):  # such as a full disk, which must not keep the workspace shut
            return False

    def _follow(self, tree: WorkTree) -> bool:
        before, stamps = self._load(), _stamps(tree)
        is_known = True
        if before is None or before.stamps != stamps:
            now = _Position(stamps, "", -1, "", "")
            try:
                now, entries = self._position(tree, stamps)
                if before and before.entries >= 0:
                    self._note(tree, before, now, _since(before, now, entries))
                else:
                    is_known = before is None
            except GitFailed:
                is_known = before is None
            self._save(now)
        self._followed = stamps
        return is_known

    def _position(self, tree: WorkTree, stamps: str) -> tuple[_Position, list[str]]:
        """With the reflog's entries, oldest first, each a commit, a time and what was done."""
        head = tree.run(self._root, "rev-parse", "-q", "--verify", "HEAD", if_no=b"").decode().strip()
        entries = []
        if head:
            options = ("--no-show-signature", "--date=unix", "--format=%H %gd %gs")
            log = tree.run(self._root, "log", "-g", "-z", *options, "HEAD", "--")
            entries = log.decode(errors="replace").split("\0")[-2::-1]
        stopped_at = ""
        for name in _STOPPED:
            if os.path.exists(f"{tree.directory}/{name}"):
                stopped_at = tree.run(self._root, "rev-parse", "-q", "--verify", name, if_no=b"").decode().strip()
        return _Position(stamps, head, len(entries), entries[-1] if entries else "", stopped_at), entries

    def _note(self, tree: WorkTree, before: _Position, now: _Position, entries: list[str]) -> None:
        moves = _moves(before.head, entries)
        if before.stopped_at and not now.stopped_at and now.head == before.head:  # it was called off
            moves.append(_Move(before.stopped_at, now.head, is_reset=True))
        changes: dict[str, _Change] = {}
        for move in moves:
            changes.update(self._changes(tree, move))
        merged = set()
        if now.stopped_at and now.stopped_at != before.stopped_at and now.head:
            staged = tree.run(self._root, "diff-index", "--cached", "--relative", "--name-only", "-z", "HEAD", "--")
            merged = set(map(os.fsdecode, staged.split(b"\0")[:-1]))

        files = self._unstored([*changes, *merged])
        blobs = self._blobs(tree, [path for path, seen in files.items() if seen and path not in merged])
        notes = {}
        for path, seen in files.items():
            if path in merged or blobs.get(path) == changes[path].new_blob:
                notes[path] = Note(stamp(seen), GIT)
            elif not changes[path].move.is_reset and not self._store_gits_version(tree, path, changes[path]):
                notes[path] = Note(stamp(seen), UNKNOWN)
        self._authors.calls.set_notes(notes)

    def _changes(self, tree: WorkTree, move: _Move) -> dict[str, _Change]:
        old = move.old or tree.run(self._root, "hash-object", "-t", "tree", "--stdin").decode().strip()
        listing = tree.run(self._root, "diff-tree", "-r", "-z", "--relative", "--no-renames", old, move.new, "--")
        fields = listing.split(b"\0")[:-1]
        changes = {}
        for details, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = details.decode().removeprefix(":").split()
            was_file, is_file = old_mode.startswith("100"), new_mode.startswith("100")
            changes[os.fsdecode(path)] = _Change(move, old_blob if was_file else None, new_blob if is_file else None)
        return changes

    def _unstored(self, paths: list[str]) -> dict[str, os.stat_result | None]:
        """Those that are not as they were last stored, each with its status if it is a file."""
        files = {}
        ignores = Ignores(self._root)
        for path in filter(str.isprintable, paths):
            file = f"{self._root}/{path}"
            seen = plain.status(file) if os.path.isfile(file) and not os.path.islink(file) else None
            record = self._checkouts.get(path)
            if (not seen or record.stamp != stamp(seen)) if record else (seen and not ignores.anywhere(path)):
                files[path] = seen
        return files

    def _blobs(self, tree: WorkTree, paths: list[str]) -> dict[str, str]:
        """The names that git would give to these files' contents."""
        names = []
        for start in range(0, len(paths), _PATHS_PER_COMMAND):
            names += tree.run(self._root, "hash-object", "--", *paths[start : start + _PATHS_PER_COMMAND]).split()
        return {path: name.decode() for path, name in zip(paths, names, strict=True)}

    def _store_gits_version(self, tree: WorkTree, path: str, change: _Change) -> bool:
        """For a file that was changed again after git wrote it: store what git wrote, so that the rest stands apart.

        False if the two cannot be told apart, because the file had changes of its own before.
        """

        def content(commit: str, blob: str | None) -> bytes | None:
            return tree.run(self._root, "cat-file", "--filters", f"{commit}:./{path}") if blob else None

        new = content(change.move.new, change.new_blob)
        if new is None:
            return False
        old = content(change.move.old, change.old_blob)
        with self._locked(path):
            head, record = self._store.read(lambda catalog: catalog.head(path)), self._checkouts.get(path)
            if (head and head.artifact.ref) != (record and record.ref):
                return False
            if (head and b"".join(self._store.content.chunks(head))) != old:
                return False
            kept = capture.keep_next(self._store, path, new, Actor(GIT), head)
            if kept:
                self._checkouts.set(path, Checkout(kept.ref, ""))
                self._authors.calls.drop_notes([path])
            return kept is not None

    def _load(self) -> _Position | None:
        try:
            with open(self._file, "rb") as file:
                return _Position(**orjson.loads(file.read()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def _save(self, position: _Position) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{self._file}.tmp")
        with open(ownership.create_file(f"{self._file}.tmp", os.O_WRONLY), "wb") as file:
            file.write(orjson.dumps(position._asdict()))
        os.replace(f"{self._file}.tmp", self._file)


def _stamps(tree: WorkTree) -> str:
    return ",".join(stamp(plain.status(f"{tree.directory}/{name}")) for name in _WATCHED)


def _wait_for(tree: WorkTree) -> None:
    """Git writes the files first and moves `HEAD` last. A lock that is old belongs to an editor, or to a crash."""
    while lock := plain.status(f"{tree.directory}/index.lock"):
        if abs(time.time() - lock.st_mtime) > _BUSY_SECONDS:
            return
        time.sleep(0.02)


def _since(before: _Position, now: _Position, entries: list[str]) -> list[str]:
    """The entries that are new. Old ones may have expired, and a repository may keep none."""
    count = before.entries
    if count and entries[count - 1 : count] != [before.last_entry]:
        count = entries.index(before.last_entry) + 1 if before.last_entry in entries else len(entries)
    new = entries[count:]
    return new if new or now.head in ("", before.head) else [f"{now.head} - reset"]


def _moves(head: str, entries: list[str]) -> list[_Move]:
    """Steps with no commit between them are one move, such as all those of a rebase."""
    moves: list[_Move] = []
    is_joined = False
    for entry in entries:
        commit, _, action = entry.split(" ", 2)
        if action.startswith("commit"):
            is_joined = False
        elif commit != head:
            move = _Move(head, commit, action.startswith("reset"))
            if is_joined:
                first = moves.pop()
                move = _Move(first.old, commit, first.is_reset or move.is_reset)
            moves.append(move)
            is_joined = True
        head = commit
    return moves
