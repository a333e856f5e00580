"""The memories of all users, for whoever acts for none. Whoever acts for one sees that user's and nobody's."""

from __future__ import annotations

from workspace.agents import memory_records
from workspace.agents.records import Records


def users(records: Records) -> dict[str | None, int]:
    """How many current memories each user has, in the order of their ids. `None`, for no user, comes first."""
    counts = memory_records.count(records, None, (False, True), any_owner=True)
    return {user: counts[user] for user in sorted(counts, key=lambda user: user or "")}


def hint_at_users(records: Records, user: str | None) -> str:
    """What to add to an empty answer, if it is for no user and some user has memories. It begins with a space."""
    if user is None and users(records).keys() - {None}:
        return " That is for no user; to see a user's memories, name the user."
    return ""
