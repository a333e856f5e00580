"""From bytes to text."""

from __future__ import annotations

import codecs
import io
import re
from typing import BinaryIO

from workspace.errors import InvalidInput

SAMPLE_BYTES = 1024 * 1024

# Among all single-byte encodings, a short Western text is often taken for another; `charset` names the rest.
_RECOGNISED = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)
_NOT_CHARSETS = ("idna", "punycode", "utf-7", "unicode-escape", "raw-unicode-escape")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")


def encoding_of(sample: bytes, media_type: str) -> str:
    """The `charset` of the media type, or else what the bytes look like. ASCII is read as UTF-8."""
    if named := re.search(r'charset\s*=\s*"?([^\s";]+)', media_type, re.IGNORECASE):
        return _declared(named[1], sample)
    import chardet

    found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_RECOGNISED, compat_names=False)
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")


def _declared(charset: str, sample: bytes) -> str:
    try:
        "".encode(charset)
        name = codecs.lookup(charset).name
    except (LookupError, ValueError):
        name = None
    if name is None or name in _NOT_CHARSETS:
        raise InvalidInput(f"The charset {charset} is not known.", "put it again with another.")
    if name in ("utf-16", "utf-32") and not sample.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")):
        return f"{name}-be" if sample.startswith(b"\0") else f"{name}-le"
    return "utf-8-sig" if name == "utf-8" and sample.startswith(codecs.BOM_UTF8) else name


def is_text(start: str) -> bool:
    """Text may have a stray NUL or a damaged character, but binary data is full of them."""
    sample = start[:8192]
    return sample.count("\0") + sample.count("\ufffd") <= len(sample) // 20


def as_text(stream: BinaryIO, media_type: str, sample_bytes: int = SAMPLE_BYTES) -> io.TextIOWrapper | None:
    """The stream as text with its line ends as they are, or `None` if it is binary."""
    sample = stream.read(sample_bytes)
    encoding = encoding_of(sample, media_type)
    if not is_text(sample[:32768].decode(encoding, "replace")):
        return None
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding, errors="replace", newline="")


def without_colour(text: str) -> str:
    """Text without the escape sequences with which commands colour their output."""
    return _ESCAPES.sub("", text) if "\x1b" in text else text
