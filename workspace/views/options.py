"""`read_as`: the options with which a caller overrides what is detected about a file."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from workspace.errors import InvalidInput
from workspace.views.known import FORMATS

_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


class ReadAs(NamedTuple):
    """The parsed options for one file. `None` leaves a choice to detection; docs/views.md describes each."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    header: int | None = None
    footer: int | None = None
    decimal: str | None = None
    dates: str | None = None
    types: str | None = None
    sheet: str | None = None
    slurp: bool | None = None


class _Option(NamedTuple):
    parse: Callable[[str], Any]
    """Returns `None` for a value that is not allowed."""
    expected: str


def _one_of(*choices: str) -> _Option:
    def parse_choice(value: str) -> str | None:
        return value.lower() if value.lower() in choices else None

    return _Option(parse_choice, " or ".join(map(repr, choices)))


def _name(value: str) -> str | None:
    return value or None


def _quote(value: str) -> str | None:
    if value == "none":
        return ""
    return value if value in ('"', "'", "") else None


def _boolean(value: str) -> bool | None:
    return {"true": True, "false": False}.get(value.lower())


def _delimiter(value: str) -> str | None:
    value = _DELIMITERS.get(value.lower(), value)
    return value if len(value) == 1 and value not in '\r\n"\0' else None


def _count(value: str) -> int | None:
    return int(value) if value.isascii() and value.isdigit() and len(value) < 7 else None


_OPTIONS = {
    "format": _one_of(*(name for name, known in FORMATS.items() if known.table)),
    "encoding": _Option(_name, "an encoding's name"),
    "delimiter": _Option(_delimiter, "one character, or 'tab'"),
    "quote": _Option(_quote, "a quotation mark, or 'none'"),
    "header": _Option(_count, "the header's line number, or 0 for none"),
    "footer": _Option(_count, "the number of lines to leave out at the end"),
    "decimal": _one_of(".", ","),
    "dates": _one_of("dmy", "mdy"),
    "types": _one_of("text"),
    "sheet": _Option(_name, "a sheet's name or number"),
    "slurp": _Option(_boolean, "true or false"),
}


def parse(given: object, tables: Collection[str] = ()) -> dict[str, ReadAs]:
    """The options for each table of a query. `name.option` concerns that table, and a bare one the target, `t`."""
    if not isinstance(given, dict | None):
        raise InvalidInput("`read_as` must be a dict.", 'pass one such as {"delimiter": ";"}.')
    found: dict[str, dict[str, Any]] = {name: {} for name in ("t", *tables)}
    for key, value in (given or {}).items():
        table, _, name = str(key).rpartition(".")
        table = table or "t"
        if name not in _OPTIONS or table not in found:
            raise InvalidInput(f"`read_as` has no option {str(key)[:80]!r}.", f"it has {', '.join(_OPTIONS)}.")
        option = _OPTIONS[name]
        parsed = option.parse(str(value)[:256])
        if parsed is None:
            raise InvalidInput(f"The {name} cannot be {str(value)[:80]!r}.", f"give {option.expected}.")
        found[table][name] = parsed
    return {name: ReadAs(**options) for name, options in found.items()}
