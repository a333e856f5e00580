"""Storing what is large in a tool's result, and keeping its advertised output schema true."""

from __future__ import annotations

import base64
import functools
import json
from collections.abc import Callable
from typing import Any

from mcp import types
from workspace.mcp_adapter.tools.read import IMAGE_BYTES

from workspace import WorkspaceError

PLACEHOLDER_KEY = "workspace_reference"
UNSTORED_CHARS = 2000

# These keywords stay at the top of a widened schema. All others apply only to results that were not stored.
_TOP_LEVEL_KEYWORDS = ("$schema", "$id", "$defs", "definitions", "title", "description", "unevaluatedProperties")
_OBJECT_KEYWORDS = ("type", "properties", "additionalProperties")

Store = Callable[[str | bytes], str]
"""Stores data, and returns what the model gets in its place."""


def widened(schema: dict[str, Any]) -> dict[str, Any]:
    """The same schema, which also allows the one-member object that stands in for a stored result."""
    member = {"type": "string", "description": "Alone, in place of a large result: its reference and a preview."}
    is_object = schema.get("type") == "object"
    kept = _TOP_LEVEL_KEYWORDS + _OBJECT_KEYWORDS if is_object else _TOP_LEVEL_KEYWORDS
    top = {key: value for key, value in schema.items() if key in kept}
    rest = {key: value for key, value in schema.items() if key not in top}
    if is_object:
        top["properties"] = {**top.get("properties", {}), PLACEHOLDER_KEY: member}
    if not rest:
        return top
    condition = {"if": {"type": "object", "required": [PLACEHOLDER_KEY]}, "else": rest}
    moved: dict[str, Any] = _repoint_refs({**top, **condition}, set(rest))
    return moved


def _repoint_refs(value: Any, moved: set[str]) -> Any:
    """Correct each `$ref` that points into a keyword that has moved beneath `else`."""
    if isinstance(value, list):
        return [_repoint_refs(inner, moved) for inner in value]
    if not isinstance(value, dict):
        return value
    pointer = value.get("$ref")
    value = {key: _repoint_refs(inner, moved) for key, inner in value.items()}
    if isinstance(pointer, str) and pointer.startswith("#/") and pointer.split("/")[1] in moved:
        value["$ref"] = f"#/else{pointer[1:]}"
    return value


def is_large(result: types.CallToolResult, threshold: int) -> bool:
    """Whether `shrunk` would store any part of the result."""
    if _total_length(_texts(result.content)) > threshold:
        return True
    if sum(map(_media_size, result.content)) > _media_limit(result, threshold):
        return True
    return result.structured_content is not None and len(_compact_json(result.structured_content)) > threshold


def shrunk(result: types.CallToolResult, threshold: int, store: Store) -> types.CallToolResult:
    """The result, with its text, its media and its structured content each stored if it is large."""
    store = functools.partial(_store_or_explain, store)
    blocks = list(result.content)
    texts = _texts(blocks)
    reference = None

    if _total_length(texts) > threshold:
        blocks = _store_files(blocks, store)
        remaining = _texts(blocks)
        if _total_length(remaining) > threshold:
            reference = store(_as_json_list(result.structured_content, remaining) or _join_texts(remaining))
            media = [block for block in blocks if _text(block) is None]
            blocks = [types.TextContent(text=reference), *media]

    if sum(map(_media_size, blocks)) > _media_limit(result, threshold):
        for index, block in enumerate(blocks):
            if _media_size(block):
                blocks[index] = types.TextContent(text=store(_media_bytes(block)))

    structured = result.structured_content
    if structured is not None:
        as_json = _compact_json(structured)
        if len(as_json) > threshold:
            if reference is None or not _duplicates_text(structured, texts):
                reference = store(as_json)
                blocks.append(types.TextContent(text=f"The structured result: {reference}"))
            structured = {PLACEHOLDER_KEY: reference}
    return result.model_copy(update={"content": blocks, "structured_content": structured})


def _store_or_explain(store: Store, data: str | bytes) -> str:
    """The tool has run by now, so a failure to store its result must not look like a failed call."""
    try:
        return store(data)
    except WorkspaceError as error:
        failed = f"The tool did run, but its result could not be stored. {error.message}"
        if isinstance(data, bytes):
            return f"{failed} It was {len(data):,} bytes of binary data."
        return f"{failed} These are the first of its {len(data):,} characters:\n{data[:UNSTORED_CHARS]}"


def _store_files(blocks: list[types.ContentBlock], store: Store) -> list[types.ContentBlock]:
    """Store each embedded text file by itself, and show it under its name. One or two keep their previews."""
    files = [block for block in blocks if _is_file(block)]
    replaced: list[types.ContentBlock] = []
    for block in blocks:
        if isinstance(block, types.EmbeddedResource) and _is_file(block):
            shown = store(_text(block) or "")
            if len(files) > 2:
                shown = shown.partition("\n")[0]
            replaced.append(types.TextContent(text=f"{block.resource.uri}: {shown}"))
        else:
            replaced.append(block)
    return replaced


def _texts(blocks: list[types.ContentBlock]) -> list[str]:
    return [text for text in map(_text, blocks) if text is not None]


def _total_length(texts: list[str]) -> int:
    return sum(map(len, texts))


def _is_file(block: types.ContentBlock) -> bool:
    return isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents)


def _text(block: types.ContentBlock) -> str | None:
    if isinstance(block, types.ResourceLink):
        return block.model_dump_json(by_alias=True, exclude_none=True)
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return block.text if isinstance(block, types.TextContent) else None


def _base64_data(block: types.ContentBlock) -> str:
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.BlobResourceContents):
        return block.resource.blob
    return block.data if isinstance(block, types.ImageContent | types.AudioContent) else ""


def _media_size(block: types.ContentBlock) -> int:
    return len(_base64_data(block)) * 3 // 4


def _media_bytes(block: types.ContentBlock) -> bytes:
    try:
        return base64.b64decode(_base64_data(block) + "==")  # some servers leave out the padding
    except ValueError:
        return _base64_data(block).encode()


def _media_limit(result: types.CallToolResult, threshold: int) -> int:
    """The most bytes of media to pass on. Images and audio cost a model few tokens; other bytes reach it as base64."""
    has_blob = any(isinstance(block, types.EmbeddedResource) and _base64_data(block) for block in result.content)
    return threshold if has_blob else IMAGE_BYTES


def _compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _json_or_text(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _join_texts(texts: list[str]) -> str:
    """Servers send a list as a block for each item, so blocks that are all JSON make an array."""
    if len(texts) > 1 and all(isinstance(_json_or_text(text), dict | list) for text in texts):
        return f"[{','.join(texts)}]"
    return "\n".join(texts)


def _as_json_list(structured: object, texts: list[str]) -> str | None:
    """The list as JSON, if the structured content shows that the blocks are the items of one."""
    items = _unwrap(structured)
    if not isinstance(items, list) or len(items) != len(texts):
        return None
    for item, text in zip(items, texts, strict=True):
        if item != text and item != _json_or_text(text):
            return None
    return _compact_json(items)


def _duplicates_text(structured: object, texts: list[str]) -> bool:
    """Whether the structured content says what the text says, as it stands or under one key."""
    if _as_json_list(structured, texts):
        return True
    forms = [structured, _unwrap(structured)]
    return "\n".join(texts) in forms or _json_or_text(_join_texts(texts)) in forms


def _unwrap(structured: object) -> object:
    """The value in an object with a single key, which is how servers wrap a result that is no object."""
    if isinstance(structured, dict) and len(structured) == 1:
        return next(iter(structured.values()))
    return structured
