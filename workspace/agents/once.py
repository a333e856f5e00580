"""The state of each once-only key: which action has claimed it, and whether that action is done.

It is kept in the log and not in a record, so that it outlives clean-up and erasure. A free key has no state.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from workspace.agents.records import Records
from workspace.store.commits import EntryIs, SetEntry

_SPACE = "once"


class Claim(NamedTuple):
    action_id: str
    done: bool


def claim_on(records: Records, key: str, *, fresh: bool) -> Claim | None:
    return as_claim(records.access.entry(_SPACE, key, fresh=fresh))


def as_claim(state: Any) -> Claim | None:
    return Claim(state["action"], done=bool(state.get("done"))) if state else None


def unfinished_key_of(records: Records, action_id: str) -> str | None:
    """The key that this action has claimed and is not done with."""
    for key, state in records.access.entries(_SPACE).items():
        if state == {"action": action_id}:
            return key
    return None


def is_free(key: str) -> EntryIs:
    return EntryIs(_SPACE, key, None)


def claim(key: str, action_id: str) -> SetEntry:
    return SetEntry(_SPACE, key, {"action": action_id})


def mark_done(key: str, action_id: str) -> SetEntry:
    return SetEntry(_SPACE, key, {"action": action_id, "done": True})


def release(key: str, action_id: str) -> SetEntry:
    """Only if that action still has it. While a call was stalled, it may have been resolved, and another begun."""
    return SetEntry(_SPACE, key, None, only_if={"action": action_id})
