"""Cutting delimited text into rows of cells."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from workspace.errors import InvalidInput
from workspace.views.colours import without_colour
from workspace.views.formats.cells import MISSING, is_typed, kind_of, value_of

SAMPLE_ROWS = 300
SAMPLE_CHARS = 256 * 1024

RULE = re.compile(r"[-=_+|: ]{3,}")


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

    def is_apart_from(self, upper: Row) -> bool:
        """Whether other lines, such as blank ones, stand between a row and this one."""
        return self.line > upper.last_line + 1


class Broken(InvalidInput):
    """The file is not a table from some line on. `at_end` is whether the text ended within a quoted cell."""

    def __init__(self, message: str, hint: str = "", *, at_end: bool = False) -> None:
        super().__init__(message, hint)
        self.at_end = at_end


class _Lines:
    """Feeds lines to the csv module, which would take padding around a quoted cell, or a `=` before it, for text.

    Attributes:
        is_within_row: Whether the next line continues a quoted cell. The reader of the rows resets it.
        is_exhausted: Whether a line was asked for after the last.
    """

    def __init__(self, lines: Iterable[str], delimiter: str, quote: str) -> None:
        self.is_within_row = False
        self.is_exhausted = False
        self._lines = lines
        self._quote = quote
        quote = quote or '"'  # the patterns then go unused
        padding = "[" + " \t".replace(delimiter, "") + "]"
        between = re.escape(delimiter)
        self._may_be_padded = re.compile(f"{quote}(?:{padding}|(?<=[\t=]{quote}))").search
        opened = f"{quote}(?:[^{quote}]++|{quote}{quote})*+"
        self._quoted_cell = re.compile(
            rf"(^|{between}){padding}*+=?(?:({opened}{quote}){padding}*+(?={between}|\r?$)|({opened}\Z))"
        )

    def __iter__(self) -> Iterator[str]:
        quote = self._quote
        for line in self._lines:
            if "\x1b" in line:
                line = without_colour(line)
            if quote and quote in line and self._may_be_padded(line):
                opening = quote if self.is_within_row else ""
                line = self._quoted_cell.sub(r"\1\2\3", opening + line).removeprefix(opening)
            self.is_within_row = True
            yield line
        self.is_exhausted = True


def rows(
    lines: Iterable[str], delimiter: str, quote: str, first_line: int = 1, *, strict: bool = True, exact: bool = False
) -> Iterator[Row]:
    """Parse lines into rows, numbered from `first_line`. An empty `quote` means that nothing is quoted.

    Cells lose their padding and their wrappers, unless `exact` is set.
    """
    csv.field_size_limit(max(csv.field_size_limit(), 64 * 1024 * 1024))
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE
    feed = _Lines(lines, delimiter, quote)
    reader = csv.reader(
        feed, delimiter=delimiter, quotechar=quote or None, quoting=quoting, skipinitialspace=True, strict=strict
    )
    line = first_line
    try:
        for cells in reader:
            feed.is_within_row = False
            if not exact:
                joined = "".join(cells)
                may_be_wrapped = "'" in joined or '="' in joined
                cells = list(map(value_of if may_be_wrapped else str.strip, cells))
            next_line = first_line + reader.line_num
            yield Row(line, next_line - 1, cells)
            line = next_line
    except csv.Error as error:
        raise Broken(
            f"The row on line {line} has a quotation mark that is not closed, or text after it ({error}).",
            "mend that line or, if quotation marks are plain text here, read as quote=none.",
            at_end=feed.is_exhausted,
        ) from None


def sample_rows(text: str, delimiter: str, quote: str) -> list[Row]:
    """The first rows of a text, however broken it is."""
    lines = io.StringIO(text[:SAMPLE_CHARS], newline="")
    return list(islice(rows(lines, delimiter, quote, strict=False), SAMPLE_ROWS))


def typed_columns(sample: Sequence[Row], share: float = 0.8) -> dict[int, str]:
    """The columns in which at least `share` of the first rows' values are numbers or dates, each with which it is."""
    sample = sample[:30]
    kinds = {}
    for index in range(max((len(row.cells) for row in sample), default=0)):
        cells = [row.cell(index).strip() for row in sample]
        counts = Counter(kind_of(cell) for cell in cells if cell.lower() not in MISSING)
        if counts and counts["number"] + counts["date"] >= share * counts.total():
            kinds[index] = "date" if counts["date"] > counts["number"] else "number"
    return kinds


def is_comment_or_rule(cells: list[str], joined: str) -> bool:
    """`joined` is the cells as one text, stripped and not empty."""
    if joined.startswith(("#", "```")):
        return len(cells) == 1
    return joined[0] in "-=_:+" and all(RULE.fullmatch(cell) for cell in cells if cell)
