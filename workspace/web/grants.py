"""Tokens and share links. The log holds only their hashes, in entries that no file operation can reach."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from workspace.api import Workspace, access_of
from workspace.errors import InvalidInput, NotFound
from workspace.store import checks, paths
from workspace.store.commits import Commit, SetEntry
from workspace.store.ids import token
from workspace.store.model import from_milliseconds

_SPACE = "grant"


@dataclass(frozen=True)
class Grant:
    """A token lets `agent` into the folder `path`. A link shows the folder or file at `path`, or the version `ref`."""

    id: str
    kind: str
    agent: str
    path: str
    is_folder: bool
    ref: str | None
    user_id: str | None
    read_only: bool
    created: datetime
    expires: datetime | None


def create_token(ws: Workspace, agent: str, scope: str, read_only: bool, expires: object) -> tuple[str, Grant]:
    fields = {"agent": checks.name(agent, "agent"), "is_folder": True, "read_only": read_only}
    return _create(
        ws, "token", access_of(ws.scoped(scope)).scope.folder, access_of(ws).acting.who().user_id, expires, fields
    )


def create_link(ws: Workspace, target: str, expires: object) -> tuple[str, Grant]:
    """A path's link follows its versions. One to `path@3` or to a reference shows just that version."""
    fields, user = {"agent": ws.agent, "read_only": True}, access_of(ws).acting.who().user_id
    folder = access_of(ws).paths.prefix(target)
    if not folder or target.endswith("/") or access_of(ws).children(folder, "", 1):
        if not ws.list(folder, limit=1):
            raise NotFound(f"There is nothing in {folder}/.", "`workspace list` shows the folders.")
        return _create(
            ws, "link", access_of(ws.scoped(folder)).scope.folder, user, expires, {**fields, "is_folder": True}
        )
    artifact = ws.stat(target)
    if paths.hidden_kind(artifact.path):
        raise InvalidInput("Actions, tasks and memories cannot be shared.", "copy what you mean into a file.")
    is_fixed = access_of(ws).paths.address(target) != paths.Address(path=artifact.path)
    fields = {**fields, "is_folder": False, "ref": artifact.ref if is_fixed else None}
    return _create(ws, "link", artifact.path, artifact.user_id or user, expires, fields)


def find(ws: Workspace, secret: str) -> Grant | None:
    value = access_of(ws).entry(_SPACE, _hash(secret))
    return _grant(value) if value and _is_current(ws, value) else None


def listed(ws: Workspace) -> list[Grant]:
    values = access_of(ws).entries(_SPACE).values()
    return [_grant(value) for value in values if _is_current(ws, value)]


def revoke(ws: Workspace, name: str) -> Grant:
    """`name` is the id, the token or the link."""
    name = name.strip()
    secret = next((part for part in name.split("/") if part.startswith(("wst_", "wsl_"))), "")
    for key, value in access_of(ws).entries(_SPACE).items():
        if value["id"] == name or key == _hash(secret):
            _commit(ws, SetEntry(_SPACE, key, None))
            return _grant(value)
    raise NotFound("There is no such token or link.", "`workspace token list` shows their ids.")


def _create(
    ws: Workspace, kind: str, path: str, user: str | None, expires: object, fields: dict[str, Any]
) -> tuple[str, Grant]:
    secret = f"ws{kind[0]}_{token(40)}"
    now = int(access_of(ws).now() * 1000)
    until = None if expires in (None, "never") else now + int(1000 * checks.duration(expires, "expires"))
    value = {**fields, "id": f"{kind}_{token(8)}", "kind": kind, "path": path, "user_id": user}
    value.update(created=now, expires=until)
    _commit(ws, SetEntry(_SPACE, _hash(secret), value, path=path, user_id=user))
    return secret, _grant(value)


def _commit(ws: Workspace, change: SetEntry) -> None:
    access = access_of(ws)
    access.commit(Commit(access.acting.who(), [change], durable=True))


def _is_current(ws: Workspace, value: dict[str, Any]) -> bool:
    return value["expires"] is None or value["expires"] > access_of(ws).now() * 1000


def _grant(value: dict[str, Any]) -> Grant:
    times = {name: value[name] and from_milliseconds(value[name]) for name in ("created", "expires")}
    return Grant(**{**{name: value.get(name) for name in Grant.__dataclass_fields__}, **times})  # type: ignore[arg-type]


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
