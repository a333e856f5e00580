"""Checks on what callers pass. Each returns the value in the form in which it is stored."""

from __future__ import annotations

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from itertools import islice
from typing import Any, cast

import orjson

from workspace.errors import InvalidInput
from workspace.store import limits
from workspace.store.paths import shown

_SURROGATE = re.compile(r"[\ud800-\udfff]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_SPAN = r"([0-9]+(?:\.[0-9]+)?) *([a-z]+) *"
_SECONDS: dict[str, float] = {
    **dict.fromkeys(("ms", "millisecond"), 0.001),
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("m", "min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86400),
    **dict.fromkeys(("w", "week"), 7 * 86400),
    **dict.fromkeys(("y", "year"), 365 * 86400),
}


def text(value: object, what: str, limit: int | None = None) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"The {what} must be text, not {type(value).__name__}.", "pass a string.")
    if limit is not None and len(value) > limit:
        raise InvalidInput(f"The {what} has {len(value):,} characters; the limit is {limit:,}.", "shorten it.")
    if not value.isascii() and _SURROGATE.search(value):
        raise InvalidInput(f"The {what} has a lone surrogate, which is not text.", "check how it was decoded.")
    return str.__str__(value)  # a plain `str`, even from a subclass such as an enum


def name(value: object, what: str) -> str:
    """Short text that is not blank and has no control character."""
    checked = text(value, what, limits.NAME_CHARS)
    if not checked.strip() or _CONTROL.search(checked):
        raise InvalidInput(f"The {what} {shown(value)} is empty or has a control character.", "use a plain name.")
    return checked


def query(value: object) -> str:
    """Any text is a query, even one with bytes that a shell could not decode."""
    if isinstance(value, str):
        if len(value) > limits.QUERY_CHARS:
            raise InvalidInput(f"The query is longer than {limits.QUERY_CHARS:,} characters.", "keep its key words.")
        value = _SURROGATE.sub(" ", value)
    return text(value, "query")


def several(values: object, what: str, limit: int) -> list[Any]:
    """A list from one value or many. A string is one value, not its letters."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        return [values]
    items = list(islice(values, limit + 1))
    if len(items) > limit:
        raise InvalidInput(f"There are more than {limit:,} {what}.", "pass fewer.")
    return items


def tags(values: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name(tag, "tag") for tag in several(values, "tags", limits.TAGS)))


def whole(value: object, what: str, least: int = 0, most: int = 2**62) -> int:
    """A whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        span = f"of at least {least}" if most == 2**62 else f"from {least} to {most:,}"
        raise InvalidInput(f"`{what}` cannot be {shown(value)}.", f"pass a whole number {span}.")
    return value


def version(value: object) -> int | None:
    return None if value is None else whole(value, "if_version")


def timeout(value: object) -> float:
    """Seconds to wait, where `None` is for ever."""
    if value is None:
        return math.inf
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise InvalidInput(f"`timeout` cannot be {shown(value)}.", "pass a number of seconds, 0 or more.")
    return value


def ttl(value: object) -> int:
    """A lease's lifetime, from seconds to milliseconds."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= limits.TTL_SECONDS:
        raise InvalidInput(
            f"`ttl` cannot be {shown(value)}.", f"pass a number of seconds above 0, up to {limits.TTL_SECONDS:,}."
        )
    return math.ceil(value * 1000)


def text_pairs(items: list[str] | None) -> dict[str, Any]:
    """A dict from NAME=VALUE items, with every value left as text."""
    for item in items or ():
        if "=" not in item:
            raise InvalidInput(f"{item[:80]!r} is not name=value.", "write it as in `delimiter=tab`.")
    return dict(item.split("=", 1) for item in items or ())


def pairs(items: list[str] | None) -> dict[str, Any] | None:
    """Metadata from KEY=VALUE or JSON objects. A value is a number or the like only if it is spelt just as JSON's."""
    if not items:
        return None
    result: dict[str, Any] = {}
    for item in items:
        if item.lstrip().startswith("{"):
            try:
                result.update(json.loads(item))
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"The metadata is not valid JSON: {error}.", "check its quotes.") from None
        else:
            key, equals, value = item.partition("=")
            if not key or not equals:
                raise InvalidInput(f"{item[:80]!r} is not KEY=VALUE.", "write it as in `team=ops`.")
            result[key] = _json_or_text(value)
    return result


