"""Counting characters and lines while a blob is written, so that any slice of a text can be found without a scan."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

NOT_ASCII = re.compile(rb"[\x80-\xff]")


class TextOffsets(NamedTuple):
    """What a reader needs to find the block that has a given character or line."""

    ascii: int
    """How many bytes come before the first that is not ASCII."""
    chars: list[int]
    """For each block, the characters that end in it when the blob is read as UTF-8."""
    lines: list[int]
    """For each block, its newline bytes."""


class TextCounter:
    """Takes a blob's blocks in order. One that begins like binary data, or like UTF-16, is not counted."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._ascii = 0
        self._size = 0
        self._chars: list[int] = []
        self._lines: list[int] = []
        self._is_text = True

    def add(self, view: bytes | memoryview) -> None:
        if self._size == 0 and b"\0" in bytes(view[:8192]):
            self._is_text = False
        if self._is_text:
            self._count(bytes(view))
        self._size += len(view)

    def _count(self, block: bytes) -> None:
        is_ascii = block.isascii()
        if self._ascii == self._size:  # all blocks so far were ASCII
            found = None if is_ascii else NOT_ASCII.search(block)
            self._ascii += found.start() if found else len(block)
        unfinished_character = self._decoder.getstate()[0]
        if is_ascii and not unfinished_character:
            self._chars.append(len(block))
        else:
            self._chars.append(len(self._decoder.decode(block)))
        self._lines.append(block.count(b"\n"))

    def result(self) -> TextOffsets | None:
        """`None` for a blob that is not text, or has only one block."""
        if not self._is_text or len(self._chars) < 2:
            return None
        self._chars[-1] += len(self._decoder.decode(b"", final=True))
        return TextOffsets(self._ascii, self._chars, self._lines)
