"""Finding by meaning: a vector for the beginning of each latest version, from a model that runs on this machine."""

from __future__ import annotations

import functools
import hashlib
import sqlite3
import threading
from collections.abc import Iterator
from typing import Any

from workspace.backends.database import Damaged
from workspace.search import documents, vector_cache
from workspace.search.models import embedder
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import path_hash
from workspace.store.store import Store

LEAST_LIKENESS = 0.2

_BATCH = 256


class Vectors:
    """Belongs to one process, which keeps all vectors in memory."""

    def __init__(self, store: Store, model: str) -> None:
        self._store, self._model = store, model
        self._database = vector_cache.database(f"{store.storage.local}/cache/vectors1-{_short(model)}")
        self._lock = threading.Lock()
        self._loaded: tuple[int, int] = (0, 0)  # the database's generation, and the last row
        self._refs: list[str] = []
        self._matrix: Any = None
        self._groups: Any = None

    def nearest(self, text: str, groups: list[int] | None) -> Iterator[tuple[str, float]]:
        """References, the most alike first. Some may be of versions that have been replaced or erased since."""
        import numpy

        query = embedder(self._model)([text])[0]
        with self._lock:
            self._catch_up()
            self._load()
            refs, matrix, owners = self._refs, self._matrix, self._groups
        if matrix is not None:
            likeness = matrix @ query
            close = likeness >= LEAST_LIKENESS
            rows = numpy.flatnonzero(close if groups is None else close & numpy.isin(owners, groups))
            yield from ((refs[row], float(likeness[row])) for row in rows[numpy.argsort(-likeness[rows])])

    def _catch_up(self) -> None:
        store = self._store
        while True:
            seq, anchor = self._database.run(vector_cache.progress)
            is_same_log = store.read_cached(functools.partial(Catalog.has_change, seq=seq, subject=anchor))
            changes = store.read_cached(functools.partial(Catalog.changed_files, after=seq * is_same_log, limit=_BATCH))
            if is_same_log and not changes:
                return
            refs = [change.ref for change in changes if change.head == change.ref]
            versions = store.read_cached(lambda catalog, refs=refs: list(filter(None, map(catalog.by_ref, refs))))  # type: ignore[misc]
            gists = {one.artifact: gist for one in versions if (gist := documents.gist(store.content, one))}
            rows = [
                (
                    path_hash(store.salt, one.path),
                    one.ref,
                    documents.group(one.path, one.user_id),
                    vector.astype("float16").tobytes(),
                )
                for one, vector in zip(gists, embedder(self._model)(list(gists.values())), strict=True)
            ]

            def write(
                db: sqlite3.Connection,
                seq: int = seq,
                changes: Any = changes,
                rows: Any = rows,
                same: bool = is_same_log,
            ) -> None:
                db.execute("BEGIN IMMEDIATE")
                with db:
                    if vector_cache.progress(db)[0] == seq:  # or another process has done the same
                        # Asked inside the transaction, which an eraser's own must either follow or precede.
                        gone = store.read_cached(lambda catalog: catalog.erasures.gone_among(row[1] for row in rows))
                        if not same:
                            db.execute("DELETE FROM vectors")
                        outdated = [(path_hash(store.salt, change.path),) for change in changes]
                        db.executemany("DELETE FROM vectors WHERE path = ?", outdated)
                        kept = (row for row in rows if row[1] not in gone)
                        db.executemany("INSERT INTO vectors VALUES (NULL, ?, ?, ?, ?)", kept)
                        reached = (changes[-1].seq, changes[-1].ref) if changes else (0, "")
                        db.execute("REPLACE INTO progress VALUES (1, ?, ?)", reached)

            self._database.run(write)

    def _load(self) -> None:
        import numpy

        def read(db: sqlite3.Connection) -> None:
            generation, last = self._loaded
            if generation != self._database.generation:
                self._refs, self._matrix, self._groups, last = [], None, None, 0
            rows = db.execute("SELECT row, ref, grouping, vector FROM vectors WHERE row > ?", (last,)).fetchall()
            if rows:
                if len({len(row[3]) for row in rows}) > 1:
                    raise Damaged("its vectors differ in length")
                added = numpy.frombuffer(b"".join(row[3] for row in rows), "float16").reshape(len(rows), -1)
                groups = numpy.array([row[2] for row in rows], "int64")
                is_first = self._matrix is None
                self._matrix = added.astype("float32") if is_first else numpy.concatenate([self._matrix, added])
                self._groups = groups if is_first else numpy.concatenate([self._groups, groups])
                self._refs = [*self._refs, *(row[1] for row in rows)]
            self._loaded = (self._database.generation, rows[-1][0] if rows else last)

        self._database.run(read)


def _short(model: str) -> str:
    return hashlib.sha256(model.encode()).hexdigest()[:12]
