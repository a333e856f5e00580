"""Memories: short texts by user and kind, each a file that a person can correct."""

from __future__ import annotations

import builtins
import dataclasses
import functools
import heapq
import itertools
from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime
from typing import Any

from workspace.agents import briefing, memory_chains, memory_finding, memory_forgetting, memory_times, remember
from workspace.agents.memory_records import (
    Labels,
    checked_text,
    context_of,
    current,
    labels_of,
    load_memory,
    memory_entry,
)
from workspace.agents.memory_times import When
from workspace.agents.model import Memory, MemoryList
from workspace.agents.records import Records, id_of, memory_path
from workspace.agents.redaction import Redactor
from workspace.errors import Conflict, InvalidInput, NotFound, warn
from workspace.store import checks, limits, memories, paths
from workspace.store.content.model import Version
from workspace.store.memories import MemoryQuery
from workspace.store.model import Actor, Artifact
from workspace.store.selections import RecordFilter


class Memories:
    """`ws.memory`: short texts that agents keep for later, separate for each user.

    Everywhere, `user_id` defaults to the acting user. With none it means the memories that were stored with none,
    never everybody's.

    A time is a `datetime`, a `date`, either in ISO 8601, or a distance from now: a `timedelta` or text such as `30d`.
    One that has no zone is local.

    Example:
        ws.memory.store("Prefers answers in French", user_id="ann")
        best = ws.memory.search("answers in which language?", user_id="ann")[0]
    """

    def __init__(self, records: Records) -> None:
        self._records = records

    def store(
        self,
        text: str,
        *,
        user_id: str | None = None,
        kind: str = "fact",
        metadata: dict[str, Any] | None = None,
        pinned: bool = False,
        replaces: str | Memory | Iterable[str | Memory] | None = None,
        time: When | None = None,
        expires: When | float | None = None,
        thread: str | None = None,
    ) -> Memory:
        """Remember a text. Secrets in it and in its metadata are masked before it is written.

        Args:
            text: What to remember, in at most 32,000 characters.
            user_id: The user whose memory it is. By default, the acting one.
            kind: Any name by which to filter later, such as `preference`. Its case does not matter.
            metadata: JSON data that `where` can filter by. `_kind`, `_pinned` and some `_mem.` keys are reserved.
            pinned: Include it in every briefing. It is also pinned if a memory that it replaces was.
            replaces: Up to 100 of the user's memories, or their ids, that it makes out of date. They and their exact
                copies leave searches, lists and briefings, and stay in `history`.
            time: When it was said. By default, now.
            expires: When it leaves searches, lists and briefings. A date counts whole, and a number is of seconds.
            thread: The name of a conversation. Its memories are neighbours, in the order in which they were stored.

        Returns:
            The memory as it was stored. If anything was masked, `masked` is true and a warning is logged.

        Raises:
            InvalidInput: The text is empty or too long, or another argument is malformed.
            NotFound: There is no memory to replace of that id, or it is not this user's.
            Conflict: A memory to replace was replaced already.
            Denied: `user_id` is not the acting user, or the handle is read-only.

        Example:
            berlin = ws.memory.store("Lives in Berlin", user_id="ann")
            ws.memory.store("Lives in Lisbon", user_id="ann", replaces=berlin)
        """
        records = self._records
        text = checked_text(text)
        metadata = checks.metadata({} if metadata is None else metadata)
        if reserved := metadata.keys() & memories.RESERVED:
            raise InvalidInput(f"The metadata key {min(reserved)} is reserved.", "choose another.")
        actor = records.actor(user_id)
        redactor = records.redactor()
        context = context_of(
            redactor,
            actor.user_id,
            time=None if time is None else memory_times.past(time, "time", records.now()),
            expires=None if expires is None else memory_times.expiry(expires, records.now()),
            thread=None if thread is None else checks.name(thread, "thread"),
        )
        labels = Labels(_checked_kind(kind), metadata, bool(pinned), context)
        ids = _ids_to_replace(replaces)
        while True:
            replaced = self._to_replace(ids, text, actor.user_id, labels)
            entry = memory_chains.successor_entry(records, text, labels, replaced, redactor)
            try:
                record, *_ = records.commit(actor, [entry, *memory_chains.deletions(replaced)])
            except (Conflict, NotFound) as error:
                if error.path not in {one.path for one in replaced}:
                    raise
                continue  # it was changed meanwhile, and the next look says how
            return self._read_back(record, redactor)

    def remember(
        self,
        messages: Any,
        *,
        model: Callable[[str], Any],
        user_id: str | None = None,
        thread: str | None = None,
        time: When | None = None,
    ) -> builtins.list[Memory]:
        """Turn a conversation into lasting facts, with one call of your own model and in one commit.

        The model gets the masked messages and the user's nearest memories, and adds, replaces or leaves. It cannot
        erase. Messages that an earlier call for this user and thread began with are not read again, so a conversation
        may be passed whole after each turn. The calls for one user take turns.

        Args:
            messages: Up to 10,000, each with `role` and `content`, as the OpenAI and Anthropic SDKs or LangChain have
                them. The new ones may have 100,000 characters. System messages and tools' results are left out.
            model: A function from a prompt to the text of a model's reply. What it raises is passed on.
            user_id: The user whose memories they become. By default, the acting one.
            thread: The name of the conversation.
            time: When the new messages were written, by which "yesterday" becomes a date. By default, now.

        Returns:
            The new memories. Each has in `replaces` those whose place it took, and in `source` its messages.

        Raises:
            InvalidInput: An argument is malformed, or the reply is, or it names a memory that it was not shown, or it
                replaces one that was said on a later day, or it passes a limit. Nothing was changed.
            Conflict: Somebody changed a memory that the model replaces, while it was thinking. Nothing was changed.
            Locked: Other calls for this user have kept this one waiting for ten minutes.
            Denied: `user_id` is not the acting user, or the handle is read-only.

        Example:
            ws.memory.remember([{"role": "user", "content": "I moved to Lisbon."}], model=ask, user_id="ann")
        """
        _require_function(model)
        return remember.remember(remember.Remembering(self._records, messages, user_id, thread, time), model)

    async def remember_async(
        self,
        messages: Any,
        *,
        model: Callable[[str], Awaitable[Any]] | Callable[[str], Any],
        user_id: str | None = None,
        thread: str | None = None,
        time: When | None = None,
    ) -> builtins.list[Memory]:
        """Do what `remember` does, without blocking the event loop.

        Args:
            messages: As for `remember`.
            model: An async function from a prompt to the text of a reply, or a plain one, which runs in a thread.
            user_id: The user whose memories they become. By default, the acting one.
            thread: The name of the conversation.
            time: When the new messages were written. By default, now.

        Returns:
            The new memories.

        Raises:
            WorkspaceError: Those that `remember` raises.
        """
        _require_function(model)
        prepare = functools.partial(remember.Remembering, self._records, messages, user_id, thread, time)
        return await remember.remember_async(prepare, model)

    def search(
        self,
        query: str,
        *,
        user_id: str | None = None,
        kind: str | None = None,
        where: dict[str, Any] | None = None,
        limit: int = 5,
        since: When | None = None,
        until: When | None = None,
    ) -> MemoryList:
        """Find memories by their words, and by meaning if the workspace was opened with `semantic=True`.

        A time that the query names in English, such as "in May" or "last week", favours what was said then. A match
        also favours its neighbours in its thread.

        Args:
            query: Any text, such as a question. An empty one with `since` or `until` gives what `list` does.
            user_id: The user whose memories to search. By default, the acting one.
            kind: Only memories of this kind. Without it, actions are found too, with the kind `action`.
            where: Only those whose metadata has exactly these values.
            limit: The most to return, up to 1,000.
            since: Only what was said after this time, or from this date on.
            until: Only what was said up to this time, or to the end of this date.

        Returns:
            The best matches first, each with its `score`, and each text once. The list's `note` names what could not be
            read, says why there may be no match, or points to the `history` that a question with a past date needs.

        Raises:
            InvalidInput: An argument is malformed or past its limit.
            Denied: `user_id` is not the acting user.
        """
        query = checks.query(query)
        filters = self._filters(user_id, kind, where)
        limit = checks.whole(limit, "limit", 0, limits.HITS)
        has_words = bool(query.replace("*", "").strip())
        if not has_words and (since is not None or until is not None):
            return self.list(user_id=user_id, kind=kind, where=where, limit=limit, since=since, until=until)
        wanted = MemoryQuery(query, [*filters.values()], limit, *self._span(since, until))
        found = memory_finding.search(self._records, wanted)
        memory_finding.point_to_history(self._records, found, wanted)
        if not has_words:
            memory_finding.add_note(found, "The query has no words. `list` gives the latest memories.")
        return memory_finding.with_hint(found, where)

    def list(
        self,
        *,
        user_id: str | None = None,
        kind: str | None = None,
        where: dict[str, Any] | None = None,
        limit: int | None = 100,
        since: When | None = None,
        until: When | None = None,
    ) -> MemoryList:
        """List the memories that are neither replaced nor expired.

        Args:
            user_id: The user whose memories to list. By default, the acting one.
            kind: Only memories of this kind. Actions are listed only with the kind `action`.
            where: Only those whose metadata has exactly these values.
            limit: The most to return, or `None` for all.
            since: Only what was said after this time, or from this date on.
            until: Only what was said up to this time, or to the end of this date.

        Returns:
            The latest first, by when they were first stored. The list has a `note`, as a search's has.

        Raises:
            InvalidInput: An argument is malformed.
            Denied: `user_id` is not the acting user.
        """
        if limit is not None:
            limit = checks.whole(limit, "limit")
        filters = self._filters(user_id, kind, where)
        versions: Iterable[Version] = current(self._records, filters["memory"])
        if kind is not None and "actions" in filters:
            versions = heapq.merge(versions, self._records.newest(filters["actions"]), key=_time_order, reverse=True)
        after, up_to = self._span(since, until)
        versions = (version for version in versions if memories.was_said_within(version.artifact, after, up_to))
        unreadable: set[str] = set()
        found = itertools.islice(memory_finding.loaded(self._records, versions, unreadable), limit)
        return memory_finding.with_hint(memory_finding.noted(found, unreadable), where)

    def history(self, id: str) -> MemoryList:
        """Show what a memory has said over time: what it replaced, its own corrections, and what replaced it.

        Args:
            id: The id of any memory in the chain, even one that was replaced or has expired.

        Returns:
            A memory for each text, in the order of storing, with its `status`. The list has a `note`, like a search's.

        Raises:
            NotFound: There is no such memory, or it is another user's.
            InvalidInput: The id is an action's.
        """
        _require_no_action(id, "has no history")
        unreadable: set[str] = set()
        return memory_finding.noted(memory_chains.history(self._records, id, unreadable), unreadable)

    def update(self, id: str, text: str, *, pinned: bool | None = None) -> Memory:
        """Correct a memory's text. The old text stays in `history` until the memory is forgotten.

        Args:
            id: The memory's id.
            text: The new text, in at most 32,000 characters.
            pinned: Pin it or unpin it. By default it stays as it is, as does all else but the text.

        Returns:
            The memory as it is now.

        Raises:
            NotFound: There is no such memory, or it is another user's.
            Conflict: It was replaced.
            InvalidInput: The text is empty or too long, or the id is an action's.
        """
        _require_no_action(id, "cannot be changed")
        records = self._records
        path = memory_path(id)
        while True:
            is_there = records.head(path, fresh=True) is not None
            head = records.access.check_write(records.actor(), path, None, capture=True) if is_there else None
            if head is None:
                raise memory_chains.why_absent(records, id)
            labels = labels_of(head.artifact)
            if pinned is not None:
                labels = labels._replace(pinned=bool(pinned))
            redactor = records.redactor()
            entry = memory_entry(records, id, text, labels, redactor)
            actor = Actor(records.actor().agent, head.artifact.user_id)
            try:  # without `if_version`, this could bring back a memory that was just forgotten
                (record,) = records.commit(actor, [entry._replace(if_version=head.artifact.version)])
            except Conflict:
                continue
            return self._read_back(record, redactor)

    def forget(self, id: str) -> None:
        """Erase a memory with all of its `history`, or an action, for good.

        With a memory go the messages that `remember` took it from, and its text in the records of the calls that
        stored or returned it. With an action go its large arguments, and the result that was kept for repeats. A
        stored output stays until it is erased too.

        Args:
            id: The id of a memory, or of an action that has ended.

        Raises:
            NotFound: There is no such memory or action, or it is another user's.
            Conflict: The action is still running, or its outcome is unknown.
        """
        if _is_action_id(id):
            memory_forgetting.forget_action(self._records, id)
        else:
            memory_forgetting.forget_memory(self._records, id)

    def briefing(self, *, user_id: str | None = None, max_chars: int = 4000, shared: bool = False) -> str:
        """Compose what an agent should read first in a new conversation.

        Args:
            user_id: The user whom it is about. By default, the acting one.
            max_chars: Its greatest length, at least 100. If lines are left out, a line says how many.
            shared: Also include the memories that are pinned for no user.

        Returns:
            Text with the unknown outcomes, the pinned memories, the open tasks and the latest ten actions, and
            how many other memories there are.

        Raises:
            InvalidInput: `max_chars` is not a whole number of at least 100.
            Denied: `user_id` is not the acting user.
        """
        max_chars = checks.whole(max_chars, "max_chars", 100)
        return briefing.compose(self._records, self._records.actor(user_id).user_id, max_chars, shared=bool(shared))

    def _to_replace(
        self, ids: Iterable[object], text: str, user: str | None, labels: Labels
    ) -> builtins.list[Artifact]:
        """Those that are named, with their copies and with any that has the new text already."""
        heads = [memory_chains.head_to_replace(self._records, one, user) for one in ids]
        if not heads:
            return []
        replaced = [
            *memory_chains.like(self._records, text, user, labels),
            *memory_chains.with_copies(self._records, heads),
        ]
        return builtins.list({record.path: record for record in replaced}.values())

    def _filters(self, user_id: object, kind: object, where: object) -> dict[str, RecordFilter]:
        """What to look for, by the folder of records to look in."""
        user = self._records.actor(user_id).user_id
        values = checks.metadata({} if where is None else where, "where")
        memory_values = dict(values)
        if kind is not None:
            kind = _checked_kind(kind)
            memory_values[memories.KIND] = kind
        filters = {"memory": RecordFilter("memory", memory_values, user)}
        if kind in (None, "action"):
            filters["actions"] = RecordFilter("actions", {**values, "record": values.get("record", "action")}, user)
        return filters

    def _span(self, since: When | None, until: When | None) -> tuple[datetime | None, datetime | None]:
        now = self._records.now()
        after = None if since is None else memory_times.since(since, now)
        up_to = None if until is None else memory_times.past(until, "until", now, day_ends=True)
        return after, up_to

    def _read_back(self, record: Artifact, redactor: Redactor) -> Memory:
        memory = load_memory(self._records, self._records.require(record.ref))
        if not redactor.has_masked:
            return memory
        warn(f"Part of {memory.id} was masked before it was stored. The option `redact` says what is.")
        return dataclasses.replace(memory, masked=True)


def _ids_to_replace(replaces: object) -> list[object]:
    given = [] if replaces is None else checks.several(replaces, "memories to replace", memory_chains.MOST_REPLACED)
    ids = [one.id if isinstance(one, Memory) else one for one in given]
    for one in ids:
        _require_no_action(one, "cannot be replaced")
    return ids


def _require_no_action(record_id: object, reason: str) -> None:
    if _is_action_id(record_id):
        raise InvalidInput(f"{paths.shown(record_id)} is an action, which {reason}.", "store a memory about it.")


def _require_function(model: object) -> None:
    if not callable(model):
        raise InvalidInput(f"`model` cannot be {paths.shown(model)}.", "pass a function from a prompt to a reply.")


def _is_action_id(record_id: object) -> bool:
    return isinstance(record_id, str) and record_id.startswith("act_")


def _time_order(version: Version) -> str:
    """An id without its `act_` or `mem_` sorts by time."""
    return id_of(version.artifact)[len("mem_") :]


def _checked_kind(kind: object) -> str:
    return checks.name(kind, "kind").strip().lower()
