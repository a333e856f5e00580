"""Matching lines against a pattern, in a stream of texts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from workspace.errors import InvalidInput

_WHOLE_LINE = 400
_AROUND = 100
_OVERLAP = 4096
_LONGEST_HELD = 2 * 1024 * 1024
_COUNTED_CHARS = 32 * 1024 * 1024


class _Matcher:
    def __init__(self, request: dict[str, Any]) -> None:
        literal = request["literal"]
        source = re.escape(request["pattern"]) if literal else request["pattern"]
        try:
            self._pattern = re.compile(_without_posix_classes(source), re.IGNORECASE * request["ignore_case"])
        except (re.error, RecursionError, OverflowError) as error:
            raise InvalidInput(
                f"The pattern is not a regular expression: {error}.",
                "escape its special characters, or ask for `literal`.",
            ) from None
        self._literal = literal
        self._skip, self._room = request["offset"], request["max_chars"]
        self._label = self._labelled = self._held = ""
        self._newline, self._line, self._offset, self._searched = "\n", 1, 0, 0
        self._last_counted = 0
        self.output: list[str] = []
        self.found = self.shown = self.lines = 0
        self.full = self.windowed = False

    def begin(self, label: str, newline: str) -> None:
        self.finish()
        self._label, self._newline, self._line, self._offset, self._last_counted = label, newline, 1, 0, 0

    def feed(self, piece: str) -> None:
        text = self._held + piece
        end = text.rfind(self._newline) + 1
        if self._literal and not self._pattern.search(text, 0, end):
            self._line, self._offset = self._line + text.count(self._newline), self._offset + end
            self._searched *= not end
        else:
            search = self._pattern.search
            for line in text[:end].split(self._newline)[:-1]:
                if search(content := line.removesuffix("\r")):
                    self._report(content, len(content) + 1)
                self._line, self._offset, self._searched = self._line + 1, self._offset + len(line) + 1, 0
        self._held = text[end:]
        if len(self._held) > _LONGEST_HELD:  # a line without end is searched in overlapping stretches
            self._report(self._held, len(self._held) - _OVERLAP)
            dropped = len(self._held) - 2 * _OVERLAP
            self._held, self._offset = self._held[dropped:], self._offset + dropped
            self._searched = max(_OVERLAP, self._searched - dropped)

    def finish(self) -> None:
        if self._held:
            self._report(self._held.removesuffix("\r"), len(self._held) + 1)
        self._held, self._searched = "", 0

    def _report(self, line: str, before: int) -> None:
        """Report the matches that begin before `before`: a short line once, and a long one a window at a time."""
        while self._searched < before and (match := self._pattern.search(line, self._searched)):
            if match.start() >= before:
                return None
            self.lines += self._line != self._last_counted
            self._last_counted = self._line
            if len(line) <= _WHOLE_LINE:
                return self._add(f"{self._line}: {line}\n")
            start = max(0, match.start() - _AROUND)
            end = min(match.end(), match.start() + _WHOLE_LINE) + _AROUND
            window = f"{'…' * (start > 0)}{line[start:end]}{'…' * (end < len(line))}"
            self._add(f"{self._line} (offset {self._offset + match.start()}): {window}\n", windowed=True)
            # A match that the window cuts gets a window of its own.
            following = self._pattern.search(line, max(match.end(), match.start() + 1))
            while following and following.end() <= end and following.start() < len(line):
                following = self._pattern.search(line, max(following.end(), following.start() + 1))
            self._searched = following.start() if following and following.start() < len(line) else before
        return None

    def _add(self, text: str, *, windowed: bool = False) -> None:
        self.found += 1
        if self.found <= self._skip or self.full:
            return
        if self._label != self._labelled:
            text = f"{self._label}\n{text}"
        self.full = len(text) > self._room and self.shown > 0
        if not self.full:
            self.output.append(text[: self._room])
            self.windowed |= windowed or len(text) > self._room
            self._room, self._labelled, self.shown = max(0, self._room - len(text)), self._label, self.shown + 1


def work(messages: Iterator[Any]) -> dict[str, object]:
    """After the request, a pair begins a text and a string continues it."""
    matcher = _Matcher(next(messages))
    beyond = 0
    for message in messages:
        if beyond > _COUNTED_CHARS:
            break
        if isinstance(message, str):
            matcher.feed(message)
            beyond += len(message) * matcher.full
        else:
            matcher.begin(*message)
            beyond += 100_000 * matcher.full  # opening an artifact costs about as much as searching that many
    else:
        matcher.finish()
        beyond = 0
    counts = {name: getattr(matcher, name) for name in ("shown", "lines", "full", "windowed")}
    return {"text": "".join(matcher.output), "complete": not beyond, **counts}


def _without_posix_classes(pattern: str) -> str:
    """Python would silently read grep's `[[:digit:]]` as a set of letters."""
    classes = {"digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9", "upper": "A-Z", "lower": "a-z"}
    classes |= {"space": r"\s", "blank": r" \t", "xdigit": "0-9A-Fa-f", "punct": r"!-/:-@\[-`{-~"}
    return re.sub(r"\[:([a-z]+):\]", lambda found: classes.get(found[1], found[0]), pattern)
