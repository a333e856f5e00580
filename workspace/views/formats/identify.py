"""Which format a file has. What its bytes show counts for more than its name."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from workspace.store import media
from workspace.views.formats import json_sample, layout, markdown
from workspace.views.known import FORMATS

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_BEFORE_MEMBER = rb"PK(\x01\x02.{42}|\x03\x04.{26})/?"
_OPENING_CHARS = 8000
_GENERIC_EXTENSIONS = ("", "txt", "dat", "bin", "out", "tab", "psv", "xls")
_OPENS_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\]{\["]|(-?[0-9][0-9.eE+-]*|true|false|null)\s*(,|\]\s*$)))')


class Signature(NamedTuple):
    format: str
    media_type: str


def by_signature(start: bytes, path: str) -> Signature | None:
    """What a file's first bytes prove it to be, if anything."""
    if start.startswith(_OLD_OFFICE) and path.lower().endswith(".xls"):
        return Signature("xlsx", "application/vnd.ms-excel")
    members = _zip_directory(start) if start.startswith(b"PK\x03\x04") else b""
    for kind, known in FORMATS.items():
        for member, media_type in known.zip_members.items():
            if member in members and re.search(_BEFORE_MEMBER + member, members, re.DOTALL):
                return Signature(kind, media_type)
        for pattern, media_type in known.signatures.items():
            if re.match(pattern, start, re.DOTALL):
                return Signature(kind, media_type)
    return None


def _zip_directory(data: bytes) -> bytes:
    """The list of members at a zip file's end, if `data` has that end. An archive of documents holds theirs too."""
    end = data.rfind(b"PK\x05\x06")
    size = int.from_bytes(data[end + 12 : end + 16], "little")
    is_whole = 0 < size <= end and data.startswith(b"PK\x01\x02", end - size)
    return data[end - size : end] if is_whole else data


def by_text(start: str, media_type: str, path: str, *, tables: bool = True) -> str:
    """The format of a text. With `tables=False`, only its media type can make it a table."""
    subtype = media.essence(media_type).partition("/")[2]
    declared_jsonl = subtype in ("jsonl", "x-ndjson", "ndjson", "jsonlines")
    if declared_jsonl or media.is_json(media_type):
        return "jsonl" if _is_jsonl(start, declared=declared_jsonl) else "json"
    name = path.rpartition("/")[2].lower()
    extension = name.rpartition(".")[2] if "." in name else ""
    for kind, known in FORMATS.items():
        if subtype in known.subtypes or extension in known.extensions:
            return kind
    name_is_vague = extension in _GENERIC_EXTENSIONS or media.from_name(name) is None
    if _OPENS_JSON.match(start) and (name_is_vague or extension == "log") and _begins_as_json(start):
        return "jsonl" if _is_jsonl(start, declared=False) else "json"
    for kind, known in FORMATS.items():
        if name_is_vague and known.opening and re.match(known.opening, start[:_OPENING_CHARS]):
            return kind
    if tables and extension in _GENERIC_EXTENSIONS and layout.looks_like_a_table(start):
        return "text" if markdown.HAS_TABLE.search(start[:2000]) and start.lstrip().startswith("|") else "csv"
    return "text"


def _is_jsonl(start: str, *, declared: bool) -> bool:
    """Whether JSON has a value on each line. `declared` is whether its media type says so."""
    first_line, newline, rest = start.lstrip().partition("\n")
    plausibly_declared = declared and not first_line.startswith("[")
    if not newline:
        return plausibly_declared
    try:
        json.loads(first_line)
    except (ValueError, RecursionError):
        return plausibly_declared and first_line.strip() != "{"
    return bool(rest.strip()) or plausibly_declared


def _begins_as_json(start: str) -> bool:
    """A log's line may open with a bracket too, but then it does not go on as JSON for long."""
    text = start.lstrip()
    try:
        _, end = json.JSONDecoder().raw_decode(text)
    except json.JSONDecodeError as error:
        return error.pos > 200 or json_sample.ends_within_string(error) or error.pos >= len(text.rstrip())
    except (ValueError, RecursionError):
        return True
    rest_of_line = text[end:].partition("\n")[0]
    return not rest_of_line.strip()
