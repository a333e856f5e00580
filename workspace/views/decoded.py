"""A text of any size, which can be entered at any character or line."""

from __future__ import annotations

import bisect
import codecs
import functools
import io
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from workspace.store.content.model import BLOCK_BYTES
from workspace.store.content.text_offsets import TextOffsets

_ONE_BYTE_EACH = ("cp125", "iso8859", "koi8", "mac-", "ascii")


class Piece(NamedTuple):
    offset: int
    line: int
    """The number of the line on which the piece begins, from 1."""
    text: str


class Decoded:
    """With a text_offsets, any place costs one block. Without one, as in UTF-16, it costs all that comes before it."""

    def __init__(
        self, opener: Callable[[], BinaryIO], size: int, encoding: str, text_offsets: TextOffsets | None = None
    ) -> None:
        self.size, self.encoding = size, encoding
        self._opener = opener
        self._offsets, self._lines = [0], [0]
        with opener() as stream:
            self.start = codecs.getincrementaldecoder(encoding)("replace").decode(stream.read(64 * 1024))
        self.newline = "\r" if "\r" in self.start[:-1] and "\n" not in self.start else "\n"  # as old Macs save
        if text_offsets and self.newline == "\n" and encoding.startswith(("utf-8", *_ONE_BYTE_EACH)):
            sizes = [min(BLOCK_BYTES, size - at) for at in range(0, size, BLOCK_BYTES)]
            first, *rest = text_offsets.chars if encoding.startswith("utf-8") else sizes
            self._offsets = [0, *accumulate([first - (encoding == "utf-8-sig"), *rest])]
            self._lines = [0, *accumulate(text_offsets.lines)]

    @classmethod
    def of(cls, text: str) -> Decoded:
        data = text.encode()
        return cls(lambda: io.BytesIO(data), len(data), "utf-8")

    @property
    def is_counted(self) -> bool:
        """Whether `length` and `line_count` are quick."""
        return len(self._offsets) > 1 or self.size <= 16 * BLOCK_BYTES

    @property
    def length(self) -> int:
        return self._totals[0]

    @property
    def line_count(self) -> int:
        length, newlines = self._totals
        return newlines + (length > 0 and not self.end(1).endswith(self.newline))

    def pieces(self, *, offset: int = 0, line: int = 1) -> Iterator[Piece]:
        """The text in order, from a piece that begins at or before the given character or line."""
        last = max(0, len(self._offsets) - 2)
        block = max(bisect.bisect_right(self._offsets, offset), bisect.bisect_left(self._lines, line - 1)) - 1
        block = min(block, last)
        offset, line = self._offsets[block], self._lines[block] + 1
        decoder = codecs.getincrementaldecoder(self.encoding.removesuffix("-sig") if block else self.encoding)(
            "replace"
        )
        with self._opener() as stream:
            if block:  # the end of the block before may hold the beginning of a character
                stream.seek(block * BLOCK_BYTES - 3)
                decoder.decode(stream.read(3))
            while True:
                data = stream.read(BLOCK_BYTES)
                if text := decoder.decode(data, final=not data):
                    yield Piece(offset, line, text)
                    offset, line = offset + len(text), line + text.count(self.newline)
                if not data:
                    return

    def slice(self, offset: int, length: int) -> str:
        parts = []
        for piece in self.pieces(offset=offset):
            parts.append(piece.text[max(0, offset - piece.offset) : offset + length - piece.offset])
            if piece.offset + len(piece.text) >= offset + length:
                break
        return "".join(parts)

    def offset_of(self, line: int) -> int | None:
        """Where a line begins, or `None` if fewer newlines come before it than it needs."""
        if line == 1:
            return 0
        for piece in self.pieces(line=line):
            *before, rest = piece.text.split(self.newline, line - piece.line)
            if len(before) == line - piece.line:
                return piece.offset + len(piece.text) - len(rest)
        return None

    def end(self, length: int) -> str:
        """The last characters, found by seeking. In some encodings the first of very many may be garbled."""
        with self._opener() as stream:
            opening = stream.read(4)
            start = stream.seek(max(0, self.size - 4 * length - 8) // 4 * 4)
            mark = opening[: {"utf-16": 2, "utf-32": 4}.get(self.encoding, 0)] if start else b""
            return (mark + stream.read()).decode(self.encoding, "replace")[-length:]

    @functools.cached_property
    def _totals(self) -> tuple[int, int]:
        if len(self._offsets) > 1:
            return self._offsets[-1], self._lines[-1]
        totals = (0, 0)
        for offset, line, text in self.pieces():
            totals = (offset + len(text), line - 1 + text.count(self.newline))
        return totals
