"""Documents of all kinds: the title, the outline or the pages, and the opening."""

from __future__ import annotations

import re

from workspace.views.colours import without_colour
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import clipped, counted
from workspace.views.formats.document import Document, Heading
from workspace.views.formats.markdown import HAS_TABLE
from workspace.views.previews import plain
from workspace.views.previews.common import Preview, chars_in, lines_that_fit, summary_line
from workspace.views.source import Source

_OUTLINED_CHARS = 4_000_000
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"=+|-{2,}")


def preview(source: Source, budget: int) -> Preview:
    text = source.text
    document = source.document or Document("", outline=_markdown_outline(text))
    lines = [_summary(source, document)]
    if document.title:
        lines.append(f"Title: {clipped(' '.join(document.title.split()), 150)}")
    if source.format == "pdf" and not re.sub(r"\[page [0-9]+\]", "", text.head).strip():
        return Preview("\n".join([*lines, "It has no text, as a scan has none."]), "get its bytes to see it")
    lines += [clipped(f"{gap[0].upper()}{gap[1:]}.", 200) for gap in document.gaps]
    budget -= chars_in(lines)
    whole = plain.whole_if_it_fits(text, budget)
    if whole is not None:
        advice = "for its source, read as format=text" if source.document and not source.known.is_binary else ""
        return Preview("\n".join([*lines, whole]).rstrip(), advice)
    outline = _outline(document, budget * 3 // 5)
    budget -= chars_in([*outline, "Opening:"])
    advice = "grep it, or read it by page" if document.pages else "grep it, or read it by lines"
    if source.format == "markdown" and HAS_TABLE.search(text.head):
        advice += "; sql reads its tables"
    return Preview("\n".join([*lines, *outline, "Opening:", _opening(text, budget)]), advice)


def _summary(source: Source, document: Document) -> str:
    size = counted(len(document.pages), "page") if document.pages else plain.line_count_in_words(source.text)
    length = f"{counted(source.text.length, 'character')} of text" if source.document else ""
    return summary_line(source, source.known.title, size, length)


def _opening(text: DecodedText, budget: int) -> str:
    """The first of the text, without blank lines or indentation."""
    lines = without_colour(text.head[: 4 * max(budget, 0)]).split(text.newline)
    return clipped("\n".join(line.strip() for line in lines if line.strip()), budget)


def _outline(document: Document, budget: int) -> list[str]:
    """As many levels as fit whole, or else the first headings of the top two."""
    headings = [Heading(*fields) for fields in document.outline]
    for deepest in sorted({heading.level for heading in headings}, reverse=True):
        lines = ["Outline:", *(_outline_line(heading) for heading in headings if heading.level <= deepest)]
        shown = lines_that_fit(lines, budget - 40)
        higher_headings = sum(1 for heading in headings if heading.level < deepest)
        if len(shown) < len(lines) and higher_headings >= 3:
            continue  # the levels above make an outline by themselves
        hidden = len(headings) - (len(shown) - 1)
        if hidden > 0:
            hint = "" if document.pages else "; grep ^# lists all"
            shown.append(f"+{counted(hidden, 'heading')}{hint}")
        return shown
    return []


def _outline_line(heading: Heading) -> str:
    line = f"{'#' * heading.level} {clipped(' '.join(heading.title.split()), 70)}"
    return f"{line} ({heading.location})" if heading.location else line


def _markdown_outline(text: DecodedText) -> list[Heading]:
    lines = [line.rstrip() for line in text.slice(0, _OUTLINED_CHARS).split(text.newline)]
    has_front_matter = lines[0] == "---" and "---" in lines[1:100]
    outline = []
    fence = ""  # what closes the code block or front matter that is open
    previous = ""
    for number, line in enumerate(lines, 1):
        if number == 1 and has_front_matter:
            fence = "---"
        elif fence:
            if line.lstrip().startswith(fence):
                fence = ""
        elif line.lstrip().startswith(("```", "~~~")):
            fence = line.lstrip()[:3]
        elif match := _HEADING.match(line):
            outline.append(Heading(len(match[1]), match[2].rstrip("# "), f"line {number}"))
        elif _UNDERLINE.fullmatch(line) and previous[:1].isalnum():
            level = 1 if line.startswith("=") else 2
            outline.append(Heading(level, previous, f"line {number - 1}"))
        previous = line
    return outline
