"""Finding and marking words in a text of any size, whatever their case and accents."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup, escape

from workspace.search import queries, snippets
from workspace.views.decoded import DecodedText

NEEDLE_CHARS = 500

_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
_OVERLAP = 1000  # more than a needle and its context
_WHOLE_LINE_CHARS = 300
_CONTEXT_CHARS = 100
_SEARCHED_CHARS = 16_000_000  # as far as the index goes
_MOST_WORDS = 12
_MOST_CANDIDATES = 3000


class Match(NamedTuple):
    """A line that has a match or, of a long line, the part around it."""

    line: int
    offset: int
    """Where `text` begins in the whole text."""
    text: str
    is_part: bool


class _PlainLetters(dict[int, str]):
    """Maps each character to one without case or accent, so that offsets stay as they are."""

    def __missing__(self, code: int) -> str:
        base = unicodedata.normalize("NFD", chr(code))[0]
        self[code] = base.lower()[0] if code < 0x2000 else chr(code)  # a Hangul syllable is not its first letter
        return self[code]


_PLAIN_LETTERS = _PlainLetters()


def folded(text: str) -> str:
    """The text in plain lower-case letters, with as many characters as before."""
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda run: run[0].translate(_PLAIN_LETTERS), text)
    return text.lower()


class Marker:
    """Marks some words wherever it is given a text. With `at_word_starts`, not in the middle of another word."""

    def __init__(self, needles: list[str], *, at_word_starts: bool = False) -> None:
        longest_first = sorted({folded(needle) for needle in needles if needle}, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first))) if longest_first else None
        self._at_word_starts = at_word_starts

    @classmethod
    def of_query(cls, query: str) -> Marker:
        return cls(snippets.needles(queries.words(query)) if query else [], at_word_starts=True)

    def __call__(self, text: str) -> Markup:
        """The text, escaped, with each match in a `<mark>`."""
        if self._pattern is None:
            return escape(text)
        pieces = []
        done = 0
        for match in self._pattern.finditer(folded(text)):
            start, end = match.span()
            if not (self._at_word_starts and _is_within_a_word(text, start)):
                pieces += [escape(text[done:start]), Markup("<mark>%s</mark>") % text[start:end]]
                done = end
        return Markup().join([*pieces, text[done:]])


def _is_within_a_word(text: str, at: int) -> bool:
    pair = text[max(0, at - 1) : at + 1]
    if len(pair) < 2 or not pair.isascii():
        return False
    return pair.isdigit() or (pair.isalpha() and pair[1].islower())


class _Block:
    """A stretch of a text. Matches that begin from `start` to `end` are its own; the rest is context."""

    def __init__(self, text: str, offset: int, line: int, newline: str, start: int, end: int) -> None:
        self.text = text
        self.plain = folded(text)
        self.offset = offset
        self.start = start
        self.end = end
        self._newline = newline
        self._counted_to = 0
        self._line = line

    def window(self, at: int, length: int) -> tuple[int, int, bool]:
        """The bounds of the line at a match, or of a part of that line, and whether it is only a part."""
        before = self.text.rfind(self._newline, max(0, at - _WHOLE_LINE_CHARS), at)
        after = self.text.find(self._newline, at, at + length + _WHOLE_LINE_CHARS)
        has_start = before >= 0 or at < _WHOLE_LINE_CHARS
        has_end = after >= 0 or len(self.text) - at < length + _WHOLE_LINE_CHARS
        if has_start and has_end:
            return before + 1, after if after >= 0 else len(self.text), False
        end = at + length + _CONTEXT_CHARS
        return max(before + 1, at - _CONTEXT_CHARS), min(after, end) if after >= 0 else end, True

    def match(self, start: int, end: int, is_part: bool) -> Match:
        if start >= self._counted_to:
            self._line += self.text.count(self._newline, self._counted_to, start)
        else:
            self._line -= self.text.count(self._newline, start, self._counted_to)
        self._counted_to = start
        return Match(self._line, self.offset + start, self.text[start:end].rstrip("\r"), is_part)


def _blocks(text: DecodedText) -> Iterator[_Block]:
    """They overlap, so that a match across two of the text's pieces is found, and only once."""
    carried = ""
    start = 0
    for piece, following in itertools.pairwise(itertools.chain(text.pieces(), [None])):
        assert piece is not None
        joined = carried + piece.text
        end = len(joined) if following is None else max(start, len(joined) - _OVERLAP)
        first_line = piece.line - carried.count(text.newline)
        yield _Block(joined, piece.offset - len(carried), first_line, text.newline, start, end)
        start = min(end, _OVERLAP)
        carried = joined[end - start :]


def occurrences(text: DecodedText, needle: str) -> Iterator[Match]:
    """The lines that have the needle, in order."""
    needle = folded(needle[:NEEDLE_CHARS])
    shown_to = 0
    for block in _blocks(text):
        at = block.plain.find(needle, max(block.start, shown_to - block.offset))
        while 0 <= at < block.end:
            start, end, is_part = block.window(at, len(needle))
            yield block.match(start, end, is_part)
            resume = max(at + 1, end - len(needle) + 1)
            shown_to = block.offset + resume
            at = block.plain.find(needle, resume)


class _Query:
    """Scores a stretch of folded text. A whole word counts for more than a longer one that begins like it."""

    def __init__(self, query: str) -> None:
        words = [folded(word) for word in queries.words(query)[:_MOST_WORDS]]
        self._phrase = " ".join(folded(query).split())
        self._needles = snippets.needles(words)
        # The word comes before the look behind it, since a pattern that begins with plain text is found quickly.
        self._whole_words = {
            word: re.compile(rf"{re.escape(word)}(?<![^\W_]{re.escape(word)})(?![^\W_])") for word in words
        }
        self.score_of_all_words = 2 * len(self._whole_words) + len(self._needles)

    def score(self, plain: str) -> int:
        whole = sum(2 for pattern in self._whole_words.values() if pattern.search(plain))
        return whole + sum(needle in plain for needle in self._needles) + (self._phrase in plain)

    def candidates(self, block: _Block) -> Iterator[re.Match[str]]:
        """The places to look at, beginning with those of the rarest word."""
        plain = block.plain
        rarest_first = sorted(self._whole_words, key=plain.count) if len(self._whole_words) > 1 else self._whole_words
        patterns = [self._whole_words[word] for word in rarest_first]
        patterns += [re.compile(re.escape(needle)) for needle in self._needles]
        found = itertools.chain.from_iterable(pattern.finditer(plain, block.start) for pattern in patterns)
        return itertools.islice((match for match in found if match.start() < block.end), _MOST_CANDIDATES)


def best_lines(text: DecodedText, query: str, limit: int) -> list[Match]:
    """The first few of the lines that have the most of a query."""
    wanted = _Query(query)
    best: list[Match] = []
    best_score = 0
    for block in _blocks(text):
        possible = wanted.score(block.plain)
        if possible > best_score:
            for candidate in wanted.candidates(block):
                start, end, is_part = block.window(candidate.start(), len(candidate[0]))
                score = wanted.score(block.plain[start:end])
                if score > best_score:
                    best, best_score = [], score
                is_shown = any(0 <= block.offset + candidate.start() - one.offset < len(one.text) for one in best)
                if score == best_score and len(best) < limit and not is_shown:
                    best.append(block.match(start, end, is_part))
                if best_score == possible and len(best) == limit:
                    break
        if best_score >= wanted.score_of_all_words or block.offset > _SEARCHED_CHARS:
            break
    return best
