"""Printing: tables for people and JSON for programs."""

import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import IO

import orjson

from workspace import Artifact, Conflict, Excerpt, Locked, WorkspaceError
from workspace.views.excerpt import clipped, size_in_words

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def as_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def say(text: str, stream: IO[str] | None = None) -> None:
    """Print stored text so that a terminal shows it and does not obey it."""
    stream = stream or sys.stdout
    if stream.isatty():
        text = _CONTROL.sub(lambda found: repr(found[0])[1:-1], text.replace("\r\n", "\n"))
    print(text, file=stream, flush=True)


def remark(text: str) -> None:
    say(text, sys.stderr)


def agrees(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not (answer.endswith("\n") and sys.stdin.isatty()):
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def error(failure: WorkspaceError, *, as_json: bool) -> None:
    if not as_json:
        return remark(str(failure))
    fields: dict[str, object] = {"error": type(failure).__name__}
    fields.update((name, getattr(failure, name).encode(errors="replace").decode()) for name in ("message", "hint"))
    if isinstance(failure, Conflict):
        fields["current"] = failure.current
    if isinstance(failure, Locked):
        fields["holder"] = failure.holder
    return print(orjson.dumps(fields).decode(), file=sys.stderr)


def written(artifact: Artifact, json: bool) -> None:
    """The result of a write. A program that reads it through a pipe gets the reference alone."""
    if json:
        as_json(artifact)
    elif sys.stdout.isatty():
        say(f"{artifact.ref}  {artifact.path}@{artifact.version}  {size_in_words(artifact.size)}")
    else:
        print(artifact.ref)


def excerpt(found: Excerpt, json: bool) -> None:
    return as_json(found) if json else say(str(found))


def content(found: Excerpt, json: bool) -> None:
    """The text alone, so that it can be piped on. The note goes to standard error."""
    if json:
        return as_json(found)
    if found.text:
        say(found.text.removesuffix("\n"))
    return remark(f"[{found.note}]") if found.note else None


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Aligned columns. In a terminal, the last is cut to fit."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    if not cells:
        return remark(empty)
    columns = range(len(headings) if any(row[-1] for row in cells) else len(headings) - 1)
    cells.insert(0, list(headings))
    widths = [max(_width(row[column]) for row in cells) for column in columns]
    room = max(24, shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths))
    lines = []
    for row in cells:
        last = clipped(row[columns[-1]], room) if sys.stdout.isatty() else row[columns[-1]]
        padded = (row[column] + " " * (widths[column] - _width(row[column])) for column in columns[:-1])
        lines.append("  ".join([*padded, last]).rstrip(" "))
    return say("\n".join(lines))


def one_line(text: str) -> str:
    return text if text.isprintable() else re.sub(r"[\t\r\n]+", " ", text)


def when(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else not unicodedata.combining(char) for char in text)
