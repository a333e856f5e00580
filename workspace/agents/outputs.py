"""Storing a tool's output as a record, and the reference that a model gets for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from workspace.agents.records import Records
from workspace.agents.reference import Reference
from workspace.agents.results import render
from workspace.operations import writing
from workspace.store import checks, media, paths, sources
from workspace.store.commits import Details, Put
from workspace.store.ids import new_ref
from workspace.views.formats import identify
from workspace.views.previews.dispatch import preview
from workspace.views.text import encoding_of, is_text

REFERENCE_CHARS = 1500

_FRAMEWORK_MODULES = ("langgraph.types", "langchain_core.messages", "pydantic_ai.messages", "agents.tool")
_MOST_CONTENT_BLOCKS = 100
_SNIFFED_BYTES = 64 * 1024
_EXTENSIONS = {"text": "txt", "binary": "bin"}


def offload(
    records: Records, tool: object, data: object, description: object, metadata: object, parents: object
) -> Reference:
    """Store an output that belongs to no recorded call."""
    name = checks.name(tool, "tool's name")
    metadata = {"tool": name, **checks.metadata({} if metadata is None else metadata)}
    details = writing.details(
        records.access, media.BYTES, (), description=description, metadata=metadata, parents=parents
    )
    actor = records.actor()
    (artifact,) = records.commit(actor, [output_entry(records, name, sources.chunks_of(data), details)])
    return reference(records, artifact.ref, data)


def output_entry(records: Records, tool: str, chunks: sources.Chunks, details: Details) -> Put:
    """An output that is ready to be committed. Its extension and media type are chosen by how it begins."""
    start = bytearray()

    def keeping_the_start() -> Iterator[bytes | memoryview]:
        for chunk in chunks:
            start.extend(chunk[: _SNIFFED_BYTES - len(start)])
            yield chunk

    staged = records.access.stage(keeping_the_start())
    ref = new_ref()
    # One spelling for each folder, since names that differ only by case cannot stand side by side.
    folder = re.sub(r"[^a-z0-9_-]+", "-", tool.lower()).strip("-")[:64] or "tool"
    extension = "json" if details.media_type == media.JSON else _extension(bytes(start))
    path = f"{paths.RECORDS}/outputs/{folder}/{ref.removeprefix('art_')}.{extension}"
    return Put(path, staged, details._replace(media_type=media.from_name(path) or media.BYTES), ref)


def is_large(result: object, threshold: int) -> bool:
    """Whether a reference should stand in for this result."""
    if isinstance(result, Reference) or _is_for_a_framework(result):
        return False
    return render(result).length > threshold


def reference(records: Records, ref: str, value: Any = None, *, load: Callable[[], Any] | None = None) -> Reference:
    """The `Reference` to a stored output. Its value is `value`, or what `load` returns on first use."""
    version = records.require(ref)
    excerpt = preview(records.source(version), REFERENCE_CHARS - 50)
    text = f"{ref}  {version.artifact.path}  {excerpt.text}"
    if excerpt.note:
        text += f"\n{excerpt.note[0].upper()}{excerpt.note[1:]}, or pass {paths.SCHEME}{ref} to a tool."
    return Reference(text, version.artifact, value, load)


def _is_for_a_framework(result: object) -> bool:
    """A command, a message or a picture, which would silently do nothing if a reference stood in its place."""
    if isinstance(result, list) and len(result) <= _MOST_CONTENT_BLOCKS:
        return any(map(_is_framework_object, result)) or _is_content_with_an_image(result)
    return _is_framework_object(result)


def _is_framework_object(value: object) -> bool:
    return type(value).__module__.startswith(_FRAMEWORK_MODULES)


def _is_content_with_an_image(blocks: list[Any]) -> bool:
    if not all(isinstance(block, dict) and block.get("type") in ("text", "image", "image_url") for block in blocks):
        return False
    return any(block.keys() & {"image_url", "source", "base64"} for block in blocks)


def _extension(start: bytes) -> str:
    if signature := identify.by_signature(start, ""):
        kind, media_type = signature
        if kind == "image":
            kind = media_type.partition("/")[2]
    else:
        text = start.decode(encoding_of(start, ""), "replace")
        kind = identify.by_text(text, media.TEXT, "") if is_text(text) else "binary"
    return _EXTENSIONS.get(kind, kind)
