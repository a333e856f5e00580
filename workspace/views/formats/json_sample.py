"""Parsing as much of a JSON or JSON Lines text as a preview needs, even one that is huge or broken."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

from workspace.views.decoded import Decoded

WHOLE_BYTES = 12_000_000
_PREFIX_CHARS = 1_000_000
_LINES_CHARS = 2_000_000
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)
_DECODER = json.JSONDecoder(parse_int=lambda digits: int(digits) if len(digits) < 4000 else float(digits))


class Sample(NamedTuple):
    value: Any
    """For JSON Lines, the list of records."""
    share: float
    """How much of the text the value stands for: 1 if it is all."""
    broken: str = ""


def of_json(text: Decoded) -> Sample:
    whole = text.size <= WHOLE_BYTES
    source = text.slice(0, text.size if whole else _PREFIX_CHARS)
    try:
        return Sample(_DECODER.decode(source), 1)
    except RecursionError:
        return Sample(None, 0, "it nests too deeply")
    except json.JSONDecodeError as error:
        at_the_cut = not whole and (error.pos > len(source) - 64 or error.msg.startswith("Unterminated"))
        broken = "" if at_the_cut else _where(error, source, 0)
        intact = source[: min(error.pos, _PREFIX_CHARS)]
    share = len(intact.encode()) / max(1, text.size)
    for candidate in (intact, _closed(intact)):
        try:
            return Sample(_DECODER.decode(candidate), share, broken)
        except (ValueError, RecursionError):
            continue
    return Sample(None, 0, broken)


def of_lines(text: Decoded) -> Sample:
    source = text.slice(0, _LINES_CHARS + 1)
    whole = len(source) <= _LINES_CHARS
    lines = source.split(text.newline)
    if not whole and len(lines) == 1:
        return (first := of_json(text))._replace(value=[first.value], share=0)
    records, broken = [], ""
    for number, line in enumerate(lines if whole else lines[:-1]):
        try:
            records += [_DECODER.decode(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            broken = broken or _where(error, line, number)
        except RecursionError:
            broken = broken or f"line {number + 1} nests too deeply"
    if whole:
        return Sample(records, 1, broken)
    read = (
        (len(lines) - 1) / text.line_count
        if text.is_counted
        else len(source.encode(text.encoding, "replace")) / text.size
    )
    return Sample(records, min(read, 0.999999), broken)


def _where(error: json.JSONDecodeError, source: str, lines_before: int) -> str:
    near = source[max(0, error.pos - 20) : error.pos + 20]
    problem = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"line {error.lineno + lines_before}, column {error.colno}: {problem}, near {near!r}"


def _closed(prefix: str) -> str:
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
            end, depth = token.start() + (mark != ","), len(closers)
    return prefix[:end] + "".join(reversed(closers[:depth]))
