"""The memories of all users, for whoever acts for none. Whoever acts for one sees that user's and nobody's."""

from __future__ import annotations

from workspace.agents import memory_finding, memory_records
from workspace.agents.model import MemoryList
from workspace.agents.records import Records
from workspace.store import checks, limits
from workspace.store.memories import MemoryQuery
from workspace.store.selections import RecordFilter


def users(records: Records) -> dict[str | None, int]:
    """How many current memories each user has, in the order of their ids. `None`, for no user, comes first."""
    counts = memory_records.count(records, None, (False, True), any_owner=True)
    return {user: counts[user] for user in sorted(counts, key=lambda user: user or "")}


def search(records: Records, query: str, limit: int) -> MemoryList:
    """The best matches among everybody's memories, without actions. A text comes once for each user who has it."""
    everybodys = RecordFilter("memory", {}, None, any_owner=True)
    wanted = MemoryQuery(checks.query(query), [everybodys], checks.whole(limit, "limit", 0, limits.HITS))
    return memory_finding.search(records, wanted)
