"""The escape sequences with which commands colour their output. No view shows them, and none matches them."""

from __future__ import annotations

import re

# Colours and movements of the cursor; titles and links; the choice of a character set. This runs in SQL too.
ESCAPE = r"\x1b(?:\[[0-9;:?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B])"
_ESCAPE = re.compile(ESCAPE)


def without_colour(text: str) -> str:
    return _ESCAPE.sub("", text) if "\x1b" in text else text


def last_state(line: str) -> str:
    """What a terminal is left showing of a line that was redrawn after carriage returns, as a progress bar is."""
    return line.rstrip().rpartition("\r")[2] if "\r" in line else line


def offset_with_colour(text: str, offset: int) -> int:
    """Where in `text` the character is that has this offset once the colour is left out."""
    for escape in _ESCAPE.finditer(text):
        if escape.start() > offset:
            break
        offset += len(escape[0])
    return offset


def cut_outside_escapes(text: str, length: int) -> int:
    """`length`, or a little less where a cut there would split an escape sequence."""
    start = text.rfind("\x1b", max(1, length - 200), length)
    if start > 0:
        escape = _ESCAPE.match(text, start)
        if escape and escape.end() > length:
            return start
    return length
