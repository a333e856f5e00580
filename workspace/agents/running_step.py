"""The step that a task has begun, so that people can see where it hangs or stopped, and which calls were its."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import datetime
from typing import NamedTuple

from workspace.agents import replay
from workspace.agents.records import Records, as_json
from workspace.store import media
from workspace.store.commits import Details
from workspace.store.model import Actor

_step_key: ContextVar[str | None] = ContextVar("step_key", default=None)


class BegunStep(NamedTuple):
    """A step that was begun and has saved no result."""

    name: str
    call: str
    agent: str
    began: datetime


def note_begun(records: Records, actor: Actor, folder: str, key: str, name: str, call: str) -> None:
    """Record in a task's folder that a step begins. Nothing rests on the note, so it does not wait for the disk."""
    data = as_json({"name": records.redactor().text(name), "call": call})
    entry = records.entry(_path(folder), data, Details(media.JSON, "", (), {"step": key}))
    records.commit(actor, [entry], durable=False)


def unfinished(records: Records, folder: str) -> BegunStep | None:
    """The step that the task in this folder began last, unless that has finished."""
    note = records.head(_path(folder), fresh=False)
    if note is None or records.head(replay.path_of(note.artifact.metadata["step"]), fresh=False):
        return None
    fields = records.json(note)
    return BegunStep(fields["name"], fields["call"], note.artifact.agent, note.artifact.created)


@contextlib.contextmanager
def within(key: str) -> Iterator[None]:
    """The calls that are recorded in this block belong to the step with this key."""
    before = _step_key.set(key)
    try:
        yield
    finally:
        _step_key.reset(before)


def marks() -> dict[str, str]:
    """The metadata that ties an action to the step which is running, and to its task."""
    key = _step_key.get()
    if key is None:
        return {}
    return {"task": key.partition("/")[0], "step": key}


def _path(folder: str) -> str:
    return f"{folder}/begun.json"
