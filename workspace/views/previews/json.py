"""JSON and JSON Lines: the shape, with a line for each kind of object that starts with its jq path."""

from __future__ import annotations

from workspace.views.excerpt import clipped, counted
from workspace.views.formats import json_sample, shape
from workspace.views.previews import plain
from workspace.views.previews.glance import Glance, summary
from workspace.views.source import Source

_KEYS_HINT_CHARS = 70


def glance(source: Source, room: int) -> Glance:
    lines = source.format == "jsonl"
    sample = (json_sample.of_lines if lines else json_sample.of_json)(source.raw)
    root = shape.shape_of(sample.value)
    first = [summary(source, "JSON Lines" if lines else "JSON", _outermost(sample, root, lines))]
    if sample.broken:
        first.append(
            f"Broken at {sample.broken}" if sample.broken.startswith("line") else f"Not parsed: {sample.broken}"
        )
    elif sample.share < 1 and not lines:
        first.append("From its first megabyte: later keys are missing, and the last array is longer.")
    room -= sum(len(line) + 1 for line in first)
    if (whole := plain.if_short(source.raw, min(room, 500))) is not None:
        return Glance("\n".join([*first, whole]).rstrip())

    body, cut_at = shape.render(root.item or root if lines else root, room - _KEYS_HINT_CHARS)
    if not body:
        body = "\n".join(plain.head(source.raw, min(room, 400)))
    elif cut_at:
        listing = f"[{'inputs | ' * lines}{f'{cut_at} | ' * (cut_at != '.')}objects | keys[]] | unique"
        body += f"\nMore keys: {listing if len(listing) <= _KEYS_HINT_CHARS - 12 else 'jq `keys` at any path'}"
    if sample.broken:
        advice = "read or grep it as text"
    elif lines:
        advice = "query with sql on table t, or with jq on each record; `[inputs]` is all of them"
    else:
        is_table = root.item is not None and root.item.objects and root.keyed_by is None
        advice = "query with jq, or with sql on table t" if is_table else "query with jq"
    return Glance("\n".join([*first, body]), advice)


def _outermost(sample: json_sample.Sample, root: shape.Shape, lines: bool) -> str:
    value, exact = sample.value, sample.share == 1 or bool(sample.broken) or not sample.share
    if isinstance(value, list):
        count = len(value) if exact else int(len(value) / sample.share)
        if lines:
            return counted(count, "record", exact=exact) if sample.share else ""
        if root.item and root.item.objects:
            return f"array of {counted(count, 'object', exact=exact)}"
        example = f" like {shape.described(root.item)}" if root.item else ""
        return f"array of {counted(count, 'item', exact=exact)}{example}"
    if isinstance(value, dict):
        return f"object {clipped(shape.described(root), 120)}" if root.keyed_by is not None else "object"
    return f"a string of {counted(len(value), 'character')}" if isinstance(value, str) else ""
