"""Committing a request once, however often and to whichever server it is sent: its key goes into the log with it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from workspace.errors import Conflict
from workspace.store.catalog.catalog import Catalog
from workspace.store.draft import Draft

SPACE = "request"
KEPT_SECONDS = 3600

current_key: ContextVar[str | None] = ContextVar("request", default=None)
"""That of the request which the present context serves. Such a request makes at most one commit of its own."""


class AlreadyCommitted(Conflict):
    refs: list[str]
    """The versions that the first commit returned."""


@contextlib.contextmanager
def serving(key: str | None) -> Iterator[None]:
    reset = current_key.set(key)
    try:
        yield
    finally:
        current_key.reset(reset)


def require_new(catalog: Catalog, key: str) -> None:
    refs: Any = catalog.entries.get(SPACE, key)
    if refs is not None:
        error = AlreadyCommitted("That request has been carried out already.")
        error.refs = refs["refs"]
        raise error


def note(draft: Draft, key: str, refs: list[str]) -> None:
    if draft.changes:
        draft.add_global({"op": "set", "space": SPACE, "key": key, "value": {"refs": refs}})
