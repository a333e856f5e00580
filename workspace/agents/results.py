"""A tool's result as a model would get it. The tool has run by now, so no result is refused."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from workspace.agents.reference import Reference
from workspace.store import media, paths
from workspace.store.model import Artifact

_DEPTH = 32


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
        except Exception:
            text, media_type = _as_text(result), media.TEXT
    return Rendered(text.encode(errors="backslashreplace"), len(text), media_type)


def plain(value: Any) -> object:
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
        return _of_pandas(value)
    if hasattr(type(value), "to_dicts"):  # a Polars frame, whose `str` leaves rows out
        return value.to_dicts()
    if hasattr(type(value), "tolist"):  # an array, likewise
        return value.tolist()
    raise TypeError


def _of_pandas(value: Any) -> list[Any]:
    """Rows, with null for what is missing. The index is a column, unless it only numbers them."""
    frame, index = value if value.ndim == 2 else value.to_frame(), value.index
    labels = list(frame.columns)
    if is_telling := index.dtype.kind not in "iu" or index.name is not None:
        labels = ["index" if name is None else name for name in index.names] + labels
        frame = frame.reset_index(allow_duplicates=True)
    names: dict[str, None] = {}
    for label in labels:
        name = " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)
        while name in names:
            name += "_"
        names[name] = None
    rows = frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
    return [dict(zip(names, row, strict=True)) if is_telling or value.ndim == 2 else row[0] for row in rows]


def _plain_or_text(value: Any) -> object:
    try:
        return plain(value)
    except TypeError:
        return value.isoformat() if hasattr(type(value), "isoformat") else _as_text(value)


def _as_text(value: object) -> str:
    try:
        return str(value)
    except Exception:
        return f"<{type(value).__name__}>"


def briefly(value: Any, around: tuple[int, ...] = ()) -> Any:
    """For a record: with a reference's name in place of its preview or manifest, which must go when it is erased."""
    if isinstance(value, Reference | Artifact):
        return paths.SCHEME + value.ref
    if len(around) > _DEPTH or id(value) in around:
        return "..."
    around += (id(value),)
    if dataclasses.is_dataclass(type(value)):  # a field that its author keeps out of `repr` is often a secret
        value = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, dict):
        return {name: briefly(inner, around) for name, inner in value.items()}
    return [briefly(inner, around) for inner in value] if isinstance(value, list | tuple | set) else value
