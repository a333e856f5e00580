"""Applying commits to the catalog. The log holds resolved effects, so nothing here checks a rule or reads a clock."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from typing import Any

from workspace.store import config, paths
from workspace.store.catalog import erasures, schema
from workspace.store.catalog.rows import HeadCache, pack, unpack
from workspace.store.log import lines, segments
from workspace.store.log.segments import Entry, Position, Scan
from workspace.store.records import is_action

_VERSION_BY_REF = "SELECT seq, packed FROM changes WHERE ref = ? AND version IS NOT NULL"
_NO_WORK = (None, None)
_STORAGE = ("span", "blobs", "base")
_INSERT_CHANGE = "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"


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
    last = commit["seq"] + len(commit["changes"]) - 1
    ends_in_an_erasure = any(change["op"] == "erase" for change in commit["changes"][-1:])
    for fields in _changes(entry):
        op, seq = fields["op"], fields["seq"]
        if op == "put":
            heads.remember(fields["path"], _put(db, fields, last))
        elif op == "delete":
            heads.pop(fields["path"], None)
            db.execute("DELETE FROM heads WHERE path = ?", (fields["path"],))
            db.execute("DELETE FROM terms WHERE path = ?", (fields["path"],))
            # Beside an erasure, a deletion only keeps an older version from standing again. It is nobody's work.
            _add_event(db, fields, fields["ref"], last, _NO_WORK if ends_in_an_erasure else _work(fields))
        elif op in ("lock", "claim", "renew", "unlock", "withdraw"):
            _change_lease(db, fields, last)
        elif op == "set":
            row = (seq, fields["space"], fields["key"], fields.get("user_id"), pack(fields))
            db.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", row)
        elif op == "rebase":
            heads.pop(fields["path"], None)
            _rebase(db, fields)
        elif op == "erase":
            heads.clear()
            erasures.apply(db, fields)
            if "changes" in fields:
                # Freeing ended leases is no event, but keeps the number of the last change from falling.
                kind = "erase" if "refs" in fields or fields["cause"] == "erased" else "tidy"
                event = {"op": kind, "seq": seq, "agent": commit["agent"], "time": commit["time"], "path": ""}
                _add_event(db, event, commit["id"], last)
        elif op == "erased":
            db.execute("UPDATE erasures SET done = ? WHERE seq = ?", (seq, fields["erasure"]))
        elif op == "compacted":
            heads.clear()  # their inline content may stand elsewhere now
            db.execute("REPLACE INTO marks VALUES ('compacted', ?)", (fields["erasure"],))
        elif op == "upgrade" and fields["format"] <= config.FORMAT:
            config.require_known(fields["features"])
            db.execute("REPLACE INTO marks VALUES ('format', ?)", (fields["format"],))
        else:
            raise segments.newer(f"a change of the kind {paths.shown(op)}")


def locate_again(db: sqlite3.Connection, entries: list[Entry]) -> None:
    """Note where the inline content of these commits stands, now that their segment was compacted."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        for fields in (fields for entry in entries for fields in _changes(entry) if "span" in fields):
            for seq, packed in db.execute(_VERSION_BY_REF, (fields["ref"],)).fetchall():
                put = unpack(packed)
                if put.get("rebased", seq) == fields["seq"]:
                    db.execute(
                        "UPDATE changes SET packed = ? WHERE seq = ?", (pack({**put, "span": fields["span"]}), seq)
                    )


def _changes(entry: Entry) -> Iterator[dict[str, Any]]:
    """A commit's changes that are not blank. In place of inline content, each has the `span` where that stands."""
    commit = entry.commit
    content_end = 0  # how far into the line inline content has been located
    for seq, change in enumerate(commit["changes"], commit["seq"]):
        op = change["op"]
        if op == "blank":
            continue
        fields = {**change, "seq": seq, "agent": commit["agent"], "time": commit["time"]}
        if op in ("put", "rebase") and "blobs" not in change:
            start, content_end = lines.inline_span(entry.line, op, change["ref"], content_end)
            fields["span"] = (entry.segment, entry.offset + start, content_end - start, "base64" in change)
            del fields["base64" if "base64" in change else "text"]
        yield fields


