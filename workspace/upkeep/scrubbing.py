"""Removing the bytes of what the log says is erased. Every step can be repeated, by several processes at once."""

from __future__ import annotations

import contextlib
import os
from functools import partial

from workspace.errors import WorkspaceError, from_os_error
from workspace.mirror.base import Mirror
from workspace.search import parts, vector_cache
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
    def __init__(self, store: Store, mirror: Mirror) -> None:
        self._store, self._mirror = store, mirror

    def finish(self, agent: str, known: dict[int, list[str]]) -> list[str]:
        """Complete every erasure that has begun, and return the plain copies that were saved since and stay.

        `known` has the paths of the caller's own. Those of any other are found among the copies, by their hashes.
        """
        store = self._store
        pending = store.read(lambda catalog: catalog.erasures.pending())
        if not pending:
            return []
        self._blank(sorted({seq for intent in pending for seq in intent.changes}))
        self.drop_packs()
        for intent in pending:
            store.storage.delete_many([f"blobs/{key}" for key in intent.blobs])
        names = [path for intent in pending for path in known.get(intent.seq, ())]
        if foreign := [intent for intent in pending if intent.seq not in known and intent.paths]:
            names += [path for path in self._mirror.names() if any(_covers(intent, path) for intent in foreign)]
        left = self._mirror.remove_erased(names)
        self.clean_host()

        def done(draft: Draft) -> None:
            for intent in draft.catalog.erasures.pending():
                if intent.seq in {one.seq for one in pending}:
                    draft.add({"op": "erased", "erasure": intent.seq})

        store.commit(Actor(agent), done, durable=True)
        self._note(store.read_cached(lambda catalog: catalog.erasures.latest()), only_if_idle=pending)
        return left

    def follow(self) -> None:
        """Clean this host's caches if another has erased something since they were last cleaned."""
        latest = self._store.read_cached(lambda catalog: catalog.erasures.latest())
        if latest and latest != self._noted():
            try:
                self.clean_host()
                self._note(latest)
            except WorkspaceError:  # a read does not fail for this, and the next one tries again
                self._store.journal.saw_erasure = True

    def clean_host(self) -> None:
        self.clean_files()
        self._mirror.forget_erased()
        vector_cache.purge(self._store)
        self._store.database.purge()

    def clean_files(self) -> None:
        local = self._store.storage.local
        try:
            for name in _CACHES:
                self._drop_files(f"{local}/cache/{name}")
            parts.purge(self._store)
            sweep()
        except OSError as error:
            raise from_os_error(error, f"clean the cache in {local}") from error

    def drop_packs(self) -> None:
        for pack in packs.listing(self._store.storage):
            if self._store.read_cached(partial(_spoils, pack=pack)):
                self._store.storage.delete(pack.name)

    def _blank(self, numbers: list[int]) -> None:
        def by_segment(catalog: Catalog) -> dict[int, list[int]]:
            found: dict[int, list[int]] = {}
            for seq in numbers:
                found.setdefault(erasures.segment_of(catalog.db, seq), []).append(seq)
            return found

        def rewrite(number: int, own: list[int], data: bytes) -> bytes:
            if not blanking.is_blank(data := blanking.blanked(data, own), own):
                raise segments.damage(
                    self._store.storage, segments.segment_name(number), "is damaged, and cannot be erased from"
                )
            return data

        by_number = self._store.read_cached(by_segment)
        self._store.storage.rewrite(
            {segments.segment_name(n): partial(rewrite, n, own) for n, own in by_number.items()}
        )

    def _drop_files(self, directory: str) -> None:
        names = os.listdir(directory) if os.path.isdir(directory) else []
        gone = self._store.read_cached(
            lambda catalog: catalog.erasures.gone_among(name.partition(".")[0] for name in names)
        )
        for name in names:
            if name.partition(".")[0] in gone:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(f"{directory}/{name}")

    def _noted(self) -> int:
        with contextlib.suppress(OSError, ValueError), open(f"{self._store.storage.local}/cache/cleaned") as file:
            return int(file.read())
        return 0

    def _note(self, seq: int, only_if_idle: list[ErasureIntent] | None = None) -> None:
        if only_if_idle and self._store.read_cached(lambda catalog: catalog.erasures.since(only_if_idle[-1].seq)):
            return
        with contextlib.suppress(OSError), open(f"{self._store.storage.local}/cache/cleaned", "w") as file:
            file.write(str(seq))


def _covers(intent: ErasureIntent, path: str) -> bool:
    return erasures.path_hash(intent.salt, path) in intent.paths


def _spoils(catalog: Catalog, pack: packs.Pack) -> bool:
    return catalog.erasures.may_hold_erased(pack.first, pack.last, pack.seq)
