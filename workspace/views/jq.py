"""Queries with jq."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from workspace.errors import InvalidInput
from workspace.store import media
from workspace.views import answers, sandbox
from workspace.views.answers import QueryRequest
from workspace.views.excerpt import Excerpt, listed
from workspace.views.formats import json_sample, shape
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
_MADE_BY_JQ = {"key", "value", "offset", "length", "string", "captures"}
_NEVER_ESCAPED = re.compile(r"[ -.0-;=?-~]+")  # printable ASCII but for /, < and >, which some writers escape


def query(source: Source, request: QueryRequest) -> Excerpt:
    if source.format not in ("json", "jsonl", "text"):
        hint = "use sql on it." if source.format in ("csv", "xlsx", "parquet") else "read or grep it."
        raise InvalidInput(f"jq needs JSON, and {source.artifact.path} is {source.format}.", hint)
    is_jsonl = source.format == "jsonl"
    uses_inputs = bool(_INPUTS.search(re.sub(_STRING, '""', request.text)))
    implies_slurp = is_jsonl and source.raw.head.lstrip().startswith("{") and bool(_ON_ALL_RECORDS.match(request.text))
    slurp = implies_slurp if source.options.slurp is None else source.options.slurp
    if uses_inputs:
        slurp = True
    with scratch() as folder:
        input_file = f"{folder}/input"
        result_file = f"{folder}/result"

        def messages() -> Iterator[object]:
            source.copy_to(input_file, as_text=True)
            yield {
                "filter": _FIRST_AND_REST.sub(lambda match: match[1] or "inputs", request.text),
                "is_jsonl": is_jsonl,
                "slurp": slurp,
                "uses_inputs": uses_inputs,
                "keys": _keys_read_by(request.text),
                "file": input_file,
                "name": source.artifact.path,
                "result_file": result_file if request.save_as else None,
                "offset": request.offset,
                "max_chars": request.max_chars,
            }

        answer = sandbox.run("jq", messages(), "The query", request.seconds)
        _raise_if_failed(source, request, answer, slurp)
        notes = _notes_on_missing_data(source, request, answer, slurp)
        if slurp and implies_slurp and not source.options.slurp:
            notes.insert(0, "the filter got all records as one array")
        saved = None
        if request.save:
            saved = request.save(result_file, media.JSON if answer["count"] == 1 else "application/jsonl")
    return answers.excerpt(answer, source.artifact, notes, saved, "result")


def _raise_if_failed(source: Source, request: QueryRequest, answer: dict[str, Any], slurp: bool) -> None:
    """Nulls from a key that the file lacks are a failure too, unless the filter allows for its absence."""
    missing_keys = answer["missing_keys"]
    allows_missing = "?" in request.text or "//" in request.text
    if answer["failure"]:
        message = f"The jq filter failed: {answer['failure']}."
    elif missing_keys and answer["only_nulls"] and "null" in answer["text"] and not allows_missing:
        message = f"{_no_such_keys(source, missing_keys)}."
    else:
        return
    raise InvalidInput(message, _keys_hint(source, missing_keys, slurp, 900))


def _notes_on_missing_data(source: Source, request: QueryRequest, answer: dict[str, Any], slurp: bool) -> list[str]:
    missing_keys = answer["missing_keys"]
    found_nothing = answer["only_nulls"] and not request.offset
    if missing_keys:
        problem = _no_such_keys(source, missing_keys)
    elif found_nothing and not answer["text"]:
        problem = "no results"
    elif found_nothing and "null" in answer["text"]:
        problem = "nothing but null"
    else:
        return []
    return [f"{problem}; {_keys_hint(source, missing_keys, slurp, 400).rstrip('.')}"]


def _no_such_keys(source: Source, keys: list[str]) -> str:
    return f"{source.artifact.path} has no key {' or '.join(map(shape.jq_key, keys[:3]))}"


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


def _keys_hint(source: Source, missing_keys: list[str], slurp: bool, budget: int) -> str:
    """Which keys the input has, beginning with those that resemble the missing ones."""
    is_jsonl = source.format == "jsonl"
    sample = json_sample.of_lines(source.raw) if is_jsonl else json_sample.of_json(source.raw)
    root = shape.shape_of(sample.value)
    record = root.item if is_jsonl and not slurp else None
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
