"""JSON, and what is read as JSON: the shape, with a line for each kind of object that starts with its jq path."""

from __future__ import annotations

import re

from workspace.errors import InvalidInput
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import clipped, counted
from workspace.views.formats import json_sample, loose_json, shape
from workspace.views.formats.data import Data
from workspace.views.previews import plain
from workspace.views.previews.common import Preview, chars_in, summary_line
from workspace.views.source import Source

_KEYS_HINT_CHARS = 70


def preview(source: Source, budget: int) -> Preview:
    is_jsonl = source.format == "jsonl"
    sample = json_sample.of_lines(source.raw) if is_jsonl else json_sample.of_json(source.raw)
    are_pages = is_jsonl and source.raw.head.lstrip().startswith("[{")
    data = plain.loose_data(source) if sample.problem or are_pages else None
    if data is None or (are_pages and source.artifact.media_type.endswith("jsonl")):
        return _preview(source, source.raw, sample, is_jsonl, [], budget)
    # Comments are a dialect, but a stray comma is a fault that other programs will stumble over.
    is_faulty = data.how == loose_json.LENIENT and not re.search(r"(?m)(^|\s)/[/*]", source.raw.head)
    return preview_data(source, data, budget, [f"Broken at {sample.problem}"] if is_faulty else [])


def preview_yaml(source: Source, budget: int) -> Preview:
    """A template, or a file that is broken or long, is shown as text."""
    problem = ""
    try:
        data = source.data if source.size <= plain.CONVERTED_BYTES else None
    except InvalidInput as error:
        data = None
        problem = clipped(error.message, budget // 4)
    if data:
        return preview_data(source, data, budget, [])
    return plain.preview_lines(source, budget, [problem] if problem else [])


def preview_data(source: Source, data: Data, budget: int, remarks: list[str]) -> Preview:
    """The shape of data that was written in another way than JSON."""
    text = DecodedText.of(data.text)
    sample = json_sample.of_lines(text) if data.is_lines else json_sample.of_json(text)
    if data.how != source.known.title:
        remarks = [*remarks, f"Read as {data.how}"]
    return _preview(source, text, sample, data.is_lines, remarks, budget)


def _preview(
    source: Source,
    text: DecodedText,
    sample: json_sample.Sample,
    is_jsonl: bool,
    remarks: list[str],
    budget: int,
) -> Preview:
    root = shape.shape_of(sample.value)
    lines = [summary_line(source, source.known.title, _top_level(sample, root, is_jsonl)), *remarks]
    if sample.too_deep:
        lines.append(f"Not parsed: {sample.problem}")
    elif sample.problem:
        lines.append(f"Broken at {sample.problem}")
    elif sample.fraction < 1 and not is_jsonl:
        lines.append("From its first megabyte: later keys are missing, and the last array is longer.")
    budget -= chars_in(lines)
    whole = plain.whole_if_it_fits(source.raw, min(budget, 500))
    if whole is not None:
        return Preview("\n".join([*lines, whole]).rstrip())

    shown = root.item if is_jsonl and root.item else root
    body, incomplete_path = shape.render(shown, budget - _KEYS_HINT_CHARS)
    if not body:
        body = "\n".join(plain.first_lines(text, min(budget, 400)))
    elif incomplete_path:
        body += f"\nMore keys: {_how_to_list_keys(incomplete_path, is_jsonl)}"
    return Preview("\n".join([*lines, body]), _advice(sample, root, is_jsonl))


def _top_level(sample: json_sample.Sample, root: shape.Shape, is_jsonl: bool) -> str:
    """What the outermost value is, in a few words."""
    value = sample.value
    if isinstance(value, list):
        exact = sample.fraction in (0, 1) or bool(sample.problem)
        count = len(value) if exact else int(len(value) / sample.fraction)
        if is_jsonl:
            return counted(count, "record", exact=exact) if sample.fraction else ""
        if root.item and root.item.object_count:
            return f"array of {counted(count, 'object', exact=exact)}"
        example = f" like {shape.describe(root.item)}" if root.item else ""
        return f"array of {counted(count, 'item', exact=exact)}{example}"
    if isinstance(value, dict):
        return "object" if root.map_key is None else f"object {clipped(shape.describe(root), 120)}"
    if isinstance(value, str):
        return f"a string of {counted(len(value), 'character')}"
    return ""


def _how_to_list_keys(path: str, is_jsonl: bool) -> str:
    steps = []
    if is_jsonl:
        steps.append("inputs")
    if path != ".":
        steps.append(path)
    steps += ["objects", "keys[]"]
    program = f"[{' | '.join(steps)}] | unique"
    return program if len(program) <= _KEYS_HINT_CHARS - len("\nMore keys: ") else "jq `keys` at any path"


def _advice(sample: json_sample.Sample, root: shape.Shape, is_jsonl: bool) -> str:
    if sample.problem:
        return "read or grep it as text"
    if is_jsonl:
        return "query with sql on table t, or with jq on each record; `[inputs]` is all of them"
    if root.item and root.item.object_count and root.map_key is None:
        return "query with jq, or with sql on table t"
    for key, member in root.keys.items():
        if member.item and member.item.keys and member.map_key is None and re.fullmatch(r"[a-zA-Z_]\w{0,19}", key):
            return f"query with jq, or with sql: FROM (SELECT unnest({key}, max_depth := 2) FROM t)"
    return "query with jq"
