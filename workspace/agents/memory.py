"""Memories: short texts by user and kind, each a file that a person can correct."""

from __future__ import annotations

import builtins
import contextlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from workspace.agents import briefing
from workspace.agents.actions import Actions
from workspace.agents.model import Action, Memory
from workspace.agents.records import Entry, Records, dated, id_of, missing
from workspace.errors import Conflict, InvalidInput, NotFound
from workspace.search.engine import SearchEngine
from workspace.store import checks, limits, paths
from workspace.store.catalog import listing, lookup
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.model import Actor, Artifact
from workspace.store.writes import Details
from workspace.upkeep.erasing import Subject
from workspace.upkeep.upkeep import Upkeep
from workspace.views.text import encoding_of

_MEDIA_TYPE = "text/markdown"
_OURS = ("_kind", "_pinned")


class Memories:
    """`ws.memory`. `user_id` defaults to the acting user; with none, it means those stored with none."""

    def __init__(self, records: Records, finder: Callable[[], SearchEngine], upkeep: Callable[[], Upkeep]) -> None:
        self._records, self._finder, self._upkeep = records, finder, upkeep
        self._actions = Actions(records, finder)

    def store(
        self,
        text: str,
        *,
        user_id: str | None = None,
        kind: str = "fact",
        metadata: dict[str, Any] | None = None,
        pinned: bool = False,
    ) -> Memory:
        """Remember a text. One that is `pinned` is in every briefing."""
        records, about = self._records, checks.metadata({} if metadata is None else metadata)
        if taken := about.keys() & _OURS:
            raise InvalidInput(f"The metadata key {min(taken)} is reserved.", "choose another.")
        actor = records.actor(user_id)
        entry = self._entry(records.new_id("mem"), text, _kind(kind), about, bool(pinned))
        (artifact,) = records.commit(actor, [entry])
        return self._memory(self._stored(artifact))

    def search(
        self,
        query: str,
        *,
        user_id: str | None = None,
        kind: str | None = None,
        where: dict[str, Any] | None = None,
        limit: int = 5,
    ) -> builtins.list[Memory]:
        """The best matches first. Actions are among them, with the kind `action`."""
        records, text = self._records, checks.query(query)
        wanted = self._wanted(user_id, kind, where)
        found = self._finder().search_records(records.store, text, wanted, checks.whole(limit, "limit", 0, limits.HITS))
        return self._memories(found)

    def list(
        self,
        *,
        user_id: str | None = None,
        kind: str | None = None,
        where: dict[str, Any] | None = None,
        limit: int | None = 100,
    ) -> builtins.list[Memory]:
        """The latest first. Actions are listed only if `kind` asks for them."""
        most = None if limit is None else checks.whole(limit, "limit")
        wanted = self._wanted(user_id, kind, where)
        found: Iterable[Version] = self._records.newest("memory", wanted["memory"])
        found = itertools.islice((one for one in found if "_kind" in one.artifact.metadata), most)
        if kind is not None and "actions" in wanted:
            found = [*found, *itertools.islice(self._records.newest("actions", wanted["actions"]), most)]
            found = sorted(found, key=lambda one: id_of(one.artifact)[4:], reverse=True)[:most]
        return self._memories(found)

    def update(self, id: str, text: str, *, pinned: bool | None = None) -> Memory:
        """Replace the text. The old one stays in the history until the memory is forgotten."""
        if isinstance(id, str) and id.startswith("act_"):
            raise InvalidInput(f"{paths.shown(id)} is an action, which cannot be changed.", "store a memory about it.")
        records, path = self._records, dated("memory", id, ".md")
        while True:
            records.reader.folder.before_write(path)
            if (head := records.reader.head(path, records.actor())) is None:
                raise missing(id)
            old, seen = dict(head.artifact.metadata), head.artifact.ref
            kind, was_pinned = old.pop("_kind", "fact"), old.pop("_pinned", False)
            entry = self._entry(id, text, kind, old, was_pinned if pinned is None else bool(pinned))

            def unchanged(draft: Draft, seen: str = seen) -> None:  # or this could bring back what was just forgotten
                if (now := draft.catalog.head(path)) is None or now.artifact.ref != seen:
                    raise Conflict("The memory has changed.")

            with contextlib.suppress(Conflict):
                (artifact,) = records.commit(Actor(records.actor().agent, head.artifact.user_id), [entry], unchanged)
                return self._memory(self._stored(artifact))

    def forget(self, id: str) -> None:
        """Erase a memory or an action, with all its versions, for good."""
        records, actor = self._records, self._records.actor()
        is_action = isinstance(id, str) and id.startswith("act_")
        path = dated("actions", id, ".json") if is_action else dated("memory", id, ".md")
        head = records.store.read(lambda catalog: catalog.head(path))
        if head is None or not actor.sees(head.artifact.user_id):
            raise missing(id)
        if is_action and (status := self._actions._of(head).status) in ("running", "unknown"):
            raise Conflict(f"The status of {id} is {status}.", "let it end, or resolve it, and then forget it.")
        names = [path]
        if is_action:  # with its large arguments, and the result that was kept for repeats
            arguments = (value for value in records.json(head)["arguments"].values() if isinstance(value, str))
            refs = [value.removeprefix(paths.SCHEME) for value in arguments if value.startswith(paths.SCHEME)]
            named = records.store.read_cached(
                lambda catalog: [one.artifact.path for ref in refs if (one := catalog.by_ref(ref))]
            )
            copies = records.newest(paths.REPLAY, listing.Records({"action": id}, listing.ANYBODY), fresh=False)
            names += [*(name for name in named if name.startswith(path[:-4])), *(one.artifact.path for one in copies)]
        only = tuple(map(records.store.room.to_global, names))
        self._upkeep().erase(actor, Subject(only[0], only=only), dry_run=False)

    def briefing(self, *, user_id: str | None = None, max_chars: int = 4000) -> str:
        """What an agent should read first: pinned memories, open tasks, unknown outcomes and the latest actions."""
        budget, records = checks.whole(max_chars, "max_chars", 100), self._records
        user = records.actor(user_id).user_id
        pinned = self._memories(records.newest("memory", listing.Records({"_pinned": True}, user)))
        return briefing.compose(records, self._actions, [(one.id, one.text) for one in pinned], user, budget)

    def _entry(self, memory_id: str, text: object, kind: str, metadata: dict[str, Any], pinned: bool) -> Entry:
        if not checks.text(text, "memory", limits.MEMORY_CHARS).strip():
            raise InvalidInput("The memory is empty.", "give the text to remember.")
        redactor = self._records.redactor()
        about = {**redactor.value(metadata), "_kind": kind, "_pinned": pinned}
        data = redactor.text(str(text)).encode()
        return self._records.entry(dated("memory", memory_id, ".md"), data, Details(_MEDIA_TYPE, "", (), about))

    def _stored(self, artifact: Artifact) -> Version:
        return self._records.store.read_cached(
            lambda catalog: lookup.require(catalog, paths.Address(artifact.ref), Actor(""))
        )

    def _wanted(self, user_id: object, kind: object, where: object) -> dict[str, listing.Records]:
        user, values = self._records.actor(user_id).user_id, checks.metadata({} if where is None else where, "where")
        kind = None if kind is None else _kind(kind)
        wanted = {"memory": listing.Records({**values, **({"_kind": kind} if kind else {})}, user)}
        if kind in (None, "action"):
            wanted["actions"] = listing.Records({**values, "record": "action"}, user)
        return wanted

    def _memories(self, found: Iterable[Version]) -> builtins.list[Memory]:
        reader, memories = self._records.reader, []
        for version in found:
            with contextlib.suppress(NotFound):  # forgotten meanwhile
                if paths.record_kind(path := version.artifact.path) == "actions":
                    memories.append(_of_action(self._actions._of(version)))
                elif head := reader.head(path, reader.acting.who(), fresh=False):  # a person may have corrected it
                    memories.append(self._memory(head))
        return memories

    def _memory(self, version: Version) -> Memory:
        artifact, data = version.artifact, self._records.store.content.read(version)
        about = dict(artifact.metadata)
        kind, pinned = about.pop("_kind", "fact"), about.pop("_pinned", False)
        if version.cause == "edit":  # as an editor saved it
            text = data.decode(encoding_of(data, ""), "replace").replace("\r\n", "\n").removesuffix("\n")
        else:
            text = data.decode()
        return Memory(id_of(artifact), text, artifact.user_id, kind, about, artifact.created, pinned)


def _of_action(action: Action) -> Memory:
    about = {"tool": action.tool, "status": action.status, "agent": action.agent, "output": action.output}
    return Memory(action.id, briefing.in_words(action), action.user_id, "action", about, action.started, False)


def _kind(kind: object) -> str:
    return checks.name(kind, "kind").strip().lower()
