"""Keeping the index up with the log. Writes never touch it: a search first brings it to the head."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import sys
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import orjson
import tantivy

from workspace.backends import ownership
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
"""The greatest weight that a part is built with. It is split when it has grown by half."""

_NAME = "index4"  # changes with the schema or the analysis, and with whether documents can be read
_WRITER_BYTES = 48_000_000
_MAX_CHANGES = 50_000  # beyond this, building anew is no slower
_BATCH = 500
_SEGMENT_FILE = re.compile(r"[0-9a-f]{32}\.")

# One for all handles, and held across a fork: a child would inherit tantivy's lock files and keep them locked.
_thread_lock = threading.Lock()
on_fork(before=_thread_lock.acquire, after_in_parent=_thread_lock.release, after_in_child=_thread_lock.release)
_indexes: weakref.WeakSet[Index] = weakref.WeakSet()


class _OpenPart(NamedTuple):
    handle: tantivy.Index
    searcher: tantivy.Searcher
    stamp: object
    """Changes when any process commits to the part."""


class _Snapshot(NamedTuple):
    """Searchers for all parts, which are good for as long as the log and the table are in this `state`."""

    state: object
    searchers: list[tantivy.Searcher]


class _Plan(NamedTuple):
    """The work that leads to one state of the log, by part."""

    changed: dict[str, dict[str, HeadSummary | None]]
    """For each part to update, the latest version of each path that changed, or `None` if it was deleted."""
    rebuilt: dict[str, list[HeadSummary]]
    """For each part to build anew, all that belongs in it."""
    pruned: dict[str, list[str]]
    """For each part, the references of pruned versions that it may have."""


class Index:
    """Owns one process's view of the full-text index: opens its parts, updates them, and rebuilds damaged ones.

    The files are shared with the host's other processes. Where the cache cannot be written, it keeps an index of its
    own in memory.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        name = f"{_NAME}-documents" if has_extra() else _NAME
        self._directory: str | None = f"{store.storage.local}/cache/{name}"  # `None` for an index in memory
        self._table = Table(store.salt)
        self._open: dict[str, _OpenPart] = {}
        self._current: _Snapshot | None = None
        if not os.access(store.storage.local, os.W_OK):
            self._directory = None
        with _thread_lock:
            _indexes.add(self)

    def run(self, job: Callable[[list[tantivy.Searcher]], T]) -> T:
        """Run `job` on the parts of a current index, rebuilding one that turns out to be damaged."""
        # After each failure, the next and more drastic of these is tried.
        for remedy in (self._forget, self.discard, self.discard, self._move_to_memory, None):
            try:
                return job(self._current_snapshot().searchers)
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
        if not all(_is_intact(file) for file in files if _SEGMENT_FILE.match(os.path.basename(file))):
            self.discard()

    def discard(self) -> None:
        """Delete the index. The next search builds it again."""
        self._forget()
        with _thread_lock, self._writing():
            if self._directory is not None:
                shutil.rmtree(self._directory, ignore_errors=True)

    def let_go(self, local: str) -> None:
        """Close this index's files, if they are beneath `local`. The next search opens them again."""
        if self._directory is not None and self._directory.startswith(f"{local}/"):
            self._forget()

    def _current_snapshot(self) -> _Snapshot:
        seq, anchor = self._store.read(Catalog.last_file_change)
        seen = self._current
        if seen is not None and seen.state == (seq, anchor, self._table_stamp()):
            return seen
        with _thread_lock:
            # Another thread may have caught up while this one waited for the lock.
            if self._current is None or self._current is seen or self._table.seq < seq:
                seen = self._current = None  # so that the parts which are replaced are closed, and can be deleted
                with self._writing():
                    self._current = self._catch_up()
            return self._current

    def _catch_up(self) -> _Snapshot:
        """Bring every part to the catalog's latest state. The caller holds both locks."""
        if self._directory is not None:
            ownership.make_directories(self._directory)
            self._table = Table.load(self._directory, self._store.salt)
        before = self._table
        table, plan = self._store.snapshot(lambda catalog: _plan(catalog, before), fresh=False)
        self._table = Table(table.salt)  # in memory, work that fails midway leaves nothing to build on
        for name, refs in plan.pruned.items():
            self._drop_pruned(table.parts[name], refs)
        for name, heads in plan.changed.items():
            part = table.parts[name]
            assert part is not None
            table.parts[name] = self._update_part(part, heads)
        if table != before:
            self._save(table)
        for name, everything in plan.rebuilt.items():
            table.parts[name] = self._build_part(everything)
            self._save(table)  # others see progress, and a crash loses little
        self._table = table
        self._open = {part.folder: self._open_part(part.folder) for part in table.parts.values() if part}
        if self._directory is not None:
            for folder in _unused_parts(self._directory, table):
                shutil.rmtree(folder, ignore_errors=True)
        state = (table.seq, table.anchor, self._table_stamp())
        return _Snapshot(state, [part.searcher for part in self._open.values()])

    def _build_part(self, heads: list[HeadSummary]) -> Part:
        part = Part(folder=token(12), weight=0)
        path = None
        if self._directory is not None:
            path = f"{self._directory}/{part.folder}"
            ownership.make_directory(path)
        return self._write(part, _open_tantivy(path), [], heads)

    def _update_part(self, part: Part, changed: dict[str, HeadSummary | None]) -> Part:
        heads = [head for head in changed.values() if head]
        return self._write(part, self._open_part(part.folder).handle, list(changed), heads)

    def _drop_pruned(self, part: Part | None, refs: list[str]) -> None:
        """Most were never the latest here. The others' files were pruned whole, with the events that would tell."""
        assert part is not None
        known = self._open_part(part.folder)
        if indexed := [ref for ref in refs if known.searcher.doc_freq("ref", ref)]:
            writer = known.handle.writer(_WRITER_BYTES, 1)
            for ref in indexed:
                writer.delete_documents_by_term("ref", ref)
            writer.commit()
            writer.wait_merging_threads()

    def _write(self, part: Part, handle: tantivy.Index, outdated: list[str], heads: list[HeadSummary]) -> Part:
        """Delete the documents of the `outdated` paths, and add those of `heads`."""
        added = sorted(heads, key=lambda head: head.seq)
        with handle.writer(_WRITER_BYTES, 1) as writer:
            for path in outdated:
                writer.delete_documents_by_term("facts", fact("path", path))
            for start in range(0, len(added), _BATCH):
                numbers = [head.seq for head in added[start : start + _BATCH]]
                for version in self._store.read_cached(partial(Catalog.by_seqs, numbers=numbers)):
                    for document in documents(self._store.content, version):
                        writer.add_document(document)
        handle.reload()
        if self._directory is not None:
            ownership.share_files(f"{self._directory}/{part.folder}")  # tantivy makes some for their owner alone
        self._open[part.folder] = _OpenPart(handle, handle.searcher(), self._stamp(part.folder))
        return part._replace(weight=part.weight + sum(map(_weight, added)))

    def _open_part(self, folder: str) -> _OpenPart:
        known = self._open.get(folder)
        stamp = self._stamp(folder)
        if known and known.stamp == stamp:
            return known
        handle = known.handle if known else _open_tantivy(f"{self._directory}/{folder}")
        handle.reload()
        return _OpenPart(handle, handle.searcher(), stamp)

    def _stamp(self, folder: str) -> object:
        """Raises if the part has gone, where tantivy would take it for an empty one."""
        if self._directory is None:
            return None
        status = os.stat(f"{self._directory}/{folder}/meta.json")
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _table_stamp(self) -> int | None:
        if self._directory is None:
            return None
        try:
            return os.stat(f"{self._directory}/{parts.TABLE}").st_mtime_ns
        except FileNotFoundError:
            return None

    def _save(self, table: Table) -> None:
        if self._directory is not None:
            table.save(self._directory)
            ownership.share_files(self._directory)

    def _writing(self) -> contextlib.AbstractContextManager[None]:
        """The lock that keeps other processes from changing the index."""
        return contextlib.nullcontext() if self._directory is None else parts.locked(self._store)

    def _forget(self) -> None:
        """Drop all that is open, so that the next search reads the files again."""
        with _thread_lock:
            self._open = {}
            self._current = None
            self._table = Table(self._store.salt)

    def _move_to_memory(self) -> None:
        self._forget()
        self._directory = None


