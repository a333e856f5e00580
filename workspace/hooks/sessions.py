"""What a hook has to remember of an agent until its next hook."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

from workspace.backends.database import Database
from workspace.hooks.events import mark
from workspace.store.model import Artifact

_KEPT_SECONDS = 30 * 24 * 3600

# Paths are hashed, so that an erasure has nothing to reach here.
_SCHEMA = """
CREATE TABLE agents (name TEXT PRIMARY KEY, turn TEXT, label TEXT, seq INTEGER, transcript INTEGER, active REAL);
CREATE TABLE seen (agent TEXT, path TEXT, ref TEXT, seq INTEGER, PRIMARY KEY (agent, path)) WITHOUT ROWID;
CREATE TABLE told (agent TEXT, subject TEXT, PRIMARY KEY (agent, subject)) WITHOUT ROWID
"""


class State(NamedTuple):
    turn: str = ""
    label: str = ""
    seq: int = 0
    """The change up to which it has had the news."""
    transcript: int = 0
    """How much of the client's transcript has been searched for a compaction."""


class Seen(NamedTuple):
    """The version of a file that an agent knows."""

    ref: str
    seq: int


class Sessions:
    """Owns the database `authors/sessions1`. With it lost, agents count as having read nothing."""

    def __init__(self, directory: str) -> None:
        self.database = Database(directory, "sessions1", _SCHEMA, derived=False)

    def state(self, agent: str) -> State | None:
        rows = self._run("SELECT turn, label, seq, transcript FROM agents WHERE name = ?", agent)
        return State(*rows[0]) if rows else None

    def save(self, agent: str, state: State) -> None:
        self._run("REPLACE INTO agents VALUES (?, ?, ?, ?, ?, ?)", agent, *state, time.time())

    def seen(self, agent: str, path: str) -> Seen | None:
        rows = self._run("SELECT ref, seq FROM seen WHERE agent = ? AND path = ?", agent, mark(path, 20))
        return Seen(*rows[0]) if rows else None

    def seen_refs(self, agent: str) -> list[str]:
        return [ref for (ref,) in self._run("SELECT ref FROM seen WHERE agent = ?", agent)]

    def see(self, agent: str, versions: Iterable[Artifact]) -> None:
        rows = [(agent, mark(version.path, 20), version.ref, version.seq) for version in versions]
        self._write("REPLACE INTO seen VALUES (?, ?, ?, ?)", rows)

    def was_told(self, agent: str, subject: str) -> bool:
        return bool(self._run("SELECT 1 FROM told WHERE agent = ? AND subject = ?", agent, mark(subject, 20)))

    def tell(self, agent: str, subjects: Iterable[str]) -> None:
        self._write("REPLACE INTO told VALUES (?, ?)", [(agent, mark(subject, 20)) for subject in subjects])

    def forget_told(self, agent: str) -> None:
        self._run("DELETE FROM told WHERE agent = ?", agent)

    def tidy(self) -> None:
        """Forget the agents that nobody is likely to resume."""
        for (agent,) in self._run("SELECT name FROM agents WHERE active < ?", time.time() - _KEPT_SECONDS):
            self.forget_told(agent)
            self._run("DELETE FROM seen WHERE agent = ?", agent)
            self._run("DELETE FROM agents WHERE name = ?", agent)

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self.database.run(lambda db: db.execute(statement, values).fetchall())

    def _write(self, statement: str, rows: list[Any]) -> None:
        def job(db: sqlite3.Connection) -> None:
            with db:
                db.execute("BEGIN IMMEDIATE")
                db.executemany(statement, rows)

        if rows:
            self.database.run(job)
