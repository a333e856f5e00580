"""Media types, from the names of files."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

from workspace.errors import InvalidInput
from workspace.store import checks

JSON = "application/json"
TEXT = "text/plain"
BYTES = "application/octet-stream"

_OFFICE = "application/vnd.openxmlformats-officedocument"
_WELL_FORMED = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+(\s*;[ -~]*)?", re.ASCII)

# The common ones, which spares reading the system's tables, and those that Python's table lacks in some versions.
_BY_EXTENSION = {
    "csv": "text/csv",
    "docx": f"{_OFFICE}.wordprocessingml.document",
    "eml": "message/rfc822",
    "gz": "application/gzip",
    "html": "text/html",
    "json": JSON,
    "jsonl": "application/jsonl",
    "log": TEXT,
    "md": "text/markdown",
    "ndjson": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
    "pptx": f"{_OFFICE}.presentationml.presentation",
    "toml": "application/toml",
    "txt": TEXT,
    "webp": "image/webp",
    "xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    "yaml": "application/yaml",
    "yml": "application/yaml",
}


def from_name(path: str) -> str | None:
    """The media type of a file's extension, if it is known."""
    name = path.rpartition("/")[2].lower()
    if "." not in name:
        return None
    extension = name.rpartition(".")[2]
    return _BY_EXTENSION.get(extension) or _pythons_table().get(f".{extension}")


def checked(media_type: object) -> str:
    text = checks.name(media_type, "media type")
    if not _WELL_FORMED.fullmatch(text):
        raise InvalidInput(f"{text!r} is not a media type.", "pass one such as `text/csv` or `text/csv; charset=gbk`.")
    return text


def essence(media_type: str) -> str:
    """The type without its parameters."""
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


@functools.cache
def _pythons_table() -> Mapping[str, str]:
    import mimetypes

    return mimetypes.MimeTypes().types_map[True]  # a new instance leaves out this machine's own tables
