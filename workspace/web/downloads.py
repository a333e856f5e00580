"""A version's bytes, whole or in a range. Only images and PDFs are shown in place, and nothing may run script."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from workspace.store import media
from workspace.store.content.model import BLOCK_BYTES
from workspace.views.source import Source
from workspace.web.parameters import version_of

if TYPE_CHECKING:
    from workspace.api import Workspace

_RANGE = re.compile(r"bytes=([0-9]{0,18})-([0-9]{0,18})")
_INERT = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"


def download(request: Request, ws: Workspace) -> Response:
    artifact = version_of(request, ws)
    kind, proven = Source(ws._store.content, ws._reader.resolve(artifact)).signature or ("", "")
    is_svg = media.essence(artifact.media_type) == "image/svg+xml"
    media_type = proven if kind in ("image", "pdf") else "image/svg+xml" if is_svg else media.BYTES
    in_place = kind in ("image", "pdf") and "download" not in request.query_params
    headers = {
        "content-disposition": f"{'inline' if in_place else 'attachment'}; filename*=UTF-8''"
        + quote(artifact.path.rpartition("/")[2], safe=""),
        # Browsers show no PDF in a sandbox. Their viewers keep a PDF's script from the page by themselves.
        "content-security-policy": _INERT if kind == "pdf" else f"sandbox; {_INERT}",
        "accept-ranges": "bytes",
        "etag": f'"{artifact.ref}"',
    }
    start, end, status = 0, artifact.size, 200
    asked = _RANGE.fullmatch(request.headers.get("range", "").strip())
    if asked and any(asked.groups()) and request.headers.get("if-range", headers["etag"]) == headers["etag"]:
        start = int(asked[1]) if asked[1] else max(0, end - int(asked[2]))
        end, status = min(end, int(asked[2]) + 1) if asked[1] and asked[2] else end, 206
        if start >= end:
            return Response(None, 416, {"content-range": f"bytes */{artifact.size}"})
        headers["content-range"] = f"bytes {start}-{end - 1}/{artifact.size}"
    headers["content-length"] = str(end - start)
    body = _between(ws.open(artifact), start, start if request.method == "HEAD" else end)
    return StreamingResponse(body, status, headers, media_type)


def _between(stream: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    with stream:
        stream.seek(start)
        while start < end and (piece := stream.read(min(BLOCK_BYTES, end - start))):
            start += len(piece)
            yield piece
