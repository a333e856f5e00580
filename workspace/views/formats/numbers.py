"""Numbers as people write them. The patterns also run in SQL, so they keep to what Python and RE2 share."""

from __future__ import annotations

import re
from collections.abc import Collection

from workspace.views.formats.cells import CURRENCY_SIGNS, ColumnType, all_match

_DIGITS = "(?:0|[1-9][0-9]{0,%d})"  # with no leading zero, and a limit on those after the first
_EXPONENT = "(?:[eE][-+]?[0-9]{1,3})?"
_SPACE = "[ \u00a0\u202f]?"
_GROUP_SEPARATORS = " \u00a0\u202f\u2009'’"
_PLAIN_INTEGERS = {"BIGINT": f"-?{_DIGITS % 17}", "HUGEINT": f"-?{_DIGITS % 37}"}
_PLAIN_REAL = rf"-?(?:{_DIGITS % 14}(?:\.[0-9]+)?|\.[0-9]+){_EXPONENT}"
_NOT_AMOUNTS = re.compile(r"\+[0-9 ]{7,}|(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})(?:\.|$)){4}")  # phones, IP addresses
_SIGN_AS_UNIT = re.compile(f"[A-Z]{{0,3}}[{CURRENCY_SIGNS}]|[%‰]|°[CF]?")
# Letters beside digits may as well be a code, such as `INV 100` or `12 B`. So they count only beside a fraction.
_LETTERS_AS_UNIT = re.compile(
    r"\b(USD|EUR|GBP|CHF)\b|^-?([A-Z]{3}) ?-?[0-9][0-9,.']*[.,][0-9]{2}$"
    r"|[.,][0-9]+(?:\s([^\W\d]{1,4})|([^\W\x00-\x7f]))$",
    re.MULTILINE,
)


def plain_integer_type(values: Collection[str]) -> ColumnType | None:
    for sql_type, pattern in _PLAIN_INTEGERS.items():
        if all_match(pattern, values):
            return ColumnType(sql_type, pattern)
    return None


def types_that_fit(values: Collection[str], decimal_marks: str | None) -> list[ColumnType]:
    """One type for each decimal mark that reads all the values. `decimal_marks` are those to try, in order."""
    first = next(iter(values))
    if len(first) > 60 or not re.search("[0-9]", first) or all(map(_NOT_AMOUNTS.fullmatch, values)):
        return []
    unit = _unit(values)
    candidates = []
    for mark in decimal_marks or ".,":
        candidate = _number_type(values, mark, unit)
        if candidate:
            candidates.append(candidate)
    if decimal_marks or not have_marks(values):  # the caller has chosen, or the choice makes no difference
        return candidates[:1]
    return candidates


def have_marks(values: Collection[str]) -> bool:
    return any("." in value or "," in value for value in values)


def _unit(values: Collection[str]) -> str:
    text = "\n".join(values)
    if not re.search(r"[^-0-9.,\n]", text):
        return ""
    sign = _SIGN_AS_UNIT.search(text)
    if sign:
        return sign[0]
    letters = _LETTERS_AS_UNIT.search(text)
    if not letters:
        return ""
    unit = next(filter(None, letters.groups()))
    # On only some values, letters change the meaning, as in `1.5 M` or `20.00 CR`.
    is_on_all = all(unit in value for value in values if value.strip("0.,"))
    return unit if letters[1] or is_on_all else ""


def _number_type(values: Collection[str], decimal_mark: str, unit: str) -> ColumnType | None:
    if decimal_mark == "." and all_match(_PLAIN_REAL, values):
        return ColumnType("DOUBLE", _PLAIN_REAL)
    if all(value.endswith(decimal_mark) for value in values):  # ordinals, as in `1.` and `2.`
        return None
    thousands_mark = "," if decimal_mark == "." else "."
    in_thousands = f"[1-9][0-9]{{0,2}}(?:[{thousands_mark}{_GROUP_SEPARATORS}][0-9]{{3}}){{1,4}}"
    in_lakhs = "[1-9][0-9]?(?:,[0-9]{2}){1,5},[0-9]{3}"  # 12,34,567
    integer = f"(?:{_DIGITS % 14}|{in_thousands}|{in_lakhs})"
    real = f"(?:{integer}(?:[{decimal_mark}][0-9]*)?|[{decimal_mark}][0-9]+){_EXPONENT}"
    for sql_type, digits in (("BIGINT", integer), ("DOUBLE", real)):
        pattern = _signed(digits, unit)
        if not all_match(pattern, values):
            continue
        remarks = []
        if decimal_mark == "," and sql_type == "DOUBLE":
            remarks.append("decimal commas")
        if unit:
            remarks.append(f"{unit} left off")
        return ColumnType(sql_type, pattern, decimal_mark, ", ".join(remarks), unit=unit)
    return None


def _signed(digits: str, unit: str) -> str:
    """With the ways in which ledgers write a negative amount, and the column's unit on either side."""
    if not unit:
        return rf"(?:(?:[-+−–] ?)?{digits}|{digits}-|\({digits}\))"
    unit = unit.replace("$", "[$]")
    amount = f"(?:{unit}{_SPACE}[-+−]?)?{digits}(?:{_SPACE}{unit})?"
    unit_outside = rf"{unit}{_SPACE}\({digits}\)|(?:\({digits}\)|{digits}-){_SPACE}{unit}"
    return rf"(?:(?:[-+−–] ?)?{amount}|{amount}-|\({amount}\)|{unit_outside})"
