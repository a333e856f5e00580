"""Adding to JSON text and taking from it, with every other character left as its owner wrote it."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

Route = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


class _Item(NamedTuple):
    key: str | int
    start: int
    """Of its key, if it has one."""
    value: int
    end: int


def load(text: str) -> Any:
    """Raises `ValueError` for what is not JSON, and for a key that is given twice, of which only one would count."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, value in pairs:
            if key in members:
                raise ValueError(f"the key {json.dumps(key)} is given twice")
            members[key] = value
        return members

    return json.loads(text, object_pairs_hook=unique)


def source(text: str, route: Route) -> str:
    item = _find(text, route)
    return text[item.value : item.end]


def replace(text: str, route: Route, new: str) -> str:
    item = _find(text, route)
    return text[: item.value] + new + text[item.end :]


def append(text: str, route: Route, key: str | None, value: object) -> str:
    """Add a last member to an object, or with no `key` a last element to an array, in the style of the rest."""
    container = _find(text, route)
    items = _items(text, container.value)
    newline = "\r\n" if "\r\n" in text else "\n"
    first_indent = re.search(r"\n([ \t]+)\S", text)
    step = first_indent[1] if first_indent else "  "
    line = text[text.rfind("\n", 0, container.value) + 1 : container.value]
    outer = newline + line[: len(line) - len(line.lstrip(" \t"))]
    gap = text[container.value + 1 : items[0].start] if items else outer + step
    if "\n" in gap:
        gap = newline + gap.rpartition("\n")[2]
        written = json.dumps(value, indent=step).replace("\n", gap)
    else:
        written = json.dumps(value)
    if key is not None:
        written = f"{json.dumps(key)}: {written}"
    if items:
        return f"{text[: items[-1].end]},{gap or ' '}{written}{text[items[-1].end :]}"
    return text[: container.value + 1] + gap + written + outer + text[container.end - 1 :]


def remove(text: str, route: Route) -> str:
    """The reverse of `append`, except that a container which is left empty has no space in it."""
    container = _find(text, route[:-1])
    items = _items(text, container.value)
    at = [item.key for item in items].index(route[-1])
    if at > 0:
        return text[: items[at - 1].end] + text[items[at].end :]
    if len(items) > 1:
        return text[: items[0].start] + text[items[1].start :]
    return text[: container.value + 1] + text[container.end - 1 :]


def _find(text: str, route: Route) -> _Item:
    start = _skip(text, 0)
    item = _Item("", start, start, _DECODER.raw_decode(text, start)[1])
    for key in route:
        item = next(inner for inner in _items(text, item.value) if inner.key == key)
    return item


def _items(text: str, opening: int) -> list[_Item]:
    items: list[_Item] = []
    start = _skip(text, opening + 1)
    while text[start] not in "]}":
        key: str | int = len(items)
        value = start
        if text[opening] == "{":
            key, after_key = _DECODER.raw_decode(text, start)
            value = _skip(text, _skip(text, after_key) + 1)
        end = _DECODER.raw_decode(text, value)[1]
        items.append(_Item(key, start, value, end))
        start = _skip(text, end)
        if text[start] == ",":
            start = _skip(text, start + 1)
    return items


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    assert space is not None
    return space.end()
