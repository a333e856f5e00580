"""Replacing references in a tool's arguments by their content, in the form that the tool's schema wants."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from workspace.mcp_adapter.tools.definitions import unescape_target

from workspace import Artifact, InvalidInput, Workspace
from workspace.agents.arguments import is_reference, look_up, parsed
from workspace.views.text import exact_codec

EXPANDED_BYTES = 128 * 1024 * 1024


def has_reference(value: object) -> bool:
    """Whether a JSON value holds a `workspace://` URI, at any depth."""
    if isinstance(value, dict):
        return any(map(has_reference, value.values()))
    if isinstance(value, list):
        return any(map(has_reference, value))
    return is_reference(value)


class Expansion:
    """Expands the references in one call's arguments. It owns the list of artifacts read, and their total size."""

    def __init__(self, ws: Workspace, schema: dict[str, Any]) -> None:
        self._ws = ws
        self._root = schema
        self._size = 0
        self.inputs: list[Artifact] = []

    def of(self, arguments: Any) -> Any:
        """The arguments, with content in place of each reference."""
        return self._expand(arguments, [self._root])

    def _expand(self, value: Any, schemas: list[Any]) -> Any:
        """`schemas` are all those that may apply to the value."""
        alternatives = list(self._alternatives(schemas, set()))
        if isinstance(value, dict):
            members = {}
            for key, member in value.items():
                members[key] = self._expand(member, [_property_schema(schema, key) for schema in alternatives])
            return members
        if isinstance(value, list):
            items = []
            for index, item in enumerate(value):
                items.append(self._expand(item, [_item_schema(schema, index) for schema in alternatives]))
            return items
        if is_reference(value):
            return self._content(value, alternatives)
        return value

    def _alternatives(self, schemas: list[Any], followed: set[str]) -> Iterator[dict[str, Any]]:
        """The schemas, and all that they combine or point to. `followed` keeps a `$ref` from looping."""
        for schema in schemas:
            if not isinstance(schema, dict):
                continue
            yield schema
            for keyword in ("anyOf", "oneOf", "allOf"):
                if isinstance(schema.get(keyword), list):
                    yield from self._alternatives(schema[keyword], followed)
            pointer = schema.get("$ref")
            if isinstance(pointer, str) and pointer.startswith("#") and pointer not in followed:
                followed.add(pointer)
                yield from self._alternatives([resolve_pointer(self._root, pointer)], followed)

    def _content(self, uri: str, schemas: list[dict[str, Any]]) -> Any:
        artifact = look_up(self._ws.stat, unescape_target(self._ws, uri))
        if artifact is None:
            return uri
        self.inputs.append(artifact)
        self._size += artifact.size
        if self._size > EXPANDED_BYTES:
            raise InvalidInput(
                f"The references stand for more than {EXPANDED_BYTES >> 20} MiB.", "pass a smaller part."
            )
        data = self._ws.get(artifact)
        if any(map(_takes_base64, schemas)):
            return base64.b64encode(data).decode()
        text = _decode(uri, data, artifact.media_type)
        return _text_or_json(uri, text, artifact.media_type, _declared_types(schemas))


def _takes_base64(schema: dict[str, Any]) -> bool:
    return schema.get("contentEncoding") == "base64" or schema.get("format") in ("byte", "base64")


def _decode(uri: str, data: bytes, media_type: str) -> str:
    try:
        if media_type.startswith("text/") or "json" in media_type:
            return data.decode(exact_codec(data, media_type), "replace")
        return data.decode()
    except UnicodeDecodeError:
        raise InvalidInput(f"{uri} is binary, and that argument does not take base64.", "pass text.") from None


def _declared_types(schemas: list[dict[str, Any]]) -> set[str]:
    names: set[str] = set()
    for schema in schemas:
        declared = schema.get("type", [])
        if isinstance(declared, list):
            names.update(map(str, declared))
        else:
            names.add(str(declared))
    return names - {"null"}


def _text_or_json(uri: str, text: str, media_type: str, declared_types: set[str]) -> Any:
    """The schema decides whether the tool gets the text or its parsed value. If it is silent, the media type does."""
    if "string" in declared_types:
        return text
    if not declared_types and "json" not in media_type:
        return text
    try:
        return parsed(text, media_type)
    except (ValueError, RecursionError) as error:
        if not declared_types:
            return text
        raise InvalidInput(
            f"That argument takes JSON, and {uri} is not: {error}.", "pass a reference to JSON."
        ) from None


def resolve_pointer(root: dict[str, Any], pointer: str) -> Any:
    """What a JSON pointer such as `#/$defs/Name` leads to, or None."""
    target: Any = root
    for escaped in pointer.split("/")[1:]:
        step = unquote(escaped).replace("~1", "/").replace("~0", "~")
        is_index = isinstance(target, list) and step.isdigit()
        target = _child(target, int(step) if is_index else step)
    return target


def _child(container: object, key: str | int) -> Any:
    if isinstance(container, list) and isinstance(key, int):
        return container[key] if key < len(container) else None
    return container.get(key) if isinstance(container, dict) else None


def _property_schema(schema: dict[str, Any], key: str) -> Any:
    return _child(schema.get("properties"), key) or schema.get("additionalProperties")


def _item_schema(schema: dict[str, Any], index: int) -> Any:
    items = schema.get("items")
    by_position = items if isinstance(items, list) else schema.get("prefixItems")  # older drafts list them in `items`
    return _child(by_position, index) or items
