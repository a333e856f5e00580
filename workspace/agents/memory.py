"""Memories: short texts by user and kind, each a file that a person can correct."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Iterable
from typing import Any

from workspace.agents import briefing
from workspace.agents.action_reader import ActionReader
from workspace.agents.memory_records import KIND, PINNED, Labels, labels_of, load_memory, memory_entry
from workspace.agents.model import Action, Memory
from workspace.agents.records import Records, action_path, id_of, memory_path, no_such_record, readable
from workspace.errors import Conflict, InvalidInput
from workspace.store import checks, limits, paths
from workspace.store.content.model import Version
from workspace.store.model import Actor, Artifact
from workspace.store.records import is_action, is_memory
from workspace.store.selections import RecordFilter
from workspace.upkeep.requests import Subject


class Memories:
    """`ws.memory`: short texts that agents keep for later, separate for each user.

    Everywhere, `user_id` defaults to the acting user. With none it means the memories that were stored with none,
    never everybody's.

    Example:
        ws.memory.store("Prefers answers in French", user_id="ann")
        best = ws.memory.search("answers in which language?", user_id="ann")[0]
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._actions = ActionReader(records)

    def store(
        self,
        text: str,
        *,
        user_id: str | None = None,
        kind: str = "fact",
        metadata: dict[str, Any] | None = None,
        pinned: bool = False,
    ) -> Memory:
        """Remember a text. Secrets in it and in its metadata are masked before it is written.

        Args:
            text: What to remember, in at most 32,000 characters.
            user_id: The user whose memory it is. By default, the acting one.
            kind: Any name by which to filter later, such as `preference`. Its case does not matter.
            metadata: JSON data that `where` can filter by. The keys `_kind` and `_pinned` are reserved.
            pinned: Include it in every briefing.

        Returns:
            The memory as it was stored.

        Raises:
            InvalidInput: The text is empty or too long, or the kind or the metadata is malformed.
            Denied: `user_id` is not the acting user, or the handle is read-only.
        """
        records = self._records
        metadata = checks.metadata({} if metadata is None else metadata)
        if reserved := metadata.keys() & {KIND, PINNED}:
            raise InvalidInput(f"The metadata key {min(reserved)} is reserved.", "choose another.")
        actor = records.actor(user_id)
        entry = memory_entry(records, records.new_id("mem"), text, Labels(_checked_kind(kind), metadata, bool(pinned)))
        (record,) = records.commit(actor, [entry])
        return self._read_back(record)

    def search(
        self,
        query: str,
        *,
        user_id: str | None = None,
        kind: str | None = None,
        where: dict[str, Any] | None = None,
        limit: int = 5,
    ) -> builtins.list[Memory]:
        """Find memories by their words, and by meaning if the workspace was opened with `semantic=True`.

        Args:
            query: Any text, such as a question.
            user_id: The user whose memories to search. By default, the acting one.
            kind: Only memories of this kind. Without it, actions are found too, with the kind `action`.
            where: Only those whose metadata has all these values.
            limit: The most to return, up to 1,000.

        Returns:
            The best matches first.

        Raises:
            InvalidInput: An argument is malformed or past its limit.
            Denied: `user_id` is not the acting user.
        """
        query = checks.query(query)
        filters = self._filters(user_id, kind, where)
        limit = checks.whole(limit, "limit", 0, limits.HITS)
        return self._load_all(self._records.access.search_records(query, [*filters.values()], limit))

    def list(
        self,
        *,
        user_id: str | None = None,
        kind: str | None = None,
        where: dict[str, Any] | None = None,
        limit: int | None = 100,
    ) -> builtins.list[Memory]:
        """List memories.

        Args:
            user_id: The user whose memories to list. By default, the acting one.
            kind: Only memories of this kind. Actions are listed only with the kind `action`.
            where: Only those whose metadata has all these values.
            limit: The most to return, or `None` for all.

        Returns:
            The latest first, by when they were first stored.

        Raises:
            InvalidInput: An argument is malformed.
            Denied: `user_id` is not the acting user.
        """
        if limit is not None:
            limit = checks.whole(limit, "limit")
        filters = self._filters(user_id, kind, where)
        in_folder = self._records.newest(filters["memory"])
        memories = (version for version in in_folder if is_memory(version.artifact.path))
        found: Iterable[Version] = itertools.islice(memories, limit)
        if kind is not None and "actions" in filters:
            actions = itertools.islice(self._records.newest(filters["actions"]), limit)
            found = sorted([*found, *actions], key=_time_order, reverse=True)[:limit]
        return self._load_all(found)

    def update(self, id: str, text: str, *, pinned: bool | None = None) -> Memory:
        """Replace a memory's text. The old text stays in its file's history until the memory is forgotten.

        Args:
            id: The memory's id.
            text: The new text, in at most 32,000 characters.
            pinned: Pin it or unpin it. By default it stays as it is, as do its kind and its metadata.

        Returns:
            The memory as it is now.

        Raises:
            NotFound: There is no such memory, or it is another user's.
            InvalidInput: The text is empty or too long, or the id is an action's.
        """
        if _is_action_id(id):
            raise InvalidInput(f"{paths.shown(id)} is an action, which cannot be changed.", "store a memory about it.")
        records = self._records
        path = memory_path(id)
        while True:
            is_there = records.head(path, fresh=True) is not None
            head = records.access.check_write(records.actor(), path, None, capture=True) if is_there else None
            if head is None:
                raise no_such_record(id)
            labels = labels_of(head.artifact)
            if pinned is not None:
                labels = labels._replace(pinned=bool(pinned))
            entry = memory_entry(records, id, text, labels)
            actor = Actor(records.actor().agent, head.artifact.user_id)
            try:  # without `if_version`, this could bring back a memory that was just forgotten
                (record,) = records.commit(actor, [entry._replace(if_version=head.artifact.version)])
            except Conflict:
                continue
            return self._read_back(record)

    def forget(self, id: str) -> None:
        """Erase a memory or an action, with all its versions, for good.

        An action's large arguments go with it, as does the result that was kept for repeats. Its stored output stays
        until that is erased too.

        Args:
            id: The id of a memory, or of an action that has ended.

        Raises:
            NotFound: There is no such memory or action, or it is another user's.
            Conflict: The action is still running, or its outcome is unknown.
        """
        records = self._records
        actor = records.actor()
        path = action_path(id) if _is_action_id(id) else memory_path(id)
        head = records.head(path, fresh=True)
        if head is None:
            raise no_such_record(id)
        to_erase = [path]
        if _is_action_id(id):
            status = self._actions.status(head.artifact)
            if status in ("running", "unknown"):
                raise Conflict(f"The status of {id} is {status}.", "let it end, or resolve it, and then forget it.")
            to_erase += self._attachments(id, head)
        records.access.erase(actor, Subject(path, only=tuple(to_erase)), dry_run=False)

    def briefing(self, *, user_id: str | None = None, max_chars: int = 4000) -> str:
        """Compose what an agent should read first in a new conversation.

        Args:
            user_id: The user whom it is about. By default, the acting one.
            max_chars: Its greatest length, at least 100. If lines are left out, the last line says how many.

        Returns:
            Text with the unknown outcomes, the pinned memories, the open tasks and the latest ten actions.

        Raises:
            InvalidInput: `max_chars` is not a whole number of at least 100.
            Denied: `user_id` is not the acting user.
        """
        records = self._records
        max_chars = checks.whole(max_chars, "max_chars", 100)
        user = records.actor(user_id).user_id
        unreadable: set[str] = set()
        pinned = self._load_all(records.newest(RecordFilter("memory", {PINNED: True}, user)), unreadable)
        return briefing.compose(records, self._actions, pinned, unreadable, user, max_chars)

    def _attachments(self, action_id: str, action: Version) -> builtins.list[str]:
        """The paths of an action's large arguments, and of the result that was kept for repeats."""
        records = self._records
        own_prefix = action_path(action_id, ".")
        found = []
        for argument in records.json(action)["arguments"].values():
            if isinstance(argument, str) and argument.startswith(paths.SCHEME):
                version = records.by_ref(argument.removeprefix(paths.SCHEME))
                if version and version.artifact.path.startswith(own_prefix):
                    found.append(version.artifact.path)
        copies = records.newest(RecordFilter(paths.REPLAY, {"action": action_id}, None, any_owner=True), fresh=False)
        return found + [copy.artifact.path for copy in copies]

    def _filters(self, user_id: object, kind: object, where: object) -> dict[str, RecordFilter]:
        """What to look for, by the folder of records to look in."""
        user = self._records.actor(user_id).user_id
        values = checks.metadata({} if where is None else where, "where")
        memory_values = dict(values)
        if kind is not None:
            kind = _checked_kind(kind)
            memory_values[KIND] = kind
        filters = {"memory": RecordFilter("memory", memory_values, user)}
        if kind in (None, "action"):
            filters["actions"] = RecordFilter("actions", {**values, "record": values.get("record", "action")}, user)
        return filters

    def _read_back(self, record: Artifact) -> Memory:
        return load_memory(self._records, self._records.require(record.ref))

    def _load_all(self, versions: Iterable[Version], unreadable: set[str] | None = None) -> builtins.list[Memory]:
        return builtins.list(readable(versions, self._load, unreadable))

    def _load(self, version: Version) -> Memory:
        path = version.artifact.path
        if is_action(path):
            return _action_as_memory(self._actions.load(version))
        head = self._records.access.head(path, fresh=False)  # which notices a person's correction of the file
        if head is None:
            raise no_such_record(id_of(version.artifact))
        return load_memory(self._records, head)


def _action_as_memory(action: Action) -> Memory:
    metadata = {"tool": action.tool, "status": action.status, "agent": action.agent, "output": action.output}
    text = briefing.in_words(action)
    return Memory(action.id, text, action.user_id, "action", metadata, action.started, pinned=False)


def _is_action_id(record_id: object) -> bool:
    return isinstance(record_id, str) and record_id.startswith("act_")


def _time_order(version: Version) -> str:
    """An id without its `act_` or `mem_` sorts by time."""
    return id_of(version.artifact)[len("mem_") :]


def _checked_kind(kind: object) -> str:
    return checks.name(kind, "kind").strip().lower()
