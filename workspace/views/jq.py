"""Queries with jq."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from workspace.errors import InvalidInput
from workspace.store import media
from workspace.views import answers, sandbox
from workspace.views.answers import QueryRequest
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import Excerpt, listed
from workspace.views.formats import json_sample, ordering, shape
from workspace.views.scratch import scratch
from workspace.views.source import Source

# Filters such as `length` and `map(...)`, which are hardly ever meant for one record.
_ON_ALL_RECORDS = re.compile(
    r"[\s\[(]*(\.\[\s*[-0-9:\s]*\]|(length|first|last|reverse)\b(?!\s*\()|(map|(group|sort|unique|min|max)_by)\s*\()"
)
_STRING = r'"(?:[^"\\]|\\.)*"'
# jq's idioms for all records, `[., inputs]` and `[.] + [inputs]`. Here `inputs` has the first record too.
_FIRST_AND_REST = re.compile(rf"({_STRING})|(?<=[\[(])\s*\.\s*(?:,|\]\s*\+\s*\[)\s*inputs\b")
_INPUTS = re.compile(r"(?<![.$\w])inputs\b(?!\s*:)")
# `.key` or `."key"`. Other strings are matched too, so that nothing within them is taken for a key.
_KEY = re.compile(r'(?:(?<![.0-9])|(?<=[A-Za-z_][0-9]))\.(?:([A-Za-z_]\w*)|\[?\s*"([^"\\]+)")|' + _STRING, re.ASCII)
_ORDERS = re.compile(r"[<>]|(?<![.\w])(sort|min|max)(_by)?\b")
_MADE_BY_JQ = {"key", "value", "offset", "length", "string", "captures"}
_NEVER_ESCAPED = re.compile(r"[ -.0-;=?-~]+")  # printable ASCII but for /, < and >, which some writers escape


def query(target: Source | list[Source], request: QueryRequest) -> Excerpt:
    """A list is the files that match a glob."""
    sources = target if isinstance(target, list) else [target]
    uses_inputs = bool(_INPUTS.search(re.sub(_STRING, '""', request.text)))
    with scratch() as folder:
        result_file = f"{folder}/result"

        def messages() -> Iterator[object]:
            yield {
                "filter": _FIRST_AND_REST.sub(lambda match: match[1] or "inputs", request.text),
                "files": [_input(source, f"{folder}/input{number}") for number, source in enumerate(sources)],
                "slurp": True if uses_inputs else sources[0].options.slurp,
                "suits_an_array": bool(_ON_ALL_RECORDS.match(request.text)),
                "uses_inputs": uses_inputs,
                "keys": _keys_read_by(request.text),
                "result_file": result_file if request.save_as else None,
                "offset": request.offset,
                "max_chars": request.max_chars,
            }

        answer = sandbox.run("jq", messages(), "The query", request.seconds)
        notes = _notes_on_reading(sources, answer)
        seen = _Seen(sources[0], answer)
        _raise_if_failed(seen, request, answer)
        notes += _notes_on_missing_data(seen, request, answer) + _notes_on_order(seen, request.text)
        saved = None
        if request.save:
            saved = request.save(result_file, media.JSON if answer["count"] == 1 else "application/jsonl")
    return answers.excerpt(answer, target, notes, saved, "result")


def _input(source: Source, copy: str) -> dict[str, Any]:
    """Write a file for the worker, and describe it. The worker finds loose data by itself, once strict JSON fails."""
    known = source.known
    if known.is_binary or known.extract or source.format == "csv":
        hint = "read or grep it." if known.table in ("lines", "") else "use sql on it."
        raise source.unpacking_error or InvalidInput(
            f"jq needs JSON, and {source.artifact.path} is {source.format}.", hint
        )
    described = {"file": copy, "name": source.artifact.path, "may_be_yaml": known.table != "json"}
    described["other_format"] = source.format if known.table == "lines" else ""
    if source.format == "yaml" and source.data:
        with open(copy, "w", encoding="utf-8") as stream:
            stream.write(source.data.text)
        return {**described, "is_jsonl": False, "how": source.data.how}
    source.copy_to(copy, as_text=True)
    are_pages = source.raw.head.lstrip().startswith("[{") and not source.artifact.media_type.endswith("jsonl")
    return {**described, "is_jsonl": source.format == "jsonl" and not are_pages, "how": ""}


class _Seen:
    """The first file as the filter saw it, for hints."""

    def __init__(self, source: Source, answer: dict[str, Any]) -> None:
        self.path = source.artifact.path
        self.is_slurped: bool = answer["is_slurped"]
        self.is_lines = source.format == "jsonl"
        self.text = source.raw
        if answer["converted"]:
            start, self.is_lines = answer["converted"]
            self.text = DecodedText.of(start)
        elif source.format == "yaml" and source.data:
            self.is_lines = source.data.is_lines
            self.text = DecodedText.of(source.data.text)

    def sample(self, text: DecodedText) -> Any:
        return (json_sample.of_lines(text) if self.is_lines else json_sample.of_json(text)).value


def _notes_on_reading(sources: list[Source], answer: dict[str, Any]) -> list[str]:
    said = [(path, predicate) for path, predicate in answer["notes"]]
    said += [(source.artifact.path, f": {doubt}") for source in sources for doubt in source.doubts]
    notes = answers.grouped(said)
    if len(sources) > 1 and not answer["is_slurped"]:
        notes.append(f"the filter ran on each of {len(sources)} files, whose path is $file; `[inputs]` is all of them")
    return notes


def _notes_on_order(seen: _Seen, program: str) -> list[str]:
    if not _ORDERS.search(re.sub(_STRING, '""', program)) or "tonumber" in program:
        return []
    texts: dict[str, list[str]] = {bare or quoted: [] for bare, quoted in _KEY.findall(program) if bare or quoted}
    with_numbers = set()
    with contextlib.suppress(RecursionError):
        for key, value in ordering.scalars_by_key("", seen.sample(DecodedText.of(seen.text.head))):
            if not isinstance(value, str):
                with_numbers.add(key)
            elif key in texts:
                texts[key].append(value)
    notes = []
    for key, found in texts.items():
        name = f".{shape.jq_key(key)}"
        if found and key in with_numbers:
            notes.append(f"{name} has text such as {found[0][:30]!r} beside numbers, and jq ranks text above them all")
        elif example := ordering.misordered_example(found):
            notes.append(f"{name} is text such as {example[:30]!r}, which is ordered by the alphabet unless converted")
    return notes


def _raise_if_failed(seen: _Seen, request: QueryRequest, answer: dict[str, Any]) -> None:
    """Nulls from a key that the file lacks are a failure too, unless the filter allows for its absence."""
    missing_keys = answer["missing_keys"]
    allows_missing = "?" in request.text or "//" in request.text
    if answer["failure"]:
        message = f"The jq filter failed: {answer['failure']}."
    elif missing_keys and answer["only_nulls"] and "null" in answer["text"] and not allows_missing:
        message = f"{_no_such_keys(seen, missing_keys)}."
    else:
        return
    raise InvalidInput(message, _keys_hint(seen, missing_keys, 900))


def _notes_on_missing_data(seen: _Seen, request: QueryRequest, answer: dict[str, Any]) -> list[str]:
    missing_keys = answer["missing_keys"]
    found_nothing = answer["only_nulls"] and not request.offset
    if missing_keys:
        problem = _no_such_keys(seen, missing_keys)
    elif found_nothing and not answer["text"]:
        problem = "no results"
    elif found_nothing and "null" in answer["text"]:
        problem = "nothing but null"
    else:
        return []
    return [f"{problem}; {_keys_hint(seen, missing_keys, 400).rstrip('.')}"]


def _no_such_keys(seen: _Seen, keys: list[str]) -> str:
    return f"{seen.path} has no key {' or '.join(map(shape.jq_key, keys[:3]))}"


def _keys_read_by(program: str) -> list[str]:
    """The keys that a filter reads and does not make itself, and that a plain search of the JSON would find."""
    if "fromjson" in program or "entries" in program:
        return []
    keys = {bare or quoted for bare, quoted in _KEY.findall(program)} - {""} - _MADE_BY_JQ
    return [key for key in keys if _NEVER_ESCAPED.fullmatch(key) and not _makes_key(program, key)]


def _makes_key(program: str, key: str) -> bool:
    """Whether the filter makes the key: in an object, as a named group of a pattern, or by assignment."""
    key = re.escape(key)
    return bool(re.search(rf'(?<![.\w]){key}"?\s*:|<{key}>|\.{key}\s*[|+]?=(?!=)', program))


def _keys_hint(seen: _Seen, missing_keys: list[str], budget: int) -> str:
    """Which keys the input has, beginning with those that resemble the missing ones."""
    root = shape.shape_of(seen.sample(seen.text))
    record = root.item if seen.is_lines and not seen.is_slurped else None
    objects = list(shape.objects_in(record or root))
    if not objects:
        return f"the input is {shape.describe(root)}, with no keys."
    hints = []
    similar = _similar_paths(objects, missing_keys[:3])
    if similar:
        hints.append(f"did you mean {' or '.join(similar)}?"[: budget // 2])
    if record:
        hints.append("The filter runs on each record; `[inputs]` is all of them.")
    for node in objects[:4]:
        remaining = budget - len(" ".join(hints)) - len(node.path) - 30
        if remaining > 30:
            hints.append(f"Keys at {node.path or '.'} are {listed(map(shape.jq_key, node.shape.keys), remaining)}.")
    return " ".join(hints)


def _similar_paths(objects: list[shape.Node], keys: list[str]) -> list[str]:
    from rapidfuzz import fuzz, process

    key_by_path = {}
    for node in objects:
        for key in node.shape.keys:
            key_by_path[f"{node.path}.{shape.jq_key(key)}"] = key.lower()
    paths = []
    for key in keys:
        matches = process.extract(key.lower(), key_by_path, scorer=fuzz.ratio, score_cutoff=70, limit=2)
        paths += [path for _, _, path in matches]
    return paths
