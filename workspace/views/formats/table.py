"""A delimited text as a table: its layout, its columns and a sample of its rows."""

from __future__ import annotations

import io
from typing import NamedTuple

from workspace.views.decoded import Decoded
from workspace.views.excerpt import clipped, counted
from workspace.views.formats import columns, footer, layout
from workspace.views.formats.columns import Kind
from workspace.views.formats.layout import Broken, Cleaner, Layout, Row
from workspace.views.options import ReadAs

WHOLE_CHARS = 2_500_000

_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "pipes", " ": "spaces"}


class Table(NamedTuple):
    layout: Layout
    names: list[str]
    """Unique and not empty, but for unnamed columns with no values, which are no part of the table."""
    values: list[set[str]]
    kinds: list[Kind]
    rows: list[list[str]]
    row_count: int
    whole: bool
    """Whether the sample is the whole file, so that `row_count` and `kinds` are certain."""
    footer_lines: int
    tidy: bool
    """Whether every line of the sample between header and footer is a plain row."""
    decimal: str | None
    usual_decimal: str | None
    remarks: list[str]
    broken: Broken | None


def examine(text: Decoded, options: ReadAs, *, is_sheet: bool = False) -> Table:
    whole = text.size <= WHOLE_CHARS or (text.is_counted and text.length <= WHOLE_CHARS)
    sample = text.slice(0, WHOLE_CHARS if whole else WHOLE_CHARS // 4).replace(text.newline, "\n").replace("\0", "")
    sample = sample if whole else sample[: sample.rfind("\n") + 1] or sample
    found = layout.find(sample, options._replace(delimiter=",") if is_sheet else options)

    lines = io.StringIO(sample, newline="").readlines()
    body: list[Row] = []
    broken = None
    try:
        body.extend(layout.rows(lines[found.skip :], found.delimiter, found.quote, found.skip + 1))
    except Broken as error:
        broken = error if whole or "end of data" not in error.message else None  # else the sample's end cut it
    ending = _footer(body if whole and not broken else _last_rows(text, found), body, found, options)
    footer_lines = sum(row.last_line - row.line + 1 for row in ending)
    if whole and not broken:
        del body[len(body) - len(ending) :]

    cleaner, rows = Cleaner(found), []
    try:
        for cells in cleaner.clean(body):
            rows.append(cells)
    except Broken as error:
        broken = error
    values = [set(column) for column in zip(*rows, strict=True)] or [set() for _ in found.header]
    usual = "." if found.delimiter in (",", "\t") else None
    decimal = options.decimal or (".," if is_sheet else None)  # a sheet's own numbers have points
    kinds = [Kind()] * len(values)
    if options.types != "text":
        kinds = columns.kinds(values, decimal, options.dates, usual)
    names = _names(found.header, values, whole)
    count = len(rows)
    if not whole:
        total = (
            text.line_count
            if text.is_counted
            else text.size * len(lines) // len(sample.encode(text.encoding, "replace"))
        )
        count = (total - found.skip - footer_lines) * len(rows) // max(1, len(lines) - found.skip)
    indented = f"{found.delimiter} " in "".join(lines[max(0, found.skip - 1) : found.skip + 1])
    tidy = not (cleaner.blank or cleaner.left_out or indented or found.delimiter == layout.ONE_COLUMN)
    remarks = _remarks(found, cleaner, [row for row in ending if row.filled], rows)
    return Table(
        found, names, values, kinds, rows[:5], count, whole, footer_lines, tidy, decimal, usual, remarks, broken
    )


def _last_rows(text: Decoded, found: Layout) -> list[Row]:
    """The end of a long file, if each of its lines is a row by itself."""
    lines = io.StringIO(text.end(16_000).replace(text.newline, "\n"), newline="").readlines()[1:][-30:]
    if found.quote and any(line.count(found.quote) % 2 for line in lines):
        return []
    return list(layout.rows(lines, found.delimiter, found.quote, strict=False))


def _footer(last_rows: list[Row], body: list[Row], found: Layout, options: ReadAs) -> list[Row]:
    if options.footer is not None:
        end = last_rows[-1].last_line if last_rows else 0
        named = [row for row in last_rows if row.line > end - options.footer]
        unseen = options.footer - sum(row.last_line - row.line + 1 for row in named)
        return named if last_rows is body or not unseen else [Row(1, unseen, []), *named]
    ending = footer.find(last_rows, body, len(found.header))
    only_row = last_rows is body and not any(row.filled for row in body[: len(body) - len(ending)])
    return [] if only_row else ending


def _names(header: list[str], values: list[set[str]], whole: bool) -> list[str]:
    names, taken = [], set()
    for number, (cell, column) in enumerate(zip(header, values, strict=True), 1):
        name = base = " ".join(cell.split()) or ("" if whole and not "".join(column).strip() else f"column{number}")
        copy = 1
        while name and name.lower() in taken:
            copy += 1
            name = f"{base}_{copy}"
        taken.add(name.lower())
        names.append(name)
    return names


def _remarks(found: Layout, cleaner: Cleaner, ending: list[Row], rows: list[list[str]]) -> list[str]:
    """What was decided about the file, where it is not a plain CSV."""
    remarks = [f"{_DELIMITERS.get(found.delimiter, repr(found.delimiter))} between cells"]
    remarks = remarks if found.delimiter not in (",", layout.ONE_COLUMN) else []
    if found.header and found.header_line != 1:
        remarks.append(f"header on line {found.header_line}" if found.header_line else "no header")
    if found.header_line and found.skip > found.header_line + "".join(found.header).count("\n"):
        remarks.append("the units under the header left out")
    if ending:
        remarks.append(f"footer of {counted(len(ending), 'row')} left out ({clipped(ending[0].filled[0], 30)!r})")
    if cleaner.left_out:
        remarks.append(f"{counted(cleaner.left_out, 'line')} of comments, rules or repeated headers left out")
    if cleaner.short:
        remarks.append(f"{counted(cleaner.short, 'short row')} filled with nulls")
    if len(found.header) > 1 and (total := next((row[0] for row in rows if footer.TOTAL.match(row[0])), None)):
        remarks.append(f"a row {clipped(total, 30)!r} kept, which a sum counts twice if it is a total")
    if found.header_line and found.header in rows:
        remarks.append("a header that recurs as a row; if it is data, read as header=0")
    return remarks
