"""What this host knows of who is changing the folder: the calls under way, and the changes that await their version."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from workspace.backends import ownership
from workspace.backends.database import Database
from workspace.store.catalog.catalog import Catalog
from workspace.store.store import Store

UNKNOWN = "unknown"
"""Signs a change that no one agent can be shown to have made."""
GIT = "git"
"""Signs what a switch, a pull, a merge or a rebase changed."""

_SCHEMA = """
CREATE TABLE calls (
    id TEXT, path TEXT, agent TEXT, label TEXT, began REAL, until REAL, seq INTEGER, process TEXT, session TEXT,
    names_us INTEGER, PRIMARY KEY (id, path)
);
CREATE TABLE notes (path TEXT PRIMARY KEY, stamp TEXT, agent TEXT, label TEXT, through TEXT, call TEXT, until REAL);
CREATE TABLE clashes (path TEXT, stamp TEXT, agent TEXT, lease TEXT, time REAL, PRIMARY KEY (path, lease));
CREATE TABLE leases (lease TEXT PRIMARY KEY, agent TEXT);
CREATE TABLE agents (name TEXT PRIMARY KEY);
CREATE TABLE clients (name TEXT PRIMARY KEY, ran REAL)
"""


class Call(NamedTuple):
    """A tool's call that has begun, and whose end was not reported. It may have been declined, and never run."""

    id: str
    path: str
    """A file that it edits. It is empty for a command, which may change any."""
    agent: str
    label: str
    began: float
    until: float
    """When others stop reckoning with it."""
    seq: int = 0
    """The log's last change when it began."""
    process: str = ""
    """The name of a liveness file. The call then runs for just as long as that process."""
    session: str = ""
    names_us: bool = False
    """Whether the command has the word `workspace`."""


class Note(NamedTuple):
    """Who brought a file to the state in which it has `stamp`, which is empty for a file that is gone."""

    stamp: str
    agent: str
    label: str = ""
    through: str = ""
    """The agent whose locks let the change through."""
    call: str = ""
    """The call whose end has yet to confirm this, which it may do up to `until`."""
    until: float = 0.0


class Clash(NamedTuple):
    """A change in the folder that met another's lock."""

    path: str
    stamp: str
    agent: str
    lease: str
    time: float


class Calls:
    """Owns the database in `.workspace/authors/`, which exists only where git, hooks or `workspace run` have need.

    Losing it loses no content, and only the authors of changes that are not stored yet.
    """

    def __init__(self, meta: str) -> None:
        self.directory = f"{meta}/authors"
        self.database = Database(self.directory, "calls1", _SCHEMA, derived=False)
        self._exists = False

    @property
    def exist(self) -> bool:
        self._exists = self._exists or os.path.isdir(self.directory)
        return self._exists

    def create(self) -> None:
        if not self.exist:
            ownership.make_directory(self.directory)

    # Calls

    def all(self) -> list[Call]:
        """The oldest first."""
        return [Call(*row) for row in self._run("SELECT * FROM calls ORDER BY began")]

    def begin(self, calls: Iterable[Call]) -> None:
        self._write("REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", calls)

    def end(self, call: str) -> None:
        """It has run, so what was noted as its work is."""
        self._run("UPDATE notes SET call = '' WHERE call = ?", call)
        self._run("DELETE FROM calls WHERE id = ?", call)

    def doubt(self, call: str) -> None:
        """It may never have run, so what was noted as its work may be anybody's. Its end may still come."""
        self._run("UPDATE notes SET call = '', agent = ?, label = '', through = '' WHERE call = ?", UNKNOWN, call)
        self._run("UPDATE calls SET until = 0 WHERE id = ?", call)

    def abandon(self, call: str) -> None:
        self.doubt(call)
        self.end(call)

    # Changes

    def note(self, path: str) -> Note | None:
        rows = self._run("SELECT * FROM notes WHERE path = ?", path)
        return Note(*rows[0][1:]) if rows else None

    def notes(self) -> dict[str, Note]:
        return {row[0]: Note(*row[1:]) for row in self._run("SELECT * FROM notes")}

    def set_notes(self, notes: dict[str, Note]) -> None:
        self._write("REPLACE INTO notes VALUES (?, ?, ?, ?, ?, ?, ?)", [(path, *note) for path, note in notes.items()])

    def drop_notes(self, paths: Iterable[str]) -> None:
        if self.exist:
            self._write("DELETE FROM notes WHERE path = ?", [(path,) for path in paths])

    def clashes(self) -> list[Clash]:
        return [Clash(*row) for row in self._run("SELECT * FROM clashes ORDER BY time")]

    def add_clash(self, clash: Clash) -> None:
        """A file that is left as it is meets the lock at every look, which is one clash."""
        if not self._run("SELECT 1 FROM clashes WHERE path = ? AND stamp = ? AND lease = ?", *clash[:2], clash.lease):
            self._write("REPLACE INTO clashes VALUES (?, ?, ?, ?, ?)", [clash])

    # Agents that have hooks

    def has_hooks(self) -> bool:
        return bool(self._run("SELECT 1 FROM clients LIMIT 1"))

    def clients(self) -> dict[str, float]:
        """When the hooks of each client last ran, or 0 if they are only installed."""
        return dict(self._run("SELECT name, ran FROM clients"))

    def set_client(self, name: str, ran: float) -> None:
        self._write("REPLACE INTO clients VALUES (?, ?)", [(name, ran)])

    def drop_client(self, name: str) -> None:
        self._run("DELETE FROM clients WHERE name = ?", name)

    def add_agent(self, name: str) -> None:
        self._write("INSERT OR IGNORE INTO agents VALUES (?)", [(name,)])

    def is_hooked(self, agent: str) -> bool:
        return bool(self._run("SELECT 1 FROM agents WHERE name = ?", agent)) and self.has_hooks()

    def adopt(self, lease: str, agent: str) -> None:
        """Note that an agent took a lock under another name, such as its MCP server's."""
        self._write("INSERT OR IGNORE INTO leases VALUES (?, ?)", [(lease, agent)])

    def adopted(self) -> dict[str, str]:
        """The agents, by lease."""
        return dict(self._run("SELECT lease, agent FROM leases"))

    # Upkeep

    def tidy(self, standing: set[str], before: float) -> None:
        """Drop what concerns ended leases, and calls that began `before` and belong to no process."""
        for lease in self.adopted().keys() - standing:
            self._run("DELETE FROM leases WHERE lease = ?", lease)
        for clash in self.clashes():
            if clash.lease not in standing and clash.time < before:
                self._run("DELETE FROM clashes WHERE lease = ?", clash.lease)
        self._run("DELETE FROM calls WHERE began < ? AND process = ''", before)

    def forget_erased(self, store: Store) -> None:
        if not self.exist:
            return
        for table in ("calls", "notes", "clashes"):
            for (path,) in self._run(f"SELECT DISTINCT path FROM {table} WHERE path != ''"):
                if store.read_cached(partial(_is_erased, path=path)):
                    self._run(f"DELETE FROM {table} WHERE path = ?", path)
        self.database.purge()

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self.database.run(lambda db: db.execute(statement, values).fetchall()) if self.exist else []

    def _write(self, statement: str, rows: Iterable[tuple[object, ...]]) -> None:
        listed = list(rows)

        def job(db: sqlite3.Connection) -> None:
            with db:
                db.execute("BEGIN IMMEDIATE")
                db.executemany(statement, listed)

        if listed:
            self.create()
            self.database.run(job)


def _is_erased(catalog: Catalog, path: str) -> bool:
    return catalog.last(path) is None and catalog.erasures.floor(path) is not None
