"""Keeping the index up with the log. Writes never touch it: a search first brings it to the head."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import orjson
import tantivy

from workspace.backends.system import on_fork
from workspace.errors import Unavailable, WorkspaceError
from workspace.search import parts
from workspace.search.analysis import ANALYSER, analyser
from workspace.search.documents import INDEXED_CHARS, documents, fact, schema
from workspace.search.parts import Part, Table
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog, HeadSummary
from workspace.store.catalog.erasures import path_hash
from workspace.store.ids import token
from workspace.store.store import Store
from workspace.views.extraction import has_extra

T = TypeVar("T")

PART_WEIGHT = 7000
"""The most that a part is built with. It is split when it has grown by half."""

_NAME = "index3"  # changes with the schema or the analysis, and with whether documents can be read
_WRITER_BYTES = 48_000_000
_MOST_CHANGES = 50_000  # beyond this, building anew is no slower
_BATCH = 500
_SEGMENT_FILE = re.compile(r"[0-9a-f]{32}\.")

# One for all handles, and held across a fork: a child would inherit tantivy's lock files and keep them locked.
_threads = threading.Lock()
on_fork(before=_threads.acquire, after_in_parent=_threads.release, after_in_child=_threads.release)


class _Open(NamedTuple):
    handle: tantivy.Index
    searcher: tantivy.Searcher
    stamp: object


class _Plan(NamedTuple):
    """The work that leads to one state of the log, by part."""

    changed: dict[str, dict[str, HeadSummary | None]]
    rebuilt: dict[str, list[HeadSummary]]


class Index:
    """Belongs to one process. Where the cache cannot be written, it keeps an index of its own in memory."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._directory: str | None = f"{store.storage.local}/cache/{_NAME}{'-documents' * has_extra()}"
        self._table = Table(store.salt)
        self._open: dict[str, _Open] = {}
        self._current: tuple[object, list[tantivy.Searcher]] | None = None
        if not os.access(store.storage.local, os.W_OK):
            self._directory = None

    def run(self, job: Callable[[list[tantivy.Searcher]], T]) -> T:
        """Run `job` on the parts of a current index, rebuilding one that turns out to be damaged."""
        for remedy in (self._reopen, self.discard, self.discard, self._leave_the_disk, None):
            try:
                anchor = self._store.read(Catalog.last_file_change)
                if (current := self._current) is None or current[0] != (anchor, self._table_stamp()):
                    with _threads:
                        # Another thread may have done it meanwhile.
                        if self._current is None or self._current is current or self._table.seq < anchor[0]:
                            with self._writing():
                                self._current = self._catch_up()
                        current = self._current
                return job(current[1])
            except BaseException as error:
                # tantivy reports damage as ValueError, or as a Rust panic, which is no `Exception`.
                if not isinstance(error, ValueError | OSError) and type(error).__name__ != "PanicException":
                    raise
                if remedy is None:
                    raise Unavailable(f"Cannot search: {error}.", "check the disk and the free memory.") from error
                with contextlib.suppress(OSError, WorkspaceError):
                    remedy()
        raise AssertionError

    def verify(self) -> None:
        """Discard the index if one of its files fails the checksum in its footer, which tantivy does not read."""
        files = glob.glob(f"{glob.escape(self._directory)}/*/*") if self._directory else []
        if not all(_is_sound(file) for file in files if _SEGMENT_FILE.match(os.path.basename(file))):
            self.discard()

    def discard(self) -> None:
        self._reopen()
        with _threads, self._writing():
            if self._directory is not None:
                shutil.rmtree(self._directory, ignore_errors=True)

    def _catch_up(self) -> tuple[object, list[tantivy.Searcher]]:
        if self._directory is not None:
            os.makedirs(self._directory, exist_ok=True)
            self._table = Table.load(self._directory, self._store.salt)
        before = self._table
        table, plan = self._store.snapshot(lambda catalog: _plan(catalog, before), fresh=False)
        self._table = Table(table.salt)  # in memory, work that fails midway leaves nothing to build on
        for name, heads in plan.changed.items():
            part = table.parts[name]
            assert part is not None
            table.parts[name] = self._write(part, list(heads), filter(None, heads.values()))
        if table != before:
            self._save(table)
        for name, everything in plan.rebuilt.items():
            table.parts[name] = self._write(Part(token(12), 0), None, everything)
            self._save(table)  # others see progress, and a crash loses little
        self._table = table
        self._open = {part.folder: self._opened(part.folder) for part in table.parts.values() if part}
        return ((table.seq, table.anchor), self._table_stamp()), [one.searcher for one in self._open.values()]

    def _write(self, part: Part, outdated: list[str] | None, heads: Iterable[HeadSummary]) -> Part:
        """Change a part or, with no `outdated` paths, make it."""
        if outdated is None:
            folder = self._directory and f"{self._directory}/{part.folder}"
            if folder:
                os.mkdir(folder)
            handle = _tantivy(folder)
        else:
            handle = self._opened(part.folder).handle
        added = sorted(heads, key=lambda head: head.seq)
        with handle.writer(_WRITER_BYTES, 1) as writer:
            for path in outdated or ():
                writer.delete_documents_by_term("facts", fact("path", path))
            for start in range(0, len(added), _BATCH):
                numbers = [head.seq for head in added[start : start + _BATCH]]
                for version in self._store.read_cached(partial(Catalog.by_seqs, numbers=numbers)):
                    for document in documents(self._store.content, version):
                        writer.add_document(document)
        handle.reload()
        self._open[part.folder] = _Open(handle, handle.searcher(), self._stamp(part.folder))
        return part._replace(weight=part.weight + sum(map(_weight, added)))

    def _opened(self, folder: str) -> _Open:
        known, stamp = self._open.get(folder), self._stamp(folder)
        if known and known.stamp == stamp:
            return known
        handle = known.handle if known else _tantivy(f"{self._directory}/{folder}")
        handle.reload()
        return _Open(handle, handle.searcher(), stamp)

    def _stamp(self, folder: str) -> object:
        """Raises if the part has gone, where tantivy would take it for an empty one."""
        status = os.stat(f"{self._directory}/{folder}/meta.json") if self._directory else None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)

    def _table_stamp(self) -> object:
        with contextlib.suppress(FileNotFoundError):
            return self._directory and os.stat(f"{self._directory}/{parts.TABLE}").st_mtime_ns
        return None

    def _save(self, table: Table) -> None:
        if self._directory is not None:
            table.save(self._directory)

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._directory is None else parts.locked(self._store)

    def _reopen(self) -> None:
        with _threads:
            self._open, self._current, self._table = {}, None, Table(self._store.salt)

    def _leave_the_disk(self) -> None:
        self._reopen()
        self._directory = None


