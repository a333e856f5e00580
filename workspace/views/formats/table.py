"""A delimited text as a table: its layout, its columns and a sample of its rows."""

from __future__ import annotations

import io
import re
from collections.abc import Collection
from typing import NamedTuple

from workspace.views.decoded import DecodedText
from workspace.views.excerpt import clipped, counted
from workspace.views.formats import columns, footer, headings, layout, records, subtotals
from workspace.views.formats.cells import ColumnType
from workspace.views.formats.delimiters import ONE_COLUMN
from workspace.views.formats.footer import Footer
from workspace.views.formats.layout import Cleaner, Layout
from workspace.views.formats.records import Broken, Row
from workspace.views.options import ReadAs

WHOLE_CHARS = 2_500_000

_DELIMITER_NAMES = {"\t": "tabs", ";": "semicolons", "|": "pipes", " ": "spaces"}


class Table(NamedTuple):
    """What a sample of a delimited text shows. The preview and SQL both start from it, so that they agree."""

    layout: Layout
    names: list[str]
    """Unique and not empty, but for unnamed columns with no values, which are no part of the table."""
    values: list[set[str]]
    """The distinct cells of each column."""
    types: list[ColumnType]
    first_rows: list[list[str]]
    spread_rows: list[list[str]]
    """A few hundred rows from all over the sample."""
    row_count: int
    is_complete: bool
    """Whether the sample is the whole file, so that `row_count` and `types` are certain."""
    footer_lines: int
    is_regular: bool
    """Whether every line of the sample between header and footer is a plain row."""
    stored: list[int]
    """The columns whose numbers a sheet stores as such."""
    default_decimal: str | None
    """The mark to assume where the values leave it open."""
    remarks: list[str]
    broken: Broken | None

    @property
    def needs_trimming(self) -> bool:
        """Whether the file is anything other than one line of header and then rows."""
        return self.layout.header_line != 1 or self.layout.skip != 1 or self.footer_lines > 0


