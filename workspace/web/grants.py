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
_SECRET_PREFIXES = {"token": "wst_", "link": "wsl_"}


@dataclass(frozen=True)
class Grant:
    """What a token or a share link allows.

    Attributes:
        id: Names it in listings, and revokes it. It opens nothing.
        kind: `token` or `link`.
        agent: Who acts with a token, or who made a link.
        path: The folder that a token opens, or the folder or file that a link shows.
        is_folder: Whether `path` is a folder.
        ref: The one version that a link shows, if it does not follow the file.
        user_id: The end user to whose files it is confined, if any.
        read_only: Whether it may change nothing.
        created: When it was made, in UTC.
        expires: When it ends, or `None` for never.
        outputs: Whether a link shows the tools' outputs beneath `_agents/`.
    """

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
    outputs: bool


def create_token(ws: Workspace, agent: str, scope: str, read_only: bool, expires: object) -> tuple[str, Grant]:
    """Let `agent` into a folder, for the acting user. Returns the secret, which is stored nowhere, and the grant."""
    fields = {
        "agent": checks.name(agent, "agent"),
        "path": _folder_from_root(ws, scope),
        "is_folder": True,
        "user_id": _acting_user(ws),
        "read_only": read_only,
    }
    return _create(ws, "token", fields, expires)


def create_link(ws: Workspace, target: str, expires: object, *, outputs: bool = False) -> tuple[str, Grant]:
    """A path's link follows its versions. One to `path@3` or to a reference shows just that version."""
    access = access_of(ws)
    folder = access.paths.prefix(target)
    names_a_folder = not folder or target.endswith("/") or bool(access.children(folder, "", 1))
    shown = _shared_folder(ws, folder) if names_a_folder else _shared_file(ws, target)
    return _create(ws, "link", {**shown, "agent": ws.agent, "read_only": True, "outputs": outputs}, expires)


def find(ws: Workspace, secret: str) -> Grant | None:
    """The grant that a secret opens, unless it has expired or was revoked."""
    value = access_of(ws).entry(_SPACE, _hash(secret))
    if value is None or _has_expired(ws, value):
        return None
    return _grant(value)


def listed(ws: Workspace) -> list[Grant]:
    values = access_of(ws).entries(_SPACE).values()
    return [_grant(value) for value in values if not _has_expired(ws, value)]


def revoke(ws: Workspace, name: str) -> Grant:
    """`name` is the id, the token or the link."""
    name = name.strip()
    secrets = [part for part in name.split("/") if part.startswith(tuple(_SECRET_PREFIXES.values()))]
    hashes = [_hash(secret) for secret in secrets]
    for key, value in access_of(ws).entries(_SPACE).items():
        if value["id"] == name or key in hashes:
            _commit(ws, SetEntry(_SPACE, key, None))
            return _grant(value)
    raise NotFound("There is no such token or link.", "`workspace token list` shows their ids.")


def _shared_folder(ws: Workspace, folder: str) -> dict[str, Any]:
    if not ws.list(folder, limit=1):
        raise NotFound(f"There is nothing in {folder}/.", "`workspace list` shows the folders.")
    return {"path": _folder_from_root(ws, folder), "is_folder": True, "user_id": _acting_user(ws)}


def _shared_file(ws: Workspace, target: str) -> dict[str, Any]:
    artifact = ws.stat(target)
    if paths.hidden_kind(artifact.path):
        raise InvalidInput("Actions, tasks and memories cannot be shared.", "copy what you mean into a file.")
    names_a_version = access_of(ws).paths.address(target) != paths.Address(path=artifact.path)
    return {
        "path": artifact.path,
        "is_folder": False,
        "ref": artifact.ref if names_a_version else None,
        "user_id": artifact.user_id or _acting_user(ws),
    }


def _create(ws: Workspace, kind: str, fields: dict[str, Any], expires: object) -> tuple[str, Grant]:
    now = _now_in_milliseconds(ws)
    end = None
    if expires not in (None, "never"):
        end = now + int(1000 * checks.duration(expires, "expires"))
    value = {**fields, "id": f"{kind}_{token(8)}", "kind": kind, "created": now, "expires": end}
    secret = _SECRET_PREFIXES[kind] + token(40)
    # The entry names its path and its user, so that erasing either ends the grant.
    _commit(ws, SetEntry(_SPACE, _hash(secret), value, path=value["path"], user_id=value["user_id"]))
    return secret, _grant(value)


def _commit(ws: Workspace, change: SetEntry) -> None:
    access = access_of(ws)
    access.commit(Commit(access.acting.who(), [change], durable=True))


def _grant(value: dict[str, Any]) -> Grant:
    return Grant(
        id=value["id"],
        kind=value["kind"],
        agent=value["agent"],
        path=value["path"],
        is_folder=value["is_folder"],
        ref=value.get("ref"),
        user_id=value.get("user_id"),
        read_only=value["read_only"],
        created=from_milliseconds(value["created"]),
        expires=None if value["expires"] is None else from_milliseconds(value["expires"]),
        outputs=value.get("outputs", False),
    )


def _has_expired(ws: Workspace, value: dict[str, Any]) -> bool:
    return value["expires"] is not None and value["expires"] <= _now_in_milliseconds(ws)


def _now_in_milliseconds(ws: Workspace) -> int:
    return int(access_of(ws).now() * 1000)


def _folder_from_root(ws: Workspace, folder: str) -> str:
    return access_of(ws.scoped(folder)).scope.folder


def _acting_user(ws: Workspace) -> str | None:
    return access_of(ws).acting.who().user_id


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
