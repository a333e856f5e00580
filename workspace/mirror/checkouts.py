"""Which version was last written to each plain file."""

from __future__ import annotations

import os
import sqlite3
from functools import partial
from typing import Any, NamedTuple

from workspace.backends.database import Database
from workspace.backends.system import boot_id
from workspace.store.catalog.catalog import Catalog
from workspace.store.store import Store

_REMEMBERED = 16_384  # some 6 MB
_SCHEMA = """
CREATE TABLE checkouts (path TEXT PRIMARY KEY, ref TEXT, stamp TEXT, boot TEXT, time INTEGER) WITHOUT ROWID;
CREATE TABLE behind (path TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE debts (process TEXT, path TEXT, PRIMARY KEY (process, path)) WITHOUT ROWID;
CREATE TABLE progress (only INTEGER PRIMARY KEY, seq INTEGER)
"""


class Checkout(NamedTuple):
    ref: str
    stamp: str
    boot: str = ""
    """The boot in which the file was written without a sync, until it has been read back in a later one."""
    time: int = 0
    """When that was, in nanoseconds."""

    @property
    def is_trusted(self) -> bool:
        """Whether no power cut can have torn the file."""
        return self.boot in ("", boot_id())


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class Checkouts:
    """Losing these records loses no content: an edit that they would have explained becomes a conflict copy."""

    def __init__(self, directory: str) -> None:
        self.database = Database(directory, "checkouts1", _SCHEMA, derived=False)
        self._known: dict[str, Checkout] = {}
        self._known_in = 0

    def get(self, path: str) -> Checkout | None:
        rows = self._run("SELECT ref, stamp, boot, time FROM checkouts WHERE path = ?", path)
        return Checkout(*rows[0]) if rows else None

    def vouching_for(self, path: str, seen: os.stat_result) -> Checkout | None:
        """The record by which the file is untouched, if it is. That a stamp stood for a version never gets stale."""
        stamp, record = stamp_of(seen), self._known.get(path)
        if record is None or record.stamp != stamp or self._known_in != self.database.generation:
            if not (record := self.get(path)) or record.stamp != stamp:
                return None
            self._remember(path, record)
        return record if record.is_trusted else None

    def all(self) -> dict[str, Checkout]:
        return {row[0]: Checkout(*row[1:]) for row in self._run("SELECT path, ref, stamp, boot, time FROM checkouts")}

    def stamps(self, path: str | None = None) -> dict[str, str]:
        """By path, the stamp at which a file is known to be untouched. It is empty if there is none."""
        query = "SELECT path, iif(boot IN ('', ?), stamp, '') FROM checkouts"
        rows: Any = (
            self._run(query, boot_id()) if path is None else self._run(f"{query} WHERE path = ?", boot_id(), path)
        )
        return dict(rows)

    def set(self, path: str, checkout: Checkout) -> None:
        self._run("REPLACE INTO checkouts VALUES (?, ?, ?, ?, ?)", path, *checkout)
        self._remember(path, checkout)

    def forget(self, path: str) -> None:
        self._known.pop(path, None)
        self._run("DELETE FROM checkouts WHERE path = ?", path)

    def progress(self, row: int = 1) -> int:
        """The change up to which every path was checked out, or else noted as behind. Other rows are the caller's."""
        rows = self._run("SELECT seq FROM progress WHERE only = ?", row)
        return rows[0][0] if rows else 0

    def advance(self, seq: int, row: int = 1) -> None:
        self._run("REPLACE INTO progress VALUES (?, ?)", row, seq)

    def behind(self, limit: int) -> list[str]:
        return [path for (path,) in self._run("SELECT path FROM behind ORDER BY random() LIMIT ?", limit)]

    def note(self, path: str, *, behind: bool) -> None:
        self._run("INSERT OR IGNORE INTO behind VALUES (?)" if behind else "DELETE FROM behind WHERE path = ?", path)

    def owe(self, path: str, process: str) -> None:
        """Note that a process has yet to write a plain object, or under a fixed name that a deletion is withheld."""
        self._run("INSERT OR IGNORE INTO debts VALUES (?, ?)", process, path)

    def debtors(self) -> list[str]:
        return [process for (process,) in self._run("SELECT DISTINCT process FROM debts")]

    def owed(self, process: str) -> list[str]:
        return [path for (path,) in self._run("SELECT path FROM debts WHERE process = ?", process)]

    def cancel(self, process: str, path: str | None = None) -> None:
        if path is None:
            self._run("DELETE FROM debts WHERE process = ?", process)
        else:
            self._run("DELETE FROM debts WHERE process = ? AND path = ?", process, path)

    def forget_erased(self, store: Store) -> None:
        """A record of a version that is gone stays while its path lives on: it says that the copy may be replaced."""
        rows = self._run("SELECT path, ref FROM checkouts")
        gone = store.read_cached(lambda catalog: catalog.erasures.gone_among(ref for _, ref in rows))
        owed = self._run("SELECT path FROM behind UNION SELECT path FROM debts")
        for path in {*(path for path, ref in rows if ref in gone), *(path for (path,) in owed)}:
            if store.read_cached(partial(_is_erased, path=path)):
                for table in ("checkouts", "behind", "debts"):
                    self._run(f"DELETE FROM {table} WHERE path = ?", path)
        self._known.clear()
        self.database.purge()

    def _remember(self, path: str, record: Checkout) -> None:
        if len(self._known) >= _REMEMBERED or self._known_in != self.database.generation:
            self._known, self._known_in = {}, self.database.generation
        if record.is_trusted:
            self._known[path] = record

    def _run(self, statement: str, *values: object) -> list[sqlite3.Row]:
        return self.database.run(lambda db: db.execute(statement, values).fetchall())


def _is_erased(catalog: Catalog, path: str) -> bool:
    return catalog.last(path) is None and catalog.erasures.floor(path) is not None
