"""The tables in Markdown, each as the text of a CSV file."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from workspace.views.formats.document import DOCUMENT_CHARS, Document, paged, within_limit

if TYPE_CHECKING:
    from markdown_it.token import Token

HAS_TABLE = re.compile(r"^[ >]*+(?=.*\|)[|: ]*+-[-|: ]*+\r?$", re.MULTILINE)
"""The line under a table's header."""


def tables(stream: BinaryIO, name: str) -> Document:
    """The pages are the tables, named `table1` and so on."""
    from markdown_it import MarkdownIt

    text = within_limit(stream.read(4 * DOCUMENT_CHARS).decode(errors="replace"), name)
    text = re.sub(r"(?m)^ *(```|~~~).*", "", text)  # tools often put their table in a fence
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    return paged(((f"table{number}", table) for number, table in enumerate(_as_csv(tokens), 1)), name)


def _as_csv(tokens: list[Token]) -> Iterator[str]:
    rows: list[list[str]] = []
    for token in tokens:
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline" and rows:
            rows[-1].append("".join(map(_plain, token.children or ())))
        elif token.type == "table_close":
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(rows)
            yield text.getvalue()
            rows = []


def _plain(part: Token) -> str:
    """Emphasis and links lose their marks. What looks like HTML may be a value, such as `<none>`, and stays."""
    return part.content if part.type in ("text", "code_inline", "html_inline", "image") else ""
