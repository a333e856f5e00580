"""Which version was last written to each plain copy. Writing a version there is called a checkout."""

from __future__ import annotations

import os
import sqlite3
import sys
from functools import partial
from typing import Any, NamedTuple

from workspace.backends.database import Database
from workspace.backends.system import boot_id
from workspace.errors import Denied, Unavailable, WorkspaceError, from_os_error
from workspace.store.catalog.catalog import Catalog
from workspace.store.store import Store

_CACHED_RECORDS = 16_384  # about 6 MB
_CHECKOUTS_ROW, _ERASURES_ROW = 1, 2  # of the table `progress`
_WITHHELD = "withheld"

# Processes of every release share these tables, so their names stay. `debts` has the pending writes of each process.
# It also has the withheld deletions, with `_WITHHELD` in place of a process.
_SCHEMA = """
CREATE TABLE checkouts (path TEXT PRIMARY KEY, ref TEXT, stamp TEXT, boot TEXT, time INTEGER) WITHOUT ROWID;
CREATE TABLE behind (path TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE debts (process TEXT, path TEXT, PRIMARY KEY (process, path)) WITHOUT ROWID;
CREATE TABLE progress (only INTEGER PRIMARY KEY, seq INTEGER)
"""


class Checkout(NamedTuple):
    """The record that a plain copy held a version."""

    ref: str
    stamp: str
    """The copy's `stamp_of` or, in a bucket, its tag at that time. Empty if that is not known."""
    boot: str = ""
    """The boot in which the file was written without a sync, until it has been read back in a later one."""
    time: int = 0
    """When that was, in nanoseconds."""

    @property
    def inode(self) -> int:
        """The file's inode, or 0 if it is not known."""
        return int(self.stamp.partition(" ")[0] or 0)

    @property
    def is_trusted(self) -> bool:
        """Whether no power cut can have torn the file."""
        return self.boot in ("", boot_id())


def stamp_of(status: os.stat_result) -> str:
    """Differs whenever the file has been written to or replaced."""
    # On Windows the ctime is when the file was created or when it was changed, depending on the call that was made.
    changed = 0 if sys.platform == "win32" else status.st_ctime_ns
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {changed}"


