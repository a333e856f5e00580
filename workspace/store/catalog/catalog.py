"""The catalog: the state that the log has reached, and the one class through which it is asked and advanced."""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from workspace.backends.database import Damaged, Database
from workspace.store import paths
from workspace.store.catalog import replay, schema
from workspace.store.catalog.authorship import Authorship
from workspace.store.catalog.entries import Entries
from workspace.store.catalog.erasures import Erasures
from workspace.store.catalog.lineage import Lineage
from workspace.store.catalog.listing import Listing
from workspace.store.catalog.locks import Locks
from workspace.store.catalog.overview import Overview
from workspace.store.catalog.rows import HeadCache, manifest, one_version, unpack, version_of, versions_where
from workspace.store.catalog.schema import EACH, beneath, json_list, visible
from workspace.store.catalog.timeline import Timeline
from workspace.store.content.model import Version
from workspace.store.log import segments
from workspace.store.log.segments import Entry, Position, Scan
from workspace.store.model import Artifact, Event, artifact_of, from_milliseconds
from workspace.store.selections import EventPage

T = TypeVar("T")

_LOCK_EVENTS = ("lock", "unlock")
_FILE_EVENTS = ("put", "move", "delete")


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
    """Owns a connection to the catalog's database, and all the SQL that runs on it.

    It knows no scope: paths are global, and everything exists. A handle's calls ask a `ScopedCatalog` instead.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.authorship = Authorship(db)
        self.entries = Entries(db)
        self.erasures = Erasures(db)
        self.lineage = Lineage(db)
        self.listing = Listing(db)
        self.locks = Locks(db)
        self.overview = Overview(db)
        self.timeline = Timeline(db)

    # Following the log

    def position(self) -> Position:
        return replay.position(self._db)

    def is_at(self, packed_position: bytes) -> bool:
        return bool(self._db.execute("SELECT packed FROM position").fetchall() == [(packed_position,)])

    def advance(self, start: Position, scan: Scan, heads: HeadCache | None = None) -> bool:
        """Apply what was read from `start`. False if another process has moved the catalog from there.

        `heads`, if it was true at `start`, is kept so.
        """
        return replay.advance(self._db, start, scan, HeadCache() if heads is None else heads)

    def try_out(self, entry: Entry) -> None:
        """Apply a commit that is not written yet, within a `snapshot` for writing."""
        replay.apply(self._db, entry, HeadCache())

    def locate_again(self, number: int, segment: bytes) -> None:
        """Note where the inline content of a segment stands, now that it was compacted."""
        if not self._db.in_transaction:
            replay.locate_again(self._db, segments.commits_in(number, segment))

    def format(self) -> int:
        """The format that an upgrade in the log has reached, or 1."""
        rows = self._db.execute("SELECT number FROM marks WHERE name = 'format'").fetchall()
        return rows[0][0] if rows else 1

    @contextlib.contextmanager
    def snapshot(self, *, for_writing: bool = False) -> Iterator[None]:
        """Keep other processes' commits out of a block's queries. What the block tries out is taken back."""
        self._db.execute("BEGIN IMMEDIATE" if for_writing else "BEGIN")
        try:
            yield
        finally:
            self._db.rollback()

    # Versions

    def head(self, path: str) -> Version | None:
        head = one_version(self._db, "SELECT packed FROM heads JOIN changes USING (seq) WHERE heads.path = ?", (path,))
        if head and head.artifact.path != path:
            raise Damaged("a path leads to another's version")
        return head

    def packed_head_at(self, packed_position: bytes, path: str) -> bytes | None:
        """The row of a path's head in one statement, provided that the catalog stands at that position."""
        rows = self._db.execute(
            "SELECT changes.packed FROM position, heads CROSS JOIN changes USING (seq)"
            " WHERE only = 1 AND position.packed = ? AND heads.path = ?",
            (packed_position, path),
        ).fetchall()
        return rows[0][0] if rows else None

    def by_ref(self, ref: str) -> Version | None:
        return one_version(self._db, "SELECT packed FROM changes WHERE ref = ? AND version IS NOT NULL", (ref,))

    def by_version(self, path: str, version: int) -> Version | None:
        return one_version(self._db, "SELECT packed FROM changes WHERE path = ? AND version = ?", (path, version))

    def by_seq(self, seq: int) -> Version | None:
        return one_version(self._db, "SELECT packed FROM changes WHERE seq = ? AND version IS NOT NULL", (seq,))

    def by_seqs(self, numbers: Iterable[int]) -> list[Version]:
        return versions_where(self._db, f"seq IN {EACH}", {"each": json_list(numbers)})

    def with_refs_like(self, refs: Iterable[str], start: str, user: str | None) -> list[Version]:
        """A few of the versions that have one of these references, or one that begins with `start`."""
        rows = self._db.execute(
            f"SELECT packed FROM changes WHERE version IS NOT NULL AND {visible('changes')}"
            f" AND (ref IN {EACH} OR (ref > :start AND ref < :start || '~')) LIMIT 20",
            {"each": json_list(refs), "start": start, "user": user},
        )
        return [version_of(packed) for (packed,) in rows.fetchall()]

    def is_taken(self, ref: str) -> bool:
        query = "SELECT 1 FROM changes WHERE ref = ? UNION ALL SELECT 1 FROM gone WHERE name = ?"
        return bool(self._db.execute(query, (ref, ref)).fetchall())

    def last(self, path: str, user: str | None = None) -> Version | None:
        """The path's highest version that `user` may see, even if the path was deleted since."""
        query = f"SELECT packed FROM changes WHERE path = :path AND version IS NOT NULL AND {visible('changes')}"
        return one_version(self._db, f"{query} ORDER BY version DESC LIMIT 1", {"path": path, "user": user})

    def history(self, path: str, user: str | None = None, before: int = 2**62, limit: int = -1) -> list[Artifact]:
        """The path's last `limit` versions that are numbered below `before`, oldest first."""
        rows = self._db.execute(
            f"SELECT packed FROM changes WHERE path = :path AND version < :before AND {visible('+changes')}"
            " ORDER BY version DESC LIMIT :limit",
            {"path": path, "user": user, "before": before, "limit": limit},
        )
        return [manifest(packed) for (packed,) in reversed(rows.fetchall())]

    def versions(self, after: int, limit: int) -> list[Version]:
        query = "SELECT packed FROM changes WHERE seq > ? AND version IS NOT NULL ORDER BY seq LIMIT ?"
        return [version_of(packed) for (packed,) in self._db.execute(query, (after, limit))]

    def with_blobs_of(self, sha256: str) -> Version | None:
        query = "SELECT packed FROM changes WHERE digest = ? AND digest > 0 ORDER BY seq DESC LIMIT 1"
        found = one_version(self._db, query, (schema.digest(sha256),))
        return found if found and found.content.sha256 == sha256 else None

    def with_content(self, path: str, sha256: str) -> Artifact | None:
        """The path's latest version that has these bytes."""
        query = "SELECT packed FROM changes WHERE path = ? AND version > 0 AND instr(packed, ?) ORDER BY version DESC"
        with contextlib.closing(self._db.execute(query, (path, sha256.encode()))) as rows:
            candidates = (manifest(packed) for (packed,) in rows)
            return next((artifact for artifact in candidates if artifact.sha256 == sha256), None)

    def head_summary(self, path: str) -> HeadSummary | None:
        rows = self._db.execute("SELECT path, seq, size, hidden FROM heads WHERE path = ?", (path,)).fetchall()
        return HeadSummary(*rows[0]) if rows else None

    def head_summaries(self) -> Iterator[HeadSummary]:
        return map(HeadSummary._make, self._db.execute("SELECT path, seq, size, hidden FROM heads"))

    # Changes

    def last_seq(self) -> int:
        """The number of the last change that is an event."""
        return self._db.execute("SELECT max(seq) FROM changes").fetchone()[0] or 0

    def last_file_change(self) -> tuple[int, str]:
        """The number of the last change to any version, and what it concerns."""
        query = f"SELECT seq, ref FROM changes WHERE kind NOT IN {_LOCK_EVENTS} ORDER BY seq DESC LIMIT 1"
        rows = self._db.execute(query).fetchall()
        return rows[0] if rows else (0, "")

    def has_change(self, seq: int, subject: str) -> bool:
        """Whether this log has that change, or had it before an erasure."""
        if not seq:
            return True
        rows = self._db.execute("SELECT ref FROM changes WHERE seq = ?", (seq,)).fetchall()
        return rows == [(subject,)] if rows else self.erasures.cause(subject) is not None

    def changed_files(self, after: int, limit: int) -> list[FileChange]:
        rows = self._db.execute(
            "SELECT change.seq, change.path, change.ref, head.ref FROM changes AS change"
            " LEFT JOIN heads ON heads.path = change.path LEFT JOIN changes AS head ON head.seq = heads.seq"
            f" WHERE change.seq > ? AND change.kind IN {_FILE_EVENTS} ORDER BY change.seq LIMIT ?",
            (after, limit),
        )
        return [FileChange(*row) for row in rows.fetchall()]

    def events(
        self, after: int, prefix: str, user: str | None, limit: int, *, backwards: bool, all_records: bool
    ) -> EventPage:
        """The events beneath a prefix, and all erasures: they name no path, so any of them may concern it."""
        sign, order = ("<", "DESC") if backwards else (">", "ASC")
        end = self.last_seq()  # asked first, so that no commit can fall between the rows and their end
        place = f"AND ({beneath('+changes')} OR kind = 'erase')" if prefix else ""
        rows = self._db.execute(
            f"SELECT seq, kind, path, packed FROM changes WHERE seq {sign} :after AND {visible('changes')}"
            f" {place} ORDER BY seq {order} LIMIT :limit",
            {"after": after, "prefix": prefix, "user": user, "limit": limit},
        ).fetchall()
        asks_for_records = paths.is_record(paths.key(prefix))

        def is_listed(kind: str, path: str) -> bool:
            hidden = paths.hidden_kind(path)
            if kind == "tidy":
                return False
            if not hidden or all_records:
                return True
            return asks_for_records and hidden != paths.REPLAY and kind not in _LOCK_EVENTS

        events = [self._event(kind, unpack(packed)) for _, kind, path, packed in rows if is_listed(kind, path)]
        reached = rows[-1][0] if rows else after
        if len(rows) == limit:
            return EventPage(events, reached, False)
        return EventPage(events, 0 if backwards else max(reached, end), True)

    def _event(self, kind: str, fields: dict[str, Any]) -> Event:
        artifact = None
        if kind in ("put", "move"):
            artifact = artifact_of(fields, fields["seq"], fields["agent"], fields["time"])
        elif kind == "delete":
            deleted = self.by_ref(fields["ref"])
            artifact = deleted.artifact if deleted else None
        time = from_milliseconds(fields["time"])
        return Event(fields["seq"], kind, fields["path"], fields["agent"], time, artifact, fields.get("label", ""))

    # Checking

    def repeated_versions(self) -> list[tuple[str, int]]:
        """The paths and version numbers that the log has more than once."""
        query = "SELECT path, version FROM changes WHERE version GROUP BY 1, 2 HAVING count(*) > 1"
        return self._db.execute(query).fetchall()

    def is_mostly_free(self) -> bool:
        """Whether more than half of the file is pages that deleted rows have left."""
        free, total = (self._db.execute(f"PRAGMA {name}").fetchall()[0][0] for name in ("freelist_count", "page_count"))
        return bool(free > total / 2)

    def is_intact(self) -> bool:
        return bool(self._db.execute("PRAGMA integrity_check").fetchall() == [("ok",)])

    def fingerprint(self) -> bytes:
        """Equal for catalogs that have applied the same commits."""
        digest = hashlib.sha256()
        tables = self._db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'position'")
        for (table,) in tables.fetchall():
            for row in self._db.execute(f"SELECT * FROM {table} ORDER BY 1, 2"):
                digest.update(repr(row).encode())
        return digest.digest()


class SharedCatalog:
    """The catalog that the processes of a host share. Its database may be replaced by an empty one at any time."""

    def __init__(self, directory: str) -> None:
        self.database = Database(directory, schema.NAME, schema.SCHEMA, derived=True)
        self._connection: sqlite3.Connection | None = None
        self._catalog: Catalog

    @property
    def generation(self) -> int:
        """Rises whenever the catalog is opened anew, so that its users can drop what they remember of it."""
        return self.database.generation

    def run(self, job: Callable[[Catalog], T]) -> T:
        """Run `job`, which must be safe to repeat, with no other thread in the catalog."""

        def on_connection(db: sqlite3.Connection) -> T:
            if db is not self._connection:
                self._connection, self._catalog = db, Catalog(db)
            return job(self._catalog)

        return self.database.run(on_connection)


@contextlib.contextmanager
def temporary_catalog() -> Iterator[Catalog]:
    with contextlib.closing(sqlite3.connect("", isolation_level=None)) as db:  # "" is a file that SQLite removes
        db.executescript(schema.SCHEMA)
        yield Catalog(db)
