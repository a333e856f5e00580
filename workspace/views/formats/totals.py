"""Rows that sum other rows. They are known by their shape and their arithmetic, whatever they are called."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import pairwise

from workspace.views.excerpt import clipped, counted
from workspace.views.formats.cells import is_word, kind_of
from workspace.views.formats.records import Row, typed_columns

# A label is one more sign, and never enough by itself: a firm may be called Total.
_LABEL = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt\w*|insgesamt|合计|合計|итого)\b", re.I)
_UNCALCULATED_SUM = re.compile(r"=(SUM\(|SUBTOTAL\(\d+, ?)\$?([A-Z]+)\$?\d+:\$?\2\$?\d+\)", re.IGNORECASE)
_SCANNED_ROWS = 2000
_SUMMED_COLUMNS = 8
_CLOSING_ROWS = 8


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
    is_labelled = bool(_LABEL.match(label))
    if not columns or not above or (habits.is_dated(row) and not habits.has_blanks(row) and not is_labelled):
        return Verdict.DATA
    has_word_for_value = habits.has_word_for_value(row)
    signs = has_word_for_value + habits.has_blanks(row) + is_apart
    if signs == 3 or (not is_all and _LABEL.fullmatch(label.rstrip(" :"))):
        return Verdict.TOTAL

    addends = [other for other in above if not _LABEL.match(other.cell(0))]
    sums = [_Sum(row, addends, column) for column in columns]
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


class _Sum:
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
        *amounts, value = _amounts([*(other.cell(column) for other in others), cell])
        total = math.fsum(amounts)
        self.addends = sum(1 for amount in amounts if amount)
        is_half = self.addends >= 6 and _are_equal(total, 2 * value)
        self.adds_up = bool(total) and (math.isclose(total, value, rel_tol=0.001) or is_half)
        self.exact_digits = _significant_digits(cell) if _are_equal(total, value) else 0
        self.is_largest = self.addends >= 3 and abs(value) > 1.5 * max(map(abs, amounts))
        self.is_near = self.is_largest and math.isclose(total, value, rel_tol=0.1)
        self.is_beyond = self.is_largest and value >= total > 0


def doubt_about(row: Row) -> str:
    return f"a row {_label_of(row)} kept, which a sum counts twice if it is a total"


def among(rows: Sequence[Row], *, is_all: bool) -> str:
    """A remark on the totals that stand anywhere among the data. Empty if none shows."""
    habits = Habits(rows)
    found = _by_arithmetic(rows, habits, is_all) or [row for row in rows if _LABEL.match(row.cell(0))]
    if not found and is_all:
        found = [row for row in _closing_block(rows) if habits.amounts_in(row)]
    if len(found) > 1:
        such_as = f"such as {_label_of(found[0])}"
        return f"{counted(len(found), 'row')} {such_as} kept, which a sum counts twice if they are totals"
    return doubt_about(found[0]) if found else ""


def _by_arithmetic(rows: Sequence[Row], habits: Habits, is_all: bool) -> list[Row]:
    columns = [index for index, kind in habits.kinds.items() if kind == "number"][-3:]
    scanned = rows[:_SCANNED_ROWS]
    if len(scanned) < 4 or not columns:
        return []
    odd = _out_of_shape(scanned, habits)
    for column in reversed(columns):
        amounts = _amounts([row.cell(column) for row in scanned])
        found = _odd_rows_that_sum(amounts, odd) or _rows_that_close_groups(amounts, len(scanned) == len(rows))
        if found:
            return [rows[index] for index in found]
        total = _total_of_all(rows, column, amounts, habits) if is_all else None
        if total:
            return [total]
    return []


def _total_of_all(rows: Sequence[Row], column: int, first_amounts: list[float], habits: Habits) -> Row | None:
    """A row that sums all the others, wherever it is sorted, or all above it, as one does before a tax or a mean."""
    largest = first_amounts.index(max(first_amounts))
    if largest == 0 and is_word(rows[0].filled[0]):
        leading = _Sum(rows[0], rows[1:], column)
        if leading.adds_up and leading.addends >= 3:
            return rows[0]
    if all(_significant_digits(row.cell(column)) < 2 for row in rows[:3]):  # such amounts add up by chance
        return None
    amounts = first_amounts
    if len(rows) > len(amounts):  # the rest is converted only if one of the last rows stands out
        closing = rows[-_CLOSING_ROWS:]
        is_large = max(map(abs, _amounts([row.cell(column) for row in closing]))) > 1.5 * max(map(abs, amounts))
        if not is_large and not any(habits.has_blanks(row) or habits.has_word_for_value(row) for row in closing):
            return None
        amounts = _amounts([row.cell(column) for row in rows])
    largest = amounts.index(max(amounts))
    if _is_sum_of(amounts[largest], amounts[:largest] + amounts[largest + 1 :], at_least=3):
        return rows[largest]
    for index in range(max(0, len(rows) - _CLOSING_ROWS), len(rows)):
        if _is_sum_of(amounts[index], amounts[:index], at_least=3):
            return rows[index]
    return None


def _closing_block(rows: Sequence[Row]) -> Sequence[Row]:
    """The last few rows, if the table's only gap stands before them, as it does before a statement's balances."""
    gaps = [index for index, (upper, row) in enumerate(pairwise(rows), 1) if row.is_apart_from(upper)]
    if len(gaps) == 1 and len(rows) - gaps[0] <= min(3, gaps[0] - 1):
        return rows[gaps[0] :]
    return []


def _out_of_shape(rows: Sequence[Row], habits: Habits) -> list[int]:
    """The indexes of rows that lack a value where most have one, or have a word in place of their date."""
    odd: set[int] = set()
    for column in range(min(len(rows[0].cells), 6)):
        cells = [row.cell(column) for row in rows]
        words = {""}
        if habits.kinds.get(column) == "date":
            words = {cell for cell in set(cells) if not kind_of(cell)}
        lacking = [index for index, cell in enumerate(cells) if cell in words]
        if len(lacking) * 5 <= len(rows) * 2:
            odd.update(lacking)
    return sorted(odd)


def _odd_rows_that_sum(amounts: list[float], odd: list[int]) -> list[int]:
    """Those of the odd rows that sum the group before or after them, if at least half of them do."""
    groups = [amounts[start + 1 : end] for start, end in pairwise([-1, *odd, len(amounts)])]
    found = []
    for index, neighbours in zip(odd, pairwise(groups), strict=True):
        if any(_is_sum_of(amounts[index], group) for group in neighbours):
            found.append(index)
    return found if len(found) * 2 >= len(odd) else []


def _rows_that_close_groups(amounts: list[float], is_all: bool) -> list[int]:
    """Rows of ordinary shape are subtotals only if the whole table falls into groups that they close."""
    found = list(_closing_rows(amounts))
    if len(found) < 2:
        return []
    rows_left = len(amounts) - 1 - found[-1]
    return found if rows_left <= (1 if is_all else len(amounts) // 10) else []


def _closing_rows(amounts: list[float]) -> Iterator[int]:
    total = 0.0
    addends = 0
    for index, amount in enumerate(amounts):
        if addends >= 2 and amount and _are_equal(total, amount):
            yield index
            total = 0.0
            addends = 0
        elif amount:
            total += amount
            addends += 1


def _is_sum_of(value: float, amounts: list[float], at_least: int = 2) -> bool:
    return bool(value) and _are_equal(math.fsum(amounts), value) and len(amounts) - amounts.count(0) >= at_least


def _significant_digits(cell: str) -> int:
    return len(re.sub(r"\D", "", cell).strip("0"))


def _are_equal(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=1e-7)


def _label_of(row: Row) -> str:
    return repr(clipped(next(filter(is_word, row.filled), row.filled[0]), 30))


def _amounts(cells: list[str]) -> list[float]:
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
