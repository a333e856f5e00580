"""The record of a memory: a Markdown file whose manifest has the user's metadata and the library's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from workspace.agents import keys
from workspace.agents.model import Memory
from workspace.agents.records import Records, id_of, memory_path, no_such_record
from workspace.agents.redaction import Redactor
from workspace.errors import Corrupt, InvalidInput
from workspace.store import checks, limits, memories
from workspace.store.commits import Details, Put
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.store.records import is_memory
from workspace.store.selections import RecordFilter
from workspace.views.text import encoding_of

MESSAGES = "_agents/memory/messages"
"""The folder of the messages from which facts were taken."""

_MEDIA_TYPE = "text/markdown"


class Labels(NamedTuple):
    """What a memory has beside its text."""

    kind: str
    metadata: dict[str, Any]
    pinned: bool
    context: Mapping[str, Any] = {}
    """The library's other keys: its times, its thread, what it replaces and where it came from."""


def labels_of(record: Artifact) -> Labels:
    metadata = dict(record.metadata)
    kind = metadata.pop(memories.KIND, "fact")
    pinned = metadata.pop(memories.PINNED, False)
    context = {key: metadata.pop(key) for key in record.metadata if key in memories.RESERVED and key in metadata}
    return Labels(kind, metadata, pinned, context)


def context_of(
    redactor: Redactor, user: str | None, time: datetime | None, expires: datetime | None, thread: str | None
) -> dict[str, Any]:
    """The keys that say when and where a memory was said, and how long it holds."""
    context: dict[str, Any] = {}
    if time is not None:
        context[memories.TIME] = time.isoformat()
    if expires is not None:
        context[memories.EXPIRES] = expires.isoformat()
        context[memories.EXPIRING] = True
    if thread is not None:
        context[memories.THREAD] = redactor.text(thread)
        context[memories.THREAD_KEY] = keys.digest("thread", user, thread)
    return context


def checked_text(text: object) -> str:
    checked = checks.text(text, "memory", limits.MEMORY_CHARS)
    if not checked.strip():
        raise InvalidInput("The memory is empty.", "give the text to remember.")
    return checked


def memory_entry(
    records: Records,
    memory_id: str,
    text: object,
    labels: Labels,
    redactor: Redactor | None = None,
    parents: tuple[str, ...] = (),
) -> Put:
    """A memory that is masked and ready to be committed."""
    checked = checked_text(text)
    redactor = redactor or records.redactor()
    own = {memories.KIND: labels.kind, memories.PINNED: labels.pinned, **labels.context}
    metadata = {**redactor.value(labels.metadata), **own}
    data = redactor.text(checked).encode()
    return records.entry(memory_path(memory_id), data, Details(_MEDIA_TYPE, "", (), metadata, parents))


def load_memory(records: Records, version: Version) -> Memory:
    record = version.artifact
    data = records.content(version)
    if version.cause == "edit":  # a person's editor chose the encoding and the line ends
        text = data.decode(encoding_of(data, ""), "replace").replace("\r\n", "\n").removesuffix("\n")
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            raise Corrupt(f"The memory {record.path} is not text.", "forget it.", path=record.path) from None
    labels = labels_of(record)
    return Memory(
        id=id_of(record),
        text=text,
        user_id=record.user_id,
        kind=labels.kind,
        metadata=labels.metadata,
        created=record.created,
        pinned=labels.pinned,
        time=memories.said_at(record),
        thread=labels.context.get(memories.THREAD),
        expires=memories.expires_at(record),
        replaces=tuple(labels.context.get(memories.REPLACES, ())),
        source=labels.context.get(memories.SOURCE),
        status="expired" if memories.has_expired(record, records.now()) else "current",
    )


def with_corrections(records: Records, version: Version) -> Version:
    """The latest version of a memory, after a person's correction of its file is noticed."""
    head = records.access.head(version.artifact.path, fresh=False)
    if head is None:
        raise no_such_record(id_of(version.artifact))
    return head


def current(records: Records, wanted: RecordFilter) -> Iterator[Version]:
    """The memories that are neither replaced nor expired, the latest first."""
    now = records.now()
    for version in records.newest(wanted, before=MESSAGES):  # the folders of the days sort before that one
        if is_memory(version.artifact.path) and not memories.has_expired(version.artifact, now):
            yield version


def count(
    records: Records, owner: str | None, pins: Iterable[bool], *, any_owner: bool = False
) -> dict[str | None, int]:
    """By owner, how many current memories there are that are pinned, or are not, as `pins` lists."""
    counts: dict[str | None, int] = {}
    now = records.now()
    for pinned in pins:
        stored = RecordFilter("memory", {memories.PINNED: pinned}, owner, any_owner)
        for user, number in records.access.count_by_owner(stored).items():
            counts[user] = counts.get(user, 0) + number
        for version in records.newest(stored._replace(values={memories.EXPIRING: True, **stored.values}), fresh=False):
            if memories.has_expired(version.artifact, now):
                counts[version.artifact.user_id] = counts.get(version.artifact.user_id, 0) - 1
    return {user: number for user, number in counts.items() if number > 0}
