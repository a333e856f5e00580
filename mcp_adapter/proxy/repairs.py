"""Making a sloppy server's answers fit the protocol, since the SDKs refuse a whole list for one odd item in it."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import jsonschema
from mcp.types.methods import parse_server_result
from pydantic import ValidationError
from workspace.mcp_adapter.proxy.arguments import resolve_pointer

FAULTS_KEY = "workspace/faults"
"""In a repaired page's `_meta`: a `Fault` for each item that was left out or changed."""
CURSOR_KEY = "workspace/cursor"
"""In a repaired page's `_meta`: its cursor, if that is not the text that the protocol wants."""

_STRICTEST_PROTOCOL = "2025-11-25"
_LISTS = {
    "tools": ("tools/list", "tool"),
    "prompts": ("prompts/list", "prompt"),
    "resources": ("resources/list", "resource"),
    "resourceTemplates": ("resources/templates/list", "resource template"),
}
_ESSENTIAL_FIELDS = ("name", "uri", "uriTemplate", "inputSchema")


class Fault(NamedTuple):
    """Something wrong in a server's list."""

    item: str | None
    """The name of the item that has it, which is empty if it has no name. `None` for the list as a whole."""
    text: str


class _Unusable(Exception):
    """Says why an item cannot be offered."""


def repair(result: object, *, objects_only: bool) -> None:
    """Repair a server's result in place.

    Args:
        result: The result of any request, as JSON.
        objects_only: The server or the client speaks a protocol in which structured content must be an object.
    """
    if not isinstance(result, dict):
        return
    if "structuredContent" in result or "content" in result:
        _repair_call_result(result, objects_only)
    elif result.keys() & {*_LISTS, "nextCursor"}:
        _repair_page(result, objects_only)


def _repair_call_result(result: dict[str, Any], objects_only: bool) -> None:
    if result.get("content") is None:
        result["content"] = []
    structured = result.get("structuredContent")
    if objects_only and structured is not None and not isinstance(structured, dict):
        del result["structuredContent"]
        blocks = result["content"]
        if isinstance(blocks, list) and not any(_is_text_of(block, structured) for block in blocks):
            blocks.append({"type": "text", "text": json.dumps(structured, ensure_ascii=False)})


def _is_text_of(block: Any, value: object) -> bool:
    try:
        return bool(block["text"] == value or json.loads(block["text"]) == value)
    except (TypeError, KeyError, ValueError, RecursionError):
        return False


def _repair_page(page: dict[str, Any], objects_only: bool) -> None:
    faults: list[Fault] = []
    for key in _LISTS:
        items = page.get(key) or []  # Go writes an empty list as null, or leaves it out
        if isinstance(items, list):
            page[key] = list(_usable_items(key, items, faults, objects_only))
    page["_meta"] = {FAULTS_KEY: [list(fault) for fault in faults]}
    if not isinstance(page.get("nextCursor"), str | None):
        page["_meta"][CURSOR_KEY] = page.pop("nextCursor")


def _usable_items(key: str, items: list[Any], faults: list[Fault], objects_only: bool) -> Iterator[dict[str, Any]]:
    noun = _LISTS[key][1]
    for item in items:
        if not isinstance(item, dict):
            faults.append(Fault("", f"A {noun} is left out: it is {json.dumps(item)[:80]}, and not an object."))
            continue
        if key.startswith("resource") and item.get("name") is None:
            item["name"] = item.get("uri") or item.get("uriTemplate")
        name = item["name"] if isinstance(item.get("name"), str) else ""
        subject = f"The {noun} {name[:80]!r}" if name else f"A {noun}"
        try:
            dropped = _repair_tool(item, objects_only) if key == "tools" else _drop_invalid_fields(key, item)
        except _Unusable as reason:
            faults.append(Fault(name, f"{subject} is left out: {reason}."))
            continue
        for field in dropped:
            faults.append(Fault(name, f"{subject} is offered without its {field}, which does not fit the protocol."))
        yield item


