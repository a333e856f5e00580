"""From bytes to text."""

from __future__ import annotations

import codecs
import re

from workspace.errors import InvalidInput
from workspace.store.content.text_offsets import NOT_ASCII

_SAMPLE_BYTES = 8 * 1024

# Given a choice of Latin ones, chardet often takes a Western text for another, such as £ for Ł. `charset` names those.
_RECOGNISED = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "koi8-r", "cp1253"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)
_CHARSET = re.compile(r'(?i)charset\s*=\s*"?([^\s";]+)')
_NOT_CHARSETS = ("idna", "punycode", "utf-7", "unicode-escape", "raw-unicode-escape")
_DISPLAY_NAMES = {"utf-8-sig": "UTF-8 with a BOM", "gb18030": "GB18030 (GBK)"}


def encoding_of(data: bytes, media_type: str, charset: str | None = None) -> str:
    """`charset`, or that of the media type, or else what the bytes look like. ASCII is read as UTF-8."""
    if charset:
        return _declared(charset, data)
    if match := _CHARSET.search(media_type):
        return _declared(match[1], data)
    import chardet

    found = chardet.detect(_sample(data), include_encodings=_RECOGNISED, compat_names=False)
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")


def is_guess(encoding: str, media_type: str, charset: str | None) -> bool:
    """Whether `encoding_of` could only guess. Unicode's encodings prove themselves, and no other does."""
    return not (charset or _CHARSET.search(media_type) or encoding.startswith("utf"))


def _sample(data: bytes) -> bytes:
    """The part of the data that tells encodings apart."""
    if match := NOT_ASCII.search(data):
        # ASCII long before it says nothing. A multiple of four keeps UTF-16 and UTF-32 aligned.
        start = max(0, match.start() - 1024) // 4 * 4
        return data[start : start + _SAMPLE_BYTES]
    if b"\0" in data[:_SAMPLE_BYTES]:
        return data[:_SAMPLE_BYTES]
    return b""  # given plain ASCII, chardet would spend its time on guessing the language


def exact_codec(data: bytes, media_type: str) -> str:
    """A codec that writes back the bytes that it read.

    A codec that drops a byte order mark writes one of its own, so this picks one that keeps the mark as a character.
    """
    encoding = encoding_of(data, media_type)
    if encoding == "utf-8-sig":
        return "utf-8"
    if encoding == "utf-16":
        return "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    if encoding == "utf-32":
        return "utf-32-be" if data.startswith(codecs.BOM_UTF32_BE) else "utf-32-le"
    return encoding


def _declared(charset: str, sample: bytes) -> str:
    try:
        "".encode(charset)  # refuses codecs that are not for text, such as base64
        name = codecs.lookup(charset).name
    except (LookupError, ValueError):
        name = None
    if name is None or name in _NOT_CHARSETS:
        raise InvalidInput(f"The charset {charset} is not known.", "name another, as the `encoding` to read it in.")
    if name in ("utf-16", "utf-32") and not sample.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        return f"{name}-be" if sample.startswith(b"\0") else f"{name}-le"
    return "utf-8-sig" if name == "utf-8" and sample.startswith(codecs.BOM_UTF8) else name


def is_text(start: str) -> bool:
    """Text may have a stray NUL or a damaged character, but binary data is full of them."""
    sample = start[:8192]
    return sample.count("\0") + sample.count("\ufffd") <= len(sample) // 20


def encoding_in_words(encoding: str) -> str:
    return _DISPLAY_NAMES.get(encoding, encoding.upper().replace("CP125", "Windows-125"))
