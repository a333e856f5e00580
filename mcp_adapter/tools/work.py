"""The work group: tasks that outlive a conversation, and effects that must not be repeated."""

from __future__ import annotations

import json
from typing import NamedTuple

from workspace.mcp_adapter.tools.definitions import REPLY_CHARS, USER, Reply, Tool, acting_for, failure

from workspace import Conflict, InvalidInput, NotFound, OutcomeUnknown, Workspace
from workspace.agents import briefing, handover, tasks
from workspace.agents.calls import Call, Terms
from workspace.agents.records import Records
from workspace.api import records_of
from workspace.store.content.model import Version
from workspace.views.excerpt import clipped, listed

_STATE_CHARS = 14_000
_OWN_STATE_CHARS = 500
_BRIEFING_CHARS = 4000
_TOOL = ("string", "Such as send_email.")
_KEY = ("string", "What makes it unique, spelt alike each time.")


class _SavedState(NamedTuple):
    version: int = 0
    agent: str = ""
    text: str = "null"


def save(
    ws: Workspace,
    name: str,
    state: object = None,
    done: bool = False,
    if_version: int | None = None,
    user_id: str | None = None,
) -> Reply | str:
    if len(_as_text(state)) > _STATE_CHARS:
        raise InvalidInput(f"A state has at most {_STATE_CHARS:,} characters.", "write it to a file, and name that.")
    records = records_of(ws)
    with acting_for(ws, user_id):
        # Entering a task creates it, or says that its last run went well. A refused save must do neither.
        if refusal := _refusal(records, name, if_version):
            return refusal
        with ws.task(name, timeout=5) as task:
            if refusal := _refusal(records, name, if_version):
                return refusal
            before = _saved_state(records, name)
            if state is not None:
                task.save(state)
            if done:
                task.finish()
            after = _saved_state(records, name)
    text = f"{'Finished' if done else 'Saved'} {task.name}. Its state is at version {after.version}."
    if if_version is None and before.version not in (0, after.version) and before.text != after.text:
        shown = clipped(before.text, _OWN_STATE_CHARS) if before.agent == ws.agent else before.text
        text += (
            f" Pass that as if_version next time.\nThis replaced version {before.version}, by {before.agent}:\n{shown}"
        )
    return text


def _refusal(records: Records, name: str, if_version: int | None) -> Reply | None:
    if if_version is None:
        return None
    saved = _saved_state(records, name)
    if saved.version == if_version:
        return None
    author = f", by {saved.agent}," if saved.version else ""
    conflict = Conflict(
        f"The state of {clipped(name, 256)} is at version {saved.version}{author} and not at {if_version}."
    )
    advice = f"nothing was saved. Take in what is there, then call again with if_version={saved.version}."
    return failure(conflict, f"{advice} It is:\n{saved.text}" if saved.version else advice)


def _saved_state(records: Records, name: str) -> _SavedState:
    record = tasks.find(records, name, records.actor().user_id)
    return _state_of(records, record) if record else _SavedState()


def _state_of(records: Records, record: Version) -> _SavedState:
    copy = tasks.state_copy(records, record)
    if copy is None:
        return _SavedState()
    text = _as_text(tasks.exact_state(records, record))
    if len(text) > _STATE_CHARS:
        text = f"{text[:_STATE_CHARS]} [cut]"
    return _SavedState(copy.artifact.version, copy.artifact.agent, text)


def resume(ws: Workspace, name: str | None = None, user_id: str | None = None, shared: bool = False) -> str:
    records = records_of(ws)
    with acting_for(ws, user_id):
        user = records.actor().user_id
        record = None if name is None else tasks.find(records, name, user)
        if name and record:
            parts = [_task_in_words(records, record), *handover.of_task(records, record, name)]
        else:
            absent = "" if name is None else f"There is no task {clipped(name, 256)} yet; task_save starts it."
            parts = [absent, *handover.of_workspace(records)]
        text = "\n".join(filter(None, parts))
        room = max(100, min(_BRIEFING_CHARS, REPLY_CHARS - len(text) - 2))
        remembered = briefing.compose(records, user, room, shared=shared, known_task=name)
    return f"{text}\n\n{remembered}".strip()


def _task_in_words(records: Records, record: Version) -> str:
    progress = tasks.progress(records, record)
    saved = _state_of(records, record)
    lines = [f"Task {progress.name} is {progress.status}. Its state is at version {saved.version}."]
    if progress.error:
        lines.append(f"Its last run failed: {progress.error}")
    if progress.summary and progress.status == "done":
        lines.append(f"Summary: {clipped(progress.summary, 600)}")
    if progress.steps:
        lines.append(f"Finished steps: {listed(progress.steps, 1000)}")
    return "\n".join([*lines, f"State: {saved.text}", ""])


def begin(ws: Workspace, tool: str, key: str, description: str = "") -> str:
    call = Call(records_of(ws), Terms(tool, description, once=True), {"key": key}, key)
    try:
        if earlier := call.recalled(alone=False):
            return f"done: do not repeat it. Its result was: {clipped(_as_text(earlier.result), 4000)}"
        call.begin()
    except NotFound:
        return "done: do not repeat it. Its result is no longer kept."
    except OutcomeUnknown as unknown:
        if unknown.action is None:
            raise
        return (
            f"unknown: it was begun as {unknown.action} and not finished, so it may have happened or be under way. "
            "Check without repeating it, then call action_finish."
        )
    return f"proceed: do it now, then call action_finish. It is {call.note.id}"


def finish(ws: Workspace, tool: str, key: str, happened: bool = True, result: str = "") -> str:
    action = Call(records_of(ws), Terms(tool, once=True), {}, key).begun()
    if action is None:
        raise NotFound(
            f"No {clipped(tool, 80)} was begun with that key.", "pass the same tool and key as to action_begin."
        )
    ws.actions.resolve(action, happened=happened, result=result)
    return "Recorded as done." if happened else "Recorded as not done, so it may be tried again."


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def tools() -> list[Tool]:
    writes = {"readOnlyHint": False, "destructiveHint": False}
    return [
        Tool(
            "task_save",
            "Save where a long task stands after each step, so that any agent can go on.",
            save,
            {
                "name": ("string", ""),
                "state": ("text", "What is done and what is next. Replaces the last."),
                "done": ("boolean", ""),
                "if_version": ("integer", "Of the state you saw."),
                "user_id": USER,
            },
            ("name",),
            {**writes, "idempotentHint": True},
            on_records=True,
        ),
        Tool(
            "task_resume",
            "Call first in a new conversation: a task's state, what happened, locks, jobs and pinned memories.",
            resume,
            {
                "name": ("string", "Leave out to see all."),
                "user_id": USER,
                "shared": ("boolean", "Add what is pinned for no user."),
            },
            on_records=True,
        ),
        Tool(
            "action_begin",
            "Call before an effect that must not happen twice, such as a payment. Act only if it answers proceed.",
            begin,
            {"tool": _TOOL, "key": _KEY, "description": ("string", "")},
            ("tool", "key"),
            writes,
            on_records=True,
        ),
        Tool(
            "action_finish",
            "Record how the effect with this tool and key ended. If you cannot tell, do not call this.",
            finish,
            {
                "tool": ("string", ""),
                "key": ("string", ""),
                "happened": ("boolean", "False only if it certainly did not."),
                "result": ("string", "For repeats, such as an id."),
            },
            ("tool", "key"),
            writes,
            on_records=True,
        ),
    ]
