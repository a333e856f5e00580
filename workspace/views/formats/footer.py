"""The totals and remarks that stand under a table."""

from __future__ import annotations

import math
import re

from workspace.views.formats.columns import MISSING, is_typed
from workspace.views.formats.layout import Row

_MAX_ROWS = 12
TOTAL = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt\w*|insgesamt|合计|合計|итого)\b", re.I)

_REMARK = re.compile(
    r"[#*©]|```|\(c\)|(sources?|notes?|quelle|stand)\s*:|(generated|exported|printed|copyright|end of|page [0-9])\b"
    r"|\(?[0-9,]+ (rows?|records?)\b",
    re.IGNORECASE,
)


def find(last_rows: list[Row], body: list[Row], width: int) -> list[Row]:
    """Those of a file's last rows that are no data. `body` is the same list if it is the whole file, else a sample."""
    sample = [row for row in body[: max(1, len(body) - _MAX_ROWS)][:20] if row.filled]
    first_column_is_typed = bool(sample) and all(is_typed(row.cells[0].strip()) for row in sample)
    start = len(last_rows)
    for index in reversed(range(max(0, start - _MAX_ROWS), start)):
        row = last_rows[index]
        if row.filled:
            if width < 2:
                break
            follows_blank = index > 0 and not last_rows[index - 1].filled
            above = body[:index] if last_rows is body else None
            if not _is_remark(row, width, follows_blank or first_column_is_typed) and not _is_total(row, above):
                break
        start = index
    return last_rows[start:]


def _is_remark(row: Row, width: int, stands_out: bool) -> bool:
    """`stands_out` is whether a lone word is out of place here: after a blank line, or under numbers or dates."""
    first = row.filled[0]
    if _REMARK.match(first) and len(row.filled) * 2 <= width:
        return True
    if row.used_width != 1 or is_typed(first):
        return False
    is_sentence = len(row.cells) == 1 and " " in first
    return stands_out or is_sentence


def _is_total(row: Row, above: list[Row] | None) -> bool:
    """A total adds up, since a firm may be called Total. Where the rows above are not at hand, its label decides."""
    label, *rest = row.filled
    if not all(is_typed(cell) or cell.lower() in MISSING for cell in rest):
        return False
    if above is None:
        return bool(TOTAL.fullmatch(label.rstrip(" :")))
    is_labelled = bool(TOTAL.match(label))
    # A total with no label has an empty first cell, under rows that all fill theirs.
    if not is_labelled and (row.cells[0].strip() or not is_typed(label)):
        return False
    data = [other for other in above if other.filled and not TOTAL.match(other.filled[0])]
    if not is_labelled and (len(data) < 3 or not all(other.cells[0].strip() for other in data)):
        return False
    return any(_adds_up(cell, data, column) for column, cell in enumerate(row.cells) if is_typed(cell.strip()))


def _adds_up(cell: str, rows: list[Row], column: int) -> bool:
    for decimal_mark in ".,":
        total = math.fsum(_amount(row.cell(column), decimal_mark) for row in rows)
        if total and math.isclose(total, _amount(cell, decimal_mark), rel_tol=0.001):
            return True
    return False


def _amount(cell: str, decimal_mark: str) -> float:
    digits = re.sub(f"[^0-9{decimal_mark}]", "", cell).replace(",", ".")
    try:
        size = float(digits[:40])
    except ValueError:
        return 0.0
    return -size if re.search(r"[-−(]", cell) else size
