"""The totals and remarks that stand under a table."""

from __future__ import annotations

import math
import re

from workspace.views.formats.columns import MISSING, is_typed
from workspace.views.formats.layout import Row

ROWS = 12
TOTAL = re.compile(r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt\w*|insgesamt|合计|合計|итого)\b", re.I)

_REMARK = re.compile(
    r"[#*©]|```|\(c\)|(sources?|notes?|quelle|stand)\s*:|(generated|exported|printed|copyright|end of|page [0-9])\b"
    r"|\(?[0-9,]+ (rows?|records?)\b",
    re.IGNORECASE,
)


def find(last_rows: list[Row], body: list[Row], width: int) -> list[Row]:
    """Those of a file's last rows that are no data. `body` is the same list if it is the whole file, else a sample."""
    sample = [row for row in body[: max(1, len(body) - ROWS)][:20] if row.filled]
    keyed = bool(sample) and all(is_typed(row.cells[0].strip()) for row in sample)
    start = len(last_rows)
    for at in reversed(range(max(0, start - ROWS), start)):
        row = last_rows[at]
        if filled := row.filled:
            apart = at > 0 and not last_rows[at - 1].filled
            alone = row.extent == 1 and not is_typed(filled[0])
            remark = _REMARK.match(filled[0]) and len(filled) * 2 <= width
            stray = alone and (apart or keyed or (len(row.cells) == 1 and " " in filled[0]))
            if width < 2 or not (remark or stray or _is_total(row, body[:at] if last_rows is body else None)):
                break
        start = at
    return last_rows[start:]


def _is_total(row: Row, above: list[Row] | None) -> bool:
    """A total adds up, since a firm may be called Total. Where the rows above are not at hand, its label decides."""
    label, *rest = row.filled
    if not all(is_typed(cell) or cell.lower() in MISSING for cell in rest):
        return False
    if above is None:
        return bool(TOTAL.fullmatch(label.rstrip(" :")))
    if not TOTAL.match(label) and (row.cells[0].strip() or not is_typed(label)):
        return False
    data = [other for other in above if other.filled and not TOTAL.match(other.filled[0])]
    if not TOTAL.match(label) and (len(data) < 3 or not all(other.cells[0].strip() for other in data)):
        return False
    for at, cell in enumerate(row.cells):
        for mark in ".," if is_typed(cell.strip()) else "":
            total = math.fsum(_amount("".join(other.cells[at : at + 1]), mark) for other in data)
            if total and math.isclose(total, _amount(cell, mark), rel_tol=0.001):
                return True
    return False


def _amount(cell: str, mark: str) -> float:
    try:
        size = float(re.sub(f"[^0-9{mark}]", "", cell).replace(",", ".")[:40])
    except ValueError:
        return 0.0
    return -size if re.search(r"[-−(]", cell) else size
