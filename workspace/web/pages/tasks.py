"""Tasks: how far each has come, what holds it up, and taking one from a runner that hangs."""

from __future__ import annotations

import time
from datetime import datetime
from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.agents import running_step, tasks
from workspace.agents.action_reader import ActionReader
from workspace.agents.model import Action, Progress
from workspace.agents.records import readable
from workspace.api import Workspace, access_of, records_of
from workspace.errors import Conflict, NotFound
from workspace.store.content.model import Version
from workspace.store.model import Lock
from workspace.store.selections import RecordFilter
from workspace.web import paging, questions, scopes
from workspace.web.pages import actions, locks
from workspace.web.parameters import number, text
from workspace.web.questions import Question
from workspace.web.rendering import go_to, page, url, when

_PAGE_SIZE = 30
_STEPS_A_PAGE = 200
_STALLED_SECONDS = 600


class _Task(NamedTuple):
    scope: str
    key: str
    progress: Progress
    step: running_step.BegunStep | None
    """The one that is running, or at which the last run stopped."""
    unknown: list[tuple[str, Action]]
    runner: Lock | None
    running_since: datetime | None

    @property
    def last_progress(self) -> datetime:
        moments = (self.progress.updated, self.running_since, self.step and self.step.began)
        return max(moment for moment in moments if moment)

    @property
    def is_stalled(self) -> bool:
        return self.runner is not None and time.time() - self.last_progress.timestamp() > _STALLED_SECONDS


def show(request: Request, ws: Workspace) -> Response:
    if text(request, "id"):
        task = _requested(ws, text(request, "scope"), text(request, "id"))
        steps, pager = paging.one_page(request, list(enumerate(task.progress.steps, 1)), _STEPS_A_PAGE, "finished step")
        return page(request, "task", task=task, steps=steps, pager=pager)
    folders, chosen = scopes.of_list(request, ws)
    values = {"record": "task"} if "all" in request.query_params else {"status": "open", "record": "task"}
    found = [
        (scope, scoped, record)
        for scope, scoped in chosen.items()
        for record in records_of(scoped).newest(_of_visitor(scoped, values), fresh=False)
    ]
    found.sort(key=lambda one: (one[2].artifact.metadata["status"] == "done", -one[2].artifact.seq))
    shown, pager = paging.one_page(request, found, _PAGE_SIZE, "task")
    unreadable: set[str] = set()
    listed = [task for scope, scoped, record in shown for task in _readable(scope, scoped, record, unreadable)]
    return page(request, "tasks", tasks=listed, unreadable=sorted(unreadable), pager=pager, folders=folders)


def release(request: Request, ws: Workspace, form: FormData) -> Response:
    """End a runner's lease on its task. `fence` names the run that the person saw."""
    task = _requested(ws, text(form, "scope"), text(form, "id"))
    runner = task.runner
    if runner is None:
        return go_to(request, "tasks", id=task.key, scope=task.scope, done="ended")
    if runner.fence != number(form, "fence"):
        message = f"Nothing was released: {runner.holder} has begun another run since that page was shown."
        raise Conflict(message, "look at the task again.")
    if questions.is_wanted(form):
        question = Question(
            f"Take the task {task.progress.name} from {runner.holder}?",
            "Another runner can then resume it. This one's process is not stopped, but it can save nothing more.",
            "Release the task",
            url(request, "tasks", id=task.key, scope=task.scope),
            [("In the step", task.step and task.step.name), ("Last progress", when(task.last_progress))],
        )
        return questions.ask(request, form, question)
    access_of(scopes.handle(ws, task.scope)).unlock(runner.path, force=True, only_fence=runner.fence)
    return go_to(request, "tasks", id=task.key, scope=task.scope, done="released")


def _of_visitor(ws: Workspace, values: dict[str, str], kind: str = "tasks") -> RecordFilter:
    user = records_of(ws).actor().user_id
    return RecordFilter(kind, values, user, any_owner=user is None)


def _requested(ws: Workspace, scope: str, key: str) -> _Task:
    scoped = scopes.handle(ws, scope)
    record = next(records_of(scoped).newest(_of_visitor(scoped, {"key": key})), None)
    if record is None:
        raise NotFound("There is no such task.", "go back to the tasks.")
    return _task(scope, scoped, record)


def _readable(scope: str, ws: Workspace, record: Version, unreadable: set[str]) -> list[_Task]:
    return list(readable([record], lambda version: _task(scope, ws, version), unreadable))


def _task(scope: str, ws: Workspace, record: Version) -> _Task:
    records = records_of(ws)
    key = record.artifact.metadata["key"]
    progress = tasks.progress(records, record)
    runner = records.lock_on(f"tasks/{key}")
    step = None
    if progress.status != "done":
        step = running_step.unfinished(records, record.artifact.path.rpartition("/")[0])
    reader = ActionReader(records)
    unknown = [
        actions.Found(scope, ws, action)
        for stored_status in ("unknown", "running")
        for action in records.newest(_of_visitor(ws, {"status": stored_status, "task": key}, "actions"), fresh=False)
        if reader.status(action.artifact) == "unknown"
    ]
    running_since = locks.granted_at(ws, runner) if runner else None
    return _Task(scope, key, progress, step, actions.loaded(unknown), runner, running_since)
