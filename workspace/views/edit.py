"""Replacing a piece of a text, and leaving every other byte as it is."""

from __future__ import annotations

import re

from workspace.errors import InvalidInput
from workspace.store import checks
from workspace.views.excerpt import clipped
from workspace.views.text import exact_codec

_SEARCHED_LINES = 200_000


def check(old: object, new: object) -> None:
    if not (isinstance(old, bytes) and isinstance(new, bytes)):
        checks.text(old, "text to replace")
        checks.text(new, "replacement")
    if not old:
        raise InvalidInput("The text to replace is empty.", "quote some text beside the place, and repeat it in `new`.")


def edited(data: bytes, media_type: str, path: str, old: str | bytes, new: str | bytes, replace_all: bool) -> bytes:
    if isinstance(old, bytes) or isinstance(new, bytes):
        assert isinstance(old, bytes) and isinstance(new, bytes)
        encoding, old, new = "latin-1", old.decode("latin-1"), new.decode("latin-1")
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
    if old not in text:  # the caller may have typed one kind of line end where the file has the other
        for end in ("\r\n", "\n"):
            if (respelt := re.sub(r"\r?\n", end, old)) in text:
                old, new = respelt, re.sub(r"\r?\n", end, new)
                break
        else:
            raise InvalidInput(f"The text to replace is not in {path}.", _nearest(text, old))
    first = text.index(old)
    if not replace_all and (second := text.find(old, first + 1)) >= 0:
        lines = dict.fromkeys(str(text.count("\n", 0, at) + 1) for at in (first, second))
        raise InvalidInput(
            f"The text to replace occurs {max(2, text.count(old))} times in {path}, "
            f"first on line {' and '.join(lines)}.",
            "quote more of what surrounds it, or replace all.",
        )
    return text.replace(old, new)


def _nearest(text: str, old: str) -> str:
    from rapidfuzz import fuzz, process

    wanted = max(old.split("\n"), key=lambda line: len(line.strip())).strip()[:200]
    lines = text.split("\n", _SEARCHED_LINES)[:_SEARCHED_LINES]
    found = process.extract(wanted, [line.strip()[:400] for line in lines], scorer=fuzz.ratio, limit=3)
    shown = [
        f"{index + 1}: {clipped(lines[index].rstrip(), 200).encode(errors='replace').decode()}"
        for line, _, index in found
        if line
    ]
    return "\n".join(["the nearest lines are:", *shown]) if shown else "read it first; it has no text."