def examine(text: DecodedText, options: ReadAs, *, is_sheet: bool = False, stored: Collection[int] = ()) -> Table:
    """Work out the table from the whole of a short text, or from the two ends of a long one.

    `stored` are the columns of a sheet that hold fractions as numbers, and not as text.
    """
    is_complete = text.size <= WHOLE_CHARS or (text.is_cheap_to_count and text.length <= WHOLE_CHARS)
    sample = _sample(text, is_complete)
    found = layout.find(sample, options._replace(delimiter=",") if is_sheet else options)
    lines = io.StringIO(sample, newline="").readlines()
    body, broken = _parse(lines, found, is_complete, exact=options.types == "text")
    is_all = is_complete and not broken

    other_table: list[Row] = []
    remarks = []
    following = footer.next_table(body, found.header) if options.footer is None else None
    if following:
        end, other_header = following
        how = "left out" if is_all else "kept"
        remarks.append(f"another table {how}; for that, read as header={other_header.line}")
        if is_all:
            body, other_table = body[:end], body[end:]
    last = _footer(body if is_all else _last_rows(text, found), body, found, options)
    if is_all:
        del body[len(body) - len(last.rows) :]
    footer_lines = _lines_spanned(last.rows + other_table)

    cleaner = Cleaner(found)
    rows = []
    try:
        for cells in cleaner.clean(body):
            rows.append(cells)
    except Broken as error:
        broken = error
    row_count = len(rows)
    if not is_complete:
        body_lines = _estimate_lines(text, sample, len(lines)) - found.skip - footer_lines
        row_count = body_lines * len(rows) // max(1, len(lines) - found.skip)

    values = [set(column) for column in zip(*rows, strict=True)] or [set() for _ in found.header]
    default_decimal = "." if found.delimiter in (",", "\t") else None
    if options.types == "text":
        types = [ColumnType()] * len(values)
    else:
        types = columns.infer_types(values, options.decimal, options.dates, default_decimal, stored)
    names = _column_names(found.header, values, is_complete)
    if len(found.header) > 1:
        data = [row for row in body if "".join(row.cells).strip() and row is not last.doubtful]
        remarks += subtotals.remarks(data, last, names, is_all=is_all)
    remarks += _remarks(found, cleaner, [row for row in last.rows if re.search(r"\w", "".join(row.cells))], body)
    remarks.append(headings.doubt(found, rows))
    return Table(
        layout=found,
        names=names,
        values=values,
        types=headings.with_warnings(types, found, names, values),
        first_rows=rows[:5],
        spread_rows=rows[:: len(rows) // 200 + 1],
        row_count=row_count,
        is_complete=is_complete,
        footer_lines=footer_lines,
        is_regular=_is_regular(lines, found, cleaner),
        stored=list(stored),
        default_decimal=default_decimal,
        remarks=list(filter(None, remarks)),
        broken=broken,
    )


def _sample(text: DecodedText, is_complete: bool) -> str:
    sample = text.slice(0, WHOLE_CHARS if is_complete else WHOLE_CHARS // 4)
    sample = sample.replace(text.newline, "\n").replace("\0", "")
    if not is_complete and "\n" in sample:
        return sample[: sample.rindex("\n") + 1]
    return sample


def _parse(lines: list[str], found: Layout, is_complete: bool, *, exact: bool) -> tuple[list[Row], Broken | None]:
    """The rows under the header as far as they can be parsed, and what stopped that."""
    body: list[Row] = []
    try:
        body.extend(records.rows(lines[found.skip :], found.delimiter, found.quote, found.skip + 1, exact=exact))
    except Broken as error:
        if is_complete or not error.at_end:  # a sample may well end within a quoted cell
            return body, error
    return body, None


def _estimate_lines(text: DecodedText, sample: str, sample_lines: int) -> int:
    if text.is_cheap_to_count:
        return text.line_count
    return text.size * sample_lines // len(sample.encode(text.encoding, "replace"))


def _is_regular(lines: list[str], found: Layout, cleaner: Cleaner) -> bool:
    if cleaner.saw_blank_cells or cleaner.dropped_rows or found.delimiter == ONE_COLUMN:
        return False
    header_and_first_row = "".join(lines[max(0, found.skip - 1) : found.skip + 1])
    first_rows = "".join(lines[found.skip : found.skip + 100])
    is_dressed = "\x1b" in first_rows or '="' in first_rows or (found.delimiter != "\t" and "\t" in first_rows)
    return not is_dressed and f"{found.delimiter} " not in header_and_first_row


def _lines_spanned(rows: list[Row]) -> int:
    return sum(row.last_line - row.line + 1 for row in rows)


def _last_rows(text: DecodedText, found: Layout) -> list[Row]:
    """The end of a long file, if each of its lines is a row by itself."""
    tail = text.tail(16_000).replace(text.newline, "\n")
    whole_lines = io.StringIO(tail, newline="").readlines()[1:]
    lines = whole_lines[-30:]
    if found.quote and any(line.count(found.quote) % 2 == 1 for line in lines):
        return []
    return list(records.rows(lines, found.delimiter, found.quote, strict=False))


def _footer(last_rows: list[Row], body: list[Row], found: Layout, options: ReadAs) -> Footer:
    """`last_rows` is the same list as `body` if that is the whole file."""
    is_whole_file = last_rows is body
    if options.footer is not None:
        last_line = last_rows[-1].last_line if last_rows else 0
        rows = [row for row in last_rows if row.line > last_line - options.footer]
        unseen_lines = options.footer - _lines_spanned(rows)
        if unseen_lines and not is_whole_file:
            rows.insert(0, Row(1, unseen_lines, []))  # stands for the lines above those that were read
        return Footer(rows)
    last = footer.find(last_rows, body, len(found.header))
    if is_whole_file and not any(row.filled for row in body[: len(body) - len(last.rows)]):
        return Footer([])  # with nothing above them, they are the data
    return last


def _column_names(header: list[str], values: list[set[str]], is_complete: bool) -> list[str]:
    names = []
    taken = set()
    for number, (cell, column) in enumerate(zip(header, values, strict=True), 1):
        base = " ".join(cell.split())
        if not base and (not is_complete or "".join(column).strip()):
            base = f"column{number}"
        name = base
        copy = 1
        while name and name.lower() in taken:
            copy += 1
            name = f"{base}_{copy}"
        taken.add(name.lower())
        names.append(name)
    return names


def _remarks(found: Layout, cleaner: Cleaner, footer_rows: list[Row], body: list[Row]) -> list[str]:
    """What was decided about the file, where it is not a plain CSV."""
    remarks = []
    if found.delimiter not in (",", ONE_COLUMN):
        remarks.append(f"{_DELIMITER_NAMES.get(found.delimiter, repr(found.delimiter))} between cells")
    if found.header and found.header_line != 1:
        remarks.append(f"header on line {found.header_line}" if found.header_line else "no header")
    if found.header_rows > 1:
        remarks.append(f"names from {found.header_rows} rows of header")
    if found.units:
        remarks.append(f"the units under the header left out ({clipped(found.units, 40)!r})")
    if footer_rows:
        label = clipped(subtotals.label_of(footer_rows[0], body), 30)
        remarks.append(f"footer of {counted(len(footer_rows), 'row')} left out ({label!r})")
    if cleaner.dropped_rows:
        remarks.append(f"{counted(cleaner.dropped_rows, 'line')} of comments, rules or repeated headers left out")
    if cleaner.short_rows:
        remarks.append(f"{counted(cleaner.short_rows, 'short row')} filled with nulls")
    return remarks
