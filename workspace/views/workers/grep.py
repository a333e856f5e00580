"""Matching lines against a pattern, in a stream of texts."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from workspace.errors import InvalidInput
from workspace.views.colours import offset_with_colour, without_colour

_SHORT_LINE_CHARS = 400
_CONTEXT_CHARS = 100
_OVERLAP_CHARS = 4096
_MAX_PENDING_CHARS = 2 * 1024 * 1024
_COUNTED_CHARS = 32 * 1024 * 1024
"""How much more is searched, only to count the matching lines, once the output is full."""
_CHARS_PER_FILE = 100_000
"""Opening a file costs about as much as searching this many characters."""

_WRAPPED_LINES = 6
# A space between two words of a pattern, or a hyphen between two letters. Escapes and classes are passed over.
_BREAKABLE = re.compile(r"(?<=\S)(\\? )(?=[^\s*+?{])|(?<=[^\W\d])(\\?-)(?=[^\W\d])|\\.|\[\^?\]?(?:\\.|[^\]\\])*\]")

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
    """Owns the lines that are shown: the matches after the first `skip`, with their context, while they fit."""

    def __init__(self, skip: int, budget: int, context: int) -> None:
        self._skip = skip
        self._budget = budget
        self._label = ""
        self._shown_label = ""
        self._last_shown = 0  # the number of a line in the current text
        self._before: deque[tuple[int, str]] = deque(maxlen=context)
        self.context = context
        self.lines_owed = 0
        """How many more lines of context follow the last match."""
        self.parts: list[str] = []
        self.shown = 0
        self.full = False
        self.lines_cut = False
        self.context_cut = False

    def begin(self, label: str) -> None:
        self._label = label
        self._last_shown = 0
        self._before.clear()
        self.lines_owed = 0

    def add(self, number: int, entry: str, *, is_cut: bool = False, more_lines: int = 0) -> None:
        """`more_lines` is how many of the next lines the match runs on to."""
        if self._skip > 0:
            self._skip -= 1
            self._before.clear()
            return
        if self.full:
            return
        before = [_context_line(*line) for line in self._before]
        opening = ""
        if self._label != self._shown_label:
            opening = f"{self._label}\n"
        elif self.context and self._last_shown and number - len(before) > self._last_shown + 1:
            opening = "--\n"
        while before and not self.shown and len("".join([opening, *before, entry])) > self._budget:
            before.pop(0)
            self.context_cut = True
        entry = "".join([opening, *before, entry])
        too_long = len(entry) > self._budget
        if too_long and self.shown:  # the first is shown in any case, so that the caller makes progress
            self.full = True
            return
        self.parts.append(entry[: self._budget])
        self.shown += 1
        if is_cut or too_long:
            self.lines_cut = True
        self._budget = max(0, self._budget - len(entry))
        self._shown_label = self._label
        self._last_shown = number
        self._before.clear()
        self.lines_owed = max(self.lines_owed - 1, self.context + more_lines)

    def pass_by(self, number: int, line: str) -> None:
        """Take a line that does not match."""
        if self.full or not self.lines_owed:
            self._before.append((number, line))
            return
        entry = _context_line(number, line)
        if len(entry) > self._budget:
            self.context_cut = True
            self._budget = self.lines_owed = 0
            return
        self.parts.append(entry)
        self._budget -= len(entry)
        self._last_shown = number
        self.lines_owed -= 1


def _context_line(number: int, line: str) -> str:
    ending = "…" if len(line) > _SHORT_LINE_CHARS else ""
    return f"{number}- {line[:_SHORT_LINE_CHARS]}{ending}\n"


class _Matcher:
    """Searches texts that arrive in pieces. It owns the position in the current text, and its unfinished line."""

    def __init__(self, pattern: re.Pattern[str], output: _Output, *, literal: bool) -> None:
        self._pattern = pattern
        self._output = output
        self._literal = literal
        self._keeps_colour = bool(re.search(r"(?i)\x1b|\\(x1b|033|u001b)", pattern.pattern))
        self._wraps = False
        self._coloured_line = ""  # the current line as it is stored, if colour was left out of it
        self._newline = "\n"
        self._pending = ""  # the line whose end has not arrived
        self._line = 1
        self._offset = 0  # of the current line in its text
        self._searched = 0  # how far the current line has been searched
        self._last_matching_line = 0
        self.matching_lines = 0
        self.matches = 0

    def begin(self, label: str, newline: str, wraps: bool) -> None:
        """`wraps` is whether the text's lines end where the page did. Such a text arrives as one piece."""
        self.finish()
        self._output.begin(label)
        self._wraps = wraps
        self._newline = newline
        self._line = 1
        self._offset = 0
        self._last_matching_line = 0

    def feed(self, piece: str) -> None:
        text = self._pending + piece
        end = text.rfind(self._newline) + 1
        has_colour = "\x1b" in text and not self._keeps_colour
        wrapped = self._wrapped_matches(text) if self._wraps else {}
        may_skip = self._literal and not (has_colour or wrapped or self._output.lines_owed)
        if may_skip and not self._pattern.search(text, 0, end):  # one search rules out all these lines
            self._skip_lines(text, end)
        else:
            self._search_lines(text[:end].split(self._newline)[:-1], has_colour, wrapped)
        self._pending = text[end:]
        if len(self._pending) > _MAX_PENDING_CHARS:
            self._search_pending()

    def finish(self) -> None:
        if self._pending:
            self._search_lines([self._pending], "\x1b" in self._pending and not self._keeps_colour, {})
        self._pending = ""
        self._searched = 0

    def _skip_lines(self, text: str, end: int) -> None:
        count = text.count(self._newline)
        kept = min(count, self._output.context)
        self._line += count
        if kept:
            for number, line in enumerate(text.rsplit(self._newline, kept + 1)[-kept - 1 : -1], self._line - kept):
                self._output.pass_by(number, line.removesuffix("\r"))
        self._offset += end
        if end > 0:
            self._searched = 0

    def _search_lines(self, lines: list[str], has_colour: bool, wrapped: dict[int, int]) -> None:
        search = self._pattern.search
        output = self._output
        needs_every_line = output.context or wrapped
        for line in lines:
            content = line.removesuffix("\r")
            if has_colour:
                self._coloured_line = content
                content = without_colour(content)
            if wrapped and self._line in wrapped and (wrapped[self._line] or not search(content)):
                self.matching_lines += 1
                self.matches += 1
                entry = f"{self._line}: {content[-_SHORT_LINE_CHARS:]}\n"
                output.add(self._line, entry, is_cut=len(content) > _SHORT_LINE_CHARS, more_lines=wrapped[self._line])
            elif search(content):
                self._report(content, len(content) + 1)
            elif needs_every_line:
                output.pass_by(self._line, content)
            self._line += 1
            self._offset += len(line) + 1
            self._searched = 0
        self._coloured_line = ""

    def _wrapped_matches(self, text: str) -> dict[int, int]:
        """For each line on which a match begins when breaks are allowed, how many more lines it runs on to."""
        pattern = _allowing_breaks(self._pattern)
        found = {}
        line = self._line
        counted_to = 0
        for match in pattern.finditer(text) if pattern else ():
            line += text.count("\n", counted_to, match.start())
            counted_to = match.start()
            breaks = match[0].rstrip().count("\n")
            if breaks <= _WRAPPED_LINES:
                found[line] = breaks
        return found

    def _search_pending(self) -> None:
        """A line too long to hold is searched in parts, which overlap so that a match across two is found."""
        self._report(self._pending, len(self._pending) - _OVERLAP_CHARS)
        dropped = len(self._pending) - 2 * _OVERLAP_CHARS
        self._pending = self._pending[dropped:]
        self._offset += dropped
        self._searched = max(_OVERLAP_CHARS, self._searched - dropped)

    def _report(self, line: str, before: int) -> None:
        """Report the matches that begin before `before`: a short line once, and a long one a window at a time."""
        if len(line) <= _SHORT_LINE_CHARS:
            self.matches += len(self._pattern.findall(line))
        else:
            uncounted = self._pattern.finditer(line, min(self._searched, _OVERLAP_CHARS))
            self.matches += sum(match.start() < before for match in uncounted)
        while self._searched < before:
            match = self._pattern.search(line, self._searched)
            if not match or match.start() >= before:
                return
            if self._line != self._last_matching_line:
                self.matching_lines += 1
                self._last_matching_line = self._line
            if len(line) <= _SHORT_LINE_CHARS:
                self._output.add(self._line, f"{self._line}: {line}\n")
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
        offset = self._offset + offset_with_colour(self._coloured_line, match.start())
        entry = f"{self._line} (offset {offset}): {opening}{line[start:end]}{closing}\n"
        self._output.add(self._line, entry, is_cut=True)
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
    """After the request, the arguments of `_Matcher.begin` begin a text, and a string continues it."""
    request = next(messages)
    output = _Output(skip=request["offset"], budget=request["max_chars"], context=request["context"])
    pattern = _compile(request)
    matcher = _Matcher(pattern, output, literal=request["literal"])
    complete = _search(messages, matcher, output)
    return {
        "text": "".join(output.parts),
        "shown": output.shown,
        "full": output.full,
        "lines_cut": output.lines_cut,
        "context_cut": output.context_cut,
        "matching_lines": matcher.matching_lines,
        # Of a line that is shown whole, the reader sees the matches. An empty one is everywhere.
        "matches": matcher.matches if output.lines_cut and not pattern.search("") else None,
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


def _allowing_breaks(pattern: re.Pattern[str]) -> re.Pattern[str] | None:
    """The pattern for a PDF, where a space may be a line's end or a table's bar, and a hyphen may end a line."""

    def loosened(part: re.Match[str]) -> str:
        if part[1]:
            return r"(?: |[ |]*\n[ |]*| (?:\| )+)"
        return r"(?:-\n?)?" if part[2] else part[0]

    source = _BREAKABLE.sub(loosened, pattern.pattern)
    if source == pattern.pattern and r"\s" not in source:
        return None
    try:
        return re.compile(source, pattern.flags | re.MULTILINE)
    except re.error:  # as within a look-behind, which must keep its width
        return None


def _without_posix_classes(pattern: str) -> str:
    """Python would silently read grep's `[[:digit:]]` as a set of letters."""
    return re.sub(r"\[:([a-z]+):\]", lambda match: _POSIX_CLASSES.get(match[1], match[0]), pattern)
