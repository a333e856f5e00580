"""The type of a column of text cells. A type must fit every value; where two fit, a warning says so."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "–", "—", "\\n", "?", "."})
"""What stands for no value in a column of numbers or dates, in lower case. In a column of text it is text."""

# These patterns also run in SQL, so they keep to what Python and RE2 share.
_DIGITS = "(?:0|[1-9][0-9]{0,%d})"  # with no leading zero, and a limit on those after the first
_EXPONENT = "(?:[eE][-+]?[0-9]{1,3})?"
_GROUP_SEPARATORS = " \u00a0\u202f'’"
_PLAIN_INTEGERS = {"BIGINT": f"-?{_DIGITS % 17}", "HUGEINT": f"-?{_DIGITS % 37}"}
_PLAIN_REAL = rf"-?(?:{_DIGITS % 14}(?:\.[0-9]+)?|\.[0-9]+){_EXPONENT}"
_ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_ISO = {
    "DATE": _ISO_DATE,
    "TIMESTAMP": f"{_ISO_DATE}(?:{_ISO_TIME})?",
    "TIMESTAMPTZ": rf"{_ISO_DATE}[T ][0-9:]{{8}}(?:\.[0-9]{{1,6}})?(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)",
}

_UNIT = re.compile(r"[$€£¥₹%]|\b(?:USD|EUR|GBP|CHF)\b")
_AMBIGUOUS_NUMBER = re.compile(r"\D*[1-9][0-9]{0,2}[.,][0-9]{3}\D*")
_NOT_AMOUNTS = re.compile(r"\+[0-9 ]{7,}|(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})(?:\.|$)){4}")  # phones, IP addresses
_NUMBER_LIKE = re.compile(r"[-+−(]?[$€£]?[0-9][0-9.,]*%?\)?")
_DATE_LIKE = re.compile(
    r"\w{1,9}\.?[-/. ]\w{1,9},?[-/. ][0-9]{1,4}(?P<time> [0-9]{1,2}:[0-9]{2}(?P<seconds>:[0-9]{2})?(?P<am_pm> [AP]M)?)?"
)
_WITH_FULL_YEAR = ".*[0-9]{4}.*"
_DATE_REMARKS = {"%d": "dates day first", "%m": "dates month first"}
_DATE_FORMATS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"),
)


class ColumnType(NamedTuple):
    """How the cells of one column become SQL values."""

    sql_type: str = "VARCHAR"
    pattern: str = ""
    """What a value must match."""
    notation: str = ""
    """A date's strptime format or a number's decimal mark. Empty where SQL reads the value as it stands."""
    remark: str = ""
    """What the reader should know of the conversion, such as `decimal commas`."""
    warning: str = ""
    """Why the column was kept as text or may be misread."""


def infer_types(
    columns: Sequence[Collection[str]], decimal_marks: str | None, date_order: str | None, default_decimal: str | None
) -> list[ColumnType]:
    """The type of each column, from its distinct values.

    A column that could be read two ways follows the columns that cannot. Failing that it is text, unless the file
    has a `default_decimal`, as one with commas between its cells has. `decimal_marks` are the marks to try, in order.
    """
    values = [{value for value in map(str.strip, column) if value.lower() not in MISSING} for column in columns]
    candidates = [_candidates(column, decimal_marks, date_order) for column in values]
    proven = set()
    for choices, column in zip(candidates, values, strict=True):
        if len(choices) == 1:
            proven.add(_convention(choices[0], column))
    return [
        _choose(choices, column, proven, default_decimal) for choices, column in zip(candidates, values, strict=True)
    ]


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
    if choices[0].sql_type in _ISO:
        reason = f"{min(values)} may have the day or the month first"
        return ColumnType(warning=f"kept as text, as {reason}; read as dates=dmy or dates=mdy")
    example = min(filter(_AMBIGUOUS_NUMBER.fullmatch, values), default=min(values))
    for choice in choices:
        if default_decimal and choice.notation in (default_decimal, ""):
            return choice._replace(warning=f"{example} is read with a decimal point; if not so, read as decimal=,")
    return ColumnType(warning=f"kept as text, as {example} can be read two ways; read as decimal=. or decimal=,")


def is_typed(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a column's name."""
    return bool(_NUMBER_LIKE.fullmatch(cell) or re.match(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}", cell))


def _convention(column_type: ColumnType, values: Collection[str]) -> str | None:
    """The decimal mark, or the order of day and month, that this type relies on to read the values."""
    if column_type.sql_type in _ISO:
        return _date_order(column_type.notation)
    if column_type.sql_type in ("BOOLEAN", "VARCHAR") or not _have_marks(values):
        return None
    return column_type.notation or "."


def _date_order(date_format: str) -> str | None:
    """`dmy` or `mdy`, if a format begins with the day and the month as numbers."""
    if re.match("%d.%m", date_format):
        return "dmy"
    if re.match("%m.%d", date_format):
        return "mdy"
    return None


def _have_marks(values: Collection[str]) -> bool:
    return any("." in value or "," in value for value in values)


def _candidates(values: Collection[str], decimal_marks: str | None, date_order: str | None) -> list[ColumnType]:
    """The types other than text that fit every value."""
    if not values:
        return []
    if all(value.lower() in ("true", "false") for value in values):
        return [ColumnType("BOOLEAN", "(?i:true|false)")]
    for sql_type, pattern in _PLAIN_INTEGERS.items():
        if _all_match(pattern, values):
            return [ColumnType(sql_type, pattern)]
    return _number_types(values, decimal_marks) or _date_types(values, date_order)


def _number_types(values: Collection[str], decimal_marks: str | None) -> list[ColumnType]:
    if not _NUMBER_LIKE.search(next(iter(values))) or all(map(_NOT_AMOUNTS.fullmatch, values)):
        return []
    match = _UNIT.search("\n".join(values))
    unit = match[0] if match else ""
    candidates = []
    for mark in decimal_marks or ".,":
        candidate = _number_type(values, mark, unit)
        if candidate:
            candidates.append(candidate)
    if decimal_marks or not _have_marks(values):  # the caller has chosen, or the choice makes no difference
        return candidates[:1]
    return candidates


def _number_type(values: Collection[str], decimal_mark: str, unit: str) -> ColumnType | None:
    if decimal_mark == "." and _all_match(_PLAIN_REAL, values):
        return ColumnType("DOUBLE", _PLAIN_REAL)
    thousands_mark = "," if decimal_mark == "." else "."
    in_thousands = f"[1-9][0-9]{{0,2}}(?:[{thousands_mark}{_GROUP_SEPARATORS}][0-9]{{3}}){{1,4}}"
    in_lakhs = "[1-9][0-9]?(?:,[0-9]{2}){1,5},[0-9]{3}"  # 12,34,567
    integer = f"(?:{_DIGITS % 14}|{in_thousands}|{in_lakhs})"
    real = f"{integer}(?:[{decimal_mark}][0-9]+)?{_EXPONENT}"
    for sql_type, digits in (("BIGINT", integer), ("DOUBLE", real)):
        pattern = _signed(digits, unit)
        if not _all_match(pattern, values):
            continue
        remarks = []
        if decimal_mark == "," and sql_type == "DOUBLE":
            remarks.append("decimal commas")
        if unit:
            remarks.append(f"{unit} left off")
        return ColumnType(sql_type, pattern, decimal_mark, ", ".join(remarks))
    return None


def _signed(digits: str, unit: str) -> str:
    """With the ways in which ledgers write a negative amount, and the column's unit on either side."""
    unit = f"[{unit}]" if len(unit) == 1 else unit
    amount = f"(?:{unit}[ \u00a0]?-?)?{digits}(?:[ \u00a0\u202f]?{unit})?" if unit else digits
    return rf"(?:[-+−]?{amount}|{amount}-|\({amount}\))"


def _date_types(values: Collection[str], order: str | None) -> list[ColumnType]:
    for sql_type, pattern in _ISO.items():
        if _all_match(pattern, values):
            return [ColumnType(sql_type, pattern)] if _all_parse(values, None) else []
    example = _DATE_LIKE.fullmatch(next(iter(values)))
    if not example or not _all_match(_WITH_FULL_YEAR, values):
        return []
    date_formats = list(_DATE_FORMATS)
    if order == "mdy":
        date_formats.append("%m.%d.%Y")
    if order:
        date_formats = [date_format for date_format in date_formats if _date_order(date_format) in (order, None)]
    time_format = _time_format(example)
    formats = [date_format + time_format for date_format in date_formats]
    fitting = [notation for notation in formats if _all_parse(values, notation)]
    if any("%b" in notation.lower() for notation in fitting):  # a month's name leaves no doubt about the order
        fitting = fitting[:1]
    sql_type = "TIMESTAMP" if time_format else "DATE"
    return [
        ColumnType(sql_type, _WITH_FULL_YEAR, notation, _DATE_REMARKS.get(notation[:2], "")) for notation in fitting
    ]


def _time_format(example: re.Match[str]) -> str:
    """The strptime format of the time in a match of `_DATE_LIKE`, if it has one."""
    if not example["time"]:
        return ""
    seconds = ":%S" if example["seconds"] else ""
    return f" %I:%M{seconds} %p" if example["am_pm"] else f" %H:%M{seconds}"


def _why_text(values: Collection[str]) -> str:
    """Names the odd value in a column that is mostly numbers or dates. Leading zeros need no explanation."""
    odd = [value for value in values if not is_typed(value)]
    if odd and len(odd) * 3 <= len(values):
        return f"kept as text because of {min(odd)[:40]!r}"
    if values and not odd and _all_match(r"[0-9]{1,2}[-/][0-9]{1,2}[-/][0-9]{2,4}", values):
        return f"kept as text, as no one order of day, month and year fits {min(values)} and the rest"
    if not odd and any("," in value for value in values):
        return "kept as text, as its numbers are not all spelt one way"
    return ""


def _all_match(pattern: str, values: Collection[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, values))


def _all_parse(values: Collection[str], date_format: str | None) -> bool:
    """With no format, the values are read as ISO 8601."""
    try:
        for value in values:
            if date_format:
                datetime.strptime(value, date_format)
            else:
                datetime.fromisoformat(value)
    except ValueError:
        return False
    return True
