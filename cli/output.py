"""Printing: tables for people and JSON for programs."""

import io
import os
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


def prepare_streams() -> None:
    """Make printing never fail for a character. On Windows, have pipes get UTF-8 and line ends as they are stored."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if sys.platform == "win32" and not stream.isatty():
                stream.reconfigure(encoding=None if os.environ.get("PYTHONIOENCODING") else "utf-8", newline="")
            stream.reconfigure(errors="backslashreplace")


def as_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def say(text: str, stream: IO[str] | None = None) -> None:
    """Print stored text so that a terminal shows it and does not obey it."""
    stream = stream or sys.stdout
    print(inert(text) if stream.isatty() else text, file=stream, flush=True)


def inert(text: str) -> str:
    """With its control characters spelt out."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))


def remark(text: str) -> None:
    """Print for the person, on standard error, so that it stays out of a pipe."""
    say(text, sys.stderr)


def confirm(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    newline_was_echoed = answer.endswith("\n") and sys.stdin.isatty()
    if not newline_was_echoed:
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")


def error(failure: WorkspaceError, *, as_json: bool) -> None:
    if not as_json:
        remark(str(failure))
        return
    fields: dict[str, object] = {
        "error": type(failure).__name__,
        "message": failure.message.encode(errors="replace").decode(),
        "hint": failure.hint.encode(errors="replace").decode(),
    }
    if isinstance(failure, Conflict):
        fields["current"] = failure.current
    if isinstance(failure, Locked):
        fields["holder"] = failure.holder
    print(orjson.dumps(fields).decode(), file=sys.stderr)


def written(artifact: Artifact, json: bool) -> None:
    """The result of a write. A program that reads it through a pipe gets the reference alone."""
    if json:
        as_json(artifact)
    elif sys.stdout.isatty():
        say(f"{artifact.ref}  {artifact.path}@{artifact.version}  {size_in_words(artifact.size)}")
    else:
        print(artifact.ref)


def result(value: object, text: str, json: bool) -> None:
    """A command's result: `value` as JSON for a program, or `text` for a person."""
    if json:
        as_json(value)
    else:
        say(text)


def excerpt(found: Excerpt, json: bool) -> None:
    result(found, str(found), json)


def content(found: Excerpt, json: bool) -> None:
    """The text alone, so that it can be piped on. The note goes to standard error."""
    if json:
        as_json(found)
        return
    if found.text:
        say(found.text.removesuffix("\n"))
    if found.note:
        remark(f"[{found.note}]")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """Aligned columns, or the message `empty` if there are no rows. In a terminal, the last column is cut to fit."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    if not cells:
        remark(empty)
        return
    last = len(headings) - 1
    if not any(row[-1] for row in cells):
        last -= 1  # a last column with nothing in it is left out
    cells.insert(0, list(headings))
    widths = [max(_width(row[column]) for row in cells) for column in range(last)]
    gaps = 2 * (last + 1)
    last_width = max(24, shutil.get_terminal_size().columns - sum(widths) - gaps)
    lines = []
    for row in cells:
        padded = [_pad(row[column], width) for column, width in enumerate(widths)]
        padded.append(clipped(row[last], last_width) if sys.stdout.isatty() else row[last])
        lines.append("  ".join(padded).rstrip(" "))
    say("\n".join(lines))


def one_line(text: str) -> str:
    return text if text.isprintable() else re.sub(r"[\t\r\n]+", " ", text)


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _width(text))


def _width(text: str) -> int:
    """How many columns of a terminal the text takes."""
    if text.isascii():
        return len(text)
    width = 0
    for char in text:
        if unicodedata.east_asian_width(char) in ("W", "F"):
            width += 2
        elif not unicodedata.combining(char):
            width += 1
    return width
