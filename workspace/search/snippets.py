"""The stretch of a passage that shows the most of a query."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from workspace.search.analysis import analyser, folded

SNIPPET_CHARS = 200
_LEAD = 50
_NEEDLES = 24
_OCCURRENCES = 30


class _Plain(dict[int, str]):
    """Maps each character to one plain lower-case character, so that offsets stay as they are."""

    def __missing__(self, code: int) -> str:
        self[code] = folded(chr(code)).lower()[:1] or " "
        return self[code]


_PLAIN = _Plain()


def needles(words: list[str]) -> list[str]:
    """Each word, and the beginning that it shares with its other forms. The longest, and so rarest, come first."""
    stems = (stem for word in words if len(terms := analyser().analyze(word)) == 1 for stem in _stem(word, terms[0]))
    return sorted(dict.fromkeys([*words, *stems]), key=len, reverse=True)[:_NEEDLES]


def snippet(passage: str, wanted: list[str]) -> tuple[str, int]:
    """The snippet, and how much of the query it shows."""
    plain = passage.lower() if passage.isascii() else passage.translate(_PLAIN)
    present = [needle for needle in wanted if needle in plain]
    best, best_at, most = 0, 0, sum(map(len, present))
    for at in (at for needle in present for at in islice(_occurrences(passage, plain, needle), _OCCURRENCES)):
        window = plain[max(0, at - _LEAD) : at - _LEAD + SNIPPET_CHARS]
        if (shown := sum(len(needle) for needle in present if needle in window)) > best:
            best, best_at = shown, at
        if best == most:
            break

    start = max(0, min(best_at - _LEAD, len(passage) - SNIPPET_CHARS))
    end = start + SNIPPET_CHARS
    if start and (space := passage.find(" ", start, min(best_at, start + 20))) >= 0:
        start = space
    text = " ".join(passage[start:end].split())
    return f"{'…' if start else ''}{text}{'…' if end < len(passage) else ''}", best


def _stem(word: str, term: str) -> list[str]:
    while not word.startswith(term):
        term = term[:-1]
    return [term] if len(term) > 2 else []


def _occurrences(passage: str, plain: str, needle: str) -> Iterator[int]:
    """Where the needle starts a word, or a part of a compound."""
    at = -1
    while (at := plain.find(needle, at + 1)) >= 0:
        before = passage[at - 1 : at]
        if not (before.isalpha() and before.isascii() and passage[at].islower()):
            yield at
