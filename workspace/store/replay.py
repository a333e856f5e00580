"""Applying commits to the catalog. The log holds resolved effects, so nothing here checks a rule or reads a clock."""

from __future__ import annotations

import hashlib
import sqlite3
import zlib
from typing import Any

import orjson

from workspace.storage.database import Damaged
from workspace.store import lines, log, paths

STEM = "catalog1"
"""Changes with the schema, so that releases never share a catalog that one of them would misread."""

SCHEMA = """
CREATE TABLE position (only INTEGER PRIMARY KEY, packed BLOB);
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, kind TEXT, path TEXT, user TEXT, ref TEXT, version INTEGER, digest INTEGER, packed BLOB
);
CREATE INDEX changes_by_ref ON changes (ref);
CREATE INDEX changes_by_path ON changes (path, version);
CREATE INDEX changes_by_digest ON changes (digest) WHERE digest IS NOT NULL;
CREATE TABLE heads (path TEXT PRIMARY KEY, key TEXT, seq INTEGER, agent TEXT, user TEXT) WITHOUT ROWID;
CREATE INDEX heads_by_key ON heads (key);
CREATE INDEX heads_by_seq ON heads (seq);
CREATE TABLE labels (label INTEGER, path TEXT, PRIMARY KEY (label, path)) WITHOUT ROWID;
CREATE INDEX labels_by_path ON labels (path);
CREATE TABLE locks (key TEXT, lease TEXT, expires INTEGER, packed BLOB, PRIMARY KEY (key, lease)) WITHOUT ROWID;
CREATE INDEX locks_by_lease ON locks (lease)
"""

_CHANGE = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


def pack(value: object) -> bytes:
    """JSON behind a checksum, since SQLite does not notice damage inside a value."""
    body = orjson.dumps(value)
    return zlib.crc32(body).to_bytes(4) + body


def unpack(packed: object) -> Any:
    if not isinstance(packed, bytes) or zlib.crc32(body := packed[4:]).to_bytes(4) != packed[:4] or not body:
        raise Damaged("a row fails its checksum")
    return orjson.loads(body)


def label(*parts: object) -> int:
    """A number that stands for a tag, or for a metadata key with its value. Matches are checked again."""
    plain = [
        int(part) if isinstance(part, float) and part.is_integer() and abs(part) < 2**63 else part for part in parts
    ]
    return int.from_bytes(hashlib.blake2b(orjson.dumps(plain), digest_size=8).digest(), signed=True)


def labels(tags: Any, metadata: dict[str, Any]) -> set[int]:
    scalars = ((name, value) for name, value in metadata.items() if not isinstance(value, list | dict))
    return {*(label(tag) for tag in tags), *(label(name, value) for name, value in scalars)}


def digest(sha256: str) -> int:
    return int(sha256[:15], 16)


def position(db: sqlite3.Connection) -> log.Position:
    row = db.execute("SELECT packed FROM position").fetchone()
    return log.Position(*unpack(row[0])) if row else log.Position()


def is_at(db: sqlite3.Connection, packed_position: bytes) -> bool:
    return bool(db.execute("SELECT packed FROM position").fetchall() == [(packed_position,)])


def advance(db: sqlite3.Connection, start: log.Position, scan: log.Scan) -> bool:
    """Apply what was read from `start`. False if another process has moved the catalog from there."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        if position(db) != start:
            return False
        for entry in scan.entries:
            apply(db, entry)
        db.execute("REPLACE INTO position VALUES (1, ?)", (pack(tuple(scan.end)),))
    return True


def apply(db: sqlite3.Connection, entry: log.Entry) -> None:
    commit = entry.commit
    cursor = 0
    for seq, change in enumerate(commit["changes"], commit["seq"]):
        fields = {**change, "seq": seq, "agent": commit["agent"], "time": commit["time"]}
        op = change["op"]
        if op == "put":
            if "blobs" not in change:
                begin, cursor = lines.inline_span(entry.line, change["ref"], cursor)
                fields["span"] = (entry.segment, entry.offset + begin, cursor - begin, "base64" in change)
                del fields["base64" if "base64" in change else "text"]
            _put(db, fields)
        elif op == "delete":
            db.execute("DELETE FROM heads WHERE path = ?", (change["path"],))
            db.execute("DELETE FROM labels WHERE path = ?", (change["path"],))
            _record(db, fields, change["ref"])
        elif op in ("lock", "claim"):
            row = (paths.key(change["path"]), change["lease"], change["expires"], pack(fields))
            db.execute("REPLACE INTO locks VALUES (?, ?, ?, ?)", row)
            if op == "lock":
                _record(db, fields, change["lease"])
        elif op == "renew":
            db.execute("UPDATE locks SET expires = ? WHERE lease = ?", (change["expires"], change["lease"]))
        elif op in ("unlock", "withdraw"):
            db.execute("DELETE FROM locks WHERE lease = ?", (change["lease"],))
            if op == "unlock":
                _record(db, fields, change["lease"])
        else:
            raise log.newer(f"a change of the kind {paths.shown(op)}")


def _put(db: sqlite3.Connection, put: dict[str, Any]) -> None:
    path, seq, user = put["path"], put["seq"], put.get("user_id")
    kind = "move" if put.get("cause") == "move" else "put"
    shared = digest(put["sha256"]) if "blobs" in put else None
    db.execute(_CHANGE, (seq, kind, path, user, put["ref"], put["version"], shared, pack(put)))
    db.execute(
        "INSERT INTO heads VALUES (?, ?, ?, ?, ?)"
        " ON CONFLICT (path) DO UPDATE SET seq = excluded.seq, agent = excluded.agent, user = excluded.user",
        (path, paths.key(path), seq, put["agent"], user),
    )
    if put["version"] > 1:
        db.execute("DELETE FROM labels WHERE path = ?", (path,))
    for number in labels(put.get("tags", ()), put.get("metadata", {})):
        db.execute("INSERT INTO labels VALUES (?, ?)", (number, path))


def _record(db: sqlite3.Connection, fields: dict[str, Any], subject: str) -> None:
    row = (fields["seq"], fields["op"], fields["path"], fields.get("user_id"), subject, None, None, pack(fields))
    db.execute(_CHANGE, row)
