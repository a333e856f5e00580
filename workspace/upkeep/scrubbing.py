"""Removing the bytes of what the log says is erased. Every step can be repeated, by several processes at once."""

from __future__ import annotations

import contextlib
import os
from functools import partial

from workspace.backends import ownership
from workspace.errors import WorkspaceError, from_os_error
from workspace.mirror.base import Mirror
from workspace.search import index, vector_cache
from workspace.store.catalog import erasures
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import ErasureIntent
from workspace.store.draft import Draft
from workspace.store.log import blanking, compaction, packs, segments
from workspace.store.model import Actor
from workspace.store.store import Store
from workspace.views.scratch import sweep

_REWRITTEN_TOGETHER = 32
_CACHES = ("content1", "text1")  # their files are named after a reference or a blob


class Scrubber:
    """Owns the second half of an erasure: clears the segments, the packs, the blobs, the copies and the caches."""

    def __init__(self, store: Store, mirror: Mirror) -> None:
        self._store = store
        self._mirror = mirror
        self._compacted: set[int] = set()  # the segments that `finish` has compacted
        self._done: set[int] = set()  # and the erasures that it did so for

    def finish(self, agent: str, known: dict[int, list[str]], *, compact: bool = False) -> list[str]:
        """Complete every erasure that has begun, and return the plain copies that were saved since and stay.

        `known` has the paths of the caller's own erasures, by their numbers. With `compact`, the space in the log is
        given back in the same pass.
        """
        store = self._store
        pending = store.read(lambda catalog: catalog.erasures.pending())
        if not pending:
            return []
        leaves_no_trace = any(intent.cause == "erased" for intent in pending)
        for intent in pending:  # first, since a full disk has room for the rest only then
            store.storage.delete_many([f"blobs/{key}" for key in intent.blobs])
        numbers = sorted({seq for intent in pending for seq in intent.changes})
        self._rewrite(store.read_cached(lambda catalog: catalog.erasures.by_segment(numbers)), compact)
        if leaves_no_trace:
            self.drop_packs()
        left = self._mirror.remove_erased(self._erased_paths(pending, known))
        if leaves_no_trace:
            self.clean_host()
        finished = self._done = {intent.seq for intent in pending}

        def mark_done(draft: Draft) -> None:
            for intent in draft.whole.erasures.pending():  # another process may have marked some meanwhile
                if intent.seq in finished:
                    draft.add({"op": "erased", "erasure": intent.seq})

        store.commit(Actor(agent), mark_done, durable=True)
        began, latest = store.read_cached(lambda catalog: catalog.erasures.latest_erased())
        # An erasure that began meanwhile may have come after the cleaning, so it must not count as cleaned.
        if leaves_no_trace and began in finished:
            self._save_last_cleaned(latest)
        return left

    def tidy(self, agent: str) -> None:
        """Give back the space that removed changes still take: in the log, in packs and in this host's caches."""
        store = self._store
        hit, upto = store.read(lambda catalog: catalog.erasures.to_compact())
        is_unfinished = store.read_cached(lambda catalog: catalog.erasures.pending())  # another process is at work
        if store.format() < 2 or is_unfinished:
            hit = []
        self._rewrite({number: [] for number in hit if number not in self._compacted or upto not in self._done}, True)
        store.journal.renew_packs(hit)
        if hit:
            store.commit(Actor(agent), lambda draft: draft.add({"op": "compacted", "erasure": upto}))
        self.clean_files()
        vector_cache.purge(store)
        if store.read_cached(Catalog.is_mostly_free):
            with contextlib.suppress(WorkspaceError):  # it is only cache
                store.database.purge()

    def follow(self) -> None:
        """Clean this host's caches if another has erased something since they were last cleaned."""
        _, latest = self._store.read_cached(lambda catalog: catalog.erasures.latest_erased())
        if latest and latest != self._last_cleaned():
            try:
                self.clean_host()
                self._save_last_cleaned(latest)
            except WorkspaceError:  # a read does not fail for this, and the next one tries again
                self._store.journal.saw_erasure = True

    def clean_host(self) -> None:
        """Remove what was erased from everything that only this host has."""
        self.clean_files()
        self._mirror.forget_erased()
        vector_cache.purge(self._store)
        self._store.database.purge()

    def clean_files(self) -> None:
        """Remove what was erased from the cached content and text and from the index, and sweep scratch files."""
        local = self._store.storage.local
        try:
            for name in _CACHES:
                self._drop_files(f"{local}/cache/{name}")
            index.purge(self._store)
            sweep()
        except OSError as error:
            raise from_os_error(error, f"clean the cache in {local}") from error

    def drop_packs(self) -> None:
        """Delete the packs that may hold something erased."""
        for pack in packs.listing(self._store.storage):
            if self._store.read_cached(partial(_may_hold_erased, pack=pack)):
                self._store.storage.delete(pack.name)

    def _erased_paths(self, pending: list[ErasureIntent], known: dict[int, list[str]]) -> list[str]:
        """The log has only hashes, so the paths of another caller's erasure are looked for among the plain copies."""
        names = [path for intent in pending for path in known.get(intent.seq, ())]
        foreign = [intent for intent in pending if intent.seq not in known and intent.paths]
        if foreign:
            names += [path for path in self._mirror.names() if any(_covers(intent, path) for intent in foreign)]
        return names

    def _rewrite(self, by_segment: dict[int, list[int]], compact: bool) -> None:
        """Take these changes out of their segments: by overwriting them, or by compacting the segments."""
        store = self._store
        results: dict[int, bytes] = {}

        def rewrite(number: int, data: bytes) -> bytes:
            changes = by_segment[number]
            new = compaction.compacted(data, changes) if compact else blanking.blanked(data, changes)
            if not blanking.is_blank(new, changes):
                raise segments.damage(
                    store.storage, segments.segment_name(number), "is damaged, and cannot be erased from"
                )
            results[number] = new
            return new

        if compact and by_segment:
            store.journal.leave_segment(max(by_segment))
        numbers = sorted(by_segment)
        for start in range(0, len(numbers), _REWRITTEN_TOGETHER):
            batch = numbers[start : start + _REWRITTEN_TOGETHER]
            store.storage.rewrite({segments.segment_name(number): partial(rewrite, number) for number in batch})
            while results:
                number, data = results.popitem()
                if compact:
                    store.content.locator.moved(number, data)
                    self._compacted.add(number)

    def _drop_files(self, directory: str) -> None:
        names = os.listdir(directory) if os.path.isdir(directory) else []
        subjects = [name.partition(".")[0] for name in names]
        gone = self._store.read_cached(lambda catalog: catalog.erasures.gone_among(subjects))
        for name, subject in zip(names, subjects, strict=True):
            if subject in gone:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{directory}/{name}")

    def _last_cleaned(self) -> int:
        """The number of the last erasure after which this host's caches were cleaned."""
        with contextlib.suppress(OSError, ValueError), open(f"{self._store.storage.local}/cache/cleaned") as file:
            return int(file.read())
        return 0

    def _save_last_cleaned(self, seq: int) -> None:
        name = f"{self._store.storage.local}/cache/cleaned"
        with contextlib.suppress(OSError), open(name, "w", opener=ownership.opener) as file:
            file.write(str(seq))


def _covers(intent: ErasureIntent, path: str) -> bool:
    return erasures.path_hash(intent.salt, path) in intent.paths


def _may_hold_erased(catalog: Catalog, pack: packs.Pack) -> bool:
    return catalog.erasures.may_hold_erased(pack.first, pack.last, pack.seq)
