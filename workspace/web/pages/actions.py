"""The calls of tools: the list, the page of one, and settling an unknown outcome."""

from __future__ import annotations

import heapq
import itertools
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.agents import settling
from workspace.agents.action_reader import STATUSES, ActionReader
from workspace.agents.model import Action
from workspace.agents.records import id_of, readable
from workspace.api import Workspace, access_of, records_of
from workspace.errors import Conflict, InvalidInput
from workspace.store import checks, limits, paths
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.store.selections import RecordFilter
from workspace.web import paging, questions, scopes
from workspace.web.formats import values
from workspace.web.parameters import lines, number, text
from workspace.web.questions import Question
from workspace.web.rendering import as_text, go_to, page, url, when

_PAGE_SIZE = 50
_UNKNOWN_ON_TOP = 5


class Found(NamedTuple):
    scope: str
    ws: Workspace
    record: Version


class _Filters(NamedTuple):
    query: str
    tool: str
    agent: str
    user: str
    status: str


class _Settlement(NamedTuple):
    agent: str
    time: datetime
    happened: bool


def show(request: Request, ws: Workspace) -> Response:
    if text(request, "id"):
        return _action_page(request, _requested(ws, text(request, "id")))
    filters = _Filters(*(text(request, name).strip() for name in ("q", "tool", "agent", "user", "status")))
    if filters.status not in ("", *STATUSES):
        raise InvalidInput(f"There is no status {paths.shown(filters.status)}.", f"choose from {', '.join(STATUSES)}.")
    folders, chosen = scopes.of_list(request, ws)
    shown, pager = paging.one_page(request, _matching(chosen, filters), _PAGE_SIZE, "call", _count(chosen, filters))
    unknown = []
    if not filters.status and not paging.start_of(request):
        unknown = list(_matching(chosen, filters._replace(status="unknown")))
    on_top = unknown[:_UNKNOWN_ON_TOP]
    unreadable: set[str] = set()
    return page(
        request,
        "actions",
        unknown=loaded(on_top, unreadable),
        unknown_count=len(unknown),
        actions=loaded([one for one in shown if one not in on_top], unreadable),
        unreadable=sorted(unreadable),
        pager=pager,
        folders=folders,
        statuses=STATUSES,
    )


def settle(request: Request, ws: Workspace, form: FormData) -> Response:
    """`if_version` is the record as the person saw it. With `corrects`, that was settled already."""
    found = _requested(ws, text(form, "id"))
    action = ActionReader(records_of(found.ws)).load(found.record)
    if text(form, "happened") not in ("yes", "no"):
        raise InvalidInput("The form does not say whether it happened.", "press one of its two buttons.")
    happened = text(form, "happened") == "yes"
    result = _typed_result(lines(form, "result"), text(form, "result_as"))
    if text(form, "if_version") and number(form, "if_version") != found.record.artifact.version:
        message = f"Nothing was changed: {action.id} has been marked as {action.status} since that page was shown."
        raise Conflict(message, "look at it again.")
    if questions.is_wanted(form):
        return questions.ask(request, form, _question(request, action, happened, result))
    if "corrects" in form:
        settling.reopen(records_of(found.ws), action.id, number(form, "if_version"))
    found.ws.actions.resolve(action.id, happened=happened, result=result)
    return go_to(request, "actions", id=action.id, done="settled")


def loaded(found: Iterable[Found], unreadable: set[str] | None = None) -> list[tuple[str, Action]]:
    """Each action with its scope."""
    actions = []
    for scope, ws, record in found:
        actions += [(scope, action) for action in readable([record], ActionReader(records_of(ws)).load, unreadable)]
    return actions


def _requested(ws: Workspace, action_id: str) -> Found:
    scope = settling.scope_of(records_of(ws), action_id)
    scoped = scopes.handle(ws, scope)
    return Found(scope, scoped, ActionReader(records_of(scoped)).head(action_id))


def _wanted(ws: Workspace, filters: _Filters, stored_status: str) -> RecordFilter:
    user = records_of(ws).actor(filters.user or None).user_id
    labels = {name: value for name, value in (("status", stored_status), ("tool", filters.tool)) if value}
    return RecordFilter("actions", {**labels, "record": "action"}, user, any_owner=user is None)


