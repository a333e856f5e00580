"""Tasks: steps whose results are saved, so that a rerun goes on where the last run stopped.

A task has a folder beneath `_agents/tasks/` for people to read, with `task.json` and a file for each step, all masked.
The exact state and results are kept apart, by `replay`.
"""

from __future__ import annotations

import contextlib
import inspect
import json
import re
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

from workspace.agents import keys, labels, replay, running_step
from workspace.agents.action_records import summarise
from workspace.agents.memory_records import Labels, memory_entry
from workspace.agents.model import Progress
from workspace.agents.records import Records, as_json, readable
from workspace.agents.results import for_record
from workspace.errors import Conflict, InvalidInput, Locked, WorkspaceError
from workspace.store import checks, limits, media, paths
from workspace.store.commits import Details, Put
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.store.selections import RecordFilter, Selection
from workspace.views.excerpt import clipped

_STEP_CHARS = 200
_ERROR_CHARS = 600
_PROCEDURE_STEPS = 100
_PROCEDURE_STATE_CHARS = 2000


class _Step(NamedTuple):
    """A step as it stands before its function runs, since that may change the arguments."""

    name: str
    key: str
    digest: str
    """Of the arguments."""
    call: str
    """The function and its arguments in words, masked."""
    is_saved: bool = False
    saved_result: Any = None


