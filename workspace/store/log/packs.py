"""Packs: runs of segments joined into one object, so that a new host needs few requests. They can all be deleted."""

from __future__ import annotations

import re
from typing import NamedTuple

from workspace.backends.base import Storage

_NAME = re.compile(r"([0-9]{10})-([0-9]{10})-([0-9]+)\.jsonl")


class Pack(NamedTuple):
    """A copy of the segments from `first` to `last`."""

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
    packs = []
    for stored in storage.listing("packs"):
        if found := _NAME.fullmatch(stored.name):
            first, last, seq = map(int, found.groups())
            packs.append(Pack(first, last, seq, stored.size))
    return packs


def worthwhile(packs: list[Pack], first: int, last: int | None) -> list[Pack]:
    """The packs to read, in order, for the segments from `first`: the longest, unless most of one is not needed."""
    chosen = []
    for pack in sorted(packs, key=lambda pack: (pack.first, -pack.last, -pack.seq)):
        needed = pack.last - max(first, pack.first) + 1
        saves_requests = needed > (pack.last - pack.first) / 16
        in_range = last is None or pack.last <= last
        if pack.size and saves_requests and in_range:
            chosen.append(pack)
            first = pack.last + 1
    return chosen
