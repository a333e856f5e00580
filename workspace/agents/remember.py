"""From a conversation to facts, in one call of the user's model and one commit."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, time
from typing import Any

from workspace.agents import keys, memory_chains, memory_times, remember_messages, remember_prompt
from workspace.agents.memory_records import Labels, context_of, current, labels_of, load_memory, with_corrections
from workspace.agents.model import Memory
from workspace.agents.records import Records, id_of, readable
from workspace.agents.remember_prompt import Fact
from workspace.errors import Conflict, InvalidInput, NotFound
from workspace.operations.locking import Block
from workspace.store import checks, limits, memories
from workspace.store.commits import Put
from workspace.store.content.model import Version
from workspace.store.ids import new_ref
from workspace.store.memories import MemoryQuery
from workspace.store.model import Actor, Artifact, Lease
from workspace.store.selections import RecordFilter
from workspace.views.excerpt import clipped

NEW_CHARS = 100_000
"""The most that the new messages of one call may have."""

WAIT_SECONDS = 600

_SHOWN_MEMORIES = 100
_SHOWN_CHARS = 16_000
_LONGEST_SHOWN = 2000  # a model that saw only a part of a memory could not keep the rest when it replaced it
_SEARCHES = 30
_EARLIER_MESSAGES = 4
_EARLIER_CHARS = 1000


def remember(call: Remembering, model: Callable[[str], Any]) -> list[Memory]:
    if not call.has_news():
        return []
    with call.lock() as lease:
        prompt = call.prompt()
        if prompt is None:
            return []
        reply = model(prompt)
        if inspect.iscoroutine(reply):
            reply.close()
            raise InvalidInput("The model is an async function.", "use `remember_async`.")
        return call.apply(reply, lease)


async def remember_async(prepare: Callable[[], Remembering], model: Callable[[str], Any]) -> list[Memory]:
    import asyncio

    call = await asyncio.to_thread(prepare)
    if not await asyncio.to_thread(call.has_news):
        return []
    async with call.lock() as lease:
        prompt = await asyncio.to_thread(call.prompt)
        if prompt is None:
            return []
        reply = model(prompt) if inspect.iscoroutinefunction(model) else await asyncio.to_thread(model, prompt)
        if inspect.isawaitable(reply):
            reply = await reply
        return await asyncio.to_thread(call.apply, reply, lease)


class Remembering:
    """One call of `remember`, in the steps `has_news`, `lock`, `prompt` and `apply`.

    The calls for one user take turns, so that each model sees the facts of the call before. Other writers take no lock:
    the commit fails if one of them has changed a memory that it replaces.
    """

    def __init__(self, records: Records, messages: object, user_id: object, thread: object, said: object) -> None:
        records.access.require_writable()
        self._actor = records.actor(user_id)
        self._records = records.acting_as(self._actor)
        self._thread = None if thread is None else checks.name(thread, "thread")
        now = records.now()
        self._time = datetime.fromtimestamp(now).astimezone() if said is None else memory_times.past(said, "time", now)
        self._redactor = records.redactor()
        self._messages = remember_messages.read(messages, self._redactor)
        self._paths = remember_messages.paths_of(self._messages, self._actor.user_id, self._thread)
        self._seen = 0  # how many of the messages an earlier call has dealt with
        self._shown: dict[str, tuple[Memory, Artifact]] = {}

    def has_news(self) -> bool:
        """Whether some of the messages have not been dealt with."""
        for count in range(len(self._paths), self._seen, -1):
            if self._records.head(self._paths[count - 1], fresh=count == len(self._paths)):
                self._seen = count
                break
        size = sum(len(message.content) for message in self._messages[self._seen :])
        if size > NEW_CHARS:
            message = f"The new messages have {size:,} characters; the limit is {NEW_CHARS:,}."
            raise InvalidInput(message, "remember the conversation in parts.")
        return self._seen < len(self._messages)

    def lock(self) -> Block:
        return self._records.lock(f"remember/{keys.digest('remember', self._actor.user_id)}", WAIT_SECONDS)

    def prompt(self) -> str | None:
        """`None` if another call has dealt with the messages while this one waited."""
        if not self.has_news():
            return None
        self._choose_memories()
        known = sorted((memory for memory, _ in self._shown.values()), key=lambda memory: (memory.time, memory.id))
        earlier = [
            message._replace(content=clipped(message.content, _EARLIER_CHARS))
            for message in self._messages[: self._seen][-_EARLIER_MESSAGES:]
        ]
        return remember_prompt.prompt(known, earlier, self._messages[self._seen :], self._time)

    def apply(self, reply: object, lease: Lease) -> list[Memory]:
        records = self._records
        planned = self._plan(remember_prompt.facts_in(_text_of(reply), self._shown))
        source = new_ref()
        kept = self._messages[self._seen :] if planned else []  # with no fact to point to them, there is no need
        messages = remember_messages.entry(records, self._paths[-1], kept, source)._replace(if_version=0)
        facts = [self._entry(fact, replaced, source) for fact, replaced in planned]
        deletions = memory_chains.deletions(record for _, replaced in planned for record in replaced)
        actor = Actor(self._actor.agent, self._actor.user_id, (lease.id,))
        try:
            written = records.commit(actor, [messages, *facts, *deletions])
        except (Conflict, NotFound) as error:
            message = "A memory that the model replaces was changed while it was thinking. Nothing was changed."
            raise Conflict(message, "call again.", path=error.path) from None
        added = (load_memory(records, records.require(record.ref)) for record in written[1 : 1 + len(facts)])
        return [dataclasses.replace(memory, masked=self._redactor.has_masked) for memory in added]

    def _choose_memories(self) -> None:
        """The nearest first. Then the pinned and the latest, since "I moved" shares no word with "lives in Berlin"."""
        records = self._records
        own = RecordFilter("memory", {}, self._actor.user_id)
        pinned = current(records, own._replace(values={memories.PINNED: True}))
        latest = itertools.islice(current(records, own), _SHOWN_MEMORIES)
        candidates = itertools.chain(self._nearest(own), itertools.islice(pinned, _SHOWN_MEMORIES // 10), latest)

        def load(version: Version) -> tuple[Memory, Artifact]:
            head = with_corrections(records, version)
            return load_memory(records, head), head.artifact

        texts = set()
        room = _SHOWN_CHARS
        for memory, record in readable(candidates, load):
            text = memories.plain(memory.text)
            if text not in texts and len(memory.text) <= min(room, _LONGEST_SHOWN):
                texts.add(text)
                room -= len(memory.text)
                self._shown[memory.id] = (memory, record)
                if len(self._shown) == _SHOWN_MEMORIES:
                    return

    def _nearest(self, own: RecordFilter) -> Iterator[Version]:
        """The best matches of each part of the new messages, by turns. They leave a quarter of the places free."""
        texts = [message.content for message in self._messages[self._seen :]]
        if len(texts) > _SEARCHES or max(map(len, texts)) > limits.QUERY_CHARS:
            whole = "\n".join(texts)
            size = len(whole) // _SEARCHES + 1
            texts = [whole[start : start + size] for start in range(0, len(whole), size)]
        places = _SHOWN_MEMORIES * 3 // 4
        each = min(places, max(10, 2 * places // len(texts)))
        access = self._records.access
        rankings = [access.search_memories(MemoryQuery(text, [own], each, in_context=False)) for text in texts]
        by_turns = (match.version for turn in itertools.zip_longest(*rankings) for match in turn if match)
        return itertools.islice({version.artifact.ref: version for version in by_turns}.values(), places)

    def _plan(self, facts: list[Fact]) -> list[tuple[Fact, list[Artifact]]]:
        """The facts that change something, each with all the memories that it replaces."""
        by_text: dict[str, Fact] = {}
        for fact in facts:
            first = by_text.setdefault(memories.plain(fact.text), fact)
            by_text[memories.plain(fact.text)] = first._replace(replaces=(*first.replaces, *fact.replaces))
        outdated = {text: self._named_by(fact) for text, fact in by_text.items()}
        leaving = {path for named in outdated.values() for path in named}

        planned = []
        for text, fact in by_text.items():
            copies = self._copies(fact.text)
            changes_nothing = outdated[text].keys() <= copies.keys() and fact.expires is None
            is_taken_by_another = any(path in leaving and path not in outdated[text] for path in copies)
            if not copies or not changes_nothing or is_taken_by_another:
                self._require_none_later(outdated[text].values())
                earlier_copies = {path: copy for path, copy in copies.items() if not self._is_later(copy)}
                planned.append((fact, list({**earlier_copies, **outdated[text]}.values())))
        return planned

    def _is_later(self, record: Artifact) -> bool:
        """By days, as the model is told them. The moment must be later too, since their zones may differ."""
        said = memories.said_at(record)
        return said > self._time and said.date() > self._time.date()

    def _require_none_later(self, replaced: Iterable[Artifact]) -> None:
        for record in filter(self._is_later, replaced):
            days = f"said on {memories.said_at(record).date()}, by a fact from messages of {self._time.date()}"
            raise remember_prompt.refusal(f"replaces {id_of(record)}, which was {days}")

    def _named_by(self, fact: Fact) -> dict[str, Artifact]:
        """By path, what a fact replaces. The model saw each text once, so its copies are meant too."""
        named: dict[str, Artifact] = {}
        for memory_id in fact.replaces:
            memory, record = self._shown[memory_id]
            if fact.expires and memory.pinned and not memory.expires:  # else both would be gone when the fact expires
                continue
            named = {**self._copies(memory.text), **named, record.path: record}  # in the version that the model saw
        return named

    def _copies(self, text: str) -> dict[str, Artifact]:
        found = memory_chains.copies_of(self._records, text, self._actor.user_id)
        return {version.artifact.path: version.artifact for version in found}

    def _entry(self, fact: Fact, replaced: list[Artifact], source: str) -> Put:
        """A fact keeps the kind and the metadata of the latest that it replaces, so that filters still find it."""
        expires = datetime.combine(fact.expires, time.max, self._time.tzinfo) if fact.expires else None
        context = context_of(self._redactor, self._actor.user_id, self._time, expires, self._thread)
        context.pop(memories.THREAD_KEY, None)  # a fact stands alone, and the next one says nothing about it
        labels = Labels("fact", {}, pinned=False)
        if replaced:
            labels = labels_of(max(replaced, key=lambda record: record.seq))
        labels = labels._replace(context={**context, memories.SOURCE: source})
        return memory_chains.successor_entry(self._records, fact.text, labels, replaced, self._redactor)


def _text_of(reply: object) -> str:
    """A reply is text, or a message of an SDK."""
    text = reply if isinstance(reply, str) else None
    if text is None and hasattr(reply, "content"):
        text = remember_messages.text_of(reply.content)
    if text is None:
        raise InvalidInput(
            f"The model returned {type(reply).__name__}, and no text. Nothing was changed.",
            "have the function return the text of the reply.",
        )
    return text
