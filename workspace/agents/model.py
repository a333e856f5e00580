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
        masked: Whether `ws.actions.record`, which returned it, masked anything. False from any other call.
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
    masked: bool = field(default=False, compare=False)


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
        time: When it was said, if that was given, and else when it was written or the action was recorded.
        thread: The conversation that it belongs to, if any.
        expires: When it stops being found, if ever.
        replaces: The ids of the memories whose place it took.
        source: For a fact from `remember`, the reference of the messages that it came from. `ws.get` reads them.
        status: `current` or, in a history, `replaced` or `expired`.
        score: From a search, how well it matches. Higher is better, and it means nothing beyond that search.
        masked: Whether the call that wrote and returned it masked anything. False from any other call.
    """

    id: str
    text: str
    user_id: str | None
    kind: str
    metadata: dict[str, Any] = field(hash=False)
    created: datetime
    pinned: bool
    time: datetime = field(default=None)  # type: ignore[assignment]
    thread: str | None = None
    expires: datetime | None = None
    replaces: tuple[str, ...] = ()
    source: str | None = None
    status: str = field(default="current", compare=False)
    score: float | None = field(default=None, compare=False)
    masked: bool = field(default=False, compare=False)

    def __post_init__(self) -> None:
        if self.time is None:
            object.__setattr__(self, "time", self.created)


class MemoryList(list[Memory]):
    """A list of `Memory`.

    Attributes:
        note: Names the records that were left out because they cannot be read, or says why a filter may have found
            nothing. Mostly empty.
    """

    note: str = ""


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
