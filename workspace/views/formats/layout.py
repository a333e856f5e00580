"""Where the table is in a delimited file: its delimiter, its header, and what stands above it."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from workspace.errors import InvalidInput
from workspace.views.formats import delimiters, header
from workspace.views.formats.records import Broken, Row, is_comment_or_rule, rows, sample_rows, typed_columns
from workspace.views.options import ReadAs

__all__ = ["Broken", "Cleaner", "Layout", "find", "looks_like_a_table", "rows"]


class Layout(NamedTuple):
    """How a delimited file is split into cells, and where its rows begin."""

    delimiter: str
    quote: str
    header: list[str]
    """The header's cells, or empty strings if there is none."""
    header_line: int
    """From 1, and 0 for none."""
    skip: int
    """The lines before the first row."""
    header_is_certain: bool = False
    """Whether the header has words over numbers, or the caller named it. A copy of it is then no row."""
    header_rows: int = 1
    """How many rows the names were put together from."""
    units: str = ""
    """The row of units that is left out, if there is one."""
    above: str = ""
    """The titles and notes above the table, on one line."""


def find(text: str, options: ReadAs) -> Layout:
    """The layout of a text, detected wherever `options` does not give it."""
    declaration = re.match(r'"?sep=(.)"?\r?\n', text, re.IGNORECASE)  # Excel's way to name the delimiter
    if options.delimiter:
        delimiter = options.delimiter
    elif declaration:
        delimiter = declaration[1]
    else:
        delimiter = delimiters.detect(text)
    quote = delimiters.detect_quote(text, delimiter) if options.quote is None else options.quote
    if options.header:
        return _with_header_on(options.header, text, delimiter, quote)

    top = sample_rows(text, delimiter, quote)
    if declaration:
        top = top[1:]
    top = [row for row in top if row.filled]
    if not top:
        return Layout(delimiter, quote, header=[], header_line=0, skip=0)
    start = header.table_start(top)
    first, *below = top[start:]
    has_two_rows = options.header is None and bool(below) and header.continues(first, below[0], below[1:])
    if options.header == 0 or (not has_two_rows and header.is_data(first, below)):
        width = max(len(row.cells) for row in [first, *below])
        return Layout(delimiter, quote, [""] * width, header_line=0, skip=first.line - 1, above=_as_line(top[:start]))

    last = below.pop(0) if has_two_rows else first
    names = header.joined(first.cells, last.cells, always=True) if has_two_rows else first.cells
    header_rows = 2 if has_two_rows else 1
    while start > 0 and header_rows < 3 and _groups_columns(top[start - 1], top[start], names):
        start -= 1
        header_rows += 1
        names = header.joined(top[start].cells, names, always=False)
    units = ""
    if below and header.is_units(below[0], below[1:]):
        last = below.pop(0)
        units = ", ".join(last.filled)
    is_certain = bool(typed_columns([row for row in below if row.cells != first.cells]))
    above = _as_line(top[:start])
    return Layout(delimiter, quote, names, first.line, last.last_line, is_certain, header_rows, units, above)


def _groups_columns(upper: Row, lower: Row, names: list[str]) -> bool:
    """Whether the row over a header tells apart names that are repeated in it, or supplies missing ones."""
    if lower.is_apart_from(upper) or not any(upper.cells[1:]) or upper.cells[0].endswith(":"):
        return False
    return len(set(header.joined(upper.cells, names, always=False)) - {""}) > len(set(names) - {""})


def _as_line(titles: list[Row]) -> str:
    return " / ".join(" ".join(" ".join(row.filled).split()) for row in titles)[:500]


def _with_header_on(line: int, text: str, delimiter: str, quote: str) -> Layout:
    lines = islice(io.StringIO(text, newline=""), line - 1, None)
    row = next(rows(lines, delimiter, quote, line), None)
    if row is None or not row.filled:
        raise InvalidInput(f"There is no header on line {line}.", "read the first lines to find it.")
    return Layout(delimiter, quote, row.cells, row.line, skip=row.last_line, header_is_certain=True)


class Cleaner:
    """Turns parsed rows into the table's rows, each as wide as the header. It owns the counts of what it changed.

    Attributes:
        dropped_rows: How many comments, rules and repeated headers were left out.
        short_rows: How many rows were padded with empty cells.
        saw_blank_cells: Whether a row had only blank cells, or had to be padded or cut.
    """

    def __init__(self, layout: Layout) -> None:
        self._header = layout.header if layout.header_is_certain else None
        self._width = len(layout.header)
        self.dropped_rows = 0
        self.short_rows = 0
        self.saw_blank_cells = False

    def clean(self, parsed: Iterable[Row]) -> Iterator[list[str]]:
        for line, _, cells in parsed:
            joined = "".join(cells).strip()
            if not joined:
                if cells:
                    self.saw_blank_cells = True
            elif cells == self._header or (self._width > 1 and is_comment_or_rule(cells, joined)):
                self.dropped_rows += 1
            elif len(cells) == self._width:
                yield cells
            elif not "".join(cells[self._width :]).strip():
                if len(cells) < self._width:
                    self.short_rows += 1
                self.saw_blank_cells = True
                yield (cells + [""] * self._width)[: self._width]
            else:
                raise Broken(
                    f"Line {line} has {len(cells)} cells, and the header has {self._width}.",
                    "a cell may hold the delimiter without quotes. Mend it, or read as another delimiter or header.",
                )


def looks_like_a_table(text: str) -> bool:
    """For a file whose name says nothing. Prose and logs have commas too, so this asks for more than `find` does."""
    layout = find(text, ReadAs())
    body = [row for row in sample_rows(text, layout.delimiter, layout.quote) if row.line > layout.skip and row.filled]
    names = [name.strip() for name in layout.header]
    width = len(names)
    if width < 2 or not 0 < layout.header_line <= 20:
        return False
    if not all(map(_looks_like_a_name, names)) or len(set(names)) < max(2, width - 1):
        return False
    full_rows = [row for row in body if len(row.cells) == width]
    if len(full_rows) < max(1, 0.9 * len(body) - 2):
        return False
    if not all(row.is_words for row in full_rows):
        return True
    # Words alone could be prose.
    return len(full_rows) > 1 and (width > 2 or not any(" " in name for name in names))


def _looks_like_a_name(cell: str) -> bool:
    """As opposed to code, a time of day or a sentence."""
    return len(cell) <= 64 and cell.count(" ") < 6 and not re.search(r"[{}=]|[0-9]:[0-9]|\.$", cell)
