"""Which rows at the top of a table are titles, which name its columns, and which are data already."""

from __future__ import annotations

import re
from collections import Counter

from workspace.views.formats.cells import CURRENCY_SIGNS, MISSING, is_word, kind_of
from workspace.views.formats.records import Row, typed_columns

_ADDRESS = re.compile(r"\w@\w|://|^/\w")
_IN_BRACKETS = re.compile(r"[(\[].*[)\]]")
_UNIT_SIGN = re.compile(rf"[%°µ²³{CURRENCY_SIGNS}]|^[a-zA-Z]{{1,3}}/[a-z]{{1,3}}$")
_YEAR = re.compile(r"(19|20)[0-9]{2}(-[0-9-]+)?")


def table_start(top: list[Row]) -> int:
    """The index of the table's first row, past any titles and notes above it."""
    for index in reversed(range(1, min(20, len(top) - 1))):
        if _is_header_after_gap(top, index):
            return index + table_start(top[index:])
    index = _first_wide_row(top)
    # A note beside one row makes it wider than the header, which is then further up.
    while index > 0 and not top[index].is_words:
        above = top[index - 1]
        if above.used_width <= 1 or top[index].is_apart_from(above):
            break
        index -= 1
    return index + _rows_of_wide_notes(top[index:])


def _rows_of_wide_notes(sample: list[Row]) -> int:
    """How many of these rows are scattered notes, above a fuller row that names every column of numbers."""
    fullest_above = len(sample[0].filled)
    for index in range(1, min(20, len(sample) - 1)):
        row = sample[index]
        if len(set(row.filled)) > fullest_above and row.is_words:
            typed = typed_columns(sample[index + 1 :])
            is_named_above = all(is_word(sample[0].cell(column)) for column in typed)
            has_holes = len(typed) > 1 and "" in sample[0].cells[1 : sample[0].used_width]
            is_much_fuller = len(row.filled) > fullest_above + 1
            names_all = typed and all(is_word(row.cell(column)) for column in typed)
            if names_all and (is_much_fuller or has_holes or not is_named_above):
                return index
        fullest_above = max(fullest_above, len(row.filled))
    return 0


def _is_header_after_gap(top: list[Row], index: int) -> bool:
    """Whether a row stands apart from those above it, and reads like the header of a wider or much longer table."""
    row = top[index]
    above = top[:index]
    if not row.is_apart_from(above[-1]) or any(row.cells == earlier.cells for earlier in above):
        return False
    widest_above = max(earlier.used_width for earlier in above)
    if row.used_width < max(2, widest_above):
        return False
    return (row.used_width > widest_above or len(top) > 3 * index) and _starts_with_header(top[index:])


def _first_wide_row(top: list[Row]) -> int:
    width = _table_width(top)
    for index, row in enumerate(top[:-1]):
        if not _is_above_the_table(row, top[index + 1 :], width):
            return index
    return len(top) - 1 if top[-1].used_width > top[0].used_width else 0


