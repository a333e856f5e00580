"""A query whose words are all in most texts. Only their order tells texts apart, and that is slow to check."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workspace.search import clauses
from workspace.search.clauses import AnyOf, Clause, OneOf, Words
from workspace.search.corpus import Corpus, Ranking, merged

NOTE = "These words are in most texts, so the hits are the best of the first that have them in order. Add a rarer word."

_COMMON = 0.5  # the share of the passages that have such a word


class Found(NamedTuple):
    ranking: Ranking
    is_the_best: bool


def best(corpus: Corpus, query: Clause, filters: Sequence[Clause], limit: int) -> Found:
    """As `Corpus.best`, but for common words it stops once enough texts have them all in order."""
    phrase = _phrase_of_common_words(corpus, query)
    if phrase is None:
        return Found(corpus.best(query, filters, limit), is_the_best=True)
    assert isinstance(query, AnyOf)
    others = clauses.any_of(clause for clause in query.clauses if clause != phrase)
    ranking = corpus.best_of_recent(query, filters, limit)
    in_order = 0
    for part in corpus.parts:
        if in_order >= limit:
            return Found(merged([ranking, _by_manifest(corpus, query, phrase, filters, limit)], limit), False)
        found = corpus.best_in([part], clauses.all_of([phrase, others]), filters, limit)
        in_order += len(found)
        ranking = merged([ranking, found], limit)
    out_of_order = (corpus.best_in([part], others, filters, limit) for part in corpus.parts)
    return Found(merged([ranking, *out_of_order], limit), is_the_best=True)


def _phrase_of_common_words(corpus: Corpus, query: Clause) -> Words | None:
    if len(corpus.parts) == 1 or not isinstance(query, AnyOf):
        return None
    sample = corpus.parts[0]
    for clause in query.clauses:
        if isinstance(clause, Words) and clause.field == "body" and len(clause.terms) > 1:
            is_common = all(sample.searcher.doc_freq("body", term) > _COMMON * sample.size for term in clause.terms)
            return clause if is_common else None
    return None


def _by_manifest(corpus: Corpus, query: Clause, phrase: Words, filters: Sequence[Clause], limit: int) -> Ranking:
    """A word that is common in texts may be rare in paths and descriptions, and those hits must not be missed."""
    named = clauses.any_of(OneOf(field, frozenset(phrase.terms)) for field in ("title", "details"))
    is_named = any(corpus.has(field, term) for field in ("title", "details") for term in phrase.terms)
    return corpus.best_in(corpus.parts, query, [named, *filters], limit) if is_named else {}
