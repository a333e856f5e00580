"""What stands under a table: totals, remarks, or another table."""

from __future__ import annotations

import re
from itertools import islice, pairwise
from typing import NamedTuple

from workspace.views.formats import totals
from workspace.views.formats.cells import is_typed, is_word
from workspace.views.formats.records import Row, is_comment_or_rule, typed_columns
from workspace.views.formats.totals import Habits, Verdict

_MAX_ROWS = 25
_DIGIT = re.compile("[0-9]")
_REMARK = re.compile(
    r"[#*©]|```|\(c\)|(sources?|notes?|quelle|stand)\s*:|(generated|exported|printed|copyright|end of|page [0-9])\b"
    r"|\(?[0-9,]+ (rows?|records?)\b",
    re.IGNORECASE,
)


class Footer(NamedTuple):
    rows: list[Row]
    """The last rows, which are no data."""
    doubtful: Row | None = None
    """The row before them, if it is kept but may be a total."""


def find(last_rows: list[Row], body: list[Row], width: int) -> Footer:
    """`body` is the same list as `last_rows` if that is the whole table, and otherwise its first rows."""
    is_all = last_rows is body
    data = [row for row in body if _has_content(row)]
    habits = Habits(data)
    start = len(last_rows)
    for index in reversed(range(max(0, start - _MAX_ROWS - _blank_rows_at_end(last_rows)), start)):
        row = last_rows[index]
        if _has_content(row):
            if width < 2:
                break
            if is_all:
                data.pop()
            is_apart = index > 0 and not _has_content(last_rows[index - 1])
            if not _is_remark(row, width, habits, is_apart or _is_in_closing_block(last_rows, index, width)):
                verdict = totals.judge(row, data, habits, is_apart=is_apart, is_all=is_all)
                if verdict is Verdict.DOUBTFUL:
                    return Footer(last_rows[start:], row)
                if verdict is Verdict.DATA:
                    break
        start = index
    return Footer(last_rows[start:])


def next_table(body: list[Row], header: list[str]) -> tuple[int, Row] | None:
    """If a table of other columns follows: how many of these rows come before it and its title, and its header."""
    found = filter(None, [_table_after_gap(body, header), _adjoining_table(body, header)])
    return min(found, key=lambda table: table[0], default=None)


def _adjoining_table(body: list[Row], header: list[str]) -> tuple[int, Row] | None:
    """With no gap to go by, it must be of another width, and have numbers or dates where the rows above have words."""
    if not typed_columns([row for row in body[:30] if row.filled], share=0.1):
        return None
    width = Row(0, 0, header).used_width
    candidates = (
        index
        for index, (above, row) in enumerate(pairwise(body), 1)
        if any(above.cells) and (len(row.cells) != len(above.cells) or not _DIGIT.search("".join(row.cells)))
        if 1 < row.used_width != width and row.is_words
    )
    for index in islice(candidates, 200):
        row = body[index]
        below = [other for other in body[index + 1 : index + 4] if other.used_width == row.used_width]
        above = [other for other in body[max(0, index - 30) : index] if other.filled]
        changed = [column for column in typed_columns(below) if all(is_word(other.cell(column)) for other in above)]
        if changed and _heads_other_columns(row, below, header, typed_columns(above, share=0.6)):
            return index, row
    return None


def _table_after_gap(body: list[Row], header: list[str]) -> tuple[int, Row] | None:
    gaps = [index for index, (above, row) in enumerate(pairwise(body), 1) if not any(above.cells) and any(row.cells)]
    if not gaps:
        return None
    kinds = typed_columns([row for row in body[: gaps[0]][:30] if row.filled], share=0.6)
    for index in gaps[:200]:
        block = [row for row in body[index : index + 30] if row.filled]
        titles = next((count for count, row in enumerate(block) if len(row.filled) > 1), len(block))
        if titles + 1 < len(block) and _heads_other_columns(block[titles], block[titles + 1 :], header, kinds):
            return index, block[titles]
    return None


def _heads_other_columns(row: Row, below: list[Row], header: list[str], kinds: dict[int, str]) -> bool:
    names = row.filled
    if not kinds or not all(map(is_word, names)) or len(set(names)) < len(names) or names == list(filter(None, header)):
        return False
    own_kinds = typed_columns(below[:3], share=0.6)
    if not own_kinds or not all(row.cell(index) for index in own_kinds):
        return False
    return not own_kinds.items() <= kinds.items() or row.used_width != Row(0, 0, header).used_width


def _has_content(row: Row) -> bool:
    joined = "".join(row.cells).strip()
    return bool(joined) and not is_comment_or_rule(row.cells, joined)


def _blank_rows_at_end(rows: list[Row]) -> int:
    return next((count for count, row in enumerate(reversed(rows)) if row.filled), len(rows))


def _is_in_closing_block(rows: list[Row], index: int, width: int) -> bool:
    """Whether only short lines stand between a row and the blank line or rule above it."""
    for row in reversed(rows[max(0, index - _MAX_ROWS) : index + 1]):
        if not _has_content(row):
            return True
        if len(row.cells) * 2 > width:
            return False
    return False


def _is_remark(row: Row, width: int, habits: Habits, is_apart: bool) -> bool:
    """A remark fills few cells, has none of the table's amounts, and is out of place in one more way."""
    first = row.filled[0]
    if len(row.filled) * 2 > width:
        return False
    if _REMARK.match(first) and (first[0] != "#" or not habits.amounts_in(row)):
        return True
    if is_typed(first) or habits.amounts_in(row):
        return False
    is_short_line = len(row.cells) * 2 <= width
    if habits.has_word_for_value(row) and (is_short_line or is_apart or len(row.filled) == 1):
        return True
    if len(row.filled) > 1:
        return is_apart and (is_short_line or not row.is_words)
    is_sentence = " " in first and (len(row.cells) == 1 or row.used_width > width)
    return is_apart or is_sentence
