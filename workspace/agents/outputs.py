"""Storing a tool's output as a record."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workspace.agents.reference import Reference
from workspace.folder.writing import Writer
from workspace.store import checks, lookup, media, paths, sources
from workspace.store.model import Actor
from workspace.store.paths import Address
from workspace.store.store import Staged
from workspace.store.writes import Details
from workspace.views.formats import identify
from workspace.views.previews.dispatch import preview
from workspace.views.source import Source
from workspace.views.text import encoding_of, is_text

REFERENCE_CHARS = 1500

_SNIFFED_BYTES = 64 * 1024
_EXTENSIONS = {"text": "txt", "binary": "bin"}


def offload(
    writer: Writer, tool: object, data: object, description: object, metadata: object, parents: object
) -> Reference:
    name = checks.name(tool, "tool's name")
    described = {"tool": name, **checks.metadata({} if metadata is None else metadata)}
    details = writer.details(media.BYTES, (), description=description, metadata=described, parents=parents)
    start = bytearray()

    def watched() -> Iterator[bytes | memoryview]:
        for chunk in sources.chunks_of(data):
            start.extend(chunk[: _SNIFFED_BYTES - len(start)])
            yield chunk

    staged = writer.reader.store.stage(watched())
    return store_output(writer, name, staged, bytes(start), details, data)


def store_output(writer: Writer, tool: str, staged: Staged, start: bytes, details: Details, value: Any) -> Reference:
    """`start` is the output's beginning, by which its extension and media type are chosen."""
    # One spelling for each folder, since names that differ only by case cannot stand side by side.
    folder = re.sub(r"[^a-z0-9_-]+", "-", tool.lower()).strip("-")[:64] or "tool"
    extension = "json" if details.media_type == media.JSON else _extension(start[:_SNIFFED_BYTES])

    def place(ref: str) -> str:
        return f"{paths.RECORDS}/outputs/{folder}/{ref.removeprefix('art_')}.{extension}"

    artifact = writer.record(
        place, staged, replace(details, media_type=media.from_name(f".{extension}") or media.BYTES)
    )
    source = Source(
        writer.reader.store.vault,
        writer.reader.store.recall(lambda catalog: lookup.require(catalog, Address(artifact.ref), Actor(""))),
    )
    glance = preview(source, REFERENCE_CHARS - 50)
    advice = (
        glance.note and f"\n{glance.note[0].upper()}{glance.note[1:]}, or pass {paths.SCHEME}{artifact.ref} to a tool."
    )
    return Reference(f"{artifact.ref}  {artifact.path}  {glance.text}{advice}", artifact, value)


def _extension(start: bytes) -> str:
    if signature := identify.by_signature(start, ""):
        kind = signature[1].partition("/")[2] if signature[0] == "image" else signature[0]
    else:
        text = start.decode(encoding_of(start, ""), "replace")
        kind = identify.by_text(text, media.TEXT, "") if is_text(text) else "binary"
    return _EXTENSIONS.get(kind, kind)
