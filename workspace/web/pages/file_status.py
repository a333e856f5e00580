"""What has become of a version since a page showed it: later versions, a move or a deletion, and locks."""

from __future__ import annotations

from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from workspace.api import Workspace, access_of
from workspace.errors import NotFound
from workspace.store import paths
from workspace.store.model import Artifact, Lock
from workspace.store.paths import Address
from workspace.web.parameters import is_about_the_past, number, shared_version, visitor_of
from workspace.web.rendering import page, url

_MOST_CHILDREN = 1000
_MOST_MOVES = 50


class Status(NamedTuple):
    path: str
    version: int
    """The version that the page has, or 0 for a file that is not stored yet."""
    head: Artifact | None
    moved_to: Artifact | None
    """If the path has no head, the latest version at the path to which its file went."""
    locks: list[Lock]

    def address(self, request: Request) -> str:
        """Where an open page asks for it again. That costs the same for a file of any size."""
        return url(request, "files", self.path, since=self.version)


def of(request: Request, ws: Workspace, path: str, version: int) -> Status:
    visitor = visitor_of(request)
    if visitor.is_guest:  # who is told of no other path, and of no lock
        try:
            return Status(path, version, shared_version(visitor, path), None, [])
        except NotFound:
            return Status(path, version, None, None, [])
    head = access_of(ws).head(path)
    moved_to = None if head or not version or is_about_the_past(request) else destination(ws, path)
    present_path = moved_to.path if moved_to else path
    locks = [lock for lock in shown_locks(request, ws) if paths.covers([lock.path], present_path)]
    return Status(path, version, head.artifact if head else None, moved_to, locks)


def shown_locks(request: Request, ws: Workspace) -> list[Lock]:
    """A guest is told of none, and the past has none."""
    return [] if visitor_of(request).is_guest or is_about_the_past(request) else ws.locks()


def show(request: Request, ws: Workspace) -> Response:
    path = access_of(ws).paths.file(request.path_params.get("path", ""))
    return page(request, "status", status_now=of(request, ws, path, number(request, "since")))


def destination(ws: Workspace, path: str) -> Artifact | None:
    """The latest version of a file that has left this path, wherever it is now. `None` if it was deleted."""
    for _ in range(_MOST_MOVES):
        arrived = arrival(ws, path)
        if arrived is None:
            return None
        head = access_of(ws).head(arrived.path, fresh=False)
        if head:
            return head.artifact
        path = arrived.path
    return None


def arrival(ws: Workspace, path: str) -> Artifact | None:
    """The version that a move made of the last one at this path."""
    access = access_of(ws)
    for last in access.history(path, limit=1, fresh=False):
        for child in reversed(access.derived(last.ref, _MOST_CHILDREN)):
            version = access.find(Address(child.ref), fresh=False) if child.sha256 == last.sha256 else None
            if version and version.cause == "move":
                return child
    return None
