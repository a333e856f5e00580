"""The tools or prompts of several servers under one set of names."""

from __future__ import annotations

import asyncio
import contextlib
import zlib
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from mcp import Client, MCPError
from workspace.mcp_adapter.upstream import Upstream

_LONGEST_NAME = 64
_PAGES = 1000


class Entry(NamedTuple):
    upstream: Upstream
    item: Any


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

    def __init__(self, kind: str, upstreams: list[Upstream], reserved: Collection[str] = ()) -> None:
        self._kind, self._upstreams, self._clashing = kind, upstreams, set(reserved)
        self._items: dict[Upstream, list[Any]] = {}
        self._entries: dict[str, Entry] = {}
        self.failures: list[str] = []

    async def refresh(self) -> dict[str, Entry]:
        """A server that does not answer keeps what it listed last."""
        self.failures = []

        async def fetch(upstream: Upstream) -> None:
            try:
                self._items[upstream] = await everything(upstream, self._kind)
            except MCPError as error:
                self.failures.append(error.message)

        await asyncio.gather(*map(fetch, self._upstreams))
        entries = [Entry(upstream, item) for upstream in self._upstreams for item in self._items.get(upstream, ())]
        self._clashing |= {name for name, count in Counter(entry.item.name for entry in entries).items() if count > 1}
        shown = {_qualified(one) if one.item.name in self._clashing else one.item.name: one for one in entries}
        self._entries = {**{_qualified(entry): entry for entry in entries}, **shown}
        return shown

    async def find(self, name: str) -> Entry | None:
        if name not in self._entries:
            with contextlib.suppress(MCPError):
                await self.refresh()
        return self._entries.get(name)

    def forget(self) -> None:
        self._entries = {}


def _qualified(entry: Entry) -> str:
    name = f"{entry.upstream.name}__{entry.item.name}"
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(name.encode()):08x}"
