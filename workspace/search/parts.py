"""The index's table of parts. Text leaves a tantivy index only when it is rebuilt, so no part may be large.

A path belongs to the part whose name its salted hash begins with, in binary. An erasure names the same hashes, so it
tells every host which parts to throw away without telling it the paths.
"""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import time
from collections.abc import Collection, Generator, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from workspace.backends import ownership
from workspace.backends.database import Damaged
from workspace.backends.oslock import LOCK_TIMEOUT, OsLock
from workspace.backends.system import when_free
from workspace.errors import Unavailable
from workspace.search import progress
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import ErasureIntent
from workspace.store.catalog.rows import pack, unpack
from workspace.store.store import Store

TABLE = "parts"

FILES = "files"
RECORDS = "records"
"""Memories, actions and tasks have an index of their own, so that a search of them never waits for files."""


class Part(NamedTuple):
    """One tantivy index, which holds some of the paths."""

    folder: str
    """Never used twice, so that nobody takes a rebuilt part for the one that it has open."""
    weight: int
    """All that was ever added to it, in units of a short text."""


@dataclass
class Table:
    """Owns the file that says which parts an index has, and which state of the log they show.

    Every release purges every index in the cache when it erases, so the file's form must stay.
    """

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
        """The saved table, or an empty one if that is missing, damaged or another workspace's.

        Any other failure is raised, since an empty table would have all the parts deleted.
        """
        lasting = (FileNotFoundError, NotADirectoryError, PermissionError, Damaged)
        with contextlib.suppress(*lasting), open(f"{directory}/{TABLE}", "rb") as file:
            saved_salt, seq, anchor, purged, saved_parts = unpack(file.read())
            if saved_salt == salt:
                parts = {name: Part(*part) if part else None for name, part in saved_parts.items()}
                return cls(salt, seq, anchor, purged, parts)
        return cls(salt)

    def save(self, directory: str, building: Collection[str] = ()) -> None:
        """Replace the saved table, and delete the folders that it no longer names and that are not being built."""
        parts = {name: tuple(part) if part else None for name, part in self.parts.items()}
        with open(f"{directory}/{TABLE}.new", "wb") as file:
            file.write(pack((self.salt, self.seq, self.anchor, self.purged, parts)))
        ownership.share_files(directory)
        when_free(partial(os.replace, f"{directory}/{TABLE}.new", f"{directory}/{TABLE}"))
        for folder in self.unused(directory, building):
            shutil.rmtree(folder, ignore_errors=True)

    def copy(self) -> Table:
        return replace(self, parts=dict(self.parts))

    def folders(self) -> set[str]:
        return {part.folder for part in self.parts.values() if part}

    def unused(self, directory: str, building: Collection[str] = ()) -> list[str]:
        names = set(os.listdir(directory)) - self.folders() - set(building)
        return [f"{directory}/{name}" for name in names if os.path.isdir(f"{directory}/{name}")]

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
def locked(directory: str, *, wait: bool = True) -> Iterator[bool]:
    """Hold the lock on an index, and give whether it was got. It waits as long as the holder shows signs of life."""
    local = os.path.dirname(os.path.dirname(directory))
    lock = OsLock(f"{local}/locks/{'index-records' if directory.endswith(RECORDS) else 'index'}.lock")
    is_held = lock.acquire(0)
    if wait and not is_held:
        is_held = _wait_for(lock, local, directory.endswith(RECORDS))
    try:
        yield is_held
    finally:
        lock.release()


def _wait_for(lock: OsLock, local: str, is_for_records: bool) -> bool:
    """One lock covers the indexes of files that differ by release and by extra, so the holder may be in any."""
    reporter = progress.Reporter()
    previous = None
    since = time.monotonic()
    while not lock.acquire(progress.BEAT_SECONDS, pause=0.005):
        directories = [one for one in _directories(local) if one.endswith(RECORDS) == is_for_records]
        beats = list(map(progress.last_beat, directories))
        signs = (beats, list(map(_last_change, directories)))
        if signs != previous:
            previous, since = signs, time.monotonic()
            reporter.report(max(beats, default="").partition("\n")[0])
        elif time.monotonic() - since >= LOCK_TIMEOUT:
            raise Unavailable(
                f"Another process has been indexing for {LOCK_TIMEOUT:.0f} s with no progress.",
                "resume or end any suspended process that uses this workspace, then try again.",
            )
    return True


def _last_change(directory: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.stat(directory).st_mtime_ns
    return None


def _directories(local: str) -> list[str]:
    return glob.glob(f"{glob.escape(local)}/cache/index*")


def _each_locked(store: Store) -> Generator[str, None, None]:
    """Every index on this host, under its lock. One that is only just being begun is waited for too."""
    for subject in (RECORDS, FILES):
        with locked(f"{store.storage.local}/cache/{subject}"):
            yield from (
                one for one in _directories(store.storage.local) if one.endswith(RECORDS) == (subject == RECORDS)
            )


def purge(store: Store) -> None:
    """Throw away the parts that may hold erased text, in every index on this host. A search builds them again."""
    with contextlib.closing(_each_locked(store)) as directories:
        for directory in directories:
            table = Table.load(directory, store.salt)
            table.drop_erased(store.read_cached(partial(_erasures_since, seq=table.purged)))
            with contextlib.suppress(FileNotFoundError):
                table.save(directory)


def undeleted(store: Store) -> list[str]:
    """Under the locks, or a part that is being built would count."""
    with contextlib.closing(_each_locked(store)) as directories:
        return [folder for one in directories for folder in Table.load(one, store.salt).unused(one)]


def _erasures_since(catalog: Catalog, seq: int) -> list[ErasureIntent]:
    return catalog.erasures.to_purge(seq)
