"""Memories that replace others.

The commit that stores a memory deletes the files of those that it replaces. So they leave every listing and search,
their versions stay, and of two writers that replace one memory only the first succeeds. The new memory has their ids in
its metadata, by which a chain is followed back, and their versions as its parents, by which it is followed forward.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Sequence

from workspace.agents.memory_records import Labels, labels_of, load_memory, memory_entry, with_corrections
from workspace.agents.model import Memory
from workspace.agents.records import Records, id_of, memory_path, no_such_record, readable
from workspace.agents.redaction import Redactor
from workspace.errors import Conflict, NotFound, WorkspaceError, reworded
from workspace.store import limits, memories
from workspace.store.commits import Delete, Put
from workspace.store.content.model import Version
from workspace.store.memories import MemoryQuery
from workspace.store.model import Artifact
from workspace.store.records import is_memory
from workspace.store.selections import RecordFilter

MOST_REPLACED = 100
"""How many memories one may name. Their copies come on top."""

_ALL = 2**31


def head_to_replace(records: Records, memory_id: object, user: str | None) -> Version:
    """Raises `NotFound` unless it is a memory of this user, and `Conflict` if it was replaced already."""
    head = records.access.head(memory_path(memory_id))
    if head is None:
        raise why_absent(records, memory_id)
    if head.artifact.user_id != user:
        raise reworded(no_such_record(memory_id), hint="a memory replaces only those of its own user: check `user_id`.")
    return head


def why_absent(records: Records, memory_id: object) -> WorkspaceError:
    """The error for an id that has no file."""
    versions = records.access.history(memory_path(memory_id), fresh=False)
    later = _successors(records, versions)
    if not later:
        return no_such_record(memory_id)
    message = f"{id_of(versions[0])} was replaced by {', '.join(later)}."
    return Conflict(message, "read that, and change or replace it if it is wrong.", path=versions[0].path)


def copies_of(records: Records, text: str, user: str | None) -> list[Version]:
    """The user's current memories that have this text."""
    wanted = MemoryQuery(text, [RecordFilter("memory", {}, user)], limits.HITS, copies=True)
    return [match.version for match in records.access.search_memories(wanted)]


def with_copies(records: Records, heads: Sequence[Version]) -> list[Artifact]:
    """These memories, and those with the same text, kind and metadata, for which a search shows just one."""
    found = {head.artifact.path: head.artifact for head in heads}
    for memory in readable(heads, lambda head: load_memory(records, head)):
        for copy in like(records, memory.text, memory.user_id, Labels(memory.kind, memory.metadata, memory.pinned)):
            found.setdefault(copy.path, copy)
    return list(found.values())


def like(records: Records, text: str, user: str | None, labels: Labels) -> list[Artifact]:
    """The user's current memories that have this text, kind and metadata."""
    found = []
    for copy in copies_of(records, text, user):
        theirs = labels_of(copy.artifact)
        if (theirs.kind, theirs.metadata) == (labels.kind, labels.metadata) and _is_uncorrected(records, copy):
            found.append(copy.artifact)
    return found


def successor_entry(
    records: Records, text: str, labels: Labels, replaced: Sequence[Artifact], redactor: Redactor
) -> Put:
    """A new memory, which is pinned if one that it replaces was. Commit it with the `deletions` of those."""
    context = dict(labels.context)
    if replaced:
        context[memories.REPLACES] = sorted(map(id_of, replaced))
    pinned = labels.pinned or any(labels_of(record).pinned for record in replaced)
    parents = [record.ref for record in replaced]
    if memories.SOURCE in context:
        parents.append(context[memories.SOURCE])
    labels = labels._replace(pinned=pinned, context=context)
    return memory_entry(records, records.new_id("mem"), text, labels, redactor, tuple(parents))


def deletions(replaced: Iterable[Artifact]) -> list[Delete]:
    """Each fails the commit if its memory has changed since it was read."""
    by_path = {record.path: record for record in replaced}
    return [Delete(path, record.version) for path, record in by_path.items()]


def chain(records: Records, memory_id: object) -> list[Artifact]:
    """Every version of a memory, of those that came of it, and of all that any of them replaced, the oldest first.

    Where one memory was split in two, neither half is in the other's chain.
    """
    path = memory_path(memory_id)
    records.access.head(path)  # which captures a person's correction
    versions: dict[str, list[Artifact]] = {}

    def versions_of(one: str) -> list[Artifact]:
        if one not in versions:
            versions[one] = records.access.history(memory_path(one), fresh=False)
        return versions[one]

    first = str(memory_id).strip()
    if not versions_of(first):
        raise no_such_record(memory_id)
    later = _reachable([first], lambda one: _successors(records, versions_of(one)))
    everything = _reachable(later, lambda one: _predecessors(versions_of(one)))
    return sorted((record for one in everything for record in versions_of(one)), key=lambda record: record.seq)


def history(records: Records, memory_id: object, unreadable: set[str]) -> list[Memory]:
    """A `Memory` for each text in the chain."""

    def load(version: Version) -> Memory:
        memory = load_memory(records, version)
        head = records.head(version.artifact.path, fresh=False)
        is_latest = head is not None and head.artifact.ref == version.artifact.ref
        return memory if is_latest else dataclasses.replace(memory, status="replaced")

    versions = filter(None, (records.by_ref(record.ref) for record in chain(records, memory_id)))
    texts: list[Memory] = []
    for memory in readable(versions, load, unreadable):
        if texts and (texts[-1].id, texts[-1].text) == (memory.id, memory.text):
            texts.pop()  # only its pin changed
        texts.append(memory)
    return texts


def _is_uncorrected(records: Records, version: Version) -> bool:
    try:
        return with_corrections(records, version).artifact.ref == version.artifact.ref
    except NotFound:
        return False


def _reachable(start: Iterable[str], step: Callable[[str], Iterable[str]]) -> set[str]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(step(pending.pop())) - reached
        reached |= new
        pending += new
    return reached


def _predecessors(versions: list[Artifact]) -> list[str]:
    return [earlier for record in versions for earlier in record.metadata.get(memories.REPLACES, ())]


def _successors(records: Records, versions: list[Artifact]) -> list[str]:
    children = (child for record in versions for child in records.access.derived(record.ref, _ALL))
    return sorted({id_of(child) for child in children if is_memory(child.path)})
