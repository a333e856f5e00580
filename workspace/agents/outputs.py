"""Storing a tool's output as a record."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workspace.agents.reference import Reference
from workspace.folder.writing import Writer
from workspace.store import checks, content, media, paths, sources
from workspace.store.store import Staged
from workspace.store.writes import Details
from workspace.views.preview import preview
from workspace.views.text import encoding_of, is_text

PREVIEW_CHARS = 1000

_SNIFFED_BYTES = 8192
_EXTENSIONS = {media.JSON: "json", media.TEXT: "txt", media.BYTES: "bin"}


def offload(writer: Writer, tool: object, data: object, description: object, metadata: object) -> Reference:
    name = checks.name(tool, "tool's name")
    described = {"tool": name, **checks.metadata({} if metadata is None else metadata)}
    details = writer.details(media.BYTES, (), description=description, metadata=described)
    start = bytearray()

    def watched() -> Iterator[bytes | memoryview]:
        for chunk in sources.chunks_of(data):
            start.extend(chunk[: _SNIFFED_BYTES - len(start)])
            yield chunk

    staged = writer.reader.store.stage(watched())
    return store_output(writer, name, staged, replace(details, media_type=kind_of(bytes(start))), data)


def store_output(writer: Writer, tool: str, staged: Staged, details: Details, value: Any) -> Reference:
    # One spelling for each folder, since names that differ only by case cannot stand side by side.
    folder = re.sub(r"[^a-z0-9_-]+", "-", tool.lower()).strip("-")[:64] or "tool"
    extension = _EXTENSIONS[details.media_type]

    def place(ref: str) -> str:
        return f"{paths.RECORDS}/outputs/{folder}/{ref.removeprefix('art_')}.{extension}"

    artifact = writer.record(place, staged, details)
    glimpse = preview(writer.reader.store.storage, content.Version(artifact, staged.content), PREVIEW_CHARS)
    text = f"{artifact.ref}  {artifact.path}  {glimpse.text.rstrip()}"
    if glimpse.truncated:
        text += f"\nThis is a preview. Read the rest by its reference, or pass {paths.SCHEME}{artifact.ref} to a tool."
    return Reference(text, artifact, value)


def kind_of(data: bytes) -> str:
    start = data[:_SNIFFED_BYTES]
    text = start.decode(encoding_of(start, ""), "replace")
    if not is_text(text):
        return media.BYTES
    return media.JSON if re.match(r'\s*(\{\s*"|\[\s*[{"\[])', text) else media.TEXT
