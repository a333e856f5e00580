"""NaN and Infinity, which Python writes into JSON. DuckDB ranks NaN above all numbers, and jq below."""

from __future__ import annotations

import re

_STRING_OR_WORD = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?NaN|Infinity')


def nan_as_null(text: str, found: set[str]) -> str:
    """`text` is whole lines of JSON. Whichever of `NaN` and `Infinity` it has outside strings is added to `found`."""
    if "NaN" not in text and "Infinity" not in text:
        return text

    def replace(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith('"'):
            return token
        found.add(token.removeprefix("-"))
        return token if token == "Infinity" else "null"

    return _STRING_OR_WORD.sub(replace, text)
