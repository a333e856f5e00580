"""The text of a PDF. Where a table has empty cells, its rows get bars, so that each value keeps its column."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from workspace.views.formats.document import Document, Heading, first_few, paged

_GAP = 0.9
"""The least space between two cells, as a share of the text's height."""
_LONE_LINES = 2
"""How many lines of one cell, such as the rest of a long description, may follow each other within a table."""
_MAX_COLUMNS = 60


class _Cell(NamedTuple):
    left: float
    right: float
    bottom: float
    height: float
    text: str


@dataclass
class _Column:
    left: float
    right: float
    texts: dict[int, str] = field(default_factory=dict)
    """By the index of the row."""


def extract(stream: BinaryIO, name: str) -> Document:
    pdf = pypdfium2.PdfDocument(stream.name)
    without_text = []
    broken = []

    def pages() -> Iterator[tuple[str, str]]:
        for number in range(1, len(pdf) + 1):
            try:
                page = pdf[number - 1]
                text = _text_of(page.get_textpage())
            except pypdfium2.PdfiumError:
                broken.append(number)
                yield f"page {number}", "\n"
                continue
            if not text.strip() and pdfium.FPDFPage_CountObjects(page) > 0:
                without_text.append(number)
            yield f"page {number}", text

    outline = []
    for bookmark in pdf.get_toc(max_depth=3):
        destination = bookmark.get_dest()
        index = destination.get_index() if destination else None
        location = "" if index is None else f"page {index + 1}"
        outline.append(Heading(bookmark.level + 1, bookmark.get_title(), location))
    document = paged(pages(), name)
    gaps = [f"pictures are not read, and page {first_few(without_text)} has no text"] if without_text else []
    if broken:
        gaps.append(f"page {first_few(broken)} is broken and cannot be read")
    return document._replace(title=pdf.get_metadata_value("Title").strip(), outline=outline, gaps=gaps)


def _text_of(page: Any) -> str:
    text = page.get_text_range()
    lines = text.split("\r\n")
    rows = list(_cells_by_line(page, lines, len(text)))
    for start, end in _tables(rows):
        for index, line in _with_bars(rows[start:end]).items():
            lines[start + index] = line
    # pdfium marks a hyphen at which it joined two lines with U+FFFE.
    return "\n".join(lines).replace("\ufffe", "").strip("\n") + "\n"


def _cells_by_line(page: Any, lines: list[str], length: int) -> Iterator[list[_Cell]]:
    """Each line's words, joined where they stand close together."""
    handle = page.raw
    is_one_to_one = length == page.count_chars()
    box = pdfium.FS_RECTF()

    def measure(offset: int) -> None:
        index = offset if is_one_to_one else pdfium.FPDFText_GetCharIndexFromTextIndex(handle, offset)
        pdfium.FPDFText_GetLooseCharBox(handle, index, box)

    offset = 0
    for line in lines:
        cells = []
        start = None
        left = right = bottom = height = 0.0
        for word in re.finditer(r"\S+", line):
            measure(offset + word.start())
            if start is not None and box.left - right > _GAP * (box.top - box.bottom) > 0:
                cells.append(_Cell(left, right, bottom, height, line[start : word.start()].strip()))
                start = None
            if start is None:
                start = word.start()
                left, bottom, height = box.left, box.bottom, box.top - box.bottom
            measure(offset + word.end() - 1)
            right = max(left, box.right)
        if start is not None:
            cells.append(_Cell(left, right, bottom, height, line[start:].strip()))
        yield cells
        offset += len(line) + len("\r\n")


def _tables(rows: list[list[_Cell]]) -> Iterator[tuple[int, int]]:
    """The start and the end of each stretch of lines that have several cells and stand close beneath each other."""
    split = [index for index, cells in enumerate(rows) if len(cells) > 1]
    start = 0
    for position, index in enumerate(split):
        if position + 1 == len(split) or not _goes_on(rows, index, split[position + 1]):
            if position > start:
                yield split[start], index + 1
            start = position + 1


def _goes_on(rows: list[list[_Cell]], upper: int, lower: int) -> bool:
    above = rows[upper][0]
    drop = above.bottom - rows[lower][0].bottom
    return lower - upper <= _LONE_LINES + 1 and -above.height < drop < above.height * (lower - upper + 3)


def _with_bars(rows: list[list[_Cell]]) -> dict[int, str]:
    """The new text of a table's rows, by index. Nothing if no cell is empty, or if the lines do not align."""
    columns = _columns(rows)
    split = [index for index, cells in enumerate(rows) if len(cells) > 1]
    has_empty_cell = any(index not in column.texts for index in split for column in columns)
    aligned = sum(1 for column in columns if len(column.texts) > 1)
    if not has_empty_cell or aligned < 2 or len(columns) > min(_MAX_COLUMNS, 2 * max(map(len, rows))):
        return {}
    lines = {}
    for index in range(len(rows)):
        texts = [column.texts.get(index, "") for column in columns]
        if any(texts[1:]):
            lines[index] = " ".join(" | ".join(texts).split())
    return lines


def _columns(rows: list[list[_Cell]]) -> list[_Column]:
    """The most typical rows lay the columns out, and every other cell joins the first column that it overlaps.

    So the words of a justified line, which may stand far apart, come together again. A lone title makes no column.
    """
    edges = Counter(edge for cells in rows for cell in cells for edge in _edges(cell))

    def typicality(index: int) -> int:
        return sum(1 if any(edges[edge] > 1 for edge in _edges(cell)) else -1 for cell in rows[index])

    columns: list[_Column] = []
    for index in sorted(range(len(rows)), key=lambda index: (len(rows[index]) < 2, -typicality(index))):
        for cell in rows[index]:
            overlapped = [one for one in columns if min(one.right, cell.right) > max(one.left, cell.left)]
            if overlapped:
                column = min(overlapped, key=lambda one: one.left)
                column.texts[index] = f"{column.texts.get(index, '')} {cell.text}".lstrip()
                if len(overlapped) == 1 and len(rows[index]) > 1:
                    column.left = min(column.left, cell.left)
                    column.right = max(column.right, cell.right)
            elif len(rows[index]) > 1:
                columns.append(_Column(cell.left, cell.right, {index: cell.text}))
        if len(columns) > _MAX_COLUMNS:
            return []
    columns.sort(key=lambda column: column.left)
    return _with_names_over_values(columns)


def _edges(cell: _Cell) -> tuple[tuple[str, int], ...]:
    return ("left", round(cell.left)), ("right", round(cell.right)), ("middle", round((cell.left + cell.right) / 2))


def _with_names_over_values(columns: list[_Column]) -> list[_Column]:
    """A name set flush left may not overlap its numbers set flush right. Join such a pair of columns."""
    for values in [column for column in columns if 0 not in column.texts]:
        position = columns.index(values)
        neighbours = columns[max(0, position - 1) : position + 2]
        names = [column for column in neighbours if column.texts.keys() == {0}]
        if names:
            names[0].texts.update(values.texts)
            del columns[position]
    return columns
