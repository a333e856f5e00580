"""The history of tool calls."""

from __future__ import annotations

import builtins
import dataclasses
import itertools
from typing import Any

from workspace.agents import once, settling
from workspace.agents.action_reader import ActionReader
from workspace.agents.action_records import ActionRecord
from workspace.agents.model import Action
from workspace.agents.records import Records, action_path, id_of, no_such_record
from workspace.errors import Conflict, InvalidInput, NotFound
from workspace.store import checks, limits
from workspace.store.content.model import Version
from workspace.store.model import Actor
from workspace.store.selections import RecordFilter


class Actions:
    """`ws.actions`: what was called, by whom, and how it went.

    Every call through `ws.tool` is recorded here, failures included.

    Example:
        for action in ws.actions.list(status="failed", limit=10):
            print(action.tool, action.arguments, action.summary)
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._reader = ActionReader(records)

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
        """Record a call that `ws.tool` did not wrap. Secrets are masked, except in a result stored as an output.

        Args:
            tool: The name of what was called.
            arguments: Its arguments by name. One of over 2,000 characters is stored apart, and stands as its URI.
            result: What it returned. A result of over 4,000 characters is stored as an output.
            success: Whether the status is `succeeded` or `failed`.
            description: What the call was for, in at most 4,000 characters.
            user_id: The user whose action it is. By default, the acting one.
            duration: How many seconds the call took. It is taken to have ended just now.

        Returns:
            The action as it was recorded. Its `masked` says whether anything was.

        Raises:
            InvalidInput: The name, the arguments, the description or the duration is malformed.
            Denied: `user_id` is not the acting user, or the handle is read-only.

        Example:
            ws.actions.record("create_pr", {"repo": "acme/api"}, "Created PR #482")
        """
        records = self._records
        tool = checks.name(tool, "tool's name")
        if not isinstance(arguments, dict | None):
            raise InvalidInput("`arguments` must be a dict.", 'pass one such as {"repo": "acme/api"}.')
        description = checks.text(description or "", "description", limits.DESCRIPTION_CHARS)
        record = ActionRecord.new(records, records.actor(user_id), tool, description, arguments or {})
        if duration is not None:
            seconds = checks.duration(duration, "duration")
            record.set_timing(records.time_before(seconds), seconds)
        status = "succeeded" if success else "failed"
        records.commit(record.actor, record.final_entries(status, result, offload_over=limits.OFFLOAD_CHARS))
        return dataclasses.replace(self._reader.load(self._reader.head(record.id)), masked=record.has_masked)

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
        """List the actions that pass every filter given.

        Args:
            query: Words to search for. At most the best 1,000 matches are considered.
            tool: Only calls of the tool with this name.
            agent: Only calls by this agent.
            status: Only those that are `running`, `succeeded`, `failed` or `unknown`.
            user_id: Only this user's. By default the acting user's, or everybody's if none is acting.
            limit: The most to return, or `None` for all.

        Returns:
            The latest first or, with `query`, the best matches first. Unknown outcomes are always by time.

        Raises:
            InvalidInput: There is no such status, or another argument is malformed.
            Denied: `user_id` is not the acting user.
        """
        if limit is not None:
            limit = checks.whole(limit, "limit")
        user = self._records.actor(user_id).user_id
        actions = self._reader.find(user, any_owner=user is None, tool=tool, agent=agent, status=status, query=query)
        return builtins.list(itertools.islice(actions, limit))

    def stats(self, *, user_id: str | None = None) -> dict[str, dict[str, int]]:
        """Count the recorded calls of each tool.

        Args:
            user_id: Count only this user's. By default the acting user's, or everybody's if none is acting.

        Returns:
            By the tool's name, a dict of `calls`, `failures`, `cache_hits` and `kept_out`. The last is about how many
            characters references have spared a model.

        Raises:
            Denied: `user_id` is not the acting user.
        """
        user = self._records.actor(user_id).user_id
        by_tool: dict[str, dict[str, int]] = {}
        for version in self._records.newest(
            RecordFilter("actions", {"record": "action"}, user, any_owner=user is None)
        ):
            metadata = version.artifact.metadata
            counts = by_tool.setdefault(metadata["tool"], {"calls": 0, "failures": 0, "cache_hits": 0, "kept_out": 0})
            counts["calls"] += 1
            if metadata["status"] == "failed":
                counts["failures"] += 1
            if metadata.get("cached"):
                counts["cache_hits"] += 1
            counts["kept_out"] += metadata.get("kept_out", 0)
        return dict(sorted(by_tool.items()))

    def resolve(self, id: str, *, happened: bool, result: Any = None) -> Action:
        """Settle the unknown outcome of a once-only call, after you have found out what happened.

        Args:
            id: The action's id, as in `OutcomeUnknown.action`. It may be that of a scope within this one.
            happened: Whether the effect took place. If it did not, the next call with the same key runs.
            result: What the action shows as its result. If the effect took place, repeats of the call get it.

        Returns:
            The action, now `succeeded` or `failed`.

        Raises:
            NotFound: There is no such action, or it is another user's.
            Conflict: Its outcome is not unknown, or someone else settled it meanwhile.
            InvalidInput: `happened` is not a bool.

        Example:
            try:
                send_invoice("ann@example.com")
            except OutcomeUnknown as unknown:
                ws.actions.resolve(unknown.action, happened=was_sent("ann@example.com"))
        """
        if not isinstance(happened, bool):
            raise InvalidInput("`happened` is true or false.", "check whether the effect took place.")
        records = self._records
        if folder := settling.scope_of(records, id):
            return Actions(records.of_scope(folder)).resolve(id, happened=happened, result=result)
        head = self._unsettled(id)
        key = head.artifact.metadata["once"]
        actor = Actor(records.actor().agent, head.artifact.user_id)
        record = ActionRecord(records, actor, self._reader.fields(head), dict(head.artifact.metadata))
        record.metadata[settling.SETTLED_BY] = actor.agent
        if happened:
            entries = record.final_entries("succeeded", result, offload_over=limits.OFFLOAD_CHARS, replay_key=key)
        else:
            entries = record.final_entries("failed", result, offload_over=limits.OFFLOAD_CHARS)

        # The action's record comes last, and must still be the one that was judged unknown.
        entries[-1] = entries[-1]._replace(if_version=head.artifact.version)
        settle = once.mark_done if happened else once.release
        try:
            records.commit(actor, [settle(key, id_of(head.artifact)), *entries], durable=True)
        except Conflict:
            raise Conflict(f"{id} was settled meanwhile.", "look at it again.") from None
        return self._reader.load(self._reader.head(id))

    def _unsettled(self, action_id: str) -> Version:
        """The record of an action that may be resolved: one whose outcome is unknown, or an unattended one."""
        try:
            head = self._reader.head(action_id, fresh=True)
        except NotFound:
            head = self._write_placeholder(action_id)
        status = self._reader.status(head.artifact)
        is_unattended = status == "running" and "until" in head.artifact.metadata
        if status != "unknown" and not is_unattended:
            raise Conflict(
                f"The outcome of {action_id} is not unknown: its status is {status}.", "there is nothing to settle."
            )
        return head

    def _write_placeholder(self, action_id: str) -> Version:
        """An action may be erased while its outcome is unknown, and its key must not stay blocked for ever."""
        records = self._records
        actor = records.actor()
        was_erased = records.access.was_removed(action_path(action_id))
        key = once.unfinished_key_of(records, action_id) if was_erased else None
        if key is None:
            raise no_such_record(action_id)
        record = ActionRecord.new(records, actor, "(erased)", "", {})
        record.fields["id"] = action_id
        record.metadata["once"] = key
        records.commit(actor, record.entries("unknown"))
        return self._reader.head(action_id)
