"""JSON, and the tables of a SQLite file, as tables in DuckDB."""

from __future__ import annotations

import mmap
import os
import re
import sqlite3
from typing import Any

import duckdb

from workspace.errors import InvalidInput
from workspace.views.formats import loose_json, nonfinite, sqlite
from workspace.views.formats.document import DOCUMENT_CHARS
from workspace.views.workers.tables import LONGEST_RECORD, Note, Table, literal, quoted

_SAMPLED_JSON_BYTES = 8_000_000
_LONG_INTEGER = r"(^|[:,\[])-?[0-9]{16,}($|[,\]}])"
_JSON_SCALARS = {
    "bigint": "-?[0-9]{1,18}",
    "double": r"-?[0-9]{1,15}(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "boolean": "true|false",
}
_GUESSED_FROM_STRINGS = ("date", "time", "timestamp", "timestamp with time zone", "uuid")


class Json(Table):
    """JSON or JSON Lines. The columns come from all records, or from a sample where that is safe and saves time.

    A sample serves if the file is long and the query names only scalar columns, whose values are then checked.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str, scratch_file: str) -> None:
        super().__init__(db, plan, sql, scratch_file)
        self._size = os.path.getsize(self.file)
        self._is_sampled = self._size > _SAMPLED_JSON_BYTES and not self._uses_all_columns
        self._json_format: str = plan["json_format"]
        self._may_be_loose: bool = plan["may_be_loose"]
        self._has_checked_numbers = False
        self._notes: list[Note] = []

    def notes(self) -> list[Note]:
        return self._notes

    def revise(self, error: duckdb.Error) -> bool:
        was_sampled = self._is_sampled
        self._is_sampled = False
        is_about_the_file = isinstance(error, duckdb.InvalidInputException) and self.file in str(error)
        return (is_about_the_file and self._convert()) or was_sampled

    def _convert(self) -> bool:
        """Read the file as what tools return in place of JSON, if that was not tried yet. True if it can be."""
        if not self._may_be_loose or self._size > DOCUMENT_CHARS:
            return False
        self._may_be_loose = False
        with open(self.file, encoding="utf-8", errors="replace") as file:
            data = loose_json.parse(file.read(), self.path, may_be_yaml=False)
        if data is None:
            return False
        self.file = f"{self._scratch_file}.json"
        with open(self.file, "w", encoding="utf-8", errors="replace") as file:
            file.write(data.text)
        self._size = os.path.getsize(self.file)
        self._json_format = "newline_delimited" if data.is_lines else "array" if data.text[0] == "[" else "auto"
        self._has_checked_numbers = False
        self._notes = [Note(f"was read as {data.how}")]
        return True

    def _replace_nan(self) -> None:
        """Read a copy with null for NaN, if the file has any."""
        self._has_checked_numbers = True
        if not self._size:
            return
        with open(self.file, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.find(b"NaN") < 0 and data.find(b"Infinity") < 0:
                return
        found: set[str] = set()
        copy = f"{self._scratch_file}.{'loose' if self.file.endswith('.json') else 'strict'}"
        with open(self.file, encoding="latin-1") as old, open(copy, "w", encoding="latin-1") as new:  # any bytes pass
            while lines := old.read(1024 * 1024) + old.readline():
                new.write(nonfinite.nan_as_null(lines, found))
        self.file = copy
        self._size = os.path.getsize(copy)
        if "NaN" in found:
            self._notes.append(Note("has NaN, which was read as null"))
        if "Infinity" in found:
            self._notes.append(Note("has Infinity, which sums and comparisons take as such"))

    def select(self) -> str:
        self.is_one_object = self._json_format == "auto"
        if not self._is_sampled and not self._has_checked_numbers:
            self._replace_nan()
        types = self._detect_types()
        if list(types) == ["json"]:  # DuckDB's name for values that are not records
            are_pages = self._json_format == "newline_delimited" and re.fullmatch(r"STRUCT.*\[\]", str(types["json"]))
            if are_pages and "json" not in self._sql and self._convert():
                return self.select()
            return f"FROM {self._read_json('sample_size = -1')}"
        if self._is_sampled:
            used = [name for name in types if self._is_used(name)]
            if not used:  # as in `count(*)`, for which DuckDB still needs a column
                used = list(types)[:1]
            if all(types[name].id in (*_JSON_SCALARS, *_GUESSED_FROM_STRINGS, "varchar") for name in used):
                selected = ", ".join(f"{self._checked(name, types[name].id)} AS {quoted(name)}" for name in used)
                return f"SELECT {selected} FROM {self._read_columns(dict.fromkeys(used, 'VARCHAR'))}"
            self._is_sampled = False
            return self.select()
        exact_types = {name: self._exact_type(name, detected) for name, detected in types.items()}
        return f"FROM {self._read_columns(exact_types)}"

    def _checked(self, name: str, type_id: str) -> str:
        """SQL that converts a column that was read as text, and raises a misfit if a value is not of the type."""
        column = quoted(name)
        if type_id not in _JSON_SCALARS:
            return f"CASE WHEN {column} = 'NaN' THEN {self._raise_misfit(0)} ELSE {column} END"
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
        json_format = self._json_format
        longest = LONGEST_RECORD // 2
        if json_format == "auto":  # the whole file may be one object
            longest = max(longest, self._size + 1)
        return f"read_json({literal(self.file)}, format = '{json_format}', maximum_object_size = {longest}, {options})"


class Sqlite(Json):
    """One table of a SQLite file. Its rows go through JSON, since SQLite's types belong to values, as JSON's do."""

    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str, scratch_file: str) -> None:
        try:
            with open(scratch_file, "w", encoding="utf-8") as rows:
                self._columns = sqlite.export(plan["file"], plan["table"], rows)
            ignores_case = sqlite.ignores_case(plan["file"], plan["table"])
        except sqlite3.Error as error:
            raise InvalidInput(
                f"The table {plan['table']} of {plan['path']} cannot be read: {error}.", "preview it for the others."
            ) from None
        exported = {**plan, "file": scratch_file, "json_format": "newline_delimited", "may_be_loose": False}
        super().__init__(db, exported, sql, scratch_file)
        if ignores_case:
            self._notes.append(Note("declares COLLATE NOCASE, which holds here only where the query says it too"))

    def select(self) -> str:
        if self._size:
            return super().select()
        return f"SELECT {', '.join(f'NULL AS {quoted(name)}' for name in self._columns)} WHERE false"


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
