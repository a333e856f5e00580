"""Tables, a page at a time. Rows in the file's own order are read here; SQL sorts, filters and answers queries."""

from __future__ import annotations

import io
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.requests import Request

from workspace.api import Workspace
from workspace.views.decoded import DecodedText
from workspace.views.formats import layout, table, workbook
from workspace.views.formats.columns import is_typed
from workspace.views.source import Source
from workspace.web import paging
from workspace.web.formats import queries
from workspace.web.paging import Pager, Total
from workspace.web.parameters import number, text
from workspace.web.rendering import again

_ROWS = 200
_COLUMNS = 100
_WHOLE_BYTES = 2_500_000
_SAMPLE_CHARS = 64_000
_PAGE_CHARS = 2_000_000


class Column(NamedTuple):
    number: int
    """From 1, among all the table's columns."""
    name: str
    is_numeric: bool


class Table(NamedTuple):
    columns: list[Column]
    rows: list[tuple[int, list[str]]]
    """Each with its number in the table."""
    pager: Pager
    column_pager: Pager | None
    above: Sequence[str] = ()
    """The titles over the header."""
    note: str = ""
    can_be_sorted: bool = True
    template: str = "table"


class _Page(NamedTuple):
    header: list[str]
    rows: list[tuple[int, list[str]]]
    start: int
    total: Total
    note: str = ""


class Sheets(NamedTuple):
    """A workbook's sheets, and the one that the request chose."""

    names: list[str]
    chosen: str
    text: str


def sheets_of(request: Request, source: Source) -> Sheets | None:
    if source.format != "xlsx" or not source.document or not source.document.pages:
        return None
    texts = workbook.sheets(source.document)
    chosen = workbook.choose_sheet(texts, text(request, "sheet") or None, source.artifact.path)
    return Sheets(list(texts), chosen, texts[chosen])


def show(request: Request, ws: Workspace, source: Source, sheets: Sheets | None) -> Table:
    if source.format == "parquet":
        return _table(request, _by_sql(request, ws, source, None, None))
    content = DecodedText.of(sheets.text) if sheets else source.raw
    options = source.options._replace(delimiter=",") if sheets else source.options
    sample = _with_plain_newlines(content.slice(0, _SAMPLE_CHARS))
    found = layout.find(sample, options)
    page = None
    if not (number(request, "sort") or text(request, "filter")):
        page = _in_file_order(content, found, sample, paging.start_of(request))
    if page is None:
        page = _by_sql(request, ws, source, content, sheets)
    titles = itertools.islice(io.StringIO(sample), found.header_line - 1 if found.header_line else found.skip)
    above = [line.strip(f'{found.delimiter}"\n ') for line in titles]
    return _table(request, page)._replace(above=[line for line in above if line])


def answer(request: Request, ws: Workspace, source: Source, sheets: Sheets | None, sql: str) -> Table:
    """The result of a visitor's own SELECT."""
    start = paging.start_of(request)
    sql = sql.strip().rstrip(";")
    read_as = {"sheet": sheets.chosen} if sheets else None
    result = queries.rows(ws, source.artifact, sql, sql, start, _ROWS, read_as=read_as)
    page = _Page(result.header, list(enumerate(result.rows, start + 1)), start, Total(result.total), result.note)
    return _table(request, page)._replace(can_be_sorted=False)


def _table(request: Request, page: _Page) -> Table:
    width = max([len(page.header), *(len(cells) for _, cells in page.rows)])
    first = paging.within(max(0, number(request, "column") - 1), width, _COLUMNS)
    end = min(width, first + _COLUMNS)
    rows = [(row, (cells + [""] * width)[first:end]) for row, cells in page.rows]
    names = (page.header + [""] * width)[first:end]
    columns = []
    for index, name in enumerate(names):
        values = {cells[index] for _, cells in rows[:30]} - {""}
        columns.append(Column(first + index + 1, name, bool(values) and all(map(is_typed, values))))
    column_pager = None
    if width > _COLUMNS:
        column_pager = Pager(
            f"{first + 1:,}–{end:,} of {width:,} columns",
            previous=again(request, column=max(0, first - _COLUMNS) + 1) if first else "",
            next=again(request, column=end + 1) if end < width else "",
        )
    # A long file's blank lines have numbers too, so the last row's number says where the next page begins.
    is_by_lines = page.total.doubt == "about"
    shown = min(_ROWS, page.total.amount - page.start) if is_by_lines else len(rows)
    noun = "matching row" if text(request, "filter") else "row"
    pager = paging.pager(request, page.start, shown, page.total, _ROWS, noun)
    return Table(columns, rows, pager, column_pager, note=page.note)


