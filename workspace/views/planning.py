"""Deciding what each table of an SQL query is, and preparing the file from which the worker reads it."""

from __future__ import annotations

import contextlib
import re
import time
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import orjson

from workspace.errors import InvalidInput
from workspace.views import answers, extraction
from workspace.views.answers import QueryRequest
from workspace.views.colours import without_colour
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import listed
from workspace.views.formats import json_sample, layout, loose_json, markdown, table, workbook
from workspace.views.formats.data import Data
from workspace.views.options import ReadAs
from workspace.views.source import Source

Plan = dict[str, Any]
"""Tells the worker where a file is and how to read it. The classes of `workers/tables.py` follow it."""

_GLOB = re.compile(r"[*?\[]")  # DuckDB would expand these in a file's name
# Strings, aliases and functions are matched too, so that none of them is taken for a column.
_NAME = re.compile(r"""'(?:[^']|'')*'|(?i:\bas)\s+(?:\w+|"[^"]*")|\w+\s*\(|"((?:[^"]|"")+)"|(\w+)""")
_LINE_AS_COLUMN = re.compile(r"""(?im)["']line["']\s*:|^[ -]*line:|(^|[,;|\t] *)"?line"? *([,;|\t]|\r?$)""")


class Planner:
    """Prepares the tables of one query. It owns the files that the worker reads, and their verification."""

    def __init__(
        self,
        sources: Mapping[str, Source | list[Source]],
        request: QueryRequest,
        folder: str,
        background: ThreadPoolExecutor,
        *,
        confined: bool,
    ) -> None:
        self._sources = sources
        self._sql = request.text
        self._deadline = time.monotonic() + request.seconds
        self._names = {(quoted or bare).lower() for quoted, bare in _NAME.findall(request.text)} - {""}
        self._folder = folder
        self._background = background
        self._confined = confined
        self._verifications: list[Future[None]] = []
        self._notes: list[tuple[str, str]] = []
        self._copies = 0

    @property
    def notes(self) -> list[str]:
        """How the files were read."""
        return answers.grouped(self._notes)

    def plan(self) -> list[Plan]:
        plans = []
        for name, sources in self._sources.items():
            for source in sources if isinstance(sources, list) else [sources]:
                if time.monotonic() > self._deadline:  # the worker has been stopped, or is about to be
                    raise InvalidInput("The query was stopped at its time limit.", "work on fewer files at a time.")
                path = source.artifact.path
                plans += [{**plan, "path": path} for plan in self._plan_source(name, source)]
                doubts = source.doubts if source.format != "sqlite" else []
                self._notes += [(self._subject(name, source), f": {doubt}") for doubt in doubts]
        return plans

    def wait_for_verification(self) -> None:
        """Raises `Corrupt` if a blob that the worker read in place is damaged."""
        for verification in self._verifications:
            verification.result()

    def _plan_source(self, name: str, source: Source) -> list[Plan]:
        if not source.size and not source.media_type.startswith("text/"):  # as a failed export leaves it
            raise _empty(source)
        match source.known.table:
            case "delimited":
                return [self._delimited(name, source)]
            case "json":
                return [_json_plan(name, self._provide(source), source.raw.head, source.format == "jsonl", source)]
            case "parquet":
                return [{"kind": "parquet", "name": name, "file": self._provide(source)}]
            case "sheets" if source.document:
                return self._sheets(name, source, workbook.sheets(source.document), source.options)
            case "database" if source.document:
                return self._database(name, source, [title for _, title, _ in source.document.outline])
            case "listing" if source.document:
                return self._sheets(name, source, {"files": source.document.text}, ReadAs(header=1, footer=0))
            case "found":
                return self._found_in_text(name, source) or [self._lines(name, source)]
            case "lines":
                return [self._lines(name, source)]
        raise source.unpacking_error or InvalidInput(
            f"SQL needs a table or a text, and {source.artifact.path} is {source.format}.", "preview it."
        )

    def _found_in_text(self, name: str, source: Source) -> list[Plan]:
        """The data or the table in a text, if that is most of it or if the query names its columns."""
        head = source.raw.head
        if "line" in self._names and not _LINE_AS_COLUMN.search(head):
            return []
        data = None
        if source.format == "yaml":
            data = source.data
        elif loose_json.may_hold_data(head):
            with contextlib.suppress(InvalidInput):  # its lines can be read in any case
                data = source.data
        has_table = bool(markdown.HAS_TABLE.search(head))
        if data and (source.format == "yaml" or (data.is_main and not has_table) or self._names_any(data.keys)):
            return [self._data(name, source, data)]
        tables = workbook.sheets(extraction.markdown_tables(source)) if has_table else {}
        if tables:
            self._note(name, source, " was read as a Markdown table")
            header = source.options.header
            return self._sheets(name, source, tables, source.options._replace(header=1 if header is None else header))
        if source.format == "text":
            names = table.examine(DecodedText.of(head), source.options).names
            if self._names_any(names) or layout.looks_like_a_table(head):
                return [self._delimited(name, source)]
        return []

    def _names_any(self, columns: Collection[str]) -> bool:
        return any(column.lower() in self._names for column in columns)

    def _delimited(self, name: str, source: Source) -> Plan:
        found = _sound(table.examine(source.raw, source.options), source)
        self._remark(name, source, found.remarks)
        return _delimited_plan(name, self._provide(source, will_be_changed=found.needs_trimming), found, source.options)

    def _data(self, name: str, source: Source, data: Data) -> Plan:
        self._note(name, source, f" was read as {data.how}")
        plan = _json_plan(name, self._write(data.text), data.text[:65_536], data.is_lines, source)
        return {**plan, "may_be_loose": False}

    def _lines(self, name: str, source: Source) -> Plan:
        file = self._new_file()
        longest = 0
        with open(file, "wb") as stream:
            first = 1
            for lines in _runs_of_lines(source.text):
                record = orjson.dumps({"first": first, "lines": lines}, option=orjson.OPT_APPEND_NEWLINE)
                stream.write(record)
                longest = max(longest, len(record))
                first += len(lines)
        self._note(name, source, " has a row for each line of text, with the columns n and line")
        return {"kind": "lines", "name": name, "file": file, "longest_record": longest}

    def _sheets(self, name: str, source: Source, sheets: dict[str, str], options: ReadAs) -> list[Plan]:
        plans = []
        for table_name, sheet in self._choose_among(name, source, sheets).items():
            stored = workbook.fraction_columns(source.document, sheet) if source.document else []
            found = _sound(table.examine(DecodedText.of(sheets[sheet]), options, is_sheet=True, stored=stored), source)
            self._remark(table_name, source, found.remarks)
            plan = _delimited_plan(table_name, self._write(sheets[sheet]), found, options)
            if source.document:
                plan["column_notes"] = workbook.column_notes(source.document, sheet)
            plans.append(plan)
        return plans

    def _database(self, name: str, source: Source, tables: list[str]) -> list[Plan]:
        file = self._provide(source, will_be_changed=True)  # SQLite is never let near a stored file
        chosen = self._choose_among(name, source, dict.fromkeys(tables, ""))
        return [{"kind": "sqlite", "name": known_as, "file": file, "table": one} for known_as, one in chosen.items()]

    def _choose_among(self, name: str, source: Source, parts: dict[str, str]) -> dict[str, str]:
        """The sheet or table that `name` stands for. The target's are also tables by their own names."""
        wanted = source.options.sheet
        part_by_table = {}
        if name == "t" and self._sources[name] is source:
            named = [part for part in parts if part.lower() not in self._sources and _uses_table(self._sql, part)]
            part_by_table = {part: part for part in named}
        if not part_by_table or _uses_table(self._sql, name):
            chosen = "t" if "t" in parts and not wanted else workbook.choose_sheet(parts, wanted, source.artifact.path)
            part_by_table[name] = chosen
            if len(parts) > 1 and not wanted:
                noun = "sheet" if source.format == "xlsx" else "table"
                self._note(name, source, f" is the {noun} {chosen!r} (of {listed(parts, 200)})")
        return part_by_table

    def _provide(self, source: Source, *, will_be_changed: bool = False) -> str:
        """The file to read: the blob itself if the worker cannot harm it, and otherwise a copy."""
        if self._confined and not will_be_changed:
            blob = source.blob_file(as_text=source.is_decoded)
            if blob and not _GLOB.search(blob):
                self._verifications.append(self._background.submit(source.verify))
                return blob
        copy = self._new_file()
        source.copy_to(copy, as_text=source.is_decoded)
        return copy

    def _write(self, text: str) -> str:
        file = self._new_file()
        with open(file, "w", encoding="utf-8", newline="") as stream:
            stream.write(text)
        return file

    def _new_file(self) -> str:
        self._copies += 1
        return f"{self._folder}/table{self._copies}"

    def _subject(self, name: str, source: Source) -> str:
        return source.artifact.path if isinstance(self._sources.get(name), list) else name

    def _note(self, name: str, source: Source, predicate: str) -> None:
        self._notes.append((self._subject(name, source), predicate))

    def _remark(self, name: str, source: Source, remarks: list[str]) -> None:
        if remarks:
            self._note(name, source, f" was read with {', '.join(remarks)}")


