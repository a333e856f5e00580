"""Where vectors are kept. It needs no model, so that any process can erase from it."""

from __future__ import annotations

import glob
import sqlite3
from functools import partial

from workspace.backends.database import Database
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.schema import json_list
from workspace.store.store import Store

_SCHEMA = """
CREATE TABLE vectors (row INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT, ref TEXT, grouping INTEGER, vector BLOB);
CREATE INDEX vectors_by_path ON vectors (path);
CREATE TABLE progress (only INTEGER PRIMARY KEY, seq INTEGER, anchor TEXT)
"""


def database(directory: str) -> Database:
    return Database(directory, "vectors", _SCHEMA, derived=True)


def progress(db: sqlite3.Connection) -> tuple[int, str]:
    """The number and the reference of the last change that the vectors cover."""
    rows = db.execute("SELECT seq, anchor FROM progress").fetchall()
    return rows[0] if rows else (0, "")


def purge(store: Store) -> None:
    """Remove the vectors of erased versions, for every model on this host."""

    def drop(db: sqlite3.Connection) -> None:
        db.execute("BEGIN IMMEDIATE")
        with db:
            refs = [ref for (ref,) in db.execute("SELECT ref FROM vectors")]
            gone = store.read_cached(partial(_gone, refs=refs))
            db.execute("DELETE FROM vectors WHERE ref IN (SELECT value FROM json_each(?))", (json_list(gone),))

    for directory in glob.glob(f"{glob.escape(store.storage.local)}/cache/vectors1-*"):
        cache = database(directory)
        cache.run(drop)
        cache.purge()
        cache.close()


def _gone(catalog: Catalog, refs: list[str]) -> set[str]:
    return catalog.erasures.gone_among(refs)
