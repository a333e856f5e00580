"""Where the table is in a delimited file: its delimiter, its header, and what stands above and below it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from workspace.errors import InvalidInput
from workspace.views.formats.columns import MISSING, is_typed
from workspace.views.options import ReadAs

ONE_COLUMN = "\x1f"
"""The delimiter of a file that has none."""

_LOOKED_AT = 300
_ADDRESS = re.compile(r"\w@\w|://|^/\w")
_RULE = re.compile(r"[-=_+| ]{3,}")
_UNIT = re.compile(r"[(\[].*[)\]]|\S{0,6}")


class Layout(NamedTuple):
    delimiter: str
    quote: str
    header: list[str]
    """The header's cells as they stand, or empty strings if there is none."""
    header_line: int
    """From 1, and 0 for none."""
    skip: int
    """The lines before the first row."""
    is_sure: bool = False
    """Whether the header is told from the rows by its words over their numbers, so that a copy of it is no row."""


class Row(NamedTuple):
    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in map(str.strip, self.cells) if cell]

    @property
    def extent(self) -> int:
        return max((at + 1 for at, cell in enumerate(self.cells) if cell.strip()), default=0)

    @property
    def is_words(self) -> bool:
        return not any(map(is_typed, self.filled))


class Broken(InvalidInput):
    """The file is not a table from some line on."""


def rows(
    lines: Iterable[str], delimiter: str, quote: str, first_line: int = 1, *, strict: bool = True
) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 64 * 1024 * 1024))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar=quote or None, quoting=quoting, skipinitialspace=True, strict=strict
    )
    line = first_line
    try:
        for cells in reader:
            following = first_line + reader.line_num
            yield Row(line, following - 1, cells)
            line = following
    except csv.Error as error:
        raise Broken(
            f"The row on line {line} has a quotation mark that is not closed, or text after it ({error}).",
            "mend that line or, if quotation marks are plain text here, read as quote=none.",
        ) from None


def find(text: str, options: ReadAs) -> Layout:
    declared = re.match(r'"?sep=(.)"?\r?\n', text, re.IGNORECASE)
    delimiter = options.delimiter or (declared[1] if declared else _delimiter(text))
    quote = '"' if options.quote is None else options.quote
    if delimiter == "\t" and options.quote is None and not _quotes_balance(text):
        quote = ""  # most programs that write tabs quote nothing
    if options.header:
        lines = islice(io.StringIO(text, newline=""), options.header - 1, None)
        header = next(rows(lines, delimiter, quote, options.header), None)
        if header is None or not header.filled:
            raise InvalidInput(f"There is no header on line {options.header}.", "read the first lines to find it.")
        return Layout(delimiter, quote, header.cells, header.line, header.last_line, True)

    top = [row for row in _top(text, delimiter, quote)[bool(declared) :] if row.filled]
    if not top:
        return Layout(delimiter, quote, [], 0, 0)
    at = _first_of_the_table(top)
    first, below = top[at], top[at + 1 :]
    if options.header == 0 or _is_data(first, below):
        return Layout(delimiter, quote, [""] * max(len(row.cells) for row in top[at:]), 0, first.line - 1)
    units = below and _is_subheading(below) and all(_UNIT.fullmatch(cell.strip()) for cell in below[0].cells)
    has_units = units and (len(below[0].filled) < len(first.filled) or "(" in "".join(below[0].cells))
    is_sure = bool(_typed_columns([row for row in below[bool(has_units) :] if row.cells != first.cells]))
    return Layout(delimiter, quote, first.cells, first.line, (below[0] if has_units else first).last_line, is_sure)


class Cleaner:
    """Yields the table's rows, each as wide as the header, and remembers what else it met."""

    def __init__(self, layout: Layout) -> None:
        self._header, self._width = layout.header if layout.is_sure else None, len(layout.header)
        self.left_out = self.short = 0
        self.blank = False

    def clean(self, found: Iterable[Row]) -> Iterator[list[str]]:
        for line, _, cells in found:
            joined = "".join(cells).strip()
            if not joined:
                self.blank |= bool(cells)
            elif cells == self._header or (self._width > 1 and _is_decoration(cells, joined)):
                self.left_out += 1
            elif len(cells) == self._width:
                yield cells
            elif not "".join(cells[self._width :]).strip():
                self.short += len(cells) < self._width
                self.blank = True
                yield (cells + [""] * self._width)[: self._width]
            else:
                raise Broken(
                    f"Line {line} has {len(cells)} cells, and the header has {self._width}.",
                    "a cell may hold the delimiter without quotes. Mend it, or read as another delimiter or header.",
                )


def looks_like_a_table(text: str) -> bool:
    """For a file whose name says nothing. Prose and logs have commas too, so this asks for more than `find` does."""
    layout = find(text, ReadAs())
    body = [row for row in _top(text, layout.delimiter, layout.quote) if row.line > layout.skip and row.filled]
    names, width = [name.strip() for name in layout.header], len(layout.header)
    even = [row for row in body if len(row.cells) == width]
    return (
        width > 1
        and 0 < layout.header_line <= 20
        and len(even) >= max(1, 0.9 * len(body) - 2)
        and all(
            len(name) <= 64 and name.count(" ") < 6 and not re.search(r"[{}=]|[0-9]:[0-9]|\.$", name) for name in names
        )
        and len(set(names)) >= max(2, width - 1)
        and (len(even) > 1 or not even[0].is_words)
        and (width > 2 or not all(row.is_words for row in even) or not any(" " in name for name in names))
    )


