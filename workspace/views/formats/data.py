"""Data that was written in some other way, as JSON for jq and SQL."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from workspace.views.formats.document import DOCUMENT_CHARS, too_much_text


class Data(NamedTuple):
    """It is cached, and sent between processes, as JSON."""

    text: str
    is_lines: bool
    """Whether `text` is JSON Lines."""
    how: str
    """How the file was read, in words that follow "read as"."""
    is_main: bool = True
    """Whether the data is what the file is about, and not a mention in a log or an article."""
    keys: Sequence[str] = ()
    """Those of the first records."""


def of_values(values: list[Any], how: str, name: str) -> Data:
    """One value becomes JSON, and several become JSON Lines."""
    if sum(_least_length(value, {}) for value in values) > DOCUMENT_CHARS:
        raise too_much_text(name)
    text = "".join(f"{json.dumps(value, ensure_ascii=False)}\n" for value in values)
    records = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    keys = {str(key) for record in records[:100] if isinstance(record, dict) for key in record}
    return Data(text, len(values) > 1, how, keys=sorted(keys)[:1000])


def _least_length(value: object, known: dict[int, int]) -> int:
    """YAML can name one value many times over, so that a few lines stand for gigabytes. This finds out quickly."""
    if isinstance(value, str):
        return len(value) + 1
    if not isinstance(value, dict | list | tuple):
        return 1
    if id(value) not in known:
        members = [*value, *value.values()] if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(_least_length(member, known) for member in members)
    return known[id(value)]
