"""One state of an index, as a search sees it: the parts, and the recent writes that are not in them yet."""

from __future__ import annotations

import functools
import heapq
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tantivy import Searcher

from workspace.search import clauses
from workspace.search.clauses import Clause, OneOf, Words
from workspace.search.recent import Recent

Ranking = dict[str, tuple[float, str]]
"""By reference, a score and the best passage. The best comes first."""


class PartReader:
    """One commit of one part."""

    def __init__(self, searcher: Searcher) -> None:
        self.searcher = searcher
        self.size = searcher.num_docs
        self._mean_lengths: dict[str, float | None] = {}
        self.all_pass = functools.lru_cache(maxsize=256)(functools.partial(_all_pass, searcher))
        """Whether a filter lets every passage through."""

    def mean_length(self, field: str) -> float | None:
        """`None` if no document has the field. tantivy tells it only when it explains a score."""
        if field not in self._mean_lengths:
            self._mean_lengths[field] = self._explained_length(field)
        return self._mean_lengths[field]

    def _explained_length(self, field: str) -> float | None:
        for start in ("e", "1", ""):  # to list all terms takes long, and any one will do
            for term, _ in self.searcher.terms_with_prefix(field, start, limit=3):
                query = clauses.for_tantivy(Words(field, (term,)), lambda _: 1)
                for _, address in self.searcher.search(query, 1, count=False).hits:
                    return _explained(json.loads(query.explain(self.searcher, address).to_json()), "avgdl")
        return None


class Remarks(NamedTuple):
    count_of_all: int
    first: dict[str, str]
    """By reference, what a few of them say."""


class Corpus:
    """Ranks the passages of parts and of recent writes together. It never changes.

    Attributes:
        parts: Each has a random share of the paths.
    """

    def __init__(self, parts: Sequence[PartReader], recent: Recent) -> None:
        self.parts = parts
        self._recent = recent
        self._outdated = recent.outdated
        self._size = sum(part.size for part in parts) / len(parts)  # the mean
        self._frequencies = functools.lru_cache(maxsize=4096)(functools.partial(_frequencies, parts, recent))

    def has(self, field: str, term: str) -> bool:
        """Whether a passage has the term, or had it not long ago."""
        return any(self._frequencies(field, term))

    def best(self, query: Clause, filters: Sequence[Clause], limit: int) -> Ranking:
        """The best passage of each of the best artifacts."""
        in_parts = self.best_in(self.parts, query, filters, limit)
        return merged([self.best_of_recent(query, filters, limit), in_parts], limit)

    def best_of_recent(self, query: Clause, filters: Sequence[Clause], limit: int) -> Ranking:
        scores = self._recent.scores(clauses.all_of([query, *filters]), self)
        best: Ranking = {}
        for passage in sorted(scores, key=lambda one: (-scores[one], -self._recent.latest[one])):
            if len(best) == limit:
                break
            best.setdefault(passage.ref, (_rounded(scores[passage]), passage.stored))
        return best

    def best_in(self, parts: Sequence[PartReader], query: Clause, filters: Sequence[Clause], limit: int) -> Ranking:
        """In all parts, or in one. It asks again while places are taken by repeats or by outdated passages."""
        best: Ranking = {}
        seen: set[str] = set()
        spare = min(len(self._outdated), 3)
        boost = self._boost if len(parts) == len(self.parts) else functools.partial(self._boost_in, parts[0])
        # tantivy skips poor matches only in a query that has no filter, and is then several times as quick.
        filters = [one for one in filters if not all(part.all_pass(one) for part in parts)]
        while len(best) < limit:
            without = [OneOf("ref", frozenset(seen))] if seen else []
            narrowed = clauses.for_tantivy(clauses.all_of([query, *filters], without), boost)
            asked = limit - len(best) + spare
            found = [(*hit, part) for part in parts for hit in part.searcher.search(narrowed, asked, count=False).hits]
            for score, address, part in heapq.nlargest(asked, found, key=lambda hit: hit[0]):
                document = part.searcher.doc(address)
                ref = document["ref"][0]
                seen.add(ref)
                if ref not in self._outdated:
                    best.setdefault(ref, (_rounded(score), document["stored"][0].decode()))
                    if len(best) == limit:
                        break
            if len(found) < asked:
                break
            spare = min(len(self._outdated), spare * 4)
        return best

    def remarks(self, kind: str, filters: Sequence[Clause], limit: int) -> Remarks:
        """The passages that have this fact, of which a version has at most one."""
        if not self.has("facts", kind):
            return Remarks(0, {})
        query = clauses.all_of([OneOf("facts", frozenset([kind])), *filters])
        current = clauses.for_tantivy(clauses.all_of([query], [OneOf("ref", self._outdated)]), self._boost)
        count = sum(part.searcher.search(current, 1).count for part in self.parts)  # type: ignore[attr-defined]
        count += len(self._recent.scores(query, self))
        return Remarks(count, {ref: text for ref, (_, text) in self.best(query, [], limit).items()})

    def rarity(self, words: Words) -> float:
        """As in a part of the mean size, if all recent passages were added to it."""
        size = self._size + len(self._recent.latest)
        return sum(_rarity(sum(self._frequencies(words.field, term)), size) for term in words.terms)

    def mean_length(self, field: str) -> float:
        """That of the parts, by which their own passages are scored."""
        for part in self.parts:
            if length := part.mean_length(field):
                return length
        latest = self._recent.latest
        return max(1, sum(passage.lengths[field] for passage in latest) / len(latest))

    def _boost(self, words: Words) -> float:
        """Corrects tantivy's scores for the recent passages, which it does not know of."""
        if not self._recent.latest:
            return 1
        in_parts = sum(_rarity(self._frequencies(words.field, term)[0], self._size) for term in words.terms)
        return self.rarity(words) / in_parts

    def _boost_in(self, part: PartReader, words: Words) -> float:
        """Corrects one part's scores for all the rest. How rare a very common word is differs widely between parts."""
        own = sum(_rarity(part.searcher.doc_freq(words.field, term), part.size) for term in words.terms)
        return self.rarity(words) / own


def merged(rankings: Iterable[Mapping[str, tuple[float, str]]], limit: int) -> Ranking:
    """Each artifact with its highest score."""
    best: Ranking = {}
    for ref, hit in sorted((item for ranking in rankings for item in ranking.items()), key=lambda item: -item[1][0]):
        if len(best) < limit:
            best.setdefault(ref, hit)
    return best


def _all_pass(searcher: Searcher, wanted: Clause) -> bool:
    count: int = searcher.search(clauses.for_tantivy(wanted, lambda _: 1), 1).count  # type: ignore[attr-defined]
    return count == searcher.num_docs


def _frequencies(parts: Sequence[PartReader], recent: Recent, field: str, term: str) -> tuple[float, int]:
    """How many passages have the term: in the mean of the parts, and among the recent ones."""
    in_parts = sum(part.searcher.doc_freq(field, term) for part in parts) / len(parts)
    return in_parts, recent.frequency(field, term)


def _rarity(frequency: float, size: float) -> float:
    frequency = min(frequency, size)  # tantivy counts deleted documents until it merges them away
    return math.log(1 + (size - frequency + 0.5) / (frequency + 0.5))


def _rounded(score: float) -> float:
    """tantivy computes with seven digits, and the last of them must not order equal texts."""
    return float(f"{score:.5g}")


def _explained(explanation: dict[str, Any], name: str) -> float | None:
    if explanation["description"].startswith(name):
        return float(explanation["value"])
    return next(filter(None, (_explained(inner, name) for inner in explanation.get("details", ()))), None)
