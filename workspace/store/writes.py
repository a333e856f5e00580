"""The rules for changing files. Each step sees the steps before it in the same commit."""

from __future__ import annotations

import bisect
import contextlib
from dataclasses import dataclass
from typing import Any

from workspace.errors import Conflict, Denied, InvalidInput, Unavailable
from workspace.store import paths
from workspace.store.catalog import lookup
from workspace.store.content import model as content
from workspace.store.content.model import Blob, Content, Span, Version
from workspace.store.draft import Draft
from workspace.store.ids import new_ref
from workspace.store.model import Artifact, artifact_of
from workspace.store.paths import Address


@dataclass(frozen=True)
class Details:
    """What a writer says about a version. `None` keeps what the version before it had."""

    media_type: str
    description: str | None = None
    tags: tuple[str, ...] | None = None
    metadata: dict[str, Any] | None = None
    parents: tuple[str, ...] = ()
    user_id: str | None = None
    cause: str | None = None

    @classmethod
    def copied(cls, source: Artifact, cause: str) -> Details:
        return cls(
            source.media_type, source.description, source.tags, source.metadata, (source.ref,), source.user_id, cause
        )


class Writes:
    def __init__(self, draft: Draft) -> None:
        self._draft, self._catalog, self._actor = draft, draft.catalog, draft.actor
        self._heads: dict[str, Version | None] = {}
        self._numbers: dict[str, int] = {}
        self._refs: set[str] = set()
        self._added: list[tuple[str, str]] = []

    def head(self, path: str) -> Version | None:
        return self._heads[path] if path in self._heads else self._catalog.head(path)

    def fresh_ref(self) -> str:
        while (ref := new_ref()) in self._refs or self._catalog.is_taken(ref):
            pass
        return ref

    def admit(self, path: str, if_version: int | None, *, past_locks: bool = False) -> Artifact | None:
        """Check that a version may be written to `path`, and return the one that it would follow."""
        head = self.head(path)
        if head and not self._actor.sees(head.artifact.user_id):
            raise _taken(path)
        if not past_locks:
            self._draft.pass_locks(path)
        _expect(path, head, if_version)
        if head is None:
            self._check_place(path)
        return head.artifact if head else None

    def put(
        self, path: str, data: Content, details: Details, if_version: int | None = None, *, ref: str | None = None
    ) -> Artifact:
        # A conflict copy is what a lock made of an edit, so a lock on its folder must not refuse it as well.
        before = self.admit(path, if_version, past_locks=details.cause == "conflict")
        if isinstance(data.source, list):
            data = data._replace(source=self._live_blobs(path, data.twin, data.source), twin=None)
        assert not isinstance(data.source, Span)
        if ref and self._catalog.is_taken(ref):
            raise Unavailable("A new reference happened to equal an old one.", "try again.")
        ref = ref or self.fresh_ref()
        number = self._next_number(path, before)
        change = {"op": "put", "ref": ref, **content.as_fields(data.source), "path": path, "version": number}
        change.update(size=data.size, sha256=data.sha256, media_type=details.media_type)
        owner = before.user_id if before else None if details.cause else self._actor.user_id
        seq = self._draft.add(
            change,
            description=before.description if before and details.description is None else details.description,
            tags=before.tags if before and details.tags is None else details.tags,
            metadata=before.metadata if before and details.metadata is None else details.metadata,
            parents=details.parents,
            user_id=details.user_id or owner,
            cause=details.cause,
        )
        artifact = artifact_of(change, seq, self._actor.agent, self._draft.now)
        if before is None:
            bisect.insort(self._added, (paths.key(path), path))
        self._heads[path], self._numbers[path] = Version(artifact, data), number
        self._refs.add(ref)
        return artifact

    def delete(self, path: str, if_version: int | None = None) -> Artifact:
        return self._remove(path, if_version).artifact

    def move(self, path: str, to: str, if_version: int | None = None) -> Artifact:
        if path == to:
            raise InvalidInput(f"{path} cannot be moved onto itself.", "give another destination.")
        return self.copy(self._remove(path, if_version), to, "move", 0)

    def move_all(self, moves: list[tuple[Artifact, str]]) -> list[Artifact]:
        """All leave before any arrives, as they must when a folder changes only the case of its name."""
        sources = [self._remove(old.path, old.version) for old, _ in moves]
        return [self.copy(source, to, "move", 0) for source, (_, to) in zip(sources, moves, strict=True)]

    def copy(self, source: Version, path: str, cause: str, if_version: int | None) -> Artifact:
        data = source.content
        if self._catalog.erasures.cause(source.artifact.ref):
            raise lookup.not_found(self._catalog, Address(ref=source.artifact.ref), self._actor)
        if isinstance(data.source, Span):  # inline content is repeated, so that no version depends on another's line
            data = data._replace(source=self._draft.read(source))
        return self.put(path, data, Details.copied(source.artifact, cause), if_version)

    def _remove(self, path: str, if_version: int | None) -> Version:
        head = self.head(path)
        if head is None or not self._actor.sees(head.artifact.user_id):
            if if_version and self._catalog.last(path, self._actor.user_id):
                _expect(path, None, if_version)
            if self._catalog.is_folder(path, self._actor.user_id):
                raise InvalidInput(
                    f"{path} is a folder.", "name its files, or on the command line end its name with `/`."
                )
            raise lookup.not_found(self._catalog, Address(path=path), self._actor)
        self._draft.pass_locks(path)
        _expect(path, head, if_version)
        self._draft.add({"op": "delete", "path": path, "ref": head.artifact.ref}, user_id=head.artifact.user_id)
        self._heads[path] = None
        entry = (paths.key(path), path)
        if self._added[(at := bisect.bisect_left(self._added, entry)) : at + 1] == [entry]:
            del self._added[at]
        return head

    def _live_blobs(self, path: str, *choices: list[Blob] | None) -> list[Blob]:
        for blobs in filter(None, choices):
            if not any(self._catalog.erasures.cause(blob.key) for blob in blobs):
                return blobs
        raise Unavailable(f"The upload for {path} waited so long that `gc` took it for waste.", "write it again.")

    def _next_number(self, path: str, before: Artifact | None) -> int:
        if before:
            return before.version + 1
        if path in self._numbers:
            return self._numbers[path] + 1
        last, floor = self._catalog.last(path), self._catalog.floor(path)
        return max(last.artifact.version if last else 0, floor.version if floor else 0) + 1

    def _check_place(self, path: str) -> None:
        """Refuse a path that could not stand beside the live ones in a folder on every system.

        In the order of keys, any path that clashes with this one has a like among its two neighbours.
        """
        key = paths.key(path)
        if scope := self._catalog.to_global(""):  # the room itself may have no place
            for other in self._catalog.whole.nearest(paths.key(scope)):
                if not other.startswith(f"{scope}/") and _clash(f"{scope}/{path}", other):
                    raise Denied(
                        "A file, or a name in another case, stands where this scope is.", "choose another scope."
                    )
        at = bisect.bisect_left(self._added, (key, ""))
        nearest = self._catalog.nearest(key)
        if self._heads and not all(self._heads.get(other, True) for other in nearest):  # this commit has deleted one
            nearest = []
            for above in (False, True):
                with contextlib.closing(self._catalog.neighbours(key, above=above)) as neighbours:
                    nearest.extend(filter(None, [next((p for _, p in neighbours if self._heads.get(p, True)), None)]))
        nearest[:0] = [other for _, other in self._added[max(0, at - 1) : at + 1]]
        for other in nearest:
            if problem := _clash(path, other):
                occupant = self.head(other)
                raise problem if occupant and self._actor.sees(occupant.artifact.user_id) else _taken(path)


