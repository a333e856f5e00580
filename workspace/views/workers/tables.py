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
from workspace.views.formats.columns import Kind
from workspace.views.formats.layout import Cleaner, Layout

_MISFIT = re.compile(r"misfit ([^ ]+) ([0-9]+) (.*)", re.DOTALL)
_LONGEST_RECORD = 32 * 1024 * 1024
_QUICK_JSON_BYTES = 8_000_000
_LONG_INTEGER = r"(^|[:,\[])-?[0-9]{16,}($|[,\]}])"
_JSON_SCALARS = {"bigint": "-?[0-9]{1,18}", "double": r"-?[0-9]{1,15}(\.[0-9]+)?([eE][-+]?[0-9]+)?"}
_JSON_SCALARS |= {"boolean": "true|false"}
_FROM_STRINGS = ("date", "time", "timestamp", "timestamp with time zone", "uuid")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Table:
    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str) -> None:
        self.name: str = plan["name"]
        self.path: str = plan["path"]
        self.file: str = plan["file"]
        self._db, self._plan, self._sql = db, plan, sql.lower()
        self._mark = os.path.basename(plan["scratch"])
        # Whether the query may use columns that it does not name.
        bare = re.sub(rf'(from|join)\s+"?{re.escape(self.name.lower())}\b|\(\s*\*\s*\)', "", self._sql)
        self._uses_all = not self._sql.lstrip().startswith("select") or bool(
            re.search(rf"\*|columns\s*\(|\b{re.escape(self.name.lower())}\b(?!\.)", bare)
        )

    def define(self) -> None:
        self._db.execute(f"CREATE OR REPLACE VIEW {quoted(self.name)} AS {self._select()}")

    def reconsider(self, error: duckdb.Error) -> bool:
        """Learn from an error. True if the query should be tried again."""
        return False

    def doubts(self) -> list[str]:
        return []

    def _select(self) -> str:
        raise NotImplementedError

    def _is_used(self, column: str) -> bool:
        return self._uses_all or column.lower().replace('"', '""') in self._sql

    def _misfit(self, index: int, value: str) -> str:
        return f"error('misfit {self._mark} {index} ' || {value})"


class Parquet(Table):
    def _select(self) -> str:
        return f"FROM read_parquet({literal(self.file)})"


