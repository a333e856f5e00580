"""Reads that take more than one question: checking a listing's arguments, history and following."""

from __future__ import annotations

import math
import time
import unicodedata
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workspace.errors import InvalidInput
from workspace.store import checks, limits
from workspace.store.history_model import is_named
from workspace.store.model import Artifact, Event
from workspace.store.paths import Address
from workspace.store.polling import pauses
from workspace.store.selections import Selection

if TYPE_CHECKING:
    from workspace.operations.access import StoreAccess

_EVENT_BATCH = 1000


def selection(
    access: StoreAccess,
    prefix: object,
    *,
    glob: object = None,
    tags: object = None,
    agent: object = None,
    where: object = None,
    newest: bool = False,
    limit: object = None,
    after: object = None,
) -> Selection:
    return Selection(
        access.paths.prefix(prefix),
        None if glob is None else _glob(glob),
        () if tags is None else checks.tags(tags),
        None if agent is None else checks.name(agent, "agent"),
        {} if where is None else checks.metadata(where, "where"),
        newest,
        None if after is None else _cursor(access, after, newest),
        None if limit is None else checks.whole(limit, "limit"),
    )


def history(access: StoreAccess, target: object) -> list[Artifact]:
    address = access.paths.address(target)
    path = address.path if address.ref is None else access.require(address).artifact.path
    access.head(path)  # which captures a person's edit
    versions = access.history(path, fresh=False)
    return versions or [access.require(Address(path=path), fresh=False).artifact]  # which says why there are none


def events(access: StoreAccess, after: object, prefix: object, follow: bool, by: object = None) -> Iterator[Event]:
    """The arguments are checked now, and not at the first event. So is the acting user taken."""
    start = checks.whole(after, "after")
    folder = access.paths.prefix(prefix)
    name = None if by is None else checks.name(by, "agent")
    found = _events(access.acting_as(access.acting.who()), start, folder, follow)
    return found if name is None else (event for event in found if is_named(event.agent, name))


def _events(access: StoreAccess, after: int, prefix: str, follow: bool) -> Iterator[Event]:
    idle = None
    while True:
        page = access.events(after, prefix, _EVENT_BATCH)
        after = page.reached
        yield from page.events
        if page.is_last and not follow:
            return
        if page.is_last and not page.events:
            idle = idle or pauses(access.polling, math.inf)
            time.sleep(next(idle))
        else:
            idle = None


def _cursor(access: StoreAccess, after: object, newest: bool) -> str | int:
    if not isinstance(after, Artifact):
        address = access.paths.address(after)
        if address.ref is None and not newest:
            return address.path
        after = access.require(address).artifact
    return after.seq if newest else after.path


def _glob(glob: object) -> str:
    pattern = checks.text(glob, "glob", limits.PATH_BYTES)
    if not pattern:
        raise InvalidInput("The glob is empty.", "pass a pattern such as `*.csv`.")
    return unicodedata.normalize("NFC", pattern)
