"""The part of a result that the caller asked to see."""

from __future__ import annotations


class Window:
    """Takes a result's lines in order, and keeps `max_chars` characters from `offset`."""

    def __init__(self, offset: int, max_chars: int) -> None:
        self._offset = offset
        self._end = offset + max_chars
        self._parts: list[str] = []
        self._length = 0

    @property
    def full(self) -> bool:
        return self._length > self._end

    def add(self, line: str) -> None:
        if not self.full and self._length + len(line) > self._offset:
            self._parts.append(line[max(0, self._offset - self._length) : self._end - self._length])
        self._length += len(line)

    def result(self) -> dict[str, object]:
        """The text, which ends with a whole line where there is one, and the offset at which the result goes on."""
        parts = self._parts[:-1] if self.full and len(self._parts) > 1 else self._parts
        text = "".join(parts)
        return {"text": text, "next_offset": self._offset + len(text) if self.full else None}
