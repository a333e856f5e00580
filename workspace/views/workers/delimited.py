"""A CSV file as a table in DuckDB, read as the preview read it."""

from __future__ import annotations

import csv
import mmap
import os
import re
from collections.abc import Callable
from itertools import islice
from typing import Any

import duckdb

from workspace.errors import InvalidInput
from workspace.views import colours
from workspace.views.formats import cells, columns, records
from workspace.views.formats.cells import ColumnType
from workspace.views.formats.layout import Cleaner, Layout
from workspace.views.workers.tables import LONGEST_RECORD, Note, Table, literal, quoted

# A view reports a value that does not fit its column by calling SQL's `error`, which can carry nothing but a string.
_MISFIT = re.compile(r"misfit (?P<table>[^ ]+) (?P<column>[0-9]+) (?P<value>.*)", re.DOTALL)
_PADDING = literal(" \t\r\n\u00a0\u202f\u3000")


class Delimited(Table):
    """A CSV file. DuckDB reads a long, regular one as it stands; any other is first rewritten as the preview read it.

    Every cell is read as text, and then checked against its column's type and converted.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str, scratch_file: str) -> None:
        super().__init__(db, plan, sql, scratch_file)
        self._layout = Layout(*plan["layout"])
        self._types = [ColumnType(*fields) for fields in plan["types"]]
        self._is_regular: bool = plan["is_regular"]
        self._is_rewritten = False
        self._lines_before_rows = 1
        if plan["needs_trimming"]:
            self._trim()
        if plan["is_complete"] or not self._is_regular or plan["guard_column"] is None:
            self._rewrite()

    def revise(self, error: duckdb.Error) -> bool:
        if misfit := _MISFIT.search(str(error)):
            if misfit["table"] != self._id:
                return False
            column = int(misfit["column"])
            value = misfit["value"]
            is_plain = self._is_rewritten or value == cells.value_of(value)
            if column < len(self._types) and is_plain and value != self._layout.header[column]:
                return self._widen_type(column, value)
        # What is left is a line that is no plain row, such as a repeated header.
        if self._is_rewritten or not isinstance(error, duckdb.InvalidInputException):
            return False
        self._rewrite()
        return True

    def notes(self) -> list[Note]:
        notes = []
        for index, (name, column_type) in enumerate(zip(self._plan["names"], self._types, strict=True)):
            if name and self._is_used(name):
                texts = (column_type.warning, self._plan["column_notes"].get(index), column_type.remark)
                notes += [Note(text, name) for text in texts if text]
        return notes

    def text_samples(self, select: str, wanted: Callable[[str], bool]) -> dict[str, list[str]]:
        return {
            name: sample
            for name, column_type, sample in zip(self._plan["names"], self._types, self._plan["samples"], strict=True)
            if name and wanted(name) and column_type.sql_type == "VARCHAR"
        }

    def _widen_type(self, column: int, value: str) -> bool:
        """Infer a column's type again, with a value that did not fit. True if the type changed."""
        plan = self._plan
        plan["values"][column].add(value)
        types = columns.infer_types(
            plan["values"], plan["decimal_marks"], plan["date_order"], plan["default_decimal"], plan["stored"]
        )
        old_type = self._types[column]
        new_type = types[column]
        if new_type == old_type or (new_type.sql_type == "VARCHAR" and not new_type.warning):
            new_type = ColumnType(warning=f"kept as text because of {value[:40]!r}")
        self._types[column] = new_type
        return new_type != old_type

    def select(self) -> str:
        names = self._plan["names"]
        as_text = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(names)))
        selected = ", ".join(f"{self._value(index)} AS {quoted(name)}" for index, name in enumerate(names) if name)
        arguments = f"{literal(self.file)}, columns = {{{as_text}}}, auto_detect = false, header = false, skip = 1"
        if self._is_rewritten:
            sizes = f"max_line_size = {LONGEST_RECORD}, buffer_size = {LONGEST_RECORD}"
            return f"""SELECT {selected} FROM read_csv({arguments}, delim = ',', quote = '"', escape = '"', {sizes})"""
        quote = literal(self._layout.quote)
        dialect = f"delim = {literal(self._layout.delimiter)}, quote = {quote}, escape = {quote}"
        # The guard column is never blank in the sample, so it reveals empty rows and repeated headers further on.
        guard = self._plan["guard_column"]
        is_row = f"c{guard} <> {literal(self._layout.header[guard])}"
        return (
            f"SELECT {selected} FROM read_csv({arguments}, {dialect})"
            f" WHERE CASE WHEN {is_row} THEN true ELSE {self._raise_misfit(len(names))} END"
        )

    def _value(self, column: int) -> str:
        """SQL for a column's value, which raises a misfit if the cell is neither of its type nor missing."""
        column_type = self._types[column]
        cell = f"c{column}"
        if column_type.sql_type == "VARCHAR":
            return cell if self._is_rewritten or not self._plan["strip_text"] else _text_value(cell)
        stripped = f"trim({cell}, ' \t\u00a0')"
        pattern = literal(f"[ \t\u00a0]*(?:{column_type.pattern})[ \t\u00a0]*")
        converted = _conversion(column_type, cell, stripped)
        misfit = self._raise_misfit(column, cell)
        # An error cell that the sample lacked is a misfit too, so that the answer comes to name it.
        seen = {value.lower() for value in self._plan["values"][column]}
        missing = ", ".join(map(literal, cells.MISSING - (cells.ERRORS - seen)))
        return (
            f"CASE WHEN regexp_full_match({cell}, {pattern}) THEN coalesce({converted}, {misfit})"
            f" WHEN {cell} IS NULL OR lower({stripped}) IN ({missing}) THEN NULL ELSE {misfit} END"
        )

    def _trim(self) -> None:
        """Cut the footer off the copy, and make one line of whatever precedes the first row."""
        with open(self.file, "r+b") as file:
            if not os.fstat(file.fileno()).st_size:
                return
            with mmap.mmap(file.fileno(), 0) as data:
                start, end = _body_span(data, self._layout.skip, self._plan["footer_lines"])
                has_preamble = bool(data[:start].rstrip(b"\r\n"))
                if has_preamble and start < len(data):  # overwritten in place, so that the rows need not move
                    line_end = b"\r\n" if data[max(0, start - 2) : start] == b"\r\n" else b"\n"
                    data[:start] = b"x" * (start - len(line_end)) + line_end
            file.truncate(max(start, end))
        if not has_preamble:
            self._is_regular = False
        self._lines_before_rows = 1 if has_preamble and start < end else self._layout.skip

    def _rewrite(self) -> None:
        """Write the rows as a standard CSV file with one line of header, and read that from now on."""
        found = self._layout
        with (
            open(self.file, encoding="utf-8", errors="replace", newline="") as old,
            open(self._scratch_file, "w", encoding="utf-8", newline="") as new,
        ):
            lines = (line.replace("\0", "") for line in islice(old, self._lines_before_rows, None))
            rows = records.rows(lines, found.delimiter, found.quote, found.skip + 1, exact=not self._plan["strip_text"])
            writer = csv.writer(new)
            writer.writerow(["x"] * len(found.header))
            try:
                writer.writerows(Cleaner(found).clean(rows))
            except records.Broken as error:
                raise InvalidInput(f"{self.path} is not a table throughout. {error.message}", error.hint) from None
        self.file = self._scratch_file
        self._is_rewritten = True


