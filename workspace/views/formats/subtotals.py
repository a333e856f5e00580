"""Totals, subtotals and means that stand among the data. They are kept, and named so that a query can filter them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from workspace.views.excerpt import clipped, listed
from workspace.views.formats.cells import is_typed, is_word, kind_of
from workspace.views.formats.footer import Footer
from workspace.views.formats.records import Row
from workspace.views.formats.totals import LABEL, Habits, Sum, are_equal, as_amounts, is_sum_of, significant_digits

_MEAN = re.compile(r"average|avg\.?|mean|median|durchschnitt|mittelwert|moyenne|promedio|平均值?", re.IGNORECASE)
_SCANNED_ROWS = 2000
_CLOSING_ROWS = 8
_LABEL_ROWS = 500
_LABEL_COLUMNS = 8
_CHECKED_COLUMNS = 8
_NAMED_CHARS = 200
_ODDS_AGAINST_A_MEAN = 100


def remarks(rows: Sequence[Row], last: Footer, names: list[str], *, is_all: bool) -> list[str]:
    """Names every row that may be a total or a mean, and says so if the table's own total shows that there are more.

    Args:
        rows: The data, or only its first rows if `is_all` is false.
        last: The rows after them.
        names: The names of the columns.
    """
    habits = Habits(rows)
    closing = [row for row in (last.doubtful, *last.rows) if row and is_all and habits.amounts_in(row)][:1]
    overcounted = [column for total in closing for column in _overcounted_columns(rows, total, habits)]
    columns = overcounted[-3:] or _summed_columns(habits)
    indexes = {*_by_label(rows, habits), *_by_arithmetic(rows, columns, habits, is_all)}
    if is_all:
        indexes.update(_from_a_mean_on(rows, habits))
    found = [rows[index] for index in sorted(indexes)]
    if not found and is_all:
        found = [row for row in _closing_block(rows) if habits.amounts_in(row)]
    if last.doubtful:
        found.append(last.doubtful)
    found_ids = set(map(id, found))
    others = [row for row in rows if id(row) not in found_ids]
    said = [_naming(found, others, names, is_all)] if found else []
    if overcounted and _overcounted_columns(others, closing[0], habits):
        label = clipped(label_of(closing[0], rows), 30)
        said.append(f"rows that add up to a multiple of {label!r}, so some may be subtotals that a sum counts again")
    return said


def _overcounted_columns(rows: Sequence[Row], total: Row, habits: Habits) -> list[int]:
    """Each level of subtotals adds the total once more, give or take their rounding."""
    overcounted = []
    for column in habits.amounts_in(total)[-_CHECKED_COLUMNS:]:
        *amounts, value = as_amounts([row.cell(column) for row in (*rows, total)])
        column_sum = math.fsum(amounts)
        is_multiple = any(math.isclose(column_sum, times * value, rel_tol=0.005) for times in (2, 3, 4))
        # The mean of two, three or four rows is such a fraction too, and is smaller than the largest of them.
        if value and is_multiple and (len(rows) > 4 or abs(value) >= max(map(abs, amounts))):
            overcounted.append(column)
    return overcounted


def _naming(found: list[Row], others: list[Row], names: list[str], is_all: bool) -> str:
    which = _told_apart(found, others, names, is_all)
    if len(found) == 1:
        return f"a row {which} kept, which a sum should leave out if it is a total or a mean"
    count = f"{len(found):,}" if is_all else f"at least {len(found):,}"
    return f"{count} rows {which} kept, which a sum should leave out if they are totals or means"


def _told_apart(found: list[Row], others: list[Row], names: list[str], is_all: bool) -> str:
    """Words that fit the found rows and no others: their cells in one column if there is such, or else their lines."""
    by_column = {}
    for column, name in enumerate(names[:50]):
        cells = list(dict.fromkeys(row.cell(column) for row in found))
        if name and not any(map(is_typed, cells)) and set(cells).isdisjoint(row.cell(column) for row in others):
            by_column[column] = cells
    for column, cells in sorted(by_column.items(), key=lambda item: "" in item[1]):
        values = " or ".join(repr(clipped(cell, 80)) if cell else "null" for cell in cells)
        if len(values) <= _NAMED_CHARS:
            return f'where "{names[column]}" is {values}'
    for column, cells in by_column.items():
        for word in cells[0].split():
            if all(word in cell for cell in cells) and not any(word in row.cell(column) for row in others):
                return f'where "{names[column]}" contains {clipped(word, 80)!r}'
    labels = listed(dict.fromkeys(repr(clipped(label_of(row, others), 30)) for row in found), _NAMED_CHARS // 2)
    if not is_all:  # the lines of a long file's last rows are not known
        return f"({labels})"
    lines = listed((str(row.line) for row in found), _NAMED_CHARS // 2)
    return f"on {'line' if len(found) == 1 else 'lines'} {lines} ({labels})"


def label_of(row: Row, others: Sequence[Row]) -> str:
    """A row's first word that the first of the others do not have in its column, or else its first word or cell."""
    words = [(column, cell) for column, cell in enumerate(row.cells) if cell.strip() and is_word(cell)]
    own = (cell for column, cell in words if all(other.cell(column) != cell for other in others[:30]))
    return next(own, words[0][1] if words else row.filled[0]).strip()


