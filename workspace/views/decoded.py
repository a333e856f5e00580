"""Reading a text of any size from any character or line."""

from __future__ import annotations

import bisect
import codecs
import io
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from workspace.store.content.model import BLOCK_BYTES
from workspace.store.content.text_offsets import TextOffsets
from workspace.store.kept import kept

_BOM_BYTES = {"utf-16": 2, "utf-32": 4}
_SINGLE_BYTE_ENCODINGS = ("cp125", "iso8859", "koi8", "mac-", "ascii")


class Piece(NamedTuple):
    """Consecutive characters of a text, and where they begin."""

    offset: int
    line: int
    """The number of the line on which the piece begins, from 1."""
    text: str


class DecodedText:
    """Stored bytes read as text, a block at a time. It owns the index from characters and lines to blocks.

    With `text_offsets`, reaching any position costs one block. Without them, as in UTF-16, it costs decoding all that
    comes before the position.

    Attributes:
        size: The number of bytes.
        head: The text of the first 64 KiB.
        newline: The character that ends a line.
    """

    def __init__(
        self, opener: Callable[[], BinaryIO], size: int, encoding: str, text_offsets: TextOffsets | None = None
    ) -> None:
        self.size = size
        self.encoding = encoding
        self._opener = opener
        with opener() as stream:
            self.head = codecs.getincrementaldecoder(encoding)("replace").decode(stream.read(64 * 1024))
        self.newline = "\r" if "\r" in self.head[:-1] and "\n" not in self.head else "\n"  # as old Macs save
        # The characters and the newlines before each block, followed by the totals.
        self._chars_before = [0]
        self._newlines_before = [0]
        if text_offsets and self.newline == "\n" and encoding.startswith(("utf-8", *_SINGLE_BYTE_ENCODINGS)):
            self._chars_before += accumulate(self._chars_per_block(text_offsets))
            self._newlines_before += accumulate(text_offsets.lines)

    def _chars_per_block(self, text_offsets: TextOffsets) -> list[int]:
        if not self.encoding.startswith("utf-8"):
            return [min(BLOCK_BYTES, self.size - start) for start in range(0, self.size, BLOCK_BYTES)]
        counts = list(text_offsets.chars)
        if self.encoding == "utf-8-sig":
            counts[0] -= 1  # the byte order mark was counted, and is no part of the text
        return counts

    @classmethod
    def of(cls, text: str) -> DecodedText:
        data = text.encode()
        return cls(lambda: io.BytesIO(data), len(data), "utf-8")

    @property
    def is_cheap_to_count(self) -> bool:
        """Whether `length` and `line_count` are quick."""
        return self._is_indexed or self.size <= 16 * BLOCK_BYTES

    @property
    def length(self) -> int:
        """The number of characters."""
        length, _ = self._totals
        return length

    @property
    def line_count(self) -> int:
        length, newlines = self._totals
        if length > 0 and not self.tail(1).endswith(self.newline):
            return newlines + 1
        return newlines

    def pieces(self, *, offset: int = 0, line: int = 1) -> Iterator[Piece]:
        """The text in order, from a piece that begins at or before the given character or line."""
        block = self._block_of(offset, line)
        offset = self._chars_before[block]
        line = self._newlines_before[block] + 1
        encoding = self.encoding if block == 0 else self.encoding.removesuffix("-sig")
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        with self._opener() as stream:
            if block > 0:  # the end of the block before may hold the beginning of a character
                stream.seek(block * BLOCK_BYTES - 3)
                decoder.decode(stream.read(3))
            while True:
                data = stream.read(BLOCK_BYTES)
                text = decoder.decode(data, final=not data)
                if text:
                    yield Piece(offset, line, text)
                    offset += len(text)
                    line += text.count(self.newline)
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
        """Where a line begins, or `None` if the text has too few newlines."""
        if line == 1:
            return 0
        for piece in self.pieces(line=line):
            *before, rest = piece.text.split(self.newline, line - piece.line)
            if len(before) == line - piece.line:
                return piece.offset + len(piece.text) - len(rest)
        return None

    def tail(self, length: int) -> str:
        """The last characters, found by seeking. In some encodings the first of very many may be garbled."""
        with self._opener() as stream:
            first_bytes = stream.read(4)
            # A character has up to four bytes, and a multiple of four keeps UTF-16 and UTF-32 aligned.
            start = stream.seek(max(0, self.size - 4 * length - 8) // 4 * 4)
            data = stream.read()
        if start > 0:  # the decoder needs the byte order mark
            data = first_bytes[: _BOM_BYTES.get(self.encoding, 0)] + data
        return data.decode(self.encoding, "replace")[-length:]

    @property
    def _is_indexed(self) -> bool:
        return len(self._chars_before) > 1

    def _block_of(self, offset: int, line: int) -> int:
        by_offset = bisect.bisect_right(self._chars_before, offset) - 1
        by_line = bisect.bisect_left(self._newlines_before, line - 1) - 1
        last_block = max(0, len(self._chars_before) - 2)
        return min(max(by_offset, by_line), last_block)

    @kept
    def _totals(self) -> tuple[int, int]:
        """The number of characters, and of newlines."""
        if self._is_indexed:
            return self._chars_before[-1], self._newlines_before[-1]
        length = newlines = 0
        for piece in self.pieces():
            length += len(piece.text)
            newlines += piece.text.count(self.newline)
        return length, newlines
