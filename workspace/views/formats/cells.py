"""What one cell of a table holds, judged by itself."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from workspace.views.colours import without_colour

ERRORS = frozenset({"#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!", "#spill!", "#calc!"})
"""What a spreadsheet puts in a cell whose formula fails, in lower case."""

MISSING = ERRORS | {
    *("", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "\\n"),
    *("-", "--", "---", "–", "—", "?", ".", "..", "...", "…", ":"),
}
"""What stands for no value in a column of numbers or dates, in lower case. In a column of text it is text."""

CURRENCY_SIGNS = "$¢£¥฿₠-₿＄￠￡￥￦"
"""For a character class. The range is Unicode's block of currency symbols."""

WRAPPER = '^(?:="([^"]*)"|\'(-[0-9][0-9.,]*|0[0-9]+|[0-9]{4,})\'?)$'
"""The two ways to make a spreadsheet take digits for text: `="007"` and `'007`. This runs in SQL too."""

_WRAPPER = re.compile(WRAPPER)
_CURRENCY = f"(?:[A-Z]{{0,3}}[{CURRENCY_SIGNS}]|[A-Z]{{3}}(?= ?-?[0-9][0-9,.]*[.,][0-9]{{2}}))"
_NUMBER = re.compile(
    rf"[-+−–(]? ?(?:{_CURRENCY}\s?-?)?[.,]?\d(?:[\d.,'’]|\s(?=\d{{3}}))*+(?:[eE][-+]?\d+)?"
    rf"(?:\s?[%{CURRENCY_SIGNS}]|\s[A-Z]{{3}})?[-)]?"
)
_DATE = re.compile(
    r"\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}(?!\d)"
    r"|(?:[^\W\d]{3,9},? )?\d{1,2}[-. ]{1,2}[^\W\d]{3,9}\.?[-, ]{1,2}(?:\d{4}|\d{2})\b"
    r"|[0-3]\d[A-Z]{3}(?:19|20)\d\d\b"
    r"|(?:[^\W\d]{3,9},? )?[^\W\d]{3,9}\.? \d{1,2},? \d{4}\b"
)


class ColumnType(NamedTuple):
    """How the cells of one column become SQL values."""

    sql_type: str = "VARCHAR"
    pattern: str = ""
    """What a value must match."""
    notation: str = ""
    """A date's strptime formats with `|` between them, or a number's decimal mark. Empty if SQL needs neither."""
    remark: str = ""
    """What the reader should know of the conversion, such as `decimal commas`."""
    warning: str = ""
    """Why the column was kept as text or may be misread."""
    unit: str = ""
    """What stands beside each number, and is left off."""


def value_of(cell: str) -> str:
    """A cell without padding, colour codes or a spreadsheet's wrapper."""
    cell = without_colour(cell).strip()
    wrapped = _WRAPPER.match(cell)
    return (wrapped[1] or wrapped[2] or "").strip() if wrapped else cell


def kind_of(cell: str) -> str:
    """`date` or `number` if a cell looks like one, however it is spelt. Otherwise empty."""
    if _DATE.match(cell):
        return "date"
    return "number" if _NUMBER.fullmatch(cell) else ""


def is_typed(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a column's name."""
    return bool(kind_of(cell))


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number, a date nor a mark for a missing one."""
    return cell.lower() not in MISSING and not kind_of(cell)


def all_match(pattern: str, values: Collection[str]) -> bool:
    return all(map(re.compile(pattern).fullmatch, values))
