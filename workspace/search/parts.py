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
    """One tantivy index, which holds some of the paths."""

    folder: str
    """Never used twice, so that nobody takes a rebuilt part for the one that it has open."""
    weight: int
    """All that was ever added to it, in units of a short text."""


@dataclass
class Table:
    """Owns the file that says which parts an index has, and which state of the log they show."""

    salt: str
    seq: int = 0
    """Every part that exists has the heads as they were at this change."""
    anchor: str = ""
    """What that change concerns, by which a log that went backwards is noticed."""
    purged: int = 0
    """The last erasure whose parts were thrown away."""
    parts: dict[str, Part | None] = field(default_factory=lambda: {"": None})
    """By the binary digits that their paths' hashes begin with. `None` is a part that has yet to be built."""

    @classmethod
    def load(cls, directory: str, salt: str) -> Table:
        """The saved table, or an empty one if that is missing, damaged or another workspace's."""
        with contextlib.suppress(OSError, Damaged), open(f"{directory}/{TABLE}", "rb") as file:
            saved_salt, seq, anchor, purged, saved_parts = unpack(file.read())
            if saved_salt == salt:
                parts = {name: Part(*part) if part else None for name, part in saved_parts.items()}
                return cls(salt, seq, anchor, purged, parts)
        return cls(salt)

    def save(self, directory: str) -> None:
        """Replace the saved table, and delete the folders that it no longer names."""
        parts = {name: tuple(part) if part else None for name, part in self.parts.items()}
        with open(f"{directory}/{TABLE}.new", "wb") as file:
            file.write(pack((self.salt, self.seq, self.anchor, self.purged, parts)))
        os.replace(f"{directory}/{TABLE}.new", f"{directory}/{TABLE}")
        in_use = {part.folder for part in self.parts.values() if part}
        for name in set(os.listdir(directory)) - in_use - {TABLE}:
            shutil.rmtree(f"{directory}/{name}", ignore_errors=True)

    def part_of(self, path_hash: str) -> str:
        """The name of the part that a path belongs to."""
        digits = bits(path_hash)
        return next(digits[:length] for length in range(len(digits) + 1) if digits[:length] in self.parts)

    def drop_erased(self, intents: list[ErasureIntent]) -> None:
        """Mark the parts that may hold erased text as yet to be built."""
        for intent in intents:
            if intent.salt == self.salt:
                affected = [self.part_of(path_hash) for path_hash in intent.paths]
            else:  # its hashes say nothing about this table's
                affected = list(self.parts)
            self.parts.update(dict.fromkeys(affected))
            self.purged = max(self.purged, intent.seq)


def bits(path_hash: str) -> str:
    return f"{int(path_hash[:8], 16):032b}"


@contextlib.contextmanager
def locked(store: Store) -> Iterator[None]:
    """Hold the lock on this host's indexes. Waits for as long as another holder makes progress."""
    lock = OsLock(f"{store.storage.local}/locks/index.lock")
    previous = None
    while not lock.acquire(LOCK_TIMEOUT):
        tables = [Table.load(directory, store.salt) for directory in _directories(store)]
        if tables == previous:
            raise Unavailable(
                f"Another process has been indexing for {LOCK_TIMEOUT:.0f} s with no progress.",
                "resume or end any suspended process that uses this workspace, then try again.",
            )
        previous = tables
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
            table.drop_erased(store.read_cached(partial(_erasures_since, seq=table.purged)))
            with contextlib.suppress(FileNotFoundError):
                table.save(directory)


def _erasures_since(catalog: Catalog, seq: int) -> list[ErasureIntent]:
    return catalog.erasures.to_purge(seq)
