"""Results kept exactly, so that a repeat of a call or a step gets the same again."""

from __future__ import annotations

import json
import re
from typing import Any

from workspace.agents import outputs
from workspace.agents.records import Entry, Records
from workspace.agents.reference import Reference
from workspace.agents.results import briefly, render
from workspace.errors import NotFound
from workspace.store import limits, media, paths
from workspace.store.content.model import Version
from workspace.store.ids import REF
from workspace.store.model import Artifact
from workspace.store.writes import Details


def path_of(key: str) -> str:
    return f"{paths.RECORDS}/{paths.REPLAY}/{key}"


def inexact(value: object, depth: int = 0) -> str | None:
    """The name of a type in `value` that would come back as another, if there is one."""
    if (
        value is None
        or type(value) in (str, int, float, bool, Reference)
        or (not depth and type(value) in (bytes, Artifact))
    ):
        return None
    if depth < limits.JSON_DEPTH and type(value) is list:
        return next(filter(None, (inexact(item, depth + 1) for item in value)), None)
    if depth < limits.JSON_DEPTH and type(value) is dict:
        odd_key = next((f"dict with {type(key).__name__} keys" for key in value if type(key) is not str), None)
        return odd_key or next(filter(None, (inexact(item, depth + 1) for item in value.values())), None)
    return type(value).__name__


def kept(records: Records, key: str, value: object, **metadata: Any) -> Entry:
    """Of a reference only the name is kept, so that erasing its output leaves no preview behind."""
    named: list[str] = []

    def packed(part: object) -> object:
        if isinstance(part, Reference | Artifact):
            named.append(part.ref)
            return (
                {"artifact": part.ref}
                if isinstance(part, Artifact)
                else {"reference": part.ref, "value": _form(part._value)}
            )
        if isinstance(part, dict):
            return {"dict": {name: packed(inner) for name, inner in part.items()}}
        return [packed(inner) for inner in part] if isinstance(part, list) else part

    if isinstance(value, bytes | bytearray):
        data, media_type = bytes(value), media.BYTES
    else:
        if inexact(value):
            rendered = render(briefly(value))
            value = json.loads(rendered.data) if rendered.media_type == media.JSON else rendered.data.decode()
        data, media_type = json.dumps(packed(value)).encode(), media.JSON
        named += re.findall(REF, data[:1_000_000].decode())  # so that `gc` spares what a task's text mentions
    parents = tuple(dict.fromkeys(named))[: limits.PARENTS]
    return records.entry(path_of(key), data, Details(media_type, "", (), metadata, parents))


def to_an_output(records: Records, key: str, ref: str, value: object, **metadata: Any) -> Entry:
    data = json.dumps({"reference": ref, "value": _form(value)}).encode()
    return records.entry(path_of(key), data, Details(media.JSON, "", (), metadata, (ref,)))


def restored(records: Records, version: Version, *, lenient: bool = False) -> Any:
    """An output that is gone raises `NotFound` or, if `lenient`, stands as its URI."""

    def unpacked(part: Any) -> Any:
        if not isinstance(part, dict):
            return list(map(unpacked, part)) if isinstance(part, list) else part
        if "dict" in part:
            return {name: unpacked(inner) for name, inner in part["dict"].items()}
        try:
            named = records.reader.resolve(ref := part.get("artifact") or part["reference"])
        except NotFound:
            if lenient:
                return paths.SCHEME + ref
            raise
        return named.artifact if "artifact" in part else _reference(records, named, part.get("value"))

    if version.artifact.media_type == media.BYTES:
        return records.store.content.read(version)
    return unpacked(records.json(version))


def _reference(records: Records, version: Version, form: str | None) -> Reference:
    def value() -> object:
        data = records.store.content.read(version)
        if form == "json" or (form is None and version.artifact.media_type == media.JSON):
            return json.loads(data) if version.artifact.media_type == media.JSON else data.decode()
        return data if form == "bytes" or version.artifact.media_type == media.BYTES else data.decode(errors="replace")

    return outputs.reference(records.reader, version.artifact.ref, load=value)


def _form(value: object) -> str | None:
    is_bytes = isinstance(value, bytes | bytearray | memoryview)
    return "bytes" if is_bytes else "text" if isinstance(value, str) else None if value is None else "json"