def _put(db: sqlite3.Connection, put: dict[str, Any], last: int) -> bytes:
    path, seq, user = put["path"], put["seq"], put.get("user_id")
    kind = "move" if put.get("cause") == "move" else "put"
    hidden = paths.hidden_kind(path)
    packed = pack(put)
    row = (seq, kind, path, user, put["ref"], put["version"], _digest(put), put["time"], last, *_work(put), packed)
    db.execute(_INSERT_CHANGE, row)
    db.execute(
        "INSERT INTO heads VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (path) DO UPDATE"
        " SET seq = excluded.seq, agent = excluded.agent, user = excluded.user, size = excluded.size",
        (path, paths.key(path), seq, put["agent"], user, put["size"], hidden),
    )
    if "parents" in put or "blobs" in put or "base" in put:
        _link(db, put)
    if put["version"] > 1:
        db.execute("DELETE FROM terms WHERE path = ?", (path,))
    if hidden or "tags" in put or "metadata" in put:
        terms = schema.terms(put.get("tags", ()), put.get("metadata", {}))
        if hidden:
            terms.add(schema.owner_term(user))
        for term in terms:
            db.execute("INSERT INTO terms VALUES (?, ?)", (term, path))
    return packed


def _rebase(db: sqlite3.Connection, change: dict[str, Any]) -> None:
    """The version may be blank already, and then so will this change be."""
    for seq, packed in db.execute(_VERSION_BY_REF, (change["ref"],)).fetchall():
        put = {name: value for name, value in unpack(packed).items() if name not in _STORAGE}
        put.update({name: change[name] for name in _STORAGE if name in change}, rebased=change["seq"])
        db.execute("UPDATE changes SET digest = ?, packed = ? WHERE seq = ?", (_digest(put), pack(put), seq))
        db.execute("DELETE FROM links WHERE seq = ? AND name LIKE '^%'", (seq,))
        _link(db, put)
        db.execute("INSERT INTO rebases VALUES (?, ?)", (change["seq"], seq))


def _link(db: sqlite3.Connection, put: dict[str, Any]) -> None:
    names = [*put.get("parents", ()), *(blob["key"] for blob in put.get("blobs", ()))]
    if "base" in put:
        names.append(f"^{put['base']['ref']}")
    for name in names:
        db.execute("INSERT OR IGNORE INTO links VALUES (?, ?)", (put["seq"], name))


def _digest(put: dict[str, Any]) -> int:
    """Negative, which keeps it out of the index, unless the content is whole blobs: only those can be shared."""
    digest = schema.digest(put["sha256"])
    return digest if "blobs" in put and "base" not in put else -digest


def _work(change: dict[str, Any]) -> tuple[str | None, str | None]:
    """The agent and the label by which a review finds the change, if it is one to review."""
    if paths.record_kind(change["path"]):
        begins_an_effect = change.get("version") == 1 and "once" in change.get("metadata", ())
        if not (begins_an_effect and is_action(change["path"])):
            return _NO_WORK
    return change["agent"], change.get("label")


def _change_lease(db: sqlite3.Connection, fields: dict[str, Any], last: int) -> None:
    op, lease, seq = fields["op"], fields["lease"], fields["seq"]
    if op in ("lock", "claim"):
        row = (paths.key(fields["path"]), lease, fields["expires"], seq, pack(fields))
        db.execute("REPLACE INTO locks VALUES (?, ?, ?, ?, ?)", row)
    elif op == "renew":
        db.execute("UPDATE locks SET expires = ? WHERE lease = ?", (fields["expires"], lease))
    else:
        db.execute("DELETE FROM locks WHERE lease = ?", (lease,))
    if op in ("lock", "unlock"):
        _add_event(db, fields, lease, last)
    key = paths.key(fields["path"]) if "path" in fields else None
    db.execute("INSERT INTO lock_changes VALUES (?, ?, ?, ?)", (seq, key, lease, fields.get("user_id")))


def _add_event(
    db: sqlite3.Connection,
    fields: dict[str, Any],
    subject: str,
    last: int,
    work: tuple[str | None, str | None] = _NO_WORK,
) -> None:
    row = (fields["seq"], fields["op"], fields["path"], fields.get("user_id"), subject, None, None)
    db.execute(_INSERT_CHANGE, (*row, fields["time"], last, *work, pack(fields)))
