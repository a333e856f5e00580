"""Counting characters and lines while a blob is written, so that any slice of a text can be found without a scan."""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple

NOT_ASCII = re.compile(rb"[\x80-\xff]")


class TextOffsets(NamedTuple):
    ascii: int
    """How many bytes come before the first that is not ASCII."""
    chars: list[int]
    """For each block, the characters that end in it when the blob is read as UTF-8."""
    lines: list[int]
    """For each block, its newline bytes."""


class Counter:
    """Takes a blob's blocks in order. One that begins like binary data, or like UTF-16, is not counted."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._ascii, self._size = 0, 0
        self._chars: list[int] = []
        self._lines: list[int] = []
        self._is_text = True

    def add(self, view: bytes | memoryview) -> None:
        self._is_text &= self._size > 0 or b"\0" not in bytes(view[:8192])
        if self._is_text:
            block = bytes(view)
            plain = block.isascii()
            if self._ascii == self._size:
                found = None if plain else NOT_ASCII.search(block)
                self._ascii += found.start() if found else len(block)
            unchanged = plain and not self._decoder.getstate()[0]
            self._chars.append(len(block) if unchanged else len(self._decoder.decode(block)))
            self._lines.append(block.count(b"\n"))
        self._size += len(view)

    def result(self) -> TextOffsets | None:
        if not self._is_text or len(self._chars) < 2:
            return None
        self._chars[-1] += len(self._decoder.decode(b"", final=True))
        return TextOffsets(self._ascii, self._chars, self._lines)
