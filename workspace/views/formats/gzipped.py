"""Reading through gzip."""

from __future__ import annotations

import gzip
import io
import tempfile
import threading
import weakref
import zlib
from typing import Any, BinaryIO

from workspace.errors import InvalidInput, from_os_error
from workspace.store.content.model import BLOCK_BYTES
from workspace.store.content.text_offsets import TextCounter
from workspace.views.formats.document import UNPACKED_BYTES, unpacks_too_far

_KEPT_IN_MEMORY_BYTES = 8 * 1024**2


class Unpacked:
    """What a gzip file holds. It owns a temporary file with no name, which goes when it does or the process ends.

    Raises:
        InvalidInput: The file is broken or cut short, or unpacks past the limit.
    """

    def __init__(self, packed: BinaryIO, name: str) -> None:
        self._file = tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self.size = 0
        counter = TextCounter()
        try:
            with gzip.GzipFile(fileobj=packed) as stream:
                while block := stream.read(BLOCK_BYTES):
                    self.size += len(block)
                    if self.size > UNPACKED_BYTES:
                        raise unpacks_too_far(name)
                    counter.add(block)
                    self._file.write(block)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InvalidInput(f"{name} cannot be unpacked: {error}.", "its bytes are stored exactly.") from None
        except OSError as error:
            raise from_os_error(error, "work in the directory for temporary files") from error
        self.text_offsets = counter.result()

    def open(self) -> BinaryIO:
        """A stream with a position of its own."""
        return io.BufferedReader(_Stream(self))

    def read_at(self, position: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(position)
            return self._file.read(length)


class _Stream(io.RawIOBase):
    def __init__(self, unpacked: Unpacked) -> None:
        self._unpacked = unpacked
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._unpacked.size}
        self._position = origins[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._unpacked.read_at(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
