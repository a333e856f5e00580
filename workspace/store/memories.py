"""What the manifest of a memory says, and what a search for memories asks and answers, as data."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.store.selections import RecordFilter

KIND = "_kind"
PINNED = "_pinned"

# Stored memories may have keys such as `_time` of their users' own, so these have a longer prefix.
TIME = "_mem.time"
EXPIRES = "_mem.expires"
EXPIRING = "_mem.expiring"
"""True beside `EXPIRES`, since the catalog finds records by exact values only."""
THREAD = "_mem.thread"
THREAD_KEY = "_mem.thread_key"
"""A hash of the user and of the thread's name before it was masked."""
REPLACES = "_mem.replaces"
SOURCE = "_mem.source"

RESERVED = frozenset({KIND, PINNED, TIME, EXPIRES, EXPIRING, THREAD, THREAD_KEY, REPLACES, SOURCE})

FIRST_YEAR = 1900
LAST_YEAR = 2200


class MemoryQuery(NamedTuple):
    """A search among memories and actions, which leaves out those that have expired."""

    text: str
    filters: Sequence[RecordFilter]
    """One for each kind of record."""
    limit: int
    since: datetime | None = None
    until: datetime | None = None
    in_context: bool = True
    """Whether the times that the text names count, and a memory's neighbours in its thread."""
    copies: bool = False
    """In place of the best matches, each text once, find all the memories that have this very text."""


class Match(NamedTuple):
    version: Version
    score: float


def said_at(record: Artifact) -> datetime:
    """When it was said, in the time zone in which that was given."""
    return _moment(record, TIME) or record.created


def was_said_within(record: Artifact, since: datetime | None, until: datetime | None) -> bool:
    """After the one, and up to the other."""
    return (since is None or said_at(record) > since) and (until is None or said_at(record) <= until)


def expires_at(record: Artifact) -> datetime | None:
    return _moment(record, EXPIRES)


def has_expired(record: Artifact, now: float) -> bool:
    expires = expires_at(record)
    return expires is not None and expires.timestamp() <= now


def plain(text: str) -> str:
    """Two texts are the same if they differ only in case, in spacing, or by a full stop at the end."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split()).removesuffix(".")


def _moment(record: Artifact, key: str) -> datetime | None:
    spelling = record.metadata.get(key)
    if spelling is None:
        return None
    try:
        moment = datetime.fromisoformat(spelling)
    except (TypeError, ValueError):  # a user's own `redact` function may have been over it
        return None
    return moment if moment.tzinfo else None
