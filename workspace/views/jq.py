"""Queries with jq."""

from __future__ import annotations

import re
from collections.abc import Iterator

from workspace.errors import InvalidInput
from workspace.store import media
from workspace.views import answers, sandbox
from workspace.views.answers import Ask
from workspace.views.excerpt import Excerpt, listed
from workspace.views.formats import json_sample, shape
from workspace.views.scratch import scratch
from workspace.views.source import Source

_ON_ALL_RECORDS = re.compile(
    r"[\s\[(]*(\.\[\s*[-0-9:\s]*\]|(length|first|last|reverse)\b(?!\s*\()|(map|(group|sort|unique|min|max)_by)\s*\()"
)
_STRING = r'"(?:[^"\\]|\\.)*"'
# Here `inputs` has the first record too.
_FIRST_AND_REST = re.compile(rf"({_STRING})|(?<=[\[(])\s*\.\s*(?:,|\]\s*\+\s*\[)\s*inputs\b")
_KEY = re.compile(r'(?:(?<![.0-9])|(?<=[A-Za-z_][0-9]))\.(?:([A-Za-z_]\w*)|\[?\s*"([^"\\]+)")|' + _STRING, re.ASCII)
_MADE_BY_JQ = {"key", "value", "offset", "length", "string", "captures"}


def query(source: Source, ask: Ask) -> Excerpt:
    if source.format not in ("json", "jsonl", "text"):
        hint = "use sql on it." if source.format in ("csv", "xlsx", "parquet") else "read or grep it."
        raise InvalidInput(f"jq needs JSON, and {source.artifact.path} is {source.format}.", hint)
    lines = source.format == "jsonl"
    gather = bool(re.search(r"(?<![.$\w])inputs\b(?!\s*:)", re.sub(_STRING, '""', ask.text)))
    # Asked of one record, `length` or `map(...)` is hardly ever what was meant.
    implied = lines and source.raw.start.lstrip().startswith("{") and bool(_ON_ALL_RECORDS.match(ask.text))
    slurp = gather or (implied if source.options.slurp is None else source.options.slurp)
    with scratch() as folder:

        def messages() -> Iterator[object]:
            source.copy_to(f"{folder}/input", as_text=True)
            yield {
                "filter": _FIRST_AND_REST.sub(lambda found: found[1] or "inputs", ask.text),
                "lines": lines,
                "slurp": slurp,
                "gather": gather,
                "keys": _keys(ask.text),
                "file": f"{folder}/input",
                "name": source.artifact.path,
                "save": ask.save_as and f"{folder}/result",
                "offset": ask.offset,
                "max_chars": ask.max_chars,
            }

        answer = sandbox.run("jq", messages(), "The query", ask.seconds)
        absent, failure = answer["absent"], answer.get("failure")
        optional = "?" in ask.text or "//" in ask.text
        missing = f"{source.artifact.path} has no key {' or '.join(map(shape.spelt, absent[:3]))}"
        if failure or (absent and answer["hollow"] and "null" in answer["text"] and not optional):
            message = f"The jq filter failed: {failure}." if failure else f"{missing}."
            raise InvalidInput(message, _available(source, absent, slurp, 900))
        notes = ["the filter got all records as one array"] if slurp and implied and not source.options.slurp else []
        if absent:
            notes.append(f"{missing}; {_available(source, absent, slurp, 400).rstrip('.')}")
        elif answer["hollow"] and not ask.offset and ("null" in answer["text"] or not answer["text"]):
            found = "nothing but null" if answer["text"] else "no results"
            notes.append(f"{found}; {_available(source, [], slurp, 400).rstrip('.')}")
        saved = None
        if ask.save:
            saved = ask.save(f"{folder}/result", media.JSON if answer["count"] == 1 else "application/jsonl")
    return answers.excerpt(answer, source.artifact, notes, saved, "result")


def _keys(text: str) -> list[str]:
    """The keys that a filter reads and does not make itself. JSON may escape any that is not plain ASCII."""
    if "fromjson" in text or "entries" in text:
        return []
    named = {bare or quoted for bare, quoted in _KEY.findall(text)} - {""} - _MADE_BY_JQ
    made = r'(?<![.\w]){0}"?\s*:|<{0}>|\.{0}\s*[|+]?=(?!=)'
    return [
        key for key in named if re.fullmatch(r"[ -.0-;=?-~]+", key) and not re.search(made.format(re.escape(key)), text)
    ]


def _available(source: Source, absent: list[str], slurp: bool, room: int) -> str:
    from rapidfuzz import fuzz, process

    lines = source.format == "jsonl"
    root = shape.shape_of((json_sample.of_lines if lines else json_sample.of_json)(source.raw).value)
    each = lines and not slurp and root.item is not None
    places = list(shape.places(root.item if each and root.item else root))
    if not places:
        return f"the input is {shape.described(root)}, with no keys."
    paths = {f"{place.path}.{shape.spelt(key)}": key.lower() for place in places for key in place.shape.keys}
    close = [
        path
        for key in absent[:3]
        for _, _, path in process.extract(key.lower(), paths, scorer=fuzz.ratio, score_cutoff=70, limit=2)
    ]
    hints = [f"did you mean {' or '.join(close)}?"[: room // 2]] if close else []
    if each:
        hints.append("The filter runs on each record; `[inputs]` is all of them.")
    for place in places[:4]:
        if (left := room - len(" ".join(hints)) - len(place.path) - 30) > 30:
            hints.append(f"Keys at {place.path or '.'} are {listed(map(shape.spelt, place.shape.keys), left)}.")
    return " ".join(hints)
