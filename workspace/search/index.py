"""Keeping the index up with the log. Writes never touch it: a search first brings it to the head."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeVar

import orjson
import tantivy

from workspace.errors import Unavailable, WorkspaceError
from workspace.search import queries
from workspace.search.analysis import ANALYSER, analyser
from workspace.search.documents import documents, fact, schema
from workspace.storage.oslock import PATIENCE, OsLock
from workspace.storage.system import on_fork
from workspace.store.catalog import Catalog
from workspace.store.store import Store
from workspace.views.extraction import has_extra

T = TypeVar("T")

_NAME = "index1"  # changes with the schema or the analysis, and with whether documents can be read
_WRITER_BYTES = 48_000_000
_COMMIT_SECONDS = 5.0
_BATCH = 500
_SEGMENT_FILE = re.compile(r"[0-9a-f]{32}\.")

# One for all handles, and held across a fork: a child would inherit tantivy's lock files and keep them locked.
_threads = threading.Lock()
on_fork(before=_threads.acquire, after_in_parent=_threads.release, after_in_child=_threads.release)


class _Progress(NamedTuple):
    """Kept as a document, because that is all that a tantivy commit can carry."""

    seq: int = 0
    newest: str = ""
    """The reference of the newest version that was indexed, by which a log that went backwards is noticed."""
    last: str = ""
    """The reference that change `seq` concerns, for the same purpose."""


class _Open(NamedTuple):
    handle: tantivy.Index
    searcher: tantivy.Searcher
    progress: _Progress
    stamp: object


class Index:
    """Belongs to one process. Where the cache cannot be written, it keeps an index of its own in memory."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._directory: str | None = f"{store.storage.local}/cache/{_NAME}{'-documents' * has_extra()}"
        self._open: _Open | None = None
        self._quiet = (_Progress(), 0)  # no file has changed between that progress and that change
        if not os.access(store.storage.local, os.W_OK):
            self._directory = None

    def run(self, job: Callable[[tantivy.Searcher], T]) -> T:
        """Run `job` on a current index, rebuilding one that turns out to be damaged."""
        for remedy in (self._reopen, self._discard, self._discard, self._leave_the_disk, None):
            try:
                with _threads:
                    searcher = self._current()
                return job(searcher)
            except BaseException as error:
                # tantivy reports damage as ValueError, or as a Rust panic, which is no `Exception`.
                if not isinstance(error, ValueError | OSError) and type(error).__name__ != "PanicException":
                    raise
                if remedy is None:
                    raise Unavailable(f"Cannot search: {error}.", "check the disk and the free memory.") from error
                with _threads, contextlib.suppress(OSError, WorkspaceError):
                    remedy()
        raise AssertionError

    def verify(self) -> None:
        """Discard the index if one of its files fails the checksum in its footer, which tantivy does not read."""
        with _threads, contextlib.suppress(OSError):
            names = os.listdir(self._directory) if self._directory else []
            if not all(_is_sound(f"{self._directory}/{name}") for name in names if _SEGMENT_FILE.match(name)):
                self._discard()

    def _current(self) -> tantivy.Searcher:
        end = self._store.look(Catalog.last_seq)
        while True:
            opened = self._opened()
            if opened and self._covers(opened.progress, end):
                return opened.searcher
            with self._writing(PATIENCE) as ours:
                if ours:
                    self._catch_up(end)
                    assert self._open is not None
                    return self._open.searcher
            if opened is self._opened():
                raise Unavailable(
                    f"Another process has been indexing for {PATIENCE:.0f} s with no progress.",
                    "resume or end any suspended process that uses this workspace, then try again.",
                )

    def _covers(self, progress: _Progress, end: int) -> bool:
        def check(catalog: Catalog) -> bool:
            if progress.seq and (
                [(change.seq, change.ref) for change in catalog.changed_files(progress.seq - 1, 1)]
                != [(progress.seq, progress.last)]
                or (progress.newest and not catalog.by_ref(progress.newest))
            ):
                raise ValueError("the index does not match the log")
            quiet_from, quiet_until = self._quiet
            after = quiet_until if quiet_from == progress and quiet_until <= end else progress.seq
            return not any(change.seq <= end for change in catalog.changed_files(after, 1))

        covered = self._store.recall(check)
        if covered:
            self._quiet = (progress, max(end, progress.seq))
        return covered

    def _opened(self) -> _Open | None:
        if self._directory is not None:
            stamp = self._stamp()
            if stamp is None:
                self._open = None
            elif self._open is None or self._open.stamp != stamp:
                self._load(self._new_index(), stamp)
        return self._open

    def _new_index(self) -> tantivy.Index:
        index = tantivy.Index(schema(), self._directory)
        index.config_reader("manual")
        index.register_tokenizer(ANALYSER, analyser())
        return index

    def _stamp(self) -> object:
        try:
            status = os.stat(f"{self._directory}/meta.json") if self._directory else None
        except FileNotFoundError:
            return None
        return status and (status.st_ino, status.st_size, status.st_mtime_ns)

    def _load(self, index: tantivy.Index, stamp: object) -> _Open:
        index.reload()
        searcher = index.searcher()
        hits = searcher.search(queries.any_fact(fact("progress")), 1, count=False).hits
        progress = _Progress(*orjson.loads(searcher.doc(hits[0][1])["stored"][0])) if hits else _Progress()
        self._open = _Open(index, searcher, progress, stamp)
        return self._open

    def _catch_up(self, end: int) -> None:
        self._open = self._open if self._directory is None else None  # another process may have just committed
        if self._directory is not None:
            os.makedirs(self._directory, exist_ok=True)
        opened = self._open or self._load(self._new_index(), self._stamp())
        if self._covers(opened.progress, end):
            return
        with opened.handle.writer(_WRITER_BYTES, 1) as writer:
            committed = time.monotonic()
            for progress in self._index(writer, opened.progress, end):
                if time.monotonic() > committed + _COMMIT_SECONDS:  # others see progress, and a crash loses little
                    _note(writer, progress)
                    writer.commit()
                    committed = time.monotonic()
            _note(writer, progress)
        self._load(opened.handle, self._stamp())

    def _index(self, writer: tantivy.IndexWriter, progress: _Progress, end: int) -> Iterator[_Progress]:
        """Index the present head of each path that changed, yielding the progress after each change."""
        done: set[str] = set()
        newest = self._store.recall(lambda catalog: catalog.by_ref(progress.newest))
        newest_seq = newest.artifact.seq if newest else 0
        yield progress
        while progress.seq < end:
            changes = self._store.recall(partial(Catalog.changed_files, after=progress.seq, limit=_BATCH))
            if not changes:
                return
            for change in changes:
                if change.seq > end:
                    return
                if change.head is None or change.head not in done:
                    writer.delete_documents_by_term("facts", fact("path", change.path))
                    if head := self._store.recall(partial(Catalog.head, path=change.path)):
                        for document in documents(self._store.vault, head):
                            writer.add_document(document)
                        done.update([head.artifact.ref] if head.artifact.seq > change.seq else [])
                        if head.artifact.seq > newest_seq:
                            newest_seq, progress = head.artifact.seq, progress._replace(newest=head.artifact.ref)
                    # What has just been moved away must be found where it went.
                    moved = partial(Catalog.was_deleted_after, path=change.path, seq=end)
                    if (head is None or head.artifact.ref != change.ref) and self._store.recall(moved):
                        end = self._store.recall(Catalog.last_seq)
                progress = progress._replace(seq=change.seq, last=change.ref)
                yield progress

    @contextlib.contextmanager
    def _writing(self, timeout: float) -> Iterator[bool]:
        lock = OsLock(f"{self._store.storage.local}/locks/index.lock")
        try:
            yield self._directory is None or lock.acquire(timeout)
        finally:
            lock.release()

    def _reopen(self) -> None:
        self._open, self._quiet = None, (_Progress(), 0)

    def _discard(self) -> None:
        self._reopen()
        with self._writing(PATIENCE) as ours:
            if ours and self._directory is not None:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{self._directory}/meta.json")  # first, so that nobody opens what is half gone
                shutil.rmtree(self._directory)

    def _leave_the_disk(self) -> None:
        self._reopen()
        self._directory = None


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


def _note(writer: tantivy.IndexWriter, progress: _Progress) -> None:
    writer.delete_documents_by_term("facts", fact("progress"))
    document = tantivy.Document(facts=fact("progress"))
    document.add_bytes("stored", orjson.dumps(tuple(progress)))
    writer.add_document(document)