def _plan(catalog: Catalog, before: Table) -> tuple[Table, _Plan]:
    """All from one state of the catalog, so that a file that is being moved is found under one of its names."""
    table = Table(before.salt, *catalog.last_file_change(), before.purged, dict(before.parts))
    changes = catalog.changed_files(before.seq, _MOST_CHANGES) if any(table.parts.values()) else []
    if len(changes) == _MOST_CHANGES or not catalog.has_change(before.seq, before.anchor):
        table.parts, table.purged, changes = {"": None}, 0, []
    table.drop_erased(catalog.erasures.since(table.purged))
    plan = _Plan({}, {})
    for path in {change.path for change in changes if paths.record_kind(change.path) != paths.REPLAY}:
        if table.parts[name := table.part_of(path_hash(table.salt, path))]:
            plan.changed.setdefault(name, {})[path] = catalog.head_summary(path)
    for name, heads in list(plan.changed.items()):
        part, added = table.parts[name], sum(_weight(head) for head in heads.values() if head)
        # Parts fill up at the same rate, so one search splits just one that has grown little by little.
        if part and part.weight + added > PART_WEIGHT * (1.5 if all(table.parts.values()) else 3):
            table.parts[name] = None
            del plan.changed[name]
    if missing := [name for name, part in table.parts.items() if part is None]:
        starts = tuple(missing)
        hashed = ((parts.bits(path_hash(table.salt, head.path)), head) for head in catalog.head_summaries())
        wanted = [(bits, head) for bits, head in hashed if bits.startswith(starts) and head.kind != paths.REPLAY]
        for name in missing:
            del table.parts[name]
            plan.rebuilt.update(_split(name, [one for one in wanted if one[0].startswith(name)]))
        table.parts.update(dict.fromkeys(plan.rebuilt))
    return table, plan


def _split(name: str, heads: list[tuple[str, HeadSummary]]) -> Iterator[tuple[str, list[HeadSummary]]]:
    if sum(_weight(head) for _, head in heads) <= PART_WEIGHT or len(heads) < 2 or len(name) == 16:
        yield name, [head for _, head in heads]
    else:
        for digit in "01":
            yield from _split(name + digit, [one for one in heads if one[0][len(name)] == digit])


def _weight(head: HeadSummary) -> int:
    return 1 + min(head.size, INDEXED_CHARS) // 8192


def _tantivy(folder: str | None) -> tantivy.Index:
    index = tantivy.Index(schema(), folder)
    index.config_reader("manual")
    index.register_tokenizer(ANALYSER, analyser())
    return index


def _is_sound(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            file.seek(-8, os.SEEK_END)
            footer = int.from_bytes(file.read(4), "little")
            body = file.seek(-8 - footer, os.SEEK_END)
            expected, found = orjson.loads(file.read(footer))["crc"], 0
            file.seek(0)
            while chunk := file.read(min(body - file.tell(), 1 << 20)):
                found = zlib.crc32(chunk, found)
    except FileNotFoundError:
        return True  # merged away meanwhile
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return bool(found == expected)
