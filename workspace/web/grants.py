"""Tokens and share links. The log holds only their hashes, in entries that no file operation can reach."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from workspace.api import Workspace
from workspace.errors import InvalidInput, NotFound
from workspace.store import checks, paths
from workspace.store.draft import Draft
from workspace.store.ids import token
from workspace.store.model import moment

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
    return _create(ws, "token", ws.scoped(scope)._store.room.scope, ws._acting.who().user_id, expires, fields)


def create_link(ws: Workspace, target: str, expires: object) -> tuple[str, Grant]:
    """A path's link follows its versions. One to `path@3` or to a reference shows just that version."""
    fields, user = {"agent": ws.agent, "read_only": True}, ws._acting.who().user_id
    folder = ws._reader.paths.prefix(target)
    if not folder or target.endswith("/") or ws._store.read(lambda catalog: catalog.is_folder(folder, user)):
        if not ws.list(folder, limit=1):
            raise NotFound(f"There is nothing in {folder}/.", "`workspace list` shows the folders.")
        return _create(ws, "link", ws.scoped(folder)._store.room.scope, user, expires, {**fields, "is_folder": True})
    artifact = ws.stat(target)
    if paths.hidden_kind(artifact.path):
        raise InvalidInput("Actions, tasks and memories cannot be shared.", "copy what you mean into a file.")
    is_fixed = ws._reader.paths.address(target) != paths.Address(path=artifact.path)
    fields = {**fields, "is_folder": False, "ref": artifact.ref if is_fixed else None}
    return _create(ws, "link", artifact.path, artifact.user_id or user, expires, fields)


def find(ws: Workspace, secret: str) -> Grant | None:
    value = ws._store.read(lambda catalog: catalog.entries.get(_SPACE, _hash(secret)))
    return _grant(value) if value and _is_current(ws, value) else None


def listed(ws: Workspace) -> list[Grant]:
    values = ws._store.read(lambda catalog: catalog.entries.of(_SPACE)).values()
    return [_grant(value) for value in values if _is_current(ws, value)]


def revoke(ws: Workspace, name: str) -> Grant:
    """`name` is the id, the token or the link."""
    secret = next((part for part in name.strip().split("/") if part.startswith(("wst_", "wsl_"))), "")

    def build(draft: Draft) -> Grant:
        for key, value in draft.catalog.entries.of(_SPACE).items():
            if value["id"] == name.strip() or key == _hash(secret):
                draft.enter(_SPACE, key, None)
                return _grant(value)
        raise NotFound("There is no such token or link.", "`workspace token list` shows their ids.")

    return ws._store.commit(ws._acting.who(), build, durable=True)


def _create(
    ws: Workspace, kind: str, path: str, user: str | None, expires: object, fields: dict[str, Any]
) -> tuple[str, Grant]:
    secret, now = f"ws{kind[0]}_{token(40)}", int(ws._store.clock() * 1000)
    until = None if expires in (None, "never") else now + int(1000 * checks.duration(expires, "expires"))
    value = {**fields, "id": f"{kind}_{token(8)}", "kind": kind, "path": path, "user_id": user}
    value.update(created=now, expires=until)

    def build(draft: Draft) -> None:
        draft.enter(_SPACE, _hash(secret), value, path=path, user_id=user)

    ws._store.commit(ws._acting.who(), build, durable=True)
    return secret, _grant(value)


def _is_current(ws: Workspace, value: dict[str, Any]) -> bool:
    return value["expires"] is None or value["expires"] > ws._store.clock() * 1000


def _grant(value: dict[str, Any]) -> Grant:
    times = {name: value[name] and moment(value[name]) for name in ("created", "expires")}
    return Grant(**{**{name: value.get(name) for name in Grant.__dataclass_fields__}, **times})  # type: ignore[arg-type]


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
