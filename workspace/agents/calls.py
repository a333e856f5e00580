"""One call of a tool, from the question whether it must run at all to the record of how it went.

A caller uses the steps in order: `recalled`; if that has nothing, `lock`, `recalled` again and `begin`; the tool; and
`succeeded` or `failed`. They are separate so that an async caller can wait for the lock in its event loop.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from workspace.agents import keys, outputs, replay
from workspace.agents.action_records import ActionRecord, concluded
from workspace.agents.records import Records, moment
from workspace.errors import NotFound, OutcomeUnknown, WorkspaceError, warn
from workspace.operations.locking import Block
from workspace.store import checks, limits
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.model import Lease

UNATTENDED_SECONDS = 900


class Terms(NamedTuple):
    tool: str
    description: str = ""
    offload_over: int | None = limits.OFFLOAD_CHARS
    cache: float | None = None
    once: bool = False
    show: Callable[[Any], object] | None = None
    """Picks the part of a result that the action should show."""


class Recalled(NamedTuple):
    result: Any


class Call:
    def __init__(
        self, records: Records, terms: Terms, arguments: dict[str, Any], key: object = None, parents: Iterable[str] = ()
    ) -> None:
        checks.name(terms.tool, "tool's name")
        self._records, self._terms, self._actor = records, terms, records.actor()
        self.is_guarded = terms.once or terms.cache is not None
        kind, scope = "once" if terms.once else "cache", records.store.room.scope
        self._key = keys.digest(kind, scope, terms.tool, self._actor.user_id, key) if self.is_guarded else ""
        self._arguments = arguments
        self._noted: ActionRecord | None = None
        self._began = time.monotonic()
        self._parents = tuple(dict.fromkeys(parents))[: limits.PARENTS]

    @property
    def note(self) -> ActionRecord:
        if self._noted is None:
            self._noted = ActionRecord.new(self._records, self._actor, *self._terms[:2], self._arguments)
        return self._noted

    def lock(self) -> Block:
        return self._records.block(f"{'once' if self._terms.once else 'cache'}/{self._key}", math.inf)

    def recalled(self, *, alone: bool) -> Recalled | None:
        """An earlier call's result. `alone` says that no other is running, so that an unfinished one has died."""

        def earlier(catalog: Catalog) -> tuple[Any, Version | None]:
            return catalog.entries.get("once", self._key), catalog.head(replay.path_of(self._key))

        store, terms = self._records.store, self._terms
        state, copy = (store.read_cached if alone else store.read)(earlier)
        if terms.once and not (state and state.get("done")):
            if state and alone:
                raise self._unknown(state["action"])
            return None
        if not terms.once and not (
            copy and 0 <= store.clock() - copy.artifact.created.timestamp() + 1e-3 < (terms.cache or 0)
        ):
            return None
        try:
            if copy is None:
                raise NotFound("Its result was erased or pruned.")
            result = replay.restored(self._records, copy)
        except NotFound as error:
            if not terms.once:
                return None
            raise NotFound(
                f"{terms.tool} has been done with this key, and is not repeated. {error.message}", "go on without it."
            ) from None
        self.note.about["cached"] = True
        self._conclude("succeeded", result, None, "")
        return Recalled(result)

    def begun(self) -> str | None:
        """The id of the action that has this once-only key."""
        state = self._records.store.read(lambda catalog: catalog.entries.get("once", self._key))
        return state and str(state["action"])

    def begin(self, lease: Lease | None = None) -> None:
        """Commit the intent of a once-only call. With no lease it is unattended: some model will say how it ended."""
        if self._terms.once:
            note, store = self.note, self._records.store

            def claim(draft: Draft) -> None:
                if state := draft.catalog.entries.get("once", self._key):
                    raise self._unknown(state["action"])
                draft.enter("once", self._key, {"action": note.id})

            watch = {"fence": lease.fence} if lease else {"until": store.clock() + UNATTENDED_SECONDS}
            note.about.update(once=self._key, **watch)
            self._records.commit(self._actor, note.entries("running"), claim, durable=True)
        self._began = time.monotonic()

    def succeeded(self, result: Any) -> Any:
        """Returns what the caller gets, which is a reference if the result is large."""
        terms, keep = self._terms, True
        if terms.cache is not None and (odd := replay.inexact(result)):
            warn(f"The result of {terms.tool} is not cached, since a {odd} would not come back the same.")
            keep = False
        elif terms.once and (odd := replay.inexact(result)):
            warn(f"A repeat of {terms.tool} will get JSON data or text in place of the {odd} in its result.")
        return self._conclude("succeeded", result, terms.offload_over, self._key * keep, done=True)

    def failed(self, result: object, *, may_have_happened: bool) -> None:
        is_unknown = self._terms.once and may_have_happened
        self._conclude("unknown" if is_unknown else "failed", result, None, "", done=None if is_unknown else False)

    def _conclude(
        self, status: str, result: Any, offload_over: int | None, keep_as: str, done: bool | None = None
    ) -> Any:
        records, terms, is_large = self._records, self._terms, False

        def settle(draft: Draft) -> None:
            # While this call was stalled, someone may have said that it had not happened, and another may have begun.
            state = draft.catalog.entries.get("once", self._key)
            if done or (state and state == {"action": self.note.id}):
                draft.enter("once", self._key, {"action": self.note.id, "done": True} if done else None)

        try:
            took = time.monotonic() - self._began
            self.note.fields.update(started=moment(records.store.clock() - took).isoformat(), duration=round(took, 3))
            is_large = offload_over is not None and outputs.is_large(result, offload_over)
            show = None if isinstance(result, str) else terms.show
            entries = concluded(
                self.note, status, result, offload_over if is_large else None, keep_as, self._parents, show
            )
            settles = terms.once and done is not None
            # Nobody is told that a plain record is safe, so it need not wait for the disk.
            durable = True if terms.once else None if is_large else False
            stored = records.commit(self._actor, entries, settle if settles else None, durable=durable)
            return outputs.reference(records.reader, stored[0].ref, result) if is_large else result
        except WorkspaceError as error:
            if is_large or (offload_over is not None and outputs.is_large(result, offload_over)):
                failure = type(error)(
                    f"{terms.tool} ran, but its output could not be stored. {error.message}", error.hint
                )
                failure.value = result  # type: ignore[attr-defined]
                raise failure from error
            warn(f"A call of {terms.tool} could not be recorded. {error.message}")
            return result

    def _unknown(self, action: str) -> OutcomeUnknown:
        error = OutcomeUnknown(
            f"An earlier call of {self._terms.tool} with this key, {action}, may or may not have taken effect.",
            f"find out, then run `workspace actions --resolve {action}` with --happened or --not-happened.",
        )
        error.action = action
        return error
