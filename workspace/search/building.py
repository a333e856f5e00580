"""Carrying out a plan: writing to the parts of an index."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

import tantivy

from workspace.search import planning
from workspace.search.documents import passages
from workspace.search.parts import Part
from workspace.search.planning import Plan
from workspace.search.progress import Tally
from workspace.search.schema import fact
from workspace.search.shelves import Shelf, no_fork
from workspace.store.catalog.catalog import Catalog, HeadSummary
from workspace.store.ids import token
from workspace.store.store import Store

_WRITER_BYTES = 48_000_000
_BATCH = 500
_MOST_THREADS = 4


class Interrupted(Exception):
    """The work was called off. The parts that were finished stay."""


class Builder:
    """One run of a plan, under the shelf's lock. The table names a state only once all its commits have succeeded."""

    def __init__(self, store: Store, shelf: Shelf, failures: dict[str, int], stop: threading.Event | None) -> None:
        """`failures` says, by reference, how often the versions that are read once more have failed."""
        self._store = store
        self._shelf = shelf
        self._failures = failures
        self._stop = stop
        self._has_failed = False
        self._tally = Tally(0)
        # One thread at a time reads and feeds, while tantivy works on what the others have fed. At once, they would
        # only fight over Python's lock.
        self._feeding = threading.Lock()

    def run(self, plan: Plan) -> None:
        table = plan.table
        with self._shelf.reporting(plan.size()) as self._tally:
            for name in plan.changed.keys() | plan.pruned.keys():
                part = table.parts[name]
                assert part is not None
                table.parts[name] = self._update(part, plan.changed.get(name, {}), plan.pruned.get(name, []))
            self._shelf.save(table)
            if len(plan.rebuilt) > 1:
                self._build_together(plan)
            else:
                for name, heads in plan.rebuilt.items():
                    table.parts[name] = self._build(token(12), heads)
                    self._shelf.save(table)

    def _build_together(self, plan: Plan) -> None:
        folders = {name: token(12) for name in plan.rebuilt}
        with ThreadPoolExecutor(min(_MOST_THREADS, 1 + (os.cpu_count() or 1)), "workspace-index") as pool:
            try:
                names = {pool.submit(self._build, folders[name], heads): name for name, heads in plan.rebuilt.items()}
                for built in as_completed(names):
                    plan.table.parts[names[built]] = built.result()
                    self._shelf.save(plan.table, folders.values())  # so that a crash loses little
            except BaseException:
                self._has_failed = True
                raise

    def _build(self, folder: str, heads: list[HeadSummary]) -> Part:
        self._require_wanted()
        with no_fork:
            self._write(folder, self._shelf.create(folder), [], heads)
        return Part(folder, planning.weight(heads))

    def _update(self, part: Part, changed: planning.Heads, pruned: list[str]) -> Part:
        """Most pruned versions were never the latest here. The others' files went whole, with the events that tell."""
        heads = [head for head in changed.values() if head]
        with no_fork:
            handle = self._shelf.open(part.folder)
            outdated = [("facts", fact("path", path)) for path in changed]
            outdated += [("ref", ref) for ref in pruned if handle.searcher().doc_freq("ref", ref)]
            if outdated:
                self._write(part.folder, handle, outdated, heads)
        return part._replace(weight=part.weight + planning.weight(heads))

    def _write(
        self, folder: str, handle: tantivy.Index, outdated: Iterable[tuple[str, str]], heads: list[HeadSummary]
    ) -> None:
        """Not in a `with` block: leaving that would hide a failed commit, and commit half the work after an error."""
        writer = handle.writer(_WRITER_BYTES, 1)
        try:
            for field, term in outdated:
                writer.delete_documents_by_term(field, term)
            with self._feeding:
                self._feed(writer, sorted(head.seq for head in heads))
            writer.commit()
        except BaseException:
            _abandon(writer)
            raise
        writer.wait_merging_threads()
        handle.reload()
        self._shelf.publish(folder)

    def _feed(self, writer: tantivy.IndexWriter, numbers: list[int]) -> None:
        store = self._store
        for start in range(0, len(numbers), _BATCH):
            for version in store.read_cached(partial(Catalog.by_seqs, numbers=numbers[start : start + _BATCH])):
                for passage in passages(store, version, self._failures.get(version.artifact.ref, 0)):
                    self._require_wanted()
                    writer.add_document(passage.for_tantivy())
                self._tally.done += 1

    def _require_wanted(self) -> None:
        if self._has_failed or (self._stop is not None and self._stop.is_set()):
            raise Interrupted


def _abandon(writer: tantivy.IndexWriter) -> None:
    """End a writer's threads and free its lock, with no commit. A traceback would keep it alive."""
    try:
        writer.wait_merging_threads()
    except ValueError:
        return  # it has the failure that is being raised already
