"""Choosing how a version is shown."""

from __future__ import annotations

from typing import NamedTuple

from starlette.requests import Request

from workspace.api import Workspace
from workspace.errors import InvalidInput
from workspace.store import media
from workspace.views.source import Source
from workspace.web.formats import documents, queries, tables, text, trees
from workspace.web.parameters import text as parameter

_TABLES = ("csv", "xlsx", "parquet")
_TREES = ("json", "jsonl")
_DOCUMENTS = ("markdown", "html", "docx")
_LANGUAGES = {**dict.fromkeys((*_TABLES, "sqlite"), ("sql",)), **dict.fromkeys((*_TREES, "yaml"), ("jq", "sql"))}
_MADE_FROM_TEXT = ("lines", "found", "table", "tree")


class Plain(NamedTuple):
    """A view that needs no data: `image`, `pdf` or `nothing`."""

    template: str


View = Plain | text.Lines | text.Found | tables.Table | trees.Tree | documents.Document | queries.Answer


class Contents(NamedTuple):
    view: View
    tabs: list[tuple[str, dict[str, object], bool]]
    """The label of each way to look at the version, its parameters, and whether it is the present one."""
    languages: tuple[str, ...]
    """Those in which it takes a query."""
    sheets: tables.Sheets | None
    problem: InvalidInput | None
    """Why the view is not the one that was asked for."""
    doubts: list[str]
    """What is guessed about the text, and what it lacks."""


def of(request: Request, ws: Workspace, source: Source) -> Contents:
    """The richest view that the content allows, or the one that the request names."""
    rich_label = _rich_label(source)
    languages = _LANGUAGES.get(source.format, ())
    has_query = bool(languages and parameter(request, "query").strip())
    wants_text = not (rich_label or has_query) or any(parameter(request, name) for name in text.PARAMETERS)
    sheets = None
    problem = None
    view: View | None = None
    try:
        if not wants_text:
            sheets = tables.sheets_of(request, source)
            view = _rich_view(request, ws, source, sheets)
    except InvalidInput as error:
        problem = error
        is_the_visitors = any(parameter(request, name) for name in ("query", "sort", "filter"))
        view = Plain("") if is_the_visitors else None
    if view is None:
        wants_text = True
        try:
            view = _text_view(request, source)
        except InvalidInput as error:
            view, problem = Plain(""), error
    if rich_label and wants_text and problem is None:
        languages = ()
    doubts = _doubts(source) if view.template in _MADE_FROM_TEXT else []
    return Contents(view, _tabs(request, source, rich_label, wants_text), languages, sheets, problem, doubts)


def _doubts(source: Source) -> list[str]:
    doubts = list(source.document.gaps) if source.document else []
    if source.guessed_encoding:
        doubts.append(f"the encoding is a guess: {source.guessed_encoding}")
    return doubts


def _rich_label(source: Source) -> str:
    if source.format in _TABLES:
        return "Table"
    if source.format in _TREES:
        return "Tree"
    if source.format in (*_DOCUMENTS, "pdf"):
        return "Document"
    if source.format == "image" or media.essence(source.artifact.media_type) == "image/svg+xml":
        return "Image"
    return ""


def _rich_view(request: Request, ws: Workspace, source: Source, sheets: tables.Sheets | None) -> View:
    query = parameter(request, "query").strip()
    languages = _LANGUAGES.get(source.format, ())
    if query and languages:
        if parameter(request, "language") == "sql" or "jq" not in languages:
            return tables.answer(request, ws, source, sheets, query)
        return queries.with_jq(request, ws, source.artifact, query)
    if source.format in _TABLES:
        return tables.show(request, ws, source, sheets)
    if source.format in _TREES:
        return trees.show(request, source.raw, is_lines=source.format == "jsonl")
    if source.format in _DOCUMENTS:
        return documents.show(request, ws, source)
    return Plain("pdf" if source.format == "pdf" else "image")


def _text_view(request: Request, source: Source) -> View:
    if not source.has_text:
        return Plain("nothing")
    return text.show(request, source.raw if _wants_source(request, source) else source.text)


def _wants_source(request: Request, source: Source) -> bool:
    return source.format == "html" and parameter(request, "as") != "text"


def _tabs(
    request: Request, source: Source, rich_label: str, shows_text: bool
) -> list[tuple[str, dict[str, object], bool]]:
    if not rich_label or not source.has_text:
        return []
    rich: tuple[str, dict[str, object], bool] = (rich_label, {}, not shows_text)
    if source.format != "html":
        return [rich, ("Text", {"offset": 0}, shows_text)]
    shows_source = shows_text and _wants_source(request, source)
    return [
        rich,
        ("Text", {"offset": 0, "as": "text"}, shows_text and not shows_source),
        ("Source", {"offset": 0}, shows_source),
    ]
