"""The text of HTML as a reader sees it, with Markdown's marks for headings, lists and links."""

from __future__ import annotations

import re
from html.parser import HTMLParser
from typing import BinaryIO

from workspace.errors import InvalidInput
from workspace.views.formats.document import DOCUMENT_CHARS, Document, Heading, within_limit

_HIDDEN = ("script", "style", "template", "svg", "title")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_MAX_COLUMNS = 200
_OPENING_MARKS = {"sup": "^", "del": " ~~", "s": " ~~", "strike": " ~~"}
_CLOSING_MARKS = {"sup": "", "del": "~~ ", "s": "~~ ", "strike": "~~ "}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dl", "dt", "figcaption"),
    *("figure", "footer", "form", "header", "hr", "li", "main", "nav", "ol", "option", "p", "pre", "section"),
    *("summary", "table", "tr", "ul", *_HEADINGS),
}


class _TextExtractor(HTMLParser):
    """Collects the title, the lines of text and the headings. It keeps no tree, so depth costs nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.lines: list[str] = []
        self.outline: list[Heading] = []
        self._parts: list[str] = []  # of the line that is being collected
        self._line_prefix = ""
        self._open_link = ""
        self._hidden_tag = ""
        self._cell_span = 0  # the columns that the open cell spans
        self._column = 0  # the next in the open row
        self._rows_covered: dict[int, int] = {}  # by column, how many rows a cell still spans, counting the open one
        self._in_pre = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hidden_tag:
            return
        if tag in _HIDDEN:
            self._hidden_tag = tag
        elif tag in ("td", "th"):
            self._begin_cell(dict(attrs))
        elif tag in _OPENING_MARKS:
            self._parts.append(_OPENING_MARKS[tag])
        elif tag in _BLOCKS:
            self._block_boundary(tag)
            if tag == "table":
                self._rows_covered = {}
            elif tag == "tr":
                self._column = 0
                self._rows_covered = {column: rows - 1 for column, rows in self._rows_covered.items() if rows > 1}
            elif tag == "pre":
                self._in_pre = True
            elif tag == "li":
                self._line_prefix = "- "
            elif tag in _HEADINGS:
                self._line_prefix = "#" * int(tag[1]) + " "
        elif tag == "a":
            address = dict(attrs).get("href") or ""
            self._open_link = address if address.startswith(("http://", "https://", "mailto:")) else ""
        elif tag == "img":
            description = dict(attrs).get("alt")
            if description:
                self._parts.append(f" {description} ")

    def handle_endtag(self, tag: str) -> None:
        if self._hidden_tag:
            if tag == self._hidden_tag:
                self._hidden_tag = ""
        elif tag in _BLOCKS:
            self._block_boundary(tag)
            if tag == "pre":
                self._in_pre = False
            elif tag == "li" or tag in _HEADINGS:
                self._line_prefix = ""
        elif tag in _CLOSING_MARKS:
            self._parts.append(_CLOSING_MARKS[tag])
        elif tag == "a" and self._open_link:
            if self._parts and self._parts[-1].strip() != self._open_link:
                self._parts.append(f" ({self._open_link})")
            self._open_link = ""

    def handle_data(self, data: str) -> None:
        if self._hidden_tag == "title":
            self.title += data
        elif not self._hidden_tag:
            self._parts.append(data)

    def end_line(self) -> None:
        text = "".join(self._parts)
        self._parts = []
        self._cell_span = 0
        if not text.strip():
            return
        if self._in_pre:
            self.lines += text.strip("\n").split("\n")
            return
        text = re.sub(r"[ \t\r\n\f\u00a0]+", " ", text).strip()
        self.lines.append(self._line_prefix + text)
        if self._line_prefix.startswith("#"):
            self.outline.append(Heading(self._line_prefix.count("#"), text, f"line {len(self.lines)}"))
        self._line_prefix = ""

    def _begin_cell(self, attributes: dict[str, str | None]) -> None:
        """A place that another cell spans is left empty, so that each value keeps its column."""
        self._parts.append(" | " * self._cell_span)
        while self._column in self._rows_covered:
            self._parts.append(" | ")
            self._column += 1
        self._cell_span = _span(attributes.get("colspan"))
        rows = _span(attributes.get("rowspan"))
        if rows > 1 and self._column < _MAX_COLUMNS:
            self._rows_covered.update(dict.fromkeys(range(self._column, self._column + self._cell_span), rows))
        self._column += self._cell_span

    def _block_boundary(self, tag: str) -> None:
        if self._cell_span and tag in ("p", "br", "div", "li", "ul", "ol"):  # a table's row stays one line
            self._parts.append(" ")
        else:
            self.end_line()


def _span(attribute: str | None) -> int:
    return max(1, int(attribute)) if attribute and re.fullmatch("[0-9]{1,2}", attribute) else 1


def extract_file(stream: BinaryIO, name: str) -> Document:
    """`stream` has UTF-8."""
    return extract(within_limit(stream.read(4 * DOCUMENT_CHARS + 1).decode(errors="replace"), name), name)


def extract(source: str, name: str) -> Document:
    extractor = _TextExtractor()
    try:
        extractor.feed(source)
        extractor.close()
    except (AssertionError, ValueError) as error:
        raise InvalidInput(f"{name} cannot be read as HTML: {str(error)[:200]}.", "read it as format=text.") from None
    extractor.end_line()
    text = "".join(f"{line}\n" for line in extractor.lines)
    return Document(text, " ".join(extractor.title.split()), extractor.outline)
