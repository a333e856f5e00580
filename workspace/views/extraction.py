"""Getting the text out of documents, once: the result is kept in the cache."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import TYPE_CHECKING

from workspace.backends.database import Damaged
from workspace.errors import InvalidInput, how_to_install
from workspace.store.catalog.rows import pack, unpack
from workspace.store.ids import token
from workspace.views.formats.document import Document
from workspace.views.scratch import scratch

if TYPE_CHECKING:
    from workspace.views.source import Source

FORMATS = {"html": None, "pdf": "pypdfium2", "docx": "mammoth", "xlsx": "python_calamine"}
"""With the library that each needs."""

INSTALL = how_to_install("documents")

_SMALL_HTML_BYTES = 16 * 1024


def has_extra() -> bool:
    return all(find_spec(library) for library in FORMATS.values() if library)


def extract(source: Source) -> Document:
    kind, artifact = source.format, source.artifact
    if kind == "html" and artifact.size <= _SMALL_HTML_BYTES:  # too small to be slow, whatever is in it
        from workspace.views.formats import html

        return html.extract(source.raw.slice(0, _SMALL_HTML_BYTES), artifact.path)
    if (library := FORMATS[kind]) and not find_spec(library):
        raise InvalidInput(f"Reading {kind.upper()} needs the `documents` extra.", INSTALL)

    reading = source.raw.encoding if kind == "html" else "bytes"
    cached = f"{source.content.storage.local}/cache/text1/{artifact.ref}.{kind}.{reading}"
    with contextlib.suppress(OSError, Damaged), open(cached, "rb") as file:
        return Document(*unpack(file.read()))
    document = _in_a_child(source)
    draft = f"{cached}.{token(8)}.tmp"
    try:
        os.makedirs(os.path.dirname(cached), exist_ok=True)
        with open(draft, "wb") as file:
            file.write(pack(tuple(document)))
        os.replace(draft, cached)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)
    return document


def _in_a_child(source: Source) -> Document:
    from workspace.views import sandbox

    with scratch() as folder:

        def messages() -> Iterator[object]:
            source.copy_to(f"{folder}/document", as_text=source.format == "html")
            yield source.format, f"{folder}/document", source.artifact.path

        return Document(*sandbox.run("documents", messages(), f"Reading {source.artifact.path}"))
