"""Searching: filters, ranking by words and by meaning, snippets, and the note on what was not covered."""

from __future__ import annotations

import heapq
import itertools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from workspace.search import background, common_words, documents, queries, snippets
from workspace.search.clauses import Clause
from workspace.search.common_words import Found
from workspace.search.corpus import Corpus, Ranking, Remarks, merged
from workspace.search.documents import group, leaves
from workspace.search.hits import Hit, Hits
from workspace.search.index import Index
from workspace.search.memory_search import MemorySearch, among
from workspace.search.parts import FILES, RECORDS
from workspace.search.ranking import FUSED, fused
from workspace.search.schema import fact
from workspace.search.vectors import Vectors
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.schema import terms
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.content.model import Version
from workspace.store.memories import Match, MemoryQuery
from workspace.store.model import Artifact
from workspace.store.scope import Scope
from workspace.store.selections import RecordFilter, Selection
from workspace.store.store import Store

_NAMED_GAPS = 3
_UNFILTERED = 1000


class SearchEngine:
    """Owns one process's indexes and vectors, which cover the whole workspace, and ranks what a scope shows of them.

    The index's filters keep what a scope does not show from taking a hit's place. Each hit then comes from the
    scope's own catalog, so nothing can leak even if a filter were wrong.
    """

    def __init__(self, store: Store, model: str | None) -> None:
        self._store = store
        self._indexes = {subject: Index(store, subject) for subject in (FILES, RECORDS)}
        self._vectors = {subject: Vectors(store, model, subject) for subject in self._indexes} if model else {}

    def in_the_background(self) -> AbstractContextManager[None]:
        """For the length of a block, keep the indexes and the vectors up with the log."""
        return background.repeating(*(partial(self._write_pending, subject) for subject in self._indexes))

    def verify(self) -> None:
        for index in self._indexes.values():
            index.verify()

    def rebuild(self) -> None:
        for index in self._indexes.values():
            index.discard()
            index.run(lambda _: None)

    def search(self, scope: Scope, text: str, wanted: Selection, limit: int) -> Hits:
        """The prefix of `wanted` is global."""
        query = queries.matching(text)
        if query is None or not limit:
            return Hits()
        with_records = paths.is_record(paths.key(wanted.prefix)) and not scope.files_only

        def fits(artifact: Artifact) -> bool:
            is_there = paths.is_beneath(artifact.path, wanted.prefix) and wanted.agent in (None, artifact.agent)
            return is_there and set(wanted.tags) <= set(artifact.tags)

        def rank(corpus: Corpus) -> tuple[Found, Remarks]:
            filters = _filters(corpus, scope, wanted)
            found = common_words.best(corpus, query, filters, self._candidates(limit))
            return found, corpus.remarks(documents.GAP, filters, _NAMED_GAPS)

        subjects = [FILES, RECORDS] if with_records else [FILES]
        results = [self._indexes[subject].run(rank) for subject in subjects]
        by_words = merged((found.ranking for found, _ in results), self._candidates(limit))
        best = self._fused(scope, text, by_words, subjects, None, fits, limit)
        needles = snippets.needles(queries.words(text))
        hits = Hits()
        for version in self._versions(scope, list(best)):
            score, passage = best[version.artifact.ref]
            if version.artifact.ref not in by_words:
                passage = documents.gist(self._store.content, version)
            hits.append(Hit(version.artifact, score, _snippet(version.artifact, passage, needles)))
        hits.note = self._note(scope, results[0][1])  # a record has no gaps
        if not all(found.is_the_best for found, _ in results):
            hits.note = f"{hits.note} {common_words.NOTE}".strip()
        return hits

    def search_records(self, scope: Scope, text: str, wanted: dict[str, RecordFilter], limit: int) -> list[Version]:
        """`wanted` has a filter for each kind of record, by the global path of its folder."""
        query = queries.matching(text, loosely=True)
        if query is None or not limit:
            return []
        groups = {folder: group(f"{folder}/", one.owner) for folder, one in wanted.items()}

        def fits(record: Artifact) -> bool:
            return any(record.path.startswith(f"{folder}/") and one.accepts(record) for folder, one in wanted.items())

        # A value that is a list or a dict has no term, so then more are fetched than may fit.
        is_exact = all(len(terms((), one.values)) == len(one.values) for one in wanted.values())
        most = self._candidates(limit) if is_exact else _UNFILTERED
        best = self._indexes[RECORDS].run(partial(Corpus.best, query=query, filters=[among(wanted)], limit=most))
        of_any_owner = any(one.any_owner for one in wanted.values())
        best = self._fused(scope, text, best, [RECORDS], None if of_any_owner else list(groups.values()), fits, most)
        by_kind = {one.kind: one for one in wanted.values()}
        found = self._versions(scope, list(best))
        return [one for one in found if by_kind[paths.record_kind(one.artifact.path)].accepts(one.artifact)][:limit]

    def search_memories(self, scope: Scope, wanted: MemoryQuery, filters: dict[str, RecordFilter]) -> list[Match]:
        return MemorySearch(
            self._store, self._indexes[RECORDS], self._vectors.get(RECORDS), scope, wanted, filters
        ).run()

    def _write_pending(self, subject: str, stop: threading.Event) -> None:
        self._indexes[subject].write_pending(stop)
        if self._vectors:
            self._vectors[subject].catch_up(stop)

    def _candidates(self, limit: int) -> int:
        return max(limit, FUSED) if self._vectors else limit

    def _fused(
        self,
        scope: Scope,
        text: str,
        by_words: Ranking,
        subjects: list[str],
        groups: list[int] | None,
        fits: Callable[[Artifact], bool],
        limit: int,
    ) -> Ranking:
        if not self._vectors:
            return by_words

        def is_wanted(catalog: Catalog, ref: str) -> bool:
            version = catalog.by_ref(ref)
            head = catalog.head(version.artifact.path) if version else None
            if head is None or head.artifact.ref != ref:
                return False
            return fits(head.artifact) and ScopedCatalog(catalog, scope).shows(head.artifact)

        nearest = heapq.merge(*(self._vectors[one].nearest(text, groups) for one in subjects), key=lambda hit: -hit[1])
        near = ((ref, score) for ref, score in nearest if self._store.read_cached(partial(is_wanted, ref=ref)))
        meaning = dict(itertools.islice(near, max(limit, FUSED)))
        scores = fused({ref: score for ref, (score, _) in by_words.items()}, meaning)
        order = sorted(scores, key=lambda ref: -scores[ref])[:limit]
        return {ref: (scores[ref], by_words[ref][1] if ref in by_words else "") for ref in order}

    def _versions(self, scope: Scope, refs: list[str]) -> list[Version]:
        def shown(catalog: Catalog) -> list[Version]:
            return list(filter(None, map(ScopedCatalog(catalog, scope).by_ref, refs)))

        return self._store.read_cached(shown)

    def _note(self, scope: Scope, gaps: Remarks) -> str:
        count, reasons = gaps
        if not reasons:
            return ""
        versions = self._versions(scope, list(reasons)[:_NAMED_GAPS])
        named = [f"{one.artifact.path} ({reasons[one.artifact.ref]})" for one in versions]
        others = f" and {count - len(named):,} more" if count > len(named) else ""
        return f"Not searched in full: {', '.join(named)}{others}."


def _filters(corpus: Corpus, scope: Scope, wanted: Selection) -> list[Clause]:
    filters = [queries.any_fact(fact("tag", tag)) for tag in wanted.tags]
    if wanted.prefix:
        filters.append(queries.any_fact(fact("in", wanted.prefix)))
    if wanted.agent is not None:
        filters.append(queries.any_fact(fact("agent", wanted.agent)))
    if scope.user_id is not None:
        filters.append(queries.any_fact(fact("user"), fact("user", scope.user_id)))
    # A filter keeps tantivy from skipping poor matches, so this one applies only if there is something to keep out.
    if scope.files_only and corpus.has("facts", fact("private")):
        filters.append(queries.any_fact(fact("open"), fact("user", scope.user_id or scope.outputs_of or "")))
    return filters


def _snippet(artifact: Artifact, passage: str, needles: list[str]) -> str:
    """From the text, unless the description or the metadata shows more of the query."""
    choices = (passage, artifact.description, " ".join(leaves(artifact.metadata)), " ".join(artifact.tags))
    found = [snippets.snippet(choice, needles) for choice in choices if choice]
    return max(found, key=lambda one: one[1])[0] if found else ""
