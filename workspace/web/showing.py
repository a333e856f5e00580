"""How a version is shown: as a table, a tree, a document, an image or text. Only a bounded part of it is read."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import posixpath
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Required, TypedDict
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markupsafe import Markup

from workspace.api import Workspace, access_of
from workspace.errors import InvalidInput
from workspace.store import media, paths
from workspace.store.model import Artifact
from workspace.views.excerpt import Excerpt
from workspace.views.formats import layout, workbook
from workspace.views.formats.columns import is_typed
from workspace.views.source import Source

TEXT_CHARS = 50_000
EDITABLE_BYTES = 1_000_000

_TABLE_ROWS = 200
_TABLE_COLUMNS = 100
_TABLE_CHARS = 1_000_000
_SHEETS = 10
_JSON_BYTES = 5_000_000
_MARKDOWN_BYTES = 500_000
_TREE_NODES = 3000
_TREE_DEPTH = 30
_STRING_CHARS = 2000

Link = Callable[[str, str], str]
"""From a route and a path to an address."""


class Node(NamedTuple):
    """A line in the tree of a JSON value. `kind` is `branch`, `string`, `literal` or `more`."""

    name: str
    text: str
    kind: str
    children: list[Node] | None = None


class View(TypedDict, total=False):
    """What `file.html` shows of a version. `kind` says which other keys there are; `image` and `pdf` have none."""

    kind: Required[str]
    why: str  # none
    excerpt: Excerpt  # text
    text: str  # preview
    html: Markup  # document
    root: Node  # tree
    sheets: dict[str, View]  # sheets, each of which is a table
    above: list[str]  # table, as are all that follow
    header: list[str]
    rows: list[list[str]]
    numeric: set[int]
    is_cut: bool


class _Number(str):
    """A JSON number as it is spelt in the file."""


def source_of(ws: Workspace, artifact: Artifact) -> Source:
    access = access_of(ws)
    return access.views.source(access.resolve(artifact))


def view_of(ws: Workspace, artifact: Artifact, offset: int | None, link: Link) -> View:
    """The richest view that the content allows. With an `offset`, plain text from there on."""
    source = source_of(ws, artifact)
    try:
        if offset is None:
            with contextlib.suppress(layout.Broken, ValueError, RecursionError):  # what does not parse is shown as text
                if view := _rich_view(ws, source, link):
                    return view
        if not source.has_text:
            return {"kind": "none"}
        options: Any = {"format": "text"} if source.format == "html" else None
        return {"kind": "text", "excerpt": ws.read(artifact, offset=offset or 0, read_as=options, max_chars=TEXT_CHARS)}
    except InvalidInput as error:
        return {"kind": "none", "why": error.message}


def editable_text(ws: Workspace, artifact: Artifact) -> str | None:
    """The text, if a form would bring every byte back but for the ends of lines."""
    if artifact.size > EDITABLE_BYTES:
        return None
    try:
        text = ws.get(artifact).decode()
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else text


def _rich_view(ws: Workspace, source: Source, link: Link) -> View | None:
    artifact = source.artifact
    kind = source.format
    if kind == "pdf":
        return {"kind": "pdf"}
    if kind == "image" or media.essence(artifact.media_type) == "image/svg+xml":
        return {"kind": "image"}
    if kind == "csv":
        return _table(source, source.raw.slice(0, _TABLE_CHARS))
    if kind == "xlsx" and source.document:
        sheets = itertools.islice(workbook.sheets(source.document).items(), _SHEETS)
        return {"kind": "sheets", "sheets": {name: _table(source, text[:_TABLE_CHARS]) for name, text in sheets}}
    if kind == "parquet":
        first_rows = ws.query(artifact, sql=f"SELECT * FROM t LIMIT {_TABLE_ROWS + 1}", max_chars=_TABLE_CHARS)
        return _table(source, first_rows.text)
    if kind in ("json", "jsonl"):
        if artifact.size > _JSON_BYTES:
            return {"kind": "preview", "text": ws.preview(artifact, max_chars=8000).text}
        return _tree(source.raw.slice(0, _JSON_BYTES), is_lines=kind == "jsonl")
    if kind == "markdown" and artifact.size <= _MARKDOWN_BYTES:
        return {"kind": "document", "html": _markdown(source.raw.slice(0, _MARKDOWN_BYTES), artifact.path, link)}
    return None


def _table(source: Source, text: str) -> View:
    """The first rows of delimited text."""
    is_cut = len(text) == _TABLE_CHARS
    if is_cut:
        text = text[: text.rfind("\n") + 1]  # the last line may be half a row
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    table = layout.find(text[:64_000], source.options)

    lines = io.StringIO(text)
    preamble = list(itertools.islice(lines, table.skip))
    if table.header_line:
        preamble = preamble[: table.header_line - 1]
    above = [line.strip(f'{table.delimiter}"\n ') for line in preamble]

    filled = (row.cells for row in layout.rows(lines, table.delimiter, table.quote) if row.filled)
    rows = list(itertools.islice(filled, _TABLE_ROWS + 1))
    width = max(map(len, [table.header, *rows]))
    return {
        "kind": "table",
        "above": [line for line in above if line][:10],
        "header": table.header[:_TABLE_COLUMNS] if table.header_line else [],
        "rows": [row[:_TABLE_COLUMNS] for row in rows[:_TABLE_ROWS]],
        "numeric": {column for column in range(min(width, _TABLE_COLUMNS)) if _is_numeric(rows, column)},
        "is_cut": is_cut or len(rows) > _TABLE_ROWS or width > _TABLE_COLUMNS,
    }


def _is_numeric(rows: list[list[str]], column: int) -> bool:
    cells = (row[column] for row in rows if column < len(row))
    return all(is_typed(cell) for cell in cells if cell)


def _tree(text: str, *, is_lines: bool) -> View:
    parse = json.JSONDecoder(parse_float=_Number, parse_int=_Number).decode
    value = [parse(line) for line in text.split("\n") if line.strip()] if is_lines else parse(text)
    return {"kind": "tree", "root": _node("", value, _TREE_NODES, 0)}


def _node(name: str, value: object, budget: int, depth: int) -> Node:
    """A value with about `budget` nodes beneath it. Its members share them, so that a long one hides no other."""
    members: Iterable[tuple[object, object]]
    if isinstance(value, dict):
        members = value.items()
        summary = f"{{ {len(value):,} }}"
        count = min(len(value), budget)
    elif isinstance(value, list):
        members = enumerate(value)
        summary = f"[ {len(value):,} ]"
        count = min(len(value), budget, 100, max(budget // 30, 3))  # a few items in full say more than many in part
    else:
        return _leaf(name, value)
    if depth >= _TREE_DEPTH:
        count = 0
    children = []
    for key, member in itertools.islice(members, count):
        children.append(_node(str(key), member, (budget - count) // count, depth + 1))
    if count < len(value):
        children.append(Node("", f"and {len(value) - count:,} more; the text has all", "more"))
    return Node(name, summary, "branch", children)


def _leaf(name: str, value: object) -> Node:
    if isinstance(value, _Number):
        return Node(name, str(value), "literal")
    if not isinstance(value, str):
        return Node(name, json.dumps(value), "literal")
    text = json.dumps(value[:_STRING_CHARS], ensure_ascii=False)
    if len(value) > _STRING_CHARS:
        text += "…"
    return Node(name, text, "string")


def _markdown(text: str, path: str, link: Link) -> Markup:
    """HTML in it stays text, and the parser refuses links that would run script."""
    parser = MarkdownIt("js-default")
    tokens = parser.parse(text)
    for token in tokens:
        if style := token.attrs.pop("style", None):  # a column's alignment; the pages allow no inline style
            token.attrs["class"] = str(style).rpartition(":")[2]
        for child in token.children or ():
            attribute, route = ("src", "raw") if child.type == "image" else ("href", "files")
            target = _workspace_target(str(child.attrs.get(attribute, "#")), path)
            if target is not None:
                child.attrs[attribute] = link(route, target)
    return Markup(parser.renderer.render(tokens, parser.options, {}))


def _workspace_target(address: str, document_path: str) -> str | None:
    """What a link in a document names in the workspace, or `None` if it leads elsewhere."""
    if address.startswith(paths.SCHEME):
        return unquote(address.removeprefix(paths.SCHEME))
    if address.startswith(("#", "//")):
        return None
    parts = urlsplit(address)
    if parts.scheme:
        return None
    absolute = posixpath.join("/", posixpath.dirname(document_path), unquote(parts.path))
    return posixpath.normpath(absolute).lstrip("/")
