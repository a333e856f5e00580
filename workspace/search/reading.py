"""Following an index with no lock on it: its parts as they were last committed, and the changes since."""

from __future__ import annotations

from typing import NamedTuple

import tantivy

from workspace.search import clauses, documents, planning
from workspace.search.clauses import OneOf
from workspace.search.corpus import Corpus, PartReader
from workspace.search.documents import Retry
from workspace.search.parts import Table
from workspace.search.recent import Analysed, Recent
from workspace.search.schema import fact
from workspace.search.shelves import Shelf, no_fork
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import path_hash
from workspace.store.content.model import Version
from workspace.store.store import Store


class Allowance(NamedTuple):
    """How much may be searched in memory. Beyond it, the parts must be written."""

    at_once: int
    """The weight of the versions that are new since the last look."""
    in_all: int
    changes: float
    """How far the table may be behind the log, by changes of any kind. Each new process reads those."""


class _OpenPart(NamedTuple):
    handle: tantivy.Index
    reader: PartReader
    stamp: object
    retries: dict[str, Retry]


class _Changes(NamedTuple):
    reached: tuple[int, str]
    heads: dict[str, Version | None]
    weight: int
    removed: set[str]
    """The references that were pruned."""


class View(NamedTuple):
    """A corpus, which is good for as long as the log and the table stay as they were."""

    corpus: Corpus
    reached: tuple[int, str]
    table: Table
    table_stamp: object
    retries: dict[str, Retry]
    """By reference, the versions whose reader has failed in a way that may pass."""


class Follower:
    """Owns one process's open parts of one shelf, and the recent writes that it has analysed. It is not thread-safe."""

    def __init__(self, store: Store, shelf: Shelf, subject: str) -> None:
        self.shelf = shelf
        self.view: View | None = None
        self._store = store
        self._subject = subject
        self._open: dict[str, _OpenPart] = {}
        self._recent = Recent.empty()
        self._by_path: dict[str, list[Analysed]] = {}  # every path that has changed since the table's state
        self._weight = 0  # of all that was analysed since

    def advance(self, allowance: Allowance) -> View | None:
        """The latest state, or `None` if the parts are missing or too far behind."""
        view = self.view
        if view is None or view.table_stamp != self.shelf.stamp():
            view = self._reopen()
            if view is None:
                return None
        # The log is read after the parts were opened. So whatever they have of a later state, it is among the changes.
        changes = self._store.snapshot(lambda catalog: self._changes(catalog, view, allowance), fresh=False)
        if changes is None:
            return None
        analysed = {path: self._analyse(version) for path, version in changes.heads.items()}
        in_parts = [ref for path in analysed.keys() - self._by_path.keys() for ref in self._refs_in_parts(view, path)]

        self.view = None  # so that an interruption in these lines leaves nothing half done
        postings, earlier, outdated = self._recent
        latest = dict(earlier)
        if changes.removed:
            latest = {passage: seq for passage, seq in latest.items() if passage.ref not in changes.removed}
        retries = dict(view.retries)
        for path, passages in analysed.items():
            for passage in self._by_path.get(path, ()):
                latest.pop(passage, None)
            self._by_path[path] = list(passages)
            latest.update(passages)
            for passage in passages:
                postings.add(passage)
                if documents.RETRY in passage.counts["facts"]:
                    retries[passage.ref] = Retry.parse(passage.stored)
        self._weight += changes.weight
        self._recent = Recent(postings, latest, outdated.union(changes.removed, in_parts))
        corpus = Corpus(view.corpus.parts, self._recent)
        self.view = View(corpus, changes.reached, view.table, view.table_stamp, retries)
        return self.view

    def as_written(self) -> View:
        """The state of the parts alone, for the holder of the lock who has just written them."""
        self.view = self._reopen()
        if self.view is None:
            raise FileNotFoundError("the index was deleted")
        return self.view

    def close(self) -> None:
        self.view = None
        self._open = {}

    def _reopen(self) -> View | None:
        stamp = self.shelf.stamp()
        table = self.shelf.table()
        self.view = None
        self._recent = Recent.empty()
        self._by_path = {}
        self._weight = 0
        # Parts that were replaced are closed, so that they can be deleted.
        self._open = {folder: part for folder, part in self._open.items() if folder in table.folders()}
        if not all(table.parts.values()):
            return None
        self._open = {part.folder: self._open_part(part.folder) for _, part in sorted(table.parts.items()) if part}
        retries = {ref: retry for part in self._open.values() for ref, retry in part.retries.items()}
        corpus = Corpus([part.reader for part in self._open.values()], self._recent)
        return View(corpus, (table.seq, table.anchor), table, stamp, retries)

    def _open_part(self, folder: str) -> _OpenPart:
        known = self._open.get(folder)
        stamp = self.shelf.stamp(folder)
        if known and known.stamp == stamp:
            return known
        with no_fork:
            handle = known.handle if known else self.shelf.open(folder)
            handle.reload()
        reader = PartReader(handle.searcher())
        remarks = Corpus([reader], Recent.empty()).remarks(documents.RETRY, [], reader.size).first
        return _OpenPart(handle, reader, stamp, {ref: Retry.parse(text) for ref, text in remarks.items()})

    def _changes(self, catalog: Catalog, view: View, allowance: Allowance) -> _Changes | None:
        seq, anchor = view.reached
        reached = catalog.last_file_change()
        if reached == view.reached:
            return _Changes(reached, {}, 0, set())
        if not catalog.has_change(seq, anchor) or catalog.erasures.latest_purge() > view.table.purged:
            return None
        if reached[0] - view.table.seq > allowance.changes:
            return None
        touched = planning.changed_paths(catalog, self._subject, seq, allowance.at_once)
        if touched is None:
            return None
        new = planning.weight(map(catalog.head_summary, touched))
        if new > allowance.at_once or new + self._weight > allowance.in_all:
            return None
        removed = {ref for intent in catalog.erasures.since(seq) for ref in intent.refs}
        return _Changes(reached, {path: catalog.head(path) for path in touched}, new, removed)

    def _analyse(self, version: Version | None) -> dict[Analysed, int]:
        if version is None:
            return {}
        return dict.fromkeys(map(Analysed, documents.passages(self._store, version)), version.artifact.seq)

    def _refs_in_parts(self, view: View, path: str) -> set[str]:
        part = view.table.parts[view.table.part_of(path_hash(view.table.salt, path))]
        assert part is not None
        searcher = self._open[part.folder].reader.searcher
        if not searcher.doc_freq("facts", fact("path", path)):
            return set()
        query = clauses.for_tantivy(OneOf("facts", frozenset([fact("path", path)])), lambda _: 1)
        return {searcher.doc(address)["ref"][0] for _, address in searcher.search(query, 1, count=False).hits}
