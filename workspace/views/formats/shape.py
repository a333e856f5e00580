"""The shape of JSON: its keys, the lengths of its arrays and example values, with repetition folded."""

from __future__ import annotations

import functools
import json
import math
import re
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from workspace.views.excerpt import clipped, counted

_MAX_VISITS = 150_000
_MAX_ITEMS = 3000
_MAX_DEPTH = 12
_MAX_KEYS = 400
_MAYBE_ID = re.compile(r".*[0-9].*|.+[@/].+|.+\..+")
_SURELY_ID = re.compile(r"[0-9][0-9:T.Z-]*|[0-9a-fA-F-]{16,}")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Shape:
    """A summary of the values that were sampled at one path. It owns the shapes of the paths beneath.

    Attributes:
        value_count: How many values were sampled.
        object_count: How many of them are objects, other than maps.
        examples: One scalar of each type.
        keys: The shape of each member of the objects.
        more_keys: Whether the objects have too many keys to follow all.
        item: The shape of the items of the arrays, or of the values of the maps.
        lengths: The lengths of the shortest and the longest array or map.
        map_key: An example key, if the objects are maps: their keys are data, such as ids.
    """

    def __init__(self) -> None:
        self.value_count = 0
        self.object_count = 0
        self.examples: dict[type, Any] = {}
        self.keys: dict[str, Shape] = {}
        self.more_keys = False
        self.item: Shape | None = None
        self.lengths: tuple[int, int] | None = None
        self.map_key: str | None = None

    @functools.cached_property
    def weight(self) -> int:
        """How many scalars were seen at and beneath this path."""
        weight = self.value_count if self.examples else 0
        weight += sum(member.weight for member in self.keys.values())
        if self.item:
            weight += self.item.weight
        return weight