def _text_value(cell: str) -> str:
    """SQL for `cells.value_of`. Asking whether there is anything to remove is far cheaper than removing it."""
    is_dressed = (
        f"{cell} < '(' OR prefix({cell}, '=') OR prefix({cell}, '\u00a0') OR contains({cell}, chr(27))"
        f" OR suffix({cell}, ' ') OR suffix({cell}, '\t') OR suffix({cell}, '\u00a0')"
    )
    plain = f"trim(regexp_replace({cell}, {literal(colours.ESCAPE)}, '', 'g'), {_PADDING})"
    value = rf"nullif(regexp_replace({plain}, {literal(cells.WRAPPER)}, '\1\2'), '')"
    return f"CASE WHEN {is_dressed} THEN {value} ELSE {cell} END"


def _conversion(column_type: ColumnType, cell: str, stripped: str) -> str:
    """SQL that converts a cell to its type, or gives NULL."""
    sql_type = column_type.sql_type
    notation = column_type.notation
    if not notation:
        return f"coalesce(TRY_CAST({cell} AS {sql_type}), TRY_CAST({stripped} AS {sql_type}))"
    if "%" in notation:
        # Given a list of formats, DuckDB carries a time zone over from one value to the next.
        attempts = [f"try_strptime({stripped}, {literal(one)})::{sql_type}" for one in notation.split("|")]
        return f"coalesce({', '.join(attempts)})"
    if column_type.unit:  # the E of EUR would otherwise be kept as an exponent's
        stripped = f"trim(replace({stripped}, {literal(column_type.unit)}, ''), {_PADDING})"
    digits = f"regexp_replace({stripped}, '[^-+0-9eE{notation}]', '', 'g')"
    sign = f"CASE WHEN regexp_matches({stripped}, '^[^0-9]*[-−–(]|-$') THEN -1 ELSE 1 END"
    return f"{sign} * TRY_CAST(replace(trim({digits}, '+-'), ',', '.') AS {sql_type})"


def _body_span(data: mmap.mmap, lines_before: int, lines_after: int) -> tuple[int, int]:
    """The offsets at which the rows begin and end."""
    start = 0
    for _ in range(lines_before):
        newline = data.find(b"\n", start)
        start = len(data) if newline < 0 else newline + 1
    end = len(data)
    for _ in range(lines_after):
        end = data.rfind(b"\n", 0, max(0, end - 1)) + 1
    return start, end
