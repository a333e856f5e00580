"""From whatever a caller gives as data to a stream of bytes."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson

from workspace.errors import InvalidInput, NotFound, from_os_error
from workspace.store import limits, media
from workspace.store.content.model import BLOCK_BYTES
from workspace.store.paths import shown

Chunks = Iterable[bytes | memoryview]


class Rereadable:
    """Chunks that can be read more than once, each time from `read()`."""

    def __init__(self, read: Callable[[], Iterator[bytes]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[bytes]:
        return self._read()


def chunks_of(data: object) -> Chunks:
    """The bytes to store for `data`. A file or an iterable is read only as the chunks are taken."""
    if isinstance(data, bytes | bytearray | memoryview):
        return [_buffer(data)]
    if isinstance(data, str):
        if len(data) <= BLOCK_BYTES:
            return [_encoded(data)]
        return Rereadable(lambda: (_encoded(data[at : at + BLOCK_BYTES]) for at in range(0, len(data), BLOCK_BYTES)))
    if is_json(data):
        return [_as_json(data)]
    if isinstance(data, os.PathLike):
        return _from_path(os.fspath(data))
    if hasattr(type(data), "columns"):
        raise InvalidInput("A data frame is not stored as it is.", "pass its text, such as `frame.to_csv()`.")
    if hasattr(data, "read"):
        return _from_file(data)
    if isinstance(data, Iterable) and not isinstance(data, set | frozenset):
        return map(_buffer, data)
    raise _not_data(data)


def media_type_of(data: object, path: str) -> str:
    """The media type for a write that names none."""
    named = media.from_name(path)
    if is_json(data):
        return media.JSON
    if named is None and isinstance(data, os.PathLike):
        named = media.from_name(os.fsdecode(data))
    if named:
        return named
    return media.TEXT if isinstance(data, str) else media.BYTES


def is_json(data: object) -> bool:
    """A dict or a list is stored as JSON, except for a list of bytes, which are chunks."""
    if isinstance(data, list):
        return not data or not isinstance(data[0], bytes | bytearray | memoryview)
    return isinstance(data, dict)


def _buffer(chunk: object) -> bytes | memoryview:
    if isinstance(chunk, bytes):
        return chunk
    if isinstance(chunk, bytearray | memoryview):
        view = memoryview(chunk)
        return view.cast("B") if view.c_contiguous and view.nbytes else view.tobytes()
    raise InvalidInput(
        f"The data yields {type(chunk).__name__}, not bytes.", "open files in binary mode, and encode pieces of text."
    )


def _encoded(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise InvalidInput("The text has a lone surrogate, which UTF-8 cannot carry.", "pass bytes.") from None


def _from_path(path: str | bytes) -> Iterator[bytes | memoryview]:
    try:
        with open(path, "rb") as file:
            yield from _from_file(file)
    except FileNotFoundError:
        raise NotFound(f"There is no file {os.fsdecode(path)} to store.", "check the name.") from None
    except IsADirectoryError:
        raise InvalidInput(f"{os.fsdecode(path)} is a directory.", "store its files one by one.") from None
    except OSError as error:
        raise from_os_error(error, f"read {os.fsdecode(path)}") from error


def _from_file(file: Any) -> Iterator[bytes | memoryview]:
    while chunk := _buffer(file.read(BLOCK_BYTES)):
        yield chunk


def _as_json(data: object) -> bytes:
    try:
        quick = orjson.dumps(data)
        if orjson.loads(quick) == data:
            return quick
    except (TypeError, ValueError):
        pass
    # orjson silently writes NaN as null and refuses long integers, so whatever did not come back takes this way.
    try:
        _check_keys(data, 1)
        return json.dumps(data, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError) as error:
        raise InvalidInput(
            f"JSON cannot carry the data: {error}.", "convert such values first, or serialise it and pass the text."
        ) from None


def _check_keys(item: object, depth: int) -> None:
    if not isinstance(item, dict | list | tuple):
        return
    if depth > limits.JSON_DEPTH:
        raise ValueError(f"it nests deeper than {limits.JSON_DEPTH} levels")
    if isinstance(item, dict):
        for member in item:
            if not isinstance(member, str):
                raise TypeError(f"the key {shown(member)} is not text")
    children = item.values() if isinstance(item, dict) else item
    for inner in children:
        _check_keys(inner, depth + 1)


def _not_data(data: object) -> InvalidInput:
    return InvalidInput(
        f"A value of type {type(data).__name__} cannot be stored.",
        "pass bytes, text, a dict or list, a Path, a binary file, an iterable of bytes or a Reference.",
    )
