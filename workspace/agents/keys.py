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
from workspace.agents.results import to_builtin
from workspace.errors import InvalidInput
from workspace.store.model import Artifact

_AS_TEXT = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, pathlib.PurePath, uuid.UUID)


def arguments_by_name(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments by name, with the defaults, however they were passed."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # some built-in functions have none
        return {"args": list(args), **kwargs}
    arguments = signature.bind(*args, **kwargs)
    arguments.apply_defaults()
    named = dict(arguments.arguments)
    for name, parameter in signature.parameters.items():
        # What `**kwargs` caught joins the rest, unless a name would clash.
        if parameter.kind is parameter.VAR_KEYWORD and named[name].keys().isdisjoint(named):
            named.update(named.pop(name))
    return named


def digest(*parts: object, strict: bool = True) -> str:
    """A hash of the values. Stored keys are made by it, so what it returns for a value must never change.

    An object that has no value to compare, such as a client, is refused. Without `strict` it counts by its type.
    """
    try:
        return hashlib.sha256(json.dumps(_canonical(parts, strict)).encode()).hexdigest()[:32]
    except RecursionError:
        raise InvalidInput("The arguments nest too deeply to be compared.", "pass flatter ones.") from None


def _canonical(value: Any, strict: bool) -> object:
    """JSON data that is the same for equal values."""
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
        pairs = [[_canonical(key, strict), _canonical(item, strict)] for key, item in value.items()]
        return {"map": sorted(pairs, key=json.dumps)}
    if isinstance(value, set | frozenset):
        return {"set": sorted((_canonical(item, strict) for item in value), key=json.dumps)}
    if isinstance(value, bytes | bytearray | memoryview):
        return {"bytes": hashlib.sha256(value).hexdigest()}
    if isinstance(value, _AS_TEXT):
        return {"text": str(value)}
    return _canonical_object(value, strict)


def _canonical_object(value: Any, strict: bool) -> object:
    kind = type(value).__name__
    if dataclasses.is_dataclass(value) or not callable(value):
        with contextlib.suppress(TypeError):
            # `to_builtin` takes pydantic's JSON mode, which spells every secret alike.
            fields = value.model_dump() if hasattr(type(value), "model_dump") else to_builtin(value)
            return {kind: _canonical(fields, strict)}
    if hasattr(type(value), "get_secret_value"):
        return _canonical(value.get_secret_value(), strict)
    if strict:
        raise InvalidInput(
            f"An argument of type {kind} has no value by which two calls could be compared. The tool was not called.",
            "pass plain data, or give `once=` a function that makes the key.",
        )
    return {"type": kind}
