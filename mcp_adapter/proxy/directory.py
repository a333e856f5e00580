"""The tools or prompts of several servers under one set of names."""

from __future__ import annotations

import asyncio
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NamedTuple

from mcp import Client, MCPError
from workspace.mcp_adapter.proxy.upstream import START_SECONDS, Upstream

_LONGEST_NAME = 64
_PAGES = 1000
_AMONG_SEVERAL_SECONDS = 10.0


class Entry(NamedTuple):
    upstream: Upstream
    item: Any


def patience(upstreams: list[Upstream]) -> float:
    """How long to wait for a server. Among several, a slow one must not hold up the rest."""
    return _AMONG_SEVERAL_SECONDS if len(upstreams) > 1 else START_SECONDS + 1


async def everything(upstream: Upstream, kind: str) -> list[Any]:
    """All of a server's `tools`, `prompts`, `resources` or `resource_templates`."""

    async def pages(client: Client) -> list[Any]:
        items, cursor = [], None
        for _ in range(_PAGES if getattr(client.server_capabilities, kind.replace("_template", "")) else 0):
            page = await getattr(client, f"list_{kind}")(cursor=cursor)
            items += getattr(page, kind)
            if not (cursor := page.next_cursor):
                break
        return items

    return await upstream.ask(pages)


class Directory:
    """A name that is unique stays as it is. Any other becomes `server__name` for every server that has it.

    The longer form always works, and a name that has clashed once stays long, so none comes to mean another thing.
    """

    def __init__(
        self,
        kind: str,
        upstreams: list[Upstream],
        on_late: Callable[[], Awaitable[None]],
        reserved: Collection[str] = (),
    ) -> None:
        self._kind, self._upstreams, self._on_late, self._clashing = kind, upstreams, on_late, set(reserved)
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
        if awaited := [task for upstream, task in self._fetching.items() if upstream not in self._late]:
            await asyncio.wait(awaited, timeout=patience(self._upstreams))
        self._late = set(self._fetching)
        entries = [Entry(upstream, item) for upstream in self._upstreams for item in self._items.get(upstream, ())]
        self._clashing |= {name for name, count in Counter(entry.item.name for entry in entries).items() if count > 1}
        shown = {_qualified(one) if one.item.name in self._clashing else one.item.name: one for one in entries}
        self._entries = {**{_qualified(entry): entry for entry in entries}, **shown}
        return shown

    def names(self) -> set[str]:
        """The short and the long names of all that the servers have listed."""
        pairs = ((upstream.name, item.name) for upstream, items in self._items.items() for item in items)
        return {name for server, own in pairs for name in (own, f"{server}__{own}")}

    async def find(self, name: str) -> Entry | None:
        if name not in self._entries:
            await self.refresh()
        return self._entries.get(name)

    async def _fetch(self, upstream: Upstream) -> None:
        before = self._items.get(upstream)
        try:
            self._items[upstream] = await everything(upstream, self._kind)
            self.failures.pop(upstream, None)
        except MCPError as error:
            self.failures[upstream] = error.message
        finally:
            del self._fetching[upstream]
        if upstream in self._late:
            self._late.discard(upstream)
            if self._items.get(upstream) != before:
                await self._on_late()

    def forget(self) -> None:
        self._entries = {}


def _qualified(entry: Entry) -> str:
    name = f"{entry.upstream.name}__{entry.item.name}"
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(name.encode()):08x}"