def _by_label(rows: Sequence[Row], habits: Habits) -> Iterator[int]:
    """Past the first column, `Total Wine` is more likely a shop. There it counts only in a row that lacks a value."""
    sample = [*rows[:_LABEL_ROWS], *rows[_LABEL_ROWS:][-_CLOSING_ROWS:]]
    for column in range(min(_LABEL_COLUMNS, len(rows[0].cells) if rows else 0)):
        cells = {row.cell(column) for row in sample}
        if column and (column in habits.kinds or not any(map(_has_label, cells))):
            continue
        labels = set(filter(_has_label, cells))
        labels.update(filter(_has_label if labels else LABEL.match, {row.cell(column) for row in rows}))
        for index, row in enumerate(rows if labels else ()):
            cell = row.cell(column)
            if cell not in labels:
                continue
            is_plain = not column or LABEL.fullmatch(cell.rstrip(" :"))
            if (is_plain or habits.has_blanks(row)) and re.search("[0-9]", "".join(row.cells)):
                yield index


def _has_label(cell: str) -> bool:
    """As in `Total: Search`, `North Total` and `Average`."""
    cell = cell.rstrip(" :")
    return bool(LABEL.match(cell) or LABEL.fullmatch(cell.rpartition(" ")[2]) or _MEAN.fullmatch(cell))


def _by_arithmetic(rows: Sequence[Row], columns: list[int], habits: Habits, is_all: bool) -> Sequence[int]:
    """A long table is added up to its end only if its beginning gives cause."""
    scanned = rows[:_SCANNED_ROWS]
    if len(scanned) < 4 or not columns:
        return []
    is_long = len(scanned) < len(rows)
    odd = _out_of_shape(scanned, habits)
    for column in reversed(columns):
        amounts = as_amounts([row.cell(column) for row in scanned])
        found = _subtotals(amounts, odd, is_all and not is_long)
        if is_long and (found or _may_open_a_group(amounts)):
            every_amount = as_amounts([row.cell(column) for row in rows])
            found = _subtotals(every_amount, _out_of_shape(rows, habits), is_all) or found
        if not found and is_all:
            found = _total_of_all(rows, column, amounts, habits)
        if found:
            return found
    return []


def _summed_columns(habits: Habits) -> list[int]:
    return [index for index, kind in habits.kinds.items() if kind == "number"][-3:]


def _subtotals(amounts: list[float], odd: list[int], is_all: bool) -> Sequence[int]:
    """They stand under their groups or, as in a pivot table, over them."""
    found = {*_odd_rows_that_sum(amounts, odd), *_rows_that_close_groups(amounts, is_all)}
    if not found and is_all:
        found = {len(amounts) - 1 - index for index in _rows_that_close_groups(amounts[::-1], is_all)}
    return sorted(found)


def _may_open_a_group(amounts: list[float]) -> bool:
    """Whether the first amount is the sum of some that follow, or half of it, as with subtotals on two levels."""
    totals = list(accumulate(amounts[1:]))[1:]
    return bool(amounts[0]) and any(are_equal(total, times * amounts[0]) for total in totals for times in (1, 2))


def _total_of_all(rows: Sequence[Row], column: int, first_amounts: list[float], habits: Habits) -> Sequence[int]:
    """A row that sums all the others, wherever it is sorted. Or one that sums all above it, with those that follow."""
    largest = first_amounts.index(max(first_amounts))
    if largest == 0 and is_word(rows[0].filled[0]):
        leading = Sum(rows[0], rows[1:], column)
        if leading.adds_up and leading.addends >= 3:
            return [0]
    if all(significant_digits(row.cell(column)) < 2 for row in rows[:3]):  # such amounts add up by chance
        return []
    amounts = first_amounts
    if len(rows) > len(amounts):  # the rest is converted only if one of the last rows stands out
        closing = rows[-_CLOSING_ROWS:]
        is_large = max(map(abs, as_amounts([row.cell(column) for row in closing]))) > 1.5 * max(map(abs, amounts))
        if not is_large and not any(_stands_out(row, habits) for row in closing):
            return []
        amounts = as_amounts([row.cell(column) for row in rows])
    largest = amounts.index(max(amounts))
    if is_sum_of(amounts[largest], amounts[:largest] + amounts[largest + 1 :], at_least=3):
        return [largest]
    for index in range(max(0, len(rows) - _CLOSING_ROWS), len(rows)):
        if is_sum_of(amounts[index], amounts[:index], at_least=3):
            return range(index, len(rows))
    return []


