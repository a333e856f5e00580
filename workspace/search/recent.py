"""Searching the latest writes in this process's memory, since a commit of tantivy costs as much as twenty searches.

They are scored as tantivy would score them, by the statistics of the whole index. A small tantivy index of their own
would have only its own statistics, in which no word is rare.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple, Protocol

from workspace.search.analysis import analyser
from workspace.search.clauses import AnyOf, Clause, OneOf, Prefix, Words
from workspace.search.schema import TEXT_FIELDS, Passage

_K1 = 1.2
_B = 0.75
_EXACT_LENGTHS = 24


class Statistics(Protocol):
    def rarity(self, words: Words) -> float:
        """BM25's inverse document frequency."""

    def mean_length(self, field: str) -> float: ...


class Analysed:
    """A passage with its terms counted."""

    def __init__(self, passage: Passage) -> None:
        self.ref = passage.ref
        self.stored = passage.stored
        self.counts = {field: Counter[str]() for field in TEXT_FIELDS}
        self.counts.update(facts=Counter(passage.facts), ref=Counter([passage.ref]))
        # Each term stands between two spaces of its own, so that a phrase is found as a substring.
        self._in_order = dict.fromkeys(TEXT_FIELDS, "")
        for field, text in passage.texts():
            terms = analyser().analyze(text)
            self.counts[field].update(terms)
            self._in_order[field] += f" {'  '.join(terms)} \n"
        self.lengths = {field: _rounded(counts.total()) for field, counts in self.counts.items()}

    def occurrences(self, words: Words) -> int:
        counts = self.counts[words.field]
        if len(words.terms) == 1:
            return counts[words.terms[0]]
        if not all(term in counts for term in words.terms):
            return 0
        return self._in_order[words.field].count(f" {'  '.join(words.terms)} ")

    def has_prefix(self, prefix: Prefix) -> bool:
        return f" {prefix.start}" in self._in_order[prefix.field]


Among = Mapping[Analysed, float]
"""Passages, each with a number that plays no part in finding them."""


class Postings:
    """The passages that have each term. It only grows, so earlier searches can go on using it."""

    def __init__(self) -> None:
        self._by_field: defaultdict[str, defaultdict[str, list[Analysed]]] = defaultdict(lambda: defaultdict(list))

    def add(self, passage: Analysed) -> None:
        for field, counts in passage.counts.items():
            by_term = self._by_field[field]
            for term in counts:
                by_term[term].append(passage)

    def with_term(self, field: str, term: str, among: Among) -> list[Analysed]:
        return [passage for passage in self._by_field[field].get(term, ()) if passage in among]

    def scores(self, clause: Clause, among: Among, statistics: Statistics) -> dict[Analysed, float]:
        """The passages that match."""
        if isinstance(clause, Words):
            return _bm25(clause, self.with_term(clause.field, clause.terms[0], among), statistics)
        if isinstance(clause, Prefix):
            return {passage: 1 for passage in among if passage.has_prefix(clause)}
        if isinstance(clause, OneOf):
            return {passage: 0 for passage in among if not passage.counts[clause.field].keys().isdisjoint(clause.terms)}
        total: dict[Analysed, float] = {}
        if isinstance(clause, AnyOf):
            for inner in clause.clauses:
                for passage, score in self.scores(inner, among, statistics).items():
                    total[passage] = total.get(passage, 0) + score
            return total
        for inner in clause.clauses:
            found = self.scores(inner, among, statistics)
            among = total = {passage: total.get(passage, 0) + score for passage, score in found.items()}
        for inner in clause.without:
            for passage in self.scores(inner, total, statistics):
                del total[passage]
        return total


class Recent(NamedTuple):
    postings: Postings
    latest: Mapping[Analysed, float]
    """The passages that were not replaced since, each with the number of its change."""
    outdated: frozenset[str]
    """The references that the parts may still have, though they are no longer the latest."""

    @classmethod
    def empty(cls) -> Recent:
        return cls(Postings(), {}, frozenset())

    def frequency(self, field: str, term: str) -> int:
        return len(self.postings.with_term(field, term, self.latest))

    def scores(self, clause: Clause, statistics: Statistics) -> dict[Analysed, float]:
        return self.postings.scores(clause, self.latest, statistics) if self.latest else {}


def _bm25(words: Words, passages: list[Analysed], statistics: Statistics) -> dict[Analysed, float]:
    if not passages:
        return {}
    most = words.weight * statistics.rarity(words) * (_K1 + 1)
    mean_length = statistics.mean_length(words.field)
    found = {}
    for passage in passages:
        if count := passage.occurrences(words):
            found[passage] = most * count / (count + _K1 * (1 - _B + _B * passage.lengths[words.field] / mean_length))
    return found


def _rounded(length: int) -> int:
    """tantivy keeps a length in one byte: a small one exactly, and of the rest the four highest bits."""
    rest = length - _EXACT_LENGTHS
    if rest <= 0:
        return length
    dropped = max(0, rest.bit_length() - 4)
    return _EXACT_LENGTHS + (rest >> dropped << dropped)
