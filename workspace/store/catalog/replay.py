"""Applying commits to the catalog. The log holds resolved effects, so nothing here checks a rule or reads a clock."""

from __future__ import annotations

import hashlib
import sqlite3
from typing import Any

import orjson

from workspace.store import paths
from workspace.store.catalog import erasures
from workspace.store.catalog.rows import Heads, pack, unpack
from workspace.store.log import lines, segments

STEM = "catalog2"
"""Changes with the schema, so that releases never share a catalog that one of them would misread."""

# `links` leads from a blob's key, or a parent's reference, to the versions that have it. `namings` has the changes
# about locks, by path. `segments` has the first change of each segment.
SCHEMA = f"""{erasures.SCHEMA}
CREATE TABLE position (only INTEGER PRIMARY KEY, packed BLOB);
CREATE TABLE segments (seq INTEGER PRIMARY KEY, number INTEGER);
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, kind TEXT, path TEXT, user TEXT, ref TEXT, version INTEGER, digest INTEGER, packed BLOB
);
CREATE INDEX changes_by_ref ON changes (ref);
CREATE INDEX changes_by_path ON changes (path, version);
CREATE INDEX changes_by_digest ON changes (digest) WHERE digest > 0;
CREATE INDEX changes_by_user ON changes (user) WHERE user IS NOT NULL;
CREATE TABLE heads (
    path TEXT PRIMARY KEY, key TEXT, seq INTEGER, agent TEXT, user TEXT, size INTEGER, hidden TEXT
) WITHOUT ROWID;
CREATE INDEX heads_by_key ON heads (key);
CREATE INDEX heads_by_seq ON heads (hidden, seq);
CREATE TABLE labels (label INTEGER, path TEXT, PRIMARY KEY (label, path)) WITHOUT ROWID;
CREATE INDEX labels_by_path ON labels (path);
CREATE TABLE links (seq INTEGER, name TEXT, PRIMARY KEY (seq, name)) WITHOUT ROWID;
CREATE INDEX links_by_name ON links (name);
CREATE TABLE locks (
    key TEXT, lease TEXT, expires INTEGER, seq INTEGER, packed BLOB, PRIMARY KEY (key, lease)
) WITHOUT ROWID;
CREATE INDEX locks_by_lease ON locks (lease);
CREATE TABLE namings (seq INTEGER PRIMARY KEY, key TEXT, lease TEXT, user TEXT);
CREATE INDEX namings_by_key ON namings (key);
CREATE TABLE entries (seq INTEGER PRIMARY KEY, space TEXT, key TEXT, user TEXT, packed BLOB);
CREATE INDEX entries_by_key ON entries (space, key)
"""

_CHANGE = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


def label(*parts: object) -> int:
    """A number that stands for a tag, or for a metadata key with its value. Matches are checked again."""
    plain = [
        int(part) if isinstance(part, float) and part.is_integer() and abs(part) < 2**63 else part for part in parts
    ]
    return int.from_bytes(hashlib.blake2b(orjson.dumps(plain), digest_size=8).digest(), signed=True)


def labels(tags: Any, metadata: dict[str, Any]) -> set[int]:
    scalars = ((name, value) for name, value in metadata.items() if not isinstance(value, list | dict))
    return {*(label(tag) for tag in tags), *(label(name, value) for name, value in scalars)}


def owner_label(user: str | None) -> int:
    """Records have one, so that a user's are found without passing over the others'."""
    return label("owner", "is", user)


def digest(sha256: str) -> int:
    return int(sha256[:15], 16)


def position(db: sqlite3.Connection) -> segments.Position:
    row = db.execute("SELECT packed FROM position").fetchone()
    return segments.Position(*unpack(row[0])) if row else segments.Position()


def is_at(db: sqlite3.Connection, packed_position: bytes) -> bool:
    return bool(db.execute("SELECT packed FROM position").fetchall() == [(packed_position,)])


def advance(db: sqlite3.Connection, start: segments.Position, scan: segments.Scan, heads: Heads | None = None) -> bool:
    """Apply what was read from `start`. False if another process has moved the catalog from there.

    `heads`, if it was true at `start`, is kept so.
    """
    db.execute("BEGIN IMMEDIATE")
    with db:
        places = pack(tuple(scan.end)), pack(tuple(start))
        if not db.execute("UPDATE position SET packed = ? WHERE packed = ?", places).rowcount:
            if position(db) != start:
                return False
            db.execute("REPLACE INTO position VALUES (1, ?)", places[:1])
        segment = start.segment if start.named_at else 0
        for entry in scan.entries:
            if segment != (segment := entry.segment):
                db.execute("INSERT INTO segments VALUES (?, ?)", (entry.commit["seq"], segment))
            apply(db, entry, heads)
    return True


