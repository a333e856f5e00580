"""Payloads and results, which come back exactly as they were given.

A job's record holds a JSON object with one of the first three members, and perhaps the last:

    "value"       the value, with a `workspace://` URI in the place of each reference
    "text"        the reference of an output that holds it, if it is a long text
    "json"        the same for any other large value
    "references"  by URI, whether it stood for a "reference" or an "artifact"
"""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from workspace.agents import outputs
from workspace.agents.records import Records
from workspace.agents.reference import Reference
from workspace.errors import InvalidInput
from workspace.store import checks, limits, media, paths
from workspace.store.commits import Details, Put
from workspace.store.content.model import Version
from workspace.store.ids import REF
from workspace.store.job_model import Value
from workspace.store.model import Artifact
from workspace.store.paths import Address

_TOOL = "jobs"  # names the folder of outputs in which large values are stored


class Packed(NamedTuple):
    value: Value
    outputs: list[Put]
    """To be committed along with it."""


def pack(records: Records, value: object, what: str) -> Packed:
    """Raises `InvalidInput` for what JSON cannot carry, and `NotFound` for a reference that is not of this scope."""
    if value is None:
        return Packed(Value(), [])
    references: dict[str, str] = {}
    plain = _plain(value, references, what, 0)
    if len(references) > limits.PARENTS:
        raise InvalidInput(f"The {what} has more than {limits.PARENTS:,} references.", "split the job.")
    named = [uri.removeprefix(paths.SCHEME) for uri in references]
    for ref in named:
        if records.by_ref(ref) is None:
            records.access.require(Address(ref))  # another host may have written it just now
    try:
        text = plain if isinstance(plain, str) else _as_json(plain)
        data = text.encode()
    except ValueError as error:  # a lone surrogate, or an integer of thousands of digits
        raise InvalidInput(f"JSON cannot carry the {what}: {error}.", "check how it was made.") from None

    fields: dict[str, object] = {"references": references} if references else {}
    puts = []
    if len(text) > limits.OFFLOAD_CHARS:
        form, media_type = ("text", media.TEXT) if isinstance(plain, str) else ("json", media.JSON)
        puts.append(outputs.output_entry(records, _TOOL, [data], Details(media_type, metadata={"tool": _TOOL})))
        fields[form] = puts[0].ref
    else:
        fields["value"] = plain
    parents = dict.fromkeys([*(put.ref for put in puts if put.ref), *named, *REF.findall(text)[: limits.PARENTS]])
    return Packed(Value(_as_json(fields).encode(), tuple(parents)), puts)


def unpack(records: Records, version: Version) -> Any:
    """The value as it was given. A reference whose content has been erased stands as its URI."""
    fields = _fields(records, version)
    if "text" in fields:
        return records.content(records.require(fields["text"])).decode()
    value = records.json(records.require(fields["json"])) if "json" in fields else fields.get("value")
    if "references" not in fields:
        return value
    return _restored(value, {uri: _referred(records, uri, form) for uri, form in fields["references"].items()})


def brief(records: Records, version: Version) -> Any:
    """The value as JSON data of a few thousand characters, with a URI for each reference or for all of a large one."""
    fields = _fields(records, version)
    output = fields.get("text") or fields.get("json")
    return paths.SCHEME + output if output else fields.get("value")


def as_text(value: object) -> str:
    """Text as it is, and any other JSON data as JSON."""
    return value if isinstance(value, str) else _as_json(value)


def as_chunks(records: Records, version: Version) -> Iterable[bytes]:
    """The value for another program: text as it is, other data as JSON, and for a reference its content."""
    fields = _fields(records, version)
    value = brief(records, version)
    if isinstance(value, str) and ("value" not in fields or value in fields.get("references", ())):
        return records.access.content.chunks(records.access.resolve(value))
    return [] if value is None else [as_text(value).encode()]


def typed_value(text: str) -> Any:
    """JSON as data, and anything else as text. `007`, `1.10`, `null` and `"quoted"` stay text, just as they are."""
    value = (checks.pairs([f"value={text}"]) or {})["value"]
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:  # Python reads `[NaN]` and half a surrogate pair, which are no JSON data
        return text
    return text if value is None or isinstance(value, str) else value


def artifact_or_itself(records: Records, value: object) -> object:
    """For commands and models, which can pass only text: one that is exactly a `workspace://` URI names a version."""
    if not (isinstance(value, str) and value.startswith(paths.SCHEME)) or len(value.split()) > 1:
        return value
    return records.access.narrowed(files_only=True).resolve(value).artifact


def _fields(records: Records, version: Version) -> dict[str, Any]:
    fields: dict[str, Any] = records.json(version) if version.artifact.size else {}
    return fields


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _plain(value: object, references: dict[str, str], what: str, depth: int) -> object:
    """The value with URIs in the place of references, which are added to `references`."""
    if isinstance(value, Reference | Artifact):
        uri = paths.SCHEME + value.ref
        references[uri] = "artifact" if isinstance(value, Artifact) else "reference"
        return uri
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth >= limits.JSON_DEPTH:
        raise InvalidInput(f"The {what} nests deeper than {limits.JSON_DEPTH} levels, or holds itself.", "flatten it.")
    if isinstance(value, list):
        return [_plain(item, references, what, depth + 1) for item in value]
    if isinstance(value, dict) and all(isinstance(name, str) for name in value):
        return {name: _plain(item, references, what, depth + 1) for name, item in value.items()}
    if isinstance(value, dict):
        found = "a dict with a key that is not text"
    else:
        found = str(value) if isinstance(value, float) else f"a value of type {type(value).__name__}"
    raise InvalidInput(
        f"JSON cannot carry the {what} exactly: it has {found}.",
        "use text, finite numbers, booleans, None, lists and dicts. Store anything else, and pass its `Artifact`.",
    )


def _restored(value: Any, referred: dict[str, object]) -> Any:
    if isinstance(value, list):
        return [_restored(item, referred) for item in value]
    if isinstance(value, dict):
        return {name: _restored(item, referred) for name, item in value.items()}
    return referred.get(value, value) if isinstance(value, str) else value


def _referred(records: Records, uri: str, form: str) -> object:
    version = records.by_ref(uri.removeprefix(paths.SCHEME))
    if version is None:
        return uri
    if form == "artifact":
        return version.artifact
    return outputs.reference(records, version.artifact.ref, load=functools.partial(_content, records, version))


def _content(records: Records, version: Version) -> object:
    media_type = version.artifact.media_type
    if media_type == media.JSON:
        return records.json(version)
    data = records.content(version)
    is_text = media_type.startswith("text/") or media_type.endswith(("jsonl", "xml"))
    return data.decode(errors="replace") if is_text else data
