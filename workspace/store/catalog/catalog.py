"""Questions about the state that the log has reached."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

from workspace.backends.database import Damaged
from workspace.store import paths
from workspace.store.catalog.entries import Entries
from workspace.store.catalog.erasures import Erasures, Floor, each
from workspace.store.catalog.replay import digest
from workspace.store.catalog.rows import unpack
from workspace.store.content.model import Blob, Content, Span, Version
from workspace.store.model import Artifact, Event, artifact_of, moment

VISIBLE = "(:user IS NULL OR {0}.user IS NULL OR {0}.user = :user)"
BENEATH = "({0}.path >= :prefix AND {0}.path < :prefix || '0' AND ({0}.path = :prefix OR {0}.path >= :prefix || '/'))"
_LOCKS = ("lock", "unlock")


class Hold(NamedTuple):
    """One path of a lease, or of a waiter's claim to be next."""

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
    outer: bool = False
    """Whether it is on a folder around the room from which it is seen."""

    def lapse(self, now: float, is_dead: Callable[[str], bool]) -> str | None:
        """Why anybody may end it at this millisecond, if they may."""
        if self.process is not None and is_dead(self.process):
            return "died"
        return "expired" if self.expires <= now else None


class FileChange(NamedTuple):
    """A write or a deletion of the version `ref`, with the reference of the path's head as it is now."""

    seq: int
    path: str
    ref: str
    head: str | None


class HeadSummary(NamedTuple):
    path: str
    seq: int
    size: int
    kind: str


