"""Where a header may mislead: it may be data, it may span two columns, or it may call numbers dates or versions."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from workspace.views.formats.cells import MISSING, ColumnType, is_typed
from workspace.views.formats.layout import Layout

_NAMES_A_DATE = re.compile(
    r"(?i:(?<![a-z])(date|day|time|timestamp|datum|fecha|data|дата)(?![a-z]))|Date|datum|日期|日付"
)
_NAMES_A_VERSION = re.compile(r"(?i:(?<![a-z])(version|release)(?![a-z]))|Version")
_SERIAL_DATE = re.compile(r"[2-5][0-9]{4}([.,][0-9]+)?")  # the days from 1954 to 2064, as spreadsheets count them


def doubt(found: Layout, rows: list[list[str]]) -> str:
    """A remark if the row that was taken for the header may be data."""
    if found.header_line and found.header in rows:
        what = "a header that recurs as a row; if it is"
    elif any(map(is_typed, found.header)):
        what = "numbers or dates among the columns' names; if they are"
    elif found.header_line and not found.header_is_certain and rows and _is_like_the_rows(found.header, rows[:100]):
        what = "a header that looks like the rows; if it is"
    else:
        return ""
    return f"{what} data, read as header=0"


def _is_like_the_rows(header: list[str], rows: list[list[str]]) -> bool:
    """In a table of words, only its spelling sets a header apart, as `town` over `York` and `Oslo`."""
    columns = [(name, set(cells) - {""}) for name, *cells in zip(header, *rows, strict=True) if name]
    if any(name in cells for name, cells in columns):
        return True
    return all(_spelling(name) in map(_spelling, cells) for name, cells in columns if cells)


def _spelling(cell: str) -> tuple[bool, ...]:
    return cell.islower(), cell.isupper(), bool(re.search("[0-9]", cell))


def with_warnings(
    types: Sequence[ColumnType], found: Layout, names: list[str], values: Sequence[Collection[str]]
) -> list[ColumnType]:
    """The columns' types, with what a query that uses a column should know of its name."""
    warned = []
    for index, (column_type, name) in enumerate(zip(types, found.header, strict=True)):
        warnings = [column_type.warning]
        following = index + 1
        if name and following < len(names) and not found.header[following] and any(values[following]):
            warnings.append(f'this heading may also span the next column, "{names[following]}", which has none')
        if column_type.sql_type in ("BIGINT", "DOUBLE") and _are_serial_dates(name, values[index]):
            warnings.append("numbers that may be a spreadsheet's dates; DATE '1899-12-30' + floor(…)::INT gives those")
        if column_type.sql_type == "DOUBLE" and _NAMES_A_VERSION.search(name):
            warnings.append("read as numbers, so that 3.10 is 3.1; for versions, read as types=text")
        warned.append(column_type._replace(warning=", ".join(filter(None, warnings))))
    return warned


def _are_serial_dates(name: str, values: Collection[str]) -> bool:
    """Nothing but the name tells them from amounts."""
    if not _NAMES_A_DATE.search(name):
        return False
    return all(_SERIAL_DATE.fullmatch(value) or value.lower() in MISSING for value in values)
