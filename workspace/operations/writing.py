"""From a caller's arguments to the changes of a commit, and the loop that makes an update atomic."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from workspace.errors import Conflict, InvalidInput, NotFound
from workspace.store import checks, limits, media, sources
from workspace.store.commits import Append, Change, Commit, Delete, Details, Move, Put, Restore
from workspace.store.content.model import Version
from workspace.store.model import Actor, Artifact
from workspace.store.paths import Address

if TYPE_CHECKING:
    from workspace.operations.access import StoreAccess

_UPDATE_SECONDS = 30.0
_UPDATE_ATTEMPTS = 200  # among eight equal hosts, one update in 10^11 loses so often
_SLOW_UPDATE_ATTEMPTS = 10


def commit_one(access: StoreAccess, actor: Actor, change: Change) -> Artifact:
    return access.commit(Commit(actor, [change]))[0]


def put(
    access: StoreAccess, path: object, data: object, if_version: object, writer: Actor | None = None, **described: Any
) -> Put:
    """Stage the data. If the `writer` is known, a write that is sure to be refused is so before a stream is read."""
    name = access.paths.writable(path)
    expected = checks.version(if_version)
    chunks: sources.Chunks
    if isinstance(data, Artifact | str) and hasattr(data, "ref"):
        source = access.resolve(data)
        checked = details(access, source.artifact.media_type, (source.artifact.ref,), **described)
        chunks = access.content.chunks(source)
    else:
        checked = details(access, sources.media_type_of(data, name), (), **described)
        chunks = sources.chunks_of(data)
    if writer and not isinstance(data, bytes | str | dict | list):
        access.check_write(writer, name, expected, capture=False)
    if writer is None:
        chunks = iter(chunks)  # the commit may be far off, and the data must not be looked at again by then
    return Put(name, access.stage(chunks, name), checked, if_version=expected)


def append(access: StoreAccess, path: object, data: object, if_version: object, writer: Actor | None = None) -> Append:
    name = access.paths.writable(path)
    expected = checks.version(if_version)
    if isinstance(data, Artifact | str) and hasattr(data, "ref"):
        source = access.resolve(data)
        return Append(name, access.stage(access.content.chunks(source)), source.artifact.media_type, expected)
    chunks = sources.chunks_of(data)
    media_type = sources.media_type_of(data, name)
    if sources.is_json(data):
        chunks = [*chunks, b"\n"]
        media_type = media.from_name(name) or "application/x-ndjson"
    if writer and not isinstance(data, bytes | str | dict | list):
        access.check_write(writer, name, expected, capture=False)
    return Append(name, access.stage(chunks), media_type, expected)


def delete(access: StoreAccess, path: object, if_version: object) -> Delete:
    return Delete(access.paths.writable(path), checks.version(if_version))


def move(access: StoreAccess, path: object, to: object, if_version: object) -> Move:
    return Move(access.paths.writable(path), access.paths.writable(to), checks.version(if_version))


def restore(access: StoreAccess, target: object, if_version: object) -> Restore:
    address = access.paths.address(target)
    expected = checks.version(if_version)
    is_a_path = address.ref is None and address.version is None
    last = access.history(address.path, limit=1) if is_a_path else []  # the path may be deleted
    source = last[0] if last else access.resolve(target).artifact
    return Restore(access.paths.writable(source.path), source.ref, expected)


def update(
    access: StoreAccess, actor: Actor, path: object, revise: Callable[[Version | None], object], if_version: object
) -> Artifact:
    """Write what `revise` makes of the head, starting over whenever another write came between."""
    name = access.paths.writable(path)
    return retried(
        access, actor, name, lambda head: _revision(access, actor, name, head, revise(head)), checks.version(if_version)
    )


def retried(
    access: StoreAccess, actor: Actor, name: str, change_for: Callable[[Version | None], Put], expected: int | None
) -> Artifact:
    """Commit the change that is made for the head, until no other write has come between.

    It gives up sooner if the time goes into making the change, which may cost the caller more than time.
    """
    attempts, seconds_in_making = 0, 0.0
    with access.update_queue(name):
        deadline = time.monotonic() + _UPDATE_SECONDS
        while True:
            head = access.check_write(actor, name, expected, capture=True)
            began = time.monotonic()
            try:
                change = change_for(head)
            except NotFound:
                if head and access.find(Address(head.artifact.ref), fresh=False) is None:
                    continue  # erased or pruned before it was read
                raise
            seconds_in_making += time.monotonic() - began
            try:
                return commit_one(access, actor, change)
            except Conflict:
                attempts += 1
                enough = _SLOW_UPDATE_ATTEMPTS if seconds_in_making > _UPDATE_SECONDS else _UPDATE_ATTEMPTS
                if expected is not None or (attempts >= enough and time.monotonic() > deadline):
                    raise


def _revision(access: StoreAccess, actor: Actor, path: str, head: Version | None, data: object) -> Put:
    if data is None:
        raise InvalidInput("The function returned None.", "return the new content.")
    if head is None:
        return put(access, path, data, 0, actor)
    media_type = head.artifact.media_type
    if not isinstance(data, bytes | bytearray):
        media_type = media.essence(media_type)  # text is stored as UTF-8, whatever the old bytes were
    return put(access, path, data, head.artifact.version, actor, media_type=media_type)


def details(
    access: StoreAccess,
    usual_type: str,
    usual_parents: tuple[str, ...],
    *,
    description: object = None,
    tags: object = None,
    metadata: object = None,
    media_type: object = None,
    parents: object = None,
    user_id: object = None,
) -> Details:
    return Details(
        media_type=usual_type if media_type is None else media.checked(media_type),
        description=None if description is None else checks.text(description, "description", limits.DESCRIPTION_CHARS),
        tags=None if tags is None else checks.tags(tags),
        metadata=None if metadata is None else checks.metadata(metadata),
        user_id=None if user_id is None else access.acting.for_user(user_id).user_id,
        parents=usual_parents if parents is None else _parents(access, parents),
    )


def _parents(access: StoreAccess, parents: object) -> tuple[str, ...]:
    targets = checks.several(parents, "parents", limits.PARENTS)
    return tuple(dict.fromkeys(access.resolve(target).artifact.ref for target in targets))
