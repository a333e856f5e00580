"""Tasks: steps whose results are saved, so that a rerun goes on where the last run stopped."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from workspace.agents import keys, replay
from workspace.agents.action_records import ActionRecord
from workspace.agents.model import Progress
from workspace.agents.records import Entry, Records, as_json
from workspace.agents.results import briefly
from workspace.errors import Conflict, InvalidInput, Locked, NotFound
from workspace.store import checks, limits, media, paths
from workspace.store.catalog import listing
from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version
from workspace.store.model import Actor
from workspace.store.writes import Details
from workspace.views.excerpt import clipped

if TYPE_CHECKING:
    from workspace.agents.memory import Memories

_STEP_CHARS = 200
_STEPS_IN_A_PROCEDURE = 100


class Task:
    """For `with` and `async with`, which let one runner in at a time."""

    def __init__(self, records: Records, memories: Memories, name: object, timeout: float) -> None:
        self.name = checks.name(name, "task's name")
        self.state: Any = None
        """What was last saved, by this run or an earlier one."""
        self.done = False
        self._records, self._memories, self._actor = records, memories, records.actor()
        self._key = keys.digest("task", self._actor.user_id, self.name)
        self._block = records.block(f"tasks/{self._key}", timeout)
        self._folder, self._summary, self._procedure = "", "", ""
        self._running = False

    def __enter__(self) -> Self:
        try:
            lease = self._block.__enter__()
        except Locked as error:
            raise self._taken(error) from None
        return self._start(lease.id)

    async def __aenter__(self) -> Self:
        import asyncio

        try:
            lease = await self._block.__aenter__()
        except Locked as error:
            raise self._taken(error) from None
        return await asyncio.to_thread(self._start, lease.id)

    def __exit__(self, kind: object, *_: object) -> None:
        self._running = False
        self._block.__exit__(kind)

    async def __aexit__(self, kind: object, *_: object) -> None:
        self._running = False
        await self._block.__aexit__(kind)

    def step(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `function` and save its result, or return the result that an earlier run saved under this name.

        A step that was interrupted runs again, so give its effects `once=`.
        """
        if inspect.iscoroutinefunction(function):
            raise InvalidInput(f"The step {name} is async.", "use `await task.step_async(...)`.")
        given, saved = self._saved(name, function, args, kwargs)
        return saved[0] if saved else self._keep(name, function, given, function(*args, **kwargs))

    async def step_async(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Like `step`. A function that is not async runs in a thread."""
        import asyncio

        given, saved = await asyncio.to_thread(self._saved, name, function, args, kwargs)
        if saved:
            return saved[0]
        is_async = inspect.iscoroutinefunction(function)
        result = function(*args, **kwargs) if is_async else await asyncio.to_thread(function, *args, **kwargs)
        result = await result if inspect.isawaitable(result) else result
        return await asyncio.to_thread(self._keep, name, function, given, result)

    def save(self, state: Any) -> None:
        """Keep JSON data for the next run, as `state`. Saving opens a finished task again."""
        _require_exact(state, "The state")
        self._commit([replay.kept(self._records, f"{self._key}/state", state), self._record(state, done=False)])
        self.state, self.done = state, False

    def finish(self, summary: str = "") -> None:
        """Mark the task as done, and store its steps as a memory of kind `procedure`."""
        records = self._records
        if self.done and summary == self._summary:
            return  # a rerun, which must not bring back a procedure that was forgotten
        self._summary = checks.text(summary, "summary", limits.DESCRIPTION_CHARS)
        self._procedure = self._procedure or records.new_id("mem")
        steps = [
            records.json(step) for step in records.store.read_cached(lambda catalog: _steps(catalog, self._folder))
        ]
        lines = [f"{n}. {step['name']}: {step['call']}" for n, step in enumerate(steps[:_STEPS_IN_A_PROCEDURE], 1)]
        lines += [f"and {len(steps) - len(lines):,} more steps"] * (len(steps) > len(lines))
        heading = f"Task {self.name}: {summary}".removesuffix(": ")
        text = "\n".join([heading, *(lines or [clipped(_shown(self.state), 2000)] * (self.state is not None))])
        memory = self._memories._entry(
            self._procedure, clipped(text, limits.MEMORY_CHARS), "procedure", {"task": self.name}, False
        )
        self._commit([self._record(self.state, done=True), memory])
        self.done = True

    def _start(self, lease: str) -> Self:
        try:
            self._actor, self._running = Actor(self._actor.agent, self._actor.user_id, (lease,)), True
            if not self._load():
                slug = re.sub(r"[^a-z0-9]+", "-", self._records.redactor().text(self.name).lower()).strip("-")[:48]
                self._folder = f"{paths.RECORDS}/tasks/{slug}-{self._key[:12]}"
                self._commit([self._record(None, done=False)])
        except BaseException as error:
            self.__exit__(type(error))
            raise
        return self

    def _load(self) -> bool:
        records = self._records
        record = find(records, self.name, self._actor.user_id, fresh=False)
        if record:
            fields = records.json(record)
            self._folder, self.done = record.artifact.path.rpartition("/")[0], fields["status"] == "done"
            self._summary, self._procedure = fields["summary"], record.artifact.metadata["procedure"]
            self.state = exact_state(records, record)
        return record is not None

    def _record(self, state: Any, *, done: bool) -> Entry:
        status = "done" if done else "open"
        shown = {"name": self.name, "status": status, "state": json.loads(_shown(state)), "summary": self._summary}
        about = {"key": self._key, "status": status, "record": "task", "procedure": self._procedure}
        data = as_json(self._records.redactor().value(shown))
        return self._records.entry(f"{self._folder}/task.json", data, Details(media.JSON, "", (), about))

    def _saved(self, name: object, function: Any, args: Any, kwargs: Any) -> tuple[dict[str, Any], list[Any]]:
        self._require_running()
        path, given = replay.path_of(self._step_key(name)), keys.bound(function, args, kwargs)
        given = {
            "arguments": given,
            "digest": keys.digest(args, kwargs, strict=False),
        }  # now, as the step may change them
        given["shown"] = ActionRecord.new(self._records, self._actor, "step", "", {}).summarise(
            briefly(given["arguments"])
        )
        copy = self._records.store.read_cached(lambda catalog: catalog.head(path))
        if copy and copy.artifact.metadata["arguments"] != given["digest"]:
            raise Conflict(
                f"The step {name} of {self.name} was run with other arguments.",
                "give this step another name, or start a task with another name.",
            )
        return given, [replay.restored(self._records, copy)] if copy else []

    def _keep(self, name: str, function: Any, given: dict[str, Any], result: Any) -> Any:
        _require_exact(result, f"The step {name} has run, but its result")
        records, key = self._records, self._step_key(name)
        redactor = records.redactor()
        call = f"{getattr(function, '__name__', type(function).__name__)} {given['shown']}".removesuffix(" {}")
        shown = {"name": redactor.text(name), "call": clipped(call, _STEP_CHARS)}
        step = records.entry(f"{self._folder}/steps/{key[-12:]}.json", as_json(shown), Details(media.JSON))
        self._commit([replay.kept(records, key, result, arguments=given["digest"]), step])
        return result

    def _step_key(self, name: object) -> str:
        return f"{self._key}/{keys.digest(checks.name(name, 'name of a step'))}"

    def _commit(self, entries: list[Entry]) -> None:
        self._require_running()
        self._records.commit(self._actor, entries)

    def _require_running(self) -> None:
        if not self._running:
            raise InvalidInput(f"The task {self.name} is not running.", "use it inside `with ws.task(...) as task:`.")

    def _taken(self, error: Locked) -> Locked:
        hint = "wait for that run to end. One on another host that has died is given up after 60 s."
        return Locked(f"The task {self.name} is being run by {error.holder}.", hint, error.holder)


def find(records: Records, name: str, user: str | None, *, fresh: bool = True) -> Version | None:
    wanted = listing.Records({"key": keys.digest("task", user, name)}, user)
    return next(records.newest("tasks", wanted, fresh=fresh), None)


def exact_state(records: Records, record: Version) -> Any:
    path = replay.path_of(f"{record.artifact.metadata['key']}/state")
    copy = records.store.read_cached(lambda catalog: catalog.head(path))
    return copy and replay.restored(records, copy, lenient=True)


def listed(records: Records, user: object, *, done: bool) -> list[Progress]:
    """The latest first. Their states are masked, as in the folder."""
    wanted = listing.Records({"record": "task"} if done else {"status": "open", "record": "task"}, user)
    found = []
    for record in records.newest("tasks", wanted):
        try:
            found.append(progress(records, record))
        except NotFound:
            continue  # erased meanwhile
    return sorted(found, key=lambda one: one.updated, reverse=True)


def progress(records: Records, record: Version) -> Progress:
    store, artifact, fields = records.store, record.artifact, records.json(record)
    key = paths.key(f"{paths.RECORDS}/tasks/{artifact.metadata['key']}")
    holds, steps = store.read_cached(lambda c: (c.holds_touching(key), _steps(c, artifact.path.rpartition("/")[0])))
    granted = (hold for hold in holds if hold.key == key and hold.granted)
    is_running = any(not hold.lapse(store.clock() * 1000, store.liveness.is_dead) for hold in granted)
    latest = max((one.artifact for one in (record, *steps)), key=lambda one: one.seq)
    return Progress(
        fields["name"],
        "running" if is_running and fields["status"] == "open" else fields["status"],
        fields["state"],
        tuple(records.json(step)["name"] for step in steps),
        fields["summary"],
        latest.agent,
        artifact.user_id,
        latest.created,
    )


def _steps(catalog: Catalog, folder: str) -> list[Version]:
    steps = listing.select(catalog, listing.Selection(f"{folder}/steps", glob="????????????.json"))
    return catalog.by_seqs([step.seq for step in steps])


def _shown(state: Any) -> str:
    return json.dumps(briefly(state), ensure_ascii=False, default=str)


def _require_exact(value: object, what: str) -> None:
    if odd := replay.inexact(value):
        raise InvalidInput(
            f"{what} has a value of type {odd}, which would not come back the same.",
            "use JSON data, text or references. Bytes can only be the whole of it.",
        )
