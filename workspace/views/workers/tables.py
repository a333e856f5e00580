"""Defining a file as a table in DuckDB. Its own guesses at types are not used where they could change a value."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import duckdb

from workspace.views.formats.ordering import scalars_by_key

LONGEST_RECORD = 32 * 1024 * 1024

_SAMPLED_ROWS = 300


class Note(NamedTuple):
    """Something that an answer must say of a table or, if `column` is given, of one column."""

    text: str
    column: str = ""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Table:
    """One file of a query. It owns the SQL through which DuckDB reads the file, and can revise it after an error.

    `plan` is made by `views/planning.py`. `scratch_file` is a path of this table's own, to which it may write.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str, scratch_file: str) -> None:
        self.name: str = plan["name"]
        self.path: str = plan["path"]
        self.file: str = plan["file"]
        self.is_one_object = False
        self._db = db
        self._plan = plan
        self._sql = sql.lower()
        self._scratch_file = scratch_file
        self._id = os.path.basename(scratch_file)
        self._uses_all_columns = _may_use_unnamed_columns(self._sql, self.name.lower())

    def select(self) -> str:
        """A SELECT that gives the file's rows."""
        raise NotImplementedError

    def revise(self, error: duckdb.Error) -> bool:
        """Change how the file is read, if that may mend the error. True if the query should be tried again."""
        return False

    def notes(self) -> list[Note]:
        """What bears on this query's answer."""
        return []

    def text_samples(self, select: str, wanted: Callable[[str], bool]) -> dict[str, list[str]]:
        """Some values of each column of text, and of each text within a nested column, whose name is wanted."""
        relation = self._db.sql(select)
        columns = [
            f"to_json({quoted(name)})::VARCHAR AS {quoted(name)}"
            for name, column_type in zip(relation.columns, relation.types, strict=True)
            if wanted(name) and "VARCHAR" in str(column_type)
        ]
        samples: dict[str, list[str]] = {}
        if columns:
            rows = self._db.sql(f"SELECT {', '.join(columns)} FROM ({select}) LIMIT {_SAMPLED_ROWS}")
            for row in rows.fetchall():
                for name, cell in zip(rows.columns, row, strict=True):
                    for key, value in scalars_by_key(name, json.loads(cell or "null")):
                        if isinstance(value, str):
                            samples.setdefault(key, []).append(value)
        return {key: texts[:1000] for key, texts in samples.items() if wanted(key)}

    def _is_used(self, column: str) -> bool:
        return self._uses_all_columns or column.lower().replace('"', '""') in self._sql

    def _raise_misfit(self, column: int, value: str = "''") -> str:
        """SQL that fails with a message that names a value that does not fit. `value` is an SQL expression."""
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

    def select(self) -> str:
        return f"FROM read_parquet({literal(self.file)})"


class Lines(Table):
    """A text as the columns `n` and `line`. The file has a JSON record for each run of lines."""

    def select(self) -> str:
        longest = max(LONGEST_RECORD // 2, self._plan["longest_record"] + 1)
        runs = (
            f"read_json({literal(self.file)}, format = 'newline_delimited', maximum_object_size = {longest},"
            " columns = {first: 'BIGINT', lines: 'VARCHAR[]'})"
        )
        return f"SELECT first + generate_subscripts(lines, 1) - 1 AS n, unnest(lines) AS line FROM {runs}"
