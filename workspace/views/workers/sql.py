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
from workspace.views.workers.delimited import Delimited
from workspace.views.workers.json_tables import Json, Sqlite
from workspace.views.workers.limits import FILE_BYTES, MEMORY_BYTES, out_of_memory
from workspace.views.workers.tables import Lines, Parquet, Table, literal, quoted
from workspace.views.workers.views import View
from workspace.views.workers.window import Window

_TABLE_CLASSES: dict[str, type[Table]] = {
    "csv": Delimited,
    "json": Json,
    "parquet": Parquet,
    "sqlite": Sqlite,
    "lines": Lines,
}
_COPY_OPTIONS = {
    "csv": "FORMAT csv",
    "tsv": "FORMAT csv, DELIMITER '\t'",
    "parquet": "FORMAT parquet",
    "json": "FORMAT json, ARRAY true",
    "jsonl": "FORMAT json",
}
# DuckDB's advice, which is about the views and options that are defined here and would mislead the caller.
_ADVICE_LINES = re.compile(r"\n+(?:LINE \d+:|Possible |Try |Candidate |\s*Candidate functions).*", re.DOTALL)


def work(messages: Iterator[Any]) -> dict[str, object]:
    request = next(messages)
    folder = request["folder"]
    db = _connect(folder, [plan["file"] for plan in request["tables"]])
    _check_is_one_select(db, request["sql"])
    tables = []
    for number, plan in enumerate(request["tables"]):
        table_class = _TABLE_CLASSES[plan["kind"]]
        tables.append(table_class(db, plan, request["sql"], scratch_file=f"{folder}/own{number}"))
    views = [
        View(db, [table for table in tables if table.name == name], request["sql"], name in request["globs"])
        for name in dict.fromkeys(table.name for table in tables)
    ]
    while True:
        try:
            for view in views:
                view.define()
            return {**_answer(db, request), "warnings": [note for view in views for note in view.notes()]}
        except (duckdb.OutOfMemoryException, MemoryError):
            raise out_of_memory("The query") from None
        except duckdb.Error as error:
            # A long file's types come from its beginning, and are checked as it is read. A miss corrects them.
            revised = [table.revise(error) for table in tables]
            if not any(revised):
                raise _explain(error, views, folder) from None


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


def _check_is_one_select(db: duckdb.DuckDBPyConnection, sql: str) -> None:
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
    result = db.sql(_without_semicolon(request["sql"]))
    names = result.columns
    count = None
    if request["result_file"]:
        # The query runs once, so that what is shown is what was saved.
        db.execute(f"CREATE OR REPLACE TABLE __result AS FROM ({result.project('*').sql_query()})")
        result = db.table("__result")
        count = result.shape[0]
        _save(db, result, request["result_file"], request["save_format"])
    window = Window(request["offset"], request["max_chars"])
    window.add(_csv_line(names))
    columns = [_as_text(position, column_type) for position, column_type in enumerate(result.types, 1)]
    # This streams, where fetching from the relation would run it to its end.
    db.execute(result.project(", ".join(columns)).sql_query())
    while not window.full:
        rows = db.fetchmany(256)
        if not rows:
            break
        for row in rows:
            window.add(_csv_line(row))
    return {**window.result(), "count": count}


def _without_semicolon(sql: str) -> str:
    data = sql.encode()  # the tokenizer counts in bytes
    for offset, _ in duckdb.tokenize(sql):
        if offset > 0 and data.startswith(b";", offset):
            return data[:offset].decode()
    return sql


def _save(db: duckdb.DuckDBPyConnection, result: duckdb.DuckDBPyRelation, file: str, save_format: str) -> None:
    """Write the table `__result`, which `result` describes, to a file."""
    columns = []
    for position, (name, column_type) in enumerate(zip(result.columns, result.types, strict=True), 1):
        columns.append(f"{_as_saved(position, column_type, save_format)} AS {quoted(name)}")
    db.execute(f"COPY (SELECT {', '.join(columns)} FROM __result) TO {literal(file)} ({_COPY_OPTIONS[save_format]})")


def _as_text(position: int, column_type: Any) -> str:
    """SQL makes text of the values, so that no integer is rounded on its way through Python."""
    if str(column_type) == "JSON":
        return f"#{position} ->> '$'"
    nested = column_type.id in ("struct", "list", "array", "map", "union")
    return f"to_json(#{position})::VARCHAR" if nested else f"#{position}::VARCHAR"


def _as_saved(position: int, column_type: Any, save_format: str) -> str:
    if save_format in ("csv", "tsv"):
        return _as_text(position, column_type)
    if save_format == "parquet" and column_type.id in ("hugeint", "uhugeint"):
        return f"#{position}::DECIMAL(38)"  # DuckDB would write it as a double
    return f"#{position}"


def _csv_line(cells: Any) -> str:
    line = io.StringIO()
    # The writer quotes a cell for the characters of its own line end, so that is changed only afterwards.
    csv.writer(line).writerow(cells)
    return line.getvalue().removesuffix("\r\n") + "\n"


def _message(error: duckdb.Error) -> str:
    return " ".join(_ADVICE_LINES.sub("", str(error)).split())[:400]


def _explain(error: duckdb.Error, views: list[View], folder: str) -> InvalidInput:
    message = _message(error)
    for view in views:
        for table in view.tables:
            message = re.sub(rf"{re.escape(table.file)}\b", table.path.replace("\\", "/"), message)
    message = message.replace(folder, "")
    if isinstance(error, duckdb.PermissionException):
        return InvalidInput(
            "A query cannot read files or the network.", "use the table t, and add others with `tables`."
        )
    if "Malformed JSON" in message:  # DuckDB has no class of error for it
        return InvalidInput(message, "its preview says where it breaks; read or grep it as text.")
    notes = [f"{note}." for view in views for note in view.notes(has_failed=True)]
    if not isinstance(error, duckdb.BinderException | duckdb.CatalogException):
        advice = "preview it to see how it is read; TRY_CAST gives null for a value that does not fit."
        return InvalidInput(message, " ".join([advice, *notes])[:1500])
    quoted_names = re.findall(r'"([^"]+)"', message)
    wanted = quoted_names[-1].lower() if quoted_names else ""
    hints = [f"{view.name} has {view.column_list(wanted, 900 // len(views))}." for view in views]
    return InvalidInput(message, " ".join(hints + notes)[:1500])
