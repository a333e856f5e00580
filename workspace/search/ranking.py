"""Rankings by words, and their fusion with rankings by meaning."""

from __future__ import annotations

from tantivy import Query, Searcher

from workspace.search import queries

FUSED = 50
"""How many of the best of each ranking are compared."""

_WEIGHT_OF_WORDS = 0.5

Ranking = dict[str, tuple[float, str]]
"""By reference, a score and the best passage."""


def best_passages(searchers: list[Searcher], query: Query, filters: list[Query], limit: int) -> Ranking:
    """The best passage of each of the best artifacts. One long artifact may fill a whole round with its passages."""
    best: Ranking = {}
    while len(best) < limit:
        wanted = limit - len(best)
        narrowed = queries.narrowed(query, filters, best)
        found = [(*hit, part) for part in searchers for hit in part.search(narrowed, wanted, count=False).hits]
        for score, address, part in sorted(found, key=lambda hit: -hit[0])[:wanted]:
            document = part.doc(address)
            best.setdefault(document["ref"][0], (score, document["stored"][0].decode()))
        if len(found) < wanted:
            break
    return best


def fused(by_words: dict[str, float], by_meaning: dict[str, float]) -> dict[str, float]:
    """Scores are scaled to the range of each ranking and added, which ranks better than adding ranks."""
    words, meaning = _scaled(by_words), _scaled(by_meaning)
    return {
        key: _WEIGHT_OF_WORDS * words.get(key, 0) + (1 - _WEIGHT_OF_WORDS) * meaning.get(key, 0)
        for key in (*words, *meaning)
    }


def _scaled(scores: dict[str, float]) -> dict[str, float]:
    """From 0 to 1. In a short ranking the last is no measure of a poor match, so there the scale starts at zero."""
    least = min(scores.values()) if len(scores) >= FUSED else 0
    most = max(scores.values(), default=0)
    return {ref: (score - least) / (most - least) if most > least else 1 for ref, score in scores.items()}
