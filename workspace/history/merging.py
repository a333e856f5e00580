"""`put(merge=True)`: a write that is based on an older version, joined with what others wrote since."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from workspace.errors import Conflict, InvalidInput
from workspace.operations import writing
from workspace.store import checks, limits, sources
from workspace.store.commits import Put
from workspace.store.content.model import Version
from workspace.store.model import Actor, Artifact
from workspace.store.paths import Address
from workspace.views import merge
from workspace.views.merge import Clash

if TYPE_CHECKING:
    from workspace.access import Access


def put(access: Access, actor: Actor, path: object, data: object, if_version: object, **described: Any) -> Artifact:
    name = access.paths.writable(path)
    based_on = checks.version(if_version)
    if based_on is None:
        raise InvalidInput("A merge needs to know where the change began.", "pass the version read as `if_version`.")
    if hasattr(data, "ref") or not isinstance(data, bytes | str | dict | list):
        data = _whole(access, data)  # it may be needed more than once

    def change_for(head: Version | None) -> Put:
        latest = head.artifact.version if head else 0
        if head is None and based_on:
            access.check_write(actor, name, based_on, capture=False)  # which says that the file is gone
        if head is None or latest == based_on:
            return writing.put(access, name, data, based_on, actor, **described)
        merged = _merged(access, head, based_on, data)
        media_type = described["media_type"] or head.artifact.media_type
        return writing.put(access, name, merged, latest, actor, **{**described, "media_type": media_type})

    return writing.retried(access, actor, name, change_for, None)


def _whole(access: Access, data: object) -> bytes:
    chunks = access.content.chunks(access.resolve(data)) if hasattr(data, "ref") else sources.chunks_of(data)
    whole = bytearray()
    for chunk in chunks:
        whole += chunk
        if len(whole) > limits.MERGED_BYTES:
            message = f"Files of more than {limits.MERGED_BYTES >> 20} MiB are not merged."
            raise InvalidInput(message, "write it without `merge`.")
    return bytes(whole)


def _merged(access: Access, head: Version, based_on: int, data: object) -> bytes:
    latest = head.artifact
    base = access.find(Address(path=latest.path, version=based_on), fresh=False) if based_on else None
    try:
        if based_on and base is None:
            raise Clash(f"there is no version {based_on} to compare with")
        merge.require_size(max(latest.size, base.artifact.size if base else 0))
        old = access.content.read(base) if base else b""
        if isinstance(data, str):
            new = merge.encoded_like(checks.text(data, "text"), old, (base or head).artifact.media_type)
        else:
            new = b"".join(sources.chunks_of(data))
        present = access.content.read(head)
        if base is None and new != present:
            raise Clash("both made the file anew")
        return merge.merge(old, present, new, latest.media_type)
    except Clash as clash:
        raise Conflict(
            f"{latest.path} is at version {latest.version}, by {latest.agent}, and does not merge with this change"
            f" to version {based_on}: {clash.why}.",
            "read it again and redo the change.",
            latest,
            path=latest.path,
        ) from None
