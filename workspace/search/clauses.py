"""A query as data. tantivy runs it on the parts of an index, and `recent.py` on what is not in them yet."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tantivy import Occur, Query

from workspace.search.schema import TEXT_FIELDS, schema


@dataclass(frozen=True)
class Words:
    """One term, or several in their order. It scores by BM25, times the weight."""

    field: str
    terms: tuple[str, ...]
    weight: float = 1.0


@dataclass(frozen=True)
class Prefix:
    """Any term that begins with these letters and digits. It scores 1."""

    field: str
    start: str


@dataclass(frozen=True)
class OneOf:
    """Any of these terms. It adds nothing to a score."""

    field: str
    terms: frozenset[str]


@dataclass(frozen=True)
class AnyOf:
    """At least one of the clauses. Their scores are added."""

    clauses: tuple[Clause, ...]


@dataclass(frozen=True)
class AllOf:
    """All of the clauses, and none of `without`. Their scores are added."""

    clauses: tuple[Clause, ...]
    without: tuple[Clause, ...] = ()


Clause = Words | Prefix | OneOf | AnyOf | AllOf

_FEW_TERMS = 8  # for more, it pays to build tantivy's set of terms


def any_of(clauses: Iterable[Clause]) -> Clause:
    """Flat, since tantivy skips poor matches only in a flat list of terms."""
    flat = [inner for clause in clauses for inner in (clause.clauses if isinstance(clause, AnyOf) else [clause])]
    return flat[0] if len(flat) == 1 else AnyOf(tuple(flat))


def all_of(clauses: Iterable[Clause], without: Iterable[Clause] = ()) -> Clause:
    joined = AllOf(tuple(clauses), tuple(without))
    return joined.clauses[0] if len(joined.clauses) == 1 and not joined.without else joined


def for_tantivy(clause: Clause, boost: Callable[[Words], float]) -> Query:
    """`boost` gives a further weight for each of the `Words`."""
    if isinstance(clause, Words):
        if len(clause.terms) == 1:
            query = _term(clause.field, clause.terms[0])
        else:
            query = Query.phrase_query(schema(), clause.field, list(clause.terms))
        weight = clause.weight * boost(clause)
        return query if weight == 1 else Query.boost_query(query, weight)
    if isinstance(clause, Prefix):
        return Query.regex_query(schema(), clause.field, f"{clause.start}.*")
    if isinstance(clause, OneOf):
        if len(clause.terms) > _FEW_TERMS:
            query = Query.term_set_query(schema(), clause.field, list(clause.terms))
        else:
            query = Query.boolean_query([(Occur.Should, _term(clause.field, term)) for term in clause.terms])
        return Query.const_score_query(query, 0.0)
    if isinstance(clause, AnyOf):
        return Query.boolean_query([(Occur.Should, for_tantivy(inner, boost)) for inner in clause.clauses])
    wanted = [(Occur.Must, for_tantivy(inner, boost)) for inner in clause.clauses]
    unwanted = [(Occur.MustNot, for_tantivy(inner, boost)) for inner in clause.without]
    return Query.boolean_query(wanted + unwanted)


def _term(field: str, term: str) -> Query:
    return Query.term_query(schema(), field, term, "freq" if field in TEXT_FIELDS else "basic")
