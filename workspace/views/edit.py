"""Replacing a piece of a text, and leaving every other byte as it is."""

from __future__ import annotations

import re

from workspace.errors import InvalidInput
from workspace.store import checks
from workspace.views.excerpt import clipped
from workspace.views.text import exact_codec

_SEARCHED_LINES = 200_000


def check(old: object, new: object) -> None:
    """Refuse arguments that are not both text or both bytes, and an empty `old`."""
    if not (isinstance(old, bytes) and isinstance(new, bytes)):
        checks.text(old, "text to replace")
        checks.text(new, "replacement")
    if not old:
        raise InvalidInput("The text to replace is empty.", "quote some text beside the place, and repeat it in `new`.")


def edited(data: bytes, media_type: str, path: str, old: str | bytes, new: str | bytes, replace_all: bool) -> bytes:
    """`data` with `old` replaced by `new`, in the encoding that it had."""
    if isinstance(old, bytes) or isinstance(new, bytes):
        assert isinstance(old, bytes) and isinstance(new, bytes)
        encoding = "latin-1"  # one character for each byte, so bytes can be edited as text
        old, new = old.decode(encoding), new.decode(encoding)
    else:
        encoding = exact_codec(data, media_type)
    try:
        text = data.decode(encoding, "surrogateescape")
        if text.encode(encoding, "surrogateescape") != data:
            raise UnicodeError
    except UnicodeError:
        raise InvalidInput(f"{path} is not sound {encoding} text.", "pass `old` and `new` as bytes.") from None
    try:
        return _replaced(text, path, old, new, replace_all).encode(encoding, "surrogateescape")
    except UnicodeEncodeError as error:
        raise InvalidInput(
            f"{path} is {encoding} text, which cannot hold {error.object[error.start]!r}.",
            "put the whole text again, which stores it as UTF-8.",
        ) from None


def _replaced(text: str, path: str, old: str, new: str, replace_all: bool) -> str:
    if old not in text:
        old, new = _with_line_ends_of(text, path, old, new)
    if not replace_all:
        _check_unique(text, path, old)
    return text.replace(old, new)


def _with_line_ends_of(text: str, path: str, old: str, new: str) -> tuple[str, str]:
    """The caller may have typed one kind of line end where the file has the other."""
    for line_end in ("\r\n", "\n"):
        converted = re.sub(r"\r?\n", line_end, old)
        if converted in text:
            return converted, re.sub(r"\r?\n", line_end, new)
    raise InvalidInput(f"The text to replace is not in {path}.", _nearest_lines_hint(text, old))


def _check_unique(text: str, path: str, old: str) -> None:
    first = text.index(old)
    second = text.find(old, first + 1)
    if second < 0:
        return
    first_line = text.count("\n", 0, first) + 1
    second_line = text.count("\n", 0, second) + 1
    lines = str(first_line) if first_line == second_line else f"{first_line} and {second_line}"
    count = max(2, text.count(old))  # `count` misses occurrences that overlap
    raise InvalidInput(
        f"The text to replace occurs {count} times in {path}, first on line {lines}.",
        "quote more of what surrounds it, or replace all.",
    )


def _nearest_lines_hint(text: str, old: str) -> str:
    from rapidfuzz import fuzz, process

    longest_line = max((line.strip() for line in old.split("\n")), key=len)
    lines = text.split("\n", _SEARCHED_LINES)[:_SEARCHED_LINES]
    candidates = [line.strip()[:400] for line in lines]
    nearest = []
    for candidate, _, index in process.extract(longest_line[:200], candidates, scorer=fuzz.ratio, limit=3):
        if candidate:
            printable = clipped(lines[index].rstrip(), 200).encode(errors="replace").decode()
            nearest.append(f"{index + 1}: {printable}")
    if not nearest:
        return "read it first; it has no text."
    return "\n".join(["the nearest lines are:", *nearest])
