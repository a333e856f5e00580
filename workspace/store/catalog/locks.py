"""The locks and claims that stand, and the changes that were about them."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple

import orjson

from workspace.backends.database import Damaged
from workspace.store import paths
from workspace.store.catalog.rows import unpack
from workspace.store.catalog.schema import visible


class Hold(NamedTuple):
    """One path of a lease or, if it is not `granted`, of a waiter's claim to be next."""

    path: str
    key: str
    lease: str
    seq: int
    granted: bool
    agent: str
    user_id: str | None
    reason: str
    expires: int
    ttl: int
    process: str | None
    edits: bool
    hidden: bool = False
    """Whether it is in a scope's way without being shown there. It has neither its path nor its reason then."""

    def lapse(self, now: float, is_dead: Callable[[str], bool]) -> str | None:
        """Why anybody may end it at this millisecond, if they may."""
        if self.process is not None and is_dead(self.process):
            return "died"
        return "expired" if self.expires <= now else None


class Ending(NamedTuple):
    """How a lease ended."""

    cause: str
    agent: str
    path: str | None
    user_id: str | None


class LockChange(NamedTuple):
    seq: int
    lease: str


class Locks:
    """The queries about locks. Holds come oldest first."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def all(self) -> list[Hold]:
        return self._holds("1")

    def of(self, lease: str) -> list[Hold]:
        return self._holds("lease = ?", lease)

    def leases_of_process(self, process: str) -> set[str]:
        return {hold.lease for hold in self._holds("instr(packed, ?)", process.encode()) if hold.process == process}

    def acquired_by(self, agent: str) -> list[Hold]:
        """The agent's locks that are tied to no process."""
        likely = self._holds("instr(packed, ?) AND NOT instr(packed, ?)", orjson.dumps(agent), b'"process":')
        return [hold for hold in likely if hold.granted and hold.agent == agent]

    def touching(self, key: str) -> list[Hold]:
        """Locks and claims on the path, on a folder above it, or on anything beneath it."""
        if not key:
            return self.all()
        if not self._db.execute("SELECT 1 FROM locks LIMIT 1").fetchall():
            return []
        above = list(paths.enclosing(key))
        marks = ",".join("?" * len(above))
        return self._holds(f"key IN ({marks}) OR (key > ? AND key < ?)", *above, key, _past(key))

    def ending(self, lease: str) -> Ending | None:
        query = "SELECT packed FROM changes WHERE ref = ? AND kind = 'unlock' LIMIT 1"
        rows = self._db.execute(query, (lease,)).fetchall()
        if not rows:
            return None
        fields = unpack(rows[0][0])
        return Ending(fields["cause"], fields["agent"], fields["path"], fields.get("user_id"))

    def changes_at(self, key: str) -> list[LockChange]:
        """Every lock, unlock and claim that names this path."""
        rows = self._db.execute("SELECT seq, lease FROM lock_changes WHERE key = ?", (key,))
        return [LockChange(*row) for row in rows]

    def changes_beneath(self, key: str, owner: str | None, seen_by: str | None) -> list[LockChange]:
        """The same for a whole folder. With an `owner`, only that user's."""
        place = "key >= :key AND key < :end" if key else "1"
        rows = self._db.execute(
            f"SELECT seq, lease FROM lock_changes WHERE {place} AND {visible('lock_changes')}"
            " AND (:owner IS NULL OR user = :owner)",
            {"key": key, "end": _past(key), "user": seen_by, "owner": owner},
        )
        return [LockChange(*row) for row in rows]

    def check(self) -> None:
        """A lock whose key was damaged would be missed, and never be read so that its checksum could tell."""
        if any(hold.key != paths.key(hold.path) for hold in self.all()):
            raise Damaged("a lock is filed under another path")

    def _holds(self, condition: str, *values: object) -> list[Hold]:
        rows = self._db.execute(f"SELECT key, expires, packed FROM locks WHERE {condition}", values).fetchall()
        holds = [_hold(key, expires, unpack(packed)) for key, expires, packed in rows]
        return sorted(holds, key=lambda hold: hold.seq)


def _past(key: str) -> str:
    """The first key after all that are beneath this one."""
    return f"{key[:-1]}\x02"


def _hold(key: str, expires: int, fields: dict[str, Any]) -> Hold:
    return Hold(
        path=fields["path"],
        key=key,
        lease=fields["lease"],
        seq=fields["seq"],
        granted=fields["op"] == "lock",
        agent=fields["agent"],
        user_id=fields.get("user_id"),
        reason=fields.get("reason", ""),
        expires=expires,
        ttl=fields.get("ttl", 0),
        process=fields.get("process"),
        edits=fields.get("edits", False),
    )
