"""What a tool for models is: a flat schema, a strict check of arguments, and a function. No SDK is needed here."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

from workspace import InvalidInput, Locked, NotFound, Workspace, WorkspaceError
from workspace.api import access_of
from workspace.store import checks
from workspace.store.paths import SCHEME, is_record, key

REPLY_CHARS = 22_000
MAX_CHARS = 20_000
WAIT_SECONDS = 45

TIMEOUT = ("number", f"Seconds to wait, up to {WAIT_SECONDS}.")
USER = ("string", "The end user, if you serve several.")

_PATH_ARGUMENTS = ("target", "path", "prefix", "copy_of", "diff_from")
_MAY_BE_EMPTY = ("content",)
"""The options of which a blank is a value."""
_NAMES = ("path", "to", "name", "id", "lease", "queue", "tool", "key", "target")
"""Where these are required, a blank is an error. Of any other required argument it is a value."""
_TYPES: dict[str, type | tuple[type, ...]] = {"string": str, "integer": int, "number": (int, float), "boolean": bool}
_STRINGS: dict[str, Any] = {"type": "array", "items": {"type": "string"}}
_SCHEMAS = {"array": _STRINGS, "pairs": _STRINGS, "text": {"type": "string"}}


class Reply(NamedTuple):
    """What a tool answers, before it is put in the form of MCP or of a model's API."""

    text: str
    is_error: bool = False
    image: tuple[bytes, str] | None = None
    """Its bytes and its media type."""
    undo: Callable[[], object] | None = None
    """What to do if the reply never reaches the caller."""


@dataclass(frozen=True)
class Tool:
    """One tool: its name, description and parameters, and the function behind them.

    It owns the JSON schema, the check of arguments, the limit on a reply's length, and turning errors into replies.
    """

    name: str
    description: str
    run: Callable[..., Reply | str]
    parameters: dict[str, tuple[str, str]]
    """The type and description of each. An `array` is of strings. So are `pairs`, as `name=value`, which also
    take an object. `text` is a string that also takes any JSON. A name that says enough has no description."""
    required: tuple[str, ...] = ()
    hints: dict[str, bool] = field(default_factory=lambda: {"readOnlyHint": True})
    on_records: bool = False
    """Whether it sees actions, tasks and memories. They are hidden from the tools that work on files."""

    @property
    def schema(self) -> dict[str, Any]:
        properties = {}
        for name, (kind, text) in self.parameters.items():
            properties[name] = dict(_SCHEMAS.get(kind, {"type": kind}))
            if text:
                properties[name]["description"] = text
        return {"type": "object", "properties": properties, "required": [*self.required], "additionalProperties": False}

    def call(self, ws: Workspace, arguments: dict[str, Any]) -> Reply:
        try:
            given = self._validate(arguments)
            for name in _PATH_ARGUMENTS:
                if name in given:
                    given[name] = unescape_target(ws, given[name])
            result = self.run(ws, **given)
        except WorkspaceError as error:
            result = failure(error, agent=ws.agent)
        reply = Reply(result) if isinstance(result, str) else result
        if len(reply.text) > REPLY_CHARS:
            return reply._replace(text=f"{reply.text[: REPLY_CHARS - 100]}\n[cut here; ask for less at a time]")
        return reply

    def _validate(self, arguments: dict[str, Any]) -> dict[str, Any]:
        unknown = arguments.keys() - self.parameters.keys()
        if unknown:
            raise self._unknown_argument(next(iter(unknown))[:80])
        given = {}
        for name, value in arguments.items():
            kind, _ = self.parameters[name]
            if not self._is_left_out(name, value, kind):
                given[name] = _coerce(name, value, kind)
        for name in self.required:
            if name not in given:
                _, description = self.parameters[name]
                raise InvalidInput(f"{self.name} needs `{name}`.", description or "call again with it.")
        return given

    def _is_left_out(self, name: str, value: object, kind: str) -> bool:
        """Models fill the options that they do not use with blanks."""
        is_list_of_blanks = isinstance(value, list) and value and all(item == "" for item in value)
        is_blank = value == "" or (kind in ("array", "pairs") and bool(is_list_of_blanks))
        if is_blank and name == "user_id":  # taken as not given, it would open one user's data to the others
            raise InvalidInput("`user_id` is blank. Nothing was done.", "name the user, or leave it out for none.")
        if is_blank and name in self.required and name in _NAMES:
            raise InvalidInput(f"`{name}` is blank. Nothing was done.", "give it a value, and call again.")
        return value is None or (is_blank and name not in self.required and name not in _MAY_BE_EMPTY)

    def _unknown_argument(self, name: str) -> InvalidInput:
        similar = difflib.get_close_matches(name, self.parameters, n=1)
        hint = f"did you mean `{similar[0]}`?" if similar else f"it takes {', '.join(self.parameters)}."
        return InvalidInput(f"{self.name} has no argument {name!r}. Nothing was done.", hint)


def _coerce(name: str, value: object, kind: str) -> object:
    if kind == "text" or (kind == "pairs" and isinstance(value, dict)):
        return value
    if kind == "pairs":
        return checks.pairs(cast("list[str]", _coerce(name, value, "array")))
    if kind == "array":
        items = value if isinstance(value, list) else [value]
        return [_coerce(name, item, "string") for item in items if item != ""]
    if kind == "integer":
        # Some clients can send an integer only as a float or as a string.
        if isinstance(value, float) and value.is_integer():
            return int(value)
        if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,18}", value):
            return int(value)
    is_misplaced_bool = isinstance(value, bool) and kind != "boolean"  # to Python, a bool is an int
    if is_misplaced_bool or not isinstance(value, _TYPES[kind]):
        raise InvalidInput(f"`{name}` must be of type {kind}. Nothing was done.", "correct it and call again.")
    return value


def failure(error: WorkspaceError, hint: str | None = None, *, agent: str | None = None) -> Reply:
    """An error for the model that acts as `agent`. It waits for a lock with a tool, and not with the command."""
    if isinstance(error, Locked) and error.path and not is_record(key(error.path)):
        if error.holder == agent and error.expires:
            hint = (
                "that is your name. If the lock is yours, pass its lease or, if you have lost that, "
                "call workspace_lock with take_over. Else wait for it with workspace_lock."
            )
        hint = hint or "wait for it with workspace_lock."
    return Reply(f"{type(error).__name__}: {error.message}\nNext: {hint or error.hint}", is_error=True)


def acting_for(ws: Workspace, user_id: str | None) -> AbstractContextManager[None]:
    """A block for the user that a call names. Raises `Denied` if the server is pinned to another."""
    return ws.acting(user_id=access_of(ws).acting.for_user(user_id).user_id)


def unescape_target(ws: Workspace, target: str) -> str:
    """Decode the percent escapes of a URI, if that names a file. A path may also have a `%` of its own."""
    if target.startswith(SCHEME) and "%" in target:
        try:
            ws.stat(unquote(target))
        except (NotFound, InvalidInput):
            return target
        return unquote(target)
    return target
