"""Finding patterns in long text quickly.

Python tries a pattern at every position, which takes about 100 ms a megabyte, unless the pattern begins with a fixed
character, which takes about 1 ms. So clues of that kind find the few places at which a pattern is then tried.
"""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Collection, Iterable

# Where case is ignored, these four match ASCII letters.
_LIKE_ASCII = {"\u0130": "i", "\u0131": "i", "\u017f": "s", "\u212a": "k"}
_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()
_OTHERS_TO_SPACES = bytes(byte if byte in _ALPHANUMERIC else ord(" ") for byte in range(256))
_SCANS_FOR_A_SPLIT = 12  # splitting a text into words costs as much as so many searches of it
_NEAR_CHARS = 1100  # more than the longest quoted value

Replace = Callable[[re.Match[str]], str | None]
"""Gives what takes a match's place. With `None` it is as if there had been no match."""


def folded(text: str) -> bytes:
    """The text in which clues are sought: a byte for each character, in lower case, and `?` for all but ASCII."""
    if not text.isascii():
        for letter, plain in _LIKE_ASCII.items():
            text = text.replace(letter, plain)
    return text.encode("ascii", "replace").lower()


class Clue:
    """An expression for folded text, which begins with a fixed character.

    A match begins at most `reach` characters before its clue does or, if `reach` is negative, so many after.
    """

    def __init__(self, expression: str, reach: int = 0) -> None:
        self.expression = expression
        self._reach = reach
        self._compiled = re.compile(expression.encode())

    def starts(self, text: bytes, regions: list[range]) -> set[int]:
        """The positions at which a match may begin, by the clues in some regions. Clues may overlap."""
        starts: set[int] = set()
        for region in regions:
            found = self._compiled.search(text, region.start, region.stop)
            while found:
                at = found.start()
                first = max(0, at - self._reach)
                starts.update(range(first, max(at, first) + 1))
                found = self._compiled.search(text, at + 1, region.stop)
        return starts


class Pattern:
    """A regular expression, with clues of which each of its matches has at least one."""

    def __init__(self, expression: str, *clues: Clue) -> None:
        self.exact = re.compile(expression)
        self.clues = clues


class Scan:
    """A text in which patterns are replaced, one after another. With `near`, only around its matches."""

    def __init__(self, text: str, near: re.Pattern[str] | None = None) -> None:
        self._near = near
        self._take(text)

    def replace(self, pattern: Pattern, replace: Replace) -> None:
        """Does what `re.sub` would."""
        text = self.text
        pieces = []
        done = 0
        for start in sorted({start for clue in pattern.clues for start in clue.starts(self._folded, self._regions)}):
            match = pattern.exact.match(text, start) if start >= done else None
            if match is None:
                continue
            replacement = replace(match)
            if replacement is not None:
                pieces += [text[done:start], replacement]
                done = match.end()
        if pieces:
            self._take("".join([*pieces, text[done:]]))

    def _take(self, text: str) -> None:
        self.text = text
        self._folded = folded(text)
        self._regions = [range(len(text))] if self._near is None else _regions_around(text, self._near)


def _regions_around(text: str, piece: re.Pattern[str]) -> list[range]:
    regions: list[range] = []
    for found in piece.finditer(text):
        start = max(0, found.start() - _NEAR_CHARS)
        if regions and start <= regions[-1].stop:
            start = regions.pop().start
        regions.append(range(start, found.end() + _NEAR_CHARS))
    return regions


def any_clue_of(patterns: Iterable[Pattern]) -> re.Pattern[bytes]:
    """One expression for all their clues. In a short text, one slow search beats many quick ones."""
    return re.compile("|".join(clue.expression for pattern in patterns for clue in pattern.clues).encode())


def replace_repeats(text: str, known: Collection[str], replacement: str) -> str:
    """Replace each of the known texts, in their order, wherever it has no letter or digit next to it."""
    if len(known) > _SCANS_FOR_A_SPLIT and len(text) > 100_000:
        present = {word for one in known for word in _words(one)}.intersection(_words(text))
        known = [one for one in known if present.issuperset(_words(one))]
    for one in known:
        if one in text:
            literal = re.escape(one)
            # The look behind comes after the literal, so that the expression begins with fixed characters.
            text = re.sub(rf"{literal}(?<![A-Za-z0-9]{literal})(?![A-Za-z0-9])", replacement, text)
    return text


def _words(text: str) -> list[bytes]:
    return text.encode("ascii", "replace").translate(_OTHERS_TO_SPACES).split()
