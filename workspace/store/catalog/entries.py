"""Values in the log that no file operation can reach: once-only keys, tokens, links and settings."""

from __future__ import annotations

import sqlite3
from typing import Any

from workspace.store import paths
from workspace.store.catalog.rows import unpack


class Entries:
    """The queries about entries. Each is a key in a named space, and keeps the value that was last set."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, space: str, key: str) -> Any:
        """The key's value, or `None`."""
        query = "SELECT packed FROM entries WHERE space = ? AND key = ? ORDER BY seq DESC LIMIT 1"
        rows = self._db.execute(query, (space, key)).fetchall()
        return unpack(rows[0][0]).get("value") if rows else None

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
