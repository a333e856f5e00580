"""The rules for changing files."""

from __future__ import annotations

import bisect
import contextlib
import itertools
from collections.abc import Mapping

from workspace.errors import Conflict, Denied, InvalidInput, NotFound, Unavailable
from workspace.store import paths, placement
from workspace.store.catalog import lookup
from workspace.store.commits import (
    Append,
    Commit,
    Delete,
    Details,
    EntryChanged,
    Move,
    MoveAll,
    Put,
    Restore,
    SetEntry,
    Staged,
)
from workspace.store.content.model import USUAL_MODE, Based, Content, Version, as_fields, base_fields
from workspace.store.draft import Draft, MustStage, Staging
from workspace.store.ids import new_ref
from workspace.store.model import Artifact, artifact_of
from workspace.store.paths import Address


class Writes:
    """Checks file changes and adds them to a draft. It owns their effect so far, so that each sees those before it."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._catalog = draft.catalog
        self._heads: dict[str, Version | None] = {}
        self._stored: dict[str, Version | None] = {}  # as they were before this commit
        self._numbers: dict[str, int] = {}
        self._added: list[tuple[str, str]] = []  # the keys and paths of the new files, in order
        self._undoes: Mapping[str, list[int]] = {}

    def apply(self, commit: Commit) -> list[Artifact]:
        """Returns the version that each file change wrote or deleted."""
        for wanted in commit.preconditions:
            value = self._catalog.entry(wanted.space, wanted.key)
            if value != wanted.value:
                error = EntryChanged("Another call came first.", "look again.")
                error.value = value
                raise error
        self._undoes = commit.undoes
        results = []
        for change in commit.changes:
            match change:
                case Put(path, staged, details, ref, if_version):
                    results.append(self.put(path, self.content_of(staged), details, if_version, ref=ref))
                case Append():
                    results.append(self.append(change))
                case Delete(path, if_version):
                    results.append(self.delete(path, if_version))
                case Move(path, to, if_version):
                    results.append(self.move(path, to, if_version))
                case MoveAll(moves):
                    results += self._move_all(moves)
                case Restore(path, ref, if_version, other_details):
                    source = lookup.require(self._catalog, Address(ref))
                    details = other_details or Details.copied(source, "restore")
                    results.append(self.put(path, self._draft.repeatable(source), details, if_version))
                case SetEntry(space, key, value, about_path, user_id, only_if):
                    if only_if is None or self._catalog.entry(space, key) == only_if:
                        self._draft.set_entry(space, key, value, about_path, user_id)
        return results

    def head(self, path: str) -> Version | None:
        if path in self._heads:
            return self._heads[path]
        if path not in self._stored:
            self._stored[path] = self._catalog.head(path)
        return self._stored[path]

    def admit(self, path: str, if_version: int | None, *, past_locks: bool = False) -> Artifact | None:
        """Check that a version may be written to `path`, and return the one that it would follow."""
        head = self.head(path)
        if head is None and self._catalog.hides(path):
            raise _taken(path)
        if not past_locks:
            self._draft.pass_locks(path)
        _expect(path, head, if_version)
        if head is None:
            self._check_place(path)
            return None
        return head.artifact

    def put(
        self, path: str, data: Content, details: Details, if_version: int | None = None, *, ref: str | None = None
    ) -> Artifact:
        # A conflict copy is what a lock made of an edit, so a lock on its folder must not refuse it as well.
        before = self.admit(path, if_version, past_locks=details.cause == "conflict")
        if data.blobs or data.base:
            data = self._nameable(path, data)
        mode = self._mode(path, details) if before or details.mode else USUAL_MODE
        ref = self._free_ref(ref)
        number = self._next_number(path, before)
        change = {
            "op": "put",
            "ref": ref,
            **as_fields(data.piece),
            "path": path,
            "version": number,
            "size": data.size,
            "sha256": data.sha256,
            "media_type": details.media_type,
        }
        seq = self._draft.add(
            change,
            description=before.description if before and details.description is None else details.description,
            tags=before.tags if before and details.tags is None else details.tags,
            metadata=before.metadata if before and details.metadata is None else details.metadata,
            parents=details.parents,
            user_id=self._owner(details, before),
            cause=details.cause,
            base=base_fields(data),
            mode=None if mode == USUAL_MODE else f"{mode:o}",
            label=self._draft.actor.label,
            undoes=self._undoes.get(path),
        )
        artifact = artifact_of(change, seq, self._draft.actor.agent, self._draft.now)
        if before is None:
            bisect.insort(self._added, (paths.key(path), path))
        self._heads[path] = self._draft.written[ref] = Version(artifact, data, details.cause, mode)
        self._numbers[path] = number
        return artifact

    def content_of(self, staged: Staged) -> Content:
        """If what it rests on was pruned or erased since it was staged, it is staged again by itself."""
        whole = staged.whole
        if whole is None or self._draft.can_name(staged.content):
            return staged.content

        def stage_whole(_: Staging) -> None:
            staged.content = whole()
            staged.whole = None

        raise MustStage(stage_whole)

    def append(self, change: Append) -> Artifact:
        path, added = change.path, change.staged.content
        self.admit(path, change.if_version)
        head = self.head(path)
        if head is None:
            return self.put(path, added, Details(change.media_type, cause="append"))
        details = Details(head.artifact.media_type, cause="append")
        if self._draft.format < 2:
            return self.put(path, self._joined(head, change.staged), details)
        if added.blobs:
            added = self._nameable(path, added)
        sha256 = self._draft.hash_after(head, Version(head.artifact, added))
        return self.put(path, Content(head.content.size + added.size, sha256, Based.appended(head, added)), details)

    def _joined(self, head: Version, staged: Staged) -> Content:
        """Format 1 has no bases, so there an append is a whole copy."""
        if staged.joined and staged.joined[0] == head.content.sha256:
            return staged.joined[1]
        parts = [head._replace(content=self._draft.repeatable(head)), head._replace(content=staged.content)]

        def join(stager: Staging) -> None:
            with contextlib.suppress(NotFound):  # the head is gone, which the next attempt sees
                chunks = itertools.chain.from_iterable(map(stager.content.chunks, parts))
                staged.joined = (head.content.sha256, stager.whole(chunks, staged.own))

        raise MustStage(join)

    def delete(self, path: str, if_version: int | None = None) -> Artifact:
        return self._remove(path, if_version).artifact

    def move(self, path: str, to: str, if_version: int | None = None) -> Artifact:
        if path == to:
            raise InvalidInput(f"{path} cannot be moved onto itself.", "give another destination.", path=path)
        return self._arrive(self._remove(path, if_version), to)

    def move_all(self, moves: list[tuple[Artifact, str]]) -> list[Artifact]:
        """All leave before any arrives, as they must when a folder changes only the case of its name."""
        return self._move_all([Move(old.path, to, old.version) for old, to in moves])

    def _move_all(self, moves: list[Move]) -> list[Artifact]:
        sources = [self._remove(move.path, move.if_version) for move in moves]
        return [self._arrive(source, move.to) for source, move in zip(sources, moves, strict=True)]

    def _arrive(self, source: Version, path: str) -> Artifact:
        return self.put(path, self._draft.repeatable(source), Details.copied(source, "move"), 0)

    def _remove(self, path: str, if_version: int | None) -> Version:
        head = self.head(path)
        if head is None:
            if if_version and self._catalog.last(path):
                _expect(path, None, if_version)
            if self._catalog.is_folder(path):
                hint = "name its files, or on the command line end its name with `/`."
                raise InvalidInput(f"{path} is a folder.", hint, path=path)
            raise lookup.not_found(self._catalog, Address(path=path))
        self._draft.pass_locks(path)
        _expect(path, head, if_version)
        change = {"op": "delete", "path": path, "ref": head.artifact.ref}
        self._draft.add(
            change, user_id=head.artifact.user_id, label=self._draft.actor.label, undoes=self._undoes.get(path)
        )
        self._heads[path] = None
        entry = (paths.key(path), path)
        at = bisect.bisect_left(self._added, entry)
        if self._added[at : at + 1] == [entry]:
            del self._added[at]
        return head

    def _owner(self, details: Details, before: Artifact | None) -> str | None:
        if details.user_id:
            return details.user_id
        if before:
            return before.user_id
        is_own = details.cause in (None, "append")  # a copy of nobody's file is nobody's
        return self._draft.actor.user_id if is_own else None

    def _free_ref(self, wanted: str | None) -> str:
        if wanted and self._draft.whole.is_taken(wanted):
            raise Unavailable("A new reference happened to equal an old one.", "try again.")
        if wanted:
            return wanted
        ref = new_ref()
        while ref in self._draft.written or self._draft.whole.is_taken(ref):
            ref = new_ref()
        return ref

    def _nameable(self, path: str, data: Content) -> Content:
        """The content in its twin's blobs if those are still there, or else in its own."""
        choices = [data.with_piece(data.twin)] if data.twin else []
        for choice in [*choices, data._replace(twin=None)]:
            if self._draft.can_name(choice):
                return choice
        message = f"The upload for {path} waited so long that `gc` took it for waste."
        raise Unavailable(message, "write it again.", path=path)

    def _mode(self, path: str, details: Details) -> int:
        if details.mode is not None:
            return details.mode
        head = self.head(path)
        return head.mode if head else USUAL_MODE

    def _next_number(self, path: str, before: Artifact | None) -> int:
        if before:
            return before.version + 1
        if path in self._numbers:
            return self._numbers[path] + 1
        return self._catalog.highest_version(path) + 1

    def _check_place(self, path: str) -> None:
        """Refuse a path that could not stand beside the live ones in a folder on every system.

        In the order of keys, if any path clashes with this one then so does one of its two neighbours.
        """
        if self._catalog.is_folder_blocked():
            message = "A file, or a name in another case, stands where this scope is."
            raise Denied(message, "choose another scope.", path=path)
        at = bisect.bisect_left(self._added, (paths.key(path), ""))
        added = [other for _, other in self._added[max(0, at - 1) : at + 1]]
        for other in added + self._stored_neighbours(path):
            if problem := placement.clash(path, other):
                raise problem if self.head(other) else _taken(path)

    def _stored_neighbours(self, path: str) -> list[str]:
        """The nearest on each side that this commit has not deleted."""
        nearest = self._catalog.nearest_names(path)
        if not any(map(self._is_deleted, nearest)):
            return nearest
        nearest = []
        for above in (False, True):
            with contextlib.closing(self._catalog.neighbouring_names(path, above=above)) as names:
                for name in names:
                    if not self._is_deleted(name):
                        nearest.append(name)
                        break
        return nearest

    def _is_deleted(self, path: str) -> bool:
        return path in self._heads and self._heads[path] is None


def _expect(path: str, head: Version | None, expected: int | None) -> None:
    current = head.artifact if head else None
    if expected is None or expected == (current.version if current else 0):
        return
    if current is None:
        message = f"{path} was expected at version {expected}, but does not exist."
        hint = "see its history."
    elif expected == 0:
        message = f"{path} exists already, at version {current.version} by {current.agent}."
        hint = "choose another path, or read that one first."
    else:
        message = f"{path} is at version {current.version}, by {current.agent}, and not at {expected}."
        hint = "read it again and redo the change."
    raise Conflict(message, hint, current, path=path)


def _taken(path: str) -> Denied:
    hint = "choose another, such as one in a folder per user."
    return Denied(f"The path {path} is not open to this user.", hint, path=path)