def _clash(path: str, other: str) -> InvalidInput | None:
    ours, theirs = path.split("/"), other.split("/")
    for depth, (mine, existing) in enumerate(zip(ours, theirs, strict=False), 1):
        if mine != existing:
            if paths.key(mine) != paths.key(existing):
                return None
            taken = "/".join(theirs[:depth])
            return InvalidInput(
                f"{'/'.join(ours[:depth])} differs only by case from {taken}, and many disks cannot hold both.",
                f"spell it {taken}, or choose another name.",
            )
    if len(ours) > len(theirs):
        return InvalidInput(f"{other} is a file, so it cannot also be a folder of {path}.", "move that file first.")
    return InvalidInput(f"{path} is a folder, which holds {other}.", "add the file's name, or choose another path.")


def _expect(path: str, head: Version | None, expected: int | None) -> None:
    current = head.artifact if head else None
    if expected is None or expected == (current.version if current else 0):
        return
    if current is None:
        raise Conflict(f"{path} was expected at version {expected}, but does not exist.", "see its history.")
    if expected == 0:
        raise Conflict(
            f"{path} exists already, at version {current.version} by {current.agent}.",
            "choose another path, or read that one first.",
            current,
        )
    raise Conflict(
        f"{path} is at version {current.version}, by {current.agent}, and not at {expected}.",
        "read it again and redo the change.",
        current,
    )


def _taken(path: str) -> Denied:
    return Denied(f"The path {path} is not open to this user.", "choose another, such as one in a folder per user.")
