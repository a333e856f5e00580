"""JSON as a tree. A page has one level of it, and fetches another when a branch is opened."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from starlette.requests import Request

from workspace.errors import InvalidInput
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import clipped, counted, size_in_words
from workspace.web import paging
from workspace.web.paging import Pager, Total
from workspace.web.parameters import text
from workspace.web.rendering import again

_MOST_CHARS = 20_000_000
_MEMBERS = 100
_SHORT_STRING_CHARS = 200
_STRING_PART_CHARS = 20_000
_GLIMPSE_CHARS = 110
_PLACE = re.compile(r"([0-9]{1,15}(\.[0-9]{1,15})*)?")


class Node(NamedTuple):
    """A line of the tree. `kind` is `branch`, `string`, `literal` or `broken`."""

    name: str
    text: str
    kind: str
    glimpse: str = ""
    address: str = ""
    """Of the page that has what is within it."""


class Tree(NamedTuple):
    trail: list[tuple[str, str]]
    """The name and the address of each value from the root down to this one."""
    nodes: list[Node]
    string: str | None
    """A part of a long string, in place of nodes."""
    pager: Pager
    template: str = "tree"


class _Number(str):
    """A JSON number as it is spelt in the file."""


class _Broken(str):
    """A line of JSON Lines that is not JSON."""


_parse = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number).decode


def show(request: Request, content: DecodedText, *, is_lines: bool) -> Tree:
    """`?node=2.0` is the first member of the root's third. A position can name any key, however long or odd."""
    place = text(request, "node")
    if not _PLACE.fullmatch(place):
        raise _no_such_node()
    positions = [int(position) for position in place.split(".")] if place else []
    if is_lines and not positions:
        return _records(request, content)

    trail = [("All", _address(request, []))]
    if is_lines:
        value = next((record for _, record in _parsed_lines(content, positions[0], 1)), None)
        trail.append((f"line {positions[0] + 1:,}", _address(request, positions[:1])))
    else:
        value = _parsed(_bounded(content, 0, None))
    for depth in range(len(trail) - 1, len(positions)):
        member = next(itertools.islice(_members(value), positions[depth], None), None)
        if member is None:
            raise _no_such_node()
        name, value = member
        trail.append((clipped(name, 60), _address(request, positions[: depth + 1])))

    if isinstance(value, dict | list):
        members, pager = paging.one_page(request, enumerate(_members(value)), _MEMBERS, _noun(value), len(value))
        nodes = [_node(request, name, member, [*positions, position]) for position, (name, member) in members]
        return Tree(trail, nodes, None, pager)
    if isinstance(value, str) and len(value) > _SHORT_STRING_CHARS:
        start = paging.within(paging.start_of(request), len(value), _STRING_PART_CHARS)
        part = value[start : start + _STRING_PART_CHARS]
        pager = paging.pager(request, start, len(part), Total(len(value)), _STRING_PART_CHARS, "character")
        return Tree(trail, [], part, pager)
    return Tree(trail, [_node(request, "", value, positions)], None, Pager(""))


def _records(request: Request, content: DecodedText) -> Tree:
    total = content.line_count
    start = paging.within(paging.start_of(request), total, _MEMBERS)
    records = _parsed_lines(content, start, _MEMBERS)
    nodes = [_node(request, f"line {index + 1:,}", record, [index]) for index, record in records]
    pager = paging.pager(request, start, min(_MEMBERS, total - start), Total(total), _MEMBERS, "line")
    return Tree([], nodes, None, pager)


def _parsed_lines(content: DecodedText, start: int, count: int) -> list[tuple[int, object]]:
    """The records on some lines, each with its line's index. A broken one costs only itself."""
    begin = content.offset_of(start + 1)
    if begin is None:
        raise _no_such_node()
    records: list[tuple[int, object]] = []
    stretch = _bounded(content, begin, content.offset_of(start + count + 1))
    for index, line in enumerate(stretch.split(content.newline), start):
        if line.strip():
            try:
                records.append((index, _parse(line)))
            except (ValueError, RecursionError):
                records.append((index, _Broken(line)))
    return records


def _bounded(content: DecodedText, start: int, end: int | None) -> str:
    length = (content.length if end is None else end) - start
    if length > _MOST_CHARS:
        raise InvalidInput(f"A tree takes up to {size_in_words(_MOST_CHARS)} of JSON.", "ask for a part with a query.")
    return content.slice(start, length)


def _parsed(document: str) -> object:
    try:
        return _parse(document)
    except json.JSONDecodeError as error:
        raise InvalidInput(f"It is not valid JSON: {error.msg}, on line {error.lineno:,}.") from None
    except RecursionError:
        raise InvalidInput("It nests too deeply for a tree.") from None


def _members(value: object) -> Iterable[tuple[str, object]]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list):
        return ((str(index), item) for index, item in enumerate(value))
    return ()


def _node(request: Request, name: str, value: object, positions: list[int]) -> Node:
    name = clipped(name, 200)
    if isinstance(value, dict | list) and value:
        amount = counted(len(value), _noun(value))
        return Node(name, amount, "branch", _glimpse(value), _address(request, positions))
    kind = "literal"
    if isinstance(value, str) and not isinstance(value, _Number):
        kind = "broken" if isinstance(value, _Broken) else "string"
        if len(value) > _SHORT_STRING_CHARS:
            amount = counted(len(value), "character")
            return Node(name, _brief(value, _SHORT_STRING_CHARS), kind, amount, _address(request, positions))
    return Node(name, _brief(value, _SHORT_STRING_CHARS), kind)


def _glimpse(value: dict[str, object] | list[object]) -> str:
    """The first members of a branch, so that one can be told from the next without opening it."""
    if isinstance(value, list) and isinstance(value[0], dict | list):
        return ""
    parts = []
    for name, member in itertools.islice(_members(value), 12):
        parts.append(f"{name}: {_brief(member, 40)}" if isinstance(value, dict) else _brief(member, 40))
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    more = ", …" if len(value) > len(parts) else ""
    return opening + clipped(", ".join(parts) + more, _GLIMPSE_CHARS) + closing


def _brief(value: object, limit: int) -> str:
    if isinstance(value, dict):
        return "{…}" if value else "{}"
    if isinstance(value, list):
        return "[…]" if value else "[]"
    if isinstance(value, _Number | _Broken):
        return clipped(value, limit)
    return json.dumps(clipped(value, limit) if isinstance(value, str) else value, ensure_ascii=False)


def _noun(value: object) -> str:
    return "key" if isinstance(value, dict) else "item"


def _address(request: Request, positions: list[int]) -> str:
    return again(request, **{"node": ".".join(map(str, positions)), "from": None})


def _no_such_node() -> InvalidInput:
    return InvalidInput("This version has no value at that place.", "open the tree from its root.")
