"""How a version is shown: as a table, a tree, a document, an image or text. Only a bounded part of it is read."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import posixpath
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markupsafe import Markup

from workspace.api import Workspace
from workspace.errors import InvalidInput
from workspace.store import media, paths
from workspace.store.model import Artifact
from workspace.views.formats import layout, workbook
from workspace.views.formats.columns import is_typed
from workspace.views.source import Source

TEXT_CHARS = 50_000
EDITABLE_BYTES = 1_000_000

_ROWS, _COLUMNS, _TABLE_CHARS = 200, 100, 1_000_000
_PARSED_BYTES, _MARKDOWN_BYTES = 5_000_000, 500_000
_NODES, _DEPTH = 3000, 30


class Node(NamedTuple):
    name: str
    text: str
    kind: str
    children: list[Node] | None = None


def shown(ws: Workspace, artifact: Artifact, offset: int | None, link: Callable[..., str]) -> dict[str, Any]:
    """With an `offset`, as plain text."""
    source = Source(ws._store.content, ws._reader.resolve(artifact))
    try:
        if offset is None:
            with contextlib.suppress(layout.Broken, ValueError, RecursionError):
                if rich := _rich(ws, source, link):
                    return rich
        if not source.has_text:
            return {"kind": "none"}
        options: Any = {"format": "text"} if source.format == "html" else None
        return {"kind": "text", "excerpt": ws.read(artifact, offset=offset or 0, read_as=options, max_chars=TEXT_CHARS)}
    except InvalidInput as error:
        return {"kind": "none", "why": error.message}


def editable(ws: Workspace, artifact: Artifact) -> str | None:
    """The text, if a form would bring every byte back but for the ends of lines."""
    with contextlib.suppress(UnicodeDecodeError):
        if artifact.size <= EDITABLE_BYTES and "\0" not in (text := ws.get(artifact).decode()):
            return text
    return None


def _rich(ws: Workspace, source: Source, link: Callable[..., str]) -> dict[str, Any] | None:
    artifact, kind = source.artifact, source.format
    if kind == "pdf" or kind == "image" or media.essence(artifact.media_type) == "image/svg+xml":
        return {"kind": "pdf" if kind == "pdf" else "image"}
    if kind == "csv":
        return _table(source, source.raw.slice(0, _TABLE_CHARS))
    if kind == "xlsx" and source.document:
        sheets = workbook.sheets(source.document).items()
        return {
            "kind": "sheets",
            "sheets": {name: _table(source, text[:_TABLE_CHARS]) for name, text in itertools.islice(sheets, 10)},
        }
    if kind == "parquet":
        return _table(source, ws.query(artifact, sql=f"SELECT * FROM t LIMIT {_ROWS + 1}", max_chars=_TABLE_CHARS).text)
    if kind in ("json", "jsonl") and artifact.size <= _PARSED_BYTES:
        text = source.raw.slice(0, _PARSED_BYTES)
        parse = json.JSONDecoder(parse_float=_Number, parse_int=_Number).decode
        value = parse(text) if kind == "json" else [parse(line) for line in text.split("\n") if line.strip()]
        return {"kind": "tree", "root": _node("", value, _NODES, 0)}
    if kind in ("json", "jsonl"):
        return {"kind": "preview", "text": ws.preview(artifact, max_chars=8000).text}
    if kind == "markdown" and artifact.size <= _MARKDOWN_BYTES:
        return {"kind": "document", "html": _markdown(source.raw.slice(0, _MARKDOWN_BYTES), artifact.path, link)}
    return None


def _table(source: Source, text: str) -> dict[str, Any]:
    is_cut = len(text) == _TABLE_CHARS
    text = (text[: text.rfind("\n") + 1] if is_cut else text).replace("\r\n", "\n").replace("\r", "\n")
    found = layout.find(text[:64_000], source.options)
    lines = list(itertools.islice(io.StringIO(text), found.skip))
    rows = layout.rows(itertools.islice(io.StringIO(text), found.skip, None), found.delimiter, found.quote)
    cells = [row.cells for row in itertools.islice((row for row in rows if row.filled), _ROWS + 1)]
    width = max(map(len, [found.header, *cells]))
    numeric = {
        at
        for at in range(min(width, _COLUMNS))
        if all(is_typed(row[at]) or not row[at] for row in cells if at < len(row))
    }
    above = [
        line.strip(f'{found.delimiter}"\n ')
        for line in lines[: max(0, found.header_line - 1) if found.header_line else None]
    ]
    return {
        "kind": "table",
        "above": list(filter(None, above))[:10],
        "header": found.header[:_COLUMNS] if found.header_line else [],
        "rows": [row[:_COLUMNS] for row in cells[:_ROWS]],
        "numeric": numeric,
        "is_cut": is_cut or len(cells) > _ROWS or width > _COLUMNS,
    }


class _Number(str):
    """As it is spelt in the file."""


def _node(name: str, value: object, budget: int, depth: int) -> Node:
    """The members share the budget, so that a long first one does not hide the rest."""
    if not isinstance(value, dict | list):
        is_text = type(value) is str
        text = (
            value
            if isinstance(value, _Number)
            else json.dumps(value[:2000] if isinstance(value, str) else value, ensure_ascii=False)
        )
        return Node(name, text + "…" * (is_text and len(str(value)) > 2000), "string" if is_text else "literal")
    members: Iterator[tuple[object, object]] = iter(value.items()) if isinstance(value, dict) else enumerate(value)
    count = min(len(value), budget if isinstance(value, dict) else min(100, max(budget // 30, 3)), budget) * (
        depth < _DEPTH
    )
    children = [
        _node(str(key), inner, (budget - count) // count, depth + 1) for key, inner in itertools.islice(members, count)
    ]
    children += [Node("", f"and {len(value) - count:,} more; the text has all", "more")] * (count < len(value))
    summary = f"{{ {len(value):,} }}" if isinstance(value, dict) else f"[ {len(value):,} ]"
    return Node(name, summary, "branch", children)


def _markdown(text: str, path: str, link: Callable[..., str]) -> Markup:
    """HTML in it stays text, and the parser refuses links that would run script."""
    parser = MarkdownIt("js-default")
    tokens = parser.parse(text)
    for token in tokens:
        if align := token.attrs.pop("style", None):  # the pages allow no inline style
            token.attrs["class"] = str(align).rpartition(":")[2]
        for inner in token.children or ():
            name, route = ("src", "raw") if inner.type == "image" else ("href", "files")
            address = str(inner.attrs.get(name, "#"))
            if address.startswith(paths.SCHEME):
                inner.attrs[name] = link(route, unquote(address.removeprefix(paths.SCHEME)))
            elif not address.startswith(("#", "//")) and not (parts := urlsplit(address)).scheme:
                target = posixpath.normpath(posixpath.join("/", posixpath.dirname(path), unquote(parts.path)))
                inner.attrs[name] = link(route, target.lstrip("/"))
    return Markup(parser.renderer.render(tokens, parser.options, {}))