def purge(store: Store) -> None:
    """Throw away the parts of this host's indexes that may hold erased text, as far as the system allows."""
    if sys.platform == "win32":  # which does not delete a file that is mapped into memory
        with _thread_lock:
            indexes = list(_indexes)
        for index in indexes:
            index.let_go(store.storage.local)
    parts.purge(store)
    for directory in _directories(store):
        with contextlib.suppress(FileNotFoundError):
            ownership.share_files(directory)


def undeleted(store: Store) -> list[str]:
    """The folders of parts that were thrown away but are still there, because they are in use or another user's."""
    with parts.locked(store):  # or a part that is being built would count
        tables = {directory: Table.load(directory, store.salt) for directory in _directories(store)}
        return [folder for directory, table in tables.items() for folder in _unused_parts(directory, table)]


def _directories(store: Store) -> list[str]:
    return glob.glob(f"{glob.escape(store.storage.local)}/cache/index*")


def _unused_parts(directory: str, table: Table) -> list[str]:
    in_use = {part.folder for part in table.parts.values() if part}
    folders = [f"{directory}/{name}" for name in os.listdir(directory) if name not in in_use]
    return list(filter(os.path.isdir, folders))


def _plan(catalog: Catalog, before: Table) -> tuple[Table, _Plan]:
    """The new table, and the work that makes the parts agree with it.

    All is read from one state of the catalog, so that a file that is being moved is found under one of its names.
    """
    seq, anchor = catalog.last_file_change()
    table = Table(before.salt, seq, anchor, before.purged, dict(before.parts))
    changes = catalog.changed_files(before.seq, _MAX_CHANGES) if any(table.parts.values()) else []
    if len(changes) == _MAX_CHANGES or not catalog.has_change(before.seq, before.anchor):
        # The index is far behind, or the log went backwards: start from nothing.
        table = Table(before.salt, seq, anchor)
        changes = []
    table.drop_erased(catalog.erasures.to_purge(table.purged))
    changed_paths = {change.path for change in changes if paths.record_kind(change.path) != paths.REPLAY}
    changed = _plan_updates(catalog, table, changed_paths)
    rebuilt = _plan_rebuilds(catalog, table)
    return table, _Plan(changed, rebuilt, _plan_prunings(catalog, table, before.seq))


