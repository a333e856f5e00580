"""Archives and databases: what they hold, a line each."""

from __future__ import annotations

from workspace.views.excerpt import clipped
from workspace.views.previews.common import Preview, chars_in, lines_that_fit, summary_line
from workspace.views.source import Source


def preview(source: Source, budget: int) -> Preview:
    assert source.document is not None
    summary = summary_line(source, source.known.title, source.document.title)
    budget -= len(summary) + 1
    count = source.text.line_count
    width = max(60, budget // max(1, count) - 1) if source.format == "sqlite" else 200
    lines = [clipped(line, width) for line in source.text.head.split("\n")[:count]]
    if chars_in(lines) > budget:
        lines = lines_that_fit(lines, budget - 20)
        lines.append(f"+{count - len(lines):,} more")
    if source.format == "sqlite":
        return Preview("\n".join([summary, *lines]), "query with sql, in which each table has its own name")
    return Preview("\n".join([summary, *lines]), "grep the listing, or query it with sql; get its bytes to unpack it")
