"""The log as a line in time: where commits end, what stood at a path when, and which stretches were pruned."""

from __future__ import annotations

import sqlite3
from typing import Any, NamedTuple

from workspace.store.catalog.rows import unpack, version_of
from workspace.store.content.model import Version
from workspace.store.history_model import Point

FILE_CHANGES = "kind IN ('put', 'move', 'delete')"
"""The condition under which SQLite uses the index `changes_in_order`."""


class PathChange(NamedTuple):
    """A write or a deletion."""

    seq: int
    kind: str
    ref: str
    """The version that was written or deleted."""
    time: int
    packed: bytes

    @property
    def written(self) -> Version | None:
        return None if self.kind == "delete" else version_of(self.packed)

    @property
    def fields(self) -> dict[str, Any]:
        fields: dict[str, Any] = unpack(self.packed)
        return fields


_OF_A_PATH = f"SELECT seq, kind, ref, time, packed FROM changes WHERE path = ? AND {FILE_CHANGES}"


class Timeline:
    """The queries about order and time."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def end_of_commit(self, seq: int) -> int:
        """The last change of the commit that has this one."""
        rows = self._db.execute("SELECT last FROM changes WHERE seq <= ? ORDER BY seq DESC LIMIT 1", (seq,)).fetchall()
        return max(seq, rows[0][0] if rows else 0)

    def before_commit(self, seq: int) -> int:
        """The point just before the commit that has this event."""
        rows = self._db.execute("SELECT seq, last FROM changes WHERE seq <= ? ORDER BY seq DESC", (seq,))
        first = seq
        for earlier, last in rows:
            if last < seq:
                break
            first = earlier
        rows.close()
        return first - 1

    def at_time(self, milliseconds: int) -> int:
        """The end of the last commit that was made by then. Times rise with the log, but for the hosts' clocks."""
        query = "SELECT seq, time, last FROM changes WHERE seq >= ? ORDER BY seq LIMIT 1"
        found = 0
        low = 1
        high = self._db.execute("SELECT max(seq) FROM changes").fetchall()[0][0] or 0
        while low <= high:
            middle = (low + high) // 2
            seq, time, last = self._db.execute(query, (middle,)).fetchall()[0]
            if time <= milliseconds:
                found = last
                low = max(seq, last) + 1
            else:
                high = middle - 1
        return found

    def whole_again(self, point: Point) -> int | None:
        """If a version that stood at this point was pruned: the time from which nothing is missing."""
        column, value = ("seq", point.seq) if point.time is None else ("time", point.time)
        query = f"SELECT 1 FROM lost WHERE end_{column} > :value AND start_{column} <= :value LIMIT 1"
        return self.last_loss() if self._db.execute(query, {"value": value}).fetchall() else None

    def last_loss(self) -> int | None:
        """The time up to which anything was pruned."""
        time: int | None = self._db.execute("SELECT max(end_time) FROM lost").fetchall()[0][0]
        return time

    def has_lost_changes(self, since: int, until: int) -> bool:
        query = "SELECT 1 FROM lost WHERE end_seq > ? + 1 AND start_seq <= ? LIMIT 1"
        return bool(self._db.execute(query, (since, until)).fetchall())

    def last_change(self, path: str, until: int) -> PathChange | None:
        rows = self._db.execute(f"{_OF_A_PATH} AND seq <= ? ORDER BY seq DESC LIMIT 1", (path, until)).fetchall()
        return PathChange(*rows[0]) if rows else None

    def changes_after(self, path: str, seq: int, limit: int = -1) -> list[PathChange]:
        rows = self._db.execute(f"{_OF_A_PATH} AND seq > ? ORDER BY seq LIMIT ?", (path, seq, limit))
        return [PathChange(*row) for row in rows.fetchall()]

    def deletions(self, path: str) -> list[PathChange]:
        query = "SELECT seq, kind, ref, time, packed FROM changes WHERE path = ? AND kind = 'delete' ORDER BY seq"
        return [PathChange(*row) for row in self._db.execute(query, (path,)).fetchall()]

    def move_of(self, ref: str) -> PathChange | None:
        """The change that put this version at another path."""
        query = "SELECT seq, kind, ref, time, packed FROM links CROSS JOIN changes USING (seq)"
        rows = self._db.execute(f"{query} WHERE name = ? AND kind = 'move'", (ref,)).fetchall()
        return PathChange(*rows[0]) if rows else None
