"""Where the table is in a delimited file: its delimiter, its header, and what stands above and below it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Literal, NamedTuple

from workspace.errors import InvalidInput
from workspace.views.formats.columns import MISSING, is_typed
from workspace.views.options import ReadAs

ONE_COLUMN = "\x1f"
"""The delimiter of a file that has none."""

_SAMPLE_ROWS = 300
_SAMPLE_CHARS = 256 * 1024
_ADDRESS = re.compile(r"\w@\w|://|^/\w")
_RULE = re.compile(r"[-=_+| ]{3,}")
_UNIT = re.compile(r"[(\[].*[)\]]|\S{0,6}")


class Layout(NamedTuple):
    """How a delimited file is split into cells, and where its rows begin."""

    delimiter: str
    quote: str
    header: list[str]
    """The header's cells as they stand, or empty strings if there is none."""
    header_line: int
    """From 1, and 0 for none."""
    skip: int
    """The lines before the first row."""
    header_is_certain: bool = False
    """Whether the header has words over numbers, or the caller named it. A copy of it is then no row."""


class Row(NamedTuple):
    """One record of the file. A quoted cell can make it span several lines."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not blank, stripped."""
        return [cell for cell in map(str.strip, self.cells) if cell]

    @property
    def used_width(self) -> int:
        """The number of cells up to the last that is not blank."""
        return max((number for number, cell in enumerate(self.cells, 1) if cell.strip()), default=0)

    @property
    def is_words(self) -> bool:
        """Whether no cell looks like a number or a date."""
        return not any(map(is_typed, self.filled))

    def cell(self, index: int) -> str:
        """A cell, which is empty if the row is too short to have it."""
        return self.cells[index] if index < len(self.cells) else ""


class Broken(InvalidInput):
    """The file is not a table from some line on. `at_end` is whether the text ended within a quoted cell."""

    def __init__(self, message: str, hint: str = "", *, at_end: bool = False) -> None:
        super().__init__(message, hint)
        self.at_end = at_end


def rows(
    lines: Iterable[str], delimiter: str, quote: str, first_line: int = 1, *, strict: bool = True
) -> Iterator[Row]:
    """Parse lines into rows, numbered from `first_line`. An empty `quote` means that nothing is quoted."""
    at_end = False

    def note_the_end() -> Iterator[str]:
        nonlocal at_end
        at_end = True
        yield from ()

    csv.field_size_limit(max(csv.field_size_limit(), 64 * 1024 * 1024))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    reader = csv.reader(
        chain(lines, note_the_end()),
        delimiter=delimiter,
        quotechar=quote or None,
        quoting=quoting,
        skipinitialspace=True,
        strict=strict,
    )
    line = first_line
    try:
        for cells in reader:
            next_line = first_line + reader.line_num
            yield Row(line, next_line - 1, cells)
            line = next_line
    except csv.Error as error:
        raise Broken(
            f"The row on line {line} has a quotation mark that is not closed, or text after it ({error}).",
            "mend that line or, if quotation marks are plain text here, read as quote=none.",
            at_end=at_end,
        ) from None


def find(text: str, options: ReadAs) -> Layout:
    """The layout of a text, detected wherever `options` does not give it."""
    declaration = re.match(r'"?sep=(.)"?\r?\n', text, re.IGNORECASE)  # Excel's way to name the delimiter
    if options.delimiter:
        delimiter = options.delimiter
    elif declaration:
        delimiter = declaration[1]
    else:
        delimiter = _detect_delimiter(text)
    quote = _detect_quote(text, delimiter) if options.quote is None else options.quote
    if options.header:
        return _with_header_on(options.header, text, delimiter, quote)

    top = _sample_rows(text, delimiter, quote)
    if declaration:
        top = top[1:]
    top = [row for row in top if row.filled]
    if not top:
        return Layout(delimiter, quote, header=[], header_line=0, skip=0)
    first, *below = top[_table_start(top) :]
    if options.header == 0 or _is_data(first, below):
        width = max(len(row.cells) for row in [first, *below])
        return Layout(delimiter, quote, header=[""] * width, header_line=0, skip=first.line - 1)
    skip = first.last_line
    if _has_units_row(first, below):
        units, *below = below
        skip = units.last_line
    is_certain = bool(_typed_columns([row for row in below if row.cells != first.cells]))
    return Layout(delimiter, quote, first.cells, first.line, skip, is_certain)


