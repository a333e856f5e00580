"""One version as the views see it: its format, and its text."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO

from workspace.errors import InvalidInput
from workspace.store import media
from workspace.store.content import model as content
from workspace.store.content.model import Version
from workspace.store.content.reader import ContentReader
from workspace.store.content.text_offsets import TextOffsets
from workspace.store.kept import kept
from workspace.views import extraction
from workspace.views.decoded import DecodedText
from workspace.views.excerpt import listed, size_in_words
from workspace.views.formats import identify
from workspace.views.formats.data import Data
from workspace.views.formats.document import Document
from workspace.views.known import FORMATS, Format
from workspace.views.options import ReadAs
from workspace.views.text import encoding_in_words, encoding_of, is_guess, is_text

if TYPE_CHECKING:
    from workspace.views.formats.gzipped import Unpacked

_SNIFFED_BYTES = 64 * 1024


class Source:
    """One version opened for viewing. It owns what is worked out from the bytes: format, encoding and text.

    Each is worked out when it is first needed, and then kept. `options` overrides what would be detected.
    A gzip file stands for what it holds.
    """

    finds_tables = True
    """Whether to look for columns in a text whose name gives no format. That takes longer than indexing it."""

    def __init__(self, reader: ContentReader, version: Version, options: ReadAs = ReadAs()) -> None:  # noqa: B008
        self.content = reader
        self.version = version
        self.artifact = version.artifact
        self.options = options
        self.unpacking_error: InvalidInput | None = None
        """Why a gzip file is taken for binary data. It is set by the first look at the content."""

    def open(self) -> BinaryIO:
        return self.unpacked.open() if self.unpacked else self._open_stored()

    def _open_stored(self) -> BinaryIO:
        if self._small_content is None:
            return self.content.stream(self.version)
        return io.BytesIO(self._small_content)

    @kept
    def _small_content(self) -> bytes | None:
        return self.content.read(self.version) if self.artifact.size <= content.INLINE_BYTES else None

    @kept
    def _stored_start(self) -> bytes:
        with self._open_stored() as stream:
            return stream.read(_SNIFFED_BYTES)

    @kept
    def unpacked(self) -> Unpacked | None:
        """What the file holds, if it is gzip."""
        if not self._stored_start.startswith(b"\x1f\x8b\x08"):
            return None
        from workspace.views.formats.gzipped import Unpacked

        with self._open_stored() as stream:
            try:
                return Unpacked(stream, self.artifact.path)
            except InvalidInput as error:
                self.unpacking_error = error
                return None

    @property
    def size(self) -> int:
        """The number of bytes that `open` gives."""
        return self.unpacked.size if self.unpacked else self.artifact.size

    @property
    def _name(self) -> str:
        return re.sub(r"(?i)\.gz$", "", self.artifact.path) if self.unpacked else self.artifact.path

    @property
    def _declared_type(self) -> str:
        declared = self.artifact.media_type
        if self.unpacked and media.essence(declared).endswith("gzip"):
            return media.from_name(self._name) or media.BYTES
        return declared

    @kept
    def signature(self) -> identify.Signature | None:
        """The format and media type that the first bytes prove, if they do."""
        start = self.unpacked.read_at(0, _SNIFFED_BYTES) if self.unpacked else self._stored_start
        if start.startswith(b"PK"):  # a zip file lists its members at its end
            with self.open() as stream:
                stream.seek(max(len(start), self.size - content.BLOCK_BYTES))
                start += stream.read()
        return identify.by_signature(start, self._name)

    @kept
    def format(self) -> str:
        """A key of `known.FORMATS`."""
        options = self.options
        if options.format:
            return options.format
        if self.signature:
            return self.signature.format
        if not is_text(self.raw.head):
            return "binary"
        if options.delimiter or options.header is not None:
            return "csv"
        return identify.by_text(self.raw.head, self._declared_type, self._name, tables=self.finds_tables)

    @property
    def known(self) -> Format:
        """What the table of formats says of this one."""
        return FORMATS[self.format]

    @kept
    def raw(self) -> DecodedText:
        """The stored bytes as text."""
        text_offsets = self._text_offsets
        with self.open() as stream:
            # Leading ASCII says nothing of the encoding, so the sample begins near its end.
            if text_offsets and text_offsets.ascii < self.size:
                stream.seek(max(0, text_offsets.ascii - 1024))
            sample = stream.read(_SNIFFED_BYTES if text_offsets else content.BLOCK_BYTES)
        encoding = encoding_of(sample, self.artifact.media_type, self.options.encoding)
        return DecodedText(self.open, self.size, encoding, text_offsets)

    @property
    def _text_offsets(self) -> TextOffsets | None:
        if self.unpacked:
            return self.unpacked.text_offsets
        blobs = self.version.content.source
        return blobs[0].text_offsets if isinstance(blobs, list) and len(blobs) == 1 else None

    @kept
    def document(self) -> Document | None:
        """What was extracted, for a format whose text is not its bytes."""
        return extraction.document(self) if self.known.extract else None

    @kept
    def data(self) -> Data | None:
        """The file as JSON, if it is YAML, or if it has data in some loose form. That takes a child process."""
        return extraction.data(self)

    @kept
    def text(self) -> DecodedText:
        """The text that read, grep and search work on."""
        if not self.has_text:
            if self.unpacking_error:
                raise self.unpacking_error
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
        return bool(self.known.extract) or not self.known.is_binary

    @property
    def is_decoded(self) -> bool:
        """Whether the file is read through `raw`. An e-mail names the encoding of each of its parts."""
        return not self.known.is_binary and self.format != "eml"

    @property
    def guessed_encoding(self) -> str | None:
        """The encoding in words, if it is only a guess."""
        if self.is_decoded and is_guess(self.raw.encoding, self.artifact.media_type, self.options.encoding):
            return encoding_in_words(self.raw.encoding)
        return None

    @property
    def doubts(self) -> list[str]:
        """What any answer from this file must say: what is guessed about its text, and what the text lacks."""
        doubts = list(self.document.gaps) if self.document else []
        if self.guessed_encoding:
            doubts.append(f"the encoding is a guess, {self.guessed_encoding}; if letters are wrong, read as encoding=…")
        return doubts

    @property
    def text_notes(self) -> list[str]:
        """`doubts`, and what else a reader of the text should know."""
        notes = self.doubts
        if self.document and self.document.column_notes:
            kinds = {note.partition(" (")[0]: note for _, _, note in reversed(self.document.column_notes)}
            notes.append(f"in some columns: {listed(kinds.values(), 250)}")
        elif self.is_decoded and not self.guessed_encoding and not self.raw.encoding.startswith("utf-8"):
            notes.append(f"read as {encoding_in_words(self.raw.encoding)}")
        return notes

    @property
    def media_type(self) -> str:
        return self.signature.media_type if self.signature else self._declared_type

    def blob_file(self, *, as_text: bool) -> str | None:
        """A stored file that holds what `copy_to` would write, if there is one. Its reader must also call `verify`."""
        if self.unpacked or (as_text and not self._is_plain_utf8):
            return None
        return self.content.file_of(self.version)

    def verify(self) -> None:
        """Read all the content, which raises `Corrupt` if it is damaged."""
        for _ in self.content.chunks(self.version):
            pass

    @property
    def _is_plain_utf8(self) -> bool:
        return self.raw.encoding == "utf-8" and self.raw.newline == "\n"

    def chunks(self, *, as_text: bool) -> Iterator[bytes]:
        """Verified content for an engine. Text becomes UTF-8 with no BOM and the usual newlines."""
        if as_text and not self._is_plain_utf8:
            for piece in self.raw.pieces():
                yield piece.text.replace(self.raw.newline, "\n").encode()
        elif self.unpacked:
            for start in range(0, self.size, content.BLOCK_BYTES):
                yield self.unpacked.read_at(start, content.BLOCK_BYTES)
        else:
            yield from self.content.chunks(self.version)

    def copy_to(self, path: str, *, as_text: bool) -> None:
        """Write `chunks` to a file."""
        with open(path, "wb") as file:
            file.writelines(self.chunks(as_text=as_text))
