"""From free text to a query. Nothing in the text is syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from workspace.search.analysis import UNSPACED, analyser, folded, is_hash, pairs, parts
from workspace.search.clauses import Clause, OneOf, Prefix, Words, all_of, any_of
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


def matching(text: str, *, loosely: bool = False) -> Clause | None:
    """What holds more of the query ranks higher, and what holds its words in their order higher still.

    `loosely` is for short texts: the initials of adjacent words count too, so that "pull requests" finds "PR".
    """
    if loosely:
        return _loose_query(text)
    clauses = [_unit_query(unit) for unit in units(text)]
    if not clauses:
        return None
    clauses += [Words("ref", (ref,), 100.0) for ref in REF.findall(text)]
    in_order = tuple(analyser().analyze(folded(text)))
    if 1 < len(in_order) <= 32:
        clauses += [Words(field, in_order) for field in _FIELD_WEIGHTS]
    return any_of(clauses)


def _loose_query(text: str) -> Clause | None:
    pieces = units(text)
    terms = dict.fromkeys(analyser().analyze(" ".join(_significant_words(pieces))))
    if len(pieces) <= _SHORT_QUERY:  # a long one has so many initials that some match by accident
        terms.update(dict.fromkeys(_initials(text)))
    clauses = [Words("body", (term,)) for term in terms]
    for piece in pieces:
        joined = tuple(analyser().analyze(piece))
        if len(joined) > 1:
            clauses.append(Words("body", joined, 0.5))
    return any_of(clauses) if clauses else None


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


def any_fact(*facts: str) -> Clause:
    """A filter, which adds nothing to a score."""
    return OneOf("facts", frozenset(facts))


def all_facts(*facts: str) -> Clause:
    return all_of(map(any_fact, facts))


def preferring(query: Clause, weights: dict[str, float]) -> Clause:
    """`query`, or any of these facts, each of which scores as a word of that rarity would, times its weight."""
    return any_of([query, *(Words("facts", (fact,), weight) for fact, weight in weights.items())])


def without(query: Clause, refs: Iterable[str], facts: Iterable[str]) -> Clause:
    unwanted = [OneOf("ref", frozenset(refs)), OneOf("facts", frozenset(facts))]
    return all_of([query], (one for one in unwanted if one.terms))


def _unit_query(unit: str) -> Clause:
    """All words of `snake_case`, a path or a URL must be there. A compound may be there whole or in its parts."""
    spellings = dict.fromkeys((unit, _WORD.sub(lambda word: parts(word[0]), unit)))
    choices = []
    for spelling in spellings:
        if terms := analyser().analyze(spelling):
            choices.append(all_of(map(_in_any_field, dict.fromkeys(terms))))
    found = _WORD.findall(unit)
    if len(found) == 1 and is_hash(found[0]) and len(found[0]) < 64:  # the start of a hash finds the whole
        choices += [Prefix(field, found[0].lower()) for field in _FIELD_WEIGHTS]
    return any_of(choices)


def _in_any_field(term: str) -> Clause:
    return any_of(Words(field, (term,), weight) for field, weight in _FIELD_WEIGHTS.items())
