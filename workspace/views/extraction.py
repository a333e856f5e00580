"""Getting the text out of documents, once: the result is kept in the cache."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Protocol

from workspace.backends.database import Damaged
from workspace.errors import InvalidInput, how_to_install
from workspace.store.catalog.rows import pack, unpack
from workspace.store.content.reader import ContentReader
from workspace.store.ids import token
from workspace.store.model import Artifact
from workspace.views.decoded import DecodedText
from workspace.views.formats.document import Document
from workspace.views.scratch import scratch

FORMATS = {"html": None, "pdf": "pypdfium2", "docx": "mammoth", "xlsx": "python_calamine"}
"""The formats whose text is extracted, and the library that each needs."""

INSTALL = how_to_install("documents")

_SMALL_HTML_BYTES = 16 * 1024


class MissingExtra(InvalidInput):
    """The format cannot be read, because the `documents` extra is not installed."""


# The command line and MCP report an error by its class's name, and users know only the public kinds.
MissingExtra.__name__ = InvalidInput.__name__


class DocumentSource(Protocol):
    """What extraction needs of a `Source`."""

    content: ContentReader
    artifact: Artifact

    @property
    def format(self) -> str: ...

    @property
    def raw(self) -> DecodedText: ...

    def copy_to(self, path: str, *, as_text: bool) -> None: ...


def has_extra() -> bool:
    return all(find_spec(library) for library in FORMATS.values() if library)


def extract(source: DocumentSource) -> Document:
    kind = source.format
    artifact = source.artifact
    if kind == "html" and artifact.size <= _SMALL_HTML_BYTES:  # too small to be slow, whatever is in it
        from workspace.views.formats import html

        return html.extract(source.raw.slice(0, _SMALL_HTML_BYTES), artifact.path)
    library = FORMATS[kind]
    if library and not find_spec(library):
        raise MissingExtra(f"Reading {kind.upper()} needs the `documents` extra.", INSTALL)

    encoding = source.raw.encoding if kind == "html" else "bytes"
    cache_file = f"{source.content.cache_directory}/text1/{artifact.ref}.{kind}.{encoding}"
    with contextlib.suppress(OSError, Damaged), open(cache_file, "rb") as file:
        return Document(*unpack(file.read()))
    document = _extract_in_sandbox(source)
    _write_cache(cache_file, document)
    return document


def _extract_in_sandbox(source: DocumentSource) -> Document:
    from workspace.views import sandbox

    with scratch() as folder:

        def messages() -> Iterator[object]:
            source.copy_to(f"{folder}/document", as_text=source.format == "html")
            yield source.format, f"{folder}/document", source.artifact.path

        return Document(*sandbox.run("documents", messages(), f"Reading {source.artifact.path}"))


def _write_cache(cache_file: str, document: Document) -> None:
    """A failure is ignored, since the document can be extracted again."""
    temporary = f"{cache_file}.{token(8)}.tmp"
    try:
        os.makedirs(os.path.dirname(cache_file), exist_ok=True)
        with open(temporary, "wb") as file:
            file.write(pack(tuple(document)))
        os.replace(temporary, cache_file)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
