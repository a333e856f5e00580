"""`config.json`: whether there is a workspace, and whether this release can read it."""

from __future__ import annotations

import orjson

from workspace.backends.base import Missing, Storage
from workspace.errors import Corrupt, InvalidInput, NotFound
from workspace.store.ids import token
from workspace.store.log import segments

FORMAT = 1
_NAME = "config.json"


def prepare(storage: Storage, *, create: bool) -> str:
    """Check the format and return the identity, having created the workspace if there is none and `create` allows."""
    text = _read(storage)
    if text is None:
        has_commits = segments.has_commits(storage)
        text = _read(storage)  # again: the commits may be from a process that has just created the workspace
    if text is None:
        if has_commits:
            raise _damaged(storage, "is missing")
        if not create:
            raise NotFound(f"There is no workspace at {storage.location}.", "create one with `workspace init`.")
        storage.check_usable()
        segments.begin(storage)  # first, so that a config without a log is damage and never an empty workspace
        write(storage)
        text = _read(storage)
    return _identity(storage, text)


def _identity(storage: Storage, text: bytes | None) -> str:
    """The `id` in a config whose format this release reads."""
    try:
        config = orjson.loads(text or b"")
        found = config["format"]
    except (ValueError, KeyError, TypeError):
        found = None
    if type(found) is not int or found < 1:
        raise _damaged(storage, "is damaged")
    if found > FORMAT:
        raise InvalidInput(
            f"The workspace at {storage.location} has format {found}, and this release reads format {FORMAT}.",
            "upgrade agent-workspace-store.",
        )
    return str(config.get("id"))


def write(storage: Storage) -> None:
    """Create the config with a new identity, unless there is one."""
    storage.create(_NAME, orjson.dumps({"format": FORMAT, "id": token(20)}, option=orjson.OPT_APPEND_NEWLINE))


def _read(storage: Storage) -> bytes | None:
    try:
        return storage.read(_NAME)
    except Missing:
        return None


def _damaged(storage: Storage, problem: str) -> Corrupt:
    return Corrupt(
        f"The {_NAME} of the workspace at {storage.location} {problem}.",
        f'restore it from a backup, or write {{"format": {FORMAT}, "id": "any-name"}} to .workspace/{_NAME}.',
    )
