"""A version's bytes, whole or in a range. Only images and PDFs are shown in place, and nothing may run script."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import BinaryIO
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from workspace.api import Workspace, access_of
from workspace.store import media
from workspace.store.content.model import BLOCK_BYTES
from workspace.web.parameters import requested_version

_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_NO_SCRIPT = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"


def download(request: Request, ws: Workspace) -> Response:
    artifact = requested_version(request, ws)
    # The bytes decide what is shown in place, since whoever writes a file can give it any media type.
    access = access_of(ws)
    kind, sniffed_type = access.views.source(access.resolve(artifact)).signature or ("", "")
    disposition = "attachment"
    if kind in ("image", "pdf"):
        media_type = sniffed_type
        if "download" not in request.query_params:
            disposition = "inline"
    elif media.essence(artifact.media_type) == "image/svg+xml":
        media_type = "image/svg+xml"
    else:
        media_type = media.BYTES

    file_name = quote(artifact.path.rpartition("/")[2], safe="")
    headers = {
        "content-disposition": f"{disposition}; filename*=UTF-8''{file_name}",
        # Browsers show no PDF in a sandbox. Their viewers keep a PDF's script from the page by themselves.
        "content-security-policy": _NO_SCRIPT if kind == "pdf" else f"sandbox; {_NO_SCRIPT}",
        "accept-ranges": "bytes",
        "etag": f'"{artifact.ref}"',
    }
    status = 200
    start, end = 0, artifact.size
    if requested := _requested_range(request, artifact.size, headers["etag"]):
        start, end = requested
        if start >= end:
            return Response(None, 416, {"content-range": f"bytes */{artifact.size}"})
        status = 206
        headers["content-range"] = f"bytes {start}-{end - 1}/{artifact.size}"
    headers["content-length"] = str(end - start)
    length = 0 if request.method == "HEAD" else end - start
    return StreamingResponse(_chunks(ws.open(artifact), start, length), status, headers, media_type)


def _requested_range(request: Request, size: int, etag: str) -> tuple[int, int] | None:
    """The start, and the end past the last byte. `None` if the whole file is to be sent."""
    match = _RANGE.fullmatch(request.headers.get("range", "").strip())
    if match is None or request.headers.get("if-range", etag) != etag:
        return None
    first, last = match.groups()
    if first and last:
        return int(first), min(size, int(last) + 1)
    if first:
        return int(first), size
    if last:  # `bytes=-500` is the last 500
        return max(0, size - int(last)), size
    return None


def _chunks(stream: BinaryIO, start: int, length: int) -> Iterator[bytes]:
    with stream:
        stream.seek(start)
        while length > 0:
            chunk = stream.read(min(BLOCK_BYTES, length))
            if not chunk:
                return
            length -= len(chunk)
            yield chunk
