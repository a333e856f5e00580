"""Queries with SQL."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from workspace.errors import InvalidInput
from workspace.store import media
from workspace.views import answers, sandbox
from workspace.views.answers import QueryRequest
from workspace.views.excerpt import Excerpt
from workspace.views.planning import Planner
from workspace.views.scratch import scratch
from workspace.views.source import Source
from workspace.views.workers import confinement

_FORMAT_BY_EXTENSION = {"tsv": "tsv", "parquet": "parquet", "json": "json", "jsonl": "jsonl", "ndjson": "jsonl"}


def query(sources: Mapping[str, Source | list[Source]], request: QueryRequest) -> Excerpt:
    """`sources` are the tables by name, and the target is `t`. A list is the files that match a glob."""
    extension = (request.save_as or "").rpartition(".")[2].lower()
    save_format = _FORMAT_BY_EXTENSION.get(extension, "csv")
    confined = confinement.is_available()
    with scratch() as folder, ThreadPoolExecutor(1) as background:
        planner = Planner(sources, request, folder, background, confined=confined)
        result_file = f"{folder}/result"

        def messages() -> Iterator[object]:
            yield {
                "sql": request.text,
                "folder": folder,
                "tables": planner.plan(),
                "globs": [name for name, source in sources.items() if isinstance(source, list)],
                "offset": request.offset,
                "max_chars": request.max_chars,
                "result_file": result_file if request.save_as else None,
                "save_format": save_format,
            }

        try:
            answer = sandbox.run("sql", messages(), "The query", request.seconds, folder if confined else "")
        except InvalidInput as error:
            raise answers.with_notes(error, planner.notes) from None
        finally:
            planner.wait_for_verification()
        saved = None
        if request.save:
            saved = request.save(result_file, media.from_name(f".{save_format}") or media.TEXT)
    return answers.excerpt(answer, sources["t"], [*answer["warnings"], *planner.notes], saved, "row")
