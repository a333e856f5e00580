"""Searching and listing, with a note on what was left out."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from workspace.agents.action_reader import ActionReader, in_words
from workspace.agents.memory_records import load_memory, with_corrections
from workspace.agents.model import Memory, MemoryList
from workspace.agents.records import Records, readable
from workspace.errors import warn
from workspace.search import periods
from workspace.store import limits, memories
from workspace.store.content.model import Version
from workspace.store.memories import MemoryQuery
from workspace.store.records import is_action
from workspace.store.selections import RecordFilter
from workspace.views.excerpt import listed

_OPERATORS = "gt|gte|ge|lt|lte|le|eq|ne|neq|in|nin|not_in|contains|icontains|like|regex|exists|between|and|or|not"
_OPERATOR_KEY = re.compile(rf"(?i)\$\w+|(?:.*__)?(?:{_OPERATORS})|.*[<>!]=?")
_OPERATOR_VALUE = re.compile(r"(?:[<>]=?|!=) ?[0-9-].*|\*")


def search(records: Records, wanted: MemoryQuery) -> MemoryList:
    matches = records.access.search_memories(wanted)
    scores = {match.version.artifact.path: match.score for match in matches}

    def scored(version: Version) -> Memory:
        return dataclasses.replace(load(records, version), score=scores[version.artifact.path])

    unreadable: set[str] = set()
    return noted(readable((match.version for match in matches), scored, unreadable), unreadable)


def similar(records: Records, memory: Memory, limit: int) -> list[Memory]:
    """The user's other memories that are most like this one, and one that has its very text if there is such."""
    own = [RecordFilter("memory", {}, memory.user_id)]
    copies = search(records, MemoryQuery(memory.text, own, 2, copies=True))
    nearest = search(records, MemoryQuery(memory.text[: limits.QUERY_CHARS], own, limit + 1, in_context=False))
    others = [one for one in nearest if memories.plain(one.text) != memories.plain(memory.text)]
    return [*[one for one in copies if one.id != memory.id][:1], *others][:limit]


def loaded(records: Records, versions: Iterable[Version], unreadable: set[str]) -> Iterator[Memory]:
    return readable(versions, lambda version: load(records, version), unreadable)


def load(records: Records, version: Version) -> Memory:
    """A memory as it is now, or an action in the form of one."""
    if not is_action(version.artifact.path):
        return load_memory(records, with_corrections(records, version))
    action = ActionReader(records).load(version)
    metadata = {"tool": action.tool, "status": action.status, "agent": action.agent, "output": action.output}
    time = memories.said_at(version.artifact)
    return Memory(action.id, in_words(action), action.user_id, "action", metadata, action.started, False, time)


def noted(found: Iterable[Memory], unreadable: set[str]) -> MemoryList:
    """`unreadable` may be filled while `found` is read."""
    result = MemoryList(found)
    if unreadable:
        result.note = f"Left out, because they cannot be read: {listed(sorted(unreadable), 1000)}."
    return result


def with_hint(found: MemoryList, where: Mapping[str, Any] | None) -> MemoryList:
    """Other stores take operators in a filter. Here one is a value like any other, and so most likely finds nothing."""
    if not found and where and any(_looks_like_an_operator(name, value) for name, value in where.items()):
        hint = (
            "`where` has no operators: it takes exact values, and nothing has these. "
            "Use `since` and `until` for times, or filter the results."
        )
        add_note(found, hint)
    return found


def point_to_history(records: Records, found: MemoryList, wanted: MemoryQuery) -> None:
    """The answer to a search of the past may be in a memory that was replaced since, which no search finds."""
    if wanted.until:
        nearest = search(records, wanted._replace(since=None, until=None))
        successors = [one for one in nearest if one.replaces and one.time > wanted.until]
    else:
        successors = [one for one in found if one.replaces]
        today = datetime.fromtimestamp(records.now(), UTC).date()
        if successors and not periods.named_in(wanted.text, today):
            return
    if successors:
        ids = listed((one.id for one in successors), 200)
        add_note(found, f"Replaced memories are not searched. For what was so before, see the history of {ids}.")
    elif wanted.until and not found and wanted.limit:
        add_note(found, "Replaced and expired memories are not searched. They are in the history of their ids.")


def add_note(found: MemoryList, note: str) -> None:
    warn(note)
    found.note = f"{found.note} {note}".strip()


def _looks_like_an_operator(name: str, value: object) -> bool:
    keys = [name, *value] if isinstance(value, dict) else [name]
    if any(_OPERATOR_KEY.fullmatch(key[-100:]) for key in keys):
        return True
    return isinstance(value, str) and bool(_OPERATOR_VALUE.fullmatch(value))
