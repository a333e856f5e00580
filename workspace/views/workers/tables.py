"""Defining a file as a table in DuckDB. Its own guesses at types are not used where they could change a value."""

from __future__ import annotations

import csv
import mmap
import os
import re
from itertools import islice
from typing import Any

import duckdb

from workspace.errors import InvalidInput
from workspace.views.formats import columns, layout
from workspace.views.formats.columns import ColumnType
from workspace.views.formats.layout import Cleaner, Layout

# A view reports a value that does not fit its column by calling SQL's `error`, which can carry nothing but a string.
_MISFIT = re.compile(r"misfit (?P<table>[^ ]+) (?P<column>[0-9]+) (?P<value>.*)", re.DOTALL)
_LONGEST_RECORD = 32 * 1024 * 1024
_SAMPLED_JSON_BYTES = 8_000_000
_LONG_INTEGER = r"(^|[:,\[])-?[0-9]{16,}($|[,\]}])"
_JSON_SCALARS = {
    "bigint": "-?[0-9]{1,18}",
    "double": r"-?[0-9]{1,15}(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "boolean": "true|false",
}
_GUESSED_FROM_STRINGS = ("date", "time", "timestamp", "timestamp with time zone", "uuid")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Table:
    """One table of a query. It owns the view through which DuckDB reads the file, and can revise it after an error.

    `plan` is made by `views/sql.py`. `scratch_file` is a path of this table's own, to which it may write.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str, scratch_file: str) -> None:
        self.name: str = plan["name"]
        self.path: str = plan["path"]
        self.file: str = plan["file"]
        self._db = db
        self._plan = plan
        self._sql = sql.lower()
        self._scratch_file = scratch_file
        self._id = os.path.basename(scratch_file)
        self._uses_all_columns = _may_use_unnamed_columns(self._sql, self.name.lower())

    def define(self) -> None:
        self._db.execute(f"CREATE OR REPLACE VIEW {quoted(self.name)} AS {self._select()}")

    def revise(self, error: duckdb.Error) -> bool:
        """Change how the file is read, if that may mend the error. True if the query should be tried again."""
        return False

    def warnings(self) -> list[str]:
        return []

    def _select(self) -> str:
        raise NotImplementedError

    def _is_used(self, column: str) -> bool:
        return self._uses_all_columns or column.lower().replace('"', '""') in self._sql

    def _raise_misfit(self, column: int, value: str = "''") -> str:
        """SQL that fails with a message that `_MISFIT` matches. `value` is an SQL expression."""
        return f"error('misfit {self._id} {column} ' || {value})"


def _may_use_unnamed_columns(sql: str, table: str) -> bool:
    """Whether a query has `*`, `COLUMNS(...)` or the table as a value, or is no plain SELECT. All is in lower case."""
    if not sql.lstrip().startswith("select"):
        return True
    name = re.escape(table)
    rest = re.sub(rf'(from|join)\s+"?{name}\b|\(\s*\*\s*\)', "", sql)  # `FROM t` and `count(*)` use no column
    return bool(re.search(rf"\*|columns\s*\(|\b{name}\b(?!\.)", rest))


class Parquet(Table):
    """A Parquet file, which states its own types."""

    def _select(self) -> str:
        return f"FROM read_parquet({literal(self.file)})"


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
            if column < len(self._types) and misfit["value"] != self._layout.header[column]:
                return self._widen_type(column, misfit["value"])
        # What is left is a line that is no plain row, such as a repeated header.
        if self._is_rewritten or not isinstance(error, duckdb.InvalidInputException):
            return False
        self._rewrite()
        return True

    def warnings(self) -> list[str]:
        return [
            f"{quoted(name)}: {column_type.warning}"
            for name, column_type in zip(self._plan["names"], self._types, strict=True)
            if column_type.warning and self._is_used(name)
        ]

    def _widen_type(self, column: int, value: str) -> bool:
        """Infer a column's type again, with a value that did not fit. True if the type changed."""
        plan = self._plan
        plan["values"][column].add(value)
        types = columns.infer_types(plan["values"], plan["decimal_marks"], plan["date_order"], plan["default_decimal"])
        old_type = self._types[column]
        new_type = types[column]
        if new_type == old_type:
            new_type = ColumnType(warning=f"kept as text because of {value[:40]!r}")
        self._types[column] = new_type
        return new_type != old_type

    def _select(self) -> str:
        names = self._plan["names"]
        cells = ", ".join(f"c{index}: 'VARCHAR'" for index in range(len(names)))
        selected = ", ".join(f"{self._value(index)} AS {quoted(name)}" for index, name in enumerate(names) if name)
        arguments = f"{literal(self.file)}, columns = {{{cells}}}, auto_detect = false, header = false, skip = 1"
        if self._is_rewritten:
            sizes = f"max_line_size = {_LONGEST_RECORD}, buffer_size = {_LONGEST_RECORD}"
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
            if not self._plan["strip_text"]:
                return cell
            padded = f"prefix({cell}, ' ') OR suffix({cell}, ' ')"  # asking is cheaper than trimming
            return f"CASE WHEN {padded} THEN nullif(trim({cell}, ' '), '') ELSE {cell} END"
        stripped = f"trim({cell}, ' \t\u00a0')"
        pattern = literal(f"[ \t\u00a0]*(?:{column_type.pattern})[ \t\u00a0]*")
        converted = _conversion(column_type, cell, stripped)
        misfit = self._raise_misfit(column, cell)
        missing = ", ".join(map(literal, columns.MISSING))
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
            rows = layout.rows(lines, found.delimiter, found.quote, found.skip + 1)
            writer = csv.writer(new)
            writer.writerow(["x"] * len(found.header))
            try:
                writer.writerows(Cleaner(found).clean(rows))
            except layout.Broken as error:
                raise InvalidInput(f"{self.path} is not a table throughout. {error.message}", error.hint) from None
        self.file = self._scratch_file
        self._is_rewritten = True