def _runs_of_lines(text: DecodedText) -> Iterator[list[str]]:
    """The lines as `read` numbers them, without their ends and their colour."""
    unfinished: list[str] = []
    for piece in text.pieces():
        whole, newline, rest = piece.text.rpartition(text.newline)
        if newline:
            run = without_colour("".join([*unfinished, whole, newline]))
            yield run.replace("\r\n", "\n").split(text.newline)[:-1]
            unfinished = []
        unfinished.append(rest)
    if any(unfinished):
        yield [without_colour("".join(unfinished))]


def _uses_table(sql: str, name: str) -> bool:
    return bool(re.search(rf'(?i)(from|join|describe|summarize|,)\s*"?{re.escape(name)}(?!\w)', sql))


def _sound(found: table.Table, source: Source) -> table.Table:
    """The table, if it is sound enough to query."""
    path = source.artifact.path
    if found.broken:
        raise InvalidInput(f"{path} is not a table throughout. {found.broken.message}", found.broken.hint)
    if not any(found.names):
        raise _empty(source)
    return found


def _empty(source: Source) -> InvalidInput:
    return InvalidInput(f"{source.artifact.path} is empty, so it has no columns.", "check what produced it.")


def _delimited_plan(name: str, file: str, found: table.Table, options: ReadAs) -> Plan:
    # The worker needs a column's values only to correct its type, and text fits every value.
    values = [
        set() if column_type.sql_type == "VARCHAR" else column
        for column, column_type in zip(found.values, found.types, strict=True)
    ]
    never_blank = [index for index, column in enumerate(found.values) if all(map(str.strip, column))]
    return {
        "kind": "csv",
        "name": name,
        "file": file,
        "layout": tuple(found.layout),
        "names": found.names,
        "types": [tuple(column_type) for column_type in found.types],
        "values": values,
        "samples": [[row[index][:100] for row in found.spread_rows] for index in range(len(found.names))],
        "column_notes": {},
        "strip_text": options.types != "text",
        "is_complete": found.is_complete,
        "is_regular": found.is_regular,
        "needs_trimming": found.needs_trimming,
        "footer_lines": found.footer_lines,
        "decimal_marks": options.decimal,
        "stored": found.stored,
        "default_decimal": found.default_decimal,
        "date_order": options.dates,
        "guard_column": min(never_blank, key=lambda index: len(found.values[index]), default=None),
    }


def _json_plan(name: str, file: str, head: str, is_lines: bool, source: Source) -> Plan:
    """`head` is the beginning of the file. Refuses keys that DuckDB would silently rename."""
    path = source.artifact.path
    sample = head.lstrip().partition("\n")[0] if is_lines else head
    value = json_sample.of_json(DecodedText.of(sample)).value
    record = value[0] if isinstance(value, list) and value else value
    if isinstance(record, dict) and len({key.lower() for key in record if key}) < len(record):
        raise InvalidInput(
            f"{path} has an empty key, or keys that differ only by case.", "SQL cannot name those; use jq."
        )
    if not head.strip():
        raise _empty(source)
    json_format = "array" if head.lstrip().startswith("[") else "auto"
    if is_lines:
        json_format = "newline_delimited"
    return {"kind": "json", "name": name, "file": file, "json_format": json_format, "may_be_loose": True}
