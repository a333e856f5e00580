"""The index's table of parts. Text leaves a tantivy index only when it is rebuilt, so no part may be large.

A path belongs to the part whose name its salted hash begins with, in binary. An erasure names the same hashes, so it
tells every host which parts to throw away without telling it the paths.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from workspace.backends.database import Damaged
from workspace.backends.oslock import LOCK_TIMEOUT, OsLock
from workspace.errors import Unavailable
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import ErasureIntent
from workspace.store.catalog.rows import pack, unpack
from workspace.store.store import Store

TABLE = "parts"


class Part(NamedTuple):
    folder: str
    """Never used twice, so that nobody takes a rebuilt part for the one that it has open."""
    weight: int
    """All that was ever added to it, in units of a short text."""


@dataclass
class Table:
    salt: str
    seq: int = 0
    """Every part that exists has the heads as they were at this change."""
    anchor: str = ""
    """What that change concerns, by which a log that went backwards is noticed."""
    purged: int = 0
    """The last erasure whose parts were thrown away."""
    parts: dict[str, Part | None] = field(default_factory=lambda: {"": None})

    @classmethod
    def load(cls, directory: str, salt: str) -> Table:
        with contextlib.suppress(OSError, Damaged), open(f"{directory}/{TABLE}", "rb") as file:
            found, seq, anchor, purged, parts = unpack(file.read())
            if found == salt:
                return cls(salt, seq, anchor, purged, {name: part and Part(*part) for name, part in parts.items()})
        return cls(salt)

    def save(self, directory: str) -> None:
        """Also deletes whatever is no part any more."""
        parts = {name: part and tuple(part) for name, part in self.parts.items()}
        with open(f"{directory}/{TABLE}.new", "wb") as file:
            file.write(pack((self.salt, self.seq, self.anchor, self.purged, parts)))
        os.replace(f"{directory}/{TABLE}.new", f"{directory}/{TABLE}")
        for name in set(os.listdir(directory)) - {TABLE, *(part.folder for part in self.parts.values() if part)}:
            shutil.rmtree(f"{directory}/{name}", ignore_errors=True)

    def part_of(self, path_hash: str) -> str:
        digits = bits(path_hash)
        return next(digits[:length] for length in range(len(digits) + 1) if digits[:length] in self.parts)

    def drop_erased(self, intents: list[ErasureIntent]) -> None:
        for intent in intents:
            hit = map(self.part_of, intent.paths) if intent.salt == self.salt else list(self.parts)
            self.parts.update(dict.fromkeys(hit))
            self.purged = max(self.purged, intent.seq)


def bits(path_hash: str) -> str:
    return f"{int(path_hash[:8], 16):032b}"


@contextlib.contextmanager
def locked(store: Store) -> Iterator[None]:
    """Waits for as long as the holder makes progress."""
    lock, seen = OsLock(f"{store.storage.local}/locks/index.lock"), None
    while not lock.acquire(LOCK_TIMEOUT):
        if seen == (seen := [Table.load(directory, store.salt) for directory in _directories(store)]):
            raise Unavailable(
                f"Another process has been indexing for {LOCK_TIMEOUT:.0f} s with no progress.",
                "resume or end any suspended process that uses this workspace, then try again.",
            )
    try:
        yield
    finally:
        lock.release()


def _directories(store: Store) -> list[str]:
    return glob.glob(f"{glob.escape(store.storage.local)}/cache/index*")


def purge(store: Store) -> None:
    """Throw away the parts that may hold erased text, in every index on this host. A search builds them again."""
    with locked(store):
        for directory in _directories(store):
            table = Table.load(directory, store.salt)
            table.drop_erased(store.read_cached(partial(_since, seq=table.purged)))
            with contextlib.suppress(FileNotFoundError):
                table.save(directory)


def _since(catalog: Catalog, seq: int) -> list[ErasureIntent]:
    return catalog.erasures.since(seq)