class Catalog:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    @property
    def erasures(self) -> Erasures:
        return Erasures(self.db)

    @property
    def entries(self) -> Entries:
        return Entries(self.db)

    @property
    def whole(self) -> Catalog:
        """The whole workspace's, where this is a room's."""
        return self

    def to_global(self, path: str) -> str:
        """A path as the whole workspace knows it."""
        return path

    def shown(self, artifact: Artifact) -> Artifact | None:
        """A manifest of the whole workspace as it is seen from here, if it is."""
        return artifact

    def floor(self, path: str) -> Floor | None:
        return self.erasures.floor(self.to_global(path))

    def head(self, path: str) -> Version | None:
        head = self.one("SELECT packed FROM heads JOIN changes USING (seq) WHERE heads.path = ?", path)
        if head and head.artifact.path != path:
            raise Damaged("a path leads to another's version")
        return head

    def by_ref(self, ref: str) -> Version | None:
        return self.one("SELECT packed FROM changes WHERE ref = ? AND version IS NOT NULL", ref)

    def is_taken(self, ref: str) -> bool:
        query = "SELECT 1 FROM changes WHERE ref = ? UNION ALL SELECT 1 FROM gone WHERE name = ?"
        return bool(self.db.execute(query, (ref, ref)).fetchall())

    def by_version(self, path: str, version: int) -> Version | None:
        return self.one("SELECT packed FROM changes WHERE path = ? AND version = ?", path, version)

    def last(self, path: str, user: str | None = None) -> Version | None:
        """The path's highest version that `user` may see, even if the path was deleted since."""
        return self.one(
            "SELECT packed FROM changes WHERE path = ? AND version IS NOT NULL"
            " AND (? IS NULL OR user IS NULL OR user = ?) ORDER BY version DESC LIMIT 1",
            path,
            user,
            user,
        )

    def with_blobs_of(self, sha256: str) -> Version | None:
        found = self.one(
            "SELECT packed FROM changes WHERE digest = ? AND digest > 0 ORDER BY seq DESC LIMIT 1", digest(sha256)
        )
        return found if found and found.content.sha256 == sha256 else None

    def with_content(self, path: str, sha256: str) -> Artifact | None:
        """The path's latest version that has these bytes."""
        query = "SELECT packed FROM changes WHERE path = ? AND version > 0 AND instr(packed, ?) ORDER BY version DESC"
        with contextlib.closing(self.db.execute(query, (path, sha256.encode()))) as rows:
            return next((found for (packed,) in rows if (found := manifest(packed)).sha256 == sha256), None)

    def by_seq(self, seq: int) -> Version | None:
        return self.one("SELECT packed FROM changes WHERE seq = ? AND version IS NOT NULL", seq)

    def by_seqs(self, numbers: list[int]) -> list[Version]:
        return self.where("seq IN (SELECT value FROM json_each(?))", (each(numbers),))

    def head_summary(self, path: str) -> HeadSummary | None:
        rows = self.db.execute("SELECT path, seq, size, hidden FROM heads WHERE path = ?", (path,)).fetchall()
        return HeadSummary(*rows[0]) if rows else None

    def head_summaries(self) -> Iterator[HeadSummary]:
        return map(HeadSummary._make, self.db.execute("SELECT path, seq, size, hidden FROM heads"))

    def last_file_change(self) -> tuple[int, str]:
        """The number of the last change to any version, and what it concerns."""
        rows = self.db.execute(f"SELECT seq, ref FROM changes WHERE kind NOT IN {_LOCKS} ORDER BY seq DESC LIMIT 1")
        return next(iter(rows.fetchall()), (0, ""))

    def has_change(self, seq: int, subject: str) -> bool:
        """Whether this log has that change, or had it before an erasure."""
        rows = self.db.execute("SELECT ref FROM changes WHERE seq = ?", (seq,)).fetchall()
        return not seq or rows == [(subject,)] or (not rows and self.erasures.cause(subject) is not None)

    def history(self, path: str) -> list[Artifact]:
        query = "SELECT packed FROM changes WHERE path = ? AND version > 0 ORDER BY version"
        return [manifest(packed) for (packed,) in self.db.execute(query, (path,))]

    def latest_versions(self, path: str, before: int, limit: int) -> list[Artifact]:
        query = "SELECT packed FROM changes WHERE path = ? AND version < ? ORDER BY version DESC LIMIT ?"
        return [manifest(packed) for (packed,) in self.db.execute(query, (path, before, limit))]

    def file_changes(self, prefix: str, after: int, end: int, limit: int) -> list[dict[str, Any]]:
        """The writes and deletions beneath a prefix, in order, as the catalog keeps them."""
        rows = self.db.execute(
            "SELECT packed FROM changes WHERE seq > :after AND seq <= :end AND kind IN ('put', 'move', 'delete')"
            f" AND {BENEATH.format('+changes') if prefix else 1} ORDER BY seq LIMIT :limit",
            {"after": after, "end": end, "prefix": prefix, "limit": limit},
        )
        return [unpack(packed) for (packed,) in rows]

    def versions(self, after: int, limit: int) -> list[Version]:
        query = "SELECT packed FROM changes WHERE seq > ? AND version IS NOT NULL ORDER BY seq LIMIT ?"
        return [version_of(packed) for (packed,) in self.db.execute(query, (after, limit))]

    def neighbours(self, key: str, *, above: bool) -> Generator[tuple[str, str]]:
        """Live paths with their keys, going outwards from `key`. One with that very key comes first of those above."""
        order = "key >= ? ORDER BY key" if above else "key < ? ORDER BY key DESC"
        cursor = self.db.execute(f"SELECT key, path FROM heads WHERE {order}", (key,))
        try:
            yield from cursor
        finally:
            cursor.close()  # an open cursor would keep this connection at an old snapshot

    def nearest(self, key: str) -> list[str]:
        """The first of the neighbours on each side."""
        query = (
            "SELECT (SELECT path FROM heads WHERE key < ? ORDER BY key DESC LIMIT 1),"
            " (SELECT path FROM heads WHERE key >= ? ORDER BY key LIMIT 1)"
        )
        return [path for path in self.db.execute(query, (key, key)).fetchall()[0] if path]

    def is_folder(self, path: str, user: str | None) -> bool:
        query = f"SELECT 1 FROM heads WHERE path > :path || '/' AND path < :path || '0' AND {VISIBLE.format('heads')}"
        return bool(self.db.execute(f"{query} LIMIT 1", {"path": path, "user": user}).fetchall())

    def changed_files(self, after: int, limit: int) -> list[FileChange]:
        rows = self.db.execute(
            "SELECT change.seq, change.path, change.ref, head.ref FROM changes AS change"
            " LEFT JOIN heads ON heads.path = change.path LEFT JOIN changes AS head ON head.seq = heads.seq"
            " WHERE change.seq > ? AND change.kind IN ('put', 'move', 'delete') ORDER BY change.seq LIMIT ?",
            (after, limit),
        )
        return [FileChange(*row) for row in rows.fetchall()]

    def last_seq(self) -> int:
        """The number of the last change that is an event."""
        return self.db.execute("SELECT max(seq) FROM changes").fetchone()[0] or 0

    def events(
        self, after: int, prefix: str, user: str | None, limit: int, *, backwards: bool = False
    ) -> tuple[list[Event], int]:
        """Events, and the change up to which there are no others. Going `backwards`, that is 0 at the beginning."""
        sign, order = ("<", "DESC") if backwards else (">", "ASC")
        end, asks = self.last_seq(), paths.is_record(paths.key(prefix))
        beneath = f"AND {BENEATH.format('+changes')}" if prefix else ""  # `+` keeps SQLite to the order of `seq`
        rows = self.db.execute(
            f"SELECT seq, kind, path, packed FROM changes WHERE seq {sign} :after AND {VISIBLE.format('changes')}"
            f" {beneath} ORDER BY seq {order} LIMIT :limit",
            {"after": after, "prefix": prefix, "user": user, "limit": limit},
        ).fetchall()
        events = [
            self._event(kind, unpack(packed))
            for _, kind, path, packed in rows
            if not (hidden := paths.hidden_kind(path)) or (asks and hidden != paths.REPLAY and kind not in _LOCKS)
        ]
        reached = rows[-1][0] if rows else after
        return events, reached if len(rows) == limit else 0 if backwards else max(reached, end)

    def holds(self) -> list[Hold]:
        return self._holds("1")

    def check_holds(self) -> None:
        """A lock whose key was damaged would be missed, and never be read so that its checksum could tell."""
        if any(hold.key != paths.key(hold.path) for hold in self.holds()):
            raise Damaged("a lock is filed under another path")

    def holds_of(self, lease: str) -> list[Hold]:
        return self._holds("lease = ?", lease)

    def holds_touching(self, key: str) -> list[Hold]:
        """Locks and claims on the path, on a folder above it, or on anything beneath it."""
        if not key:
            return self.holds()
        if not self.db.execute("SELECT 1 FROM locks LIMIT 1").fetchall():
            return []
        above = list(paths.enclosing(key))
        marks = ",".join("?" * len(above))
        return self._holds(f"key IN ({marks}) OR (key > ? AND key < ?)", *above, key, f"{key[:-1]}\x02")

    def ending(self, lease: str) -> dict[str, Any] | None:
        """The change that ended a lease."""
        row = self.db.execute("SELECT packed FROM changes WHERE ref = ? AND kind = 'unlock' LIMIT 1", (lease,))
        return next((unpack(packed) for (packed,) in row.fetchall()), None)

    def one(self, query: str, *arguments: object) -> Version | None:
        rows = self.db.execute(query, arguments).fetchall()
        return version_of(rows[0][0]) if rows else None

    def where(self, condition: str, values: Any) -> list[Version]:
        rows = self.db.execute(f"SELECT packed FROM changes WHERE +version IS NOT NULL AND {condition}", values)
        return sorted((version_of(packed) for (packed,) in rows), key=lambda version: version.artifact.seq)

    def _holds(self, condition: str, *arguments: object) -> list[Hold]:
        rows = self.db.execute(f"SELECT key, expires, packed FROM locks WHERE {condition}", arguments).fetchall()
        holds = (_hold(key, expires, unpack(packed)) for key, expires, packed in rows)
        return sorted(holds, key=lambda hold: hold.seq) if rows else []

    def _event(self, kind: str, fields: dict[str, Any]) -> Event:
        artifact = None
        if kind in ("put", "move"):
            artifact = artifact_of(fields, fields["seq"], fields["agent"], fields["time"])
        elif kind == "delete" and (deleted := self.by_ref(fields["ref"])):
            artifact = deleted.artifact
        return Event(fields["seq"], kind, fields["path"], fields["agent"], moment(fields["time"]), artifact)