def _stands_out(row: Row, habits: Habits) -> bool:
    return habits.has_blanks(row) or habits.has_word_for_value(row)


def _from_a_mean_on(rows: Sequence[Row], habits: Habits) -> Sequence[int]:
    """One of the last rows that has the mean of all above it, with those that follow."""
    for index in range(max(3, len(rows) - 3), len(rows)):
        row = rows[index]
        stands_out = _stands_out(row, habits) or row.is_apart_from(rows[index - 1])
        if habits.is_dated(row) or not (stands_out or (index <= _SCANNED_ROWS and is_word(row.filled[0]))):
            continue
        columns = set(habits.amounts_in(row)).intersection(_summed_columns(habits))
        odds = math.prod(_odds_against_mean(row, rows[:index], column) for column in columns)
        if odds >= (2 if stands_out else _ODDS_AGAINST_A_MEAN):
            return range(index, len(rows))
    return []


def _odds_against_mean(row: Row, above: Sequence[Row], column: int) -> float:
    """If a cell is the mean of those above, to its last digit, how many other values it could have had. Else zero."""
    cell = row.cell(column)
    cells = [other.cell(column) for other in above if kind_of(other.cell(column)) == "number"]
    if len(cells) < 3:
        return 0
    last_digit = re.sub("0(?=[^0]*$)", "1", re.sub("[0-9]", "0", cell))  # 0.01 for 12.34
    *amounts, step, value = as_amounts([*cells, last_digit, cell])
    step = max(abs(step), 1e-9)
    is_mean = abs(math.fsum(amounts) / len(amounts) - value) <= step * 0.501
    return max(1, (max(amounts) - min(amounts)) / step) if is_mean else 0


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
    """Those of the odd rows that sum the group before or after them, or all such rows, if at least half of them do."""
    groups = [amounts[start + 1 : end] for start, end in pairwise([-1, *odd, len(amounts)])]
    sizes: dict[int, int] = {}  # of the group that each one sums
    for index, neighbours in zip(odd, pairwise(groups), strict=True):
        for group in neighbours:
            if is_sum_of(amounts[index], group, at_least=1):
                sizes[index] = max(sizes.get(index, 0), len(group) - group.count(0))
    if max(sizes.values(), default=0) < 2:
        return []
    total = math.fsum(amounts[index] for index in sizes)
    found = [index for index in odd if index in sizes or (total and are_equal(amounts[index], total))]
    return found if len(found) * 2 >= len(odd) else []


def _rows_that_close_groups(amounts: list[float], is_all: bool) -> list[int]:
    """Rows of ordinary shape are subtotals only if the whole table falls into groups that they close."""
    sizes = dict(_closing_rows(amounts))
    real_sums = sum(size > 1 for size in sizes.values())  # equal neighbours prove little
    if len(sizes) < 2 or real_sums * 3 < len(sizes):
        return []
    rows_left = len(amounts) - 1 - max(sizes)
    if rows_left and real_sums < 2:
        return []
    return list(sizes) if rows_left <= (1 if is_all else len(amounts) // 10) else []


def _closing_rows(amounts: list[float]) -> Iterator[tuple[int, int]]:
    """Each row that sums the rows before it, or the subtotals before it, with how many those are."""
    open_groups: list[tuple[int, float, int]] = []  # the level, the sum and the size of each, the innermost last
    for index, (amount, following) in enumerate(pairwise([*amounts, 0.0])):
        if not amount:
            continue
        own_level = 0
        if open_groups:
            level, total, size = open_groups[-1]
            # An item may equal the row before it. The next row then sums both of them, or that item alone.
            is_item = size == 1 and are_equal(following, amount if level else 2 * amount)
            if are_equal(total, amount) and not is_item:
                yield index, size
                open_groups.pop()
                own_level = level + 1
        total, size = 0.0, 0
        if open_groups and open_groups[-1][0] == own_level:
            _, total, size = open_groups.pop()
        open_groups.append((own_level, total + amount, size + 1))
