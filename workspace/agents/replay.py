"""Results kept exactly, so that a repeat of a call or a step gets the same again.

A copy is bytes as they are, or JSON in which every object is one of three:

    {"dict": {...}}                    a dict
    {"artifact": ref}                  an `Artifact`
    {"reference": ref, "value": form}  a `Reference`, whose value was "bytes", "text", "json", or null if not known

Of a reference only the name is kept, so that erasing its output leaves no preview behind.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable
from typing import Any

from workspace.agents import outputs
from workspace.agents.records import Records
from workspace.agents.reference import Reference, loaded_value
from workspace.agents.results import for_record, render
from workspace.errors import NotFound
from workspace.store import limits, media, paths
from workspace.store.commits import Details, Put
from workspace.store.content.model import Version
from workspace.store.ids import REF
from workspace.store.model import Artifact

_SCANNED_BYTES = 1_000_000


def path_of(key: str) -> str:
    return f"{paths.RECORDS}/{paths.REPLAY}/{key}"


def inexact_type(value: object, depth: int = 0) -> str | None:
    """The name of a type in `value` that would come back as another, if there is one."""
    if value is None or type(value) in (str, int, float, bool, Reference):
        return None
    if depth == 0 and type(value) in (bytes, Artifact):
        return None
    items: Iterable[object]
    if depth < limits.JSON_DEPTH and type(value) is list:
        items = value
    elif depth < limits.JSON_DEPTH and type(value) is dict:
        for key in value:
            if type(key) is not str:
                return f"dict with {type(key).__name__} keys"
        items = value.values()
    else:
        return type(value).__name__
    for item in items:
        if name := inexact_type(item, depth + 1):
            return name
    return None


def copy_entry(records: Records, key: str, value: object, **metadata: Any) -> Put:
    """A copy of `value`, ready to be committed. Its parents are the references in it, so that `gc` spares them."""
    if isinstance(value, bytes | bytearray):
        return records.entry(path_of(key), bytes(value), Details(media.BYTES, "", (), metadata, ()))
    if inexact_type(value):
        rendered = render(for_record(value))
        value = json.loads(rendered.data) if rendered.media_type == media.JSON else rendered.data.decode()
    refs: list[str] = []
    data = json.dumps(_pack(value, refs)).encode()
    refs += re.findall(REF, data[:_SCANNED_BYTES].decode())  # those that are only mentioned in text
    parents = tuple(dict.fromkeys(refs))[: limits.PARENTS]
    return records.entry(path_of(key), data, Details(media.JSON, "", (), metadata, parents))


def pointer_entry(records: Records, key: str, ref: str, value: object, **metadata: Any) -> Put:
    """In place of a copy, a reference to the output `ref`, as which `value` is being stored."""
    data = json.dumps({"reference": ref, "value": _form_of(value)}).encode()
    return records.entry(path_of(key), data, Details(media.JSON, "", (), metadata, (ref,)))


def restore(records: Records, copy: Version, *, lenient: bool = False) -> Any:
    """The value of a copy. An output that is gone raises `NotFound` or, if `lenient`, stands as its URI."""
    if copy.artifact.media_type == media.BYTES:
        return records.content(copy)
    return _unpack(records, records.json(copy), lenient)


def _pack(value: object, refs: list[str]) -> object:
    """Adds the references that it meets to `refs`."""
    if isinstance(value, Artifact):
        refs.append(value.ref)
        return {"artifact": value.ref}
    if isinstance(value, Reference):
        refs.append(value.ref)
        return {"reference": value.ref, "value": _form_of(loaded_value(value))}
    if isinstance(value, dict):
        return {"dict": {name: _pack(item, refs) for name, item in value.items()}}
    if isinstance(value, list):
        return [_pack(item, refs) for item in value]
    return value


def _unpack(records: Records, packed: Any, lenient: bool) -> Any:
    if isinstance(packed, list):
        return [_unpack(records, item, lenient) for item in packed]
    if not isinstance(packed, dict):
        return packed
    if "dict" in packed:
        return {name: _unpack(records, item, lenient) for name, item in packed["dict"].items()}
    ref = packed.get("artifact") or packed["reference"]
    try:
        version = records.access.resolve(ref)
    except NotFound:
        if lenient:
            return paths.SCHEME + ref
        raise
    if "artifact" in packed:
        return version.artifact
    load = functools.partial(_load_output, records, version, packed.get("value"))
    return outputs.reference(records, version.artifact.ref, load=load)


def _load_output(records: Records, version: Version, form: str | None) -> object:
    data = records.content(version)
    media_type = version.artifact.media_type
    if media_type == media.JSON and form in ("json", None):
        return json.loads(data)
    if form == "json":  # a value that JSON could not carry was stored as its text
        return data.decode()
    if form == "bytes" or media_type == media.BYTES:
        return data
    return data.decode(errors="replace")


def _form_of(value: object) -> str | None:
    if value is None:
        return None
    if isinstance(value, bytes | bytearray | memoryview):
        return "bytes"
    if isinstance(value, str):
        return "text"
    return "json"
