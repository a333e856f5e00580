"""The tools or prompts of several servers under one set of names."""

from __future__ import annotations

import asyncio
import itertools
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NamedTuple

from mcp import MCPError
from workspace.mcp_adapter.proxy.listing import list_all
from workspace.mcp_adapter.proxy.repairs import Fault
from workspace.mcp_adapter.proxy.upstream import START_SECONDS, Upstream

_MAX_NAME_CHARS = 64
_AMONG_SEVERAL_SECONDS = 10.0


class Entry(NamedTuple):
    """A tool or a prompt, and the server that offers it."""

    upstream: Upstream
    item: Any


def wait_seconds(upstreams: list[Upstream]) -> float:
    """How long to wait for a server. Among several, a slow one must not hold up the rest."""
    return _AMONG_SEVERAL_SECONDS if len(upstreams) > 1 else START_SECONDS + 1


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
        self._long_names: dict[tuple[str, str], str] = {}
        """By server and short name, for all that have ever been listed by their long names."""
        self._faults: dict[Upstream, list[Fault]] = {}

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
        self._clashing |= counts.keys() & self._long_names.values()
        taken = {*counts, *self._clashing, *self._long_names.values()}
        listed = {}
        for entry in entries:
            name = self._long_name(entry, taken) if entry.item.name in self._clashing else entry.item.name
            listed[name] = entry
        self._entries = {_qualified_name(entry): entry for entry in entries} | listed
        return listed

    def _long_name(self, entry: Entry, taken: set[str]) -> str:
        """`server__name`, with a number if another has that name, as the tools of a proxy behind this one may."""
        key = (entry.upstream.name, entry.item.name)
        if key not in self._long_names:
            numbered = (_qualified_name(entry, f"_{number}") for number in itertools.count(2))
            candidates = itertools.chain([_qualified_name(entry)], numbered)
            self._long_names[key] = next(name for name in candidates if name not in taken)
            taken.add(self._long_names[key])
        return self._long_names[key]

    def reasons_for_missing(self, name: str) -> list[str]:
        """What was wrong with the item of this name, or with a server's list as a whole."""
        reasons = []
        for upstream, faults in self._faults.items():
            names = (None, name, name.removeprefix(f"{upstream.name}__"))
            reasons += [fault.text for fault in faults if fault.item in names]
        return reasons

    def names(self) -> set[str]:
        """The short and the long names of all that the servers have listed."""
        names = set()
        for upstream, items in self._items.items():
            for item in items:
                names.add(item.name)
                names.add(f"{upstream.name}__{item.name}")
        return names

    async def find(self, name: str) -> Entry | None:
        """The entry that a short or long name stands for. An unknown name has the servers asked again."""
        if name not in self._entries:
            await self.refresh()
        return self._entries.get(name)

    async def _fetch(self, upstream: Upstream) -> None:
        before = self._items.get(upstream)
        try:
            self._items[upstream], self._faults[upstream] = await list_all(upstream, self._kind, before or ())
        except MCPError as error:
            text = f"The server {upstream.name} did not list its {self._kind}: {error.message[:500]}"
            self._faults[upstream] = [Fault(None, text)]
            upstream.warn_once(text)
        finally:
            del self._fetching[upstream]
        if upstream in self._late:
            self._late.discard(upstream)
            if self._items.get(upstream) != before:
                await self._on_late()

    def invalidate(self) -> None:
        """Have the next `find` ask the servers again."""
        self._entries = {}


def _qualified_name(entry: Entry, ending: str = "") -> str:
    name = f"{entry.upstream.name}__{entry.item.name}{ending}"
    if len(name) <= _MAX_NAME_CHARS:
        return name
    suffix = f"_{zlib.crc32(name.encode()):08x}"
    return name[: _MAX_NAME_CHARS - len(suffix)] + suffix
