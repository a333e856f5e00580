"""What agents remember, of all the users and scopes that the visitor may see."""

from __future__ import annotations

import functools
import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from workspace.agents import memory_finding, memory_overview, memory_records
from workspace.agents.records import Records, id_of
from workspace.api import Workspace, records_of
from workspace.store import checks, limits, memories
from workspace.store.content.model import Version
from workspace.store.memories import MemoryQuery
from workspace.store.selections import RecordFilter
from workspace.web import paging, scopes
from workspace.web.formats import finding
from workspace.web.pages import memory
from workspace.web.parameters import text
from workspace.web.rendering import page

_PAGE_SIZE = 50
_USERS_ON_TOP = 20
_USERS_A_PAGE = 200

_Selector = Callable[[Records, RecordFilter], Iterator[Version]]


class _Found(NamedTuple):
    scope: str
    records: Records
    record: Version


def show(request: Request, ws: Workspace) -> Response:
    if text(request, "id"):
        return memory.show(request, ws)
    folders, chosen = scopes.of_list(request, ws)
    counts = _counts_by_user(chosen)
    users = sorted((user, count) for user, count in counts.items() if user)
    if text(request, "users"):
        shown_users, pager = paging.one_page(request, users, _USERS_A_PAGE, "user")
        return page(request, "memory_users", users=shown_users, pager=pager)

    query = text(request, "q").strip()
    user = records_of(ws).actor(text(request, "user").strip() or None).user_id
    total = None
    if text(request, "expired"):
        found = _latest_first(_from_each(chosen, user, _expired))
    elif query:
        found = scopes.interleaved(_from_each(chosen, user, functools.partial(_matching, query)))
    else:
        found = _latest_first(_from_each(chosen, user, _current))
        total = counts[user] if user else counts.total()
    shown, pager = paging.one_page(request, found, _PAGE_SIZE, "memory", total)
    unreadable: set[str] = set()
    return page(
        request,
        "memories",
        memories=[
            (scope, one)
            for scope, records, record in shown
            for one in memory_finding.loaded(records, [record], unreadable)
        ],
        unreadable=sorted(unreadable),
        marker=finding.Marker.of_query(query),
        users=users[:_USERS_ON_TOP],
        user_count=len(users),
        folders=folders,
        pager=pager,
    )


def _counts_by_user(chosen: dict[str, Workspace]) -> Counter[str | None]:
    counts: Counter[str | None] = Counter()
    for ws in chosen.values():
        counts.update(memory_overview.users(records_of(ws)))
    return counts


def _from_each(chosen: dict[str, Workspace], user: str | None, select: _Selector) -> list[Iterator[_Found]]:
    return [_in_scope(scope, records_of(ws), user, select) for scope, ws in chosen.items()]


def _in_scope(scope: str, records: Records, user: str | None, select: _Selector) -> Iterator[_Found]:
    versions = select(records, RecordFilter("memory", {}, user, any_owner=user is None))
    return (_Found(scope, records, version) for version in versions)


def _latest_first(lists: list[Iterator[_Found]]) -> Iterator[_Found]:
    return iter(heapq.merge(*lists, key=lambda found: id_of(found.record.artifact), reverse=True))


def _current(records: Records, wanted: RecordFilter) -> Iterator[Version]:
    """The catalog finds everybody's records only by a value, and each memory is either pinned or not."""
    halves = [memory_records.current(records, wanted._replace(values={memories.PINNED: pin})) for pin in (True, False)]
    return iter(heapq.merge(*halves, key=lambda version: version.artifact.path, reverse=True))


def _matching(query: str, records: Records, wanted: RecordFilter) -> Iterator[Version]:
    matches = records.access.search_memories(MemoryQuery(checks.query(query), [wanted], limits.HITS, in_context=False))
    return (match.version for match in matches)


def _expired(records: Records, wanted: RecordFilter) -> Iterator[Version]:
    now = records.now()
    expiring = records.newest(wanted._replace(values={memories.EXPIRING: True}))
    return (version for version in expiring if memories.has_expired(version.artifact, now))
