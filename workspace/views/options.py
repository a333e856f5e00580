"""`read_as`: the caller's word on how a file is to be read, in place of what it looks like."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from workspace.errors import InvalidInput

FORMATS = ("text", "csv", "json", "jsonl", "markdown", "html", "pdf", "docx", "xlsx", "parquet")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}


class ReadAs(NamedTuple):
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


def _one_of(*choices: str) -> tuple[Callable[[str], str | None], str]:
    return (lambda value: value.lower() if value.lower() in choices else None), " or ".join(map(repr, choices))


def _delimiter(value: str) -> str | None:
    value = _DELIMITERS.get(value.lower(), value)
    return value if len(value) == 1 and value not in '\r\n"\0' else None


def _count(value: str) -> int | None:
    return int(value) if value.isascii() and value.isdigit() and len(value) < 7 else None


_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "format": _one_of(*FORMATS),
    "encoding": (lambda value: value or None, "an encoding's name"),
    "delimiter": (_delimiter, "one character, or 'tab'"),
    "quote": ({'"': '"', "'": "'", "": "", "none": ""}.get, "a quotation mark, or 'none'"),
    "header": (_count, "the header's line number, or 0 for none"),
    "footer": (_count, "the number of lines to leave out at the end"),
    "decimal": _one_of(".", ","),
    "dates": _one_of("dmy", "mdy"),
    "types": _one_of("text"),
    "sheet": (lambda value: value or None, "a sheet's name or number"),
    "slurp": (lambda value: {"true": True, "false": False}.get(value.lower()), "true or false"),
}


def parse(given: object, tables: Collection[str] = ()) -> dict[str, ReadAs]:
    """The options for each table of a query. `name.option` concerns that table, and a bare one the target, `t`."""
    if not isinstance(given, dict | None):
        raise InvalidInput("`read_as` must be a dict.", 'pass one such as {"delimiter": ";"}.')
    found: dict[str, dict[str, Any]] = {name: {} for name in ("t", *tables)}
    for key, value in (given or {}).items():
        table, _, option = str(key).rpartition(".")
        if option not in _PARSERS or (table or "t") not in found:
            raise InvalidInput(f"`read_as` has no option {str(key)[:80]!r}.", f"it has {', '.join(_PARSERS)}.")
        parser, expected = _PARSERS[option]
        if (parsed := parser(str(value)[:256])) is None:
            raise InvalidInput(f"The {option} cannot be {str(value)[:80]!r}.", f"give {expected}.")
        found[table or "t"][option] = parsed
    return {name: ReadAs(**options) for name, options in found.items()}
