"""The values that callers get of actions, memories and tasks."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True)
class Action:
    """One call of a tool. `output` is the reference of a stored result, and `duration` is in seconds."""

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
    """Whether the result of an earlier call was given, and the tool did not run."""


@dataclass(frozen=True)
class Memory:
    id: str
    text: str
    user_id: str | None
    kind: str
    metadata: dict[str, Any] = field(hash=False)
    created: datetime
    pinned: bool


@dataclass(frozen=True)
class Progress:
    """Where a task stands. `status` is `running`, `open` or `done`, and `steps` are the finished ones in order."""

    name: str
    status: str
    state: Any = field(hash=False)
    steps: tuple[str, ...]
    summary: str
    agent: str
    user_id: str | None
    updated: datetime
