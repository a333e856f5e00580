"""All that a server lists, however sloppily it pages."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from mcp import Client, MCPError, types
from workspace.mcp_adapter.proxy.repairs import CURSOR_KEY, FAULTS_KEY, Fault
from workspace.mcp_adapter.proxy.upstream import Upstream

_MAX_PAGES = 10_000
_MAX_PAGES_WITHOUT_NEWS = 100


class _Kind(NamedTuple):
    method: str
    capability: str
    identifier: str
    page_type: type[types.Result]


_KINDS = {
    "tools": _Kind("tools/list", "tools", "name", types.ListToolsResult),
    "prompts": _Kind("prompts/list", "prompts", "name", types.ListPromptsResult),
    "resources": _Kind("resources/list", "resources", "uri", types.ListResourcesResult),
    "resource_templates": _Kind(
        "resources/templates/list", "resources", "uri_template", types.ListResourceTemplatesResult
    ),
}


class Listing(NamedTuple):
    """A server's items, each once, and what was wrong with them."""

    items: list[Any]
    faults: list[Fault]


async def list_all(upstream: Upstream, kind: str, earlier: Sequence[Any] = ()) -> Listing:
    """All of a server's `tools`, `prompts`, `resources` or `resource_templates`.

    If the list breaks off after its first page, the `earlier` items that it has not reached stay in it.

    Raises:
        MCPError: There is not even a first page.
    """
    found: dict[str, Any] = {}
    faults: list[Fault] = []
    try:
        trouble = await _read_pages(upstream, kind, found, faults)
    except MCPError as error:
        if not found:
            raise
        trouble = error.message.partition("\n")[0][:300]
    if trouble:
        faults.append(Fault(None, f"Its list of {kind.replace('_', ' ')} may not be whole: {trouble.rstrip('.')}."))
        for item in earlier:
            found.setdefault(getattr(item, _KINDS[kind].identifier), item)
    faults = [Fault(item, f"Server {upstream.name}: {text}") for item, text in dict.fromkeys(faults)]
    for fault in faults:
        upstream.warn_once(fault.text)
    return Listing(list(found.values()), faults)


async def _read_pages(upstream: Upstream, kind: str, found: dict[str, Any], faults: list[Fault]) -> str | None:
    """Add each page to `found` and `faults`. Returns why it gave up before the end, if it did."""
    cursor: Any = None
    followed: set[str] = set()
    pages_without_news = 0
    for _ in range(_MAX_PAGES):
        try:
            page = await upstream.ask(partial(_page, kind=kind, cursor=cursor))
        except MCPError:
            if cursor is not None and not cursor:  # "" or 0, which is a cursor to some servers and the end to others
                return None
            raise
        if page is None:
            return None
        meta = page.meta or {}
        faults += [Fault(*fault) for fault in meta.get(FAULTS_KEY, ())]
        has_news = _add_items(getattr(page, kind), _KINDS[kind].identifier, found, faults)
        pages_without_news = 0 if has_news else pages_without_news + 1

        cursor = meta.get(CURSOR_KEY, page.next_cursor)
        # A server that keeps the position itself gives one cursor for every page, so a repeat alone is not the end.
        is_circle = json.dumps(cursor) in followed and not has_news
        if cursor is None or cursor is False or is_circle:
            return None
        if pages_without_news == _MAX_PAGES_WITHOUT_NEWS:
            return f"{_MAX_PAGES_WITHOUT_NEWS} pages in a row brought nothing new"
        followed.add(json.dumps(cursor))
    return f"it has more than {_MAX_PAGES:,} pages"


async def _page(client: Client, kind: str, cursor: Any) -> Any:
    if not getattr(client.server_capabilities, _KINDS[kind].capability):
        return None
    if isinstance(cursor, str | None):
        return await getattr(client, f"list_{kind}")(cursor=cursor)
    request = types.Request[dict[str, Any], str](method=_KINDS[kind].method, params={"cursor": cursor})
    return await client.session.send_request(request, _KINDS[kind].page_type)


def _add_items(items: list[Any], identifier: str, found: dict[str, Any], faults: list[Fault]) -> bool:
    """Returns whether any item was new."""
    before = len(found)
    for item in items:
        name = getattr(item, identifier)
        if found.setdefault(name, item) != item:
            faults.append(Fault(name, f"{name[:80]!r} is listed in more than one way. The first is offered."))
    return len(found) > before
