"""`config.json`: whether there is a workspace, and whether this release can read it."""

from __future__ import annotations

from typing import NamedTuple

import orjson

from workspace.backends.base import Missing, Storage
from workspace.errors import Corrupt, InvalidInput, NotFound
from workspace.store import paths
from workspace.store.ids import token
from workspace.store.log import segments

FORMAT = 2
FEATURES = ("bases", "compaction", "snapshots")
"""What format 2 adds. A later release names what it adds in the same way, and needs no format 3."""

_NAME = "config.json"


class Config(NamedTuple):
    format: int
    id: str


def prepare(storage: Storage, *, create: bool) -> Config:
    """Read the config, having created the workspace if there is none and `create` allows."""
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
        write(storage, FORMAT)
        text = _read(storage)
    return _parsed(storage, text)


def _parsed(storage: Storage, text: bytes | None) -> Config:
    """Refuses a format or a feature that this release does not read."""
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
    require_known(config.get("features", []))
    return Config(found, str(config.get("id")))


def require_known(features: object) -> None:
    for feature in features if isinstance(features, list) else [features]:
        if feature not in FEATURES:
            raise segments.newer(f"the feature {paths.shown(feature)}")


def write(storage: Storage, number: int) -> None:
    """Create the config of a workspace in that format, with a new identity, unless there is one."""
    storage.create(_NAME, _text(Config(number, token(20))))


def raise_format(storage: Storage) -> None:
    """The second step of an upgrade."""
    storage.rewrite({_NAME: lambda text: _text(_parsed(storage, text)._replace(format=FORMAT))})


def _text(config: Config) -> bytes:
    features = {"features": FEATURES} if config.format > 1 else {}
    return orjson.dumps({**config._asdict(), **features}, option=orjson.OPT_APPEND_NEWLINE)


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