def _count(chosen: dict[str, Workspace], filters: _Filters) -> int | None:
    """`None` where the records' manifests alone cannot tell."""
    if filters.query or filters.agent or filters.status in ("running", "unknown"):
        return None
    return sum(access_of(ws).count(_wanted(ws, filters, filters.status)) for ws in chosen.values())


def _matching(chosen: dict[str, Workspace], filters: _Filters) -> Iterator[Found]:
    """The latest first, or the best matches of the query. No record's content is read until it is shown."""
    # A call whose process has died is still stored as running.
    stored_statuses = ("unknown", "running") if filters.status == "unknown" else (filters.status,)
    lists = [_in_scope(scope, ws, filters, stored) for scope, ws in chosen.items() for stored in stored_statuses]
    if filters.query:
        return scopes.interleaved(lists)
    return heapq.merge(*lists, key=lambda found: id_of(found.record.artifact), reverse=True)


def _in_scope(scope: str, ws: Workspace, filters: _Filters, stored_status: str) -> Iterator[Found]:
    records = records_of(ws)
    reader = ActionReader(records)
    wanted = _wanted(ws, filters, stored_status)
    versions: Iterable[Version] = records.newest(wanted, fresh=False)
    if filters.query:
        versions = records.access.search_records(checks.query(filters.query), [wanted], limits.HITS)
    for version in versions:
        if filters.status and reader.status(version.artifact) != filters.status:
            continue
        if not filters.agent or _caller(ws, version.artifact) == filters.agent:
            yield Found(scope, ws, version)


def _caller(ws: Workspace, record: Artifact) -> str:
    """A later version of a record may be by whoever settled it."""
    if record.version == 1:
        return record.agent
    return access_of(ws).history(record.path, fresh=False)[0].agent


def _action_page(request: Request, found: Found) -> Response:
    scope, ws, record = found
    records = records_of(ws)
    action = ActionReader(records).load(record)
    # `workspace run` names a failed command's standard error among its arguments. The cause is at its end.
    arguments = {name: values.shown(ws, one, from_the_end=name == "stderr") for name, one in action.arguments.items()}
    errors = arguments.pop("stderr") if "stderr" in arguments and arguments["stderr"].artifact else None
    settlements = [
        _Settlement(one.metadata[settling.SETTLED_BY], one.created, one.metadata["status"] == "succeeded")
        for one in access_of(ws).history(record.artifact.path, fresh=False)
        if settling.SETTLED_BY in one.metadata
    ]
    task = settling.task_of(records, record)
    is_unattended = action.status == "running" and "until" in record.artifact.metadata
    return page(
        request,
        "action",
        scope=scope,
        action=action,
        version=record.artifact.version,
        arguments=arguments,
        errors=errors,
        output=values.shown(ws, paths.SCHEME + action.output) if action.output else None,
        settlements=settlements,
        is_open=action.status == "unknown" or is_unattended,
        is_settled=settling.SETTLED_BY in record.artifact.metadata,
        task=task and (task.artifact.metadata["key"], records.json(task)["name"]),
    )


def _typed_result(typed: str, read_as: str) -> Any:
    """JSON is taken as JSON, unless `read_as` is `text`. What begins like JSON and is none is refused."""
    typed = typed.strip()
    if not typed or read_as == "text":
        return typed or None
    try:
        return json.loads(typed, parse_constant=str)
    except (ValueError, RecursionError) as error:
        if typed.startswith(("{", "[")):
            message = f"The result begins like JSON, but is not valid: {error}."
            raise InvalidInput(message, "go back and mend it, or choose to keep it as text.") from None
        return typed


def _question(request: Request, action: Action, happened: bool, result: object) -> Question:
    kinds = {str: "text", dict: "a JSON object", list: "a JSON array", bool: "true or false", type(None): "nothing"}
    facts: list[tuple[str, object]] = [
        ("Called by", action.agent),
        ("When", when(action.started)),
        *itertools.islice(((name, as_text(value)) for name, value in action.arguments.items()), 20),
    ]
    if happened:
        facts.append((f"Result, as {kinds.get(type(result), 'a number')}", as_text(result)))
    return Question(
        f"Record that this call of {action.tool} {'took effect' if happened else 'did not take effect'}?",
        "It will never run again, and each repeat gets the result." if happened else "The next equal call will run it.",
        "Yes, it happened" if happened else "Yes, it did not happen",
        url(request, "actions", id=action.id),
        facts,
    )
