"""Searching: filters, ranking by words and by meaning, snippets, and the note on what was not covered."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from functools import partial

from tantivy import Query, Searcher

from workspace.search import documents, queries, snippets
from workspace.search.documents import fact, group, leaves
from workspace.search.hits import Hit, Hits
from workspace.search.index import Index
from workspace.search.vectors import Vectors
from workspace.store import paths
from workspace.store.catalog import listing
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.listing import Selection
from workspace.store.catalog.replay import labels
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.store.store import Store

_NAMED_GAPS = 3
_FUSED = 50  # the best of each ranking that are compared
_WEIGHT_OF_WORDS = 0.5

Ranking = dict[str, tuple[float, str]]
"""By reference, a score and the best passage."""


class SearchEngine:
    """The `store` that a search is given may be a room of the one that is indexed."""

    def __init__(self, store: Store, model: str | None) -> None:
        self._store, self.index = store, Index(store)
        self._vectors = model and Vectors(store, model)

    def search(self, store: Store, text: str, wanted: Selection, limit: int) -> Hits:
        query, room = queries.matching(text), store.room
        if query is None or not limit:
            return Hits()
        with_records = paths.is_record(paths.key(wanted.prefix)) and not room.files_only
        filters = [queries.any_fact(fact("tag", tag)) for tag in wanted.tags]
        if prefix := room.to_global(wanted.prefix):
            filters.append(queries.any_fact(fact("in", prefix)))
        if wanted.agent is not None:
            filters.append(queries.any_fact(fact("agent", wanted.agent)))
        if wanted.user_id is not None:
            filters.append(queries.any_fact(fact("user"), fact("user", wanted.user_id)))
        # A filter keeps tantivy from skipping poor matches, so these apply only if there is something to keep out.
        guards = {} if with_records else {fact("hidden"): queries.any_fact(fact("listed"))}
        if room.files_only:
            guards[fact("private")] = queries.any_fact(fact("open"), fact("user", room.user_id or ""))
        needles = snippets.needles(queries.words(text))

        def fits(one: Artifact) -> bool:
            is_seen = wanted.user_id is None or one.user_id in (None, wanted.user_id)
            is_there = paths.is_beneath(one.path, wanted.prefix) and wanted.agent in (None, one.agent)
            return is_seen and is_there and set(wanted.tags) <= set(one.tags)

        def job(searchers: list[Searcher]) -> tuple[Ranking, str]:
            most = max(limit, _FUSED) if self._vectors else limit
            needed = filters + [guards[key] for key in guards if any(part.doc_freq("facts", key) for part in searchers)]
            return _best_passages(searchers, query, needed, most), self._note(store, searchers, needed)

        by_words, note = self.index.run(job)
        best = self._fused(store, text, by_words, None if with_records else [0], fits, limit)
        hits = Hits()
        for version in self._versions(store, list(best)):
            score, passage = best[version.artifact.ref]
            passage = passage if version.artifact.ref in by_words else documents.gist(store.content, version)
            hits.append(Hit(version.artifact, score, _snippet(version.artifact, passage, needles)))
        hits.note = note
        return hits

    def search_records(self, store: Store, text: str, wanted: dict[str, listing.Records], limit: int) -> list[Version]:
        """Search records of several kinds, each with its own conditions, all of one user."""
        query, choices, groups = queries.matching(text, loosely=True), [], []
        if query is None or not limit:
            return []
        for kind, records in wanted.items():
            folder = store.room.to_global(f"{paths.RECORDS}/{kind}/")
            groups.append(group(folder, records.owner))
            where = fact("in", folder[:-1]) if records.user is listing.ANYBODY else fact("group", str(groups[-1]))
            facts = [where, *(fact("label", str(one)) for one in labels((), records.values))]
            choices.append(queries.all_facts(*facts))

        def fits(one: Artifact) -> bool:
            records = wanted.get(paths.record_kind(one.path))
            return records is not None and listing.has_values(one, records.values)

        # A value that is a list or a dict has no label, so more are fetched than may fit.
        is_exact = all(len(labels((), one.values)) == len(one.values) for one in wanted.values())
        most = 1000 if not is_exact else max(limit, _FUSED) if self._vectors else limit
        best = self.index.run(partial(_best_passages, query=query, filters=[queries.any_of(choices)], limit=most))
        of_anybody = any(one.user is listing.ANYBODY for one in wanted.values())
        best = self._fused(store, text, best, None if of_anybody else groups, fits, most)
        return [version for version in self._versions(store, list(best)) if fits(version.artifact)][:limit]

    def _fused(
        self,
        store: Store,
        text: str,
        by_words: Ranking,
        groups: list[int] | None,
        fits: Callable[[Artifact], bool],
        limit: int,
    ) -> Ranking:
        """Scores are scaled to the range of each ranking and added, which ranks better than adding ranks."""
        if not self._vectors:
            return by_words

        def is_wanted(catalog: Catalog, ref: str) -> bool:
            version = catalog.by_ref(ref)
            head = version and catalog.head(version.artifact.path)
            return head is not None and head.artifact.ref == ref and fits(head.artifact)

        near = (
            pair for pair in self._vectors.nearest(text, groups) if store.read_cached(partial(is_wanted, ref=pair[0]))
        )
        meaning = _scaled(dict(itertools.islice(near, max(limit, _FUSED))))
        words = _scaled({ref: score for ref, (score, _) in by_words.items()})
        scores = {
            ref: _WEIGHT_OF_WORDS * words.get(ref, 0) + (1 - _WEIGHT_OF_WORDS) * meaning.get(ref, 0)
            for ref in (*words, *meaning)
        }
        order = sorted(scores, key=lambda ref: -scores[ref])[:limit]
        return {ref: (scores[ref], by_words.get(ref, (0, ""))[1]) for ref in order}

    def _versions(self, store: Store, refs: list[str]) -> list[Version]:
        return store.read_cached(lambda catalog: list(filter(None, map(catalog.by_ref, refs))))

    def _note(self, store: Store, searchers: list[Searcher], filters: list[Query]) -> str:
        query, count, reasons = queries.narrowed(queries.any_fact(fact("gap")), filters), 0, {}
        for searcher in searchers:
            if searcher.doc_freq("facts", fact("gap")):
                gaps = searcher.search(query, _NAMED_GAPS)
                found = (searcher.doc(address) for _, address in gaps.hits)
                reasons.update({gap["ref"][0]: gap["stored"][0].decode() for gap in found})
                count += gaps.count  # type: ignore[attr-defined]
        if not reasons:
            return ""
        gapped = (version.artifact for version in self._versions(store, list(reasons)[:_NAMED_GAPS]))
        named = [f"{one.path} ({reasons[one.ref]})" for one in gapped]
        others = f" and {count - len(named):,} more" if count > len(named) else ""
        return f"Not searched in full: {', '.join(named)}{others}."


def _best_passages(searchers: list[Searcher], query: Query, filters: list[Query], limit: int) -> Ranking:
    """The best passage of each of the best artifacts. One long artifact may fill a whole round with its passages."""
    best: Ranking = {}
    while len(best) < limit:
        wanted, narrowed = limit - len(best), queries.narrowed(query, filters, best)
        found = [(*hit, part) for part in searchers for hit in part.search(narrowed, wanted, count=False).hits]
        for score, address, part in sorted(found, key=lambda hit: -hit[0])[:wanted]:
            document = part.doc(address)
            best.setdefault(document["ref"][0], (score, document["stored"][0].decode()))
        if len(found) < wanted:
            break
    return best


def _scaled(scores: dict[str, float]) -> dict[str, float]:
    """From 0 to 1. In a short ranking the last is no measure of a poor match, so there the scale starts at zero."""
    least, most = min(scores.values()) if len(scores) >= _FUSED else 0, max(scores.values(), default=0)
    return {ref: (score - least) / (most - least) if most > least else 1 for ref, score in scores.items()}


def _snippet(artifact: Artifact, passage: str, needles: list[str]) -> str:
    """From the text, unless the description or the metadata shows more of the query."""
    choices = (passage, artifact.description, " ".join(leaves(artifact.metadata)), " ".join(artifact.tags))
    found = [snippets.snippet(choice, needles) for choice in choices if choice]
    return max(found, key=lambda one: one[1])[0] if found else ""