def _json_or_text(spelling: str) -> Any:
    """`1.5` is a number. `1.50` stays text, since JSON would not write it so."""
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(spelling)
        if isinstance(value, list | dict) or json.dumps(value, ensure_ascii=False, allow_nan=False) == spelling:
            return value
    return spelling


def redaction(rules: Any) -> str | Callable[[str], str] | None:
    if rules is None or callable(rules) or rules in ("none", "secrets", "pii"):
        return cast("str | Callable[[str], str] | None", rules)
    raise InvalidInput("`redact` is `secrets`, `pii`, `none` or a function.", "leave it out for the workspace's own.")


def duration(value: object, what: str) -> float:
    """Seconds, from a number of them, a `timedelta`, or text such as `30d` or `1 hour 30 min`."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif isinstance(value, str):
        seconds = _parse_duration(value)
        if seconds is not None:
            value = seconds
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e10:
        raise InvalidInput(f"`{what}` cannot be {shown(value)}.", "write it with a unit: 90s, 15m, 12h, 30d or 2w.")
    return value


def _parse_duration(spelling: str) -> float | None:
    if spelling == "0":
        return 0
    if len(spelling) >= 100:
        return None
    lowered = spelling.lower().strip()
    if not re.fullmatch(f"({_SPAN})+", lowered):
        return None
    if re.search(r"\d *M\b", spelling):  # `M` may be a month or a minute
        return None
    spans = []
    for number, unit in re.findall(_SPAN, lowered):
        singular = unit.removesuffix("s") if len(unit) > 2 else unit  # `s` and `ms` are no plurals
        if singular not in _SECONDS:
            return None
        spans.append(float(number) * _SECONDS[singular])
    return sum(spans)


def metadata(value: object, what: str = "metadata") -> dict[str, Any]:
    """A private copy of a mapping that comes back from JSON exactly as it went in."""
    if not isinstance(value, dict):
        raise InvalidInput(f"`{what}` must be a dict, not {type(value).__name__}.", 'pass one such as {"team": "ops"}.')
    _check_members(value, what)
    try:
        encoded = orjson.dumps(value)
    except TypeError as error:
        raise InvalidInput(f"JSON cannot carry `{what}` exactly: {error}.", "use plain Python values.") from None
    if len(encoded) > limits.METADATA_BYTES:
        raise _too_large(what)
    copy: dict[str, Any] = orjson.loads(encoded)
    return copy


def _check_members(value: dict[Any, Any], what: str) -> None:
    """Refuse what JSON would change, and what nests too deep."""
    budget = limits.METADATA_BYTES  # counts less than JSON takes, and is there to refuse a huge value quickly
    pending: list[tuple[Any, str, int]] = [(value, what, 1)]
    while pending:
        item, place, depth = pending.pop()
        if isinstance(item, str | list | dict):
            budget -= len(item)
        if budget < 0:
            raise _too_large(what)
        if isinstance(item, dict | list) and depth > limits.METADATA_DEPTH:
            raise InvalidInput(f"`{what}` nests deeper than {limits.METADATA_DEPTH} levels.", "flatten it.")
        if isinstance(item, dict):
            for member, inner in item.items():
                budget -= len(text(member, f"key {shown(member)} in {place}"))
                pending.append((inner, f"{place[:200]}[{shown(member)}]", depth + 1))
        elif isinstance(item, list):
            pending.extend((inner, f"{place[:200]}[{index}]", depth + 1) for index, inner in enumerate(item))
        elif not _is_exact_scalar(item):
            raise InvalidInput(
                f"JSON cannot carry {place} exactly: it is {_described(item)}.",
                "use text, finite floats, 64-bit integers, booleans, None, lists and dicts.",
            )


def _too_large(what: str) -> InvalidInput:
    return InvalidInput(
        f"`{what}` is larger than {limits.METADATA_BYTES // 1024} KiB as JSON.", "store large values as content."
    )


def _is_exact_scalar(item: object) -> bool:
    if isinstance(item, str):
        return not _SURROGATE.search(item)
    if isinstance(item, float):
        return math.isfinite(item)
    return item is None or (isinstance(item, int) and -(2**63) <= item < 2**64)


def _described(item: object) -> str:
    if isinstance(item, int):
        return "an integer of more than 64 bits"
    return shown(item) if isinstance(item, float | str) else f"of type {type(item).__name__}"
