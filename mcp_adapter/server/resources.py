"""Artifacts as MCP resources."""

from __future__ import annotations

import base64
import contextlib
from urllib.parse import quote

from mcp import MCPError, types
from workspace.mcp_adapter.tools.definitions import unescape_target
from workspace.mcp_adapter.tools.read import IMAGE_BYTES

from workspace import Artifact, InvalidInput, NotFound, Workspace, WorkspaceError
from workspace.store.paths import SCHEME

TEXT_BYTES = 64_000
PAGE_SIZE = 100

TEMPLATE = types.ResourceTemplate(
    name="artifact", uri_template=f"{SCHEME}{{+target}}", description="A path, path@version or reference."
)


def uri_of(path: str) -> str:
    return SCHEME + quote(path)


def list_page(ws: Workspace, cursor: str | None) -> types.ListResourcesResult:
    try:
        found = ws.list(limit=PAGE_SIZE + 1, after=cursor or None)
    except WorkspaceError as error:
        raise _mcp_error(error) from None
    resources = [
        types.Resource(
            name=artifact.path,
            uri=uri_of(artifact.path),
            description=artifact.description[:200] or None,
            mime_type=artifact.media_type,
            size=artifact.size,
        )
        for artifact in found[:PAGE_SIZE]
    ]
    next_cursor = found[PAGE_SIZE - 1].path if len(found) > PAGE_SIZE else None
    return types.ListResourcesResult(resources=resources, next_cursor=next_cursor)


def read(ws: Workspace, uri: str) -> types.ReadResourceResult:
    """The exact content where it is small enough, and else a preview that says what it is."""
    try:
        if not uri.startswith(SCHEME):
            raise NotFound(f"There is no resource {uri[:200]}.", f"artifacts are at {SCHEME}PATH.")
        artifact = ws.stat(unescape_target(ws, uri))
        return types.ReadResourceResult(contents=[_contents(ws, artifact, uri)])
    except WorkspaceError as error:
        raise _mcp_error(error) from None


def _contents(ws: Workspace, artifact: Artifact, uri: str) -> types.TextResourceContents | types.BlobResourceContents:
    is_visual = artifact.media_type.startswith(("image/", "application/pdf"))
    max_bytes = IMAGE_BYTES if is_visual else TEXT_BYTES
    if artifact.size > max_bytes:
        note = "[Too large to attach; this is a preview. Use workspace_read or workspace_query.]"
        return types.TextResourceContents(uri=uri, mime_type="text/plain", text=f"{note}\n{ws.preview(artifact)}")
    data = ws.get(artifact)
    if b"\0" not in data and len(data) <= TEXT_BYTES:
        with contextlib.suppress(UnicodeDecodeError):
            return types.TextResourceContents(uri=uri, mime_type=artifact.media_type, text=data.decode())
    return types.BlobResourceContents(uri=uri, mime_type=artifact.media_type, blob=base64.b64encode(data).decode())


def _mcp_error(error: WorkspaceError) -> MCPError:
    code = types.INVALID_PARAMS if isinstance(error, NotFound | InvalidInput) else types.INTERNAL_ERROR
    return MCPError(code, str(error))
