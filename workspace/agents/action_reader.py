"""Reading the records of actions."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from workspace.agents import outputs
from workspace.agents.model import Action
from workspace.agents.records import Records, action_path, no_such_record, readable
from workspace.errors import Corrupt, InvalidInput, NotFound
from workspace.store import checks, limits, paths
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.store.selections import RecordFilter
from workspace.views.excerpt import clipped
from workspace.views.previews.dispatch import preview

STATUSES = ("running", "succeeded", "failed", "unknown")

_PREVIEW_CHARS = 300
_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("id", "tool", "summary", "status", "agent", "started", "description"), str),
    "arguments": dict,
    "output": str | None,
}


class ActionReader:
    """Finds the records of actions and makes `Action`s of them. It decides whether a call is still running."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def find(
        self,
        owner: str | None,
        *,
        any_owner: bool = False,
        tool: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        query: str | None = None,
        unreadable: set[str] | None = None,
    ) -> Iterator[Action]:
        """The latest first, or the best matches of `query`."""
        if status not in (None, *STATUSES):
            raise InvalidInput(f"There is no status {paths.shown(status)}.", f"choose from {', '.join(STATUSES)}.")
        by_tool = {} if tool is None else {"tool": checks.name(tool, "tool's name")}

        def stored_as(stored: str | None) -> Iterable[Version]:
            by_status = {} if stored is None else {"status": stored}
            wanted = RecordFilter("actions", {**by_status, **by_tool, "record": "action"}, owner, any_owner)
            if query is None:
                return self._records.newest(wanted)
            return self._records.access.search_records(checks.query(query), [wanted], limits.HITS)

        versions = stored_as(status)
        if status == "unknown":  # a call whose process has died is still stored as running
            versions = sorted([*versions, *stored_as("running")], key=lambda one: one.artifact.path, reverse=True)
        with_status = (version for version in versions if status is None or status == self.status(version.artifact))
        for action in readable(with_status, self.load, unreadable):
            if agent is None or agent == action.agent:
                yield action

    def head(self, action_id: object, *, fresh: bool = False) -> Version:
        """The latest version of an action's record. Raises `NotFound` if there is none."""
        head = self._records.head(action_path(action_id), fresh=fresh)
        if head is None:
            raise no_such_record(action_id)
        return head

    def status(self, record: Artifact) -> str:
        """The stored status, except that a call stored as running is `unknown` once nobody is running it."""
        metadata = record.metadata
        if metadata["status"] != "running":
            return str(metadata["status"])
        if "until" in metadata:  # an unattended call has a deadline in place of a lock
            is_running = self._records.now() < metadata["until"]
        else:
            lock = self._records.lock_on(f"once/{metadata['once']}")
            is_running = lock is not None and lock.fence == metadata["fence"]
        return "running" if is_running else "unknown"

    def fields(self, version: Version) -> dict[str, Any]:
        """What an action's file has. Raises `Corrupt` if that is not an action."""
        fields = self._records.json(version)
        with contextlib.suppress(KeyError, TypeError, ValueError):
            if all(isinstance(fields[name], kind) for name, kind in _FIELDS.items()):
                datetime.fromisoformat(fields["started"])
                return dict(fields)
        raise Corrupt(f"The record {version.artifact.path} is not an action.", "erase it.", path=version.artifact.path)

    def load(self, version: Version, *, with_preview: bool = True) -> Action:
        record = version.artifact
        fields = self.fields(version)
        summary = fields["summary"]
        if with_preview and not summary and fields["output"]:
            summary = self._preview(fields["output"])
        return Action(
            id=fields["id"],
            tool=fields["tool"],
            arguments=fields["arguments"],
            summary=summary,
            output=fields["output"],
            status=self.status(record),
            agent=fields["agent"],
            user_id=record.user_id,
            started=datetime.fromisoformat(fields["started"]),
            duration=fields.get("duration"),
            description=fields["description"],
            cached=record.metadata.get("cached", False),
        )

    def _preview(self, ref: str) -> str:
        version = self._records.by_ref(ref)
        if version is None:
            return "The output is gone."
        try:
            text = preview(self._records.source(version), outputs.REFERENCE_CHARS).text
        except (Corrupt, InvalidInput, NotFound):
            return "The output cannot be read."
        masked = self._records.redactor().text(text)
        return clipped(" ".join(masked.split()), _PREVIEW_CHARS)


def in_words(action: Action) -> str:
    """An action as `tool(name=value) [status] -> outcome`."""
    arguments = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in action.arguments.items())
    text = f"{action.tool}({arguments})"
    if action.status != "succeeded":
        text += f" [{action.status}]"
    outcome = " ".join(part for part in (action.output, action.summary) if part)
    if outcome:
        text += f" -> {outcome}"
    return text
