"""What agents remember, of all the users and scopes that the visitor may see, and correcting it."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.agents.memory_records import load_memory
from workspace.agents.model import Memory
from workspace.agents.records import id_of, memory_path, no_such_record, readable
from workspace.api import Workspace, access_of, records_of
from workspace.errors import Conflict, WorkspaceError
from workspace.store import checks, limits
from workspace.store.content.model import Version
from workspace.store.records import is_memory
from workspace.store.selections import RecordFilter
from workspace.web import paging, questions, scopes
from workspace.web.formats import diffs, finding
from workspace.web.parameters import lines, number, text
from workspace.web.questions import Question
from workspace.web.rendering import for_visitor, go_to, page, status_of, url

_PAGE_SIZE = 50
_USERS_ON_TOP = 20
_USERS_A_PAGE = 200


class _Found(NamedTuple):
    scope: str
    ws: Workspace
    record: Version


class _Unsaved(NamedTuple):
    """What a person sent, to be shown to them again."""

    text: str
    version: int
    pinned: bool
    error: WorkspaceError


def show(request: Request, ws: Workspace) -> Response:
    if text(request, "id"):
        return _memory_page(request, _requested(ws, text(request, "scope"), text(request, "id")))
    folders, chosen = scopes.of_list(request, ws)
    users = _users(chosen)
    if text(request, "users"):
        shown_users, pager = paging.one_page(request, users, _USERS_A_PAGE, "user")
        return page(request, "memory_users", users=shown_users, pager=pager)
    query = text(request, "q").strip()
    user = text(request, "user").strip() or None
    lists = [_in_scope(scope, scoped, query, user) for scope, scoped in chosen.items()]
    found = scopes.interleaved(lists) if query else heapq.merge(*lists, key=_id, reverse=True)
    shown, pager = paging.one_page(request, found, _PAGE_SIZE, "memory")
    unreadable: set[str] = set()
    return page(
        request,
        "memories",
        memories=[(one.scope, memory) for one in shown for memory in _readable(one, unreadable)],
        unreadable=sorted(unreadable),
        marker=finding.Marker.of_query(query),
        users=users[:_USERS_ON_TOP],
        user_count=len(users),
        folders=folders,
        pager=pager,
    )


def change(request: Request, ws: Workspace, form: FormData) -> Response:
    """Correct or forget. `if_version` is the version that the text began as, and `over` one that it may replace."""
    found = _requested(ws, text(form, "scope"), text(form, "id"))
    memory = load_memory(records_of(found.ws), found.record)
    if "forget" in form:
        return _forget(request, form, found, memory)
    version = number(form, "if_version")
    content = lines(form, "text")
    try:
        expected = number(form, "over") or version
        if expected and expected != found.record.artifact.version:
            raise Conflict("The memory has changed.")
        found.ws.memory.update(memory.id, content, pinned="pinned" in form)
    except WorkspaceError as error:
        unsaved = _Unsaved(content, version, "pinned" in form, for_visitor(request, error))
        return _memory_page(request, found, unsaved)
    return go_to(request, "memory", id=memory.id, scope=found.scope, done="saved")


def _forget(request: Request, form: FormData, found: _Found, memory: Memory) -> Response:
    if questions.is_wanted(form):
        question = Question(
            f"Forget this memory{f' of {memory.user_id}' if memory.user_id else ''}?",
            "It is erased for good, with all its earlier texts.",
            "Forget",
            url(request, "memory", id=memory.id, scope=found.scope),
            [("Text", memory.text)],
        )
        return questions.ask(request, form, question, {"if_version": found.record.artifact.version})
    if number(form, "if_version") not in (0, found.record.artifact.version):
        raise Conflict("Nothing was forgotten, since the memory has just been changed.", "look at it again.")
    found.ws.memory.forget(memory.id)
    return go_to(request, "memory", user=memory.user_id, done="forgotten")


def _requested(ws: Workspace, scope: str, memory_id: str) -> _Found:
    scoped = scopes.handle(ws, scope)
    head = access_of(scoped).head(memory_path(memory_id))
    if head is None:
        raise no_such_record(memory_id)
    return _Found(scope, scoped, head)


def _id(found: _Found) -> str:
    return id_of(found.record.artifact)


def _users(chosen: dict[str, Workspace]) -> list[tuple[str, int]]:
    found = (one for scope, ws in chosen.items() for one in _in_scope(scope, ws, "", None))
    counts = Counter(one.record.artifact.user_id for one in found)
    return sorted((user, count) for user, count in counts.items() if user)


def _in_scope(scope: str, ws: Workspace, query: str, user: str | None) -> Iterator[_Found]:
    records = records_of(ws)
    user = records.actor(user).user_id
    wanted = RecordFilter("memory", {}, user, any_owner=user is None)
    if query:
        versions = iter(records.access.search_records(checks.query(query), [wanted], limits.HITS))
    else:
        versions = heapq.merge(
            *(records.newest(wanted._replace(values={"_pinned": pinned})) for pinned in (True, False)),
            key=lambda version: version.artifact.path,
            reverse=True,
        )
    return (_Found(scope, ws, version) for version in versions if is_memory(version.artifact.path))


def _readable(found: _Found, unreadable: set[str]) -> list[Memory]:
    return list(readable([found.record], lambda version: load_memory(records_of(found.ws), version), unreadable))


def _memory_page(request: Request, found: _Found, unsaved: _Unsaved | None = None) -> Response:
    record = found.record.artifact
    diff = None
    if unsaved and isinstance(unsaved.error, Conflict):
        diff = diffs.between(request, found.ws, found.ws.stat(f"{record.path}@{unsaved.version}"), record)
    return page(
        request,
        "memory",
        status_of(unsaved.error) if unsaved else 200,
        scope=found.scope,
        memory=load_memory(records_of(found.ws), found.record),
        record=record,
        unsaved=unsaved,
        diff=diff,
    )
