"""Markdown, HTML, PDF and docx: the title, the outline or the pages, and the opening."""

from __future__ import annotations

import re

from workspace.views.decoded import Decoded
from workspace.views.excerpt import clipped, counted
from workspace.views.formats.document import Document
from workspace.views.previews import plain
from workspace.views.previews.glance import Glance, fitting, summary
from workspace.views.source import Source

_KINDS = {"markdown": "Markdown", "html": "HTML", "pdf": "PDF", "docx": "Word document"}
_OUTLINED_CHARS = 4_000_000
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"=+|-{2,}")


def glance(source: Source, room: int) -> Glance:
    text = source.text
    document = source.document or Document("", outline=_markdown_outline(text))
    size = counted(len(document.pages), "page") if source.format == "pdf" else plain.lines_in(text)
    words = f"{counted(text.length, 'character')} of text" if source.document else ""
    lines = [summary(source, _KINDS[source.format], size, words)]
    lines += [f"Title: {clipped(' '.join(document.title.split()), 150)}"] if document.title else []
    if source.format == "pdf" and not re.sub(r"\[page [0-9]+\]", "", text.start).strip():
        return Glance("\n".join([*lines, "It has no text, as a scan has none."]), "get its bytes to see it")
    room -= sum(len(line) + 1 for line in lines)
    if (whole := plain.if_short(text, room)) is not None:
        return Glance(
            "\n".join([*lines, whole]).rstrip(), "for its source, read as format=text" * (source.format == "html")
        )
    outline = _outline(document, room * 3 // 5)
    room -= sum(len(line) + 1 for line in outline) + len("Opening:\n")
    opening = clipped(re.sub(r"\s*\n\s*", "\n", re.sub(r"[ \t]+", " ", text.start[: 4 * max(room, 0)])).strip(), room)
    advice = "grep it, or read it by page" if document.pages else "grep it, or read it by lines"
    return Glance("\n".join([*lines, *outline, "Opening:", opening]), advice)


def _outline(document: Document, room: int) -> list[str]:
    """As many levels as fit whole, or else the first headings of the top two."""
    levels = sorted({level for level, _, _ in document.outline})
    for deepest in reversed(levels):
        lines = [
            f"{'#' * level} {clipped(' '.join(words.split()), 70)}{place and f' ({place})'}"
            for level, words, place in document.outline
            if level <= deepest
        ]
        shown = fitting(["Outline:", *lines], room - 40)
        is_top = deepest == levels[0] or sum(level < deepest for level, _, _ in document.outline) < 3
        if len(shown) > len(lines) or is_top:
            hidden = len(document.outline) - len(shown) + 1
            return [
                *shown,
                *[f"+{counted(hidden, 'heading')}{'; grep ^# lists all' * (not document.pages)}"] * (hidden > 0),
            ]
    return []


def _markdown_outline(text: Decoded) -> list[tuple[int, str, str]]:
    lines = [line.rstrip() for line in text.slice(0, _OUTLINED_CHARS).split(text.newline)]
    outline = []
    fence = "---" if lines[0] == "---" and "---" in lines[1:100] else ""  # front matter
    for number, line in enumerate(lines[1:] if fence else lines, 1 + bool(fence)):
        if fence:
            fence = "" if line.lstrip().startswith(fence) else fence
        elif line.lstrip().startswith(("```", "~~~")):
            fence = line.lstrip()[:3]
        elif heading := _HEADING.match(line):
            outline.append((len(heading[1]), heading[2].rstrip("# "), f"line {number}"))
        elif number > 1 and _UNDERLINE.fullmatch(line) and lines[number - 2][:1].isalnum():
            outline.append((1 if line[0] == "=" else 2, lines[number - 2], f"line {number - 1}"))
    return outline
