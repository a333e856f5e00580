"""Storing a tool's output as a record, and the reference that a model gets for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from workspace.agents.records import Entry, Records
from workspace.agents.reference import Reference
from workspace.agents.results import render
from workspace.operations.reading import Reader
from workspace.store import checks, media, paths, sources
from workspace.store.catalog import lookup
from workspace.store.ids import new_ref
from workspace.store.paths import Address
from workspace.store.writes import Details
from workspace.views.formats import identify
from workspace.views.previews.dispatch import preview
from workspace.views.source import Source
from workspace.views.text import encoding_of, is_text

_FRAMEWORKS = ("langgraph.types", "langchain_core.messages", "pydantic_ai.messages", "agents.tool")
REFERENCE_CHARS = 1500

_SNIFFED_BYTES = 64 * 1024
_EXTENSIONS = {"text": "txt", "binary": "bin"}


def offload(
    records: Records, tool: object, data: object, description: object, metadata: object, parents: object
) -> Reference:
    name = checks.name(tool, "tool's name")
    described = {"tool": name, **checks.metadata({} if metadata is None else metadata)}
    details = records.writer.details(media.BYTES, (), description=description, metadata=described, parents=parents)
    (artifact,) = records.commit(records.actor(), [output(records, name, sources.chunks_of(data), details)])
    return reference(records.reader, artifact.ref, data)


def output(records: Records, tool: str, chunks: sources.Chunks, details: Details) -> Entry:
    """Its extension and media type are chosen by how it begins."""
    start = bytearray()

    def watched() -> Iterator[bytes | memoryview]:
        for chunk in chunks:
            start.extend(chunk[: _SNIFFED_BYTES - len(start)])
            yield chunk

    staged, ref = records.store.stage(watched()), new_ref()
    # One spelling for each folder, since names that differ only by case cannot stand side by side.
    folder = re.sub(r"[^a-z0-9_-]+", "-", tool.lower()).strip("-")[:64] or "tool"
    extension = "json" if details.media_type == media.JSON else _extension(bytes(start))
    path = f"{paths.RECORDS}/outputs/{folder}/{ref.removeprefix('art_')}.{extension}"
    return Entry(path, staged, replace(details, media_type=media.from_name(path) or media.BYTES), ref)


def is_large(result: object, threshold: int) -> bool:
    return not isinstance(result, Reference) and not _is_for_a_framework(result) and render(result).length > threshold


def _is_for_a_framework(result: object) -> bool:
    """A command, a message or a picture, which would silently do nothing if a reference stood in its place."""
    items: list[Any] = result if isinstance(result, list) and len(result) <= 100 else [result]
    if any(type(item).__module__.startswith(_FRAMEWORKS) for item in items):
        return True
    kinds = [item.get("type") if isinstance(item, dict) else None for item in items]
    is_content = items is result and all(kind in ("text", "image", "image_url") for kind in kinds)
    return is_content and any(item.keys() & {"image_url", "source", "base64"} for item in items)


def reference(reader: Reader, ref: str, value: Any = None, *, load: Callable[[], Any] | None = None) -> Reference:
    version = reader.store.read_cached(lambda catalog: lookup.require(catalog, Address(ref), reader.acting.who()))
    glance = preview(Source(reader.store.content, version), REFERENCE_CHARS - 50)
    advice = glance.note and f"\n{glance.note[0].upper()}{glance.note[1:]}, or pass {paths.SCHEME}{ref} to a tool."
    return Reference(f"{ref}  {version.artifact.path}  {glance.text}{advice}", version.artifact, value, load)


def _extension(start: bytes) -> str:
    if signature := identify.by_signature(start, ""):
        kind = signature[1].partition("/")[2] if signature[0] == "image" else signature[0]
    else:
        text = start.decode(encoding_of(start, ""), "replace")
        kind = identify.by_text(text, media.TEXT, "") if is_text(text) else "binary"
    return _EXTENSIONS.get(kind, kind)
