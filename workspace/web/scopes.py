"""Each scope keeps its own actions, tasks and memories. A visitor sees those of all the scopes within theirs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from starlette.requests import Request

from workspace.api import Workspace, access_of
from workspace.web.parameters import text

T = TypeVar("T")


class Scopes(NamedTuple):
    folders: list[str]
    """All that have records. The visitor's own scope is the empty one."""
    chosen: dict[str, Workspace]
    """A handle on each that the filter `?scope=` lets through, in which `/` is the visitor's own."""


def of_list(request: Request, ws: Workspace) -> Scopes:
    folders = sorted({"", *access_of(ws).record_scopes()})
    wanted = text(request, "scope")
    chosen = [wanted.strip("/")] if wanted else folders
    return Scopes(folders, {folder: handle(ws, folder) for folder in chosen})


def handle(ws: Workspace, folder: str) -> Workspace:
    return ws.scoped(folder) if folder.strip("/") else ws


def interleaved(rankings: Iterable[Iterable[T]]) -> Iterator[T]:
    """The best of each ranking, then the second best of each, and so on."""
    for same_rank in itertools.zip_longest(*rankings):
        yield from (item for item in same_rank if item is not None)