class Checkouts:
    """Owns this host's database of one mirror: its checkouts, how far they have got, and the writes still to do.

    Losing it loses no content: an edit that a record would have explained becomes a conflict copy.
    """

    def __init__(self, directory: str, *, shared_only: bool = False) -> None:
        """With `shared_only`, a database that cannot be used is an error, and no empty one stands in for it."""
        self._directory, self._shared_only = directory, shared_only
        self.database = Database(directory, "checkouts1", _SCHEMA, derived=False)
        self._cache: dict[str, Checkout] = {}
        self._cache_generation = 0

    def get(self, path: str) -> Checkout | None:
        rows = self._run("SELECT ref, stamp, boot, time FROM checkouts WHERE path = ?", path)
        return Checkout(*rows[0]) if rows else None

    def get_if_untouched(self, path: str, seen: os.stat_result) -> Checkout | None:
        """The record of a file, if it shows that nobody has changed the file since.

        A cached record with the right stamp is never stale, since a stamp stands for one version for good.
        """
        stamp = stamp_of(seen)
        record = self._cache.get(path)
        if record is None or record.stamp != stamp or self._cache_generation != self.database.generation:
            record = self.get(path)
            if record is None or record.stamp != stamp:
                return None
            self._remember(path, record)
        return record if record.is_trusted else None

    def all(self) -> dict[str, Checkout]:
        return {row[0]: Checkout(*row[1:]) for row in self._run("SELECT path, ref, stamp, boot, time FROM checkouts")}

    def stamps(self, path: str | None = None) -> dict[str, str]:
        """By path, the stamp at which a file is known to be untouched. It is empty if there is none."""
        query = "SELECT path, CASE WHEN boot IN ('', ?) THEN stamp ELSE '' END FROM checkouts"
        values = [boot_id()]
        if path is not None:
            query += " WHERE path = ?"
            values.append(path)
        rows: Any = self._run(query, *values)
        return dict(rows)

    def has_beneath(self, folder: str) -> bool:
        return bool(
            self._run("SELECT 1 FROM checkouts WHERE path > ? AND path < ? LIMIT 1", f"{folder}/", f"{folder}0")
        )

    def set(self, path: str, checkout: Checkout) -> None:
        self._run("REPLACE INTO checkouts VALUES (?, ?, ?, ?, ?)", path, *checkout)
        self._remember(path, checkout)

    def forget(self, path: str) -> None:
        self._cache.pop(path, None)
        self._run("DELETE FROM checkouts WHERE path = ?", path)

    def progress(self) -> int:
        """The change in the log up to which every path was checked out, or else marked as behind."""
        return self._read_progress(_CHECKOUTS_ROW)

    def set_progress(self, seq: int) -> None:
        self._run("REPLACE INTO progress VALUES (?, ?)", _CHECKOUTS_ROW, seq)

    def erasure_progress(self) -> int:
        """The latest erasure whose files have been removed."""
        return self._read_progress(_ERASURES_ROW)

    def set_erasure_progress(self, seq: int) -> None:
        self._run("REPLACE INTO progress VALUES (?, ?)", _ERASURES_ROW, seq)

    def behind(self, limit: int = -1) -> list[str]:
        """The paths whose checkout failed, or a random sample of them."""
        return [path for (path,) in self._run("SELECT path FROM behind ORDER BY random() LIMIT ?", limit)]

    def mark_behind(self, path: str) -> None:
        self._run("INSERT OR IGNORE INTO behind VALUES (?)", path)

    def clear_behind(self, path: str) -> None:
        self._run("DELETE FROM behind WHERE path = ?", path)

    def add_pending(self, process: str, path: str) -> None:
        """Note that a process has yet to write a plain object."""
        self._run("INSERT OR IGNORE INTO debts VALUES (?, ?)", process, path)

    def processes_with_pending(self) -> list[str]:
        return [process for (process,) in self._run("SELECT DISTINCT process FROM debts")]

    def pending(self, process: str) -> list[str]:
        return [path for (path,) in self._run("SELECT path FROM debts WHERE process = ?", process)]

    def remove_pending(self, process: str, path: str) -> None:
        self._run("DELETE FROM debts WHERE process = ? AND path = ?", process, path)

    def clear_pending(self, process: str) -> None:
        self._run("DELETE FROM debts WHERE process = ?", process)

    def withheld(self) -> list[str]:
        """The deletions that a sync found and did not record, because too many files vanished at once."""
        return self.pending(_WITHHELD)

    def set_withheld(self, paths: list[str]) -> None:
        self.clear_pending(_WITHHELD)
        for path in paths:
            self.add_pending(_WITHHELD, path)

    def forget_erased(self, store: Store) -> None:
        """Leave no trace of erased paths.

        The record of an erased version stays while its path lives on: it says that the copy may be replaced.
        """
        rows = self._run("SELECT path, ref FROM checkouts")
        gone = store.read_cached(lambda catalog: catalog.erasures.gone_among(ref for _, ref in rows))
        candidates = {path for path, ref in rows if ref in gone}
        candidates.update(path for (path,) in self._run("SELECT path FROM behind UNION SELECT path FROM debts"))
        for path in candidates:
            if store.read_cached(partial(_is_erased, path=path)):
                for table in ("checkouts", "behind", "debts"):
                    self._run(f"DELETE FROM {table} WHERE path = ?", path)
        self._cache.clear()
        self.database.purge()

    def _read_progress(self, row: int) -> int:
        rows = self._run("SELECT seq FROM progress WHERE only = ?", row)
        return rows[0][0] if rows else 0

    def _remember(self, path: str, record: Checkout) -> None:
        if len(self._cache) >= _CACHED_RECORDS or self._cache_generation != self.database.generation:
            self._cache = {}
            self._cache_generation = self.database.generation
        if record.is_trusted:
            self._cache[path] = record

    def _run(self, statement: str, *values: object) -> list[sqlite3.Row]:
        def job(db: sqlite3.Connection) -> list[sqlite3.Row]:
            if self._shared_only and self.database.private:
                raise self._unusable()
            return db.execute(statement, values).fetchall()

        return self.database.run(job)

    def _unusable(self) -> WorkspaceError:
        doing = f"write the record of the folder's files in {self._directory}"
        if self.database.refusal is None or isinstance(self.database.refusal, TimeoutError):
            hint = "check the disk, resume or end any suspended process that uses this workspace, then try again."
            return Unavailable(f"Cannot {doing}.", hint)
        error = from_os_error(self.database.refusal, doing)
        if isinstance(error, Denied):
            error.hint = "the workspace is read-only for you until its owner runs `chmod -R g+w` on it for your group."
        return error


def _is_erased(catalog: Catalog, path: str) -> bool:
    return catalog.last(path) is None and catalog.erasures.floor(path) is not None
