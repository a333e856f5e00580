"""Finding an action in any scope, and taking back how its unknown outcome was settled."""

from __future__ import annotations

from workspace.agents import once, replay
from workspace.agents.action_reader import ActionReader
from workspace.agents.action_records import ActionRecord
from workspace.agents.records import Records, action_path
from workspace.errors import Conflict
from workspace.store.commits import Change, Delete, EntryChanged, EntryIs
from workspace.store.content.model import Version
from workspace.store.model import Actor
from workspace.store.selections import RecordFilter

SETTLED_BY = "settled_by"
"""The key of an action's metadata that names who settled its outcome."""


def scope_of(records: Records, action_id: object) -> str:
    """The folder of the scope within this one that has the action. It is empty if this one has it, or none has."""
    path = action_path(action_id)
    if records.head(path, fresh=True):
        return ""
    for folder in records.access.record_scopes():
        if folder and records.head(f"{folder}/{path}", fresh=False):
            return folder
    return ""


def reopen(records: Records, action_id: str, if_version: int) -> None:
    """Make a settled outcome unknown again, so that it can be settled anew.

    An unfinished task forgets the step that got the old result, and so runs that step again.

    Raises:
        Conflict: The action was not settled, has changed since `if_version`, or its call has been made again.
    """
    head = ActionReader(records).head(action_id, fresh=True)
    metadata = dict(head.artifact.metadata)
    if metadata.pop(SETTLED_BY, None) is None or head.artifact.version != if_version:
        raise Conflict(f"{action_id} is no longer as it was shown.", "look at it again.")
    key = metadata["once"]
    if metadata["status"] == "succeeded":
        done = once.mark_done(key, action_id)
        as_settled = EntryIs(done.space, done.key, done.value)
    else:
        as_settled = once.is_free(key)

    actor = Actor(records.actor().agent, head.artifact.user_id)
    (entry,) = ActionRecord(records, actor, records.json(head), metadata).entries("unknown")
    changes = [once.claim(key, action_id), entry._replace(if_version=if_version), *_saved_step(records, head)]
    try:
        records.commit(actor, changes, [as_settled], durable=True)
    except EntryChanged as error:
        later = error.value["action"] if error.value else "another action"
        message = f"The call has been made again since {action_id} was settled, as {later}."
        raise Conflict(message, "that call's outcome now counts.") from None


def task_of(records: Records, action: Version) -> Version | None:
    """The record of the task in one of whose steps the call was made."""
    key = action.artifact.metadata.get("task")
    if key is None:
        return None
    return next(records.newest(RecordFilter("tasks", {"key": key}, None, any_owner=True), fresh=False), None)


def _saved_step(records: Records, action: Version) -> list[Change]:
    """What removes the saved result of the action's step."""
    task = task_of(records, action)
    if task is None or task.artifact.metadata["status"] == "done":
        return []
    step_key = action.artifact.metadata["step"]
    folder = task.artifact.path.rpartition("/")[0]
    files = (replay.path_of(step_key), f"{folder}/steps/{step_key[-12:]}.json")
    return [Delete(path) for path in files if records.head(path, fresh=False)]
