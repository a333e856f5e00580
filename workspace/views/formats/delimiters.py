"""Which character stands between the cells of a text, and whether cells are quoted."""

from __future__ import annotations

import io
import re
from collections import Counter
from itertools import islice

from workspace.views.formats.records import RULE, SAMPLE_CHARS, SAMPLE_ROWS, Broken, Row, rows, sample_rows

ONE_COLUMN = "\x1f"
"""The delimiter of a file that has none."""

_TAB_BETWEEN_VALUES = re.compile(r'[^\s,;|"]"? *+\t[ \t]*+"?[^\s,;|"]')
_TAB_BESIDE_DELIMITER = re.compile(r'\t *+"?[,;|]|[,;|]"? *+\t')


def detect(text: str) -> str:
    """The delimiter that cuts the most rows alike."""
    best = ONE_COLUMN
    best_score = 0
    for delimiter in "\t;|,":
        if delimiter not in text or (delimiter == "\t" and _tabs_only_pad(text)):
            continue
        score = _delimiter_score(text, delimiter)
        if score > best_score:
            best = delimiter
            best_score = score
    return best


def _tabs_only_pad(text: str) -> bool:
    """Exports put a tab beside a cell to keep a spreadsheet from converting it. Such a tab separates no two values."""
    lines = [line for line in text[:SAMPLE_CHARS].splitlines()[:SAMPLE_ROWS] if "\t" in line]
    separated = sum(1 for line in lines if _TAB_BETWEEN_VALUES.search(line))
    padded = sum(1 for line in lines if _TAB_BESIDE_DELIMITER.search(line))
    return padded > 2 * separated


def _delimiter_score(text: str, delimiter: str) -> int:
    """How many rows the delimiter splits into the same number of cells, or 0 if they do not look like a table."""
    sample = _without_frame(sample_rows(text, delimiter, detect_quote(text, delimiter)))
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


def _without_frame(sample: list[Row]) -> list[Row]:
    """The rows that tell of the delimiter: no blank lines, no rules, and no paragraphs of remarks under the table."""
    widths = [len(row.cells) for row in sample]
    for index in range(2, len(sample)):
        ends_table = widths[index] == 0 and widths[index - 2] == widths[index - 1] > 2
        if ends_table and max(widths[index:]) < widths[index - 1] and sum(widths[index:]) < 30:
            sample = sample[:index]
            break
    return [row for row in sample if row.cells and not (len(row.cells) == 1 and RULE.fullmatch(row.cells[0]))]


def _commas_are_within_values(text: str, table: list[Row], rows_above: int) -> bool:
    """Whether what looks like two columns is one: amounts such as `1,5` under one word, or names like `Smith, John`."""
    may_be_amounts = rows_above == 1 and not table[0].is_words
    if may_be_amounts and all(re.fullmatch(r"-?[0-9.]+(,[0-9]+)?", ",".join(row.cells)) for row in table):
        return True
    return not re.search(r",\S", text[:20_000]) and all(row.is_words for row in table)


def detect_quote(text: str, delimiter: str) -> str:
    """Most programs that write tabs quote nothing, so there a quotation mark counts only if the marks balance."""
    if delimiter != "\t":
        return '"'
    whole_lines = text[: text.rfind("\n", 0, SAMPLE_CHARS) + 1]
    try:
        for _ in islice(rows(io.StringIO(whole_lines, newline=""), "\t", '"'), SAMPLE_ROWS):
            pass
    except Broken:
        return ""
    return '"'
