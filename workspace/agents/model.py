"""The values that callers get of actions, memories and tasks."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Action:
    """One recorded call of a tool, as `ws.actions` returns it.

    Attributes:
        id: Begins with `act_`. `ws.actions.resolve` and `ws.memory.forget` take it.
        tool: The tool's name.
        arguments: By name, as JSON data with secrets masked. One of over 2,000 characters stands as its URI.
        summary: The first 1,000 characters of a small result or of the error, or a preview of the `output`.
        output: The reference of the stored result, if it was large or was a reference.
        status: `running`, `succeeded`, `failed`, or `unknown` if a once-only call may or may not have taken effect.
        agent: Who made the call.
        user_id: The user for whom it was made, if any.
        started: When the call began, in UTC.
        duration: How many seconds it took, if that is known.
        description: What the tool does. For `ws.tool`, the first paragraph of the function's docstring.
        cached: Whether the result of an earlier call was given, and the tool did not run.
    """

    id: str
    tool: str
    arguments: dict[str, Any] = field(hash=False)
    summary: str
    output: str | None
    status: str
    agent: str
    user_id: str | None
    started: datetime
    duration: float | None
    description: str
    cached: bool


@dataclass(frozen=True)
class Memory:
    """A remembered text, or an action put into words, as `ws.memory` returns it.

    Attributes:
        id: Begins with `mem_`, or with `act_` for an action. `ws.memory.update` and `ws.memory.forget` take it.
        text: What is remembered, with secrets masked.
        user_id: The user whose memory it is, if any.
        kind: The kind that it was stored with, in lower case. A finished task is a `procedure`, an action an `action`.
        metadata: What was stored with it. For an action, its `tool`, `status`, `agent` and `output`.
        created: When this text was written, or when the action began, in UTC.
        pinned: Whether briefings include it.
    """

    id: str
    text: str
    user_id: str | None
    kind: str
    metadata: dict[str, Any] = field(hash=False)
    created: datetime
    pinned: bool


@dataclass(frozen=True)
class Progress:
    """Where a task stands, as `ws.tasks` returns it.

    Attributes:
        name: The name that was given to `ws.task`.
        status: `running` while a runner has it, `open` if it is unfinished and has none, or `done`.
        state: What was last saved, with secrets masked and references as URIs. The task itself has the exact state.
        steps: The names of the finished steps, in order.
        summary: What was given to `finish`.
        agent: Who last saved a step or the state, or began or finished the task.
        user_id: The user whose task it is, if any.
        updated: When `agent` did that, in UTC.
        error: The exception that ended its last run, masked. It is empty once a run has saved or ended well.
    """

    name: str
    status: str
    state: Any = field(hash=False)
    steps: tuple[str, ...]
    summary: str
    agent: str
    user_id: str | None
    updated: datetime
    error: str = ""
