"""From free text to a query. Nothing in the text is syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tantivy import Occur, Query

from workspace.search.analysis import UNSPACED, analyser, folded, is_hash, pairs, parts
from workspace.search.documents import schema
from workspace.store.ids import REF

_FIELD_WEIGHTS = {"title": 2.0, "details": 1.0, "body": 1.0}
_SHORT_QUERY = 8
_WORD = re.compile(r"[^\W_]+")
_SEPARATORS = re.compile(r'[\s,;!"“”()\[\]{}<>|*^~]+')
_POSSESSIVE = re.compile(r"(?<=\w)['’]s\b")
_STOP_WORDS = frozenset(
    "a about an and any are as at be been but by can could did do does for from had has have he her his how i if in "  # noqa: SIM905
    "into is it its me my of on or our please she should so than that the their them then there these they this "
    "those to us was we were what when where which who whom why will with would you your".split()
)


def units(text: str) -> list[str]:
    """The pieces of a query, any of which makes a hit. Stop words count only where there is nothing else."""
    plain = _POSSESSIVE.sub("", folded(text))
    spaced = UNSPACED.sub(lambda run: f" {' '.join(pairs(run[0]))} ", plain)
    pieces = [piece for piece in dict.fromkeys(_SEPARATORS.split(spaced)) if analyser().analyze(piece)]
    significant = [piece for piece in pieces if " ".join(_WORD.findall(piece.lower())) not in _STOP_WORDS]
    return significant or pieces


def words(text: str) -> list[str]:
    """The words to look for in a snippet."""
    pieces = units(text)
    whole = [word for unit in pieces for word in _WORD.findall(unit)]
    within_compounds = [part for word in whole for part in parts(word).split()]
    return list(dict.fromkeys(word.lower() for word in (*pieces, *whole, *within_compounds)))


def matching(text: str, *, loosely: bool = False) -> Query | None:
    """What holds more of the query ranks higher, and what holds its words in their order higher still.

    `loosely` is for short texts: the initials of adjacent words count too, so that "pull requests" finds "PR".
    """
    if loosely:
        return _loose_query(text)
    clauses = [_unit_query(unit) for unit in units(text)]
    if not clauses:
        return None
    clauses += [Query.boost_query(_term("ref", ref), 100.0) for ref in REF.findall(text)]
    in_order: list[str | tuple[int, str]] = list(analyser().analyze(folded(text)))
    if 1 < len(in_order) <= 32:
        clauses += [Query.phrase_query(schema(), field, in_order) for field in _FIELD_WEIGHTS]
    return _combined(Occur.Should, clauses)


def _loose_query(text: str) -> Query | None:
    pieces = units(text)
    terms = dict.fromkeys(analyser().analyze(" ".join(_significant_words(pieces))))
    if len(pieces) <= _SHORT_QUERY:  # a long one has so many initials that some match by accident
        terms.update(dict.fromkeys(_initials(text)))
    clauses = [_term("body", term) for term in terms]
    for piece in pieces:
        joined: list[str | tuple[int, str]] = list(analyser().analyze(piece))
        if len(joined) > 1:
            clauses.append(Query.boost_query(Query.phrase_query(schema(), "body", joined), 0.5))
    return _combined(Occur.Should, clauses) if clauses else None


def _significant_words(pieces: list[str]) -> list[str]:
    """Each word, whole and in its parts. Stop words and single letters count only where there is nothing else."""
    found = []
    for piece in pieces:
        for word in _WORD.findall(piece):
            found += [word, *parts(word).split()]
    significant = [word for word in found if word.lower() not in _STOP_WORDS and not _is_letter(word)]
    return significant or found


def _is_letter(word: str) -> bool:
    return len(word) == 1 and word.isascii() and word.isalpha()


def _initials(text: str) -> Iterator[str]:
    """The initials of every two or three adjacent words."""
    plain = [word.lower() for word in _WORD.findall(folded(text))]
    for length in (2, 3):
        for start in range(len(plain) - length + 1):
            run = plain[start : start + length]
            initials = "".join(word[0] for word in run)
            if _STOP_WORDS.isdisjoint(run) and "".join(run).isalpha() and initials not in _STOP_WORDS:
                yield initials


def any_of(choices: list[Query]) -> Query:
    """A filter that any of these passes. It adds nothing to a score."""
    return Query.const_score_query(_combined(Occur.Should, choices), 0.0)


def all_facts(*facts: str) -> Query:
    return _combined(Occur.Must, (_term("facts", fact) for fact in facts))


def any_fact(*facts: str) -> Query:
    return Query.const_score_query(_combined(Occur.Should, (_term("facts", fact) for fact in facts)), 0.0)


def one_of(facts: Iterable[str]) -> Query:
    """Like `any_fact`, for hundreds of them."""
    return Query.const_score_query(Query.term_set_query(schema(), "facts", list(facts)), 0.0)


def preferring(query: Query, weights: dict[str, float]) -> Query:
    """`query`, or any of these facts, each of which scores as a word of that rarity would, times its weight."""
    boosted = [Query.boost_query(_term("facts", fact), weight) for fact, weight in weights.items()]
    return _combined(Occur.Should, [query, *boosted])


def narrowed(
    query: Query, filters: list[Query], without_refs: Iterable[str] = (), without_facts: Iterable[str] = ()
) -> Query:
    """`query`, for only the documents that pass every filter and have none of these references and facts."""
    clauses = [(Occur.Must, one) for one in (query, *filters)]
    for field, unwanted in (("ref", list(without_refs)), ("facts", list(without_facts))):
        if unwanted:
            clauses.append((Occur.MustNot, Query.term_set_query(schema(), field, unwanted)))
    return Query.boolean_query(clauses) if len(clauses) > 1 else query


def _unit_query(unit: str) -> Query:
    """All words of `snake_case`, a path or a URL must be there. A compound may be there whole or in its parts."""
    spellings = dict.fromkeys((unit, _WORD.sub(lambda word: parts(word[0]), unit)))
    choices = []
    for spelling in spellings:
        if terms := analyser().analyze(spelling):
            choices.append(_combined(Occur.Must, map(_in_any_field, dict.fromkeys(terms))))
    found = _WORD.findall(unit)
    if len(found) == 1 and is_hash(found[0]) and len(found[0]) < 64:  # the start of a hash finds the whole
        choices += [Query.regex_query(schema(), field, f"{found[0].lower()}.*") for field in _FIELD_WEIGHTS]
    return _combined(Occur.Should, choices)


def _in_any_field(term: str) -> Query:
    boosted = [Query.boost_query(_term(field, term), weight) for field, weight in _FIELD_WEIGHTS.items()]
    return _combined(Occur.Should, boosted)


def _term(field: str, term: str) -> Query:
    return Query.term_query(schema(), field, term, "freq" if field in _FIELD_WEIGHTS else "basic")


def _combined(occur: Occur, queries: Iterable[Query]) -> Query:
    clauses = [(occur, query) for query in queries]
    return clauses[0][1] if len(clauses) == 1 else Query.boolean_query(clauses)
