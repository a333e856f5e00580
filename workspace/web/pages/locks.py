"""The locks, one lease at a time, and releasing one by force."""

from __future__ import annotations

from datetime import datetime
from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.errors import Conflict
from workspace.store import paths
from workspace.store.model import Lock
from workspace.web import paging, questions
from workspace.web.parameters import number, text
from workspace.web.questions import Question
from workspace.web.rendering import go_to, page, url, when

_PAGE_SIZE = 50


class _Lease(NamedTuple):
    lock: Lock
    """The first of its locks. They differ only in their paths."""
    paths: list[tuple[str, str]]
    """Each with the address of its page, which is empty for a file that does not exist."""
    since: datetime | None
    waiters: list[str]


def show(request: Request, ws: Workspace) -> Response:
    by_fence: dict[int, list[Lock]] = {}
    for lock in ws.locks():
        by_fence.setdefault(lock.fence, []).append(lock)
    oldest_first = [by_fence[fence] for fence in sorted(by_fence)]
    shown, pager = paging.one_page(request, oldest_first, _PAGE_SIZE, "lock")
    waiters = access_of(ws).waiters()
    return page(request, "locks", leases=[_lease(request, ws, locks, waiters) for locks in shown], pager=pager)


def release(request: Request, ws: Workspace, form: FormData) -> Response:
    """`fence` names the lease that the person saw, so that no later holder loses theirs."""
    path = text(form, "path")
    standing = ws.locks()
    lock = next((lock for lock in standing if lock.path == path), None)
    if lock is None:
        return go_to(request, "locks", done="ended")
    if lock.fence != number(form, "fence"):
        message = f"Nothing was released: {lock.holder} has locked {path} since that page was shown."
        raise Conflict(message, "look at the locks again.")
    if questions.is_wanted(form):
        locks = [other for other in standing if other.fence == lock.fence]
        return questions.ask(request, form, _question(request, _lease(request, ws, locks, access_of(ws).waiters())))
    access_of(ws).unlock(lock.path, force=True, only_fence=lock.fence)
    return go_to(request, "locks", done="released")


def granted_at(ws: Workspace, lock: Lock) -> datetime | None:
    """A lock's fence is the number of the change that granted it."""
    events = access_of(ws).events(lock.fence - 1, "", 1, all_records=True).events
    return events[0].time if events and events[0].seq == lock.fence else None


def _lease(request: Request, ws: Workspace, locks: list[Lock], waiters: list[Lock]) -> _Lease:
    keys = [paths.key(lock.path) for lock in locks]
    waiting = [
        waiter.holder
        for waiter in waiters
        if not paths.record_kind(waiter.path) and any(paths.overlap(paths.key(waiter.path), key) for key in keys)
    ]
    places = []
    for lock in locks:
        has_a_page = lock.path.endswith("/") or access_of(ws).find(paths.Address(path=lock.path), fresh=False)
        places.append((lock.path, url(request, "files", lock.path.lstrip("/")) if has_a_page else ""))
    return _Lease(locks[0], places, granted_at(ws, locks[0]), list(dict.fromkeys(waiting)))


def _question(request: Request, lease: _Lease) -> Question:
    lock = lease.lock
    others = len(lease.paths) - 1
    return Question(
        f"Release the lock of {lock.holder} on {lock.path}{f' and {others:,} more' if others else ''}?",
        f"If {lock.holder} is still at work, its next write will be refused.",
        "Release",
        url(request, "locks"),
        [
            ("Reason", lock.reason),
            ("Taken", lease.since and when(lease.since)),
            ("Waiting for it", ", ".join(lease.waiters)),
        ],
        [path for path, _ in lease.paths] if others else [],
    )
