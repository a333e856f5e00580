"""Artifacts as MCP resources."""

from __future__ import annotations

import base64
import contextlib
from urllib.parse import quote

from mcp import MCPError, types
from workspace.mcp_adapter.tools.definitions import unescaped
from workspace.mcp_adapter.tools.read import IMAGE_BYTES

from workspace import InvalidInput, NotFound, Workspace, WorkspaceError
from workspace.store.paths import SCHEME

TEXT_BYTES = 64_000
PAGE = 100

TEMPLATE = types.ResourceTemplate(
    name="artifact", uri_template=f"{SCHEME}{{+target}}", description="A path, path@version or reference."
)


def uri_of(path: str) -> str:
    return SCHEME + quote(path)


def page(ws: Workspace, cursor: str | None) -> types.ListResourcesResult:
    try:
        found = ws.list(limit=PAGE + 1, after=cursor or None)
    except WorkspaceError as error:
        raise _as_mcp(error) from None
    resources = [
        types.Resource(
            name=one.path,
            uri=uri_of(one.path),
            description=one.description[:200] or None,
            mime_type=one.media_type,
            size=one.size,
        )
        for one in found[:PAGE]
    ]
    return types.ListResourcesResult(
        resources=resources, next_cursor=found[PAGE - 1].path if len(found) > PAGE else None
    )


def read(ws: Workspace, uri: str) -> types.ReadResourceResult:
    """The exact content where it is small enough, and else a preview that says what it is."""
    try:
        if not uri.startswith(SCHEME):
            raise NotFound(f"There is no resource {uri[:200]}.", f"artifacts are at {SCHEME}PATH.")
        artifact = ws.stat(unescaped(ws, uri))
        if artifact.size <= (
            IMAGE_BYTES if artifact.media_type.startswith(("image/", "application/pdf")) else TEXT_BYTES
        ):
            data = ws.get(artifact)
            with contextlib.suppress(UnicodeDecodeError):
                if b"\0" not in data and len(data) <= TEXT_BYTES:
                    text = types.TextResourceContents(uri=uri, mime_type=artifact.media_type, text=data.decode())
                    return types.ReadResourceResult(contents=[text])
            blob = types.BlobResourceContents(
                uri=uri, mime_type=artifact.media_type, blob=base64.b64encode(data).decode()
            )
            return types.ReadResourceResult(contents=[blob])
        preview = (
            f"[Too large to attach; this is a preview. Use workspace_read or workspace_query.]\n{ws.preview(artifact)}"
        )
    except WorkspaceError as error:
        raise _as_mcp(error) from None
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=uri, mime_type="text/plain", text=preview)]
    )


def _as_mcp(error: WorkspaceError) -> MCPError:
    return MCPError(
        types.INVALID_PARAMS if isinstance(error, NotFound | InvalidInput) else types.INTERNAL_ERROR, str(error)
    )
