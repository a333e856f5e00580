"""Queries with SQL."""

from __future__ import annotations

import re
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from workspace.errors import InvalidInput
from workspace.store import media
from workspace.views import answers, sandbox
from workspace.views.answers import QueryRequest
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import Excerpt, listed
from workspace.views.formats import json_sample, table, workbook
from workspace.views.options import ReadAs
from workspace.views.scratch import scratch
from workspace.views.source import Source
from workspace.views.workers import confinement

_GLOB = re.compile(r"[*?\[]")  # DuckDB would expand these in a file's name
_FORMAT_BY_EXTENSION = {"tsv": "tsv", "parquet": "parquet", "json": "json", "jsonl": "jsonl", "ndjson": "jsonl"}


def query(sources: dict[str, Source], request: QueryRequest) -> Excerpt:
    """`sources` are the tables by name, and the target is `t`."""
    extension = (request.save_as or "").rpartition(".")[2].lower()
    save_format = _FORMAT_BY_EXTENSION.get(extension, "csv")
    confined = confinement.is_available()
    with scratch() as folder, ThreadPoolExecutor(1) as background:
        planner = _Planner(sources, request.text, folder, background, confined=confined)
        result_file = f"{folder}/result"

        def messages() -> Iterator[object]:
            yield {
                "sql": request.text,
                "folder": folder,
                "tables": planner.plan(),
                "offset": request.offset,
                "max_chars": request.max_chars,
                "result_file": result_file if request.save_as else None,
                "save_format": save_format,
            }

        try:
            answer = sandbox.run("sql", messages(), "The query", request.seconds, folder if confined else "")
        finally:
            planner.wait_for_verification()
        saved = None
        if request.save:
            saved = request.save(result_file, media.from_name(f".{save_format}") or media.TEXT)
    return answers.excerpt(answer, sources["t"].artifact, [*answer["warnings"], *planner.notes], saved, "row")


class _Planner:
    """Prepares the tables of one query. It owns the files that the worker reads, and their verification.

    A plan is a dict that tells the worker where a table is and how to read it; `workers/tables.py` follows it.
    """

    def __init__(
        self, sources: dict[str, Source], sql: str, folder: str, background: ThreadPoolExecutor, *, confined: bool
    ) -> None:
        self.notes: list[str] = []
        self._sources = sources
        self._sql = sql
        self._folder = folder
        self._background = background
        self._confined = confined
        self._verifications: list[Future[None]] = []

    def plan(self) -> list[dict[str, Any]]:
        plans = []
        for number, (name, source) in enumerate(self._sources.items()):
            for plan in self._plan_source(name, source, f"{self._folder}/table{number}"):
                plans.append({**plan, "path": source.artifact.path})
        return plans

    def wait_for_verification(self) -> None:
        """Raises `Corrupt` if a blob that the worker read in place is damaged."""
        for verification in self._verifications:
            verification.result()

    def _plan_source(self, name: str, source: Source, copy: str) -> list[dict[str, Any]]:
        if source.format in ("csv", "text"):
            found = _examine(source, source.raw)
            self._note(name, found.remarks)
            file = self._provide(source, copy, will_be_changed=found.needs_trimming)
            return [_delimited_plan(name, file, found, source.options)]
        if source.format in ("json", "jsonl"):
            json_format = _json_format(source)
            return [{"kind": "json", "name": name, "json_format": json_format, "file": self._provide(source, copy)}]
        if source.format == "parquet":
            return [{"kind": "parquet", "name": name, "file": self._provide(source, copy)}]
        if source.format == "xlsx" and source.document:
            return self._plan_workbook(name, source, workbook.sheets(source.document), copy)
        raise InvalidInput(f"SQL needs a table, and {source.artifact.path} is {source.format}.", "preview or grep it.")

    def _plan_workbook(self, name: str, source: Source, sheets: dict[str, str], copy: str) -> list[dict[str, Any]]:
        """`name` stands for one sheet. The target's sheets are also tables by their own names."""
        sheet_by_table = {name: workbook.choose_sheet(sheets, source.options.sheet, source.artifact.path)}
        if name == "t":
            for sheet in sheets:
                if sheet.lower() not in self._sources and _uses_table(self._sql, sheet):
                    sheet_by_table[sheet] = sheet
        plans = []
        for number, (table_name, sheet) in enumerate(sheet_by_table.items()):
            if table_name == name and len(sheet_by_table) > 1 and not _uses_table(self._sql, name):
                continue
            file = f"{copy}-{number}"
            with open(file, "w", encoding="utf-8", newline="") as stream:
                stream.write(sheets[sheet])
            found = _examine(source, DecodedText.of(sheets[sheet]))
            remarks = found.remarks
            if table_name == name and len(sheets) > 1 and not source.options.sheet:
                remarks = [f"the sheet {sheet!r} (of {listed(sheets, 200)})", *remarks]
            self._note(table_name, remarks)
            plans.append(_delimited_plan(table_name, file, found, source.options))
        return plans

    def _provide(self, source: Source, copy: str, *, will_be_changed: bool = False) -> str:
        """The file to read: the blob itself if the worker cannot harm it, and otherwise a copy made at `copy`."""
        as_text = source.format != "parquet"
        if self._confined and not will_be_changed:
            blob = source.blob_file(as_text=as_text)
            if blob and not _GLOB.search(blob):
                self._verifications.append(self._background.submit(source.verify))
                return blob
        source.copy_to(copy, as_text=as_text)
        return copy

    def _note(self, name: str, remarks: list[str]) -> None:
        if remarks:
            self.notes.append(f"{name} was read with {', '.join(remarks)}")


def _uses_table(sql: str, name: str) -> bool:
    return bool(re.search(rf'(?i)(from|join|describe|summarize|,)\s*"?{re.escape(name)}(?!\w)', sql))


def _examine(source: Source, text: DecodedText) -> table.Table:
    """The table in a delimited text, which must be sound enough to query."""
    path = source.artifact.path
    found = table.examine(text, source.options, is_sheet=source.format == "xlsx")
    if found.broken:
        raise InvalidInput(f"{path} is not a table throughout. {found.broken.message}", found.broken.hint)
    if not any(found.names):
        raise InvalidInput(f"{path} is empty, so it has no columns.", "check what produced it.")
    return found


def _delimited_plan(name: str, file: str, found: table.Table, options: ReadAs) -> dict[str, Any]:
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
        "strip_text": options.types != "text",
        "is_complete": found.is_complete,
        "is_regular": found.is_regular,
        "needs_trimming": found.needs_trimming,
        "footer_lines": found.footer_lines,
        "decimal_marks": found.decimal_marks,
        "default_decimal": found.default_decimal,
        "date_order": options.dates,
        "guard_column": min(never_blank, key=lambda index: len(found.values[index]), default=None),
    }


def _json_format(source: Source) -> str:
    """The `format` with which DuckDB finds the records. Refuses keys that it would silently rename."""
    head = source.raw.head
    path = source.artifact.path
    sample = head.lstrip().partition("\n")[0] if source.format == "jsonl" else head
    value = json_sample.of_json(DecodedText.of(sample)).value
    record = value[0] if isinstance(value, list) and value else value
    if isinstance(record, dict) and len({key.lower() for key in record if key}) < len(record):
        raise InvalidInput(
            f"{path} has an empty key, or keys that differ only by case.", "SQL cannot name those; use jq."
        )
    if not head.strip():
        raise InvalidInput(f"{path} is empty, so it has no columns.", "check what produced it.")
    if source.format == "jsonl":
        return "newline_delimited"
    return "array" if head.lstrip().startswith("[") else "auto"
