"""What the catalog remembers of erasures: which references and blobs are gone, and the work that is left."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

from workspace.store.catalog.rows import pack, unpack
from workspace.store.catalog.schema import EACH, json_list

_IN_HEADS = f"path IN (SELECT path FROM changes WHERE seq IN {EACH}) AND +seq IN {EACH}"


class ErasureIntent(NamedTuple):
    """An `erase` change."""

    seq: int
    time: int
    cause: str
    changes: list[int]
    refs: list[str]
    blobs: list[str]
    salt: str
    paths: dict[str, int]


class Floor(NamedTuple):
    """The highest version that was removed from a path. Later versions are numbered above it."""

    version: int
    cause: str


def path_hash(salt: str, path: str) -> str:
    return hashlib.sha256(f"{salt}/{path}".encode()).hexdigest()[:32]


def apply(db: sqlite3.Connection, fields: dict[str, Any]) -> None:
    """The changes may be blank already, so this must reach the same state whether or not they were applied."""
    intent = _intent(fields)
    numbers = {"each": json_list(intent.changes)}
    db.execute(f"DELETE FROM terms WHERE path IN (SELECT path FROM heads WHERE {_IN_HEADS})", numbers)
    db.execute(f"DELETE FROM heads WHERE {_IN_HEADS}", numbers)
    for table in ("changes", "links", "rebases", "lock_changes", "locks", "entries"):
        db.execute(f"DELETE FROM {table} WHERE seq IN {EACH}", numbers)
    db.executemany(
        "INSERT OR IGNORE INTO gone VALUES (?, ?)", ((one, intent.cause) for one in intent.refs + intent.blobs)
    )
    db.executemany(
        "INSERT INTO floors VALUES (?, ?, ?, ?)"
        " ON CONFLICT (salt, hash) DO UPDATE SET version = max(version, excluded.version), cause = excluded.cause",
        ((intent.salt, name, version, intent.cause) for name, version in intent.paths.items()),
    )
    if intent.cause == "pruned":
        # Release 0.1 did not say what its prunings left incomplete, so that may be all since their first change.
        anything = [[min(intent.changes), intent.seq, 0, intent.time]] if intent.refs and intent.changes else []
        db.executemany(
            "INSERT OR IGNORE INTO lost (start_seq, end_seq, start_time, end_time) VALUES (?, ?, ?, ?)",
            fields.get("lost", anything),
        )
    if intent.cause == "erased" or fields.get("records"):
        db.execute("REPLACE INTO marks VALUES ('purge', ?)", (intent.seq,))
    segments = Erasures(db).by_segment(intent.changes)
    db.executemany("INSERT INTO touched VALUES (?, ?)", ((segment, intent.seq) for segment in segments))
    db.execute("INSERT INTO erasures VALUES (?, NULL, ?, ?)", (intent.seq, intent.cause, pack(fields)))


class Erasures:
    """The queries about erasures and prunings."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def cause(self, name: str) -> str | None:
        """`erased` or `pruned`, if the reference or blob with this name was."""
        rows = self._db.execute("SELECT cause FROM gone WHERE name = ?", (name,)).fetchall()
        return rows[0][0] if rows else None

    def gone_among(self, names: Iterable[str]) -> set[str]:
        rows = self._db.execute(f"SELECT name FROM gone WHERE name IN {EACH}", {"each": json_list(names)})
        return {name for (name,) in rows}

    def floor(self, path: str) -> Floor | None:
        """There is one salt, and one more for each workspace from which this one was salvaged."""
        floors = []
        salt = ""
        while salt := self._db.execute("SELECT min(salt) FROM floors WHERE salt > ?", (salt,)).fetchall()[0][0]:
            query = "SELECT version, cause FROM floors WHERE salt = ? AND hash = ?"
            floors += self._db.execute(query, (salt, path_hash(salt, path))).fetchall()
        return Floor(*max(floors)) if floors else None

    def by_segment(self, numbers: Iterable[int]) -> dict[int, list[int]]:
        """These changes, grouped by the segment that holds them."""
        grouped: dict[int, list[int]] = {}
        query = "SELECT number FROM segments WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
        for seq in numbers:
            rows = self._db.execute(query, (seq,)).fetchall()
            grouped.setdefault(rows[0][0] if rows else 1, []).append(seq)
        return grouped

    def pending(self) -> list[ErasureIntent]:
        return self._intents("done IS NULL")

    def since(self, seq: int) -> list[ErasureIntent]:
        return self._intents("seq > ?", seq)

    def latest(self) -> int:
        """The number of the last change that began or finished an erasure."""
        query = "SELECT (SELECT max(seq) FROM erasures), (SELECT max(done) FROM erasures)"
        return max(number or 0 for number in self._db.execute(query).fetchall()[0])

    def latest_erased(self) -> tuple[int, int]:
        """The number of the last erasure that was no pruning, and of the last change that began or finished one."""
        seq, done = self._db.execute("SELECT max(seq), max(done) FROM erasures WHERE cause = 'erased'").fetchall()[0]
        return seq or 0, max(seq or 0, done or 0)

    def to_purge(self, after: int) -> list[ErasureIntent]:
        """What must leave no trace in the index: all that was removed from a change up to `latest_purge`.

        Pruning files promises nothing of the kind. But a later erasure of a path must also cover what was pruned of it.
        """
        return self._intents("seq > ? AND seq <= ?", after, self.latest_purge())

    def latest_purge(self) -> int:
        """The last erasure or pruning of records. A limit on their age is set to be rid of their text."""
        rows = self._db.execute("SELECT number FROM marks WHERE name = 'purge'").fetchall()
        return rows[0][0] if rows else 0

    def to_compact(self) -> tuple[list[int], int]:
        """The segments that were hit since the log was last compacted, and the last erasure that hit one."""
        rows = self._db.execute(
            "SELECT segment, max(erasure) FROM touched"
            " WHERE erasure > coalesce((SELECT number FROM marks WHERE name = 'compacted'), 0) GROUP BY segment"
        ).fetchall()
        return [segment for segment, _ in rows], max((erasure for _, erasure in rows), default=0)

    def ended_leases(self, ended_before: float) -> list[int]:
        """The changes about leases and claims that no longer stand.

        One that ended against its holder's will after that time stays, so that the holder can be told why.
        """
        unlocks = "SELECT ref, packed FROM changes WHERE kind = 'unlock' AND time > ?"
        recent = self._db.execute(unlocks, (ended_before * 1000,)).fetchall()
        kept = json_list(lease for lease, packed in recent if unpack(packed)["cause"] != "released")
        query = f"SELECT seq FROM lock_changes WHERE lease NOT IN (SELECT lease FROM locks) AND lease NOT IN {EACH}"
        return [seq for (seq,) in self._db.execute(query, {"each": kept}).fetchall()]

    def covers_copy(self, path: str, saved: float) -> bool:
        """Whether an erasure that is under way covers a plain copy of `path` that was last saved at that time."""
        erasures = (one for one in self.pending() if one.cause == "erased" and saved * 1000 <= one.time)
        return any(path_hash(one.salt, path) in one.paths for one in erasures)

    def may_hold_erased(self, first: int, last: int, since: int) -> bool:
        """Whether a copy of these segments, begun at change `since`, may hold what was erased."""
        query = (
            "SELECT 1 FROM touched JOIN erasures ON erasure = seq"
            " WHERE segment BETWEEN ? AND ? AND (done IS NULL OR done > ?) LIMIT 1"
        )
        return bool(self._db.execute(query, (first, last, since)).fetchall())

    def _intents(self, condition: str, *values: int) -> list[ErasureIntent]:
        rows = self._db.execute(f"SELECT packed FROM erasures WHERE {condition}", values).fetchall()
        return [_intent(unpack(packed)) for (packed,) in rows]


def _intent(fields: dict[str, Any]) -> ErasureIntent:
    changes, refs, blobs = (fields.get(name, []) for name in ("changes", "refs", "blobs"))
    return ErasureIntent(
        fields["seq"], fields["time"], fields["cause"], changes, refs, blobs, fields["salt"], fields.get("paths", {})
    )