def _plan_updates(catalog: Catalog, table: Table, changed_paths: set[str]) -> dict[str, dict[str, HeadSummary | None]]:
    """Sort changed paths into their parts. A part that would grow too large is marked in `table` to be rebuilt."""
    changed: dict[str, dict[str, HeadSummary | None]] = {}
    for path in changed_paths:
        name = table.part_of(path_hash(table.salt, path))
        if table.parts[name]:
            changed.setdefault(name, {})[path] = catalog.head_summary(path)
    for name, heads in list(changed.items()):
        part = table.parts[name]
        added = sum(_weight(head) for head in heads.values() if head)
        # Parts fill up at the same rate. Once one is to be rebuilt the others may grow more, so that a single search
        # does not pay for splitting them all.
        allowed_growth = 1.5 if all(table.parts.values()) else 3
        if part and part.weight + added > PART_WEIGHT * allowed_growth:
            table.parts[name] = None
            del changed[name]
    return changed


def _plan_prunings(catalog: Catalog, table: Table, after: int) -> dict[str, list[str]]:
    pruned: dict[str, list[str]] = {}
    for intent in catalog.erasures.since(after) if any(table.parts.values()) else []:
        hit = {table.part_of(one) for one in intent.paths} if intent.salt == table.salt else set(table.parts)
        for name in hit:
            if table.parts[name]:
                pruned.setdefault(name, []).extend(intent.refs)
    return pruned


def _plan_rebuilds(catalog: Catalog, table: Table) -> dict[str, list[HeadSummary]]:
    """What belongs in each part that is missing. One that would be too large is replaced in `table` by several."""
    missing = tuple(name for name, part in table.parts.items() if part is None)
    if not missing:
        return {}
    wanted = []
    for head in catalog.head_summaries():
        bits = parts.bits(path_hash(table.salt, head.path))
        if bits.startswith(missing) and head.kind != paths.REPLAY:
            wanted.append((bits, head))
    rebuilt: dict[str, list[HeadSummary]] = {}
    for name in missing:
        del table.parts[name]
        rebuilt.update(_split(name, [(bits, head) for bits, head in wanted if bits.startswith(name)]))
    table.parts.update(dict.fromkeys(rebuilt))
    return rebuilt


def _split(name: str, heads: list[tuple[str, HeadSummary]]) -> Iterator[tuple[str, list[HeadSummary]]]:
    """Halve a part by the next bit of its paths' hashes, until each piece is small enough."""
    if sum(_weight(head) for _, head in heads) <= PART_WEIGHT or len(heads) < 2 or len(name) == 16:
        yield name, [head for _, head in heads]
    else:
        for digit in "01":
            yield from _split(name + digit, [(bits, head) for bits, head in heads if bits[len(name)] == digit])


def _weight(head: HeadSummary) -> int:
    """The cost of indexing a version, where a short text counts as 1."""
    return 1 + min(head.size, INDEXED_CHARS) // 8192


def _open_tantivy(folder: str | None) -> tantivy.Index:
    index = tantivy.Index(schema(), folder)
    index.config_reader("manual")
    index.register_tokenizer(ANALYSER, analyser())
    return index


def _is_intact(path: str) -> bool:
    """A tantivy file ends with a footer of JSON, the footer's length in four bytes, and four more."""
    try:
        with open(path, "rb") as file:
            file.seek(-8, os.SEEK_END)
            footer_size = int.from_bytes(file.read(4), "little")
            body_size = file.seek(-8 - footer_size, os.SEEK_END)
            expected = orjson.loads(file.read(footer_size))["crc"]
            found = 0
            file.seek(0)
            while chunk := file.read(min(body_size - file.tell(), 1 << 20)):
                found = zlib.crc32(chunk, found)
    except FileNotFoundError:
        return True  # merged away meanwhile
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return bool(found == expected)
