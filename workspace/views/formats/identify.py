"""Which format a file has. Its bytes are believed before its name."""

from __future__ import annotations

import json
import re

from workspace.store import media
from workspace.views.formats import layout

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
_BY_TYPE = {"csv": "csv", "tab-separated-values": "csv", "markdown": "markdown", "html": "html", "xhtml+xml": "html"}
_SAYING_NOTHING = ("", "txt", "dat", "bin", "out", "tab", "psv", "xls")
_OPENS_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*([\]{\["]|(-?[0-9][0-9.eE+-]*|true|false|null)\s*(,|\]\s*$)))')


def by_signature(start: bytes, path: str) -> tuple[str, str] | None:
    if start.startswith(_OLD_OFFICE) and path.lower().endswith(".xls"):
        return "xlsx", "application/vnd.ms-excel"
    return next(((kind, media_type or "") for mark, kind, media_type in _SIGNATURES if mark.match(start)), None)


def by_text(start: str, media_type: str, path: str, *, tables: bool = True) -> str:
    subtype = media.essence(media_type).partition("/")[2]
    named_lines = subtype in ("jsonl", "x-ndjson", "ndjson", "jsonlines")
    if named_lines or media.is_json(media_type):
        return _json_or_lines(start, named_lines)
    if subtype in _BY_TYPE:
        return _BY_TYPE[subtype]
    name = path.rpartition("/")[2].lower()
    extension = name.rpartition(".")[2] if "." in name else ""
    vague = extension in _SAYING_NOTHING or media.from_name(name) is None
    if _OPENS_JSON.match(start) and (vague or extension == "log") and _begins_as_json(start):
        return _json_or_lines(start, named_lines=False)
    if vague and re.match(r"\s*(<!--.*?-->\s*)?<(!doctype html|html)", start[:2000], re.IGNORECASE | re.DOTALL):
        return "html"
    return "csv" if tables and extension in _SAYING_NOTHING and layout.looks_like_a_table(start) else "text"


def _json_or_lines(start: str, named_lines: bool) -> str:
    first, newline, rest = start.lstrip().partition("\n")
    if not newline:
        return "jsonl" if named_lines and not first.startswith("[") else "json"
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return "jsonl" if named_lines and first.strip() not in ("[", "{") and not first.startswith("[") else "json"
    return "jsonl" if rest.strip() or (named_lines and not first.startswith("[")) else "json"


def _begins_as_json(start: str) -> bool:
    """A log's line may open with a bracket too, but then it does not go on as JSON for long."""
    try:
        end = json.JSONDecoder().raw_decode(start.lstrip())[1]
    except json.JSONDecodeError as error:
        return error.pos > 200 or error.msg.startswith("Unterminated") or error.pos >= len(start.strip())
    except (ValueError, RecursionError):
        return True
    return not start.lstrip()[end:].partition("\n")[0].strip()
