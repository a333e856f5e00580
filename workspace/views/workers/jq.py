"""Running a jq filter."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import jq

from workspace.errors import InvalidInput
from workspace.views.workers.window import Window

_BATCH_BYTES = 1024 * 1024
_ONLY_NULLS = re.compile(r'(?:[\[\]{},]|null|"[^"]*":)*+')  # brackets, keys and nulls, but no value


class _Results:
    """Owns what a filter has given so far: the part to show, the count, and the copy that is being saved."""

    def __init__(self, window: Window, result_file: IO[str] | None) -> None:
        self.window = window
        self.count = 0
        self.only_nulls = True
        self._result_file = result_file

    def add_all(self, results: Iterable[str]) -> bool:
        """True if no more are needed, since the window is full and nothing is being saved."""
        for result in results:
            self.count += 1
            if self.only_nulls and not _ONLY_NULLS.fullmatch(result):
                self.only_nulls = False
            self.window.add(f"{result}\n")
            if self._result_file:
                self._result_file.write(f"{result}\n")
            elif self.window.full:
                return True
        return False


def work(messages: Iterator[Any]) -> dict[str, object]:
    request = next(messages)
    program = _compile(request["filter"], request["uses_inputs"])
    missing_keys = set(request["keys"])
    failure = None
    stopped_early = False
    with contextlib.ExitStack() as files:
        source = files.enter_context(open(request["file"], encoding="utf-8", errors="replace", newline=""))
        result_file = None
        if request["result_file"]:
            result_file = files.enter_context(open(request["result_file"], "w", encoding="utf-8", newline=""))
        results = _Results(Window(request["offset"], request["max_chars"]), result_file)
        for first_line, text in _batches(source, by_lines=request["is_jsonl"] and not request["slurp"]):
            missing_keys = _keys_not_in(text, missing_keys)
            try:
                stopped_early = results.add_all(program.input_text(text, slurp=request["slurp"]))
            except ValueError as error:
                _raise_if_not_json(error, first_line, request["name"])
                failure = str(error)[:300]
                stopped_early = bool(failure)
            if stopped_early:
                break
        # A key is missing only if the part that the filter did not reach lacks it too.
        while missing_keys:
            text = source.read(_BATCH_BYTES) + source.readline()
            if not text:
                break
            missing_keys = _keys_not_in(text, missing_keys)
    return {
        **results.window.result(),
        "count": None if stopped_early else results.count,
        "only_nulls": results.only_nulls,
        "missing_keys": sorted(missing_keys),
        "failure": failure,
    }


def _keys_not_in(text: str, keys: set[str]) -> set[str]:
    return {key for key in keys if f'"{key}"' not in text}


def _compile(text: str, uses_inputs: bool) -> Any:
    """What follows `. |` cannot import a file. Results leave jq as text, since the binding would round integers."""
    try:
        jq.compile(f". | {text}")  # by itself first, so that it cannot close the parenthesis below
        opening = ". as $records | def inputs: $records[]; null" if uses_inputs else "."
        return jq.compile(f"{opening} | ({text}\n\n) | tojson")
    except ValueError as error:
        problem = str(error).partition("\n")[0].removeprefix("jq: error: ").partition(" at <top-level>")[0]
        raise InvalidInput(
            f"The jq filter does not compile: {problem[:300]}.",
            'pass the filter alone, with no flags; quote odd keys as in ."a-b".',
        ) from None


def _batches(source: IO[str], *, by_lines: bool) -> Iterator[tuple[int, str]]:
    """Batches of whole lines, or else all the text as one, each with the number of its first line."""
    line = 1
    while text := source.read(_BATCH_BYTES if by_lines else -1) + source.readline():
        yield line, text
        line += text.count("\n")


def _raise_if_not_json(error: ValueError, first_line: int, name: str) -> None:
    """The binding raises a plain `ValueError` for bad input and for a failed filter, so only its words tell which."""
    message = str(error)[:300]
    if not message.startswith("parse error"):
        return
    problem = message[len("parse error: ") :]
    problem = re.sub(r"at line (\d+)", lambda match: f"at line {int(match[1]) + first_line - 1}", problem)
    raise InvalidInput(f"{name} is not valid JSON: {problem}.", "read or grep it as text around that place.")
