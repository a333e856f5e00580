"""Replacing references in a tool's arguments by their content, in the form that the tool's schema wants."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any

from workspace.mcp_adapter.tools.definitions import unescaped

from workspace import Artifact, InvalidInput, Workspace
from workspace.agents.arguments import is_reference, look_up, parsed
from workspace.views.text import exact_codec

EXPANDED_BYTES = 128 * 1024 * 1024


def has_reference(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_reference, value.values() if isinstance(value, dict) else value))
    return is_reference(value)


class Expansion:
    def __init__(self, ws: Workspace, schema: dict[str, Any]) -> None:
        self._ws, self._root = ws, schema
        self._size = 0
        self.inputs: list[Artifact] = []

    def of(self, value: Any, schemas: list[Any] | None = None) -> Any:
        """`schemas` are those of which the value may have to satisfy any."""
        choices = list(self._choices([self._root] if schemas is None else schemas, set()))
        if isinstance(value, dict):
            return {key: self.of(inner, [_member(one, key) for one in choices]) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.of(inner, [_item(one, at) for one in choices]) for at, inner in enumerate(value)]
        return self._content(value, choices) if is_reference(value) else value

    def _choices(self, schemas: list[Any], followed: set[str]) -> Iterator[dict[str, Any]]:
        for schema in (one for one in schemas if isinstance(one, dict)):
            yield schema
            for keyword in ("anyOf", "oneOf", "allOf"):
                yield from self._choices(schema[keyword] if isinstance(schema.get(keyword), list) else [], followed)
            if isinstance(pointer := schema.get("$ref"), str) and pointer.startswith("#") and pointer not in followed:
                followed.add(pointer)
                target: Any = self._root
                for step in pointer.split("/")[1:]:
                    step = step.replace("~1", "/").replace("~0", "~")
                    target = (
                        _at(target, int(step)) if isinstance(target, list) and step.isdigit() else _at(target, step)
                    )
                yield from self._choices([target], followed)

    def _content(self, uri: str, choices: list[dict[str, Any]]) -> Any:
        if (artifact := look_up(self._ws.stat, unescaped(self._ws, uri))) is None:
            return uri
        self.inputs.append(artifact)
        self._size += artifact.size
        if self._size > EXPANDED_BYTES:
            raise InvalidInput(
                f"The references stand for more than {EXPANDED_BYTES >> 20} MiB.", "pass a smaller part."
            )
        data = self._ws.get(artifact)
        if any(one.get("contentEncoding") == "base64" or one.get("format") in ("byte", "base64") for one in choices):
            return base64.b64encode(data).decode()
        is_text = artifact.media_type.startswith("text/") or "json" in artifact.media_type
        try:
            text = data.decode(exact_codec(data, artifact.media_type), "replace") if is_text else data.decode()
        except UnicodeDecodeError:
            raise InvalidInput(f"{uri} is binary, and that argument does not take base64.", "pass text.") from None
        declared = [one["type"] for one in choices if "type" in one]
        kinds = {str(kind) for one in declared for kind in (one if isinstance(one, list) else [one])} - {"null"}
        if "string" in kinds or not (kinds or "json" in artifact.media_type):
            return text
        try:
            return parsed(text, artifact.media_type)
        except (ValueError, RecursionError) as error:
            if not kinds:
                return text
            raise InvalidInput(
                f"That argument takes JSON, and {uri} is not: {error}.", "pass a reference to JSON."
            ) from None


def _at(container: object, key: str | int) -> Any:
    if isinstance(container, list) and isinstance(key, int):
        return container[key] if key < len(container) else None
    return container.get(key) if isinstance(container, dict) else None


def _member(schema: dict[str, Any], key: str) -> Any:
    return _at(schema.get("properties"), key) or schema.get("additionalProperties")


def _item(schema: dict[str, Any], index: int) -> Any:
    items = schema.get("items")
    return _at(items if isinstance(items, list) else schema.get("prefixItems"), index) or items
