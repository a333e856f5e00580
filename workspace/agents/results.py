"""A tool's result as a model would get it. The tool has run by now, so no result is refused."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from workspace.agents.reference import Reference
from workspace.store import media, paths
from workspace.store.model import Artifact

_MAX_DEPTH = 32


class Rendered(NamedTuple):
    data: bytes
    length: int
    """In characters, or in bytes where the result is bytes."""
    media_type: str


def render(result: object) -> Rendered:
    """Bytes and text as they are, and anything else as JSON or, failing that, as its `str`."""
    if isinstance(result, bytes | bytearray | memoryview):
        return Rendered(bytes(result), memoryview(result).nbytes, media.BYTES)
    if isinstance(result, str):
        text, media_type = result, media.TEXT
    else:
        try:
            # The standard library's writer, since it keeps long integers and NaN as they are.
            text = json.dumps(
                to_builtin(result), ensure_ascii=False, separators=(",", ":"), default=_to_builtin_or_text
            )
            media_type = media.JSON
        except Exception:
            text, media_type = _as_text(result), media.TEXT
    return Rendered(text.encode(errors="backslashreplace"), len(text), media_type)


def to_builtin(value: Any) -> object:
    """The outermost level of a value in types that JSON takes. Raises `TypeError` if there is no way."""
    if value is None or isinstance(value, dict | list | tuple | int | float):
        return value
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return list(value)
    if hasattr(type(value), "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(type(value), "reset_index"):
        return _pandas_rows(value)
    if hasattr(type(value), "to_dicts"):  # a Polars frame, whose `str` leaves rows out
        return value.to_dicts()
    if hasattr(type(value), "tolist"):  # an array, likewise
        return value.tolist()
    raise TypeError


def _pandas_rows(value: Any) -> list[Any]:
    """Rows, with null for what is missing. The index is a column, unless it only numbers them."""
    is_series = value.ndim != 2
    frame = value.to_frame() if is_series else value
    index = value.index
    labels = list(frame.columns)
    keeps_index = index.dtype.kind not in "iu" or index.name is not None
    if keeps_index:
        labels = ["index" if name is None else name for name in index.names] + labels
        frame = frame.reset_index(allow_duplicates=True)
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    if is_series and not keeps_index:
        return [row[0] for row in rows]
    names = _column_names(labels)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _column_names(labels: list[Any]) -> list[str]:
    """Distinct names for pandas' labels, which may repeat, and are tuples where there are several levels."""
    names: dict[str, None] = {}
    for label in labels:
        name = " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def _to_builtin_or_text(value: Any) -> object:
    try:
        return to_builtin(value)
    except TypeError:
        return value.isoformat() if hasattr(type(value), "isoformat") else _as_text(value)


def _as_text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def for_record(value: Any, enclosing: tuple[int, ...] = ()) -> Any:
    """A value with URIs in place of references and manifests, so that erasing an output leaves no preview behind.

    `enclosing` has the ids of the containers around `value`, by which a cycle is cut.
    """
    if isinstance(value, Reference | Artifact):
        return paths.SCHEME + value.ref
    if len(enclosing) > _MAX_DEPTH or id(value) in enclosing:
        return "..."
    enclosing += (id(value),)
    if dataclasses.is_dataclass(type(value)):  # a field that its author keeps out of `repr` is often a secret
        value = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, dict):
        return {name: for_record(item, enclosing) for name, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [for_record(item, enclosing) for item in value]
    return value
