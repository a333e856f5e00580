"""Getting the text or the data out of a file, once: the result is kept in the cache."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any, Protocol

from workspace.backends import ownership
from workspace.backends.database import Damaged
from workspace.errors import InvalidInput, how_to_install
from workspace.store.catalog.rows import pack, unpack
from workspace.store.content.reader import ContentReader
from workspace.store.ids import token
from workspace.store.model import Artifact
from workspace.views import known
from workspace.views.decoded import DecodedText
from workspace.views.formats.data import Data
from workspace.views.formats.document import DOCUMENT_CHARS, Document, too_much_text
from workspace.views.scratch import scratch

INSTALL = how_to_install("documents")

_SMALL_BYTES = 16 * 1024
_REVISION = 6
"""Part of a cached file's name. It rises whenever a reader gives something else for the same bytes."""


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

    @property
    def size(self) -> int: ...

    @property
    def is_decoded(self) -> bool: ...

    def chunks(self, *, as_text: bool) -> Iterator[bytes]: ...

    def copy_to(self, path: str, *, as_text: bool) -> None: ...


def has_extra() -> bool:
    return all(find_spec(one.library) for one in known.FORMATS.values() if one.library)


def document(source: DocumentSource) -> Document:
    """The text of a file whose format has a function to extract it."""
    found = known.FORMATS[source.format]
    if found.library and not find_spec(found.library):
        raise MissingExtra(f"Reading {source.format.upper()} needs the `documents` extra.", INSTALL)
    if not found.is_binary and source.size <= _SMALL_BYTES:  # too small to be slow, whatever is in it
        from workspace.views.workers import documents

        stream = io.BytesIO(b"".join(source.chunks(as_text=source.is_decoded)))
        return Document(*documents.read(found.extract, stream, source.artifact.path, source.format))
    return Document(*_cached(source, found.extract))


def data(source: DocumentSource) -> Data | None:
    """Raises `InvalidInput` if the file is too long, or is declared to be YAML and is not."""
    if source.size > DOCUMENT_CHARS:
        raise too_much_text(source.artifact.path)
    fields = _cached(source, "yaml.convert" if source.format == "yaml" else "loose_json.convert")
    return Data(*fields) if fields else None


def markdown_tables(source: DocumentSource) -> Document:
    return Document(*_cached(source, "markdown.tables"))


def _cached(source: DocumentSource, reader: str) -> Any:
    """What a function in `formats` makes of the file."""
    encoding = source.raw.encoding if source.is_decoded else "bytes"
    cache_file = f"{source.content.cache_directory}/text1/{source.artifact.ref}.{reader}.{encoding}.{_REVISION}"
    with contextlib.suppress(OSError, Damaged), open(cache_file, "rb") as file:
        return unpack(file.read())
    fields = _read_in_sandbox(source, reader)
    _write_cache(cache_file, fields)
    return fields


def _read_in_sandbox(source: DocumentSource, reader: str) -> Any:
    from workspace.views import sandbox

    with scratch() as folder:

        def messages() -> Iterator[object]:
            source.copy_to(f"{folder}/document", as_text=source.is_decoded)
            yield reader, f"{folder}/document", source.artifact.path, source.format

        return sandbox.run("documents", messages(), f"Reading {source.artifact.path}")


def _write_cache(cache_file: str, fields: object) -> None:
    """A failure is ignored, since the document can be extracted again."""
    temporary = f"{cache_file}.{token(8)}.tmp"
    try:
        ownership.make_directories(os.path.dirname(cache_file))
        with open(temporary, "wb", opener=ownership.opener) as file:
            file.write(pack(fields))
        os.replace(temporary, cache_file)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
