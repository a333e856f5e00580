"""The stretch of a passage that shows the most of a query."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from workspace.search.analysis import analyser, folded

SNIPPET_CHARS = 200
_LEAD = 50  # characters before the match
_MAX_NEEDLES = 24
_MAX_OCCURRENCES = 30


class _FoldingTable(dict[int, str]):
    """Maps each character to one plain lower-case character, so that offsets stay as they are."""

    def __missing__(self, code: int) -> str:
        self[code] = folded(chr(code)).lower()[:1] or " "
        return self[code]


_FOLDING = _FoldingTable()


def needles(words: list[str]) -> list[str]:
    """Each word, and the beginning that it shares with its other forms. The longest, and so rarest, come first."""
    stems = []
    for word in words:
        terms = analyser().analyze(word)
        if len(terms) == 1:
            stem = _shared_start(word, terms[0])
            if len(stem) > 2:
                stems.append(stem)
    return sorted(dict.fromkeys([*words, *stems]), key=len, reverse=True)[:_MAX_NEEDLES]


def snippet(passage: str, wanted: list[str]) -> tuple[str, int]:
    """The snippet, and how much of the query it shows."""
    at, shown = _best_match(passage, wanted)
    start = max(0, min(at - _LEAD, len(passage) - SNIPPET_CHARS))
    end = start + SNIPPET_CHARS
    if start:
        space = passage.find(" ", start, min(at, start + 20))
        if space >= 0:  # begin with a whole word
            start = space
    text = " ".join(passage[start:end].split())
    if start:
        text = f"…{text}"
    if end < len(passage):
        text = f"{text}…"
    return text, shown


def _best_match(passage: str, wanted: list[str]) -> tuple[int, int]:
    """The offset of the match that has the most needles around it, and the length of those needles together."""
    plain = passage.lower() if passage.isascii() else passage.translate(_FOLDING)
    present = [needle for needle in wanted if needle in plain]
    best_possible = sum(map(len, present))
    best_at = best = 0
    for needle in present:
        for at in islice(_occurrences(passage, plain, needle), _MAX_OCCURRENCES):
            window = plain[max(0, at - _LEAD) : at - _LEAD + SNIPPET_CHARS]
            shown = sum(len(other) for other in present if other in window)
            if shown > best:
                best_at, best = at, shown
            if best == best_possible:
                return best_at, best
    return best_at, best


def _shared_start(word: str, term: str) -> str:
    while not word.startswith(term):
        term = term[:-1]
    return term


def _occurrences(passage: str, plain: str, needle: str) -> Iterator[int]:
    """Where the needle starts a word, or a part of a compound."""
    at = plain.find(needle)
    while at >= 0:
        before = passage[at - 1 : at]
        is_mid_word = before.isalpha() and before.isascii() and passage[at].islower()
        if not is_mid_word:
            yield at
        at = plain.find(needle, at + 1)
