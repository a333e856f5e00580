"""Searching: filters, ranking, snippets, and the note on what was not covered."""

from __future__ import annotations

from functools import partial

from tantivy import Query, Searcher

from workspace.search import queries, snippets
from workspace.search.documents import fact, leaves
from workspace.search.hits import Hit, Hits
from workspace.search.index import Index
from workspace.store.catalog import Catalog
from workspace.store.listing import Selection
from workspace.store.model import Artifact
from workspace.store.store import Store

_NAMED_GAPS = 3


class Finder:
    def __init__(self, store: Store) -> None:
        self._store, self.index = store, Index(store)

    def search(self, text: str, wanted: Selection, limit: int) -> Hits:
        query = queries.matching(text)
        if query is None or not limit:
            return Hits()
        filters = [queries.any_fact(fact("tag", tag)) for tag in wanted.tags]
        if wanted.prefix:
            filters.append(queries.any_fact(fact("in", wanted.prefix)))
        if wanted.agent is not None:
            filters.append(queries.any_fact(fact("agent", wanted.agent)))
        if wanted.user_id is not None:
            filters.append(queries.any_fact(fact("user"), fact("user", wanted.user_id)))
        needles = snippets.needles(queries.words(text))

        def job(searcher: Searcher) -> Hits:
            hits = Hits()
            for ref, (score, passage) in _best_passages(searcher, query, filters, limit).items():
                artifact = self._artifact(ref)
                hits.append(Hit(artifact, score, _snippet(artifact, passage, needles)))
            hits.note = self._note(searcher, filters)
            return hits

        return self.index.run(job)

    def _artifact(self, ref: str) -> Artifact:
        version = self._store.recall(partial(Catalog.by_ref, ref=ref))
        if version is None:
            raise ValueError("the index does not match the log")
        return version.artifact

    def _note(self, searcher: Searcher, filters: list[Query]) -> str:
        gaps = searcher.search(queries.narrowed(queries.any_fact(fact("gap")), filters), _NAMED_GAPS)
        documents = [searcher.doc(address) for _, address in gaps.hits]
        named = [f"{self._artifact(gap['ref'][0]).path} ({gap['stored'][0].decode()})" for gap in documents]
        others = gaps.count - len(named)  # type: ignore[attr-defined]
        return f"Not searched in full: {', '.join(named)}{f' and {others:,} more' if others else ''}." if named else ""


def _best_passages(searcher: Searcher, query: Query, filters: list[Query], limit: int) -> dict[str, tuple[float, str]]:
    """The best passage of each of the best artifacts. One long artifact may fill a whole round with its passages."""
    best: dict[str, tuple[float, str]] = {}
    while len(best) < limit:
        wanted = limit - len(best)
        found = searcher.search(queries.narrowed(query, filters, best), wanted, count=False).hits
        for score, address in found:
            document = searcher.doc(address)
            best.setdefault(document["ref"][0], (score, document["stored"][0].decode()))
        if len(found) < wanted:
            break
    return best


def _snippet(artifact: Artifact, passage: str, needles: list[str]) -> str:
    """From the text, unless the description or the metadata shows more of the query."""
    choices = (passage, artifact.description, " ".join(leaves(artifact.metadata)), " ".join(artifact.tags))
    found = [snippets.snippet(choice, needles) for choice in choices if choice]
    return max(found, key=lambda one: one[1])[0] if found else ""
