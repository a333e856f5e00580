"""Values in the log that no file operation can reach: once-only keys, tokens, links and settings."""

from __future__ import annotations

import sqlite3
from typing import Any

from workspace.store import paths
from workspace.store.catalog.rows import unpack


class Entries:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    def get(self, space: str, key: str) -> Any:
        """The value that was last set for a key, or `None`."""
        query = "SELECT packed FROM entries WHERE space = ? AND key = ? ORDER BY seq DESC LIMIT 1"
        return next(
            (unpack(packed).get("value") for (packed,) in self.db.execute(query, (space, key)).fetchall()), None
        )

    def of(self, space: str) -> dict[str, Any]:
        rows = self.db.execute("SELECT key, packed FROM entries WHERE space = ? ORDER BY seq", (space,))
        latest = {key: unpack(packed).get("value") for key, packed in rows}
        return {key: value for key, value in latest.items() if value is not None}

    def about(self, user: str | None, prefix: str) -> list[int]:
        """The changes to the keys that were ever set for this user, if one is given, and a path beneath `prefix`."""
        rows = self.db.execute(
            "SELECT space, key, packed FROM entries WHERE (user = ? OR ? IS NULL) AND instr(packed, ?)",
            (user, user, b'"path":' if user is None or prefix else b"{"),
        )
        keys = {row[:2] for row in rows if paths.is_beneath(unpack(row[2]).get("path", ""), prefix)}
        query = "SELECT seq FROM entries WHERE space = ? AND key = ?"
        return [seq for key in keys for (seq,) in self.db.execute(query, key)]
