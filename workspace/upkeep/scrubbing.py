"""Removing the bytes of what the log says is erased. Every step can be repeated, by several processes at once."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from functools import partial

from workspace.backends import ownership
from workspace.errors import WorkspaceError, from_os_error
from workspace.mirror.base import Mirror
from workspace.search import index, vector_cache
from workspace.store.catalog import erasures
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import ErasureIntent
from workspace.store.draft import Draft
from workspace.store.log import blanking, packs, segments
from workspace.store.model import Actor
from workspace.store.store import Store
from workspace.views.scratch import sweep

_CACHES = ("content1", "text1")  # their files are named after a reference or a blob


class Scrubber:
    """Owns the second half of an erasure: clears the segments, the packs, the blobs, the copies and the caches."""

    def __init__(self, store: Store, mirror: Mirror) -> None:
        self._store = store
        self._mirror = mirror

    def finish(self, agent: str, known: dict[int, list[str]]) -> list[str]:
        """Complete every erasure that has begun, and return the plain copies that were saved since and stay.

        `known` has the paths of the caller's own erasures, by their numbers.
        """
        store = self._store
        pending = store.read(lambda catalog: catalog.erasures.pending())
        if not pending:
            return []
        self._blank(sorted({seq for intent in pending for seq in intent.changes}))
        self.drop_packs()
        for intent in pending:
            store.storage.delete_many([f"blobs/{key}" for key in intent.blobs])
        left = self._mirror.remove_erased(self._erased_paths(pending, known))
        self.clean_host()
        finished = {intent.seq for intent in pending}

        def mark_done(draft: Draft) -> None:
            for intent in draft.whole.erasures.pending():  # another process may have marked some meanwhile
                if intent.seq in finished:
                    draft.add({"op": "erased", "erasure": intent.seq})

        store.commit(Actor(agent), mark_done, durable=True)
        latest = store.read_cached(lambda catalog: catalog.erasures.latest())
        # An erasure that began meanwhile may have come after the cleaning, so it must not count as cleaned.
        if not store.read_cached(lambda catalog: catalog.erasures.since(pending[-1].seq)):
            self._save_last_cleaned(latest)
        return left

    def follow(self) -> None:
        """Clean this host's caches if another has erased something since they were last cleaned."""
        latest = self._store.read_cached(lambda catalog: catalog.erasures.latest())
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

    def _blank(self, numbers: list[int]) -> None:
        """Overwrite the changes with these sorted numbers in their segments."""
        storage = self._store.storage

        def rewrite(name: str, changes: list[int], data: bytes) -> bytes:
            blanked = blanking.blanked(data, changes)
            if not blanking.is_blank(blanked, changes):
                raise segments.damage(storage, name, "is damaged, and cannot be erased from")
            return blanked

        rewrites: dict[str, Callable[[bytes], bytes]] = {}
        for number, changes in self._store.read_cached(lambda catalog: catalog.erasures.by_segment(numbers)).items():
            name = segments.segment_name(number)
            rewrites[name] = partial(rewrite, name, changes)
        storage.rewrite(rewrites)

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
        with contextlib.suppress(OSError), open(f"{self._store.storage.local}/cache/cleaned", "w") as file:
            file.write(str(seq))
            ownership.inherit(file.name, os.stat(os.path.dirname(file.name)))


def _covers(intent: ErasureIntent, path: str) -> bool:
    return erasures.path_hash(intent.salt, path) in intent.paths


def _may_hold_erased(catalog: Catalog, pack: packs.Pack) -> bool:
    return catalog.erasures.may_hold_erased(pack.first, pack.last, pack.seq)
