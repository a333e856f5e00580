"""The terms by which a search for memories filters and ranks, beside those that every document has."""

from __future__ import annotations

import hashlib
import json

from workspace.errors import Corrupt, NotFound
from workspace.search import periods
from workspace.store import memories, records
from workspace.store.content.model import Version
from workspace.store.content.store import ContentStore
from workspace.views.text import encoding_of

THREADED = "threaded"
EXPIRING = "expiring"

_SAME_CALL = ("tool", "arguments", "status", "output", "summary")


def of_record(content: ContentStore, version: Version) -> list[str]:
    """For a memory or an action."""
    record = version.artifact
    facts = [text_of(content, version), *map(said, periods.of_day(memories.said_at(record).date()))]
    if memories.THREAD_KEY in record.metadata:
        facts.append(THREADED)
    if expires := memories.expires_at(record):
        facts += [EXPIRING, *map(ends, periods.of_day(expires.date())[:3])]
    return facts


def said(period: str) -> str:
    return f"said {period}"


def ends(period: str) -> str:
    return f"ends {period}"


def text(owner: str | None, words: str) -> str:
    """What all of one owner's memories with this text have in common."""
    return _hashed(owner, memories.plain(words))


def text_of(content: ContentStore, version: Version) -> str:
    """The same for a stored memory or action. One that cannot be read is like no other."""
    record = version.artifact
    try:
        data = content.read(version)
        if records.is_action(record.path):
            fields = json.loads(data)
            return _hashed(record.user_id, [fields[name] for name in _SAME_CALL])
    except (Corrupt, NotFound, ValueError, KeyError, TypeError):
        return f"text {record.ref}"
    encoding = encoding_of(data, "") if version.cause == "edit" else "utf-8"
    return text(record.user_id, data.decode(encoding, "replace"))


def _hashed(owner: str | None, value: object) -> str:
    data = json.dumps([owner, value]).encode()
    return f"text {hashlib.blake2b(data, digest_size=10).hexdigest()}"
