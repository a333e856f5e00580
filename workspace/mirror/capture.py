"""Keeping what a person saved: as the next version where that harms nobody, and else as a conflict copy."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

from workspace.errors import Conflict, InvalidInput, LeaseLost, Locked
from workspace.store import media, paths
from workspace.store.commits import Details, Staged
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.ids import token
from workspace.store.model import Actor, Artifact
from workspace.store.store import Store
from workspace.store.writes import Writes

_NAME_BYTES = 160


def keep(
    store: Store,
    path: str,
    chunks: Iterable[bytes],
    person: Actor,
    sha256: str,
    follows: int | None,
    mode: int | None = None,
    *,
    signed: Actor | None = None,
    may_copy: bool = True,
) -> Artifact:
    """Commit what a person saved as the version after `follows`, where 0 is a new path and `None` is an unknown origin.

    `signed` signs that version, if it is known who does. Unless it `may_copy`, meeting a lock raises `Locked` or
    `LeaseLost`. The commit is always durable, because the file may be overwritten next.
    """
    kind = paths.record_kind(path)
    if kind and (kind != "memory" or follows == 0):
        follows = None  # of all records, a person may only correct a memory that exists
    if follows is None:
        # A file that could not be replaced is met again and again, and must not make a copy each time.
        copy = store.read_cached(lambda catalog: catalog.head(_copy_path(path, sha256)))
        if copy and copy.content.sha256 == sha256:
            return copy.artifact
    staged = store.stage(chunks, store.read_cached(lambda catalog: catalog.head(path)))
    with store.staging(staged):
        if follows is not None:
            # If a lock or a newer version has come first, go on to make a conflict copy.
            with contextlib.suppress(Conflict, InvalidInput, *((Locked, LeaseLost) if may_copy else ())):
                author = signed or store.dry_run(person, lambda draft: _editor(draft, path))[1]
                return store.commit(
                    author, lambda draft: _next_version(draft, path, staged, follows, mode), durable=True
                )
        return store.commit(person, lambda draft: _conflict_copy(draft, path, staged, mode), durable=True)


def keep_next(store: Store, path: str, data: bytes, author: Actor, head: Version | None) -> Artifact | None:
    """Commit content that a file had as the version after `head`, unless something is in the way."""
    follows = head.artifact.version if head else 0
    staged = store.stage([data], head)
    with contextlib.suppress(Conflict, Locked, InvalidInput), store.staging(staged):
        paths.Paths().writable(path)
        return store.commit(author, lambda draft: _next_version(draft, path, staged, follows, None), durable=True)
    return None


def keep_deletion(store: Store, path: str, ref: str, author: Actor) -> bool:
    """Commit the deletion of the version `ref`. False if a lock or a newer version is in the way."""

    def build(draft: Draft) -> bool:
        writes = Writes(draft)
        head = writes.head(path)
        return head is not None and head.artifact.ref == ref and bool(writes.delete(path))

    with contextlib.suppress(Locked):
        return store.commit(author, build, durable=True)
    return False


def keep_mode(store: Store, head: Version, author: Actor, mode: int) -> Artifact:
    """Commit a change of permissions alone. If a lock or a newer version is in the way, it stays with the file."""
    artifact = head.artifact

    def build(draft: Draft) -> Artifact:
        writes = Writes(draft)
        writes.admit(artifact.path, artifact.version)
        latest = writes.head(artifact.path)
        assert latest is not None
        return writes.put(
            artifact.path, draft.repeatable(latest), Details(artifact.media_type, cause="edit", mode=mode)
        )

    if not paths.record_kind(artifact.path):
        with contextlib.suppress(Conflict, Locked, LeaseLost):
            return store.commit(author, build)
    return artifact


def _editor(draft: Draft, path: str) -> Actor:
    """The disk cannot say who edited. Under a lock that was taken for editing, it counts as the holder."""
    for hold in draft.in_the_way(paths.key(path)):
        if hold.granted and hold.edits:
            return Actor(hold.agent, leases=(hold.lease,))
    return draft.actor


def _next_version(draft: Draft, path: str, staged: Staged, follows: int, mode: int | None) -> Artifact:
    writes = Writes(draft)
    head = writes.head(path)
    return writes.put(
        path, writes.content_of(staged), Details(_media_type(path, head), cause="edit", mode=mode), follows
    )


def _conflict_copy(draft: Draft, path: str, staged: Staged, mode: int | None) -> Artifact:
    writes = Writes(draft)
    content = writes.content_of(staged)
    last = draft.catalog.last(path)
    details = Details(
        _media_type(path, last),
        description="An edit in the folder that met a lock or a newer version",
        parents=(last.artifact.ref,) if last else (),
        user_id=last.artifact.user_id if last else None,
        metadata={},
        cause="conflict",
        mode=mode,
    )
    usual = _copy_path(path, staged.content.sha256)
    in_root = usual.rpartition("/")[2]  # for when its folder has become a file, or the path is too long
    for place in (usual, in_root):
        copy = writes.head(place)
        if copy and copy.content.sha256 == staged.content.sha256:
            return copy.artifact
        with contextlib.suppress(Conflict, InvalidInput):
            return writes.put(paths.Paths().file(place), content, details, 0)
    return writes.put(f"conflict-{token(10)}", content, details, 0)


def _media_type(path: str, previous: Version | None) -> str:
    if previous:
        return previous.artifact.media_type
    return media.from_name(path) or media.BYTES


def _copy_path(path: str, sha256: str) -> str:
    folder, slash, name = path.rpartition("/")
    stem, extension = os.path.splitext(name)
    return f"{folder}{slash}{_cut(stem, _NAME_BYTES)}.conflict-{sha256[:6]}{_cut(extension, 32)}"


def _cut(text: str, max_bytes: int) -> str:
    return text.encode()[:max_bytes].decode(errors="ignore")
