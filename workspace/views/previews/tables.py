"""Tables: the row count, the columns as SQL names them with their types, how the file was read, and the first rows."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence

import orjson

from workspace.views.answers import Ask
from workspace.views.decoded import Decoded
from workspace.views.excerpt import clipped, counted, listed
from workspace.views.formats import layout, table, workbook
from workspace.views.previews.glance import Glance, fitting, summary
from workspace.views.source import Source
from workspace.views.workers.limits import SECONDS

_ADVICE = "query with sql on table t"
_TYPES = {"VARCHAR": "text", "BIGINT": "int", "HUGEINT": "int", "DOUBLE": "real", "BOOLEAN": "bool"}
_RESERVED = re.compile(
    r"all|and|any|as|asc|at|by|case|check|column|create|default|desc|distinct|do|else|end|for|from|full|group|in|is"
    r"|join|left|like|limit|not|null|offset|on|only|or|order|primary|references|right|select|show|table|then|to|union"
    r"|unique|using|when|where|window|with",
    re.IGNORECASE,
)


def delimited(source: Source, room: int) -> Glance:
    found = table.examine(source.raw, source.options)
    first = summary(source, "TSV" if found.layout.delimiter == "\t" else "CSV", _extent(found))
    return Glance("\n".join([first, *_described(found, room - len(first))]), _ADVICE)


def sheets(source: Source, room: int) -> Glance:
    assert source.document is not None
    found = workbook.sheets(source.document)
    name = workbook.chosen(found, source.options.sheet, source.artifact.path)
    lines = [summary(source, "Workbook", counted(len(found), "sheet"))]
    if len(found) > 1:
        sizes = (f"{_name(sheet)} ({counted(text.count(chr(10)), 'line')})" for sheet, text in found.items())
        lines.append(f"Sheets, each a table by its name: {listed(sizes, room // 4)}")
    chosen = table.examine(Decoded.of(found[name]), source.options, is_sheet=True)
    lines.append(f"Table t is {_name(name)}: {_extent(chosen)}")
    return Glance("\n".join([*lines, *_described(chosen, room - len("\n".join(lines)))]), _ADVICE)


def parquet(source: Source, room: int) -> Glance:
    from workspace.views import sql

    statement = (
        "SELECT (SELECT count(*) FROM t), (SELECT list([column_name, left(column_type, 60)]) FROM (DESCRIBE t)),"
        " (SELECT list(cells) FROM (SELECT list_value(*COLUMNS(*)) AS cells"
        "  FROM (SELECT coalesce(left(COLUMNS(*)::VARCHAR, 41), '') FROM t LIMIT 3)))"
    )
    answer = sql.query({"t": source}, Ask(statement, 0, 10**7, SECONDS)).text
    count, columns, rows = list(layout.rows(io.StringIO(answer, newline=""), ",", '"'))[1].cells
    names = orjson.loads(columns)
    first = summary(source, "Parquet", counted(int(count), "row"), counted(len(names), "column"))
    return Glance("\n".join([first, *_layout(names, [], orjson.loads(rows or "[]"), room - len(first))]), _ADVICE)


def _extent(found: table.Table) -> str:
    rows = counted(found.row_count, "row", exact=found.whole) + " before the break" * bool(found.broken and found.whole)
    return f"{rows}, {counted(sum(map(bool, found.names)), 'column')}"


def _described(found: table.Table, room: int) -> list[str]:
    columns = [(name, kind) for name, kind in zip(found.names, found.kinds, strict=True) if name]
    remarks = [*found.remarks, *dict.fromkeys(kind.remark for _, kind in columns if kind.remark)]
    remarks += [] if found.whole else ["types from the first rows, which a query corrects if later ones differ"]
    notes = [f"Broken: {found.broken.message}"] if found.broken else []
    notes += [f"Read with {', '.join(remarks)}"] if remarks else []
    notes += [f"{_name(name)}: {kind.doubt}" for name, kind in columns if kind.doubt]
    rows = [[cell for name, cell in zip(found.names, row, strict=True) if name] for row in found.rows]
    between = ";" if found.layout.delimiter == ";" else ","
    return _layout([(name, kind.type) for name, kind in columns], fitting(notes, room // 3), rows, room, between)


def _layout(
    columns: Sequence[tuple[str, str]], notes: list[str], rows: Sequence[Sequence[str]], room: int, between: str = ","
) -> list[str]:
    """Names come before types, and types before rows."""
    room -= sum(len(note) + 1 for note in notes) + 1
    typed = "Columns: " + ", ".join(f"{_name(name)} {_TYPES.get(kind, kind.lower())}" for name, kind in columns)
    if len(typed) > room:
        hint = "\n`DESCRIBE t` lists all columns with their types."
        return [*notes, f"Columns: {listed((_name(name) for name, _ in columns), room - len(hint) - 22)}{hint}"]
    shown = io.StringIO()
    csv.writer(shown, delimiter=between, lineterminator="\n").writerows(
        [clipped(" ".join(cell.split()), 40) for cell in row] for row in rows[:3]
    )
    lines = shown.getvalue().splitlines()
    left = room - len(typed) - 13
    lines = fitting(lines, left) or [clipped(line, left - 1) for line in lines[:1] if left > 80]
    return [*notes, *([typed] if columns else []), *(["First rows:", *lines] if lines else [])]


def _name(name: str) -> str:
    plain = re.fullmatch(r"[^\W0-9]\w*", name) and not _RESERVED.fullmatch(name)
    return name if plain else '"' + name.replace('"', '""') + '"'
