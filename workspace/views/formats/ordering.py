"""Numbers and dates that are text, and so are ordered by the alphabet: 9 after 10."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from workspace.views.formats.cells import MISSING, all_match, is_typed, kind_of

# Such as `5 kg`, `<0.1`, `kr 90`, `9:05`, `5-9`, `25/03` or `Mar 25`.
_QUANTITY = re.compile(r"(?:[^\W\d]{1,4}\.? |\W{0,3}|[A-Z][a-z]{2}-)\d[-–/\d.,:'’\s]*+\D{0,8}")
_WITH_YEAR = re.compile(r"(?:[^-/ ]{1,12}+[-/ ]++){1,5}?(?:19|20)\d\d\b[\d\s:,.+-]*+[A-Za-z]{0,4}")  # in any language
_YEAR_FIRST = r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2}(?:[T ][0-9]{2}.*)?)?"


def misordered_example(texts: Collection[str]) -> str | None:
    """One of the texts, if they are mostly numbers or dates that the alphabet may put in the wrong order."""
    values = [text for text in dict.fromkeys(texts) if text]
    typed = [value for value in values if is_typed(value) or _QUANTITY.fullmatch(value) or _WITH_YEAR.fullmatch(value)]
    if not typed or len(typed) * 2 < sum(1 for value in values if value.lower() not in MISSING):
        return None
    if all_match(_YEAR_FIRST, values):
        return None
    is_aligned = len({re.sub("[0-9]", "0", value) for value in values}) == 1
    return None if is_aligned and _digits_decide_in_order(values[0]) else typed[0]


def _digits_decide_in_order(value: str) -> bool:
    """Whether values that differ from this one only in their digits are in the alphabet's order too."""
    is_date = kind_of(value) == "date" or _WITH_YEAR.fullmatch(value) or re.fullmatch(r"\d\d[-/]\d\d", value)
    return not is_date and not re.search(r"^\D*[-−(▲△]|-$|[AP]M", value)


def scalars_by_key(key: str, value: object) -> Iterator[tuple[str, str | float]]:
    """The strings and numbers in a JSON value, each with the key nearest above it."""
    if isinstance(value, str):
        yield key, value[:100]
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield key, value
    elif isinstance(value, dict):
        for inner_key, member in value.items():
            yield from scalars_by_key(inner_key, member)
    elif isinstance(value, list):
        for item in value[:2000]:
            yield from scalars_by_key(key, item)
