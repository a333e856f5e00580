"""The shape of JSON: its keys, the lengths of its arrays and example values, with repetition folded."""

from __future__ import annotations

import functools
import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from workspace.views.excerpt import clipped, counted

_VISITS = 150_000
_ITEMS = 3000
_DEPTH = 12
_KEYS = 400
_ID = re.compile(r".*[0-9].*|.+[@/].+|.+\..+")
_BARE_ID = re.compile(r"[0-9][0-9:T.Z-]*|[0-9a-fA-F-]{16,}")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Shape:
    """All the values that stand at one path."""

    def __init__(self) -> None:
        self.seen = self.objects = 0
        self.examples: dict[type, Any] = {}
        self.keys: dict[str, Shape] = {}
        self.more_keys = False
        self.item: Shape | None = None
        self.lengths: tuple[int, int] | None = None
        self.keyed_by: str | None = None
        """An example key, if this is a map whose keys are data."""

    @functools.cached_property
    def weight(self) -> int:
        """How many plain values were seen at and beneath this path."""
        inner = [*self.keys.values(), *filter(None, [self.item])]
        return self.seen * bool(self.examples) + sum(shape.weight for shape in inner)


def shape_of(value: object) -> Shape:
    """Breadth first, so that when the budget of visits runs out it is the depths that go unseen."""
    root = Shape()
    pending: deque[tuple[Shape, list[Any], int]] = deque([(root, [value], 0)])
    budget = _VISITS
    while pending:
        shape, values, depth = pending.popleft()
        values = _spread(values, _ITEMS if budget > 0 else 10)
        budget -= len(values)
        shape.seen = len(values)
        objects, arrays = (
            [one for one in values if isinstance(one, dict)],
            [one for one in values if isinstance(one, list)],
        )
        for one in values:
            if not isinstance(one, dict | list) and shape.examples.get(
                kind := float if type(one) is int else type(one)
            ) in (None, ""):
                shape.examples[kind] = one
        if objects and not arrays and _is_map(objects):
            shape.keyed_by = next(key for one in objects for key in one)
            arrays, objects = [list(one.values()) for one in objects], []
        shape.objects = len(objects)
        if arrays:
            shape.lengths = min(map(len, arrays)), max(map(len, arrays))
            share = max(1, _ITEMS // len(arrays))
            if shape.lengths[1] and depth < _DEPTH:
                shape.item = Shape()
                pending.append((shape.item, [item for one in arrays for item in _spread(one, share)], depth + 1))
        members: dict[str, list[Any]] = {}
        for one in objects if depth < _DEPTH else ():
            shape.more_keys |= len(one) > _KEYS
            for key, inner in islice(one.items(), _KEYS):
                if key in members or len(members) < _KEYS:
                    members.setdefault(key, []).append(inner)
                else:
                    shape.more_keys = True
        for key, inner in members.items() if budget > -_VISITS else ():
            shape.keys[key] = Shape()
            pending.append((shape.keys[key], inner, depth + 1))
    return root


def _spread(values: list[Any], most: int) -> list[Any]:
    return values if len(values) <= most else [*values[:: -(-len(values) // most)], values[-1]]


def _is_map(objects: list[dict[str, Any]]) -> bool:
    keys = list(dict.fromkeys(key for one in objects[:200] for key in islice(one, 200)))
    values = [value for one in objects[:5] for value in islice(one.values(), 50) if value is not None]
    if not keys or len({float if type(value) is int else type(value) for value in values}) > 1:
        return False
    if all(map(_BARE_ID.fullmatch, keys)):
        return len(keys) > 1 or len(keys[0]) > 4
    if len(objects) > 1 and all(one.keys() == objects[0].keys() for one in objects[:5]):
        return False
    alike = bool(values) and all(isinstance(value, dict) and value.keys() & values[0].keys() for value in values)
    return len(keys) >= 150 or (len(keys) >= 8 and alike) or (len(keys) >= 30 and all(map(_ID.fullmatch, keys)))


class Place(NamedTuple):
    """An object's shape, and the jq path to it."""

    path: str
    shape: Shape
    depth: float


def places(root: Shape, path: str = "") -> Iterator[Place]:
    pending = deque([Place(path, root, 0)])
    while pending:
        place = pending.popleft()
        if place.shape.keys:
            yield place
        if place.shape.item:
            pending.append(Place(f"{place.path or '.'}[]", place.shape.item, place.depth))
        for key, inner in place.shape.keys.items():
            # The way to where most of the data is counts as short, and that to what few objects have as long.
            step = 1.1 - inner.weight / max(1, place.shape.weight) + _is_rare(inner, place.shape)
            pending.append(Place(f"{place.path}.{spelt(key)}", inner, place.depth + step))


def _is_rare(member: Shape, parent: Shape) -> bool:
    return member.seen * 2 < parent.objects


def spelt(key: str) -> str:
    return key if _NAME.fullmatch(key) and len(key) <= 80 else json.dumps(clipped(key, 80), ensure_ascii=False)


def described(shape: Shape, *, example: int = 32) -> str:
    """What stands at a path, without going into objects. `example` is the length of example values, or 0."""
    forms = ["{}"] * (shape.objects > 0)
    if shape.lengths:
        low, high = shape.lengths
        count = f"{low:,}" if low == high else f"{low:,}-{high:,}"
        inner = described(shape.item, example=example) if shape.item and example and not shape.item.keys else ""
        if shape.keyed_by is not None:
            key = json.dumps(clipped(shape.keyed_by, 40), ensure_ascii=False)
            forms.append(
                f"{{{count} key{'s' * (high != 1)} like {key}{inner and f': {inner}'}}}"
                if example
                else f"{{{count} ids}}"
            )
        else:
            forms.append(f"[{count}{inner and f'× {inner}'}]" if high else "[]")
    if example:
        values = [value for value in shape.examples.values() if value is not None] or [None] * (not forms)
        forms += [
            clipped(json.dumps(clipped(v, example) if isinstance(v, str) else v, ensure_ascii=False), example + 16)
            for v in values
        ]
    return "|".join(forms)


def render(root: Shape, room: int, path: str = "") -> tuple[str, str | None]:
    """A line for each kind of object, in as much detail as fits, and the path of one whose keys are not all shown.

    Names come before examples, shallow keys before deep ones, and links last.
    """
    found = list(islice(places(root, path), 300))
    wishes = []
    for number, place in enumerate(found):
        for position, (key, inner) in enumerate(place.shape.keys.items()):
            is_link = "://" in str(inner.examples.get(str, ""))[:10]
            is_dull = is_link or not (inner.lengths or any(value is not None for value in inner.examples.values()))
            rank = place.depth + 1.8 * is_link + _is_rare(inner, place.shape) + position / 2000
            later = 4 if is_dull else 0.7 if position < 12 else 1.1
            wishes += [
                (rank, number, key, 0),
                (rank + later, number, key, 32),
                (rank + later + 4 + 99 * is_dull, number, key, 90),
            ]
    wishes = sorted(wishes)[:1500]

    def attempt(count: int) -> tuple[str, str | None]:
        granted: dict[int, dict[str, int]] = {}
        for _, number, key, example in wishes[:count]:
            granted.setdefault(number, {})[key] = example
        lines = _lines((found[number], granted[number]) for number in sorted(granted))
        for number, place in enumerate(found):
            if place.shape.more_keys or len(granted.get(number, ())) < len(place.shape.keys):
                return "\n".join(lines), place.path or "."
        return "\n".join(lines), None

    low, high = 0, len(wishes)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if len(attempt(middle)[0]) <= room else (low, middle - 1)
    return attempt(low)


def _lines(chosen: Iterable[tuple[Place, dict[str, int]]]) -> Iterator[str]:
    first_with: dict[tuple[str, ...], str] = {}
    for (path, shape, _), granted in chosen:
        path = path or "."
        if len(shape.keys) > 2 and (earlier := first_with.setdefault(tuple(shape.keys), path)) != path:
            yield f"{path}: like {earlier}"
            continue
        members = [
            f"{spelt(key)}{'?' * (inner.seen < shape.objects)} {described(inner, example=granted[key])}".rstrip()
            for key, inner in shape.keys.items()
            if key in granted
        ]
        if shape.more_keys or len(granted) < len(shape.keys):
            members.append("+more keys" if shape.more_keys else f"+{counted(len(shape.keys) - len(granted), 'key')}")
        yield f"{path}: {', '.join(members)}"