def _in_file_order(content: DecodedText, found: layout.Layout, sample: str, start: int) -> _Page | None:
    """`None` for a long file in which a row cannot be found by the number of its line."""
    if content.size <= _WHOLE_BYTES:
        lines = io.StringIO(_with_plain_newlines(content.slice(0, content.size))).readlines()[found.skip :]
        rows = [row.cells for row in layout.rows(lines, found.delimiter, found.quote) if any(row.cells)]
        start = paging.within(start, len(rows), _ROWS)
        return _Page(found.header, list(enumerate(rows[start : start + _ROWS], start + 1)), start, Total(len(rows)))

    if not content.is_cheap_to_count or not _has_a_row_a_line(sample.split("\n")[found.skip : -1], found):
        return None
    total = content.line_count - found.skip
    start = paging.within(start, total, _ROWS)
    offset = content.offset_of(found.skip + start + 1) or 0
    on_page = _next_lines(content, offset)
    if on_page is None or not _has_a_row_a_line(on_page, found):
        return None
    parsed = layout.rows(on_page, found.delimiter, found.quote, start + 1)
    return _Page(
        found.header, [(row.line, row.cells) for row in parsed if any(row.cells)], start, Total(total, "about")
    )


def _next_lines(content: DecodedText, offset: int) -> list[str] | None:
    """A page of lines, or `None` if they are too long for one."""
    for length in (_SAMPLE_CHARS, _PAGE_CHARS):
        stretch = content.slice(offset, length)
        lines = _with_plain_newlines(stretch).split("\n", _ROWS)
        if len(lines) > _ROWS or len(stretch) < length:
            return lines[:_ROWS]
    return None


def _has_a_row_a_line(lines: list[str], found: layout.Layout) -> bool:
    return not found.quote or all(line.count(found.quote) % 2 == 0 for line in lines)


def _with_plain_newlines(stretch: str) -> str:
    return stretch.replace("\r\n", "\n").replace("\r", "\n")


def _by_sql(
    request: Request, ws: Workspace, source: Source, content: DecodedText | None, sheets: Sheets | None
) -> _Page:
    """The rows are sorted by their values, and are filtered and shown as they are written."""
    options: dict[str, Any] = {}
    written = "t"
    names = None
    remarks: list[str] = []
    if content is not None:
        examined = table.examine(content, source.options, is_sheet=sheets is not None)
        names = examined.names
        remarks = examined.remarks
        written = "written"
        read_as = {"written.types": "text"}
        if sheets:
            read_as.update({"sheet": sheets.chosen, "written.sheet": sheets.chosen})
        options = {"tables": {written: source.artifact}, "read_as": read_as}

    condition = _condition(text(request, "filter"), _position(names, number(request, "in")))
    sorted_position = _position(names, number(request, "sort"))
    key = f"#{sorted_position}" if sorted_position else "0"
    direction = "DESC" if text(request, "order") == "down" else "ASC"
    sql = (
        f"SELECT * EXCLUDE (__key, __fits) FROM (SELECT row_number() OVER () AS __row, {key} AS __key FROM t)"
        f" POSITIONAL JOIN (SELECT *, {condition} AS __fits FROM {written})"
        f" WHERE __fits ORDER BY __key {direction} NULLS LAST, __row"
    )
    start = paging.start_of(request)
    result = queries.rows(ws, source.artifact, sql, f"FROM {written} WHERE {condition}", start, _ROWS, **options)
    header = result.header[1:] if names is None else names
    rows = [(int(row), cells if names is None else _spread(cells, names)) for row, *cells in result.rows]
    note = f"Read with {'; '.join(remarks)}." if remarks else ""
    return _Page(header, rows, start, Total(result.total), note)


def _position(names: list[str] | None, column: int) -> int:
    """A column's number in SQL, which has no column that lacks both a name and values. 0 stands for none."""
    if names is None:
        return column
    if not 0 < column <= len(names) or not names[column - 1]:
        return 0
    return sum(map(bool, names[:column]))


def _spread(cells: list[str], names: list[str]) -> list[str]:
    """A row from SQL, with the empty columns put back."""
    rest = iter(cells)
    return [next(rest, "") if name else "" for name in names]


def _condition(wanted: str, position: int) -> str:
    if not wanted:
        return "true"
    cells = f"#{position}::VARCHAR" if position else "concat_ws(chr(31), UNPACK(COLUMNS(*)::VARCHAR))"
    literal = wanted.replace("'", "''")
    return f"contains(lower({cells}), lower('{literal}'))"