def _repair_tool(tool: dict[str, Any], objects_only: bool) -> list[str]:
    """Returns what it had to drop."""
    schema = tool.get("inputSchema")
    if not schema or schema is True:
        schema = {}
    if not isinstance(schema, dict) or not _allows_object(schema):
        raise _Unusable("its inputSchema does not describe an object, and arguments are always one")
    tool["inputSchema"] = {**schema, "type": "object"}
    dropped = [f"inputSchema's {part}" for part in _repair_object_schema(tool["inputSchema"])]

    output = tool.pop("outputSchema", None)
    dropped += _drop_invalid_fields("tools", tool)
    if not output:
        return dropped
    is_object = isinstance(output, dict) and output.get("type") == "object"
    if is_object:
        dropped += [f"outputSchema's {part}" for part in _repair_object_schema(output)]
    if isinstance(output, dict) and (is_object or not objects_only) and _compiles(json.dumps(output)):
        tool["outputSchema"] = output
        return dropped
    return [*dropped, "outputSchema"]


def _allows_object(schema: dict[str, Any]) -> bool:
    declared = schema.get("type") or "object"
    names = declared if isinstance(declared, list) else [declared]
    return "object" in [str(name).lower() for name in names]


def _repair_object_schema(schema: dict[str, Any]) -> list[str]:
    """Mend the keywords that clients check in any schema. Returns those that said something and had to go."""
    dropped = []
    for keyword, kind in (("properties", dict), ("required", list), ("$schema", str)):
        if not isinstance(schema.get(keyword), kind) and schema.pop(keyword, None):
            dropped.append(f"`{keyword}`")
    if not all(isinstance(name, str) for name in schema.get("required", ())):
        del schema["required"]
        dropped.append("`required`")
    properties = schema.get("properties", {})
    for name, member in properties.items():
        if isinstance(member, dict):
            continue
        properties[name] = {"not": {}} if member is False else {}  # the TypeScript SDK refuses `true` and `false`
        if member and member is not True:
            dropped.append(f"schema of {name[:80]!r}")
    return dropped


@functools.lru_cache(maxsize=1024)
def _compiles(schema_json: str) -> bool:
    """The TypeScript SDK compiles every output schema as it lists the tools, and fails the list if one is invalid."""
    schema = json.loads(schema_json)
    validator = jsonschema.validators.validator_for({"$schema": str(schema.get("$schema"))}, jsonschema.Draft7Validator)
    try:
        validator.check_schema(schema, format_checker=None)  # Python's patterns are not JavaScript's
        return all(_leads_somewhere(schema, pointer) for pointer in _values_of("$ref", schema))
    except (jsonschema.SchemaError, RecursionError):
        return False


def _leads_somewhere(schema: dict[str, Any], pointer: str) -> bool:
    if pointer == "#" or pointer.startswith("#/"):
        return resolve_pointer(schema, pointer) is not None
    # Clients fetch nothing, so any other reference must be to a part that the schema itself has named.
    names = {*_values_of("$id", schema), *(f"#{anchor}" for anchor in _values_of("$anchor", schema))}
    return pointer in names or pointer.partition("#")[0] in names


def _values_of(keyword: str, value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get(keyword), str):
            yield value[keyword]
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            yield from _values_of(keyword, inner)


def _drop_invalid_fields(key: str, item: dict[str, Any]) -> list[str]:
    """Take the optional fields that the SDK refuses out of an item, and return their names."""
    try:
        parse_server_result(_LISTS[key][0], _STRICTEST_PROTOCOL, {key: [item]})
    except ValidationError as error:
        fields = sorted({str(problem["loc"][2]) for problem in error.errors()})  # after the list's name and the index
    else:
        return []
    for field in fields:
        if field in _ESSENTIAL_FIELDS:
            raise _Unusable(f"it has no valid {field}")
        item.pop(field, None)
    return fields
