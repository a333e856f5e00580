"""From text to the terms by which it is found. Documents and queries take the same way."""

from __future__ import annotations

import functools
import re
import unicodedata
from string import ascii_lowercase, ascii_uppercase, digits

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
# In a text's shape, each small letter is `a`, each capital `A`, each digit `0`, and all else a space.
_SHAPE_OF = {**dict.fromkeys(ascii_lowercase, "a"), **dict.fromkeys(ascii_uppercase, "A"), **dict.fromkeys(digits, "0")}
_SHAPES = "".join(_SHAPE_OF.get(chr(byte), " ") for byte in range(256)).encode()
_JOINTS = {b"A": re.compile(rb"A(?:(?<=[a0]A)|(?<=AA)aa)[^ ]*"), b"0": re.compile(rb"0(?<=[aA]{3}0)0*+(?![^ ])")}


@functools.cache
def analyser() -> TextAnalyzer:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(_LONGEST_TERM))
    return builder.filter(Filter.lowercase()).filter(Filter.ascii_fold()).filter(Filter.stemmer("english")).build()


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
    split_compounds = [split for word in _compounds(text) if (split := parts(word)) != word]
    if not split_compounds:
        return text
    return f"{text}\n{' '.join(split_compounds)}"


def _compounds(text: str) -> list[str]:
    """The words that may have parts. They are sought in the text's shape, where each joint begins with a fixed byte."""
    shape = text.encode("ascii", "replace").translate(_SHAPES)
    ends = {found.end() for first, joint in _JOINTS.items() if first in shape for found in joint.finditer(shape)}
    words = (text[shape.rfind(b" ", 0, end) + 1 : end] for end in sorted(ends))
    return [word for word in words if len(word) < _LONGEST_COMPOUND]


def _in_ones_and_twos(found: re.Match[str]) -> str:
    run = found[0]
    terms = " ".join([*run, *pairs(run)])
    return f" {terms} "
