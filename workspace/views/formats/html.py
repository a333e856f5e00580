"""The text of HTML as a reader sees it, with Markdown's marks for headings, lists and links."""

from __future__ import annotations

import re
from html.parser import HTMLParser

from workspace.errors import InvalidInput
from workspace.views.formats.document import Document

_UNSEEN = ("script", "style", "template", "svg", "title")
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_MARKS = {"sup": ("^", ""), "del": (" ~~", "~~ "), "s": (" ~~", "~~ "), "strike": (" ~~", "~~ ")}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "caption", "dd", "details", "div", "dl", "dt", "figcaption"),
    *("figure", "footer", "form", "header", "hr", "li", "main", "nav", "ol", "option", "p", "pre", "section"),
    *("summary", "table", "tr", "ul", *_HEADINGS),
}


class _Reader(HTMLParser):
    """Keeps no tree, so depth costs nothing."""

    def __init__(self) -> None:
        super().__init__()
        self.title = ""
        self.lines: list[str] = []
        self.outline: list[tuple[int, str, str]] = []
        self._words: list[str] = []
        self._mark = self._link = self._unseen = ""
        self._cells = 0  # the columns that the open cell spans
        self._verbatim = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._unseen:
            return
        if tag in _UNSEEN:
            self._unseen = tag
        elif tag in ("td", "th"):
            self._words.append(" | " * self._cells)
            span = dict(attrs).get("colspan") or ""
            self._cells = max(1, int(span)) if re.fullmatch("[0-9]{1,2}", span) else 1
        elif tag in _MARKS:
            self._words.append(_MARKS[tag][0])
        elif tag in _BLOCKS:
            self._boundary(tag)
            self._verbatim |= tag == "pre"
            self._mark = f"{'#' * int(tag[1])} " if tag in _HEADINGS else "- " if tag == "li" else self._mark
        elif tag == "a":
            address = dict(attrs).get("href") or ""
            self._link = address if address.startswith(("http://", "https://", "mailto:")) else ""
        elif tag == "img" and (description := dict(attrs).get("alt")):
            self._words.append(f" {description} ")

    def handle_endtag(self, tag: str) -> None:
        if self._unseen:
            self._unseen = "" if tag == self._unseen else self._unseen
        elif tag in _BLOCKS:
            self._boundary(tag)
            self._verbatim &= tag != "pre"
            self._mark = "" if tag in (*_HEADINGS, "li") else self._mark
        elif tag in _MARKS:
            self._words.append(_MARKS[tag][1])
        elif tag == "a" and self._link:
            if self._words and self._words[-1].strip() != self._link:
                self._words.append(f" ({self._link})")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if self._unseen == "title":
            self.title += data
        elif not self._unseen:
            self._words.append(data)

    def end_line(self) -> None:
        text = "".join(self._words)
        self._words, self._cells = [], 0
        if self._verbatim and text.strip():
            self.lines += text.strip("\n").split("\n")
        elif text := re.sub(r"[ \t\r\n\f\u00a0]+", " ", text).strip():
            self.lines.append(self._mark + text)
            if self._mark.startswith("#"):
                self.outline.append((len(self._mark) - 1, text, f"line {len(self.lines)}"))
            self._mark = ""

    def _boundary(self, tag: str) -> None:
        if self._cells and tag in ("p", "br", "div", "li", "ul", "ol"):  # a table's row stays one line
            self._words.append(" ")
        else:
            self.end_line()


def extract(source: str, name: str) -> Document:
    reader = _Reader()
    try:
        reader.feed(source)
        reader.close()
    except (AssertionError, ValueError) as error:
        raise InvalidInput(f"{name} cannot be read as HTML: {str(error)[:200]}.", "read it as format=text.") from None
    reader.end_line()
    return Document("".join(f"{line}\n" for line in reader.lines), " ".join(reader.title.split()), reader.outline)
