"""One call of a tool, from the question whether it must run at all to the record of how it went."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from workspace.agents import keys, once, outputs, replay
from workspace.agents.action_records import ActionRecord
from workspace.agents.records import Records
from workspace.errors import NotFound, OutcomeUnknown, WorkspaceError, reworded, warn
from workspace.operations.locking import Block
from workspace.store import checks, limits
from workspace.store.commits import Change, EntryChanged, SetEntry
from workspace.store.content.model import Version
from workspace.store.model import Lease

UNATTENDED_SECONDS = 900
"""How long a once-only call that holds no lock counts as running."""


class Terms(NamedTuple):
    """How the calls of one tool are recorded and repeated."""

    tool: str
    description: str = ""
    offload_over: int | None = limits.OFFLOAD_CHARS
    cache: float | None = None
    once: bool = False
    show: Callable[[Any], object] | None = None
    """Picks the part of a result that the action should show."""


class Recalled(NamedTuple):
    """An earlier call's result. It is wrapped because the result itself may be `None`."""

    result: Any


class Call:
    """Owns one call's key and its record, and decides whether the tool runs.

    A caller uses the steps in order: `recalled`; if that has nothing, `lock`, `recalled` again and `begin`; the tool;
    and `succeeded` or `failed`. They are separate so that an async caller can wait for the lock in its event loop.

    Attributes:
        is_guarded: Whether the call is cached or once-only. Any other needs neither `recalled` nor `lock`.
    """

    def __init__(
        self, records: Records, terms: Terms, arguments: dict[str, Any], key: object = None, parents: Iterable[str] = ()
    ) -> None:
        checks.name(terms.tool, "tool's name")
        self._records = records
        self._terms = terms
        self._actor = records.actor()
        self.is_guarded = terms.once or terms.cache is not None
        self._guard = "once" if terms.once else "cache"
        self._key = ""
        if self.is_guarded:
            self._key = keys.digest(self._guard, records.access.scope.folder, terms.tool, self._actor.user_id, key)
        self._arguments = arguments
        self._record: ActionRecord | None = None
        self._began = time.monotonic()
        self._inputs = tuple(dict.fromkeys(parents))[: limits.PARENTS]

    @property
    def note(self) -> ActionRecord:
        """The call's record."""
        return self.capture_arguments()

    def capture_arguments(self) -> ActionRecord:
        """Begin the record with the arguments as they are now, unless it is begun already."""
        if self._record is None:
            terms = self._terms
            self._record = ActionRecord.new(self._records, self._actor, terms.tool, terms.description, self._arguments)
        return self._record

    def lock(self) -> Block:
        """The lock that lets one call with this key run at a time."""
        return self._records.lock(f"{self._guard}/{self._key}", math.inf)

    def recalled(self, *, alone: bool) -> Recalled | None:
        """An earlier call's result, if it answers this call, which is then recorded as a cache hit.

        `alone` says that this call holds the lock, so that an earlier one that is unfinished has died.
        """
        # Taking the lock was a commit, so its holder has seen every earlier one.
        claim = once.claim_on(self._records, self._key, fresh=not alone)
        copy = self._records.head(replay.path_of(self._key), fresh=False)
        if not self._terms.once:
            earlier = self._cached_result(copy)
        elif claim and claim.done:
            earlier = self._once_result(copy)
        elif claim and alone:
            raise self._outcome_unknown(claim.action_id)
        else:
            return None
        if earlier is not None:
            self.note.metadata["cached"] = True
            self._record_end("succeeded", earlier.result)
        return earlier

    def begun(self) -> str | None:
        """The id of the action that has claimed this once-only key."""
        claim = once.claim_on(self._records, self._key, fresh=True)
        return claim.action_id if claim else None

    def begin(self, lease: Lease | None = None) -> None:
        """Commit the intent of a once-only call. With no lease it is unattended: some model will say how it ended."""
        if self._terms.once:
            record = self.note
            record.metadata["once"] = self._key
            if lease:
                record.metadata["fence"] = lease.fence
            else:
                record.metadata["until"] = self._records.now() + UNATTENDED_SECONDS
            changes: list[Change] = [once.claim(self._key, record.id), *record.entries("running")]
            try:
                self._records.commit(self._actor, changes, [once.is_free(self._key)], durable=True)
            except EntryChanged as error:
                raise self._outcome_unknown(error.value["action"]) from None
        self._began = time.monotonic()

    def succeeded(self, result: Any) -> Any:
        """Record the result, and return what the caller gets, which is a reference if the result is large."""
        terms = self._terms
        replay_key = self._key or None
        inexact = replay.inexact_type(result) if self.is_guarded else None
        if inexact and terms.cache is not None:
            warn(f"The result of {terms.tool} is not cached, since a {inexact} would not come back the same.")
            replay_key = None
        elif inexact:
            warn(f"A repeat of {terms.tool} will get JSON data or text in place of the {inexact} in its result.")
        settle = (lambda action_id: once.mark_done(self._key, action_id)) if terms.once else None
        return self._record_end("succeeded", result, terms.offload_over, replay_key, settle)

    def failed(self, result: object, *, may_have_happened: bool) -> None:
        """Record a failure. A once-only key stays claimed if the effect may have happened, and is freed if not."""
        if not self._terms.once:
            self._record_end("failed", result)
        elif may_have_happened:
            self._record_end("unknown", result)
        else:
            self._record_end("failed", result, settle=lambda action_id: once.release(self._key, action_id))

    def _cached_result(self, copy: Version | None) -> Recalled | None:
        if copy is None:
            return None
        # A commit's time is in whole milliseconds, so a new copy can seem to be from just after now.
        age = self._records.now() - copy.artifact.created.timestamp() + 1e-3
        if not 0 <= age < (self._terms.cache or 0):
            return None
        try:
            return Recalled(replay.restore(self._records, copy))
        except NotFound:
            return None

    def _once_result(self, copy: Version | None) -> Recalled:
        reason = "Its result was erased or pruned."
        if copy is not None:
            try:
                return Recalled(replay.restore(self._records, copy))
            except NotFound as error:
                reason = error.message
        raise NotFound(
            f"{self._terms.tool} has been done with this key, and is not repeated. {reason}", "go on without it."
        )

    def _record_end(
        self,
        status: str,
        result: Any,
        offload_over: int | None = None,
        replay_key: str | None = None,
        settle: Callable[[str], SetEntry] | None = None,
    ) -> Any:
        """Commit the action, with the change to its key that `settle` makes of its id. Returns what the caller gets.

        The tool has run by now. So a failure to record is only a warning, unless the caller needs a reference.
        """
        duration = time.monotonic() - self._began
        started = self._records.time_before(duration)
        is_large = offload_over is not None and outputs.is_large(result, offload_over)
        try:
            self.note.set_timing(started, duration)
            entries = self.note.final_entries(
                status,
                result,
                offload_over=offload_over if is_large else None,
                replay_key=replay_key,
                inputs=self._inputs,
                show=None if isinstance(result, str) else self._terms.show,
            )
            changes: Sequence[Change] = [settle(self.note.id), *entries] if settle else entries
            stored = self._records.commit(self._actor, changes, durable=self._durability(is_large))
            if is_large:
                return outputs.reference(self._records, stored[0].ref, result)
        except WorkspaceError as error:
            tool = self._terms.tool
            if is_large:
                failure = reworded(error, f"{tool} ran, but its output could not be stored. {error.message}")
                failure.value = result  # type: ignore[attr-defined]
                raise failure from error
            warn(f"A call of {tool} could not be recorded. {error.message}")
        return result

    def _durability(self, has_output: bool) -> bool | None:
        """Whether the commit waits for the disk. `None` leaves that to the handle's setting."""
        if self._terms.once:
            return True
        if has_output:
            return None
        return False  # nobody is told that a plain record is safe

    def _outcome_unknown(self, action_id: str) -> OutcomeUnknown:
        error = OutcomeUnknown(
            f"An earlier call of {self._terms.tool} with this key, {action_id}, may or may not have taken effect.",
            f"find out, then run `workspace actions --resolve {action_id}` with --happened or --not-happened.",
        )
        error.action = action_id
        return error
