"""Storing what is large in a tool's result, and keeping its advertised output schema true."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from typing import Any

from mcp import types
from workspace.mcp_adapter.tools.read import IMAGE_BYTES

from workspace import WorkspaceError

STAND_IN = "workspace_reference"
UNSTORED_CHARS = 2000

_KEPT_AT_THE_TOP = ("$schema", "$id", "$defs", "definitions", "title", "description")
_TRUE_OF_THE_STAND_IN = ("properties", "additionalProperties")


def widened(schema: dict[str, Any]) -> dict[str, Any]:
    """The same schema, which also allows the one-member object that stands in for a stored result."""
    member = {"type": "string", "description": "Alone, in place of a large result: its reference and a preview."}
    is_object = schema.get("type") == "object"
    kept = (*_KEPT_AT_THE_TOP, "type", *_TRUE_OF_THE_STAND_IN) if is_object else _KEPT_AT_THE_TOP
    top = {key: value for key, value in schema.items() if key in (*kept, "unevaluatedProperties")}
    rest = {key: value for key, value in schema.items() if key not in top}
    if is_object:
        top["properties"] = {**top.get("properties", {}), STAND_IN: member}
    if not rest:
        return top
    condition = {"if": {"type": "object", "required": [STAND_IN]}, "else": rest}
    moved: dict[str, Any] = _repointed({**top, **condition}, set(rest))
    return moved


def _repointed(value: Any, moved: set[str]) -> Any:
    if isinstance(value, list):
        return [_repointed(inner, moved) for inner in value]
    if not isinstance(value, dict):
        return value
    pointer = value.get("$ref")
    value = {key: _repointed(inner, moved) for key, inner in value.items()}
    if isinstance(pointer, str) and pointer.startswith("#/") and pointer.split("/")[1] in moved:
        value["$ref"] = f"#/else{pointer[1:]}"
    return value


def is_large(result: types.CallToolResult, threshold: int) -> bool:
    return (
        sum(len(_text(block) or "") for block in result.content) > threshold
        or sum(map(_media_size, result.content)) > _media_allowance(result, threshold)
        or (result.structured_content is not None and len(_compact(result.structured_content)) > threshold)
    )


def shrunk(result: types.CallToolResult, threshold: int, store: Callable[[Any], str]) -> types.CallToolResult:
    """`store` takes bytes or text, and returns what the model gets in their place."""

    def stored(data: str | bytes) -> str:
        try:
            return store(data)
        except WorkspaceError as error:
            failed = f"The tool did run, but its result could not be stored. {error.message}"
            if isinstance(data, bytes):
                return f"{failed} It was {len(data):,} bytes of binary data."
            return f"{failed} These are the first of its {len(data):,} characters:\n{data[:UNSTORED_CHARS]}"

    texts = [text for block in result.content if (text := _text(block)) is not None]
    blocks, reference = list(result.content), None
    if sum(map(len, texts)) > threshold:
        files = sum(map(_is_file, blocks))
        for at, block in enumerate(blocks):
            if isinstance(block, types.EmbeddedResource) and _is_file(block):  # each stays a file, and keeps its name
                shown = stored(_text(block) or "")
                shown = shown if files < 3 else shown.partition("\n")[0]
                blocks[at] = types.TextContent(text=f"{block.resource.uri}: {shown}")
        rest = [text for block in blocks if (text := _text(block)) is not None]
        if sum(map(len, rest)) > threshold:
            reference = stored(_as_list(result.structured_content, rest) or _joined(rest))
            blocks = [types.TextContent(text=reference), *(block for block in blocks if _text(block) is None)]
    if sum(map(_media_size, blocks)) > _media_allowance(result, threshold):
        blocks = [types.TextContent(text=stored(_media(block))) if _media_size(block) else block for block in blocks]

    structured = result.structured_content
    if structured is not None and len(compact := _compact(structured)) > threshold:
        if reference is None or not _repeats(structured, texts):
            reference = stored(compact)
            blocks.append(types.TextContent(text=f"The structured result: {reference}"))
        structured = {STAND_IN: reference}
    return result.model_copy(update={"content": blocks, "structured_content": structured})


def _is_file(block: types.ContentBlock) -> bool:
    return isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents)


def _text(block: types.ContentBlock) -> str | None:
    if isinstance(block, types.ResourceLink):
        return block.model_dump_json(by_alias=True, exclude_none=True)
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return block.text if isinstance(block, types.TextContent) else None


def _encoded(block: types.ContentBlock) -> str:
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.BlobResourceContents):
        return block.resource.blob
    return block.data if isinstance(block, types.ImageContent | types.AudioContent) else ""


def _media_size(block: types.ContentBlock) -> int:
    return len(_encoded(block)) * 3 // 4


def _media(block: types.ContentBlock) -> bytes:
    try:
        return base64.b64decode(_encoded(block) + "==")
    except ValueError:
        return _encoded(block).encode()


def _media_allowance(result: types.CallToolResult, threshold: int) -> int:
    """A model sees a picture or hears a sound for few tokens, where any other bytes would reach it as base64."""
    has_blob = any(isinstance(block, types.EmbeddedResource) and _encoded(block) for block in result.content)
    return threshold if has_blob else IMAGE_BYTES


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _joined(texts: list[str]) -> str:
    """Servers send a list as a block for each item, so blocks that are all JSON make an array."""
    if len(texts) > 1 and all(isinstance(_parsed(text), dict | list) for text in texts):
        return f"[{','.join(texts)}]"
    return "\n".join(texts)


def _as_list(structured: object, texts: list[str]) -> str | None:
    """The list as JSON, if the structured content shows that the blocks are the items of one."""
    items = next(iter(structured.values())) if isinstance(structured, dict) and len(structured) == 1 else structured
    if isinstance(items, list) and len(items) == len(texts):
        pairs = zip(items, texts, strict=True)
        return _compact(items) if all(item == text or item == _parsed(text) for item, text in pairs) else None
    return None


def _repeats(structured: object, texts: list[str]) -> bool:
    """Whether the structured content says what the text says, as it stands or under one key."""
    forms = (
        [structured, *structured.values()] if isinstance(structured, dict) and len(structured) == 1 else [structured]
    )
    return bool(_as_list(structured, texts)) or "\n".join(texts) in forms or _parsed(_joined(texts)) in forms
