"""The tables of a SQLite file. Only a worker opens one, and only a copy of it."""

from __future__ import annotations

import contextlib
import json
import pathlib
import re
import sqlite3
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from workspace.views.formats.document import Document, Heading, within_limit

_TABLES = (
    "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\'"
    " ORDER BY type, rowid"
)


def extract(stream: BinaryIO, name: str) -> Document:
    """A line for each table, with its size and its columns. The outline has their names."""
    with _connect(stream.name) as database:
        tables = database.execute(_TABLES).fetchall()
        text = "".join(f"{_describe(database, table, kind)}\n" for table, kind in tables)
    title = "1 table" if len(tables) == 1 else f"{len(tables):,} tables"
    outline = [Heading(1, table, "") for table, _ in tables]
    return Document(within_limit(text, name), title, outline, gaps=["its rows are read only by SQL"])


def export(file: str, table: str, out: TextIO) -> list[str]:
    """Write a table's rows as JSON Lines, with blobs in hexadecimal, and return the names of its columns."""
    encode = json.JSONEncoder(ensure_ascii=False, default=bytes.hex).encode
    with _connect(file) as database:
        rows = database.execute(f"SELECT * FROM {_quoted(table)}")
        names = [column[0] for column in rows.description]
        out.writelines(f"{encode(dict(zip(names, row, strict=True)))}\n" for row in rows)
    return names


def ignores_case(file: str, table: str) -> bool:
    """Whether a table declares a column that SQLite compares whatever its case."""
    with _connect(file) as database:
        (definition,) = database.execute("SELECT sql FROM sqlite_master WHERE name = ?", [table]).fetchone()
    return bool(re.search(r"(?i)\bcollate\W+nocase", definition))


@contextlib.contextmanager
def _connect(file: str) -> Iterator[sqlite3.Connection]:
    database = sqlite3.connect(f"{pathlib.Path(file).as_uri()}?mode=ro&immutable=1", uri=True)
    with contextlib.closing(database):
        database.text_factory = lambda data: data.decode(errors="replace")
        database.execute("PRAGMA trusted_schema = OFF")
        yield database


def _describe(database: sqlite3.Connection, table: str, kind: str) -> str:
    try:
        columns = database.execute("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden != 1", [table]).fetchall()
        size = kind  # a view may take any time to count
        if kind == "table":
            (count,) = database.execute(f"SELECT count(*) FROM {_quoted(table)}").fetchone()
            size = "1 row" if count == 1 else f"{count:,} rows"
    except sqlite3.OperationalError as error:  # such as a virtual table whose module is not here
        return f"{table} (cannot be read: {error})"
    return f"{table} ({size}): {', '.join(f'{name} {declared.lower()}'.strip() for name, declared in columns)}"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
