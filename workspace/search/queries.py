"""From free text to a query. Nothing in the text is syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tantivy import Occur, Query

from workspace.search.analysis import UNSPACED, analyser, folded, is_hash, pairs, parts
from workspace.search.documents import schema
from workspace.store.ids import REF

_WEIGHTS = {"title": 2.0, "details": 1.0, "body": 1.0}
_SHORT_QUERY = 8
_WORD = re.compile(r"[^\W_]+")
_BETWEEN = re.compile(r'[\s,;!"“”()\[\]{}<>|*^~]+')
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\b")
_FILLERS = frozenset(
    "a about an and any are as at be been but by can could did do does for from had has have he her his how i if in "  # noqa: SIM905
    "into is it its me my of on or our please she should so than that the their them then there these they this "
    "those to us was we were what when where which who whom why will with would you your".split()
)


def units(text: str) -> list[str]:
    """The pieces of a query, any of which makes a hit. Fillers count only where there is nothing else."""
    spaced = UNSPACED.sub(lambda run: f" {' '.join(pairs(run[0]))} ", _POSSESSIVE.sub("", folded(text)))
    pieces = [piece for piece in dict.fromkeys(_BETWEEN.split(spaced)) if analyser().analyze(piece)]
    return [piece for piece in pieces if " ".join(_WORD.findall(piece.lower())) not in _FILLERS] or pieces


def words(text: str) -> list[str]:
    """The words to look for in a snippet."""
    pieces = units(text)
    whole = [word for unit in pieces for word in _WORD.findall(unit)]
    return list(dict.fromkeys(word.lower() for word in (*pieces, *whole, *" ".join(map(parts, whole)).split())))


def matching(text: str, *, loosely: bool = False) -> Query | None:
    """What holds more of the query ranks higher, and what holds its words in their order higher still.

    `loosely` is for short texts: the initials of adjacent words count too, so that "pull requests" finds "PR".
    """
    if loosely:
        return _loose(text)
    clauses = [_unit(unit) for unit in units(text)]
    if not clauses:
        return None
    clauses += [Query.boost_query(_term("ref", ref), 100.0) for ref in REF.findall(text)]
    in_order: list[str | tuple[int, str]] = list(analyser().analyze(folded(text)))
    if 1 < len(in_order) <= 32:
        clauses += [Query.phrase_query(schema(), field, in_order) for field in _WEIGHTS]
    return _combined(Occur.Should, clauses)


def _loose(text: str) -> Query | None:
    pieces = units(text)
    words = [word for piece in pieces for whole in _WORD.findall(piece) for word in (whole, *parts(whole).split())]
    telling = [
        word
        for word in words
        if word.lower() not in _FILLERS and not (len(word) == 1 and word.isascii() and word.isalpha())
    ]
    terms = dict.fromkeys(analyser().analyze(" ".join(telling or words)))
    if len(pieces) <= _SHORT_QUERY:  # a long one has so many initials that some match by accident
        plain = [word.lower() for word in _WORD.findall(folded(text))]
        runs = (plain[at : at + length] for length in (2, 3) for at in range(len(plain) - length + 1))
        initials = (
            "".join(word[0] for word in run) for run in runs if _FILLERS.isdisjoint(run) and "".join(run).isalpha()
        )
        terms.update(dict.fromkeys(one for one in initials if one not in _FILLERS))
    clauses = [_term("body", term) for term in terms]
    for piece in pieces:
        joined: list[str | tuple[int, str]] = list(analyser().analyze(piece))
        if len(joined) > 1:
            clauses.append(Query.boost_query(Query.phrase_query(schema(), "body", joined), 0.5))
    return _combined(Occur.Should, clauses) if clauses else None


def any_of(choices: list[Query]) -> Query:
    return Query.const_score_query(_combined(Occur.Should, choices), 0.0)


def all_facts(*facts: str) -> Query:
    return _combined(Occur.Must, (_term("facts", fact) for fact in facts))


def any_fact(*facts: str) -> Query:
    return Query.const_score_query(_combined(Occur.Should, (_term("facts", fact) for fact in facts)), 0.0)


def narrowed(query: Query, filters: list[Query], without_refs: Iterable[str] = ()) -> Query:
    clauses = [(Occur.Must, one) for one in (query, *filters)]
    if refs := list(without_refs):
        clauses.append((Occur.MustNot, Query.term_set_query(schema(), "ref", refs)))
    return Query.boolean_query(clauses) if len(clauses) > 1 else query


def _unit(unit: str) -> Query:
    """All words of `snake_case`, a path or a URL must be there. A compound may be there whole or in its parts."""
    spellings = dict.fromkeys((unit, _WORD.sub(lambda word: parts(word[0]), unit)))
    choices = [
        _combined(Occur.Must, map(_anywhere, dict.fromkeys(terms)))
        for terms in map(analyser().analyze, spellings)
        if terms
    ]
    if len(found := _WORD.findall(unit)) == 1 and is_hash(found[0]) and len(found[0]) < 64:
        choices += [Query.regex_query(schema(), field, f"{found[0].lower()}.*") for field in _WEIGHTS]
    return _combined(Occur.Should, choices)


def _anywhere(term: str) -> Query:
    return _combined(
        Occur.Should, (Query.boost_query(_term(field, term), weight) for field, weight in _WEIGHTS.items())
    )


def _term(field: str, term: str) -> Query:
    return Query.term_query(schema(), field, term, "freq" if field in _WEIGHTS else "basic")


def _combined(occur: Occur, queries: Iterable[Query]) -> Query:
    clauses = [(occur, query) for query in queries]
    return clauses[0][1] if len(clauses) == 1 else Query.boolean_query(clauses)