def _with_header_on(line: int, text: str, delimiter: str, quote: str) -> Layout:
    lines = islice(io.StringIO(text, newline=""), line - 1, None)
    header = next(rows(lines, delimiter, quote, line), None)
    if header is None or not header.filled:
        raise InvalidInput(f"There is no header on line {line}.", "read the first lines to find it.")
    return Layout(delimiter, quote, header.cells, header.line, skip=header.last_line, header_is_certain=True)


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
            elif cells == self._header or (self._width > 1 and _is_comment_or_rule(cells, joined)):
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
    body = [row for row in _sample_rows(text, layout.delimiter, layout.quote) if row.line > layout.skip and row.filled]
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


def _is_comment_or_rule(cells: list[str], joined: str) -> bool:
    if joined.startswith(("#", "```")):
        return len(cells) == 1
    return joined[0] in "-=_" and all(_RULE.fullmatch(cell) for cell in cells if cell)


def _sample_rows(text: str, delimiter: str, quote: str) -> list[Row]:
    lines = io.StringIO(text[:_SAMPLE_CHARS], newline="")
    return list(islice(rows(lines, delimiter, quote, strict=False), _SAMPLE_ROWS))


def _detect_delimiter(text: str) -> str:
    best = ONE_COLUMN
    best_score = 0
    for delimiter in "\t;|,":
        if delimiter not in text:
            continue
        score = _delimiter_score(text, delimiter)
        if score > best_score:
            best = delimiter
            best_score = score
    return best


def _delimiter_score(text: str, delimiter: str) -> int:
    """How many rows the delimiter splits into the same number of cells, or 0 if they do not look like a table."""
    sample = [row for row in _sample_rows(text, delimiter, _detect_quote(text, delimiter)) if row.cells]
    widths = Counter(len(row.cells) for row in sample if len(row.cells) > 1)
    if not widths:
        return 0
    width, even_rows = widths.most_common(1)[0]
    start = next(index for index, row in enumerate(sample) if len(row.cells) > max(1, width / 2))
    table = sample[start:]
    split_rows = sum(1 for row in table if len(row.cells) > 1)
    if split_rows * 2 <= len(table):
        return 0
    if start == 0:
        return even_rows
    # Lines that it does not split come first, so the rest must give more evidence.
    is_uniform = even_rows == split_rows == len(table) and len(table) > 2
    if even_rows == 1 or not (table[0].is_words or is_uniform):
        return 0
    if delimiter == "," and width == 2 and _commas_are_within_values(text, table, start):
        return 0
    return even_rows


def _commas_are_within_values(text: str, table: list[Row], rows_above: int) -> bool:
    """Whether what looks like two columns is one: amounts such as `1,5` under one word, or names like `Smith, John`."""
    may_be_amounts = rows_above == 1 and not table[0].is_words
    if may_be_amounts and all(re.fullmatch(r"-?[0-9.]+(,[0-9]+)?", ",".join(row.cells)) for row in table):
        return True
    return not re.search(r",\S", text[:20_000]) and all(row.is_words for row in table)


def _detect_quote(text: str, delimiter: str) -> str:
    """Most programs that write tabs quote nothing, so there a quotation mark counts only if the marks balance."""
    if delimiter != "\t":
        return '"'
    whole_lines = text[: text.rfind("\n", 0, _SAMPLE_CHARS) + 1]
    try:
        for _ in islice(rows(io.StringIO(whole_lines, newline=""), "\t", '"'), _SAMPLE_ROWS):
            pass
    except Broken:
        return ""
    return '"'


def _table_start(top: list[Row]) -> int:
    """The index of the table's first row, past any titles and notes above it."""
    for index in reversed(range(1, min(20, len(top) - 1))):
        if _is_header_after_gap(top, index):
            return index + _table_start(top[index:])
    index = _first_wide_row(top)
    # A note beside one row makes it wider than the header, which is then further up.
    while index > 0 and not top[index].is_words:
        above = top[index - 1]
        if above.used_width <= 1 or _has_gap(above, top[index]):
            break
        index -= 1
    return index


