"""Reading the records of actions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from workspace.agents import outputs
from workspace.agents.model import Action
from workspace.agents.records import Records, action_path, no_such_record
from workspace.errors import InvalidInput, NotFound
from workspace.store import checks, limits, paths
from workspace.store.catalog import listing
from workspace.store.content.model import Version
from workspace.store.model import Actor, Artifact
from workspace.views.excerpt import clipped
from workspace.views.previews.dispatch import preview

if TYPE_CHECKING:
    from workspace.search.engine import SearchEngine

STATUSES = ("running", "succeeded", "failed", "unknown")

_PREVIEW_CHARS = 300


class ActionReader:
    """Finds the records of actions and makes `Action`s of them. It decides whether a call is still running."""

    def __init__(self, records: Records, search_engine: Callable[[], SearchEngine]) -> None:
        self._records = records
        self._search_engine = search_engine

    def find(
        self,
        user: object,
        *,
        tool: str | None = None,
        agent: str | None = None,
        status: str | None = None,
        query: str | None = None,
    ) -> Iterator[Action]:
        """The latest first, or the best matches of `query`. `user` is an id, `listing.NOBODY`, or `None` for all."""
        if status not in (None, *STATUSES):
            raise InvalidInput(f"There is no status {paths.shown(status)}.", f"choose from {', '.join(STATUSES)}.")
        if tool is not None:
            tool = checks.name(tool, "tool's name")

        versions = self._stored_with(user, tool, status, query)
        if status == "unknown":  # a call whose process has died is still stored as running
            versions = [*versions, *self._stored_with(user, tool, "running", query)]
            versions.sort(key=lambda version: version.artifact.path, reverse=True)

        for version in versions:
            if status is not None and status != self.status(version.artifact):
                continue
            try:
                action = self.load(version)
            except NotFound:
                continue  # erased meanwhile
            if agent is None or agent == action.agent:
                yield action

    def head(self, actor: Actor, action_id: object, *, fresh: bool = False) -> Version:
        """The latest version of an action's record. Raises `NotFound` if there is none that `actor` may see."""
        head = self._records.head(action_path(action_id), fresh=fresh)
        if head is None or not actor.sees(head.artifact.user_id):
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
            is_running = self._records.is_still_held(f"once/{metadata['once']}", metadata["fence"])
        return "running" if is_running else "unknown"

    def load(self, version: Version) -> Action:
        record = version.artifact
        fields = self._records.json(version)
        summary = fields["summary"]
        if not summary and fields["output"]:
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

    def _stored_with(self, user: object, tool: str | None, status: str | None, query: str | None) -> Iterable[Version]:
        values = {}  # the rarest first, since the catalog walks the first one's index
        if status is not None:
            values["status"] = status
        if tool is not None:
            values["tool"] = tool
        values["record"] = "action"
        wanted = listing.Records(values, user or listing.ANYBODY)
        if query is None:
            return self._records.newest("actions", wanted)
        engine = self._search_engine()
        return engine.search_records(self._records.store, checks.query(query), {"actions": wanted}, limits.HITS)

    def _preview(self, ref: str) -> str:
        version = self._records.by_ref(ref)
        if version is None:
            return "The output is gone."
        text = preview(self._records.source(version), outputs.REFERENCE_CHARS).text
        masked = self._records.redactor().text(text)
        return clipped(" ".join(masked.split()), _PREVIEW_CHARS)
