"""Forgetting: a memory's chain, the messages that it came from, and its text in the records of calls."""

from __future__ import annotations

import dataclasses
import itertools
import json
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from workspace.agents import memory_chains, remember_messages
from workspace.agents.action_reader import ActionReader
from workspace.agents.action_records import ActionRecord
from workspace.agents.memory_records import load_memory
from workspace.agents.model import Action, Memory
from workspace.agents.records import Records, action_path, actions_before, id_of, no_such_record, readable
from workspace.errors import Conflict, warn
from workspace.store import limits, media, memories, paths
from workspace.store.commits import Put
from workspace.store.content.model import Version
from workspace.store.model import Actor
from workspace.store.records import is_action
from workspace.store.selections import RecordFilter, Selection
from workspace.upkeep.requests import Subject
from workspace.views.excerpt import listed

FORGOTTEN = "[forgotten]"

_EVERYBODYS_ACTIONS = RecordFilter("actions", {"record": "action"}, None, any_owner=True)
_AROUND = timedelta(seconds=5)  # a call that is noted by `actions.record` ends a little before or after what it did
_CLOCK_STEP = timedelta(milliseconds=3)
_NEARBY_CALLS = 300
_WORDS_OF_A_QUOTE = 3
_TELLING_WORD = re.compile(r"[^\W_]{4,}")


class _Stored(NamedTuple):
    """One text that is being forgotten, and who stored it."""

    memory: Memory
    agent: str


def forget_memory(records: Records, memory_id: object) -> None:
    """One erasure takes all that has the text. A commit then puts back what was innocent in it."""
    records.access.require_writable()
    chain = memory_chains.chain(records, memory_id)
    versions = filter(None, (records.by_ref(record.ref) for record in chain))
    stored = list(readable(versions, lambda one: _Stored(load_memory(records, one), one.artifact.agent)))
    refs = {record.metadata[memories.SOURCE] for record in chain if memories.SOURCE in record.metadata}
    sources = list(filter(None, map(records.by_ref, refs)))
    stored += _messages_as_stored(records, stored, sources)

    to_erase = [record.path for record in chain]
    to_restore: dict[Actor, list[Put]] = {}
    for source in sources:
        to_erase.append(source.artifact.path)
        actor = Actor(records.actor().agent, source.artifact.user_id)
        to_restore.setdefault(actor, []).append(remember_messages.entry(records, source.artifact.path, []))
    calls = _Calls(records, stored)
    for cleaned in readable(calls.candidates(), calls.clean):
        to_erase += cleaned.to_erase
        if cleaned.entries:
            to_restore.setdefault(cleaned.actor, []).extend(cleaned.entries)

    only = tuple(dict.fromkeys(to_erase))
    records.access.erase(records.actor(), Subject(only[0], only=only), dry_run=False)
    for actor, entries in to_restore.items():
        records.commit(actor, entries)


def others_in_words(history: list[Memory], memory_id: str) -> str:
    """A sentence on the other memories that went with one, from its history. It begins with a space, or is empty."""
    others = {one.id: one.status for one in history if one.id != memory_id.strip()}
    if not others:
        return ""
    named = [f"{one} ({status})" for one, status in reversed(others.items())]
    return f" The rest of its history went with it: {listed(named, 500)}."


def forget_action(records: Records, action_id: str) -> None:
    path = action_path(action_id)
    head = records.head(path, fresh=True)
    if head is None:
        raise no_such_record(action_id)
    status = ActionReader(records).status(head.artifact)
    if status in ("running", "unknown"):
        raise Conflict(f"The status of {action_id} is {status}.", "let it end, or resolve it, and then forget it.")
    # By their names, so that those of an action that cannot be read go too.
    folder, _, name = path.rpartition("/")
    own = records.access.list(Selection(folder, glob=f"{name.removesuffix('json')}*"), fresh=False)
    copies = [copy.artifact for copy in _kept_results(records, id_of(head.artifact))]
    only = tuple(dict.fromkeys([path, *(record.path for record in (*own, *copies))]))
    records.access.erase(records.actor(), Subject(path, only=only), dry_run=False)


def _kept_results(records: Records, action_id: str) -> list[Version]:
    """The copy of a result that was kept for repeats, if there is one."""
    return list(records.newest(RecordFilter(paths.REPLAY, {"action": action_id}, None, any_owner=True), fresh=False))


def _messages_as_stored(records: Records, stored: list[_Stored], sources: list[Version]) -> list[_Stored]:
    """The messages behind the facts, which a call that passed them to `remember` has among its arguments."""
    found = []
    for source, messages in readable(sources, lambda one: (one, remember_messages.load(records, one))):
        fact = next((one for one in stored if one.memory.source == source.artifact.ref), None)
        if fact:
            found += [fact._replace(memory=dataclasses.replace(fact.memory, text=one.content)) for one in messages]
    return found


class _Cleaned(NamedTuple):
    """What to erase of one action, and what to write in its place."""

    actor: Actor
    to_erase: list[str]
    entries: list[Put]


