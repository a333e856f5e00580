"""Which format a file has. What its bytes show counts for more than its name."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from workspace.store import media
from workspace.views.formats import json_sample, layout

_SIGNATURES = [
    (re.compile(pattern, re.DOTALL), kind, media_type)
    for pattern, kind, media_type in (
        (rb"\s*%PDF-\d", "pdf", "application/pdf"),
        (rb"PAR1[\x00-\x1f]", "parquet", "application/vnd.apache.parquet"),
        (rb"PK\x03\x04.*?word/document", "docx", media.from_name(".docx")),
        (rb"PK\x03\x04.*?xl/workbook", "xlsx", media.from_name(".xlsx")),
        (rb"PK\x03\x04", "binary", "application/zip"),
        (rb"\x1f\x8b\x08", "binary", "application/gzip"),
        (rb"\x89PNG\r\n", "image", "image/png"),
        (rb"\xff\xd8\xff", "image", "image/jpeg"),
        (rb"GIF8[79]a", "image", "image/gif"),
        (rb"RIFF....WEBP", "image", "image/webp"),
        (rb"II\*\x00|MM\x00\*", "image", "image/tiff"),
        (rb"BM....\x00\x00\x00\x00", "image", "image/bmp"),
        (rb"....ftypavif", "image", "image/avif"),
    )
]
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_BY_SUBTYPE = {"csv": "csv", "tab-separated-values": "csv", "markdown": "markdown", "html": "html", "xhtml+xml": "html"}
_GENERIC_EXTENSIONS = ("", "txt", "dat", "bin", "out", "tab", "psv", "xls")
_OPENS_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\]{\["]|(-?[0-9][0-9.eE+-]*|true|false|null)\s*(,|\]\s*$)))')
_OPENS_HTML = re.compile(r"\s*(<!--.*?-->\s*)?<(!doctype html|html)", re.IGNORECASE | re.DOTALL)


class Signature(NamedTuple):
    format: str
    media_type: str


def by_signature(start: bytes, path: str) -> Signature | None:
    """What a file's first bytes prove it to be, if anything."""
    if start.startswith(_OLD_OFFICE) and path.lower().endswith(".xls"):
        return Signature("xlsx", "application/vnd.ms-excel")
    for pattern, kind, media_type in _SIGNATURES:
        if pattern.match(start):
            return Signature(kind, media_type or "")
    return None


def by_text(start: str, media_type: str, path: str, *, tables: bool = True) -> str:
    """The format of a text. With `tables=False`, only its media type can make it a table."""
    subtype = media.essence(media_type).partition("/")[2]
    declared_jsonl = subtype in ("jsonl", "x-ndjson", "ndjson", "jsonlines")
    if declared_jsonl or media.is_json(media_type):
        return "jsonl" if _is_jsonl(start, declared=declared_jsonl) else "json"
    if subtype in _BY_SUBTYPE:
        return _BY_SUBTYPE[subtype]
    name = path.rpartition("/")[2].lower()
    extension = name.rpartition(".")[2] if "." in name else ""
    name_is_vague = extension in _GENERIC_EXTENSIONS or media.from_name(name) is None
    if _OPENS_JSON.match(start) and (name_is_vague or extension == "log") and _begins_as_json(start):
        return "jsonl" if _is_jsonl(start, declared=False) else "json"
    if name_is_vague and _OPENS_HTML.match(start[:2000]):
        return "html"
    if tables and extension in _GENERIC_EXTENSIONS and layout.looks_like_a_table(start):
        return "csv"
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
