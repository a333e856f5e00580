"""Where the parts of an index are kept: in the host's cache, or else in this process's memory."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import threading
import zlib
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager
from typing import Protocol

import orjson
import tantivy

from workspace.backends import ownership
from workspace.backends.system import on_fork
from workspace.search import parts, progress
from workspace.search.analysis import ANALYSER, analyser
from workspace.search.parts import Table
from workspace.search.schema import schema

_SEGMENT_FILE = re.compile(r"[0-9a-f]{32}\.")
_SEGMENT_ENDINGS = ("idx", "pos", "term", "store", "fieldnorm")


class Shelf(Protocol):
    """The table and the parts of one index. Only the holder of its lock changes them."""

    def locked(self, *, wait: bool = True) -> AbstractContextManager[bool]:
        """Gives whether the lock was got, as it always is with `wait`."""

    def reporting(self, total: int) -> AbstractContextManager[progress.Tally]:
        """Around work on so many artifacts, to show that it advances."""

    def table(self) -> Table: ...

    def save(self, table: Table, building: Collection[str] = ()) -> None:
        """Replace the table, and delete the parts that it does not name and that are not being built."""

    def stamp(self, folder: str = "") -> object:
        """Changes with each commit to a part or, with no folder, with the table."""

    def create(self, folder: str) -> tantivy.Index: ...

    def open(self, folder: str) -> tantivy.Index: ...

    def publish(self, folder: str) -> None:
        """After a commit."""


class DiskShelf:
    """A folder in the cache, which the host's processes share. They read it with no lock."""

    def __init__(self, directory: str, salt: str) -> None:
        self.directory = directory
        self._salt = salt

    def locked(self, *, wait: bool = True) -> AbstractContextManager[bool]:
        return parts.locked(self.directory, wait=wait)

    def reporting(self, total: int) -> AbstractContextManager[progress.Tally]:
        return progress.reporting(total, self.directory)

    def table(self) -> Table:
        return Table.load(self.directory, self._salt)

    def save(self, table: Table, building: Collection[str] = ()) -> None:
        ownership.make_directories(self.directory)
        table.save(self.directory, building)

    def stamp(self, folder: str = "") -> object:
        try:
            status = os.stat(f"{self.directory}/{folder}/meta.json" if folder else f"{self.directory}/{parts.TABLE}")
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def create(self, folder: str) -> tantivy.Index:
        ownership.make_directories(f"{self.directory}/{folder}")
        return _prepared(tantivy.Index(schema(), f"{self.directory}/{folder}"))

    def open(self, folder: str) -> tantivy.Index:
        return _prepared(tantivy.Index.open(f"{self.directory}/{folder}"))

    def publish(self, folder: str) -> None:
        ownership.share_files(f"{self.directory}/{folder}")  # tantivy makes some for their owner alone

    def drop_damaged(self) -> None:
        """Delete the parts that are shown to be damaged. A file that cannot be read just now raises instead."""
        with self.locked():
            table = self.table()
            folders = {name: f"{self.directory}/{part.folder}" for name, part in table.parts.items() if part}
            if damaged := [name for name, folder in folders.items() if not _is_whole(folder)]:
                table.parts.update(dict.fromkeys(damaged))
                self.save(table)

    def discard(self) -> None:
        with self.locked():
            shutil.rmtree(self.directory, ignore_errors=True)


class MemoryShelf:
    """For a cache that cannot be written."""

    def __init__(self, salt: str) -> None:
        self._lock = threading.Lock()
        self._table = Table(salt)
        self._parts: dict[str, tantivy.Index] = {}
        self._changes: dict[str, object] = {}

    @contextlib.contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[bool]:
        is_held = self._lock.acquire(blocking=wait)
        try:
            yield is_held
        finally:
            if is_held:
                self._lock.release()

    def reporting(self, total: int) -> AbstractContextManager[progress.Tally]:
        return progress.reporting(total, None)

    def table(self) -> Table:
        return self._table.copy()

    def save(self, table: Table, building: Collection[str] = ()) -> None:
        self._table = table.copy()
        self.publish("")
        for folder in set(self._parts) - table.folders() - set(building):
            del self._parts[folder]

    def stamp(self, folder: str = "") -> object:
        return self._changes.get(folder)

    def create(self, folder: str) -> tantivy.Index:
        self._parts[folder] = _prepared(tantivy.Index(schema()))
        return self._parts[folder]

    def open(self, folder: str) -> tantivy.Index:
        if folder not in self._parts:
            raise FileNotFoundError(folder)
        return self._parts[folder]

    def publish(self, folder: str) -> None:
        self._changes[folder] = object()


class _ForkGate:
    """A fork waits until no thread is inside. The child would inherit tantivy's lock files, and keep them locked."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside = 0
        on_fork(before=self._close, after_in_parent=self._open, after_in_child=self._reset)

    def __enter__(self) -> None:
        with self._changed:
            self._inside += 1

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._inside -= 1
            self._changed.notify_all()

    def _close(self) -> None:
        self._changed.acquire()
        self._changed.wait_for(lambda: not self._inside)

    def _open(self) -> None:
        self._changed.release()

    def _reset(self) -> None:
        self._changed = threading.Condition()


no_fork = _ForkGate()


def _prepared(index: tantivy.Index) -> tantivy.Index:
    index.config_reader("manual")
    index.register_tokenizer(ANALYSER, analyser())
    return index


def _is_whole(folder: str) -> bool:
    """Whether a part has all its files, and they pass the checksums that tantivy writes but does not read."""
    try:
        _json_in(f"{folder}/.managed.json")
        segments = [one["segment_id"].replace("-", "") for one in _json_in(f"{folder}/meta.json")["segments"]]
        needed = {f"{segment}.{ending}" for segment in segments for ending in _SEGMENT_ENDINGS}
        # The files of other segments are what a failed commit has left.
        present = {name for name in os.listdir(folder) if _SEGMENT_FILE.match(name) and name[:32] in segments}
        return all(_passes_checksum(f"{folder}/{name}") for name in needed | present)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError, AttributeError):
        return False


def _json_in(path: str) -> dict[str, list[dict[str, str]]]:
    with open(path, "rb") as file:
        return orjson.loads(file.read())  # type: ignore[no-any-return]


def _passes_checksum(path: str) -> bool:
    """A tantivy file ends with a footer of JSON, the footer's length in four bytes, and four more."""
    with open(path, "rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 8))
        footer_size = int.from_bytes(file.read(4), "little")
        body_size = size - 8 - footer_size
        if body_size < 0:
            return False
        file.seek(body_size)
        expected = orjson.loads(file.read(footer_size))["crc"]
        found = 0
        file.seek(0)
        while chunk := file.read(min(body_size - file.tell(), 1 << 20)):
            found = zlib.crc32(chunk, found)
    return bool(found == expected)
