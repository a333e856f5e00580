"""The type of a column of text cells. A reading must fit every value; where two fit, the doubt is named."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "–", "—", "\\n", "?", "."})
"""What stands for no value in a column of numbers or dates, in lower case. In a column of text it is text."""

# These patterns also run in SQL, so they keep to what Python and RE2 share.
_WHOLE = "(?:0|[1-9][0-9]{0,%d})"
_EXPONENT = "(?:[eE][-+]?[0-9]{1,3})?"
_GAPS = " \u00a0\u202f'’"
_PLAIN_INTEGERS = {"BIGINT": f"-?{_WHOLE % 17}", "HUGEINT": f"-?{_WHOLE % 37}"}
_PLAIN_REAL = rf"-?(?:{_WHOLE % 14}(?:\.[0-9]+)?|\.[0-9]+){_EXPONENT}"
_ISO_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_ISO_TIME = r"[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]{1,6})?)?"
_ISO = {
    "DATE": _ISO_DATE,
    "TIMESTAMP": f"{_ISO_DATE}(?:{_ISO_TIME})?",
    "TIMESTAMPTZ": rf"{_ISO_DATE}[T ][0-9:]{{8}}(?:\.[0-9]{{1,6}})?(?:Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)",
}

_UNIT = re.compile(r"[$€£¥₹%]|\b(?:USD|EUR|GBP|CHF)\b")
_EITHER_WAY = re.compile(r"\D*[1-9][0-9]{0,2}[.,][0-9]{3}\D*")
_NOT_AMOUNTS = re.compile(r"\+[0-9 ]{7,}|(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})(?:\.|$)){4}")  # phones, IP addresses
_NUMBER_LIKE = re.compile(r"[-+−(]?[$€£]?[0-9][0-9.,]*%?\)?")
_DATE_LIKE = re.compile(r"(\w{1,9}\.?[-/. ]\w{1,9},?[-/. ][0-9]{1,4})( [0-9]{1,2}:[0-9]{2}(:[0-9]{2})?( [AP]M)?)?")
_DATES = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"),
)


class Kind(NamedTuple):
    type: str = "VARCHAR"
    pattern: str = ""
    """What a value must match."""
    spelling: str = ""
    """A date's strptime format or a number's decimal mark. Empty where SQL reads the value as it stands."""
    remark: str = ""
    doubt: str = ""


def kinds(columns: Sequence[Collection[str]], decimal: str | None, dates: str | None, usual: str | None) -> list[Kind]:
    """The kind of each column, from its distinct values.

    A column that could be read two ways follows the columns that cannot. Failing that it is text, unless the file
    has a `usual` decimal mark, as one with commas between its cells has. `decimal` is the marks to try, in order.
    """
    values = [{value for value in map(str.strip, column) if value.lower() not in MISSING} for column in columns]
    readings = [_readings(column, decimal, dates) for column in values]
    shown = {_convention(one[0], column) for one, column in zip(readings, values, strict=True) if len(one) == 1}
    chosen = []
    for choices, column in zip(readings, values, strict=True):
        backed = [choice for choice in choices if _convention(choice, column) in shown]
        if len(choices) == 1 or len(backed) == 1:
            chosen.append((backed or choices)[0])
        elif not choices:
            chosen.append(Kind(doubt=_why_text(column)))
        elif choices[0].type in _ISO:
            doubt = (
                f"kept as text, as {min(column)} may have the day or the month first; read as dates=dmy or dates=mdy"
            )
            chosen.append(Kind(doubt=doubt))
        else:
            example = min(filter(_EITHER_WAY.fullmatch, column), default=min(column))
            guess = next((choice for choice in choices if choice.spelling in (usual, "") and usual), None)
            if guess:
                chosen.append(
                    guess._replace(doubt=f"{example} is read with a decimal point; if not so, read as decimal=,")
                )
            else:
                chosen.append(
                    Kind(doubt=f"kept as text, as {example} can be read two ways; read as decimal=. or decimal=,")
                )
    return chosen


def is_typed(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a column's name."""
    return bool(_NUMBER_LIKE.fullmatch(cell) or re.match(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}", cell))


def _convention(kind: Kind, values: Collection[str]) -> str | None:
    """The decimal mark, or the order of day and month, that this reading of the values relies on."""
    if kind.type in _ISO:
        return (
            {"%d": "dmy", "%m": "mdy"}.get(kind.spelling[:2])
            if kind.spelling[2:5].lower()[1:] in ("%m", "%d")
            else None
        )
    if kind.type in ("BOOLEAN", "VARCHAR") or not any("." in value or "," in value for value in values):
        return None
    return kind.spelling or "."


def _readings(values: Collection[str], decimal: str | None, dates: str | None) -> list[Kind]:
    if not values:
        return []
    if all(value.lower() in ("true", "false") for value in values):
        return [Kind("BOOLEAN", "(?i:true|false)")]
    for name, pattern in _PLAIN_INTEGERS.items():
        if _all_match(pattern, values):
            return [Kind(name, pattern)]
    return _numbers(values, decimal) or _dates(values, dates)


def _numbers(values: Collection[str], decimal: str | None) -> list[Kind]:
    if not _NUMBER_LIKE.search(next(iter(values))) or all(map(_NOT_AMOUNTS.fullmatch, values)):
        return []
    unit = found[0] if (found := _UNIT.search("\n".join(values))) else ""
    readings = []
    for mark in decimal or ".,":
        if mark == "." and _all_match(_PLAIN_REAL, values):
            readings.append(Kind("DOUBLE", _PLAIN_REAL))
            continue
        group = "," if mark == "." else "."
        grouped = f"[1-9][0-9]{{0,2}}(?:[{group}{_GAPS}][0-9]{{3}}){{1,4}}|[1-9][0-9]?(?:,[0-9]{{2}}){{1,5}},[0-9]{{3}}"
        whole = f"(?:{_WHOLE % 14}|{grouped})"
        for name, digits in (("BIGINT", whole), ("DOUBLE", f"{whole}(?:[{mark}][0-9]+)?{_EXPONENT}")):
            if _all_match(pattern := _signed(digits, unit), values):
                remarks = ["decimal commas"] * (mark == "," and name == "DOUBLE") + [f"{unit} left off"] * bool(unit)
                readings.append(Kind(name, pattern, mark, ", ".join(remarks)))
                break
    return readings if not decimal and any("." in value or "," in value for value in values) else readings[:1]


def _signed(digits: str, unit: str) -> str:
    """With the ways in which ledgers write a negative amount, and the column's unit on either side."""
    unit = f"[{unit}]" if len(unit) == 1 else unit
    amount = f"(?:{unit}[ \u00a0]?-?)?{digits}(?:[ \u00a0\u202f]?{unit})?" if unit else digits
    return rf"(?:[-+−]?{amount}|{amount}-|\({amount}\))"


def _dates(values: Collection[str], order: str | None) -> list[Kind]:
    for name, pattern in _ISO.items():
        if _all_match(pattern, values):
            return [Kind(name, pattern)] if _all_parse(values, None) else []
    if not (shape := _DATE_LIKE.fullmatch(next(iter(values)))) or not _all_match(".*[0-9]{4}.*", values):
        return []
    time = f" %{'I' if shape[4] else 'H'}:%M{':%S' * bool(shape[3])}{' %p' * bool(shape[4])}" if shape[2] else ""
    spellings = [f"{date}{time}" for date in (*_DATES, *(["%m.%d.%Y"] * (order == "mdy")))]
    if order:
        spellings = [one for one in spellings if not re.match({"dmy": "%m.%d", "mdy": "%d.%m"}[order], one)]
    fitting = [spelling for spelling in spellings if _all_parse(values, spelling)]
    return [
        Kind(
            "TIMESTAMP" if time else "DATE",
            ".*[0-9]{4}.*",
            one,
            {"%d": "dates day first", "%m": "dates month first"}.get(one[:2], ""),
        )
        for one in (fitting[:1] if any("b" in one.lower() for one in fitting) else fitting)
    ]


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


def _all_parse(values: Collection[str], spelling: str | None) -> bool:
    try:
        for value in values:
            datetime.strptime(value, spelling) if spelling else datetime.fromisoformat(value)
    except ValueError:
        return False
    return True