def _table_width(top: list[Row]) -> int:
    """The width that the fullest fifth of the rows reach, among those with the most common number of cells."""
    cell_counts = Counter(len(row.cells) for row in top if len(row.cells) > 1)
    usual_count = max(cell_counts, key=lambda count: cell_counts[count], default=1)
    widths = sorted((row.used_width for row in top if len(row.cells) == usual_count), reverse=True)
    return widths[len(widths) // 5]


def _is_above_the_table(row: Row, below: list[Row], width: int) -> bool:
    """Whether a row is a title, a label, or a heading over groups of columns."""
    first_cell = row.filled[0]
    is_label = first_cell.endswith(":") or (first_cell.startswith("#") and row.used_width != width)
    if row.used_width * 2 <= width or (is_label and width > 1):
        return True
    following = below[0]
    gap_follows = following.is_apart_from(row)
    header_follows = following.used_width >= max(width, row.used_width) and following.is_words and len(below) > 1
    if row.used_width < width:
        header_is_near = any(other.used_width >= width and other.is_words for other in below[:8])
        if header_is_near and (gap_follows or header_follows or following.used_width < width):
            return True
    groups_columns = len(set(row.filled)) < len(following.filled) - 1
    return header_follows and _starts_with_header(below) and (gap_follows or groups_columns)


def _starts_with_header(sample: list[Row]) -> bool:
    """Whether the first of these rows has words over columns of numbers."""
    first, *below = sample
    return first.is_words and any(first.cell(index).lower() not in MISSING for index in typed_columns(below))


def is_data(first: Row, below: list[Row]) -> bool:
    """Whether the first row is no header, since its addresses, numbers or dates are like those beneath them."""
    for index in range(len(first.cells)):
        if below and all(_ADDRESS.search(row.cell(index)) for row in [first, *below[:10]]):
            return True
    kinds = typed_columns(below or [first], share=0.6)
    cells = {index: first.cell(index) for index in kinds if first.cell(index).lower() not in MISSING}
    if not cells and any(re.search(r"\W", first.cell(index)) for index in kinds):  # `n/a` or `-` names no column
        return True
    alike = {index: cell for index, cell in cells.items() if kind_of(cell) == kinds[index]}
    if not alike or _are_numeric_names(list(alike.values())):
        return False
    # A column may well be called 2024 or 10, but hardly by a date like its own, or by an amount.
    is_surely_value = any(kinds[index] == "date" or re.search("[-.,][0-9]", cell) for index, cell in alike.items())
    if is_surely_value:
        return len(alike) * 2 >= len(cells)
    return len(alike) * 2 > len(cells)


def _are_numeric_names(cells: list[str]) -> bool:
    """Whether numbers name columns, as a run of years or of 0, 1, 2 does."""
    if len(cells) < 2:
        return False
    if cells == [str(number) for number in range(len(cells))]:
        return True
    in_order = len(set(cells)) == len(cells) and cells in (sorted(cells), sorted(cells, reverse=True))
    return in_order and all(_YEAR.fullmatch(cell) and kind_of(cell) != "date" for cell in cells)


def is_units(row: Row, below: list[Row]) -> bool:
    """Whether the row under the header gives units, such as `kg` or `(m/s)`, and cannot be a row of data."""
    if not _starts_with_header([row, *below]):
        return False
    typed = typed_columns(below)
    words = {index: cell for index, cell in enumerate(row.cells) if is_word(cell)}
    if any(other.cell(index) == cell for other in below for index, cell in words.items()):
        return False
    if all(map(_IN_BRACKETS.fullmatch, words.values())):
        return True
    if not words.keys() <= typed.keys() or any(len(cell) > 12 for cell in words.values()):
        return False
    lacks_its_key = not row.cell(0) and all(other.cell(0) for other in below[:30])
    return lacks_its_key or any(map(_UNIT_SIGN.search, words.values()))


def continues(upper: Row, lower: Row, below: list[Row]) -> bool:
    """Whether `lower` is a header's second row: it names columns of numbers that `upper` only groups."""
    if lower.is_apart_from(upper) or lower.cells == upper.cells:
        return False
    kinds = typed_columns(below)
    names = [lower.cell(index) for index in kinds if lower.cell(index)]
    if len(names) < 2 or not (all(map(is_word, names)) or all(map(_YEAR.fullmatch, names))):
        return False
    grouped = [index for index in kinds if index > 0 and upper.cell(index) in ("", upper.cell(index - 1))]
    return any(lower.cell(index) and any(upper.cells[:index]) for index in grouped)


def joined(upper: list[str], lower: list[str], *, always: bool) -> list[str]:
    """The names from a header of two rows. A group's name stands over its first column, and holds until the next.

    It is put before a name that is missing or repeated or, with `always`, before every name.
    """
    width = max(len(upper), len(lower)) if always else len(lower)
    upper = (upper + [""] * width)[:width]
    lower = (lower + [""] * width)[:width]
    repeats = Counter(lower)
    names = []
    group = ""
    for over, name in zip(upper, lower, strict=True):
        if over:
            group = "" if name in (over, "") else over
        if not name:
            names.append(over)
        elif group and (always or repeats[name] > 1):
            names.append(f"{group} {name}")
        else:
            names.append(name)
    return names
