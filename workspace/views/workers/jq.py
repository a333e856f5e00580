"""Running a jq filter."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import jq

from workspace.errors import InvalidInput
from workspace.views.formats import nonfinite
from workspace.views.formats.data import Data
from workspace.views.formats.document import DOCUMENT_CHARS
from workspace.views.workers.window import Window

_BATCH_BYTES = 1024 * 1024
_HINT_CHARS = 500_000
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


class _NotJson(InvalidInput):
    """`index` is the file's place in the request."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message, "read or grep it as text around that place.")
        self.index = index


class _Run:
    """One attempt at the query. It owns what is learnt on the way: the notes, the keys not seen, and any failure."""

    def __init__(self, request: dict[str, Any], results: _Results) -> None:
        self._request = request
        self._results = results
        self.notes: list[tuple[str, str]] = []
        self.missing_keys = set(request["keys"])
        self.failure: str | None = None
        self.stopped_early = False
        self.is_slurped = bool(request["slurp"])

    def go(self) -> None:
        files = self._request["files"]
        if self._request["slurp"] and len(files) > 1:
            self._run_on_all_files()
            return
        for index, file in enumerate(files):
            with open(file["file"], encoding="utf-8", errors="replace", newline="") as stream:
                if not self.stopped_early:
                    self._run_on_file(index, stream)
                # A key is missing only if the part that the filter did not reach lacks it too.
                while self.missing_keys and (text := stream.read(_BATCH_BYTES) + stream.readline()):
                    self.missing_keys = _keys_not_in(text, self.missing_keys)

    def _run_on_file(self, index: int, stream: IO[str]) -> None:
        request = self._request
        file = request["files"][index]
        slurp = request["slurp"]
        wants_array = slurp is None and request["suits_an_array"]
        is_streamed = file["is_jsonl"] and not slurp and not (wants_array and _begins_with_object(stream))
        if is_streamed:
            arrangement = "."
        elif slurp is None:
            arrangement = _arrangement(wants_array, file["is_jsonl"])
        else:
            arrangement = "." if slurp else ".[]"
        program = self._compile(arrangement, file["name"], reports=not is_streamed and slurp is None)
        for first_line, text in _batches(stream, by_lines=is_streamed):
            with self._failure_caught(index, first_line):
                results = iter(program.input_text(self._prepared(text, file), slurp=not is_streamed))
                if not is_streamed and slurp is None:
                    self._note_arrangement(file, *next(results))
                self.stopped_early = self._results.add_all(results)
            if self.stopped_early:
                return

    def _run_on_all_files(self) -> None:
        """Each file is parsed by itself first, so that a broken one is named."""
        values = []
        rewrite = jq.compile("tojson")
        for index, file in enumerate(self._request["files"]):
            with open(file["file"], encoding="utf-8", errors="replace") as stream, self._failure_caught(index, 1):
                values += rewrite.input_text(self._prepared(stream.read(), file)).all()
        with self._failure_caught(0, 1):
            program = self._compile(".", None, reports=False)
            self.stopped_early = self._results.add_all(program.input_text("\n".join(values), slurp=True))

    def _prepared(self, text: str, file: dict[str, Any]) -> str:
        self.missing_keys = _keys_not_in(text, self.missing_keys)
        found: set[str] = set()
        text = nonfinite.nan_as_null(text, found)
        if "NaN" in found:
            self.notes.append((file["name"], " has NaN, which was read as null"))
        if "Infinity" in found:
            self.notes.append((file["name"], " has Infinity, which jq shows as 1.7976931348623157e+308"))
        return text

    def _note_arrangement(self, file: dict[str, Any], arrangement: str, count: int) -> None:
        if arrangement == "joined":
            self.notes.append((file["name"], f" was read as {count:,} arrays joined into one"))
        elif arrangement == "slurped":
            self.is_slurped = len(self._request["files"]) == 1
            self.notes.append(("", "the filter got all records as one array"))
        elif count > 1:
            self.notes.append((file["name"], f" has {count:,} values, and the filter ran on each; `[inputs]` is all"))

    def _compile(self, arrangement: str, path: str | None, *, reports: bool) -> Any:
        """What follows `. |` cannot import a file. Results leave jq as text, since the binding would round integers."""
        text = self._request["filter"]
        uses_path = "$file" in text or "input_filename" in text
        opening = ". as $records | def inputs: $records[]; null" if self._request["uses_inputs"] else "."
        filtered = f"{opening} | def input_filename: $file; ({text}\n\n) | tojson"
        whole = f"{arrangement} | .[:2], (.[2][] | {filtered})" if reports else f"{arrangement} | {filtered}"
        _compile(f". | {text}", None)  # by itself first, so that it cannot close the parenthesis above
        return _compile(whole, path if uses_path else None)

    @contextlib.contextmanager
    def _failure_caught(self, index: int, first_line: int) -> Iterator[None]:
        """The binding raises a plain `ValueError` for bad input and for a failed filter, so only its words tell."""
        try:
            yield
        except InvalidInput:
            raise
        except ValueError as error:
            message = str(error)[:300]
            if message.startswith("parse error"):
                problem = message.removeprefix("parse error: ")
                problem = re.sub(r"at line (\d+)", lambda match: f"at line {int(match[1]) + first_line - 1}", problem)
                name = self._request["files"][index]["name"]
                raise _NotJson(f"{name} is not valid JSON: {problem}.", index) from None
            self.failure = message
            self.stopped_early = bool(message)


