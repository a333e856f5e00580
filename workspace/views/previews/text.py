"""A text whose name gives no format: as data if that is most of it, and otherwise as a log."""

from __future__ import annotations

from workspace.views.formats import loose_json
from workspace.views.previews import json, plain
from workspace.views.previews.common import Preview
from workspace.views.source import Source


def preview(source: Source, budget: int) -> Preview:
    if source.size > budget and source.options.format is None and loose_json.may_hold_data(source.raw.head):
        data = plain.loose_data(source)
        if data and data.is_main:
            return json.preview_data(source, data, budget, [])
    return plain.preview_lines(source, budget, [])