class Delimited(Table):
    """DuckDB reads a long, tidy file as it stands. Any other is first written out again, as the preview read it."""

    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str) -> None:
        super().__init__(db, plan, sql)
        self._layout = Layout(*plan["layout"])
        self._kinds = [Kind(*kind) for kind in plan["kinds"]]
        self._rewritten, self._lines_before = False, 1
        if not plan["bare"]:
            self._trim()
        if plan["whole"] or not plan["tidy"] or plan["witness"] is None:
            self._rewrite()

    def reconsider(self, error: duckdb.Error) -> bool:
        plan, misfit = self._plan, _MISFIT.search(str(error))
        if misfit and misfit[1] != self._mark:
            return False
        if misfit and (index := int(misfit[2])) < len(self._kinds) and misfit[3] != self._layout.header[index]:
            before = self._kinds[index]
            plan["values"][index].add(misfit[3])
            self._kinds[index] = columns.kinds(plan["values"], plan["decimal"], plan["dates"], plan["usual"])[index]
            if self._kinds[index] == before:
                self._kinds[index] = Kind(doubt=f"kept as text because of {misfit[3][:40]!r}")
            return self._kinds[index] != before
        if self._rewritten or not isinstance(error, duckdb.InvalidInputException):
            return False
        self._rewrite()
        return True

    def doubts(self) -> list[str]:
        pairs = zip(self._plan["names"], self._kinds, strict=True)
        return [f"{quoted(name)}: {kind.doubt}" for name, kind in pairs if kind.doubt and self._is_used(name)]

    def _select(self) -> str:
        names, found = self._plan["names"], self._layout
        cells = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(names)))
        chosen = ", ".join(f"{self._typed(at)} AS {quoted(name)}" for at, name in enumerate(names) if name)
        source = f"read_csv({literal(self.file)}, columns = {{{cells}}}, auto_detect = false, header = false, skip = 1"
        if self._rewritten:
            sizes = f"max_line_size = {_LONGEST_RECORD}, buffer_size = {_LONGEST_RECORD}"
            return f"""SELECT {chosen} FROM {source}, delim = ',', quote = '"', escape = '"', {sizes})"""
        # A column that has been full so far stands witness for empty rows and repeated headers further on.
        witness, quote = self._plan["witness"], literal(found.quote)
        return (
            f"SELECT {chosen} FROM {source}, delim = {literal(found.delimiter)}, quote = {quote}, escape = {quote})"
            f" WHERE CASE WHEN c{witness} <> {literal(found.header[witness])} THEN true"
            f" ELSE {self._misfit(len(names), literal(''))} END"
        )

    def _typed(self, at: int) -> str:
        kind, cell = self._kinds[at], f"c{at}"
        if kind.type == "VARCHAR":
            padded = f"prefix({cell}, ' ') OR suffix({cell}, ' ')"  # asking is cheaper than trimming
            trimmed = f"CASE WHEN {padded} THEN nullif(trim({cell}, ' '), '') ELSE {cell} END"
            return trimmed if self._plan["trim"] else cell
        bare = f"trim({cell}, ' \t\u00a0')"
        if "%" in kind.spelling:
            value = f"try_strptime({bare}, {literal(kind.spelling)})::{kind.type}"
        elif kind.spelling:
            digits = f"regexp_replace(replace({bare}, 'EUR', ''), '[^-+0-9eE{kind.spelling}]', '', 'g')"
            sign = f"CASE WHEN regexp_matches({bare}, '^[^0-9]*[-−(]|-$') THEN -1 ELSE 1 END"
            value = f"{sign} * TRY_CAST(replace(trim({digits}, '+-'), ',', '.') AS {kind.type})"
        else:
            value = f"TRY_CAST({cell} AS {kind.type})"
        misfit, missing = self._misfit(at, cell), ", ".join(map(literal, columns.MISSING))
        pattern = literal(f"[ \t\u00a0]*(?:{kind.pattern})[ \t\u00a0]*")
        fits = f"regexp_full_match({cell}, {pattern})"
        if not kind.spelling:
            value = f"coalesce({value}, TRY_CAST({bare} AS {kind.type}))"
        return (
            f"CASE WHEN {fits} THEN coalesce({value}, {misfit})"
            f" WHEN {cell} IS NULL OR lower({bare}) IN ({missing}) THEN NULL ELSE {misfit} END"
        )

    def _trim(self) -> None:
        """Cut the footer off the copy, and make one line of whatever precedes the first row."""
        with open(self.file, "r+b") as file:
            if not os.fstat(file.fileno()).st_size:
                return
            with mmap.mmap(file.fileno(), 0) as data:
                start, end = 0, len(data)
                for _ in range(self._layout.skip):
                    start = data.find(b"\n", start) + 1 or end
                for _ in range(self._plan["footer_lines"]):
                    end = data.rfind(b"\n", 0, max(0, end - 1)) + 1
                kept = len(data[:start].rstrip(b"\r\n"))
                ending = b"\r\n" if data[max(0, start - 2) : start] == b"\r\n" else b"\n"
                if kept and start < len(data):
                    data[:start] = b"x" * (start - len(ending)) + ending
            file.truncate(max(start, end))
        self._plan["tidy"] &= kept > 0
        self._lines_before = 1 if kept and start < end else self._layout.skip

    def _rewrite(self) -> None:
        found, tidied = self._layout, self._plan["scratch"]
        with open(self.file, encoding="utf-8", errors="replace", newline="") as old:
            lines = (line.replace("\0", "") for line in islice(old, self._lines_before, None))
            with open(tidied, "w", encoding="utf-8", newline="") as new:
                writer = csv.writer(new)
                writer.writerow(["x"] * len(found.header))
                try:
                    writer.writerows(
                        Cleaner(found).clean(layout.rows(lines, found.delimiter, found.quote, found.skip + 1))
                    )
                except layout.Broken as error:
                    raise InvalidInput(f"{self.path} is not a table throughout. {error.message}", error.hint) from None
        self.file, self._rewritten = tidied, True


