"""Running a jq filter."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import IO, Any

import jq

from workspace.errors import InvalidInput
from workspace.views.workers.window import Window

_BATCH_BYTES = 1024 * 1024
_HOLLOW = re.compile(r'(?:[\[\]{},]|null|"[^"]*":)*+')


def work(messages: Iterator[Any]) -> dict[str, object]:
    request = next(messages)
    program = _compiled(request["filter"], request["gather"])
    window, count, hollow, failure = Window(request["offset"], request["max_chars"]), 0, True, None
    absent = set(request["keys"])
    with contextlib.ExitStack() as files:
        source = files.enter_context(open(request["file"], encoding="utf-8", errors="replace", newline=""))
        saved = request["save"] and files.enter_context(open(request["save"], "w", encoding="utf-8", newline=""))
        for first_line, text in _batches(source, by_lines=request["lines"] and not request["slurp"]):
            absent = {key for key in absent if f'"{key}"' not in text}
            try:
                for result in program.input_text(text, slurp=request["slurp"]):
                    count += 1
                    hollow = hollow and bool(_HOLLOW.fullmatch(result))
                    window.add(f"{result}\n")
                    if saved:
                        saved.write(f"{result}\n")
                    elif window.full:
                        break
            except ValueError as error:
                failure = _failure(str(error), first_line, request["name"])
            if failure or (window.full and not saved):
                break
        else:
            return {**window.result(), "count": count, "hollow": hollow, "absent": sorted(absent)}
        while absent and (text := source.read(_BATCH_BYTES) + source.readline()):
            absent = {key for key in absent if f'"{key}"' not in text}
    return {**window.result(), "count": None, "hollow": hollow, "absent": sorted(absent), "failure": failure}


def _compiled(text: str, gather: bool) -> Any:
    """What follows `. |` cannot import a file. Results leave jq as text, since the binding would round integers."""
    try:
        jq.compile(f". | {text}")  # by itself first, so that it cannot close the parenthesis below
        opening = ". as $records | def inputs: $records[]; null" if gather else "."
        return jq.compile(f"{opening} | ({text}\n\n) | tojson")
    except ValueError as error:
        problem = str(error).partition("\n")[0].removeprefix("jq: error: ").partition(" at <top-level>")[0]
        raise InvalidInput(
            f"The jq filter does not compile: {problem[:300]}.",
            'pass the filter alone, with no flags; quote odd keys as in ."a-b".',
        ) from None


def _batches(source: IO[str], *, by_lines: bool) -> Iterator[tuple[int, str]]:
    line = 1
    while text := source.read(_BATCH_BYTES if by_lines else -1) + source.readline():
        yield line, text
        line += text.count("\n")


def _failure(message: str, first_line: int, name: str) -> str:
    if not message.startswith("parse error"):
        return message[:300]
    problem = re.sub(r"at line (\d+)", lambda found: f"at line {int(found[1]) + first_line - 1}", message[13:300])
    raise InvalidInput(f"{name} is not valid JSON: {problem}.", "read or grep it as text around that place.")
