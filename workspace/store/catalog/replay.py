"""Applying commits to the catalog. The log holds resolved effects, so nothing here checks a rule or reads a clock."""

from __future__ import annotations

import sqlite3
from typing import Any

from workspace.store import paths
from workspace.store.catalog import erasures, schema
from workspace.store.catalog.rows import HeadCache, pack, unpack
from workspace.store.log import lines, segments
from workspace.store.log.segments import Entry, Position, Scan

_INSERT_CHANGE = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)"


def position(db: sqlite3.Connection) -> Position:
    row = db.execute("SELECT packed FROM position").fetchone()
    return Position(*unpack(row[0])) if row else Position()


def advance(db: sqlite3.Connection, start: Position, scan: Scan, heads: HeadCache) -> bool:
    db.execute("BEGIN IMMEDIATE")
    with db:
        end = pack(tuple(scan.end))
        moved = db.execute("UPDATE position SET packed = ? WHERE packed = ?", (end, pack(tuple(start)))).rowcount
        if not moved:  # another process came first, or the catalog is new and has no row yet
            if position(db) != start:
                return False
            db.execute("REPLACE INTO position VALUES (1, ?)", (end,))
        segment = start.segment if start.named_at else 0  # the last one that has a commit
        for entry in scan.entries:
            if entry.segment != segment:
                segment = entry.segment
                db.execute("INSERT INTO segments VALUES (?, ?)", (entry.commit["seq"], segment))
            apply(db, entry, heads)
    return True


def apply(db: sqlite3.Connection, entry: Entry, heads: HeadCache) -> None:
    commit = entry.commit
    content_end = 0  # how far into the line inline content has been located
    for seq, change in enumerate(commit["changes"], commit["seq"]):
        fields = {**change, "seq": seq, "agent": commit["agent"], "time": commit["time"]}
        op = change["op"]
        if op == "put":
            if "blobs" not in change:  # the catalog keeps where the content is, and not the content
                start, content_end = lines.inline_span(entry.line, change["ref"], content_end)
                fields["span"] = (entry.segment, entry.offset + start, content_end - start, "base64" in change)
                del fields["base64" if "base64" in change else "text"]
            heads.remember(change["path"], _put(db, fields))
        elif op == "delete":
            heads.pop(change["path"], None)
            db.execute("DELETE FROM heads WHERE path = ?", (change["path"],))
            db.execute("DELETE FROM terms WHERE path = ?", (change["path"],))
            _add_event(db, fields, change["ref"])
        elif op in ("lock", "claim", "renew", "unlock", "withdraw"):
            _change_lease(db, fields)
        elif op == "set":
            row = (seq, change["space"], change["key"], change.get("user_id"), pack(fields))
            db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", row)
        elif op == "erase":
            heads.clear()
            erasures.apply(db, fields)
            if "changes" in change:
                event = {"op": op, "seq": seq, "agent": commit["agent"], "time": commit["time"], "path": ""}
                _add_event(db, event, commit["id"])
        elif op == "erased":
            db.execute("UPDATE erasures SET done = ? WHERE seq = ?", (seq, change["erasure"]))
        elif op != "blank":
            raise segments.newer(f"a change of the kind {paths.shown(op)}")


def _put(db: sqlite3.Connection, put: dict[str, Any]) -> bytes:
    path, seq, user = put["path"], put["seq"], put.get("user_id")
    kind = "move" if put.get("cause") == "move" else "put"
    hidden = paths.hidden_kind(path)
    packed = pack(put)
    digest = schema.digest(put["sha256"])
    if "blobs" not in put:
        digest = -digest  # which keeps it out of the index: only what is in blobs can be shared
    db.execute(_INSERT_CHANGE, (seq, kind, path, user, put["ref"], put["version"], digest, packed))
    db.execute(
        "INSERT INTO heads VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (path) DO UPDATE"
        " SET seq = excluded.seq, agent = excluded.agent, user = excluded.user, size = excluded.size",
        (path, paths.key(path), seq, put["agent"], user, put["size"], hidden),
    )
    if "parents" in put or "blobs" in put:
        for name in {*put.get("parents", ()), *(blob["key"] for blob in put.get("blobs", ()))}:
            db.execute("INSERT INTO links VALUES (?, ?)", (seq, name))
    if put["version"] > 1:
        db.execute("DELETE FROM terms WHERE path = ?", (path,))
    if hidden or "tags" in put or "metadata" in put:
        terms = schema.terms(put.get("tags", ()), put.get("metadata", {}))
        if hidden:
            terms.add(schema.owner_term(user))
        for term in terms:
            db.execute("INSERT INTO terms VALUES (?, ?)", (term, path))
    return packed


def _change_lease(db: sqlite3.Connection, fields: dict[str, Any]) -> None:
    op, lease, seq = fields["op"], fields["lease"], fields["seq"]
    if op in ("lock", "claim"):
        row = (paths.key(fields["path"]), lease, fields["expires"], seq, pack(fields))
        db.execute("REPLACE INTO locks VALUES (?, ?, ?, ?, ?)", row)
    elif op == "renew":
        db.execute("UPDATE locks SET expires = ? WHERE lease = ?", (fields["expires"], lease))
    else:
        db.execute("DELETE FROM locks WHERE lease = ?", (lease,))
    if op in ("lock", "unlock"):
        _add_event(db, fields, lease)
    if op in ("lock", "unlock", "claim"):
        change = (seq, paths.key(fields["path"]), lease, fields.get("user_id"))
        db.execute("INSERT INTO lock_changes VALUES (?, ?, ?, ?)", change)


def _add_event(db: sqlite3.Connection, fields: dict[str, Any], subject: str) -> None:
    row = (fields["seq"], fields["op"], fields["path"], fields.get("user_id"), subject, None, None, pack(fields))
    db.execute(_INSERT_CHANGE, row)
