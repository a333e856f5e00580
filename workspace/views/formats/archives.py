"""The listing of a zip or tar archive, as CSV. No member is unpacked."""

from __future__ import annotations

import csv
import io
import tarfile
import zipfile
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import BinaryIO

from workspace.views.formats.document import Document, within_limit


def list_zip(stream: BinaryIO, name: str) -> Document:
    with zipfile.ZipFile(stream) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
    return _listing(((one.filename, one.file_size, _time(one.date_time)) for one in members), name)


def list_tar(stream: BinaryIO, name: str) -> Document:
    with tarfile.open(fileobj=stream, mode="r:", errors="replace") as archive:
        members = [member for member in archive if not member.isdir()]
    return _listing(((one.name, one.size, _time(one.mtime)) for one in members), name)


def _time(moment: float | tuple[int, int, int, int, int, int]) -> str:
    """A time that is no time, as some programs write, is left empty."""
    try:
        found = datetime(*moment) if isinstance(moment, tuple) else datetime.fromtimestamp(moment, UTC)
    except (ValueError, OverflowError, OSError):
        return ""
    return f"{found:%Y-%m-%d %H:%M}"


def _listing(members: Iterable[tuple[str, int, str]], name: str) -> Document:
    rows = list(members)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([("path", "bytes", "modified"), *rows])
    files = "1 file" if len(rows) == 1 else f"{len(rows):,} files"
    title = f"{files} of {sum(size for _, size, _ in rows):,} bytes"
    return Document(within_limit(text.getvalue(), name), title, gaps=["only the names of its files are read"])
