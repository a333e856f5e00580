"""Finding by meaning: a vector for the beginning of each latest version, from a model that runs on this machine."""

from __future__ import annotations

import functools
import hashlib
import sqlite3
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from workspace.backends.database import Damaged
from workspace.search import documents, vector_cache
from workspace.search.models import embedder
from workspace.search.planning import subject_of
from workspace.search.progress import Reporter
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import path_hash
from workspace.store.content.model import Version
from workspace.store.store import Store

MIN_SIMILARITY = 0.2

_BATCH = 256


class _Row(NamedTuple):
    path_hash: str
    ref: str
    group: int
    vector: bytes


class _Update(NamedTuple):
    """What one batch of changes does to the stored vectors."""

    from_seq: int
    """How far the vectors had come when the batch was read."""
    is_same_log: bool
    """False if the log has gone backwards since they were made, so that all of them must go."""
    outdated: list[str]
    """The hashes of the paths that changed."""
    rows: list[_Row]
    reached: tuple[int, str]


class Vectors:
    """Owns one model's vectors of files or of records: keeps this host's database of them current, and a copy here."""

    def __init__(self, store: Store, model: str, subject: str) -> None:
        self._store = store
        self._subject = subject
        self._model = model
        self._database = vector_cache.database(f"{store.storage.local}/cache/vectors1-{_short_hash(model)}-{subject}")
        self._lock = threading.Lock()
        self._loaded: tuple[int, int] = (0, 0)  # the database's generation, and the last row
        # These three have an entry for each row that was loaded.
        self._refs: list[str] = []
        self._matrix: Any = None
        self._groups: Any = None

    def nearest(self, text: str, groups: list[int] | None) -> Iterator[tuple[str, float]]:
        """References, the most alike first. Some may be of versions that have been replaced or erased since."""
        import numpy

        query = embedder(self._model)([text])[0]
        self.catch_up()
        with self._lock:
            self._database.run(self._load)
            refs, matrix, row_groups = self._refs, self._matrix, self._groups
        if matrix is None:
            return
        similarity = matrix @ query
        wanted = similarity >= MIN_SIMILARITY
        if groups is not None:
            wanted &= numpy.isin(row_groups, groups)
        rows = numpy.flatnonzero(wanted)
        for row in rows[numpy.argsort(-similarity[rows])]:
            yield refs[row], float(similarity[row])

    def catch_up(self, stop: threading.Event | None = None) -> None:
        reporter = Reporter()
        while not (stop and stop.is_set()):
            with self._lock:
                update = self._next_update()
                if update is None:
                    return
                self._database.run(functools.partial(self._write, update=update))
            last, _ = self._store.read_cached(Catalog.last_file_change)
            reporter.report(f"Indexing by meaning: {update.reached[0]:,} of {last:,} changes.")

    def _next_update(self) -> _Update | None:
        """Embed the next batch of changes. `None` if the vectors are up to date."""
        store = self._store
        seq, anchor = self._database.run(vector_cache.progress)
        is_same_log = store.read_cached(functools.partial(Catalog.has_change, seq=seq, subject=anchor))
        after = seq if is_same_log else 0
        changes = store.read_cached(functools.partial(Catalog.changed_files, after=after, limit=_BATCH))
        if is_same_log and not changes:
            return None
        own = [change for change in changes if subject_of(paths.hidden_kind(change.path)) == self._subject]
        refs = [change.ref for change in own if change.head == change.ref]
        versions = store.read_cached(lambda catalog: list(filter(None, map(catalog.by_ref, refs))))
        outdated = [path_hash(store.salt, change.path) for change in own]
        reached = (changes[-1].seq, changes[-1].ref) if changes else (0, "")
        return _Update(seq, is_same_log, outdated, self._embed(versions), reached)

    def _embed(self, versions: list[Version]) -> list[_Row]:
        texts = {}
        for version in versions:
            if text := documents.gist(self._store.content, version):
                texts[version.artifact] = text
        vectors = embedder(self._model)(list(texts.values()))
        rows = []
        for artifact, vector in zip(texts, vectors, strict=True):
            hashed = path_hash(self._store.salt, artifact.path)
            group = documents.group(artifact.path, artifact.user_id)
            rows.append(_Row(hashed, artifact.ref, group, vector.astype("float16").tobytes()))
        return rows

    def _write(self, db: sqlite3.Connection, update: _Update) -> None:
        db.execute("BEGIN IMMEDIATE")
        with db:
            if vector_cache.progress(db)[0] != update.from_seq:
                return  # another process has written this batch meanwhile
            # Asked inside the transaction, so that an erasure either is seen here or purges these rows afterwards.
            gone = self._store.read_cached(lambda catalog: catalog.erasures.gone_among(row.ref for row in update.rows))
            if not update.is_same_log:
                db.execute("DELETE FROM vectors")
            db.executemany("DELETE FROM vectors WHERE path = ?", [(hashed,) for hashed in update.outdated])
            kept = [row for row in update.rows if row.ref not in gone]
            db.executemany("INSERT INTO vectors VALUES (NULL, ?, ?, ?, ?)", kept)
            db.execute("REPLACE INTO progress VALUES (1, ?, ?)", update.reached)

    def _load(self, db: sqlite3.Connection) -> None:
        """Add the database's new rows to the copy in memory."""
        import numpy

        generation, last_row = self._loaded
        if generation != self._database.generation:
            self._refs, self._matrix, self._groups = [], None, None
            last_row = 0
        rows = db.execute("SELECT row, ref, grouping, vector FROM vectors WHERE row > ?", (last_row,)).fetchall()
        if rows:
            numbers, refs, groups, vectors = zip(*rows, strict=True)
            if len(set(map(len, vectors))) > 1:
                raise Damaged("its vectors differ in length")
            new_matrix = numpy.frombuffer(b"".join(vectors), "float16").reshape(len(rows), -1)
            new_groups = numpy.array(groups, "int64")
            # Replaced, never changed in place, since `nearest` goes on using the old ones outside the lock.
            if self._matrix is None:
                self._matrix = new_matrix.astype("float32")
                self._groups = new_groups
            else:
                self._matrix = numpy.concatenate([self._matrix, new_matrix])
                self._groups = numpy.concatenate([self._groups, new_groups])
            self._refs = [*self._refs, *refs]
            last_row = numbers[-1]
        self._loaded = (self._database.generation, last_row)


def _short_hash(model: str) -> str:
    return hashlib.sha256(model.encode()).hexdigest()[:12]