def shape_of(value: object) -> Shape:
    """Breadth first, so that when the budget of visits runs out it is the depths that go unseen."""
    root = Shape()
    pending: deque[tuple[Shape, list[Any], int]] = deque([(root, [value], 0)])
    visits_left = _MAX_VISITS
    while pending:
        shape, values, depth = pending.popleft()
        values = _sample_evenly(values, _MAX_ITEMS if visits_left > 0 else 10)
        visits_left -= len(values)
        objects, arrays = _summarise(shape, values)
        if depth >= _MAX_DEPTH:
            continue
        if any(arrays):
            per_array = max(1, _MAX_ITEMS // len(arrays))
            items = [item for array in arrays for item in _sample_evenly(array, per_array)]
            shape.item = Shape()
            pending.append((shape.item, items, depth + 1))
        members, shape.more_keys = _values_by_key(objects)
        if visits_left > -_MAX_VISITS:
            for key, member_values in members.items():
                shape.keys[key] = Shape()
                pending.append((shape.keys[key], member_values, depth + 1))
    return root


def _summarise(shape: Shape, values: list[Any]) -> tuple[list[dict[str, Any]], list[list[Any]]]:
    """Record the values in the shape, and return the objects and the arrays among them. A map counts as an array."""
    objects = []
    arrays = []
    for value in values:
        if isinstance(value, dict):
            objects.append(value)
        elif isinstance(value, list):
            arrays.append(value)
        else:
            kind = _json_type(value)
            if shape.examples.get(kind) in (None, ""):
                shape.examples[kind] = value
    if objects and not arrays and _are_maps(objects):
        shape.map_key = next(key for one in objects for key in one)
        arrays = [list(one.values()) for one in objects]
        objects = []
    shape.value_count = len(values)
    shape.object_count = len(objects)
    if arrays:
        shape.lengths = min(map(len, arrays)), max(map(len, arrays))
    return objects, arrays


def _values_by_key(objects: list[dict[str, Any]]) -> tuple[dict[str, list[Any]], bool]:
    """The values of each key, and whether keys were left out."""
    members: dict[str, list[Any]] = {}
    more_keys = False
    for one in objects:
        if len(one) > _MAX_KEYS:
            more_keys = True
        for key, value in islice(one.items(), _MAX_KEYS):
            if key in members or len(members) < _MAX_KEYS:
                members.setdefault(key, []).append(value)
            else:
                more_keys = True
    return members, more_keys


def _json_type(value: object) -> type:
    """JSON has one type for all numbers."""
    return float if type(value) is int else type(value)


def _sample_evenly(values: list[Any], limit: int) -> list[Any]:
    if len(values) <= limit:
        return values
    step = math.ceil(len(values) / limit)
    return [*values[::step], values[-1]]


def _are_maps(objects: list[dict[str, Any]]) -> bool:
    """Whether the keys are data, such as ids or dates, and not the names of fields."""
    keys = list(dict.fromkeys(key for one in objects[:200] for key in islice(one, 200)))
    values = [value for one in objects[:5] for value in islice(one.values(), 50) if value is not None]
    if not keys or len(set(map(_json_type, values))) > 1:
        return False
    if all(map(_SURELY_ID.fullmatch, keys)):
        return len(keys) > 1 or len(keys[0]) > 4
    if len(objects) > 1 and all(one.keys() == objects[0].keys() for one in objects[:5]):
        return False
    if len(keys) >= 150:
        return True
    if len(keys) >= 30 and all(map(_MAYBE_ID.fullmatch, keys)):
        return True
    if len(keys) < 8 or not values:
        return False
    return all(isinstance(value, dict) and value.keys() & values[0].keys() for value in values)


class Node(NamedTuple):
    """A shape, and the jq path to it."""

    path: str
    shape: Shape
    distance: float
    """From the root. It is short on the way to most of the data, and long through keys that few objects have."""


def objects_in(root: Shape) -> Iterator[Node]:
    """Every shape that has keys, breadth first."""
    pending = deque([Node("", root, 0)])
    while pending:
        node = pending.popleft()
        if node.shape.keys:
            yield node
        if node.shape.item:
            pending.append(Node(f"{node.path or '.'}[]", node.shape.item, node.distance))
        for key, member in node.shape.keys.items():
            step = 1.1 - member.weight / max(1, node.shape.weight)
            if _is_rare(member, node.shape):
                step += 1
            pending.append(Node(f"{node.path}.{jq_key(key)}", member, node.distance + step))


def _is_rare(member: Shape, parent: Shape) -> bool:
    return member.value_count * 2 < parent.object_count


def jq_key(key: str) -> str:
    """A key as it is written in a jq path."""
    if _IDENTIFIER.fullmatch(key) and len(key) <= 80:
        return key
    return json.dumps(clipped(key, 80), ensure_ascii=False)


def describe(shape: Shape, *, example_chars: int = 32) -> str:
    """The values at a path, without going into objects. With `example_chars=0` there are no examples."""
    forms = []
    if shape.object_count:
        forms.append("{}")
    if shape.lengths:
        forms.append(_describe_collection(shape, *shape.lengths, example_chars))
    if example_chars:
        forms += [_example(value, example_chars) for value in shape.examples.values() if value is not None]
        if not forms:
            forms.append("null")
    return "|".join(forms)


def _describe_collection(shape: Shape, shortest: int, longest: int, example_chars: int) -> str:
    """An array in square brackets or a map in braces, with its length and an example."""
    count = f"{shortest:,}" if shortest == longest else f"{shortest:,}-{longest:,}"
    item = ""
    if shape.item and example_chars and not shape.item.keys:
        item = describe(shape.item, example_chars=example_chars)
    if shape.map_key is None:
        if longest == 0:
            return "[]"
        return f"[{count}× {item}]" if item else f"[{count}]"
    if not example_chars:
        return "{" + f"{count} ids" + "}"
    noun = "key" if longest == 1 else "keys"
    entry = json.dumps(clipped(shape.map_key, 40), ensure_ascii=False)
    if item:
        entry += f": {item}"
    return "{" + f"{count} {noun} like {entry}" + "}"


def _example(value: object, chars: int) -> str:
    if isinstance(value, str):
        value = clipped(value, chars)
    return clipped(json.dumps(value, ensure_ascii=False), chars + 16)


class Rendering(NamedTuple):
    text: str
    incomplete_path: str | None
    """The path of the first object whose keys are not all shown."""


class _Detail(NamedTuple):
    """One thing that a rendering may show: a key alone, or with an example. A lower rank is shown sooner."""

    rank: float
    node_index: int
    key: str
    example_chars: int


def render(root: Shape, budget: int) -> Rendering:
    """A line for each kind of object, in as much detail as fits in `budget` characters."""
    nodes = list(islice(objects_in(root), 300))
    details = sorted(_details(nodes))[:1500]
    # A binary search for the number of details that fit.
    low, high = 0, len(details)
    while low < high:
        middle = (low + high + 1) // 2
        if len(_render_details(nodes, details[:middle]).text) <= budget:
            low = middle
        else:
            high = middle - 1
    return _render_details(nodes, details[:low])


def _details(nodes: list[Node]) -> Iterator[_Detail]:
    """Names come before examples, shallow keys before deep ones, and links last."""
    for index, node in enumerate(nodes):
        for position, (key, member) in enumerate(node.shape.keys.items()):
            is_link = "://" in str(member.examples.get(str, ""))[:10]
            rank = node.distance
            if is_link:
                rank += 1.8
            if _is_rare(member, node.shape):
                rank += 1
            rank += position / 2000

            has_example = member.lengths or any(value is not None for value in member.examples.values())
            if is_link or not has_example:
                short_example_rank = rank + 4
                long_example_rank = short_example_rank + 4 + 99
            else:
                short_example_rank = rank + (0.7 if position < 12 else 1.1)
                long_example_rank = short_example_rank + 4
            yield _Detail(rank, index, key, example_chars=0)
            yield _Detail(short_example_rank, index, key, example_chars=32)
            yield _Detail(long_example_rank, index, key, example_chars=90)


def _render_details(nodes: list[Node], details: list[_Detail]) -> Rendering:
    shown_by_node: list[dict[str, int]] = [{} for _ in nodes]
    for detail in details:
        shown_by_node[detail.node_index][detail.key] = detail.example_chars
    lines = []
    incomplete_path = None
    first_path_by_keys: dict[tuple[str, ...], str] = {}
    for node, shown in zip(nodes, shown_by_node, strict=True):
        path = node.path or "."
        keys = node.shape.keys
        if incomplete_path is None and (node.shape.more_keys or len(shown) < len(keys)):
            incomplete_path = path
        if not shown:
            continue
        first_path = first_path_by_keys.setdefault(tuple(keys), path)
        if len(keys) > 2 and first_path != path:
            lines.append(f"{path}: like {first_path}")
        else:
            lines.append(f"{path}: {_describe_members(node.shape, shown)}")
    return Rendering("\n".join(lines), incomplete_path)


def _describe_members(shape: Shape, shown: dict[str, int]) -> str:
    """`shown` has the keys to show, each with the length of its example. `?` marks a key that some objects lack."""
    members = []
    for key, member in shape.keys.items():
        if key in shown:
            optional = "?" if member.value_count < shape.object_count else ""
            members.append(f"{jq_key(key)}{optional} {describe(member, example_chars=shown[key])}".rstrip())
    if shape.more_keys:
        members.append("+more keys")
    elif len(shown) < len(shape.keys):
        members.append(f"+{counted(len(shape.keys) - len(shown), 'key')}")
    return ", ".join(members)