def apply(db: sqlite3.Connection, entry: segments.Entry, heads: Heads | None = None) -> None:
    commit, heads = entry.commit, Heads() if heads is None else heads
    cursor = 0
    for seq, change in enumerate(commit["changes"], commit["seq"]):
        fields = {**change, "seq": seq, "agent": commit["agent"], "time": commit["time"]}
        op = change["op"]
        if op == "put":
            if "blobs" not in change:
                begin, cursor = lines.inline_span(entry.line, change["ref"], cursor)
                fields["span"] = (entry.segment, entry.offset + begin, cursor - begin, "base64" in change)
                del fields["base64" if "base64" in change else "text"]
            heads.note(change["path"], _put(db, fields))
        elif op == "delete":
            heads.pop(change["path"], None)
            db.execute("DELETE FROM heads WHERE path = ?", (change["path"],))
            db.execute("DELETE FROM labels WHERE path = ?", (change["path"],))
            _record(db, fields, change["ref"])
        elif op in ("lock", "claim"):
            row = (paths.key(change["path"]), change["lease"], change["expires"], seq, pack(fields))
            db.execute("REPLACE INTO locks VALUES (?, ?, ?, ?, ?)", row)
            if op == "lock":
                _record(db, fields, change["lease"])
        elif op == "renew":
            db.execute("UPDATE locks SET expires = ? WHERE lease = ?", (change["expires"], change["lease"]))
        elif op in ("unlock", "withdraw"):
            db.execute("DELETE FROM locks WHERE lease = ?", (change["lease"],))
            if op == "unlock":
                _record(db, fields, change["lease"])
        elif op == "set":
            about = (change["space"], change["key"], change.get("user_id"))
            db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", (seq, *about, pack(fields)))
        elif op == "erase":
            heads.clear()
            erasures.apply(db, fields)
            if "changes" in change:
                brief = {name: fields[name] for name in ("op", "seq", "agent", "time")}
                _record(db, {**brief, "path": ""}, commit["id"])
        elif op == "erased":
            db.execute("UPDATE erasures SET done = ? WHERE seq = ?", (seq, change["erasure"]))
        elif op != "blank":
            raise segments.newer(f"a change of the kind {paths.shown(op)}")
        if op in ("lock", "unlock", "claim"):
            naming = (seq, paths.key(change["path"]), change["lease"], change.get("user_id"))
            db.execute("INSERT INTO namings VALUES (?, ?, ?, ?)", naming)


def _put(db: sqlite3.Connection, put: dict[str, Any]) -> bytes:
    path, seq, user = put["path"], put["seq"], put.get("user_id")
    kind = "move" if put.get("cause") == "move" else "put"
    number = digest(put["sha256"]) * (1 if "blobs" in put else -1)  # only what is in blobs can be shared
    db.execute(_CHANGE, (seq, kind, path, user, put["ref"], put["version"], number, packed := pack(put)))
    db.execute(
        "INSERT INTO heads VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (path) DO UPDATE"
        " SET seq = excluded.seq, agent = excluded.agent, user = excluded.user, size = excluded.size",
        (path, paths.key(path), seq, put["agent"], user, put["size"], hidden := paths.hidden_kind(path)),
    )
    if "parents" in put or "blobs" in put:
        for name in {*put.get("parents", ()), *(blob["key"] for blob in put.get("blobs", ()))}:
            db.execute("INSERT INTO links VALUES (?, ?)", (seq, name))
    if put["version"] > 1:
        db.execute("DELETE FROM labels WHERE path = ?", (path,))
    if hidden or "tags" in put or "metadata" in put:
        for number in labels(put.get("tags", ()), put.get("metadata", {})) | ({owner_label(user)} if hidden else set()):
            db.execute("INSERT INTO labels VALUES (?, ?)", (number, path))
    return packed


def _record(db: sqlite3.Connection, fields: dict[str, Any], subject: str) -> None:
    row = (fields["seq"], fields["op"], fields["path"], fields.get("user_id"), subject, None, None, pack(fields))
    db.execute(_CHANGE, row)
