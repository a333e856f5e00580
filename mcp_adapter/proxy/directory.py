"""The tools or prompts of several servers under one set of names."""

from __future__ import annotations

import asyncio
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NamedTuple

from mcp import Client, MCPError
from workspace.mcp_adapter.proxy.upstream import START_SECONDS, Upstream

_MAX_NAME_CHARS = 64
_MAX_PAGES = 1000
_AMONG_SEVERAL_SECONDS = 10.0


class Entry(NamedTuple):
    """A tool or a prompt, and the server that offers it."""

    upstream: Upstream
    item: Any


def wait_seconds(upstreams: list[Upstream]) -> float:
    """How long to wait for a server. Among several, a slow one must not hold up the rest."""
    return _AMONG_SEVERAL_SECONDS if len(upstreams) > 1 else START_SECONDS + 1


async def list_all(upstream: Upstream, kind: str) -> list[Any]:
    """All of a server's `tools`, `prompts`, `resources` or `resource_templates`."""

    async def pages(client: Client) -> list[Any]:
        capability = "resources" if kind == "resource_templates" else kind
        if not getattr(client.server_capabilities, capability):
            return []
        list_page = getattr(client, f"list_{kind}")
        items = []
        cursor = None
        for _ in range(_MAX_PAGES):
            page = await list_page(cursor=cursor)
            items += getattr(page, kind)
            cursor = page.next_cursor
            if not cursor:
                break
        return items

    return await upstream.ask(pages)


class Directory:
    """Owns what the upstream servers have listed, of tools or of prompts, and the names that the client sees.

    A name that is unique stays as it is. Any other becomes `server__name` for every server that has it. The longer
    form always works, and a name that has clashed once stays long, so none comes to mean another thing.
    """

    def __init__(
        self,
        kind: str,
        upstreams: list[Upstream],
        on_late: Callable[[], Awaitable[None]],
        reserved: Collection[str] = (),
    ) -> None:
        """`on_late` is called when a slow server's list arrives. `reserved` are names that are already taken."""
        self._kind = kind
        self._upstreams = upstreams
        self._on_late = on_late
        self._clashing = set(reserved)
        self._items: dict[Upstream, list[Any]] = {}
        self._entries: dict[str, Entry] = {}
        self._fetching: dict[Upstream, asyncio.Task[None]] = {}
        self._late: set[Upstream] = set()
        self.failures: dict[Upstream, str] = {}

    async def refresh(self) -> dict[str, Entry]:
        """A server that does not answer keeps what it listed last. A slow one is announced when it has answered."""
        for upstream in self._upstreams:
            if upstream not in self._fetching:
                self._fetching[upstream] = asyncio.create_task(self._fetch(upstream))
        awaited = [task for upstream, task in self._fetching.items() if upstream not in self._late]
        if awaited:
            await asyncio.wait(awaited, timeout=wait_seconds(self._upstreams))
        self._late = set(self._fetching)
        return self._assign_names()

    def _assign_names(self) -> dict[str, Entry]:
        """Index every entry by each name that works for it, and return them by the names that are listed."""
        entries: list[Entry] = []
        for upstream in self._upstreams:
            entries += [Entry(upstream, item) for item in self._items.get(upstream, ())]
        counts = Counter(entry.item.name for entry in entries)
        self._clashing |= {name for name, count in counts.items() if count > 1}
        listed = {}
        for entry in entries:
            name = _qualified_name(entry) if entry.item.name in self._clashing else entry.item.name
            listed[name] = entry
        self._entries = {_qualified_name(entry): entry for entry in entries} | listed
        return listed

    def names(self) -> set[str]:
        """The short and the long names of all that the servers have listed."""
        names = set()
        for upstream, items in self._items.items():
            for item in items:
                names.add(item.name)
                names.add(f"{upstream.name}__{item.name}")
        return names

    async def find(self, name: str) -> Entry | None:
        if name not in self._entries:
            await self.refresh()
        return self._entries.get(name)

    async def _fetch(self, upstream: Upstream) -> None:
        before = self._items.get(upstream)
        try:
            self._items[upstream] = await list_all(upstream, self._kind)
            self.failures.pop(upstream, None)
        except MCPError as error:
            self.failures[upstream] = error.message
        finally:
            del self._fetching[upstream]
        if upstream in self._late:
            self._late.discard(upstream)
            if self._items.get(upstream) != before:
                await self._on_late()

    def invalidate(self) -> None:
        self._entries = {}


def _qualified_name(entry: Entry) -> str:
    name = f"{entry.upstream.name}__{entry.item.name}"
    if len(name) <= _MAX_NAME_CHARS:
        return name
    suffix = f"_{zlib.crc32(name.encode()):08x}"
    return name[: _MAX_NAME_CHARS - len(suffix)] + suffix