def _is_decoration(cells: list[str], joined: str) -> bool:
    if joined.startswith(("#", "```")):
        return len(cells) == 1
    return joined[0] in "-=_" and all(_RULE.fullmatch(cell) for cell in cells if cell)


def _top(text: str, delimiter: str, quote: str) -> list[Row]:
    return list(islice(rows(io.StringIO(text[: 256 * 1024], newline=""), delimiter, quote, strict=False), _LOOKED_AT))


def _delimiter(text: str) -> str:
    """The one that cuts the most rows into the same number of cells."""
    best, best_score = ONE_COLUMN, 0
    for delimiter in "\t;|,":
        if delimiter not in text:
            continue
        quote = "" if delimiter == "\t" and not _quotes_balance(text) else '"'
        found = [row for row in _top(text, delimiter, quote) if row.cells]
        for width, count in Counter(len(row.cells) for row in found if len(row.cells) > 1).most_common(1):
            first = next(at for at, row in enumerate(found) if len(row.cells) * 2 > width and row.cells[1:])
            cut = sum(len(row.cells) > 1 for row in found[first:])
            # Under one word, `1,5` and `2,25` are amounts.
            amounts = delimiter == "," and first == 1 and width == 2 and not found[1].is_words
            amounts = amounts and all(re.fullmatch(r"-?[0-9.]+(,[0-9]+)?", ",".join(row.cells)) for row in found[1:])
            # And in `Smith, John` the comma is punctuation.
            prose = delimiter == "," and first > 0 and width == 2 and not re.search(r",\S", text[:20_000])
            amounts = amounts or (prose and all(row.is_words for row in found[first:]))
            headed = first == 0 or found[first].is_words or count == cut == len(found) - first > 2
            if (
                count > best_score
                and cut * 2 > len(found) - first
                and (count > 1 or first == 0)
                and headed
                and not amounts
            ):
                best, best_score = delimiter, count
    return best


def _quotes_balance(text: str) -> bool:
    sample = text[: text.rfind("\n", 0, 256 * 1024) + 1]
    try:
        for _ in islice(rows(io.StringIO(sample, newline=""), "\t", '"'), _LOOKED_AT):
            pass
    except Broken:
        return False
    return True


def _first_of_the_table(top: list[Row]) -> int:
    """Titles and notes above a table are narrower than it, or stand apart from a row that reads like its header."""
    for at in reversed(range(1, min(20, len(top) - 1))):
        row, widest = top[at], max(earlier.extent for earlier in top[:at])
        is_new = row.line > top[at - 1].last_line + 1 and all(row.cells != earlier.cells for earlier in top[:at])
        if (
            is_new
            and row.extent >= max(2, widest)
            and (row.extent > widest or len(top) > 3 * at)
            and _is_subheading(top[at:])
        ):
            return at + _first_of_the_table(top[at:])
    at = _first_wide_row(top)
    # A note beside one row makes it wider than the header, which is then further up.
    while at and not top[at].is_words and top[at - 1].extent > 1 and top[at - 1].last_line + 1 == top[at].line:
        at -= 1
    return at


def _first_wide_row(top: list[Row]) -> int:
    usual = Counter(len(row.cells) for row in top if len(row.cells) > 1).most_common(1) or [(1, 0)]
    extents = sorted((row.extent for row in top if len(row.cells) == usual[0][0]), reverse=True)
    width = extents[len(extents) // 5]
    for at, row in enumerate(top[:-1]):
        below = top[at + 1 :]
        apart = below[0].line > row.last_line + 1
        full = below[0].extent >= max(width, row.extent) and below[0].is_words and len(below) > 1
        label = row.filled[0].endswith(":") or (row.filled[0].startswith("#") and row.extent != width)
        if row.extent * 2 <= width or (label and width > 1):
            continue
        if (
            row.extent < width
            and any(other.extent >= width and other.is_words for other in below[:8])
            and (apart or full or below[0].extent < width)
        ):
            continue
        if full and _is_subheading(below) and (apart or len(set(row.filled)) < len(below[0].filled) - 1):
            continue
        return at
    return len(top) - 1 if top[-1].extent > top[0].extent else 0


def _typed_columns(below: list[Row]) -> list[int]:
    columns = []
    for at in range(len(below[0].cells) if below else 0):
        cells = [cell for row in below[:30] if (cell := "".join(row.cells[at : at + 1]).strip()).lower() not in MISSING]
        if cells and sum(map(is_typed, cells)) >= 0.8 * len(cells):
            columns.append(at)
    return columns


def _is_subheading(below: list[Row]) -> bool:
    """Whether the first of these rows has words over columns of numbers."""
    first = below[0].cells
    return below[0].is_words and any(
        "".join(first[at : at + 1]).strip().lower() not in MISSING for at in _typed_columns(below[1:])
    )


def _is_data(first: Row, below: list[Row]) -> bool:
    """Whether a file has no header: numbers stand over all its numbers, and are not a run of years or of 0, 1, 2."""
    for at, cell in enumerate(first.cells):
        if below and all(_ADDRESS.search(one) for one in [cell, *("".join(r.cells[at : at + 1]) for r in below[:10])]):
            return True
    over = [cell for at in _typed_columns(below) if (cell := "".join(first.cells[at : at + 1]).strip())]
    if not over or not all(map(is_typed, over)):
        return False
    in_order = len(over) > 1 and len(set(over)) == len(over) and over in (sorted(over), sorted(over, reverse=True))
    periods = in_order and all(re.fullmatch(r"(19|20)[0-9]{2}(-[0-9-]+)?", cell) for cell in over)
    return not periods and not (len(over) > 1 and over == [str(n) for n in range(len(over))])
