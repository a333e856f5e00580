"""From text to the terms by which it is found. Documents and queries take the same way."""

from __future__ import annotations

import functools
import re
import unicodedata

from tantivy import Filter, TextAnalyzer, TextAnalyzerBuilder, Tokenizer

ANALYSER = "words"

# Scripts that are written without spaces, or that join particles to words: Thai, Hangul, kana and Han.
UNSPACED = re.compile(
    "([\u0e01-\u0e4e\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff]+)"
)
_ACCENTS = re.compile("[\u0300-\u036f\u00ad\u200b]")
_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[A-Za-z]{3})(?=[0-9]+$)")
_HEXADECIMAL = re.compile(r"[0-9a-fA-F]{7,}")
_LONGEST_TERM = 129  # a SHA-512 fits
_LONGEST_COMPOUND = 64


@functools.cache
def analyser() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(_LONGEST_TERM))
    return builder.filter(Filter.lowercase()).filter(Filter.ascii_fold()).filter(Filter.stemmer("english")).build()


@functools.cache
def _compound_finder() -> TextAnalyzer:
    """tantivy's regular expressions find these many times faster than Python's."""
    pattern = r"[A-Za-z0-9]*(?:[a-z0-9][A-Z]|[A-Z]{2}[a-z]{2}|[A-Za-z]{3}[0-9])[A-Za-z0-9]*"
    return TextAnalyzerBuilder(Tokenizer.regex(pattern)).filter(Filter.remove_long(_LONGEST_COMPOUND)).build()


def folded(text: str) -> str:
    """Text without accents, and with ligatures and wide letters spelt plainly."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def is_hash(word: str) -> bool:
    """Whether a word looks like a hash or the start of one: hexadecimal, with both letters and digits."""
    return bool(_HEXADECIMAL.fullmatch(word)) and not word.isalpha() and not word.isdigit()


@functools.lru_cache(maxsize=4096)
def parts(word: str) -> str:
    """The words within `getUserByID`, `HTTPServer` or `report2024`, with spaces between them."""
    return word if is_hash(word) else _WORD_BOUNDARY.sub(" ", word)


def pairs(run: str) -> list[str]:
    """Every two adjacent characters. A single character stands for itself."""
    return [run[at : at + 2] for at in range(len(run) - 1)] or [run]


def indexable(text: str) -> str:
    """Text for the analyser: compounds are there whole and in parts, and unspaced scripts in ones and twos."""
    text = folded(text)
    if not text.isascii():
        text = UNSPACED.sub(_in_ones_and_twos, text)
    # A word of lower-case letters is no compound, and leaving those out makes the search for compounds quicker.
    candidates = " ".join([word for word in text.split() if not (word.isalpha() and word.islower())])
    split_compounds = []
    for word in _compound_finder().analyze(candidates):
        split = parts(word)
        if split != word:
            split_compounds.append(split)
    if not split_compounds:
        return text
    return f"{text}\n{' '.join(split_compounds)}"


def _in_ones_and_twos(found: re.Match[str]) -> str:
    run = found[0]
    terms = " ".join([*run, *pairs(run)])
    return f" {terms} "