def head_at(db: sqlite3.Connection, packed_position: bytes, path: str) -> bytes | None:
    """The row of a path's head in one statement, provided that the catalog stands at that position."""
    rows = db.execute(
        "SELECT changes.packed FROM position, heads CROSS JOIN changes USING (seq)"
        " WHERE only = 1 AND position.packed = ? AND heads.path = ?",
        (packed_position, path),
    ).fetchall()
    return rows[0][0] if rows else None


def manifest(packed: bytes) -> Artifact:
    put = unpack(packed)
    return artifact_of(put, put["seq"], put["agent"], put["time"])


def version_of(packed: bytes) -> Version:
    put = unpack(packed)
    source = Span(*put["span"]) if "span" in put else [*map(Blob.from_fields, put["blobs"])]
    return Version(
        artifact_of(put, put["seq"], put["agent"], put["time"]),
        Content(put["size"], put["sha256"], source),
        put.get("cause"),
    )


def _hold(key: str, expires: int, fields: dict[str, Any]) -> Hold:
    return Hold(
        fields["path"],
        key,
        fields["lease"],
        fields["seq"],
        fields["op"] == "lock",
        fields["agent"],
        fields.get("user_id"),
        fields.get("reason", ""),
        expires,
        fields.get("ttl", 0),
        fields.get("process"),
        fields.get("edits", False),
    )
