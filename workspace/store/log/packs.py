"""Packs: runs of segments joined into one object, so that a new host needs few requests. They can all be deleted."""

from __future__ import annotations

import re
from typing import NamedTuple

from workspace.backends.base import Storage

_NAME = re.compile(r"([0-9]{10})-([0-9]{10})-([0-9]+)\.jsonl")


class Pack(NamedTuple):
    first: int
    last: int
    seq: int
    """The change at which the log stood when the pack was begun."""
    size: int = 0
    """An empty pack says that its segments are too large to gain from one."""

    @property
    def name(self) -> str:
        return f"packs/{self.first:010d}-{self.last:010d}-{self.seq}.jsonl"


def listing(storage: Storage) -> list[Pack]:
    names = ((_NAME.fullmatch(stored.name), stored.size) for stored in storage.listing("packs"))
    return [Pack(int(name[1]), int(name[2]), int(name[3]), size) for name, size in names if name]


def worthwhile(packs: list[Pack], first: int, last: int | None) -> list[Pack]:
    """The packs to read, in order, for the segments from `first`: the longest, unless most of one is not needed."""
    chosen = []
    for pack in sorted(packs, key=lambda pack: (pack.first, -pack.last, -pack.seq)):
        needed = pack.last - max(first, pack.first) + 1
        if pack.size and needed > (pack.last - pack.first) / 16 and (last is None or pack.last <= last):
            chosen.append(pack)
            first = pack.last + 1
    return chosen
