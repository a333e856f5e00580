"""The views that a query sees, and what its answer must say of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import duckdb

from workspace.views.formats.document import first_few
from workspace.views.formats.ordering import misordered_example
from workspace.views.workers.tables import Note, Table, literal, quoted

_STRING = re.compile(r"'(?:[^']|'')*'")
_ORDERS = re.compile(
    r"\border\s+by\b|\bbetween\b|<(?!>)|(?<![-<=>])>|\b(?:(?:arg_?|list_)?m(?:ax|in)(?:_by)?|greatest|least|median"
    r"|quantile\w*|\w+_sort)\s*\("
)
_ORDERS_UNNAMED = re.compile(r"^\s*summarize\b|\bcolumns\s*\(|\border\s+by\s+(?:all|[0-9])")


class View:
    """One name in a query. It stands for one file or, with `is_glob`, for the rows of several, each with its path."""

    def __init__(self, db: duckdb.DuckDBPyConnection, tables: list[Table], sql: str, is_glob: bool) -> None:
        self.name = tables[0].name
        self.tables = tables
        self._db = db
        self._sql = _STRING.sub("''", sql.lower())
        self._is_glob = is_glob
        self._selects: list[str] = []
        self._glob_notes: list[str] = []

    def define(self) -> None:
        self._selects = [table.select() for table in self.tables]
        select = self._union() if self._is_glob else self._selects[0]
        self._db.execute(f"CREATE OR REPLACE VIEW {quoted(self.name)} AS {select}")

    def notes(self, *, has_failed: bool = False) -> list[str]:
        """Warnings first. After a failure no rows are read, since that might fail again."""
        found = [(table, note) for table in self.tables for note in table.notes()]
        if not has_failed:
            found = [*self._notes_on_order(), *found]
        columns_by_text: dict[str, list[str]] = {}
        files_by_text: dict[str, list[str]] = {}
        for table, note in found:
            if note.column:
                place = f" in {table.path}" if self._is_glob and note.text.startswith("kept") else ""
                columns_by_text.setdefault(note.text, []).append(f"{quoted(note.column)}{place}")
            else:
                files_by_text.setdefault(note.text, []).append(table.path if self._is_glob else self.name)
        notes = [f"{first_few(list(dict.fromkeys(names)))}: {text}" for text, names in columns_by_text.items()]
        notes += [f"{first_few(names)} {text}" for text, names in files_by_text.items()]
        return notes + self._glob_notes + self._hint_at_unnest(has_failed)

    def column_list(self, wanted: str, budget: int) -> str:
        """The columns. If not all fit, those most like the one that was asked for."""
        from difflib import SequenceMatcher

        names = list(self._types())
        if not names:
            return "no columns that can be read"
        if len(", ".join(map(quoted, names))) <= budget:
            return ", ".join(map(quoted, names))
        names.sort(key=lambda name: -SequenceMatcher(None, name.lower()[:100], wanted[:100]).ratio())
        shown = ", ".join(map(quoted, names))[:budget].rpartition(", ")[0]
        return f"{shown} and more, {len(names):,} in all, which `DESCRIBE {self.name}` lists"

    def _union(self) -> str:
        relations = map(self._db.sql, self._selects)
        files = [dict(zip(map(str.lower, one.columns), one.types, strict=True)) for one in relations]
        names = list(dict.fromkeys(name for columns in files for name in columns))
        file_column = "file"
        while file_column in names:
            file_column = f"_{file_column}"
        count = "1 file" if len(files) == 1 else f"{len(files):,} files"
        self._glob_notes = [f"{self.name} has the rows of {count}, each with its path in {file_column}"]
        for name in filter(self._is_named, names):
            lacking = [table.path for table, columns in zip(self.tables, files, strict=True) if name not in columns]
            if lacking:
                self._glob_notes.append(f"{quoted(name)} is not in {first_few(lacking, 3)}, whose rows have null")
            kinds = {columns[name].id for columns in files if name in columns}
            if len(kinds) > 1 and "varchar" in kinds:
                self._glob_notes.append(f"{quoted(name)} is text or empty in some files, and so is text in all")
        return " UNION ALL BY NAME ".join(
            f"(SELECT {literal(table.path)} AS {file_column}, * FROM ({select}))"
            for table, select in zip(self.tables, self._selects, strict=True)
        )

    def _is_named(self, column: str) -> bool:
        name = re.escape(column.lower().replace('"', '""'))
        return bool(re.search(rf"(?<!\w){name}(?!\w)", self._sql))

    def _notes_on_order(self) -> Iterator[tuple[Table, Note]]:
        """Names the texts that are mostly numbers or dates, if the query may order or compare them as they are."""
        may_order_any = bool(_ORDERS_UNNAMED.search(self._sql) and re.search(r"summarize|(?<!\()\*|columns", self._sql))
        may_order_any = may_order_any or bool(re.match(r"\s*from\b.*\border\s+by\s+(all|[0-9])", self._sql, re.DOTALL))
        if not may_order_any and not _ORDERS.search(self._sql):
            return
        named = set()
        for table, select in list(zip(self.tables, self._selects, strict=True))[:20]:
            try:
                samples = table.text_samples(select, lambda name: may_order_any or self._is_used_as_text(name))
            except duckdb.Error:  # in rows or a table that the query itself did not read
                continue
            for name, texts in samples.items():
                example = misordered_example(texts)
                if example and name not in named:
                    named.add(name)
                    text = f"text such as {example[:30]!r}, which is ordered and compared by the alphabet unless cast"
                    yield table, Note(text, name)

    def _is_used_as_text(self, column: str) -> bool:
        name = re.escape(column.lower().replace('"', '""'))
        uses = len(re.findall(rf"(?<!\w){name}(?!\w)", self._sql))
        casts = len(re.findall(rf'cast\s*\(\s*[\w.]*?"?{name}"?\s+as\b|(?<!\w){name}"?\s*::', self._sql))
        return uses > casts

    def _hint_at_unnest(self, has_failed: bool) -> list[str]:
        """For a query that failed, or that counts the one row of a file whose records are in an array within it."""
        if "unnest" in self._sql or not (has_failed or all(table.is_one_object for table in self.tables)):
            return []
        arrays = [path for name, found in self._types().items() for path in _arrays_of_objects(quoted(name), found)]
        if not arrays:
            return []
        named = [path for path in arrays if self._is_named(path.rpartition(".")[2].strip('"'))]
        if named and not has_failed:
            return []
        path = (named or arrays)[0]
        rows = f"FROM (SELECT unnest({path}, max_depth := 2) FROM {self.name})"
        return [f"{path} is an array within a row of {self.name}; for a row of each item, use {rows}"]

    def _types(self) -> dict[str, Any]:
        try:
            view = self._db.table(quoted(self.name))
            return dict(zip(view.columns, view.types, strict=True))
        except duckdb.Error:
            return {}


def _arrays_of_objects(path: str, column_type: Any) -> Iterator[str]:
    if column_type.id == "struct":
        for name, member in column_type.children:
            yield from _arrays_of_objects(f"{path}.{quoted(name)}", member)
    elif column_type.id == "list" and column_type.children[0][1].id == "struct":
        yield path