class _Calls:
    """Finds the recorded calls that stored some texts, or that returned them, and takes the texts out.

    A call is told by its time and its words, and not by a link, so that it does not matter which process recorded it.
    """

    def __init__(self, records: Records, stored: list[_Stored]) -> None:
        self._records = records
        self._reader = ActionReader(records)
        self._stored = stored

    def candidates(self) -> list[Version]:
        """The calls that began shortly before a text was stored, and those that a search for it or its id finds."""
        records = self._records
        found: list[Version] = []
        for moment in {one.memory.created for one in self._stored}:
            nearby = records.newest(_EVERYBODYS_ACTIONS, fresh=False, before=actions_before(moment + _AROUND))
            found += itertools.islice(nearby, _NEARBY_CALLS)
        if records.access.records(_EVERYBODYS_ACTIONS, None, fresh=False).records:  # else the index can be spared
            for query in {words for one in self._stored for words in (one.memory.id, one.memory.text[:1000])}:
                found += records.access.search_records(query, [_EVERYBODYS_ACTIONS], limits.HITS)
        owners = {None, *(one.memory.user_id for one in self._stored)}
        by_path = {one.artifact.path: one for one in found if one.artifact.user_id in owners or owners == {None}}
        return [version for path, version in by_path.items() if is_action(path)]

    def clean(self, version: Version) -> _Cleaned:
        records = self._records
        record = version.artifact
        fields = self._reader.fields(version)
        action = self._reader.load(version, with_preview=False)
        attached = self._large_arguments(action)
        before = {
            name: self._value_of(attached[name]) if name in attached else value
            for name, value in action.arguments.items()
        }
        arguments, summary = before, action.summary
        for one in self._stored:
            arguments, summary = _without(one, action, record.created, arguments, summary)

        actor = Actor(record.agent, record.user_id)
        if (arguments, summary) == (before, action.summary):
            return _Cleaned(actor, [], [])
        if action.status == "running":
            warn(f"{action.id} is still running, and its record has the forgotten text. Forget it when it has ended.")
            return _Cleaned(actor, [], [])
        to_erase = [record.path, *(one.artifact.path for one in attached.values())]
        if summary != action.summary:
            to_erase += [copy.artifact.path for copy in _kept_results(records, action.id)]
        metadata = {**record.metadata, memories.TIME: memories.said_at(record).isoformat()}
        rewritten = ActionRecord(records, actor, fields, metadata)
        rewritten.set_arguments(arguments)
        entries = rewritten.entries(fields["status"], summary, fields["output"], record.parents)
        return _Cleaned(actor, to_erase, entries)

    def _large_arguments(self, action: Action) -> dict[str, Version]:
        """By name, those that are stored apart."""
        own_prefix = action_path(action.id, ".")
        found = {}
        for name, argument in action.arguments.items():
            if isinstance(argument, str) and argument.startswith(paths.SCHEME):
                version = self._records.by_ref(argument.removeprefix(paths.SCHEME))
                if version and version.artifact.path.startswith(own_prefix):
                    found[name] = version
        return found

    def _value_of(self, argument: Version) -> Any:
        if argument.artifact.media_type == media.JSON:
            return self._records.json(argument)
        return self._records.content(argument).decode(errors="replace")


def _without(
    stored: _Stored, action: Action, recorded: datetime, arguments: dict[str, Any], summary: str
) -> tuple[dict[str, Any], str]:
    """A call's arguments and summary without one text, as far as the call had to do with it."""
    memory = stored.memory
    ended = action.started + timedelta(seconds=action.duration) if action.duration is not None else recorded

    def was_running(margin: timedelta) -> bool:
        return action.started - margin <= memory.created <= ended + margin

    def unquoted(text: str) -> str:
        return _without_quotes(text, memory.text)

    def blanked(text: str) -> str:
        """The call may have reworded the text, or the record may have only its start."""
        rest = unquoted(text)
        return FORGOTTEN if _overlaps(rest.replace(FORGOTTEN, " "), memory.text) else rest

    has_stored_it = was_running(_CLOCK_STEP) and action.agent == stored.agent and action.duration is not None
    if has_stored_it or memory.id in json.dumps([action.arguments, action.summary]):
        return _each_text(arguments, blanked), blanked(summary)
    if was_running(_AROUND):
        return _each_text(arguments, unquoted), unquoted(summary)
    if ended > memory.created and len(memory.text.split()) >= _WORDS_OF_A_QUOTE:  # a search may have returned it
        return arguments, unquoted(summary)
    return arguments, summary


def _without_quotes(text: str, forgotten: str) -> str:
    """The forgotten text may stand in another case, with other spacing, or inside JSON."""
    spellings = {forgotten, *(json.dumps(forgotten, ensure_ascii=escaped)[1:-1] for escaped in (True, False))}
    for spelling in spellings:
        words = spelling.split()
        if words and max(words, key=len).lower() in text.lower():
            quote = r"\s+".join(map(re.escape, words))
            text = re.sub(rf"(?<![A-Za-z0-9]){quote}(?![A-Za-z0-9])", FORGOTTEN, text, flags=re.IGNORECASE)
    return text


def _overlaps(one: str, other: str) -> bool:
    """Whether the shorter text has at least half of its telling words from the longer."""
    ours, theirs = (set(_TELLING_WORD.findall(text.lower())) for text in (one, other))
    shared = len(ours & theirs)
    return shared > 0 and 2 * shared >= min(len(ours), len(theirs))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {name: _each_text(inner, change) for name, inner in value.items()}
    if isinstance(value, list):
        return [_each_text(inner, change) for inner in value]
    return change(value) if isinstance(value, str) else value
