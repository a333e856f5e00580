"""Values in the log that no file operation can reach: once-only keys, tokens, links and settings."""

from __future__ import annotations

import hashlib
import sqlite3
from typing import Any

from workspace.store import paths
from workspace.store.catalog.rows import unpack
from workspace.store.scope import Scope


def part_of(scope: Scope) -> str:
    """Stands for a folder and then for a user, if there is one. It outlives their erasure, so it names neither."""
    names = [scope.folder] if scope.user_id is None else [scope.folder, scope.user_id]
    return "".join(hashlib.sha256(name.encode()).hexdigest()[:16] for name in names)


class Entries:
    """The queries about entries. Each is a key in a named space, and keeps the value that was last set."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, space: str, key: str) -> Any:
        """The key's value, or `None`."""
        query = "SELECT packed FROM entries WHERE space = ? AND key = ? ORDER BY seq DESC LIMIT 1"
        rows = self._db.execute(query, (space, key)).fetchall()
        return unpack(rows[0][0]).get("value") if rows else None

    def seen_by(self, space: str, scope: Scope, key: str | None = None) -> dict[str, Any]:
        """The values, or one key's, in a space of which each scope and user has its own part."""
        query = f"SELECT key, packed FROM entries WHERE space = :space {'' if key is None else 'AND key = :key'}"
        own = part_of(scope)
        latest = {}
        for name, packed in self._db.execute(f"{query} ORDER BY seq", {"space": space, "key": key}).fetchall():
            change = unpack(packed)
            part = change.get("part", own)  # release 0.1 named none
            if part.startswith(own) or own.startswith(part):  # as with files, nobody's is every user's
                latest[name] = change.get("value")
        return {name: value for name, value in latest.items() if value is not None}

    def set_before(self, space: str, time: float) -> list[int]:
        """The changes in a space that were made before that many seconds since 1970."""
        rows = self._db.execute("SELECT seq, packed FROM entries WHERE space = ?", (space,))
        return [seq for seq, packed in rows if unpack(packed)["time"] < time * 1000]

    def of(self, space: str) -> dict[str, Any]:
        rows = self._db.execute("SELECT key, packed FROM entries WHERE space = ? ORDER BY seq", (space,))
        latest = {key: unpack(packed).get("value") for key, packed in rows}
        return {key: value for key, value in latest.items() if value is not None}

    def about(self, user: str | None, prefix: str) -> list[int]:
        """The changes to the keys that were ever set for this user, if one is given, and a path beneath `prefix`."""
        needs_a_path = user is None or bool(prefix)
        rows = self._db.execute(
            "SELECT space, key, packed FROM entries WHERE (user = ? OR ? IS NULL) AND instr(packed, ?)",
            (user, user, b'"path":' if needs_a_path else b"{"),
        )
        keys = {(space, key) for space, key, packed in rows if paths.is_beneath(unpack(packed).get("path", ""), prefix)}
        query = "SELECT seq FROM entries WHERE space = ? AND key = ?"
        return [seq for key in keys for (seq,) in self._db.execute(query, key)]
