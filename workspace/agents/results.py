"""A tool's result as a model would get it. The tool has run by now, so no result is refused."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from workspace.store import media


class Rendered(NamedTuple):
    data: bytes
    length: int
    """In characters, or in bytes where the result is bytes."""
    media_type: str


def render(result: object) -> Rendered:
    if isinstance(result, bytes | bytearray | memoryview):
        return Rendered(bytes(result), memoryview(result).nbytes, media.BYTES)
    if isinstance(result, str):
        text, media_type = result, media.TEXT
    else:
        try:
            # The standard library's writer, since it keeps long integers and NaN as they are.
            text = json.dumps(plain(result), ensure_ascii=False, separators=(",", ":"), default=_plain_or_text)
            media_type = media.JSON
        except (TypeError, ValueError, RecursionError):
            text, media_type = str(result), media.TEXT
    return Rendered(text.encode(errors="backslashreplace"), len(text), media_type)


def plain(value: Any) -> object:
    if value is None or isinstance(value, dict | list | tuple | int | float):
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "columns") and hasattr(value, "to_dict"):  # a data frame, whose `str` leaves rows out
        return value.to_dicts() if hasattr(value, "to_dicts") else value.to_dict("records")
    if hasattr(value, "tolist"):  # an array, likewise
        return value.tolist()
    raise TypeError


def _plain_or_text(value: Any) -> object:
    try:
        return plain(value)
    except TypeError:
        return value.isoformat() if hasattr(value, "isoformat") else str(value)
