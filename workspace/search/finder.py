"""Searching: filters, ranking, snippets, and the note on what was not covered."""

from __future__ import annotations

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

        def job(searchers: list[Searcher]) -> Hits:
            best = _best_passages(searchers, query, filters, limit)
            found = self._artifacts(list(best))
            hits = Hits(Hit(one, best[one.ref][0], _snippet(one, best[one.ref][1], needles)) for one in found)
            hits.note = self._note(searchers, filters)
            return hits

        return self.index.run(job)

    def _artifacts(self, refs: list[str]) -> list[Artifact]:
        def known(catalog: Catalog) -> list[Artifact]:
            versions = {ref: catalog.by_ref(ref) for ref in refs}
            if not all(version or catalog.erasures.cause(ref) for ref, version in versions.items()):
                raise ValueError("the index does not match the log")
            return [version.artifact for version in versions.values() if version]

        return self._store.recall(known)

    def _note(self, searchers: list[Searcher], filters: list[Query]) -> str:
        query, count, reasons = queries.narrowed(queries.any_fact(fact("gap")), filters), 0, {}
        for searcher in searchers:
            if searcher.doc_freq("facts", fact("gap")):
                gaps = searcher.search(query, _NAMED_GAPS)
                documents = (searcher.doc(address) for _, address in gaps.hits)
                reasons.update({gap["ref"][0]: gap["stored"][0].decode() for gap in documents})
                count += gaps.count  # type: ignore[attr-defined]
        if not reasons:
            return ""
        named = [f"{one.path} ({reasons[one.ref]})" for one in self._artifacts(list(reasons)[:_NAMED_GAPS])]
        others = f" and {count - len(named):,} more" if count > len(named) else ""
        return f"Not searched in full: {', '.join(named)}{others}."


def _best_passages(
    searchers: list[Searcher], query: Query, filters: list[Query], limit: int
) -> dict[str, tuple[float, str]]:
    """The best passage of each of the best artifacts. One long artifact may fill a whole round with its passages."""
    best: dict[str, tuple[float, str]] = {}
    while len(best) < limit:
        wanted, narrowed = limit - len(best), queries.narrowed(query, filters, best)
        found = [(*hit, part) for part in searchers for hit in part.search(narrowed, wanted, count=False).hits]
        for score, address, part in sorted(found, key=lambda hit: -hit[0])[:wanted]:
            document = part.doc(address)
            best.setdefault(document["ref"][0], (score, document["stored"][0].decode()))
        if len(found) < wanted:
            break
    return best


def _snippet(artifact: Artifact, passage: str, needles: list[str]) -> str:
    """From the text, unless the description or the metadata shows more of the query."""
    choices = (passage, artifact.description, " ".join(leaves(artifact.metadata)), " ".join(artifact.tags))
    found = [snippets.snippet(choice, needles) for choice in choices if choice]
    return max(found, key=lambda one: one[1])[0] if found else ""