class Json(Table):
    """Columns come from all records, unless the file is long and the query names only plain columns of its first."""

    def __init__(self, db: duckdb.DuckDBPyConnection, plan: dict[str, Any], sql: str) -> None:
        super().__init__(db, plan, sql)
        self._size = os.path.getsize(self.file)
        self._quick = self._size > _QUICK_JSON_BYTES and not self._uses_all

    def reconsider(self, error: duckdb.Error) -> bool:
        was_quick, self._quick = self._quick, False
        return was_quick

    def _select(self) -> str:
        types = self._detect(4096 if self._quick else -1)
        if list(types) == ["json"]:  # DuckDB's name for values that are not records
            return f"FROM {self._read('sample_size = -1')}"
        used = {name: kind for name, kind in types.items() if self._is_used(name)} or dict([*types.items()][:1])
        if self._quick and all(kind.id in (*_JSON_SCALARS, *_FROM_STRINGS, "varchar") for kind in used.values()):
            chosen = ", ".join(f"{self._checked(name, kind.id)} AS {quoted(name)}" for name, kind in used.items())
            return f"SELECT {chosen} FROM {self._columns(dict.fromkeys(used, 'VARCHAR'))}"
        if self._quick:
            self._quick, types = False, self._detect(-1)
        return f"FROM {self._columns(self._exact({name: _without_guesses(kind) for name, kind in types.items()}))}"

    def _checked(self, name: str, kind: str) -> str:
        if kind not in _JSON_SCALARS:
            return quoted(name)
        fits = f"{quoted(name)} IS NULL OR regexp_full_match({quoted(name)}, '{_JSON_SCALARS[kind]}')"
        return f"CASE WHEN {fits} THEN {quoted(name)}::{kind} ELSE {self._misfit(0, literal(''))} END"

    def _exact(self, types: dict[str, str]) -> dict[str, str]:
        """DuckDB makes doubles of integers past 64 bits, and of long ones beside fractions."""
        for name, kind in types.items():  # a key with values of several types compares as text, unless it is entered
            if kind == "JSON" and not re.search(rf'{re.escape(name.lower())}"?\s*(\.|->|\[)', self._sql):
                types[name] = "VARCHAR"
        for name in [name for name, kind in types.items() if "DOUBLE" in kind and self._is_used(name)]:
            column = f"{quoted(name)}::VARCHAR"
            tests = f"bool_or(regexp_matches({column}, '{_LONG_INTEGER}'))"
            tests += f", bool_and(regexp_full_match({column}, '-?[0-9]{{1,38}}'))"
            ((long, whole),) = self._db.execute(f"SELECT {tests} FROM {self._columns({name: 'JSON'})}").fetchall()
            if long:
                types[name] = (
                    "HUGEINT" if whole else re.sub(r'("(?:[^"]|"")*")|DOUBLE', lambda m: m[1] or "VARCHAR", types[name])
                )
        return types

    def _detect(self, sample: int) -> dict[str, Any]:
        found = self._db.sql(f"FROM {self._read(f'sample_size = {sample}, map_inference_threshold = -1')}")
        return dict(zip(found.columns, found.types, strict=True))

    def _columns(self, types: dict[str, str]) -> str:
        return self._read(
            "columns = {" + ", ".join(f"{literal(name)}: {literal(kind)}" for name, kind in types.items()) + "}"
        )

    def _read(self, options: str) -> str:
        longest = _LONGEST_RECORD // 2 if self._plan["form"] != "auto" else max(self._size + 1, _LONGEST_RECORD // 2)
        fixed = f"format = '{self._plan['form']}', maximum_object_size = {longest}"
        return f"read_json({literal(self.file)}, {fixed}, {options})"


def _without_guesses(kind: Any) -> str:
    """A type in which JSON's strings stay strings: DuckDB would guess at the order of day and month."""
    if kind.id == "struct":
        return f"STRUCT({', '.join(f'{quoted(name)} {_without_guesses(inner)}' for name, inner in kind.children)})"
    if kind.id == "list":
        return f"{_without_guesses(kind.children[0][1])}[]"
    if kind.id == "map":
        return f"MAP(VARCHAR, {_without_guesses(kind.children[1][1])})"
    return "VARCHAR" if kind.id in _FROM_STRINGS else str(kind)
