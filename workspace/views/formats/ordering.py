"""Numbers and dates that are text, and so are ordered by the alphabet: 9 after 10."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from workspace.views.formats.cells import CURRENCY_SIGNS, MISSING, all_match, is_typed, kind_of

_QUANTITY = re.compile(rf"[-+−<>~({CURRENCY_SIGNS} ]{{0,3}}\d[\d.,:' ]*+\D{{0,8}}")  # such as `5 kg`, `<0.1` or `9:05`
_YEAR_FIRST = r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2}(?:[T ][0-9]{2}.*)?)?"


def misordered_example(texts: Collection[str]) -> str | None:
    """One of the texts, if they are mostly numbers or dates that the alphabet may put in the wrong order."""
    values = [text for text in texts if text]
    typed = [value for value in values if is_typed(value) or _QUANTITY.fullmatch(value)]
    if not typed or len(typed) * 2 < sum(1 for value in values if value.lower() not in MISSING):
        return None
    if all_match(_YEAR_FIRST, values):
        return None
    is_aligned = len({re.sub("[0-9]", "0", value) for value in values}) == 1
    if is_aligned and kind_of(values[0]) != "date" and not re.search("[-−(]|[AP]M", values[0]):
        return None
    return typed[0]


def texts_by_key(key: str, value: object) -> Iterator[tuple[str, str]]:
    """The strings in a JSON value, each with the key nearest above it."""
    if isinstance(value, str):
        yield key, value[:100]
    elif isinstance(value, dict):
        for inner_key, member in value.items():
            yield from texts_by_key(inner_key, member)
    elif isinstance(value, list):
        for item in value[:300]:
            yield from texts_by_key(key, item)
