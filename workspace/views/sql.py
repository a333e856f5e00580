"""Queries with SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from workspace.errors import InvalidInput
from workspace.store import media
from workspace.views import answers, sandbox
from workspace.views.answers import Ask
from workspace.views.decoded import Decoded
from workspace.views.excerpt import Excerpt, listed
from workspace.views.formats import json_sample, table, workbook
from workspace.views.scratch import scratch
from workspace.views.source import Source
from workspace.views.workers import confinement

_GLOB = re.compile(r"[*?\[]")  # DuckDB would expand these in a file's name
_SAVED_AS = {"tsv": "tsv", "parquet": "parquet", "json": "json", "jsonl": "jsonl", "ndjson": "jsonl"}


def query(sources: dict[str, Source], ask: Ask) -> Excerpt:
    """`sources` are the tables by name, and the target is `t`."""
    notes: list[str] = []
    kind = _SAVED_AS.get((ask.save_as or "").rpartition(".")[2].lower(), "csv")
    confined = confinement.is_available()
    with scratch() as folder, ThreadPoolExecutor(1) as beside:
        checks: list[Future[None]] = []

        def provide(source: Source, file: str, as_is: bool) -> str:
            """The blob itself where the worker cannot harm it, checked while the query runs, and else a copy."""
            as_text = source.format != "parquet"
            if confined and as_is and (blob := source.plain_file(as_text=as_text)) and not _GLOB.search(blob):
                checks.append(beside.submit(source.check))
                return blob
            source.copy_to(file, as_text=as_text)
            return file

        def plans() -> Iterator[dict[str, Any]]:
            for number, (name, source) in enumerate(sources.items()):
                for plan in _plans(name, source, f"{folder}/table{number}", ask.text, set(sources), provide):
                    if remarks := plan.pop("remarks", None):
                        notes.append(f"{plan['name']} was read with {', '.join(remarks)}")
                    yield {**plan, "path": source.artifact.path}

        def messages() -> Iterator[object]:
            saving = {"save": ask.save_as and f"{folder}/result", "save_format": kind}
            window = {"offset": ask.offset, "max_chars": ask.max_chars}
            yield {"sql": ask.text, "folder": folder, "tables": list(plans()), **window, **saving}

        try:
            answer = sandbox.run("sql", messages(), "The query", ask.seconds, folder if confined else "")
        finally:
            for check in checks:
                check.result()
        saved = ask.save(f"{folder}/result", media.from_name(f".{kind}") or media.TEXT) if ask.save else None
    return answers.excerpt(answer, sources["t"].artifact, [*answer["doubts"], *notes], saved, "row")


def _plans(
    name: str, source: Source, file: str, sql: str, taken: set[str], provide: Callable[[Source, str, bool], str]
) -> Iterator[dict[str, Any]]:
    """Say where the worker finds each table, and how it is to be read."""
    if source.format in ("csv", "text"):
        plan = _delimited(name, source, source.raw, file)
        yield {**plan, "file": provide(source, file, plan["bare"])}
    elif source.format in ("json", "jsonl"):
        yield {"kind": "json", "name": name, "form": _json_form(source), "file": provide(source, file, True)}
    elif source.format == "parquet":
        yield {"kind": "parquet", "name": name, "file": provide(source, file, True)}
    elif source.format == "xlsx" and source.document:
        sheets = workbook.sheets(source.document)
        chosen = workbook.chosen(sheets, source.options.sheet, source.artifact.path)
        named = {s: s for s in sheets if name == "t" and s.lower() not in taken and _is_named(s, sql)}
        for number, (alias, sheet) in enumerate({name: chosen, **named}.items()):
            if alias == name and named and not _is_named(name, sql):
                continue
            with open(f"{file}-{number}", "w", encoding="utf-8", newline="") as stream:
                stream.write(sheets[sheet])
            plan = _delimited(alias, source, Decoded.of(sheets[sheet]), f"{file}-{number}")
            if alias == name and len(sheets) > 1 and not source.options.sheet:
                plan["remarks"].insert(0, f"the sheet {sheet!r} (of {listed(sheets, 200)})")
            yield plan
    else:
        raise InvalidInput(f"SQL needs a table, and {source.artifact.path} is {source.format}.", "preview or grep it.")


def _is_named(name: str, sql: str) -> bool:
    return bool(re.search(rf'(?i)(from|join|describe|summarize|,)\s*"?{re.escape(name)}(?!\w)', sql))


def _delimited(name: str, source: Source, text: Decoded, file: str) -> dict[str, Any]:
    found, options = table.examine(text, source.options, is_sheet=source.format == "xlsx"), source.options
    if found.broken:
        raise InvalidInput(
            f"{source.artifact.path} is not a table throughout. {found.broken.message}", found.broken.hint
        )
    if not any(found.names):
        raise InvalidInput(f"{source.artifact.path} is empty, so it has no columns.", "check what produced it.")
    full = [at for at, column in enumerate(found.values) if all(map(str.strip, column))]
    return {
        "kind": "csv",
        "name": name,
        "file": file,
        "layout": tuple(found.layout),
        "names": found.names,
        "kinds": [tuple(kind) for kind in found.kinds],
        "trim": options.types != "text",
        "remarks": found.remarks,
        "whole": found.whole,
        "tidy": found.tidy,
        "footer_lines": found.footer_lines,
        "decimal": found.decimal,
        "dates": options.dates,
        "usual": found.usual_decimal,
        "bare": found.layout.skip == found.layout.header_line == 1 and not found.footer_lines,
        "values": [set() if kind.type == "VARCHAR" else v for v, kind in zip(found.values, found.kinds, strict=True)],
        "witness": min(full, key=lambda at: len(found.values[at]), default=None),
    }


def _json_form(source: Source) -> str:
    """How DuckDB is to find the records. It would silently rename keys that SQL cannot tell apart."""
    start, path = source.raw.start, source.artifact.path
    first = json_sample.of_json(
        Decoded.of(start.lstrip().partition("\n")[0] if source.format == "jsonl" else start)
    ).value
    record = first[0] if isinstance(first, list) and first else first
    if isinstance(record, dict) and len({key.lower() for key in record if key}) < len(record):
        raise InvalidInput(
            f"{path} has an empty key, or keys that differ only by case.", "SQL cannot name those; use jq."
        )
    if not start.strip():
        raise InvalidInput(f"{path} is empty, so it has no columns.", "check what produced it.")
    return "newline_delimited" if source.format == "jsonl" else "array" if start.lstrip().startswith("[") else "auto"
