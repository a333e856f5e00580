"""Tables: the row count, the columns as SQL names them with their types, how the file was read, and the first rows."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence

import orjson

from workspace.views.answers import QueryRequest
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import clipped, counted, listed
from workspace.views.formats import records, table, workbook
from workspace.views.previews.common import Preview, chars_in, lines_that_fit, summary_line
from workspace.views.source import Source
from workspace.views.workers.limits import SECONDS

_ADVICE = "query with sql on table t"
_TYPE_NAMES = {"VARCHAR": "text", "BIGINT": "int", "HUGEINT": "int", "DOUBLE": "real", "BOOLEAN": "bool"}
_RESERVED = re.compile(
    r"all|and|any|as|asc|at|by|case|check|column|create|default|desc|distinct|do|else|end|for|from|full|group|in|is"
    r"|join|left|like|limit|not|null|offset|on|only|or|order|primary|references|right|select|show|table|then|to|union"
    r"|unique|using|when|where|window|with",
    re.IGNORECASE,
)
# One row: the row count, the name and type of each column, and the first rows.
_DESCRIBE_PARQUET = (
    "SELECT (SELECT count(*) FROM t), (SELECT list([column_name, left(column_type, 60)]) FROM (DESCRIBE t)),"
    " (SELECT list(cells) FROM (SELECT list_value(*COLUMNS(*)) AS cells"
    "  FROM (SELECT coalesce(left(COLUMNS(*)::VARCHAR, 41), '') FROM t LIMIT 3)))"
)


def preview_delimited(source: Source, budget: int) -> Preview:
    found = table.examine(source.raw, source.options)
    summary = summary_line(source, "TSV" if found.layout.delimiter == "\t" else "CSV", _dimensions(found))
    return Preview("\n".join([summary, *_describe(found, budget - len(summary), {})]), _ADVICE)


def preview_workbook(source: Source, budget: int) -> Preview:
    assert source.document is not None
    sheets = workbook.sheets(source.document)
    chosen = workbook.choose_sheet(sheets, source.options.sheet, source.artifact.path)
    lines = [summary_line(source, "Workbook", counted(len(sheets), "sheet"))]
    lines += [f"{gap[0].upper()}{gap[1:]}." for gap in source.document.gaps]
    if len(sheets) > 1:
        sizes = []
        for name, text in sheets.items():
            line_count = counted(text.count("\n"), "line")
            sizes.append(f"{_sql_name(name)} ({line_count})")
        lines.append(f"Sheets, each a table by its name: {listed(sizes, budget // 4)}")
    stored = workbook.fraction_columns(source.document, chosen)
    found = table.examine(DecodedText.of(sheets[chosen]), source.options, is_sheet=True, stored=stored)
    lines.append(f"Table t is {_sql_name(chosen)}: {_dimensions(found)}")
    lines += _describe(found, budget - len("\n".join(lines)), workbook.column_notes(source.document, chosen))
    return Preview("\n".join(lines), _ADVICE)


def preview_parquet(source: Source, budget: int) -> Preview:
    from workspace.views import sql

    answer = sql.query({"t": source}, QueryRequest(_DESCRIBE_PARQUET, offset=0, max_chars=10**7, seconds=SECONDS))
    _header, result = records.rows(io.StringIO(answer.text, newline=""), ",", '"')
    row_count, columns_json, rows_json = result.cells
    columns = orjson.loads(columns_json)
    rows = orjson.loads(rows_json or "[]")
    summary = summary_line(source, "Parquet", counted(int(row_count), "row"), counted(len(columns), "column"))
    return Preview("\n".join([summary, *_columns_and_rows(columns, rows, budget - len(summary))]), _ADVICE)


def _dimensions(found: table.Table) -> str:
    rows = counted(found.row_count, "row", exact=found.is_complete)
    if found.broken and found.is_complete:
        rows += " before the break"
    names = [name for name in found.names if name]
    return f"{rows}, {counted(len(names), 'column')}"


def _describe(found: table.Table, budget: int, column_notes: dict[int, str]) -> list[str]:
    notes = lines_that_fit(
        [clipped(note, budget * 2 // 5 - 1) for note in _notes(found, column_notes)], budget * 2 // 5
    )
    named = [index for index, name in enumerate(found.names) if name]
    columns = [(found.names[index], found.types[index].sql_type) for index in named]
    rows = [[row[index] for index in named] for row in found.first_rows]
    delimiter = ";" if found.layout.delimiter == ";" else ","
    lines = notes + _columns_and_rows(columns, rows, budget - chars_in(notes), delimiter)
    if found.layout.above:  # a title may say what the figures are, as in "thousands of euros"
        lines += lines_that_fit([f"Above it: {clipped(found.layout.above, 120)}"], budget - chars_in(lines) - 1)
    return lines


def _notes(found: table.Table, column_notes: dict[int, str]) -> list[str]:
    """Where the table breaks, how it was read, and which columns may have been misread."""
    remarks = list(found.remarks)
    warned: dict[str, list[str]] = {}
    for index, (name, column_type) in enumerate(zip(found.names, found.types, strict=True)):
        if name and column_type.remark and column_type.remark not in remarks:
            remarks.append(column_type.remark)
        for warning in (column_type.warning, column_notes.get(index)):
            if name and warning:
                warned.setdefault(warning, []).append(_sql_name(name))
    if not found.is_complete:
        remarks.append("types from the first rows, which a query corrects if later ones differ")
    notes = []
    if found.broken:
        notes.append(f"Broken: {found.broken.message}")
    if remarks:
        notes.append(f"Read with {', '.join(remarks)}")
    return notes + [f"{listed(names, 100)}: {warning}" for warning, names in warned.items()]


def _columns_and_rows(
    columns: Sequence[tuple[str, str]], rows: Sequence[Sequence[str]], budget: int, delimiter: str = ","
) -> list[str]:
    """`columns` are names with SQL types. Where not all fits, the rows are dropped first, and then the types."""
    budget -= 1  # the newline after the summary
    typed = [f"{_sql_name(name)} {_TYPE_NAMES.get(sql_type, sql_type.lower())}" for name, sql_type in columns]
    columns_line = f"Columns: {', '.join(typed)}"
    if len(columns_line) > budget:
        hint = "\n`DESCRIBE t` lists all columns with their types."
        names = [_sql_name(name) for name, _ in columns]
        return [f"Columns: {listed(names, budget - len(hint) - 22)}{hint}"]
    lines = [columns_line] if columns else []
    row_lines = _row_lines(rows[:3], delimiter, budget - chars_in([columns_line, "First rows:"]))
    if row_lines:
        lines += ["First rows:", *row_lines]
    return lines


def _row_lines(rows: Sequence[Sequence[str]], delimiter: str, budget: int) -> list[str]:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    for row in rows:
        writer.writerow([_beginning(cell) for cell in row])
    lines = text.getvalue().split("\n")[:-1]
    shown = lines_that_fit(lines, budget)
    if lines and not shown and budget > 80:
        return [clipped(lines[0], budget - 1)]
    return shown


def _beginning(cell: str) -> str:
    """A cell exactly as SQL has it, up to an ellipsis where it is long or has another line."""
    first_line = re.split(r"[\r\n]", cell[:100], maxsplit=1)[0]
    return clipped(first_line if first_line == cell else f"{first_line}…", 40)


def _sql_name(name: str) -> str:
    """A name as it must be written in SQL."""
    if re.fullmatch(r"[^\W0-9]\w*", name) and not _RESERVED.fullmatch(name):
        return name
    return '"' + name.replace('"', '""') + '"'
