"""Hashes that say whether two calls are the same. They are taken before anything is masked."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import decimal
import enum
import hashlib
import inspect
import json
import pathlib
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from workspace.agents.reference import Reference
from workspace.agents.results import plain
from workspace.errors import InvalidInput
from workspace.store.model import Artifact

_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, pathlib.PurePath, uuid.UUID)


def bound(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name, with the defaults, however they were passed."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return {"args": list(args), **kwargs}
    arguments = signature.bind(*args, **kwargs)
    arguments.apply_defaults()
    named = dict(arguments.arguments)
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD and not named[name].keys() & named.keys():
            named.update(named.pop(name))
    return named


def digest(*parts: object, strict: bool = True) -> str:
    """Without `strict`, an object that has no value to compare, such as a client, counts by its type."""
    try:
        return hashlib.sha256(json.dumps(_canonical(parts, strict)).encode()).hexdigest()[:32]
    except RecursionError:
        raise InvalidInput("The arguments nest too deeply to be compared.", "pass flatter ones.") from None


def _canonical(value: Any, strict: bool) -> object:
    if isinstance(value, Reference | Artifact):
        return f"workspace://{value.ref}"
    if isinstance(value, enum.Enum):
        return _canonical(value.value, strict)
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, list | tuple):
        return [_canonical(item, strict) for item in value]
    if isinstance(value, Mapping):
        return {"map": sorted(([_canonical(part, strict) for part in pair] for pair in value.items()), key=json.dumps)}
    if isinstance(value, set | frozenset):
        return {"set": sorted((_canonical(item, strict) for item in value), key=json.dumps)}
    if isinstance(value, bytes | bytearray | memoryview):
        return {"bytes": hashlib.sha256(value).hexdigest()}
    kind = type(value).__name__
    if isinstance(value, _AS_TEXT):
        return {"text": str(value)}
    if dataclasses.is_dataclass(value) or not callable(value):
        with contextlib.suppress(TypeError):
            # Pydantic's JSON would spell every secret alike.
            return {
                kind: _canonical(value.model_dump() if hasattr(type(value), "model_dump") else plain(value), strict)
            }
    if hasattr(type(value), "get_secret_value"):
        return _canonical(value.get_secret_value(), strict)
    if strict:
        raise InvalidInput(
            f"An argument of type {kind} has no value by which two calls could be compared. The tool was not called.",
            "pass plain data, or give `once=` a function that makes the key.",
        )
    return {"type": kind}