def work(messages: Iterator[Any]) -> dict[str, object]:
    request = next(messages)
    files = request["files"]
    converted = None
    while True:
        with contextlib.ExitStack() as stack:
            result_file = None
            if request["result_file"]:
                result_file = stack.enter_context(open(request["result_file"], "w", encoding="utf-8", newline=""))
            results = _Results(Window(request["offset"], request["max_chars"]), result_file)
            run = _Run(request, results)
            try:
                run.go()
                break
            except _NotJson as error:
                file = files[error.index]
                data = _convert(file)
                if data is None and file["other_format"]:
                    message = f"jq needs JSON, and {file['name']} is {file['other_format']}."
                    raise InvalidInput(message, "read or grep it, or use sql on its lines.") from None
                if data is None:
                    raise InvalidInput(error.message, error.hint) from None
                if error.index == 0:
                    converted = data.text[:_HINT_CHARS], data.is_lines
    return {
        **results.window.result(),
        "count": None if run.stopped_early else results.count,
        "only_nulls": results.only_nulls,
        "missing_keys": sorted(run.missing_keys),
        "failure": run.failure,
        "notes": [(file["name"], f" was read as {file['how']}") for file in files if file["how"]] + run.notes,
        "is_slurped": run.is_slurped,
        "converted": converted,
    }


def _convert(file: dict[str, Any]) -> Data | None:
    """Replace a file that is not JSON by the data in it, if it has any."""
    from workspace.views.formats import loose_json

    if file["how"] or os.path.getsize(file["file"]) > DOCUMENT_CHARS:
        return None
    with open(file["file"], encoding="utf-8", errors="replace") as stream:
        text = stream.read()
    data = loose_json.parse(text, file["name"], may_be_yaml=file["may_be_yaml"])
    if data is None and file["may_be_yaml"] and (line := loose_json.line_of_broken_data(text)):
        raise InvalidInput(
            f"The data that begins on line {line} of {file['name']} is broken or cut short.", "read or grep it as text."
        )
    if data:
        with open(file["file"], "w", encoding="utf-8", errors="replace") as stream:
            stream.write(data.text)
        file.update(how=data.how, is_jsonl=data.is_lines)
    return data


def _arrangement(wants_array: bool, is_jsonl: bool) -> str:
    """jq that takes all of a file's values, and gives how they are arranged, their count, and the filter's inputs."""
    slurped = '["slurped", length, [.]]'
    each = '["each", length, .]'
    if is_jsonl:
        return slurped
    several = slurped if wants_array else each
    return f'if length < 2 then {each} elif all(type == "array") then ["joined", length, [add]] else {several} end'


def _begins_with_object(stream: IO[str]) -> bool:
    start = stream.read(4096)
    stream.seek(0)
    return start.lstrip().startswith("{")


def _keys_not_in(text: str, keys: set[str]) -> set[str]:
    return {key for key in keys if f'"{key}"' not in text}


@functools.lru_cache(maxsize=8)
def _compile(program: str, path: str | None) -> Any:
    try:
        return jq.compile(program, args={"file": path})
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
