"""`config.json`: whether there is a workspace, and whether this release can read it."""

from __future__ import annotations

import orjson

from workspace.errors import Corrupt, InvalidInput, NotFound
from workspace.storage.base import Missing, Storage
from workspace.store import log
from workspace.store.ids import token

FORMAT = 1
_NAME = "config.json"


def prepare(storage: Storage, *, create: bool) -> None:
    """Check the workspace's format, having created the workspace if there is none and `create` allows."""
    if storage.stamp(_NAME) is None:
        _create(storage, create)
    try:
        found = orjson.loads(storage.read(_NAME))["format"]
    except (Missing, ValueError, KeyError, TypeError):
        found = None
    if type(found) is not int or found < 1:
        raise _damaged(storage, "is damaged")
    if found > FORMAT:
        raise InvalidInput(
            f"The workspace at {storage.location} has format {found}, and this release reads format {FORMAT}.",
            "upgrade agent-workspace-store.",
        )


def _create(storage: Storage, allowed: bool) -> None:
    # The second look is for a racing creator, whose commits can only follow its config.
    if log.has_commits(storage) and storage.stamp(_NAME) is None:
        raise _damaged(storage, "is missing")
    if not allowed and storage.stamp(_NAME) is None:
        raise NotFound(f"There is no workspace at {storage.location}.", "create one with `workspace init`.")
    log.begin(storage)  # first, so that a config without a log is damage and never an empty workspace
    storage.create(_NAME, orjson.dumps({"format": FORMAT, "id": token(20)}, option=orjson.OPT_APPEND_NEWLINE))


def _damaged(storage: Storage, problem: str) -> Corrupt:
    return Corrupt(
        f"The {_NAME} of the workspace at {storage.location} {problem}.",
        f'restore it from a backup, or write {{"format": {FORMAT}, "id": "any-name"}} to .workspace/{_NAME}.',
    )
