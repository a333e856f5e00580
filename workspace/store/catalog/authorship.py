"""Finding changes by who made them, under which label, and when."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Generator
from typing import NamedTuple

from workspace.store import paths
from workspace.store.catalog.schema import EACH, beneath, json_list
from workspace.store.catalog.timeline import FILE_CHANGES
from workspace.store.history_model import WorkFilter, is_named


class Authored(NamedTuple):
    seq: int
    kind: str
    path: str
    user: str | None
    agent: str
    label: str | None
    time: int


class Authorship:
    """The queries behind a review. Each goes by the index of the narrowest thing that is asked for."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def latest_first(self, wanted: WorkFilter, agent: str | None = None) -> Generator[Authored]:
        """The changes, and any scope's once-only calls. `agent` takes the place of `by`. Close the generator."""
        agents = [agent] if agent else self._agents(wanted.by)
        conditions = ["seq > :since AND seq <= :until", "agent IS NOT NULL" if agents is None else f"agent IN {EACH}"]
        if wanted.label is not None:
            index = "INDEXED BY changes_by_label"
            conditions.append("label = :label")
        elif agents is not None:
            index = "INDEXED BY changes_by_agent"
        elif wanted.prefix and not wanted.since:
            index = "INDEXED BY changes_in_order"
            conditions += [FILE_CHANGES, beneath("changes")]
        else:
            index = "NOT INDEXED"
        if wanted.prefix:
            conditions.append(f"({beneath('+changes')} OR instr(path, '{paths.RECORDS}/actions/'))")
        query = (
            f"SELECT seq, kind, path, user, agent, label, time FROM changes {index} WHERE {' AND '.join(conditions)}"
        )
        values = {**wanted._asdict(), "each": json_list(agents or ())}
        with contextlib.closing(self._db.execute(f"{query} ORDER BY seq DESC", values)) as rows:
            yield from map(Authored._make, rows)

    def _agents(self, by: str | None) -> list[str] | None:
        """The names that `by` stands for, at one seek for each name that begins as it does. `None` is all."""
        if by is None or by == "*":
            return None
        start = by
        for wildcard in "*?[":
            start = start.partition(wildcard)[0]
        if start == by:
            return [by]
        found = []
        name = self._db.execute("SELECT min(agent) FROM changes WHERE agent >= ?", (start,)).fetchall()[0][0]
        while name is not None and name.startswith(start):
            if is_named(name, by):
                found.append(name)
            name = self._db.execute("SELECT min(agent) FROM changes WHERE agent > ?", (name,)).fetchall()[0][0]
        return found
