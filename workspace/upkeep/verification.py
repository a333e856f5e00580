"""Checking a whole workspace: every line of the log, and every byte of content."""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3
from functools import partial

from workspace.backends.database import Damaged
from workspace.errors import Corrupt, NotFound
from workspace.store.catalog import replay
from workspace.store.catalog.catalog import Catalog
from workspace.store.log import segments
from workspace.store.model import Actor
from workspace.store.store import Store
from workspace.upkeep.reports import Verification


def verify(store: Store, actor: Actor) -> Verification:
    """Replays the log into a catalog of its own, so that nothing in the cache is taken on trust."""
    with contextlib.closing(sqlite3.connect("", isolation_level=None)) as db:  # "" is a file that SQLite removes
        db.executescript(replay.SCHEMA)
        commits, problems = _replay(store, db)
        if not problems:
            _check_catalog(store, db)
        # The shared catalog may still know the versions beyond the damage, which the replay cannot reach.
        look = store.read_cached if problems and _is_usable(store) else lambda question: question(Catalog(db))
        vault = store.content.uncached()
        versions = size = after = 0
        sound: set[str] = set()
        while batch := look(partial(Catalog.versions, after=after, limit=1000)):
            after = batch[-1].artifact.seq
            for version in (one for one in batch if actor.sees(one.artifact.user_id)):
                source = version.content.source
                keys = {blob.key for blob in source} if isinstance(source, list) else None
                versions, size = versions + 1, size + version.content.size
                try:
                    if keys is None or not keys <= sound:
                        vault.check(version)
                    sound.update(keys or ())
                except Corrupt as error:
                    problems.append(error.message)
                except NotFound:
                    continue  # erased meanwhile
    return Verification(commits, versions, size, tuple(problems))


def _is_usable(store: Store) -> bool:
    try:
        store.read(Catalog.last_seq)
    except Corrupt:
        return False
    return True


def _replay(store: Store, db: sqlite3.Connection) -> tuple[int, list[str]]:
    commits, at = 0, segments.Position()
    try:
        for scan in store.journal.scans(at):
            replay.advance(db, at, scan)
            commits, at = commits + len(scan.entries), scan.end
    except Corrupt as error:
        return commits, [error.message]
    twice = db.execute("SELECT path, version FROM changes WHERE version GROUP BY 1, 2 HAVING count(*) > 1")
    return commits, [f"The log has version {version} of {path} more than once." for path, version in twice]


def _check_catalog(store: Store, replayed: sqlite3.Connection) -> None:
    """Have the shared catalog rebuilt if it differs from the log. It is cache, so that is no problem to report."""

    generation = store.read(lambda _: store.database.generation)

    def compare(catalog: Catalog) -> None:
        if store.database.generation != generation:
            return  # this one has just been built
        reached = replay.position(catalog.db).seq
        at = replay.position(replayed)
        for scan in store.journal.scans(at) if at.seq < reached else ():  # writers have gone on meanwhile
            entries = [entry for entry in scan.entries if entry.commit["seq"] <= reached]
            replay.advance(replayed, at, scan._replace(entries=entries))
            if (at := scan.end).seq >= reached:
                break
        intact = catalog.db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        if not intact or _fingerprint(catalog.db) != _fingerprint(replayed):
            raise Damaged("it does not match the log")

    store.snapshot(compare)


def _fingerprint(db: sqlite3.Connection) -> bytes:
    digest = hashlib.sha256()
    for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'position'").fetchall():
        for row in db.execute(f"SELECT * FROM {table} ORDER BY 1, 2"):
            digest.update(repr(row).encode())
    return digest.digest()
