"""The work group: tasks that outlive a conversation, and effects that must not be repeated."""

from __future__ import annotations

import json

from workspace.mcp_adapter.tools.definitions import Tool

from workspace import InvalidInput, NotFound, OutcomeUnknown, Workspace
from workspace.agents import tasks
from workspace.agents.calls import Call, Terms
from workspace.api import records_of
from workspace.views.excerpt import clipped, listed

_STATE_CHARS = 14_000
_TOOL = ("string", "What causes the effect, such as send_email.")
_KEY = ("string", "What makes this effect unique, such as its recipient and subject. Spell it alike each time.")


def save(ws: Workspace, name: str, state: object = None, done: bool = False) -> str:
    if len(_as_text(state)) > _STATE_CHARS:
        raise InvalidInput(f"A state has at most {_STATE_CHARS:,} characters.", "write it to a file, and name that.")
    with ws.task(name, timeout=5) as task:
        if state is not None:
            task.save(state)
        if done:
            task.finish()
    return f"Finished {task.name}." if done else f"Saved {task.name}."


def resume(ws: Workspace, name: str | None = None) -> str:
    records = records_of(ws)
    briefing = ws.memory.briefing()
    if name is None:
        return briefing
    record = tasks.find(records, name, records.actor().user_id)
    if record is None:
        return f"There is no task {clipped(name, 256)} yet; task_save starts it.\n\n{briefing}"
    progress = tasks.progress(records, record)
    state = _as_text(tasks.exact_state(records, record))
    if len(state) > _STATE_CHARS:
        state = f"{state[:_STATE_CHARS]} [cut]"
    steps = f"\nFinished steps: {listed(progress.steps, 1500)}" if progress.steps else ""
    return f"Task {name} is {progress.status}.{steps}\nState: {state}\n\n{briefing}"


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
            "Save where a long task stands after each step, so that you or another agent can go on after a restart.",
            save,
            {
                "name": ("string", "The task's name."),
                "state": ("text", "What is done, what is next, and the references needed. Replaces the last."),
                "done": ("boolean", "The task is finished; say in state how it was done."),
            },
            ("name",),
            {**writes, "idempotentHint": True},
            on_records=True,
        ),
        Tool(
            "task_resume",
            "Call first in a new conversation. Gives a task's saved state, pinned memories, open tasks, effects of "
            "unknown outcome and the latest actions.",
            resume,
            {"name": ("string", "Leave out to see what is open.")},
            on_records=True,
        ),
        Tool(
            "action_begin",
            "Call before an effect that must not happen twice, such as a message or a payment. Answers proceed, done "
            "or unknown. Act only on proceed.",
            begin,
            {"tool": _TOOL, "key": _KEY, "description": ("string", "What it does.")},
            ("tool", "key"),
            writes,
            on_records=True,
        ),
        Tool(
            "action_finish",
            "Record how an effect from action_begin ended. If you cannot tell, do not call this.",
            finish,
            {
                "tool": ("string", "As in action_begin."),
                "key": ("string", "As in action_begin."),
                "happened": ("boolean", "Default true. False only if it certainly did not."),
                "result": ("string", "What a repeat should be told, such as an id or a URL."),
            },
            ("tool", "key"),
            writes,
            on_records=True,
        ),
    ]