def _is_header_after_gap(top: list[Row], index: int) -> bool:
    """Whether a row stands apart from those above it, and reads like the header of a wider or much longer table."""
    row = top[index]
    above = top[:index]
    if not _has_gap(above[-1], row) or any(row.cells == earlier.cells for earlier in above):
        return False
    widest_above = max(earlier.used_width for earlier in above)
    if row.used_width < max(2, widest_above):
        return False
    return (row.used_width > widest_above or len(top) > 3 * index) and _starts_with_header(top[index:])


def _has_gap(upper: Row, lower: Row) -> bool:
    return lower.line > upper.last_line + 1


def _first_wide_row(top: list[Row]) -> int:
    width = _table_width(top)
    for index, row in enumerate(top[:-1]):
        if not _is_above_the_table(row, top[index + 1 :], width):
            return index
    return len(top) - 1 if top[-1].used_width > top[0].used_width else 0


def _table_width(top: list[Row]) -> int:
    """The width that the fullest fifth of the rows reach, among those with the most common number of cells."""
    cell_counts = Counter(len(row.cells) for row in top if len(row.cells) > 1)
    usual_count = max(cell_counts, key=lambda count: cell_counts[count], default=1)
    widths = sorted((row.used_width for row in top if len(row.cells) == usual_count), reverse=True)
    return widths[len(widths) // 5]


def _is_above_the_table(row: Row, below: list[Row], width: int) -> bool:
    """Whether a row is a title, a label, or a heading over groups of columns."""
    first_cell = row.filled[0]
    is_label = first_cell.endswith(":") or (first_cell.startswith("#") and row.used_width != width)
    if row.used_width * 2 <= width or (is_label and width > 1):
        return True
    following = below[0]
    gap_follows = _has_gap(row, following)
    header_follows = following.used_width >= max(width, row.used_width) and following.is_words and len(below) > 1
    if row.used_width < width:
        header_is_near = any(other.used_width >= width and other.is_words for other in below[:8])
        if header_is_near and (gap_follows or header_follows or following.used_width < width):
            return True
    groups_columns = len(set(row.filled)) < len(following.filled) - 1
    return header_follows and _starts_with_header(below) and (gap_follows or groups_columns)


def _typed_columns(sample: list[Row]) -> list[int]:
    """The indexes of the columns that hold mostly numbers or dates."""
    if not sample:
        return []
    columns = []
    for index in range(len(sample[0].cells)):
        cells = [row.cell(index).strip() for row in sample[:30]]
        values = [cell for cell in cells if cell.lower() not in MISSING]
        typed = [value for value in values if is_typed(value)]
        if values and len(typed) >= 0.8 * len(values):
            columns.append(index)
    return columns


def _starts_with_header(sample: list[Row]) -> bool:
    """Whether the first of these rows has words over columns of numbers."""
    first, *below = sample
    return first.is_words and any(first.cell(index).strip().lower() not in MISSING for index in _typed_columns(below))


def _has_units_row(header: Row, below: list[Row]) -> bool:
    """Whether the row under the header gives units, such as `kg` or `(m/s)`."""
    if not below or not _starts_with_header(below):
        return False
    row = below[0]
    if not all(_UNIT.fullmatch(cell.strip()) for cell in row.cells):
        return False
    return len(row.filled) < len(header.filled) or "(" in "".join(row.cells)


def _is_data(first: Row, below: list[Row]) -> bool:
    """Whether the first row is no header: it has an address over addresses, or numbers over all columns of numbers."""
    for index in range(len(first.cells)):
        if below and all(_ADDRESS.search(row.cell(index)) for row in [first, *below[:10]]):
            return True
    cells = [first.cell(index).strip() for index in _typed_columns(below)]
    cells = [cell for cell in cells if cell]
    return bool(cells) and all(map(is_typed, cells)) and not _are_numeric_names(cells)


def _are_numeric_names(cells: list[str]) -> bool:
    """Whether numbers name columns, as a run of years or of 0, 1, 2 does."""
    if len(cells) < 2:
        return False
    if cells == [str(number) for number in range(len(cells))]:
        return True
    in_order = len(set(cells)) == len(cells) and cells in (sorted(cells), sorted(cells, reverse=True))
    return in_order and all(re.fullmatch(r"(19|20)[0-9]{2}(-[0-9-]+)?", cell) for cell in cells)
