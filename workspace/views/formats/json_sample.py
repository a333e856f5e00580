"""Parsing as much of a JSON or JSON Lines text as a preview needs, even one that is huge or broken."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from workspace.views.decoded import DecodedText

WHOLE_BYTES = 12_000_000
_PREFIX_CHARS = 1_000_000
_LINES_CHARS = 2_000_000
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)
# Python refuses to make an int of more than 4,300 digits.
_DECODER = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 4000 else float(digits))


class Sample(NamedTuple):
    """The part of a text that could be parsed."""

    value: Any
    """For JSON Lines, the list of records."""
    fraction: float
    """How much of the text the value stands for: 1 if it is all, and 0 if that is not known."""
    problem: str = ""
    """Where and why the text is not valid, if it is not."""
    too_deep: bool = False
    """Whether the problem is that the text as a whole nests too deeply, which has no line to name."""


def of_json(text: DecodedText) -> Sample:
    is_whole = text.size <= WHOLE_BYTES
    source = text.slice(0, text.size if is_whole else _PREFIX_CHARS)
    try:
        return Sample(_DECODER.decode(source), 1)
    except RecursionError:
        return Sample(None, 0, "it nests too deeply", too_deep=True)
    except json.JSONDecodeError as error:
        caused_by_cut = not is_whole and (error.pos > len(source) - 64 or ends_within_string(error))
        problem = "" if caused_by_cut else _describe_error(error, source, lines_before=0)
        intact = source[: min(error.pos, _PREFIX_CHARS)]
    fraction = len(intact.encode()) / max(1, text.size)
    for candidate in (intact, _close_brackets(intact)):
        try:
            return Sample(_DECODER.decode(candidate), fraction, problem)
        except (ValueError, RecursionError):
            continue
    return Sample(None, 0, problem)


def of_lines(text: DecodedText) -> Sample:
    source = text.slice(0, _LINES_CHARS + 1)
    lines = source.split(text.newline)
    if len(source) <= _LINES_CHARS:
        return _parse_lines(lines, 1)
    if len(lines) == 1:  # the first record alone is longer than the sample
        first = of_json(text)
        return first._replace(value=[first.value], fraction=0)
    lines.pop()  # the sample ends within it
    if text.is_cheap_to_count:
        fraction = len(lines) / text.line_count
    else:
        fraction = len(source.encode(text.encoding, "replace")) / text.size
    return _parse_lines(lines, min(fraction, 0.999999))


def ends_within_string(error: json.JSONDecodeError) -> bool:
    """Whether the text ended before a string was closed. The json module says so only in words."""
    return error.msg.startswith("Unterminated")


def _parse_lines(lines: list[str], fraction: float) -> Sample:
    records = []
    problem = ""
    for index, line in enumerate(lines):
        if not line.strip():
            continue
        try:
            records.append(_DECODER.decode(line))
        except json.JSONDecodeError as error:
            if not problem:
                problem = _describe_error(error, line, lines_before=index)
        except RecursionError:
            if not problem:
                problem = f"line {index + 1} nests too deeply"
    return Sample(records, fraction, problem)


def _describe_error(error: json.JSONDecodeError, source: str, lines_before: int) -> str:
    near = source[max(0, error.pos - 20) : error.pos + 20]
    problem = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"line {error.lineno + lines_before}, column {error.colno}: {problem}, near {near!r}"


def _close_brackets(prefix: str) -> str:
    """A beginning of JSON, cut after its last whole value and closed."""
    closers: list[str] = []
    end = depth = 0
    for token in _TOKEN.finditer(prefix):
        mark = prefix[token.start()]
        if mark == '"':
            continue
        if mark in "[{":
            closers.append("]" if mark == "[" else "}")
        elif mark != "," and closers:
            closers.pop()
        if mark != "{" or not end:  # an object with no member yet would make every key look optional
            end = token.start() if mark == "," else token.end()
            depth = len(closers)
    return prefix[:end] + "".join(reversed(closers[:depth]))
