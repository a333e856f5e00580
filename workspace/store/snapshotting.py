"""The rules for making and dropping snapshots."""

from __future__ import annotations

from workspace.errors import Conflict, InvalidInput, NotFound
from workspace.store import paths
from workspace.store.catalog import snapshots
from workspace.store.catalog.scoped_history import ScopedHistory
from workspace.store.draft import Draft
from workspace.store.history_model import Snapshot
from workspace.store.model import from_milliseconds, time_in_words
from workspace.store.scope import Scope


def make(draft: Draft, scope: Scope, name: str) -> Snapshot:
    if draft.format < 2:
        raise InvalidInput(
            "Snapshots need format 2, since release 0.1 would prune what they keep.",
            "run `workspace upgrade`, after which that release cannot open this workspace.",
        )
    if other := snapshots.named(draft.whole, scope.folder, scope.user_id, name):
        raise Conflict(
            f"There is a snapshot {paths.shown(name)} already, by {other.agent} at {time_in_words(other.time)}.",
            "choose another name, or drop that one first.",
        )
    seq = draft.whole.last_seq()
    _set(draft, scope.folder, scope.user_id, name, {"seq": seq, "time": draft.now, "agent": draft.actor.agent})
    return Snapshot(name, seq, from_milliseconds(draft.now), draft.actor.agent, scope.user_id)


def drop(draft: Draft, scope: Scope, name: str) -> None:
    found = ScopedHistory(draft.whole, scope).own_snapshot(name)
    if found is None:
        whose = "" if scope.user_id is None else " of this user"
        raise NotFound(f"There is no snapshot {paths.shown(name)}{whose}.", "list the snapshots to see their names.")
    _set(draft, found.folder, found.user_id, found.name, None)


def _set(draft: Draft, folder: str, user_id: str | None, name: str, value: object) -> None:
    """With its folder and its user, the entry is erased when they are."""
    change = {"op": "set", "space": snapshots.SPACE, "key": snapshots.key(folder, user_id, name)}
    draft.add_global(change, value=value, path=folder, user_id=user_id)
