"""The history of tool calls."""

from __future__ import annotations

import builtins
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from workspace.agents import outputs
from workspace.agents.action_records import ActionRecord, concluded
from workspace.agents.model import Action
from workspace.agents.records import Records, dated, id_of, missing, moment
from workspace.errors import Conflict, InvalidInput, NotFound
from workspace.store import checks, limits, paths
from workspace.store.catalog import listing
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.model import Actor, Artifact
from workspace.views.excerpt import clipped
from workspace.views.previews.dispatch import preview
from workspace.views.source import Source

if TYPE_CHECKING:
    from workspace.search.engine import SearchEngine

STATUSES = ("running", "succeeded", "failed", "unknown")

_PREVIEW_CHARS = 300


class Actions:
    """`ws.actions`: what was called, by whom, and how it went."""

    def __init__(self, records: Records, finder: Callable[[], SearchEngine]) -> None:
        self._records, self._finder = records, finder

    def record(
        self,
        tool: str,
        arguments: dict[str, Any] | None = None,
        result: Any = None,
        *,
        success: bool = True,
        description: str = "",
        user_id: str | None = None,
        duration: float | None = None,
    ) -> Action:
        """Note a call that `ws.tool` did not wrap. A large result is stored as an output."""
        records, name = self._records, checks.name(tool, "tool's name")
        if not isinstance(arguments, dict | None):
            raise InvalidInput("`arguments` must be a dict.", 'pass one such as {"repo": "acme/api"}.')
        why = checks.text(description or "", "description", limits.DESCRIPTION_CHARS)
        note = ActionRecord.new(records, records.actor(user_id), name, why, arguments or {})
        if duration is not None:
            started = moment(records.store.clock() - checks.duration(duration, "duration"))
            note.fields.update(started=started.isoformat(), duration=round(duration, 3))
        entries = concluded(note, "succeeded" if success else "failed", result, limits.OFFLOAD_CHARS)
        return self._of(self._head(note.actor, id_of(records.commit(note.actor, entries)[-1])))

    def list(
        self,
        *,
        query: str | None = None,
        tool: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        user_id: str | None = None,
        limit: int | None = 100,
    ) -> builtins.list[Action]:
        """The latest actions first, or those that match `query` best. With no user given or acting, everybody's."""
        most, user = None if limit is None else checks.whole(limit, "limit"), self._records.actor(user_id).user_id
        return builtins.list(itertools.islice(self._each(tool, agent, status, user, query), most))

    def stats(self, *, user_id: str | None = None) -> dict[str, dict[str, int]]:
        """By tool: its `calls`, `failures`, `cache_hits`, and the characters `kept_out` of a model's context."""
        counts: dict[str, Counter[str]] = {}
        wanted = listing.Records({"record": "action"}, self._records.actor(user_id).user_id or listing.ANYBODY)
        for version in self._records.newest("actions", wanted):
            about = version.artifact.metadata
            counts.setdefault(about["tool"], Counter()).update(
                calls=1,
                failures=int(about["status"] == "failed"),
                cache_hits=int(about.get("cached", False)),
                kept_out=about.get("kept_out", 0),
            )
        return {tool: dict(count) for tool, count in sorted(counts.items())}

    def resolve(self, id: str, *, happened: bool, result: Any = None) -> Action:
        """Settle an unknown outcome. If the effect happened, repeats get `result`; if not, the next call runs."""
        if not isinstance(happened, bool):
            raise InvalidInput("`happened` is true or false.", "check whether the effect took place.")
        records = self._records
        try:
            head = self._head(records.actor(), id, fresh=True)
        except NotFound:
            head = self._stand_in(id)
        about, status = head.artifact.metadata, self._status(head.artifact)
        if status != "unknown" and not (status == "running" and "until" in about):
            raise Conflict(
                f"The outcome of {id} is not unknown: its status is {status}.", "there is nothing to settle."
            )
        note = ActionRecord(
            records, Actor(records.actor().agent, head.artifact.user_id), records.json(head), dict(about)
        )
        entries = concluded(
            note, "succeeded" if happened else "failed", result, limits.OFFLOAD_CHARS, about["once"] * happened
        )

        def settle(draft: Draft) -> None:
            if (now := draft.catalog.head(head.artifact.path)) is None or now.artifact.ref != head.artifact.ref:
                raise Conflict(f"{id} was settled meanwhile.", "look at it again.")
            draft.enter("once", about["once"], {"action": id_of(head.artifact), "done": True} if happened else None)

        records.commit(note.actor, entries, settle, durable=True)
        return self._of(self._head(note.actor, id))

    def _each(
        self, tool: str | None, agent: str | None, status: str | None, user: object, query: str | None = None
    ) -> Iterator[Action]:
        if status not in (None, *STATUSES):
            raise InvalidInput(f"There is no status {paths.shown(status)}.", f"choose from {', '.join(STATUSES)}.")
        by_tool = {} if tool is None else {"tool": checks.name(tool, "tool's name")}

        def having(**values: str) -> Iterator[Version]:
            wanted = listing.Records({**values, **by_tool, "record": "action"}, user or listing.ANYBODY)
            if query is None:
                return self._records.newest("actions", wanted)
            return iter(
                self._finder().search_records(
                    self._records.store, checks.query(query), {"actions": wanted}, limits.HITS
                )
            )

        found = having(status=status) if status else having()
        if status == "unknown":  # a call whose process has died is still stored as running
            found = iter(sorted([*found, *having(status="running")], key=lambda one: one.artifact.path, reverse=True))
        for version in found:
            if status in (None, self._status(version.artifact)):
                try:
                    action = self._of(version)
                except NotFound:
                    continue  # erased meanwhile
                if agent in (None, action.agent):
                    yield action

    def _stand_in(self, action_id: str) -> Version:
        """An action may be erased while its outcome is unknown, and its key must not stay blocked for ever."""
        records, actor, path = self._records, self._records.actor(), dated("actions", action_id, ".json")
        states, erased = records.store.read_cached(lambda catalog: (catalog.entries.of("once"), catalog.floor(path)))
        key = next((key for key, state in states.items() if state == {"action": action_id}), None)
        if key is None or not erased:
            raise missing(action_id)
        note = ActionRecord.new(records, actor, "(erased)", "", {})
        note.fields["id"], note.about["once"] = action_id, key
        records.commit(actor, note.entries("unknown"))
        return self._head(actor, action_id)

    def _head(self, actor: Actor, action_id: object, *, fresh: bool = False) -> Version:
        path, store = dated("actions", action_id, ".json"), self._records.store
        head = (store.read if fresh else store.read_cached)(lambda catalog: catalog.head(path))
        if head is None or not actor.sees(head.artifact.user_id):
            raise missing(action_id)
        return head

    def _status(self, record: Artifact) -> str:
        about, store = record.metadata, self._records.store
        if about["status"] != "running":
            return str(about["status"])
        if "until" in about:
            return "running" if store.clock() < about["until"] else "unknown"
        holds = store.read_cached(
            lambda catalog: catalog.holds_touching(paths.key(f"{paths.RECORDS}/once/{about['once']}"))
        )
        own = [hold for hold in holds if hold.seq == about["fence"]]
        return "running" if own and not own[0].lapse(store.clock() * 1000, store.liveness.is_dead) else "unknown"

    def _of(self, version: Version) -> Action:
        fields, record = self._records.json(version), version.artifact
        return Action(
            fields["id"],
            fields["tool"],
            fields["arguments"],
            fields["summary"] or (self._glimpse(fields["output"]) if fields["output"] else ""),
            fields["output"],
            self._status(record),
            fields["agent"],
            record.user_id,
            datetime.fromisoformat(fields["started"]),
            fields.get("duration"),
            fields["description"],
            record.metadata.get("cached", False),
        )

    def _glimpse(self, ref: str) -> str:
        store = self._records.store
        if version := store.read_cached(lambda catalog: catalog.by_ref(ref)):
            text = preview(Source(store.content, version), outputs.REFERENCE_CHARS).text
            return clipped(" ".join(self._records.redactor().text(text).split()), _PREVIEW_CHARS)
        return "The output is gone."
