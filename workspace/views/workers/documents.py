"""Running one of the readers in `formats` on a file."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

from workspace.errors import InvalidInput, WorkspaceError
from workspace.views import known
from workspace.views.formats.document import UNPACKED_BYTES, unpacks_too_far
from workspace.views.workers.limits import out_of_memory


def work(messages: Iterator[Any]) -> Any:
    reader, file, name, kind = next(messages)
    with open(file, "rb") as stream:
        return read(reader, stream, name, kind)


def read(reader: str, stream: BinaryIO, name: str, kind: str) -> Any:
    """Whatever goes wrong becomes `InvalidInput`. `kind` is the file's format."""
    try:
        if known.FORMATS[kind].zip_members:
            _check_unpacked_size(stream, name)
        return known.function("formats", reader)(stream, name)
    except WorkspaceError:
        raise
    except MemoryError:
        raise out_of_memory(f"Reading {name}") from None
    except RecursionError:
        raise InvalidInput(f"{name} nests too deeply to be read.", "its bytes are stored exactly.") from None
    except Exception as error:  # each library has its own errors for a broken file
        raise InvalidInput(
            f"{name} cannot be read as {kind.upper()}: {str(error)[:200].rstrip('.')}.",
            "it may be broken or protected by a password. Its bytes are stored exactly.",
        ) from None


def _check_unpacked_size(stream: BinaryIO, name: str) -> None:
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            if sum(member.file_size for member in archive.infolist()) > UNPACKED_BYTES:
                raise unpacks_too_far(name)
    stream.seek(0)
