"""The state of each once-only key: which action has claimed it, and whether that action is done.

It is kept in the log and not in a record, so that it outlives clean-up and erasure. A free key has no state.
"""

from __future__ import annotations

from typing import NamedTuple

from workspace.store.catalog.catalog import Catalog
from workspace.store.draft import Draft

_TABLE = "once"


class Claim(NamedTuple):
    action_id: str
    done: bool


def claim_on(catalog: Catalog, key: str) -> Claim | None:
    state = catalog.entries.get(_TABLE, key)
    if not state:
        return None
    return Claim(state["action"], done=bool(state.get("done")))


def unfinished_key_of(catalog: Catalog, action_id: str) -> str | None:
    """The key that this action has claimed and is not done with."""
    for key, state in catalog.entries.of(_TABLE).items():
        if state == {"action": action_id}:
            return key
    return None


def claim(draft: Draft, key: str, action_id: str) -> None:
    draft.enter(_TABLE, key, {"action": action_id})


def mark_done(draft: Draft, key: str, action_id: str) -> None:
    draft.enter(_TABLE, key, {"action": action_id, "done": True})


def release(draft: Draft, key: str) -> None:
    draft.enter(_TABLE, key, None)
