"""What a tool for models is: a flat schema, a strict check of arguments, and a function. No SDK is needed here."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

from workspace import InvalidInput, NotFound, Workspace, WorkspaceError
from workspace.store import checks
from workspace.store.paths import SCHEME

REPLY_CHARS = 22_000
MAX_CHARS = 20_000
WAIT_SECONDS = 45

_NAMING = ("target", "path", "prefix", "copy_of", "diff_from")
_TYPES: dict[str, type | tuple[type, ...]] = {"string": str, "integer": int, "number": (int, float), "boolean": bool}
_STRINGS: dict[str, Any] = {"type": "array", "items": {"type": "string"}}
_SCHEMAS = {"array": _STRINGS, "pairs": _STRINGS, "text": {"type": "string"}}


class Reply(NamedTuple):
    text: str
    is_error: bool = False
    image: tuple[bytes, str] | None = None
    """Its bytes and its media type."""
    undo: Callable[[], object] | None = None
    """What to do if the reply never reaches the caller."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    run: Callable[..., Reply | str]
    parameters: dict[str, tuple[str, str]]
    """The type and description of each. An `array` is of strings. So are `pairs`, as `name=value`, which also
    take an object. `text` is a string that also takes any JSON."""
    required: tuple[str, ...] = ()
    hints: dict[str, bool] = field(default_factory=lambda: {"readOnlyHint": True})
    on_records: bool = False
    """Whether actions, tasks and memories exist for it."""

    @property
    def schema(self) -> dict[str, Any]:
        properties = {
            name: {**_SCHEMAS.get(kind, {"type": kind}), "description": text}
            for name, (kind, text) in self.parameters.items()
        }
        return {"type": "object", "properties": properties, "required": [*self.required], "additionalProperties": False}

    def call(self, ws: Workspace, arguments: dict[str, Any]) -> Reply:
        try:
            given = self._checked(arguments)
            given.update({name: unescaped(ws, given[name]) for name in _NAMING if name in given})
            result = self.run(ws, **given)
        except WorkspaceError as error:
            result = failure(error)
        reply = Reply(result) if isinstance(result, str) else result
        if len(reply.text) > REPLY_CHARS:
            return reply._replace(text=f"{reply.text[: REPLY_CHARS - 100]}\n[cut here; ask for less at a time]")
        return reply

    def _checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        for name in arguments.keys() - self.parameters.keys():
            meant = difflib.get_close_matches(name[:80], self.parameters, 1)
            hint = f"did you mean `{meant[0]}`?" if meant else f"it takes {', '.join(self.parameters)}."
            raise InvalidInput(f"{self.name} has no argument {name[:80]!r}. Nothing was done.", hint)
        given = {
            name: _typed(name, value, self.parameters[name][0])
            for name, value in arguments.items()
            if value is not None
        }
        for name in self.required:
            if name not in given:
                raise InvalidInput(f"{self.name} needs `{name}`.", self.parameters[name][1])
        return given


def _typed(name: str, value: object, kind: str) -> object:
    if kind == "text" or (kind == "pairs" and isinstance(value, dict)):
        return value
    if kind == "pairs":
        return checks.pairs(cast("list[str]", _typed(name, value, "array")))
    if kind == "array":
        return [_typed(name, item, "string") for item in (value if isinstance(value, list) else [value])]
    if kind == "integer" and (
        (isinstance(value, float) and value.is_integer())
        or (isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}", value))
    ):
        return int(value)  # some clients can send nothing else
    if not isinstance(value, _TYPES[kind]) or isinstance(value, bool) != (kind == "boolean"):
        raise InvalidInput(f"`{name}` must be of type {kind}. Nothing was done.", "correct it and call again.")
    return value


def failure(error: WorkspaceError, hint: str | None = None) -> Reply:
    """An error as a model reads it. Hints that name a command name its tool instead."""
    hint = hint or re.sub(r"`workspace (lock|list)s?\b[^`]*`", r"workspace_\1", error.hint)
    return Reply(f"{type(error).__name__}: {error.message}\nNext: {hint}", True)


def unescaped(ws: Workspace, target: str) -> str:
    """A resource's URI has escapes where the path has odd characters, but a path may also have a `%` of its own."""
    if target.startswith(SCHEME) and "%" in target:
        try:
            ws.stat(unquote(target))
        except (NotFound, InvalidInput):
            return target
        return unquote(target)
    return target
