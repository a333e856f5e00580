"""Keeping what a person saved: as the next version where that harms nobody, and else as a conflict copy."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

from workspace.errors import Conflict, InvalidInput, LeaseLost, Locked
from workspace.store import media, paths
from workspace.store.draft import Draft
from workspace.store.ids import token
from workspace.store.model import Actor, Artifact
from workspace.store.store import Staged, Store
from workspace.store.writes import Details, Writes

_NAME_BYTES = 160


def keep(store: Store, path: str, chunks: Iterable[bytes], person: Actor, sha256: str, follows: int | None) -> Artifact:
    """Commit what a person saved as the version after `follows`, where 0 is a new path and `None` is an unknown origin.

    The commit is always durable, because the file may be overwritten next.
    """
    if paths.record_kind(path) not in ("", "memory") or (follows == 0 and paths.record_kind(path)):
        follows = None  # of all records, a person may only correct a memory
    # A file that could not be replaced is met again and again, and must not make a copy each time.
    copy = store.read_cached(lambda catalog: catalog.head(_copy_path(path, sha256))) if follows is None else None
    if copy and copy.content.sha256 == sha256:
        return copy.artifact
    staged = store.stage(chunks)
    with store.staging(staged):
        if follows is not None:
            try:
                author = store.dry_run(person, lambda draft: editor(draft, path))[1]
                return store.commit(author, lambda draft: _version(draft, path, staged, follows), durable=True)
            except (Conflict, Locked, LeaseLost, InvalidInput):
                pass
        return store.commit(person, lambda draft: _conflict_copy(draft, path, staged), durable=True)


def editor(draft: Draft, path: str) -> Actor:
    """The disk cannot say who edited. Under a lock that was taken for editing, it counts as the holder."""
    for hold in draft.others(paths.key(path)):
        if hold.granted and hold.edits:
            return Actor(hold.agent, leases=(hold.lease,))
    return draft.actor


def _version(draft: Draft, path: str, staged: Staged, follows: int) -> Artifact:
    writes = Writes(draft)
    head = writes.head(path)
    media_type = head.artifact.media_type if head else media.from_name(path) or media.BYTES
    return writes.put(path, staged.content, Details(media_type, cause="edit"), follows)


def _conflict_copy(draft: Draft, path: str, staged: Staged) -> Artifact:
    writes = Writes(draft)
    last = draft.catalog.last(path)
    details = Details(
        last.artifact.media_type if last else media.from_name(path) or media.BYTES,
        description="An edit in the folder that met a lock or a newer version",
        parents=(last.artifact.ref,) if last else (),
        user_id=last.artifact.user_id if last else None,
        metadata={},
        cause="conflict",
    )
    usual = _copy_path(path, staged.content.sha256)
    for place in (usual, usual.rpartition("/")[2]):  # its folder may have become a file, or the path too long
        if (copy := writes.head(place)) and copy.content.sha256 == staged.content.sha256:
            return copy.artifact
        with contextlib.suppress(Conflict, InvalidInput):
            return writes.put(paths.Paths().file(place), staged.content, details, 0)
    return writes.put(f"conflict-{token(10)}", staged.content, details, 0)


def _copy_path(path: str, sha256: str) -> str:
    folder, slash, name = path.rpartition("/")
    stem, extension = os.path.splitext(name)
    return f"{folder}{slash}{_cut(stem, _NAME_BYTES)}.conflict-{sha256[:6]}{_cut(extension, 32)}"


def _cut(text: str, length: int) -> str:
    return text.encode()[:length].decode(errors="ignore")
