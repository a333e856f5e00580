"""The record of a memory: a Markdown file whose manifest has the user's metadata, the kind and the pin."""

from __future__ import annotations

from typing import Any, NamedTuple

from workspace.agents.model import Memory
from workspace.agents.records import Records, id_of, memory_path
from workspace.errors import InvalidInput
from workspace.store import checks, limits
from workspace.store.commits import Details, Put
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.views.text import encoding_of

KIND = "_kind"
PINNED = "_pinned"

_MEDIA_TYPE = "text/markdown"


class Labels(NamedTuple):
    """What a memory has beside its text."""

    kind: str
    metadata: dict[str, Any]
    pinned: bool


def labels_of(record: Artifact) -> Labels:
    metadata = dict(record.metadata)
    kind = metadata.pop(KIND, "fact")
    pinned = metadata.pop(PINNED, False)
    return Labels(kind, metadata, pinned)


def memory_entry(records: Records, memory_id: str, text: object, labels: Labels) -> Put:
    """A memory that is masked and ready to be committed."""
    if not checks.text(text, "memory", limits.MEMORY_CHARS).strip():
        raise InvalidInput("The memory is empty.", "give the text to remember.")
    redactor = records.redactor()
    metadata = {**redactor.value(labels.metadata), KIND: labels.kind, PINNED: labels.pinned}
    data = redactor.text(str(text)).encode()
    return records.entry(memory_path(memory_id), data, Details(_MEDIA_TYPE, "", (), metadata))


def load_memory(records: Records, version: Version) -> Memory:
    record = version.artifact
    data = records.content(version)
    if version.cause == "edit":  # a person's editor chose the encoding and the line ends
        text = data.decode(encoding_of(data, ""), "replace").replace("\r\n", "\n").removesuffix("\n")
    else:
        text = data.decode()
    labels = labels_of(record)
    return Memory(id_of(record), text, record.user_id, labels.kind, labels.metadata, record.created, labels.pinned)
