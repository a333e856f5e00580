"""HTML and Word files as HTML that has their structure and text, and no script, style or form."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import nh3

from workspace.errors import InvalidInput
from workspace.views.workers.limits import out_of_memory

SCHEMES = {"http", "https", "mailto", "data", "workspace"}
ATTRIBUTES = {
    "*": {"id", "title", "lang", "dir"},
    "a": {"href", "name"},
    "img": {"src", "alt"},
    "ol": {"start"},
    "td": {"colspan", "rowspan"},
    "th": {"colspan", "rowspan"},
}
TAGS = (nh3.ALLOWED_TAGS | {"section", "tfoot"}) - {"area", "map", "header", "footer", "nav"}

_MOST_CHARS = 20_000_000


def work(messages: Iterator[Any]) -> str:
    kind, file, name = next(messages)
    try:
        if kind == "docx":
            html = _from_word(file)
        else:
            with open(file, encoding="utf-8", errors="replace") as stream:
                html = stream.read()
    except MemoryError:
        raise out_of_memory(f"Reading {name}") from None
    except Exception as error:  # each library has its own errors for a broken file
        raise InvalidInput(f"{name} cannot be read: {str(error)[:200].rstrip('.')}.", "download it.") from None
    if len(html) > _MOST_CHARS:
        raise InvalidInput(f"{name} is too large to show as a page.", "read its text, or download it.")
    return cleaned(html)


def cleaned(html: str) -> str:
    hidden = {"script", "style", "title", "template", "svg", "select", "textarea", "iframe"}
    return nh3.clean(html, tags=TAGS, clean_content_tags=hidden, attributes=ATTRIBUTES, url_schemes=SCHEMES)


def _from_word(file: str) -> str:
    import mammoth

    with open(file, "rb") as stream:
        style_map = "p[style-name='Title'] => h1:fresh"
        return str(mammoth.convert_to_html(stream, style_map=style_map, external_file_access=False).value)
