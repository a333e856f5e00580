"""The text of a pptx presentation: a page for each slide, with its tables, its charts' values and its notes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import pptx
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape

from workspace.views.formats.document import Document, Heading, first_few, paged


def extract(stream: BinaryIO, name: str) -> Document:
    pages = []
    outline = []
    with_unread_parts = []
    for number, slide in enumerate(pptx.Presentation(stream).slides, 1):
        shapes = list(_ungrouped(slide.shapes))
        title = slide.shapes.title
        lines = []
        if title is not None and title.has_text_frame and title.text.strip():
            heading = " ".join(title.text.split())
            outline.append(Heading(1, heading, f"page {number}"))
            lines.append(f"# {heading}")
            shapes.remove(title)
        for shape in shapes:
            try:
                lines += _lines_of(shape)
            except NotImplementedError:
                with_unread_parts.append(number)
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes is not None and notes.text.strip():
            lines.append(f"Notes: {notes.text}")
        pages.append((f"slide {number}", "".join(f"{line}\n" for line in lines).replace("\v", "\n")))
    gaps = []
    if with_unread_parts:
        gaps.append(f"diagrams or embedded objects are not read (slide {first_few(sorted(set(with_unread_parts)))})")
    return paged(pages, name)._replace(outline=outline, gaps=gaps)


def _ungrouped(shapes: Iterable[Any]) -> Iterator[Any]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _ungrouped(shape.shapes)
        else:
            yield shape


def _lines_of(shape: Any) -> list[str]:
    """Raises `NotImplementedError`, as the library does, for what has content that it cannot reach."""
    if shape.has_text_frame:
        return [paragraph.text for paragraph in shape.text_frame.paragraphs if paragraph.text.strip()]
    if not isinstance(shape, GraphicFrame):
        return []
    if shape.has_table:
        return [" | ".join(" ".join(cell.text.split()) for cell in row.cells) for row in shape.table.rows]
    if not shape.has_chart:
        raise NotImplementedError
    lines = []
    try:
        for plot in shape.chart.plots:
            lines.append(" | ".join(["Chart", *plot.categories]))
            for series in plot.series:
                lines.append(
                    " | ".join([series.name, *("" if one is None else f"{one:.15g}" for one in series.values)])
                )
    except ValueError as error:  # a kind of chart that the library does not know
        raise NotImplementedError from error
    return lines