class Task:
    """Work that can be resumed after a crash. `ws.task(name)` returns it, for `with` and `async with`.

    Entering lets one runner in at a time, and loads what earlier runs saved. It raises `Locked` if another runner
    outlasts the timeout. The methods work only inside the block. An exception that ends it is kept for the next runner.
    Writes inside it have the task's name as their label.

    Attributes:
        name: The task's name. Each user has their own task of a name.
        state: What was last given to `save`, by this run or an earlier one, or `None`.
        done: Whether the task has been finished.

    Example:
        with ws.task("fix-login") as task:  # after a crash, run this again
            branches = task.step("look", list_branches, "acme/api")
            task.step("open", create_pr, "acme/api", branches[0])
            task.finish("Opened a pull request")
    """

    def __init__(self, records: Records, name: object, timeout: float) -> None:
        self.name = checks.name(name, "task's name")
        self.state: Any = None
        self.done = False
        self._acting = records.access.acting
        self._actor = replace(records.actor(), label=label_of(records, self.name))
        self._labelling = contextlib.ExitStack()
        # Its steps stay this user's, whoever the block goes on to act for.
        self._records = records.acting_as(self._actor)
        self._key = _task_key(self.name, self._actor.user_id)
        self._lock = records.lock(f"tasks/{self._key}", timeout)
        self._folder = ""
        self._summary = ""
        self._error = ""
        self._readable_state: Any = None
        self._procedure_id = ""
        self._running = False

    def __enter__(self) -> Self:
        try:
            lease = self._lock.__enter__()
        except Locked as error:
            raise self._already_running(error) from None
        self._start(lease.id)
        return self._label_writes()

    async def __aenter__(self) -> Self:
        import asyncio

        try:
            lease = await self._lock.__aenter__()
        except Locked as error:
            raise self._already_running(error) from None
        await asyncio.to_thread(self._start, lease.id)
        return self._label_writes()

    def __exit__(self, kind: object, error: BaseException | None = None, *_: object) -> None:
        self._labelling.close()
        self._stop(kind, error)

    async def __aexit__(self, kind: object, error: BaseException | None = None, *_: object) -> None:
        import asyncio

        self._labelling.close()  # here, since a thread has only a copy of the context
        await asyncio.shield(asyncio.to_thread(self._stop, kind, error))

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `function` and save its result, or return the result that is already saved under this name.

        A step that raised or was interrupted runs again, so wrap its effects with `ws.tool(once=...)`.

        Args:
            name: Tells this step from the task's others.
            function: What to call. It must return JSON data, bytes, text or references.
            *args: Passed to `function`.
            **kwargs: Passed to `function`.

        Returns:
            The function's result, from this run or an earlier one.

        Raises:
            Conflict: A step of this name was run with other arguments.
            InvalidInput: The function is async, its result cannot be saved exactly, or the task is not running.
            NotFound: The saved result refers to an output that has been erased.
            LeaseLost: This runner has lost the task's lock, so the result was not saved.
        """
        if inspect.iscoroutinefunction(function):
            raise InvalidInput(f"The step {name} is async.", "use `await task.step_async(...)`.")
        step = self._prepare_step(name, function, args, kwargs)
        if step.is_saved:
            return step.saved_result
        with running_step.within(step.key):
            result = function(*args, **kwargs)
        self._save_step(step, result)
        return result

    async def step_async(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Like `step`, without blocking the event loop.

        Args:
            name: Tells this step from the task's others.
            function: What to call and await. One that is not async runs in a thread.
            *args: Passed to `function`.
            **kwargs: Passed to `function`.

        Returns:
            The function's result, from this run or an earlier one.

        Raises:
            Conflict: A step of this name was run with other arguments.
            InvalidInput: The result cannot be saved exactly, or the task is not running.
            NotFound: The saved result refers to an output that has been erased.
            LeaseLost: This runner has lost the task's lock, so the result was not saved.
        """
        import asyncio

        step = await asyncio.to_thread(self._prepare_step, name, function, args, kwargs)
        if step.is_saved:
            return step.saved_result
        with running_step.within(step.key):
            if inspect.iscoroutinefunction(function):
                result = function(*args, **kwargs)
            else:
                result = await asyncio.to_thread(function, *args, **kwargs)
            if inspect.isawaitable(result):
                result = await result
        await asyncio.to_thread(self._save_step, step, result)
        return result

    def save(self, state: Any) -> None:
        """Keep data for the next run, which finds it in `state`. Saving opens a finished task again.

        Args:
            state: JSON data, bytes, text or references. It replaces the last state.

        Raises:
            InvalidInput: The state cannot be saved exactly, or the task is not running.
            LeaseLost: This runner has lost the task's lock.
        """
        _require_exact(state, "The state")
        exact = replay.copy_entry(self._records, _state_key(self._key), state)
        self._store([exact], json.loads(_state_as_text(state)), "open")
        self.state = state
        self.done = False

    def finish(self, summary: str = "") -> None:
        """Mark the task as done, and store its steps as a memory of kind `procedure`.

        Finishing again with the same summary does nothing.

        Args:
            summary: What was achieved, in at most 4,000 characters.

        Raises:
            InvalidInput: The summary is too long or is not text, or the task is not running.
            LeaseLost: This runner has lost the task's lock.
        """
        records = self._records
        if self.done and summary == self._summary:
            return  # a rerun, which must not bring back a procedure that was forgotten
        self._summary = checks.text(summary, "summary", limits.DESCRIPTION_CHARS)
        if not self._procedure_id:
            self._procedure_id = records.new_id("mem")
        described = Labels("procedure", {"task": self.name}, pinned=False)
        procedure = memory_entry(records, self._procedure_id, self._procedure_text(), described)
        self._store([procedure], json.loads(_state_as_text(self.state)), "done")
        self.done = True

    def _start(self, lease_id: str) -> None:
        """With the lock held, load the task or create it. Every commit from here on presents the lease."""
        try:
            self._actor = replace(self._actor, leases=(lease_id,))
            self._running = True
            if record := find(self._records, self.name, self._actor.user_id, fresh=False):
                self._load(record)
            else:
                self._create()
        except BaseException as error:
            self._stop(type(error), None)
            raise

    def _label_writes(self) -> Self:
        self._labelling.enter_context(self._acting.switched(None, None, self._actor.label))
        return self

    def _stop(self, kind: object, error: BaseException | None) -> None:
        try:
            if kind is None or isinstance(error, Exception):
                self._keep_error(error)
        finally:
            self._running = False
            self._lock.__exit__(kind)

    def _load(self, record: Version) -> None:
        fields = self._records.json(record)
        self._folder = _folder_of(record)
        self.done = fields["status"] == "done"
        self._summary = fields["summary"]
        self._error = fields.get("error", "")
        self._readable_state = fields["state"]
        self._procedure_id = record.artifact.metadata["procedure"]
        self.state = exact_state(self._records, record)

    def _create(self) -> None:
        masked_name = self._records.redactor().text(self.name)
        slug = re.sub(r"[^a-z0-9]+", "-", masked_name.lower()).strip("-")[:48]
        self._folder = f"{paths.RECORDS}/tasks/{slug}-{self._key[:12]}"
        self._store([], None, "open")

    def _store(self, entries: list[Put], readable_state: Any, status: str, error: str = "") -> None:
        """Commit `task.json` along with the entries."""
        fields = {"name": self.name, "status": status, "state": readable_state, "summary": self._summary}
        if error:
            fields["error"] = error
        metadata = {"key": self._key, "status": status, "record": "task", "procedure": self._procedure_id}
        data = as_json(self._records.redactor().value(fields))
        self._commit(
            [*entries, self._records.entry(f"{self._folder}/task.json", data, Details(media.JSON, "", (), metadata))]
        )
        self._readable_state = readable_state
        self._error = error

    def _keep_error(self, error: BaseException | None) -> None:
        """Say how this run ended, if that differs from what is stored. Failing to must not hide the error itself."""
        text = "".join(traceback.format_exception_only(error)).strip() if error else ""
        if self.done or not (text or self._error):
            return
        with contextlib.suppress(WorkspaceError):
            masked = self._records.redactor().text(text)  # before it is cut, or half a secret would pass for none
            self._store([], self._readable_state, "open", clipped(masked, _ERROR_CHARS))

    def _procedure_text(self) -> str:
        """The name and the summary, followed by the steps or, if there are none, by the state."""
        records = self._records
        steps = _steps_in(records, self._folder)
        lines = [f"Task {self.name}: {self._summary}".removesuffix(": ")]
        for number, step in enumerate(steps[:_PROCEDURE_STEPS], 1):
            fields = records.json(step)
            lines.append(f"{number}. {fields['name']}: {fields['call']}")
        if len(steps) > _PROCEDURE_STEPS:
            lines.append(f"and {len(steps) - _PROCEDURE_STEPS:,} more steps")
        if not steps and self.state is not None:
            lines.append(clipped(_state_as_text(self.state), _PROCEDURE_STATE_CHARS))
        return clipped("\n".join(lines), limits.MEMORY_CHARS)

    def _prepare_step(self, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Step:
        self._require_running()
        records = self._records
        key = f"{self._key}/{keys.digest(checks.name(name, 'name of a step'))}"
        arguments = keys.arguments_by_name(function, args, kwargs)
        digest = keys.digest(args, kwargs, strict=False)
        function_name = getattr(function, "__name__", type(function).__name__)
        call = f"{function_name} {summarise(for_record(arguments), records.redactor())}".removesuffix(" {}")

        copy = records.head(replay.path_of(key), fresh=False)
        if copy is None:
            running_step.note_begun(records, self._actor, self._folder, key, name, clipped(call, _STEP_CHARS))
            return _Step(name, key, digest, call)
        if copy.artifact.metadata["arguments"] != digest:
            raise Conflict(
                f"The step {name} of {self.name} was run with other arguments.",
                "give this step another name, or start a task with another name.",
            )
        return _Step(name, key, digest, call, is_saved=True, saved_result=replay.restore(records, copy))

    def _save_step(self, step: _Step, result: Any) -> None:
        _require_exact(result, f"The step {step.name} has run, but its result")
        records = self._records
        fields = {"name": records.redactor().text(step.name), "call": clipped(step.call, _STEP_CHARS)}
        readable = records.entry(f"{self._folder}/steps/{step.key[-12:]}.json", as_json(fields), Details(media.JSON))
        exact = replay.copy_entry(records, step.key, result, arguments=step.digest)
        self._commit([exact, readable])

    def _commit(self, entries: list[Put]) -> None:
        self._require_running()
        self._records.commit(self._actor, entries)

    def _require_running(self) -> None:
        if not self._running:
            raise InvalidInput(f"The task {self.name} is not running.", "use it inside `with ws.task(...) as task:`.")

    def _already_running(self, error: Locked) -> Locked:
        hint = "wait for that run to end. One on another host that has died is given up after 60 s."
        return Locked(
            f"The task {self.name} is being run by {error.holder}.", hint, error.holder, expires=error.expires
        )


def find(records: Records, name: str, user: str | None, *, fresh: bool = True) -> Version | None:
    """The `task.json` of a user's task."""
    wanted = RecordFilter("tasks", {"key": _task_key(name, user)}, user)
    return next(records.newest(wanted, fresh=fresh), None)


def label_of(records: Records, name: str) -> str:
    return labels.checked(name, records.redactor())


def state_copy(records: Records, record: Version) -> Version | None:
    """The record of a task's exact state, which has a version for each save."""
    return records.head(replay.path_of(_state_key(record.artifact.metadata["key"])), fresh=False)


def writes_of(records: Records, record: Version) -> list[Artifact]:
    """All that its runners have stored of a task, which tells who they were."""
    steps = [step.artifact for step in _steps_in(records, _folder_of(record))]
    return [*records.access.history(record.artifact.path, fresh=False), *steps]


def exact_state(records: Records, record: Version) -> Any:
    """A task's state as it was saved, with nothing masked."""
    copy = state_copy(records, record)
    if copy is None:
        return None
    return replay.restore(records, copy, lenient=True)


def listed(
    records: Records, owner: str | None, *, done: bool, any_owner: bool = False, unreadable: set[str] | None = None
) -> list[Progress]:
    """The open tasks, and with `done` the finished ones too, the latest first. Their states are masked."""
    values = {"record": "task"} if done else {"status": "open", "record": "task"}
    stored = records.newest(RecordFilter("tasks", values, owner, any_owner))
    found = readable(stored, lambda record: progress(records, record), unreadable)
    return sorted(found, key=lambda task: task.updated, reverse=True)


def progress(records: Records, record: Version) -> Progress:
    fields = records.json(record)
    status = fields["status"]
    if status == "open" and records.lock_on(f"tasks/{record.artifact.metadata['key']}"):
        status = "running"
    steps = _steps_in(records, _folder_of(record))
    latest = max([record, *steps], key=lambda version: version.artifact.seq).artifact
    return Progress(
        name=fields["name"],
        status=status,
        state=fields["state"],
        steps=tuple(records.json(step)["name"] for step in steps),
        summary=fields["summary"],
        agent=latest.agent,
        user_id=record.artifact.user_id,
        updated=latest.created,
        error=fields.get("error", ""),
    )


def _task_key(name: str, user: str | None) -> str:
    return keys.digest("task", user, name)


def _state_key(task_key: str) -> str:
    return f"{task_key}/state"


def _folder_of(record: Version) -> str:
    return record.artifact.path.rpartition("/")[0]


def _steps_in(records: Records, folder: str) -> list[Version]:
    """In the order in which they were finished."""
    steps = records.access.list(Selection(f"{folder}/steps", glob="????????????.json"), fresh=False)
    versions = (records.by_ref(step.ref) for step in sorted(steps, key=lambda step: step.seq))
    return [version for version in versions if version]


def _state_as_text(state: Any) -> str:
    return json.dumps(for_record(state), ensure_ascii=False, default=str)


def _require_exact(value: object, what: str) -> None:
    if inexact := replay.inexact_type(value):
        raise InvalidInput(
            f"{what} has a value of type {inexact}, which would not come back the same.",
            "use JSON data, text or references. Bytes can only be the whole of it.",
        )
