"""The catalog's tables, the pieces of SQL that its queries share, and the numbers that stand in its indexes."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

NAME = "catalog6"
"""Changes with the schema, so that releases never share a catalog that one of them would misread."""

SCHEMA = """
-- The place in the log up to which commits have been applied, and the first change of each segment.
CREATE TABLE position (only INTEGER PRIMARY KEY, packed BLOB);
CREATE TABLE segments (seq INTEGER PRIMARY KEY, number INTEGER);

-- The format that an upgrade has reached, the erasure up to which the log was compacted, and the last to purge.
CREATE TABLE marks (name TEXT PRIMARY KEY, number INTEGER) WITHOUT ROWID;

-- Every change that is an event. Those with a `version` are the versions. `last` is the last change of its commit.
-- Only what is reviewed has an `agent` and a `label`: changes to files that are no records, and once-only calls.
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, kind TEXT, path TEXT, user TEXT, ref TEXT, version INTEGER, digest INTEGER,
    time INTEGER, last INTEGER, agent TEXT, label TEXT, packed BLOB
);
CREATE INDEX changes_by_agent ON changes (agent) WHERE agent IS NOT NULL;
CREATE INDEX changes_by_label ON changes (label) WHERE label IS NOT NULL;
CREATE INDEX changes_in_order ON changes (path, seq) WHERE kind IN ('put', 'move', 'delete');
CREATE INDEX deletions_in_order ON changes (path, seq) WHERE kind = 'delete';
CREATE INDEX changes_by_ref ON changes (ref);
CREATE INDEX changes_by_path ON changes (path, version);
CREATE INDEX changes_by_digest ON changes (digest) WHERE digest > 0;
CREATE INDEX changes_by_user ON changes (user) WHERE user IS NOT NULL;

-- The latest version of each live path, and its tags and metadata values.
CREATE TABLE heads (
    path TEXT PRIMARY KEY, key TEXT, seq INTEGER, agent TEXT, user TEXT, size INTEGER, hidden TEXT
) WITHOUT ROWID;
CREATE INDEX heads_by_key ON heads (key);
CREATE INDEX heads_by_seq ON heads (hidden, seq);
CREATE TABLE terms (term INTEGER, path TEXT, PRIMARY KEY (term, path)) WITHOUT ROWID;
CREATE INDEX terms_by_path ON terms (path);

-- From a blob's key, a parent's reference, or `^` and a base's reference, to the versions that have it.
-- A version keeps the blobs that it had before a rebase, so that they are removed with it.
CREATE TABLE links (seq INTEGER, name TEXT, PRIMARY KEY (seq, name)) WITHOUT ROWID;
CREATE INDEX links_by_name ON links (name);
CREATE TABLE rebases (seq INTEGER PRIMARY KEY, version INTEGER);
CREATE INDEX rebases_by_version ON rebases (version);

-- The locks and claims that stand, and every change about one, so that an erasure finds those that name a path.
CREATE TABLE locks (
    key TEXT, lease TEXT, expires INTEGER, seq INTEGER, packed BLOB, PRIMARY KEY (key, lease)
) WITHOUT ROWID;
CREATE INDEX locks_by_lease ON locks (lease);
CREATE TABLE lock_changes (seq INTEGER PRIMARY KEY, key TEXT, lease TEXT, user TEXT);
CREATE INDEX lock_changes_by_key ON lock_changes (key);

CREATE TABLE entries (seq INTEGER PRIMARY KEY, space TEXT, key TEXT, user TEXT, packed BLOB);
CREATE INDEX entries_by_key ON entries (space, key);

-- Erasures, the references and blobs that they removed, each path's highest removed version, and the segments hit.
CREATE TABLE erasures (seq INTEGER PRIMARY KEY, done INTEGER, cause TEXT, packed BLOB);
CREATE INDEX erasures_by_done ON erasures (done);
CREATE TABLE gone (name TEXT PRIMARY KEY, cause TEXT) WITHOUT ROWID;
CREATE TABLE floors (salt TEXT, hash TEXT, version INTEGER, cause TEXT, PRIMARY KEY (salt, hash)) WITHOUT ROWID;
CREATE TABLE touched (segment INTEGER, erasure INTEGER, PRIMARY KEY (segment, erasure)) WITHOUT ROWID;

-- The stretches of history that pruning has left incomplete: from a change and a time, up to but not including others.
CREATE TABLE lost (
    end_seq INTEGER, start_seq INTEGER, end_time INTEGER, start_time INTEGER, PRIMARY KEY (end_seq, start_seq)
) WITHOUT ROWID;
CREATE INDEX lost_by_time ON lost (end_time)
"""

EACH = "(SELECT value FROM json_each(:each))"
"""The values of the parameter `each`, which `json_list` makes."""


def json_list(values: Iterable[object]) -> str:
    return orjson.dumps(list(values)).decode()


def visible(table: str) -> str:
    """The rows that the parameter `user` may see."""
    return f"(:user IS NULL OR {table}.user IS NULL OR {table}.user = :user)"


def beneath(table: str) -> str:
    """The rows at or beneath the parameter `prefix`. A `+` before the table keeps SQLite from its index on paths."""
    path = f"{table}.path"
    return f"({path} >= :prefix AND {path} < :prefix || '0' AND ({path} = :prefix OR {path} >= :prefix || '/'))"


def term(*parts: object) -> int:
    """A number that stands for a tag, or for a metadata key with its value. Matches are checked again."""
    encoded = orjson.dumps([_whole_if_possible(part) for part in parts])
    return int.from_bytes(hashlib.blake2b(encoded, digest_size=8).digest(), signed=True)


def terms(tags: Iterable[str], metadata: Mapping[str, Any]) -> set[int]:
    """A metadata value that is a list or a dict has none."""
    found = {term(tag) for tag in tags}
    found.update(term(name, value) for name, value in metadata.items() if not isinstance(value, list | dict))
    return found


def owner_term(user: str | None) -> int:
    """Records have one, so that a user's are found without passing over the others'."""
    return term("owner", "is", user)


def digest(sha256: str) -> int:
    return int(sha256[:15], 16)


def _whole_if_possible(value: object) -> object:
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**63
    return int(value) if is_whole else value  # type: ignore[call-overload]
