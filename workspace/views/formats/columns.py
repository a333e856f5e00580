"""The type of a column of text cells. A type must fit every value; where two fit, a warning says so."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence

from workspace.views.formats import dates, numbers
from workspace.views.formats.cells import ERRORS, MISSING, ColumnType, is_typed, kind_of

__all__ = ["infer_types", "is_typed"]

_AMBIGUOUS_NUMBER = re.compile(r"\D*[1-9][0-9]{0,2}[.,][0-9]{3}\D*")
_JUDGED_VALUES = 2000


def infer_types(
    columns: Sequence[Collection[str]],
    decimal_marks: str | None,
    date_order: str | None,
    default_decimal: str | None,
    stored: Collection[int] = (),
) -> list[ColumnType]:
    """The type of each column, from its distinct values.

    A column that could be read two ways follows the columns that cannot. Failing that it is text, unless the file
    has a `default_decimal`, as one with commas between its cells has. `decimal_marks` are the marks to try, in order.
    `stored` are a sheet's columns of real numbers, which have points, and say nothing of how its author types others.
    """
    values = [{value for value in column if value.lower() not in MISSING} for column in columns]
    candidates = [
        _candidates(column, "." if index in stored else decimal_marks, date_order)
        for index, column in enumerate(values)
    ]
    proven = set()
    for index, choices in enumerate(candidates):
        if len(choices) == 1 and index not in stored:
            proven.add(_convention(choices[0], values[index]))
    types = []
    for choices, column, cells in zip(candidates, values, columns, strict=True):
        chosen = _choose(choices, column, proven, default_decimal)
        warnings = [chosen.warning, _hidden_difference(chosen, column), _errors(chosen, set(cells) - column)]
        types.append(chosen._replace(warning=", ".join(filter(None, warnings))))
    return types


def _choose(
    choices: list[ColumnType], values: set[str], proven: set[str | None], default_decimal: str | None
) -> ColumnType:
    """`proven` are the conventions of the columns that can be read only one way."""
    if not choices:
        return ColumnType(warning=_why_text(values))
    if len(choices) == 1:
        return choices[0]
    supported = [choice for choice in choices if _convention(choice, values) in proven]
    if len(supported) == 1:
        return supported[0]
    if choices[0].sql_type in dates.SQL_TYPES:
        reason = f"{min(values)} may have the day or the month first"
        return ColumnType(warning=f"kept as text, as {reason}; read as dates=dmy or dates=mdy")
    example = min(filter(_AMBIGUOUS_NUMBER.fullmatch, values), default=min(values))
    for choice in choices:
        if default_decimal and choice.notation in (default_decimal, ""):
            return choice._replace(warning=f"{example} is read with a decimal point; if not so, read as decimal=,")
    return ColumnType(warning=f"kept as text, as {example} can be read two ways; read as decimal=. or decimal=,")


def _hidden_difference(column_type: ColumnType, values: set[str]) -> str:
    """Says where SQL compares or groups the values otherwise than their look suggests."""
    if column_type.sql_type == "TIMESTAMPTZ":
        return "times are given in UTC, whose day may be another; AT TIME ZONE gives a place's"
    if column_type.sql_type == "VARCHAR" and not unicodedata.is_normalized("NFC", "\n".join(values)):
        return "has accents or signs in another Unicode form than typed ones; compare with nfc_normalize(…)"
    if column_type.sql_type == "DOUBLE":
        twins = [value for value in values if value.endswith("0") and "." in value and value.rstrip("0") in values]
        if twins:
            return f"{min(twins)} and {min(twins).rstrip('0')} are the same number; if not so, read as types=text"
    return ""


def _errors(column_type: ColumnType, marks: set[str]) -> str:
    """A failed formula stands where a value should be, so a sum without it may be too small."""
    errors = sorted(mark for mark in marks if mark.lower() in ERRORS)
    if column_type.sql_type == "VARCHAR" or not errors:
        return ""
    return f"error cells ({', '.join(errors)}) are null"


def _convention(column_type: ColumnType, values: Collection[str]) -> str | None:
    """The decimal mark, or the order of day and month, that this type relies on to read the values."""
    if column_type.sql_type in dates.SQL_TYPES:
        return dates.order_of(column_type.notation)
    if column_type.sql_type in ("BOOLEAN", "VARCHAR") or not numbers.have_marks(values):
        return None
    return column_type.notation or "."


def _candidates(values: Collection[str], decimal_marks: str | None, date_order: str | None) -> list[ColumnType]:
    """The types other than text that fit every value."""
    if not values:
        return []
    if all(value.lower() in ("true", "false") for value in values):
        return [ColumnType("BOOLEAN", "(?i:true|false)")]
    integer = numbers.plain_integer_type(values)
    if integer:
        return [integer]
    return numbers.types_that_fit(values, decimal_marks) or dates.types_that_fit(values, date_order)


def _why_text(values: Collection[str]) -> str:
    """Says what keeps a column that is mostly numbers or dates as text. Leading zeros need no explanation."""
    if sum(map(is_typed, sorted(values)[:: len(values) // _JUDGED_VALUES + 1])) * 2 < min(len(values), 1000):
        return ""
    odd = [value for value in values if not is_typed(value)]
    if odd:
        return f"kept as text because of {min(odd)[:40]!r}" if len(odd) * 3 <= len(values) else ""
    if values and all(kind_of(value) == "date" for value in values):
        return f"kept as text, as no one spelling of dates fits {max(sorted(values), key=len)[:40]} and the rest"
    units = sorted({re.sub(r"[eE][-+]?\d|[-+−–()\d.,'’\s]", "", value) for value in values} - {""})
    if len(units) > 1 and all(kind_of(value) == "number" for value in values):
        return f"kept as text, as its numbers have several units ({', '.join(units[:4])})"
    if any("," in value for value in values):
        return "kept as text, as its numbers are not all spelt one way"
    return ""
