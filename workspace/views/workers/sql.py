"""Running one SELECT in DuckDB, which can reach nothing but its tables."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Iterator
from typing import Any

import duckdb

from workspace.errors import InvalidInput
from workspace.views.workers.limits import FILE_BYTES, MEMORY_BYTES, out_of_memory
from workspace.views.workers.tables import Delimited, Json, Parquet, Table, literal, quoted
from workspace.views.workers.window import Window

_KINDS: dict[str, type[Table]] = {"csv": Delimited, "json": Json, "parquet": Parquet}
_COPY_OPTIONS = {"csv": "FORMAT csv", "tsv": "FORMAT csv, DELIMITER '\t'", "parquet": "FORMAT parquet"}
_COPY_OPTIONS |= {"json": "FORMAT json, ARRAY true", "jsonl": "FORMAT json"}
_OWN_LINES = re.compile(r"\n+(?:LINE \d+:|Possible |Try |Candidate |\s*Candidate functions).*", re.DOTALL)


def work(messages: Iterator[Any]) -> dict[str, object]:
    request = next(messages)
    db = _connect(request["folder"], [plan["file"] for plan in request["tables"]])
    _check(db, request["sql"])
    tables = [
        _KINDS[plan["kind"]](db, {**plan, "scratch": f"{request['folder']}/own{number}"}, request["sql"])
        for number, plan in enumerate(request["tables"])
    ]
    while True:
        try:
            for table in tables:
                table.define()
            return {**_answer(db, request), "doubts": [doubt for table in tables for doubt in table.doubts()]}
        except (duckdb.OutOfMemoryException, MemoryError):
            raise out_of_memory("The query") from None
        except duckdb.Error as error:
            # A long file's types come from its beginning, and are checked as it is read. A miss corrects them.
            if not any([table.reconsider(error) for table in tables]):  # noqa: C419
                raise _explained(db, error, tables, request["folder"]) from None


def _connect(folder: str, files: list[str]) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "allow_community_extensions": False,
            "allow_persistent_secrets": False,
            "python_enable_replacements": False,
            "memory_limit": f"{MEMORY_BYTES // 2}B",
            "temp_directory": f"{folder}/spill",
            "max_temp_directory_size": f"{FILE_BYTES}B",
            "threads": min(8, os.cpu_count() or 1),
        }
    )
    db.execute(
        f"SET allowed_directories = [{literal(folder + os.sep)}]; SET TimeZone = 'UTC';"
        f"SET allowed_paths = [{', '.join(map(literal, files))}];"
        "SET enable_progress_bar = false; SET enable_external_access = false; SET lock_configuration = true"
    )
    return db


def _check(db: duckdb.DuckDBPyConnection, sql: str) -> None:
    try:
        statements = db.extract_statements(sql)
    except duckdb.Error as error:
        raise InvalidInput(
            _message(error), 'write DuckDB SQL on the table t, with "double quotes" around odd column names.'
        ) from None
    if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
        raise InvalidInput(
            "A query is one SELECT statement.", "to keep a result, use `save_as`. PIVOT needs its IN list."
        )


def _answer(db: duckdb.DuckDBPyConnection, request: dict[str, Any]) -> dict[str, object]:
    text = request["sql"].encode()
    end = next((at for at, _ in duckdb.tokenize(request["sql"]) if at and text[at : at + 1] == b";"), None)
    result = db.sql(text[:end].decode())
    names, count = result.columns, None
    if request["save"]:
        db.execute(f"CREATE OR REPLACE TABLE __result AS FROM ({result.project('*').sql_query()})")
        result = db.table("__result")
        count = result.shape[0]
        kind = request["save_format"]
        columns = ", ".join(
            f"{_saved(at, column_type, kind)} AS {quoted(name)}"
            for at, (name, column_type) in enumerate(zip(result.columns, result.types, strict=True), 1)
        )
        db.execute(f"COPY (SELECT {columns} FROM __result) TO {literal(request['save'])} ({_COPY_OPTIONS[kind]})")
    window = Window(request["offset"], request["max_chars"])
    window.add(_line(names))
    as_text = result.project(", ".join(_as_text(at, column_type) for at, column_type in enumerate(result.types, 1)))
    db.execute(as_text.sql_query())  # streams, where fetching from the relation would run it to its end
    while not window.full and (rows := db.fetchmany(256)):
        for row in rows:
            window.add(_line(row))
    return {**window.result(), "count": count}


def _as_text(position: int, column_type: Any) -> str:
    """SQL spells the values, so that no integer is rounded on its way through Python."""
    if str(column_type) == "JSON":
        return f"#{position} ->> '$'"
    nested = column_type.id in ("struct", "list", "array", "map", "union")
    return f"to_json(#{position})::VARCHAR" if nested else f"#{position}::VARCHAR"


def _saved(position: int, column_type: Any, kind: str) -> str:
    if kind in ("csv", "tsv"):
        return _as_text(position, column_type)
    rounded = kind == "parquet" and column_type.id in ("hugeint", "uhugeint")  # DuckDB would write it as a double
    return f"#{position}::DECIMAL(38)" if rounded else f"#{position}"


def _line(cells: Any) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(cells)  # it quotes what is in its line end, so that is cut only afterwards
    return line.getvalue()[:-2] + "\n"


def _message(error: duckdb.Error) -> str:
    return " ".join(_OWN_LINES.sub("", str(error)).split())[:400]


def _explained(db: duckdb.DuckDBPyConnection, error: duckdb.Error, tables: list[Table], folder: str) -> InvalidInput:
    message = _message(error)
    for table in tables:
        message = message.replace(table.file, table.path)
    message = message.replace(folder, "")
    if isinstance(error, duckdb.PermissionException):
        return InvalidInput(
            "A query cannot read files or the network.", "use the table t, and add others with `tables`."
        )
    if "Malformed JSON" in message:
        return InvalidInput(message, "its preview says where it breaks; read or grep it as text.")
    if not isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        return InvalidInput(
            message, "preview it to see how it is read; TRY_CAST gives null for a value that does not fit."
        )
    wanted = (re.findall(r'"([^"]+)"', message) or [""])[-1].lower()
    hints = [f"{table.name} has {_columns(db, table, wanted, 900 // len(tables))}." for table in tables]
    return InvalidInput(
        message, " ".join([*hints, *(f"{doubt}." for table in tables for doubt in table.doubts())])[:1500]
    )


def _columns(db: duckdb.DuckDBPyConnection, table: Table, wanted: str, room: int) -> str:
    """A table's columns. If not all fit, those most like the one that was asked for."""
    from difflib import SequenceMatcher

    try:
        names = db.table(quoted(table.name)).columns
    except duckdb.Error:
        return "no columns that can be read"
    if len(", ".join(map(quoted, names))) <= room:
        return ", ".join(map(quoted, names))
    names.sort(key=lambda name: -SequenceMatcher(None, name.lower()[:100], wanted[:100]).ratio())
    shown = ", ".join(map(quoted, names))[:room].rpartition(", ")[0]
    return f"{shown} and more, {len(names):,} in all, which `DESCRIBE {table.name}` lists"
