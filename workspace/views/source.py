"""One version as the views see it: its format, and its text."""

from __future__ import annotations

import functools
import io
from typing import BinaryIO

from workspace.errors import InvalidInput
from workspace.store.content import model as content
from workspace.store.content.model import Version
from workspace.store.content.reader import ContentReader
from workspace.views import extraction
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import size_in_words
from workspace.views.formats import identify
from workspace.views.formats.document import Document
from workspace.views.options import ReadAs
from workspace.views.text import encoding_of, is_text

_SNIFFED_BYTES = 64 * 1024


class Source:
    """One version opened for viewing. It owns what is worked out from the bytes: format, encoding and text.

    Each is worked out when it is first needed, and then kept. `options` overrides what would be detected.
    """

    finds_tables = True
    """Whether to look for columns in a text whose name gives no format. That takes longer than indexing it."""

    def __init__(self, reader: ContentReader, version: Version, options: ReadAs = ReadAs()) -> None:  # noqa: B008
        self.content = reader
        self.version = version
        self.artifact = version.artifact
        self.options = options

    def open(self) -> BinaryIO:
        if self._small_content is None:
            return self.content.stream(self.version)
        return io.BytesIO(self._small_content)

    @functools.cached_property
    def _small_content(self) -> bytes | None:
        return self.content.read(self.version) if self.artifact.size <= content.INLINE_BYTES else None

    @functools.cached_property
    def signature(self) -> identify.Signature | None:
        """The format and media type that the first bytes prove, if they do."""
        with self.open() as stream:
            start = stream.read(_SNIFFED_BYTES)
            if start.startswith(b"PK"):  # a zip file lists its members at its end
                stream.seek(max(0, self.artifact.size - _SNIFFED_BYTES))
                start += stream.read()
        return identify.by_signature(start, self.artifact.path)

    @functools.cached_property
    def format(self) -> str:
        """One of `options.FORMATS`, or `image` or `binary`."""
        options = self.options
        if options.format:
            return options.format
        if self.signature:
            return self.signature.format
        if not is_text(self.raw.head):
            return "binary"
        if options.delimiter or options.header is not None:
            return "csv"
        return identify.by_text(self.raw.head, self.artifact.media_type, self.artifact.path, tables=self.finds_tables)

    @functools.cached_property
    def raw(self) -> DecodedText:
        """The stored bytes as text."""
        blobs = self.version.content.source
        text_offsets = blobs[0].text_offsets if isinstance(blobs, list) and len(blobs) == 1 else None
        with self.open() as stream:
            # Leading ASCII says nothing of the encoding, so the sample begins near its end.
            if text_offsets and text_offsets.ascii < self.artifact.size:
                stream.seek(max(0, text_offsets.ascii - 1024))
            sample = stream.read(_SNIFFED_BYTES if text_offsets else content.BLOCK_BYTES)
        encoding = encoding_of(sample, self.artifact.media_type, self.options.encoding)
        return DecodedText(self.open, self.artifact.size, encoding, text_offsets)

    @functools.cached_property
    def document(self) -> Document | None:
        """What was extracted, for a format whose text is not its bytes."""
        return extraction.extract(self) if self.format in extraction.FORMATS else None

    @functools.cached_property
    def text(self) -> DecodedText:
        """The text that read, grep and search work on."""
        if not self.has_text:
            if self.format == "parquet":
                what = "Parquet"
                hint = "query it with SQL."
            else:
                what = f"binary ({self.media_type})"
                hint = "get its bytes or, if it is text, read as format=text."
            raise InvalidInput(f"{self.artifact.path} is {what}, {size_in_words(self.artifact.size)}.", hint)
        return DecodedText.of(self.document.text) if self.document else self.raw

    @property
    def has_text(self) -> bool:
        return self.format not in ("image", "binary", "parquet")

    @property
    def media_type(self) -> str:
        return self.signature.media_type if self.signature else self.artifact.media_type

    def blob_file(self, *, as_text: bool) -> str | None:
        """A stored file that holds what `copy_to` would write, if there is one. Its reader must also call `verify`."""
        if as_text and not self._is_plain_utf8:
            return None
        return self.content.file_of(self.version)

    def verify(self) -> None:
        """Read all the content, which raises `Corrupt` if it is damaged."""
        for _ in self.content.chunks(self.version):
            pass

    @property
    def _is_plain_utf8(self) -> bool:
        return self.raw.encoding == "utf-8" and self.raw.newline == "\n"

    def copy_to(self, path: str, *, as_text: bool) -> None:
        """Write verified content to a file for an engine. Text becomes UTF-8 with no BOM and the usual newlines."""
        with open(path, "wb") as file:
            if as_text and not self._is_plain_utf8:
                for piece in self.raw.pieces():
                    file.write(piece.text.replace(self.raw.newline, "\n").encode())
            else:
                file.writelines(self.content.chunks(self.version))