def _conversion(column_type: ColumnType, cell: str, stripped: str) -> str:
    """SQL that converts a cell to its type, or gives NULL."""
    sql_type = column_type.sql_type
    notation = column_type.notation
    if not notation:
        return f"coalesce(TRY_CAST({cell} AS {sql_type}), TRY_CAST({stripped} AS {sql_type}))"
    if "%" in notation:
        return f"try_strptime({stripped}, {literal(notation)})::{sql_type}"
    # The E of EUR would otherwise be kept as an exponent's.
    digits = f"regexp_replace(replace({stripped}, 'EUR', ''), '[^-+0-9eE{notation}]', '', 'g')"
    sign = f"CASE WHEN regexp_matches({stripped}, '^[^0-9]*[-−(]|-$') THEN -1 ELSE 1 END"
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


class Json(Table):
    """JSON or JSON Lines. The columns come from all records, or from a sample where that is safe and saves time.

    A sample serves if the file is long and the query names only scalar columns, whose values are then checked.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str, scratch_file: str) -> None:
        super().__init__(db, plan, sql, scratch_file)
        self._size = os.path.getsize(self.file)
        self._is_sampled = self._size > _SAMPLED_JSON_BYTES and not self._uses_all_columns

    def revise(self, error: duckdb.Error) -> bool:
        was_sampled = self._is_sampled
        self._is_sampled = False
        return was_sampled

    def _select(self) -> str:
        types = self._detect_types()
        if list(types) == ["json"]:  # DuckDB's name for values that are not records
            return f"FROM {self._read_json('sample_size = -1')}"
        if self._is_sampled:
            used = [name for name in types if self._is_used(name)]
            if not used:  # as in `count(*)`, for which DuckDB still needs a column
                used = list(types)[:1]
            if all(types[name].id in (*_JSON_SCALARS, *_GUESSED_FROM_STRINGS, "varchar") for name in used):
                selected = ", ".join(f"{self._checked(name, types[name].id)} AS {quoted(name)}" for name in used)
                return f"SELECT {selected} FROM {self._read_columns(dict.fromkeys(used, 'VARCHAR'))}"
            self._is_sampled = False
            types = self._detect_types()
        exact_types = {name: self._exact_type(name, detected) for name, detected in types.items()}
        return f"FROM {self._read_columns(exact_types)}"

    def _checked(self, name: str, type_id: str) -> str:
        """SQL that converts a column that was read as text, and raises a misfit if a value is not of the type."""
        column = quoted(name)
        if type_id not in _JSON_SCALARS:
            return column
        fits = f"{column} IS NULL OR regexp_full_match({column}, '{_JSON_SCALARS[type_id]}')"
        return f"CASE WHEN {fits} THEN {column}::{type_id} ELSE {self._raise_misfit(0)} END"

    def _exact_type(self, name: str, detected: Any) -> str:
        """The detected type, changed wherever it would change a value."""
        sql_type = _without_guesses(detected)
        if sql_type == "JSON":
            # A key with values of several types compares as text, unless the query reaches into it.
            is_entered = re.search(rf'{re.escape(name.lower())}"?\s*(\.|->|\[)', self._sql)
            return "JSON" if is_entered else "VARCHAR"
        if "DOUBLE" in sql_type and self._is_used(name):
            return self._without_rounding(name, sql_type)
        return sql_type

    def _without_rounding(self, name: str, sql_type: str) -> str:
        """DuckDB makes doubles of integers past 64 bits, and of long ones beside fractions."""
        column = f"{quoted(name)}::VARCHAR"
        statement = (
            f"SELECT bool_or(regexp_matches({column}, '{_LONG_INTEGER}')),"
            f" bool_and(regexp_full_match({column}, '-?[0-9]{{1,38}}'))"
            f" FROM {self._read_columns({name: 'JSON'})}"
        )
        has_long_integer, all_are_integers = self._db.execute(statement).fetchall()[0]
        if not has_long_integer:
            return sql_type
        if all_are_integers:
            return "HUGEINT"
        # Quoted names are matched too, so that one with DOUBLE in it stays as it is.
        return re.sub(r'("(?:[^"]|"")*")|DOUBLE', lambda match: match[1] or "VARCHAR", sql_type)

    def _detect_types(self) -> dict[str, Any]:
        sample_size = 4096 if self._is_sampled else -1
        reader = self._read_json(f"sample_size = {sample_size}, map_inference_threshold = -1")
        relation = self._db.sql(f"FROM {reader}")
        return dict(zip(relation.columns, relation.types, strict=True))

    def _read_columns(self, types: dict[str, str]) -> str:
        members = ", ".join(f"{literal(name)}: {literal(sql_type)}" for name, sql_type in types.items())
        return self._read_json(f"columns = {{{members}}}")

    def _read_json(self, options: str) -> str:
        json_format = self._plan["json_format"]
        longest = _LONGEST_RECORD // 2
        if json_format == "auto":  # the whole file may be one object
            longest = max(longest, self._size + 1)
        return f"read_json({literal(self.file)}, format = '{json_format}', maximum_object_size = {longest}, {options})"


def _without_guesses(detected: Any) -> str:
    """A type in which JSON's strings stay strings: DuckDB would guess at the order of day and month."""
    if detected.id == "struct":
        members = ", ".join(f"{quoted(name)} {_without_guesses(member)}" for name, member in detected.children)
        return f"STRUCT({members})"
    if detected.id == "list":
        _, item_type = detected.children[0]
        return f"{_without_guesses(item_type)}[]"
    if detected.id == "map":
        _, value_type = detected.children[1]
        return f"MAP(VARCHAR, {_without_guesses(value_type)})"
    return "VARCHAR" if detected.id in _GUESSED_FROM_STRINGS else str(detected)
