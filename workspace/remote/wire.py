"""The seam's values as JSON. Reading goes by the type that is expected, so no message can choose what is built."""

from __future__ import annotations

import binascii
import collections.abc
import contextlib
import dataclasses
import functools
import types
import typing
from collections.abc import Callable
from datetime import datetime
from typing import Any

import orjson

from workspace import errors
from workspace.errors import Conflict, InvalidInput, Locked, OutcomeUnknown, WorkspaceError
from workspace.store.commits import EntryChanged
from workspace.store.content.model import Content, Piece, Version
from workspace.store.model import Artifact

Decoder = Callable[[Any], Any]

_KIND = "$"
_SEQUENCES = (list, collections.abc.Sequence)
_MAPPINGS = (dict, collections.abc.Mapping)
_ERRORS = {kind.__name__: kind for kind in (*errors.KINDS, EntryChanged)}
_ERROR_FIELDS: dict[type[WorkspaceError], dict[str, Any]] = {
    WorkspaceError: {"path": str | None},
    Conflict: {"current": Artifact | None},
    EntryChanged: {"value": Any},
    Locked: {"holder": str, "expires": datetime | None},
    OutcomeUnknown: {"action": str | None},
}


class Malformed(ValueError):
    """A message is not of the type that was expected."""


def encode(value: object, small_content: Callable[[Version], bytes | None] = lambda version: None) -> bytes:
    """Where a version is stored stays behind. `small_content` gives the bytes to send along with one, if any."""

    def plain(item: Any) -> object:
        if isinstance(item, Version):
            return {"artifact": item.artifact, "cause": item.cause, "mode": item.mode, "data": small_content(item)}
        if isinstance(item, tuple) and hasattr(item, "_fields"):
            return {_KIND: type(item).__name__, **dict(zip(item._fields, item, strict=True))}
        if isinstance(item, bytes):
            return binascii.b2a_base64(item, newline=False).decode()
        if isinstance(item, WorkspaceError):
            return _error_fields(item)
        raise TypeError(f"it has a {type(item).__name__}")

    try:
        return orjson.dumps(value, default=plain)
    except TypeError as error:
        raise InvalidInput(
            f"The request cannot be sent as JSON: {error.__cause__ or error}.", "pass plain values."
        ) from None


def _error_fields(error: WorkspaceError) -> dict[str, Any]:
    kind = next(kind for kind in type(error).__mro__ if kind.__name__ in _ERRORS)
    words = {
        name: text.encode(errors="replace").decode()
        for name, text in (("message", error.message), ("hint", error.hint))
    }
    return {"kind": kind.__name__, **words, **{name: getattr(error, name) for name in _fields_of_error(kind)}}


def _fields_of_error(kind: type) -> dict[str, Any]:
    return {
        name: hint for base, fields in _ERROR_FIELDS.items() if issubclass(kind, base) for name, hint in fields.items()
    }


def decode(hint: Any, value: Any) -> Any:
    """From what JSON has parsed. Raises `Malformed`."""
    try:
        return _decoder(hint)(value)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise Malformed(str(error)[:200]) from None


@functools.cache
def _decoder(hint: Any) -> Decoder:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint in _SIMPLE:
        return _SIMPLE[hint]
    if origin in (types.UnionType, typing.Union):
        return _one_of(parts)
    if origin in _SEQUENCES or (origin is tuple and parts[-1] is Ellipsis):
        item = _decoder(parts[0])
        build = tuple if origin is tuple else list
        return lambda value: build(map(item, _of_type(value, list)))
    if origin is tuple:
        items = [_decoder(part) for part in parts]
        return lambda value: tuple(item(one) for item, one in zip(items, _of_type(value, list), strict=True))
    if origin in _MAPPINGS:
        member = _decoder(parts[1])
        return lambda value: {name: member(one) for name, one in value.items()}
    if issubclass(hint, WorkspaceError):
        return _error
    assert dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"), hint
    fields = {name: _decoder(kind) for name, kind in typing.get_type_hints(hint).items()}
    # A member that this release does not know is left out, so that a later one may add some.
    return lambda value: hint(**{name: fields[name](one) for name, one in value.items() if name in fields})


def _one_of(hints: tuple[Any, ...]) -> Decoder:
    by_name = {hint.__name__: _decoder(hint) for hint in hints if hasattr(hint, "_fields")}
    choices = [_decoder(hint) for hint in hints if hint is not types.NoneType]

    def one_of(value: Any) -> Any:
        if value is None and types.NoneType in hints:
            return None
        if len(choices) > 1 and isinstance(value, dict) and _KIND in value:
            return by_name[value[_KIND]](value)
        for choice in choices[:-1]:
            with contextlib.suppress(TypeError):
                return choice(value)
        return choices[-1](value)

    return one_of


def _of_type(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def _whole_number(value: Any) -> int:
    number: int = _of_type(value, int)
    if not -(2**63) < number < 2**63:
        raise ValueError("a number is too large")
    return number


def _version(value: Any) -> Version:
    artifact = _decoder(Artifact)(value["artifact"])
    source: Piece = [] if value["data"] is None else binascii.a2b_base64(value["data"])
    return Version(artifact, Content(artifact.size, artifact.sha256, source), value["cause"], value["mode"])


def _error(value: Any) -> WorkspaceError:
    kind = _ERRORS.get(value["kind"], WorkspaceError)
    error = kind(_of_type(value["message"], str), _of_type(value["hint"], str))
    for name, hint in _fields_of_error(kind).items():
        setattr(error, name, _decoder(hint)(value.get(name)))
    return error


_SIMPLE: dict[Any, Decoder] = {
    Any: lambda value: value,
    object: lambda value: value,
    None: lambda value: _of_type(value, types.NoneType),
    types.NoneType: lambda value: _of_type(value, types.NoneType),
    str: lambda value: _of_type(value, str),
    bool: lambda value: _of_type(value, bool),
    int: _whole_number,
    float: lambda value: float(value if type(value) is int else _of_type(value, float)),
    bytes: lambda value: binascii.a2b_base64(value, strict_mode=True),
    datetime: datetime.fromisoformat,
    Version: _version,
}
