"""Whether a table's last row is its total. That shows in its shape and its arithmetic, whatever it is called."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from enum import Enum

from workspace.views.formats.cells import is_word, kind_of
from workspace.views.formats.records import Row, typed_columns

# A label is one more sign, and never enough by itself: a firm may be called Total.
LABEL = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt\w*|insgesamt|合计|合計|итого)\b", re.I)
_UNCALCULATED_SUM = re.compile(r"=(SUM\(|SUBTOTAL\(\d+, ?)\$?([A-Z]+)\$?\d+:\$?\2\$?\d+\)", re.IGNORECASE)
_SUMMED_COLUMNS = 8


class Verdict(Enum):
    DATA = "data"
    DOUBTFUL = "doubtful"
    TOTAL = "total"


class Habits:
    """What a table's ordinary rows have in common, judged by the first of them.

    Attributes:
        kinds: The columns that hold numbers or dates, each with which of the two.
        filled: The columns in which they all have a value.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        ordinary = rows[: max(1, min(100, len(rows) * 2 // 3))]
        self.kinds = typed_columns(ordinary, share=0.6)
        width = max((len(row.cells) for row in ordinary), default=0)
        self.filled = [index for index in range(width) if all(row.cell(index) for row in ordinary)]

    def amounts_in(self, row: Row) -> list[int]:
        """The columns of numbers in which a row has one."""
        return [index for index, kind in self.kinds.items() if kind == kind_of(row.cell(index)) == "number"]

    def has_word_for_value(self, row: Row) -> bool:
        """Whether a row's first cell is a word, and stands where the others have a number or a date."""
        first = next(index for index, cell in enumerate(row.cells) if cell.strip())
        return first in self.kinds and is_word(row.cells[first])

    def has_blanks(self, row: Row) -> bool:
        return not all(row.cell(index) for index in self.filled)

    def is_dated(self, row: Row) -> bool:
        return any(kind == kind_of(row.cell(index)) == "date" for index, kind in self.kinds.items())


def judge(row: Row, above: Sequence[Row], habits: Habits, *, is_apart: bool, is_all: bool) -> Verdict:
    """Whether a row at the end of a table is its total.

    Args:
        above: The rows before it, or only the first of them if `is_all` is false.
        is_apart: Whether a blank line or a rule comes before it.
    """
    if any(map(_UNCALCULATED_SUM.fullmatch, row.cells)):
        return Verdict.TOTAL
    columns = habits.amounts_in(row)[-_SUMMED_COLUMNS:]
    label = row.filled[0]
    is_labelled = bool(LABEL.match(label))
    if not columns or not above or (habits.is_dated(row) and not habits.has_blanks(row) and not is_labelled):
        return Verdict.DATA
    has_word_for_value = habits.has_word_for_value(row)
    signs = has_word_for_value + habits.has_blanks(row) + is_apart
    if signs == 3 or (not is_all and LABEL.fullmatch(label.rstrip(" :"))):
        return Verdict.TOTAL

    addends = [other for other in above if not LABEL.match(other.cell(0))]
    sums = [Sum(row, addends, column) for column in columns]
    adding_up = [one for one in sums if is_all and one.adds_up]
    if adding_up and (is_labelled or has_word_for_value):
        return Verdict.TOTAL
    if adding_up and not habits.is_dated(row):
        most_addends = max(one.addends for one in adding_up)
        is_no_chance = sum(one.exact_digits for one in adding_up) >= 4 and len(adding_up) * 2 > len(sums)
        if most_addends >= 3 and (signs or (is_no_chance and is_word(label))):
            return Verdict.TOTAL
        has_longest_label = all(len(label) > len(other.cell(0)) for other in addends)
        if most_addends >= 3 or signs or (most_addends == 2 and (is_no_chance or has_longest_label)):
            return Verdict.DOUBTFUL
    if (
        is_labelled
        or (has_word_for_value and len(above) > 1)
        or any(one.adds_up and one.addends >= 3 for one in adding_up)
    ):
        return Verdict.DOUBTFUL
    if signs and any(one.is_near if habits.is_dated(row) else one.is_largest for one in sums):
        return Verdict.DOUBTFUL
    if is_word(label) and any(one.is_near if is_all else one.is_beyond for one in sums):
        return Verdict.DOUBTFUL
    return Verdict.DATA


class Sum:
    """How one cell compares with the sum of its column in other rows.

    Attributes:
        addends: How many of those rows have an amount other than zero.
        adds_up: Whether it is their sum, give or take rounding, or half of that, as under subtotals.
        exact_digits: Its significant digits, if it is their sum exactly. The more there are, the less it is chance.
        is_largest: Whether it is far larger than any of them.
        is_near: Whether it is that, and within a tenth of their sum.
        is_beyond: Whether it is that, and no less than their sum.
    """

    def __init__(self, row: Row, others: Sequence[Row], column: int) -> None:
        cell = row.cell(column)
        *amounts, value = as_amounts([*(other.cell(column) for other in others), cell])
        total = math.fsum(amounts)
        self.addends = sum(1 for amount in amounts if amount)
        is_half = self.addends >= 6 and are_equal(total, 2 * value)
        self.adds_up = bool(total) and (math.isclose(total, value, rel_tol=0.001) or is_half)
        self.exact_digits = significant_digits(cell) if are_equal(total, value) else 0
        self.is_largest = self.addends >= 3 and abs(value) > 1.5 * max(map(abs, amounts))
        self.is_near = self.is_largest and math.isclose(total, value, rel_tol=0.1)
        self.is_beyond = self.is_largest and value >= total > 0


def is_sum_of(value: float, amounts: list[float], at_least: int = 2) -> bool:
    return bool(value) and are_equal(math.fsum(amounts), value) and len(amounts) - amounts.count(0) >= at_least


def significant_digits(cell: str) -> int:
    return len(re.sub(r"\D", "", cell).strip("0"))


def are_equal(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-7)


def as_amounts(cells: list[str]) -> list[float]:
    """The cells of a column as numbers, near enough to add them. What is no number is zero."""
    text = "\n".join(cells[:200] + cells[-1:])
    has_decimal_commas = re.search(r",(?![0-9]{3}\b|[0-9]{2},)[0-9]|\.[0-9]{3}[.,]", text)
    decimal_mark = "," if has_decimal_commas else "."
    by_cell = {cell: _amount(cell, decimal_mark) for cell in set(cells)}
    return [by_cell[cell] for cell in cells]


def _amount(cell: str, decimal_mark: str) -> float:
    if len(cell) > 40:
        return 0.0
    if decimal_mark == "." and cell.replace(".", "", 1).isdecimal():
        return float(cell)
    try:
        size = float(re.sub(f"[^0-9{decimal_mark}]", "", cell).replace(",", "."))
    except ValueError:
        return 0.0
    return -size if re.search(r"[-−–(]", cell) else size
