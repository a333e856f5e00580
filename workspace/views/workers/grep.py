"""Matching lines against a pattern, in a stream of texts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from workspace.errors import InvalidInput

_SHORT_LINE_CHARS = 400
_CONTEXT_CHARS = 100
_OVERLAP_CHARS = 4096
_MAX_PENDING_CHARS = 2 * 1024 * 1024
_COUNTED_CHARS = 32 * 1024 * 1024
"""How much more is searched, only to count the matching lines, once the output is full."""
_CHARS_PER_FILE = 100_000
"""Opening a file costs about as much as searching this many characters."""

_POSIX_CLASSES = {
    "digit": "0-9",
    "alpha": "A-Za-z",
    "alnum": "A-Za-z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "space": r"\s",
    "blank": r" \t",
    "xdigit": "0-9A-Fa-f",
    "punct": r"!-/:-@\[-`{-~",
}


class _Output:
    """Owns the matches that are shown: those after the first `skip`, for as long as they fit in `budget`."""

    def __init__(self, skip: int, budget: int) -> None:
        self._skip = skip
        self._budget = budget
        self._last_label = ""
        self.entries: list[str] = []
        self.full = False
        self.lines_cut = False

    def add(self, label: str, entry: str, *, is_cut: bool = False) -> None:
        if self._skip > 0:
            self._skip -= 1
            return
        if self.full:
            return
        if label != self._last_label:
            entry = f"{label}\n{entry}"
        too_long = len(entry) > self._budget
        if too_long and self.entries:  # the first is shown in any case, so that the caller makes progress
            self.full = True
            return
        self.entries.append(entry[: self._budget])
        if is_cut or too_long:
            self.lines_cut = True
        self._budget = max(0, self._budget - len(entry))
        self._last_label = label


class _Matcher:
    """Searches texts that arrive in pieces. It owns the position in the current text, and its unfinished line."""

    def __init__(self, pattern: re.Pattern[str], output: _Output, *, literal: bool) -> None:
        self._pattern = pattern
        self._output = output
        self._literal = literal
        self._label = ""
        self._newline = "\n"
        self._pending = ""  # the line whose end has not arrived
        self._line = 1
        self._offset = 0  # of the current line in its text
        self._searched = 0  # how far the current line has been searched
        self._last_matching_line = 0
        self.matching_lines = 0

    def begin(self, label: str, newline: str) -> None:
        self.finish()
        self._label = label
        self._newline = newline
        self._line = 1
        self._offset = 0
        self._last_matching_line = 0

    def feed(self, piece: str) -> None:
        text = self._pending + piece
        end = text.rfind(self._newline) + 1
        if self._literal and not self._pattern.search(text, 0, end):  # one search rules out all these lines
            self._line += text.count(self._newline)
            self._offset += end
            if end > 0:
                self._searched = 0
        else:
            search = self._pattern.search
            for line in text[:end].split(self._newline)[:-1]:
                content = line.removesuffix("\r")
                if search(content):
                    self._report(content, len(content) + 1)
                self._line += 1
                self._offset += len(line) + 1
                self._searched = 0
        self._pending = text[end:]
        if len(self._pending) > _MAX_PENDING_CHARS:
            self._search_pending()

    def finish(self) -> None:
        if self._pending:
            self._report(self._pending.removesuffix("\r"), len(self._pending) + 1)
        self._pending = ""
        self._searched = 0

    def _search_pending(self) -> None:
        """A line too long to hold is searched in parts, which overlap so that a match across two is found."""
        self._report(self._pending, len(self._pending) - _OVERLAP_CHARS)
        dropped = len(self._pending) - 2 * _OVERLAP_CHARS
        self._pending = self._pending[dropped:]
        self._offset += dropped
        self._searched = max(_OVERLAP_CHARS, self._searched - dropped)

    def _report(self, line: str, before: int) -> None:
        """Report the matches that begin before `before`: a short line once, and a long one a window at a time."""
        while self._searched < before:
            match = self._pattern.search(line, self._searched)
            if not match or match.start() >= before:
                return
            if self._line != self._last_matching_line:
                self.matching_lines += 1
                self._last_matching_line = self._line
            if len(line) <= _SHORT_LINE_CHARS:
                self._output.add(self._label, f"{self._line}: {line}\n")
                return
            window_end = self._report_window(line, match)
            next_start = self._next_match_beyond(line, match, window_end)
            self._searched = before if next_start is None else next_start

    def _report_window(self, line: str, match: re.Match[str]) -> int:
        """Report the part of a long line around a match, and return where that part ends."""
        start = max(0, match.start() - _CONTEXT_CHARS)
        end = min(match.end(), match.start() + _SHORT_LINE_CHARS) + _CONTEXT_CHARS
        opening = "…" if start > 0 else ""
        closing = "…" if end < len(line) else ""
        entry = f"{self._line} (offset {self._offset + match.start()}): {opening}{line[start:end]}{closing}\n"
        self._output.add(self._label, entry, is_cut=True)
        return end

    def _next_match_beyond(self, line: str, match: re.Match[str], window_end: int) -> int | None:
        """Where the next match begins that the window does not show whole."""
        while True:
            following = self._pattern.search(line, max(match.end(), match.start() + 1))  # a match may be empty
            if not following or following.start() >= len(line):
                return None
            if following.end() > window_end:
                return following.start()
            match = following


def work(messages: Iterator[Any]) -> dict[str, Any]:
    """After the request, a pair of label and newline begins a text, and a string continues it."""
    request = next(messages)
    output = _Output(skip=request["offset"], budget=request["max_chars"])
    matcher = _Matcher(_compile(request), output, literal=request["literal"])
    complete = _search(messages, matcher, output)
    return {
        "text": "".join(output.entries),
        "shown": len(output.entries),
        "full": output.full,
        "lines_cut": output.lines_cut,
        "matching_lines": matcher.matching_lines,
        "complete": complete,
    }


def _search(messages: Iterator[Any], matcher: _Matcher, output: _Output) -> bool:
    """True if everything was searched, so that the count of matching lines is exact."""
    chars_since_full = 0
    for message in messages:
        if chars_since_full > _COUNTED_CHARS:
            return False
        if isinstance(message, str):
            matcher.feed(message)
            cost = len(message)
        else:
            matcher.begin(*message)
            cost = _CHARS_PER_FILE
        if output.full:
            chars_since_full += cost
    matcher.finish()
    return True


def _compile(request: dict[str, Any]) -> re.Pattern[str]:
    pattern = re.escape(request["pattern"]) if request["literal"] else request["pattern"]
    flags = re.IGNORECASE if request["ignore_case"] else re.NOFLAG
    try:
        return re.compile(_without_posix_classes(pattern), flags)
    except (re.error, RecursionError, OverflowError) as error:
        raise InvalidInput(
            f"The pattern is not a regular expression: {error}.",
            "escape its special characters, or ask for `literal`.",
        ) from None


def _without_posix_classes(pattern: str) -> str:
    """Python would silently read grep's `[[:digit:]]` as a set of letters."""
    return re.sub(r"\[:([a-z]+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), pattern)
