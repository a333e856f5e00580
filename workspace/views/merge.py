"""Three-way merges on lines. What does not merge cleanly is a clash, and no marker is ever written."""

from __future__ import annotations

import codecs
import json
import re
from typing import NamedTuple

from workspace.errors import InvalidInput
from workspace.store import limits, media
from workspace.views import alignment
from workspace.views.alignment import Hunk
from workspace.views.formats import identify
from workspace.views.text import exact_codec, is_text

_MARK = "\ufeff"


class Clash(Exception):
    """Two changes cannot both be kept.

    Attributes:
        why: The end of a sentence, such as `line 4 is changed by both`.
        lines: Where, counted in `ours`, such as `lines 4-6`. Empty if the cause is not in some lines.
    """

    def __init__(self, why: str, lines: str = "") -> None:
        super().__init__(why)
        self.why = why
        self.lines = lines


class _Text(NamedTuple):
    mark: str
    """The byte order mark, if there is one."""
    lines: list[str]


def merge(
    base: bytes, ours: bytes, theirs: bytes, media_type: str, *, may_touch: bool = False, ours_win: bool = False
) -> bytes:
    """What `base` becomes with the changes of both sides. Those to neighbouring lines clash, unless `may_touch`.

    With `ours_win`, lines that clash are taken from `ours`.
    """
    if base == ours or ours == theirs:
        return theirs
    if base == theirs:
        return ours
    sides = (base, ours, theirs)
    require_size(max(map(len, sides)))
    codec = shared_codec(sides, media_type)
    old, left, right = (_decoded(side, codec) for side in sides)
    mark = right.mark if left.mark == old.mark else left.mark
    merged = "".join(_merged_lines(old.lines, left.lines, right.lines, may_touch, ours_win))
    if media.essence(media_type).endswith(("/json", "+json")):
        both_parse = _is_json("".join(left.lines)) and _is_json("".join(right.lines))
        if both_parse and not _is_json(merged):
            raise Clash("together they are not valid JSON")
    return (mark + merged).encode(codec, "surrogateescape")


def require_size(size: int) -> None:
    if size > limits.MERGED_BYTES:
        raise Clash(f"files of more than {limits.MERGED_BYTES >> 20} MiB are not merged")


def shared_codec(sides: tuple[bytes, ...], media_type: str) -> str:
    """A codec that splits all these texts into lines, and gives back every byte. Raises `Clash` if there is none."""
    families = set()
    for data in sides:
        codec = exact_codec(data, media_type)
        is_wide = codec.startswith(("utf-16", "utf-32"))
        start = data[:32768]
        if identify.by_signature(start, "") or not is_text(start.decode(codec if is_wide else "latin-1", "replace")):
            raise Clash("binary files are never merged")
        if is_wide or not data.isascii():
            # In all the others a line ends with the same byte, and which of them a short text has is only a guess.
            families.add(codec if is_wide or codec == "utf-8" else "other")
    wide = families - {"utf-8", "other"}
    if len(families) > 1 or (wide and any(data and data.isascii() and b"\0" not in data for data in sides)):
        raise Clash("one of them changed the encoding")
    return wide.pop() if wide else "utf-8"


def encoded_like(text: str, model: bytes, media_type: str) -> bytes:
    """Text in the encoding of `model`, with its byte order mark and, if it has only one kind, its line ends."""
    codec = exact_codec(model, media_type)
    old = model.decode(codec, "replace")
    line_ends = set(re.findall(r"\r?\n", old))
    if line_ends == {"\r\n"}:
        text = re.sub(r"\r?\n", "\r\n", text)
    if old.startswith(_MARK) and not text.startswith(_MARK):
        text = _MARK + text
    try:
        return text.encode(codec)
    except UnicodeEncodeError as error:
        name = codecs.lookup(codec).name
        raise Clash(f"it is {name} text, which cannot hold {error.object[error.start]!r}") from None


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, it takes no form feed or the like for one."""
    end = "\r" if "\r" in text and "\n" not in text else "\n"
    *ended, last = text.split(end)
    return [line + end for line in ended] + ([last] if last else [])


def _decoded(data: bytes, codec: str) -> _Text:
    try:
        text = data.decode(codec, "surrogateescape")
    except UnicodeDecodeError:
        raise Clash(f"it is not sound {codec} text") from None
    mark = _MARK if text.startswith(_MARK) else ""
    return _Text(mark, split_lines(text[len(mark) :]))


def _merged_lines(base: list[str], ours: list[str], theirs: list[str], may_touch: bool, ours_win: bool) -> list[str]:
    try:
        changes = [(hunk, ours) for hunk in alignment.hunks(base, ours)]
        changes += [(hunk, theirs) for hunk in alignment.hunks(base, theirs)]
    except InvalidInput:
        raise Clash("they differ in too many lines") from None
    merged: list[str] = []
    position = 0
    for group in _meeting(changes, may_touch):
        start = group[0][0].old_start
        end = max(hunk.old_end for hunk, _ in group)
        left = _range_in(ours, group, start, end)
        right = _range_in(theirs, group, start, end)
        if left and right and ours[left] != theirs[right] and not ours_win:
            lines = _in_words(left, len(ours))
            raise Clash(f"both change {lines}", lines)
        merged += base[position:start]
        merged += ours[left] if left else theirs[right or slice(0)]
        position = end
    return merged + base[position:]


_Change = tuple[Hunk, list[str]]
"""A hunk, with the lines of the side that has it."""


def _meeting(changes: list[_Change], may_touch: bool) -> list[list[_Change]]:
    """The changes in order, in groups of those that meet."""
    groups: list[list[_Change]] = []
    end = -1
    for change in sorted(changes, key=lambda change: (change[0].old_start, change[0].old_end)):
        hunk = change[0]
        # Of two insertions at one place, neither comes first.
        is_a_tie = hunk.old_end == end and groups[-1][-1][0].old_start == end
        if hunk.old_start < end or (hunk.old_start == end and (is_a_tie or not may_touch)):
            groups[-1].append(change)
        else:
            groups.append([change])
        end = max(end, hunk.old_end)
    return groups


def _range_in(side: list[str], group: list[_Change], start: int, end: int) -> slice | None:
    """What one side has in place of the base's lines from `start` to `end`, if it changed any."""
    own = [hunk for hunk, lines in group if lines is side]
    if not own:
        return None
    return slice(own[0].new_start - (own[0].old_start - start), own[-1].new_end + (end - own[-1].old_end))


def _in_words(lines: slice, total: int) -> str:
    if lines.stop - lines.start > 1:
        return f"lines {lines.start + 1}-{lines.stop}"
    return f"line {max(1, min(lines.start + 1, total))}"


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)  # Python refuses to convert very long integers
    except (ValueError, RecursionError):
        return False
    return True
