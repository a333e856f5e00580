"""Reads by target, each of which first captures a person's edit to the path."""

from __future__ import annotations

import time
import unicodedata
from collections.abc import Iterator
from functools import partial

from workspace.errors import InvalidInput, NotFound
from workspace.mirror.base import Copies
from workspace.store import checks, limits
from workspace.store.acting import Acting
from workspace.store.catalog import listing, lookup
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.listing import Selection
from workspace.store.content.model import Version
from workspace.store.model import Actor, Artifact, Event
from workspace.store.paths import Address, Paths
from workspace.store.polling import pauses
from workspace.store.store import Store

_EVENT_BATCH = 1000


class Reader:
    def __init__(self, store: Store, folder: Copies, acting: Acting, paths: Paths) -> None:
        self.store, self.folder, self.acting, self.paths = store, folder, acting, paths

    def head(self, path: str, actor: Actor, *, fresh: bool = True) -> Version | None:
        found = self.store.cached_head(path)
        if found is None or not actor.sees(found.artifact.user_id):
            look = self.store.read if fresh else self.store.read_cached
            found = look(lambda catalog: lookup.find(catalog, Address(path=path), actor))
        if found and self.folder.before_read(path, found.artifact):
            return self.store.read(lambda catalog: lookup.find(catalog, Address(path=path), actor))
        return found

    def resolve(self, target: object) -> Version:
        address, actor = self.paths.address(target), self.acting.who()
        if address.ref is None and address.version is None:
            if head := self.head(address.path, actor):
                return head
        elif address.ref is None:
            self.head(address.path, actor)
        try:
            look = self.store.read_cached if address.ref is None else self.store.read
            return look(lambda catalog: lookup.require(catalog, address, actor))
        except NotFound as error:
            if address == Address(path=address.path) and actor.user_id is None and self.folder.has_stray(address.path):
                raise NotFound(
                    error.message, "the folder has such a file, which is not stored: `workspace sync` stores it."
                ) from None
            raise

    def history(self, target: object) -> list[Artifact]:
        address, actor = self.paths.address(target), self.acting.who()
        path = address.path if address.ref is None else self.resolve(target).artifact.path
        self.head(path, actor)

        def versions(catalog: Catalog) -> list[Artifact]:
            if visible := [artifact for artifact in catalog.history(path) if actor.sees(artifact.user_id)]:
                return visible
            raise lookup.not_found(catalog, Address(path=path), actor)

        return self.store.read_cached(versions)

    def select(self, wanted: Selection) -> list[Artifact]:
        return self.store.read(lambda catalog: listing.select(catalog, wanted))

    def selection(
        self,
        prefix: object,
        *,
        glob: object = None,
        tags: object = None,
        agent: object = None,
        where: object = None,
        newest: bool = False,
        limit: object = None,
        after: object = None,
    ) -> Selection:
        return Selection(
            self.paths.prefix(prefix),
            self.acting.who().user_id,
            None if glob is None else self._glob(glob),
            () if tags is None else checks.tags(tags),
            None if agent is None else checks.name(agent, "agent"),
            {} if where is None else checks.metadata(where, "where"),
            newest,
            None if after is None else self._cursor(after, newest),
            None if limit is None else checks.whole(limit, "limit"),
        )

    def events(self, after: object, prefix: object, follow: bool) -> Iterator[Event]:
        start, beneath, user = checks.whole(after, "after"), self.paths.prefix(prefix), self.acting.who().user_id

        def batch(catalog: Catalog, after: int) -> tuple[list[Event], int, bool]:
            found, reached = catalog.events(after, beneath, user, _EVENT_BATCH)
            return found, reached, reached >= catalog.last_seq()

        def stream(after: int) -> Iterator[Event]:
            idle = pauses(self.store.storage.polling, float("inf"))
            while True:
                found, after, is_last = self.store.read(partial(batch, after=after))
                yield from found
                if is_last and not follow:
                    return
                if found or not is_last:
                    idle = pauses(self.store.storage.polling, float("inf"))
                else:
                    time.sleep(next(idle))

        return stream(start)

    def wait(self, path: object, after_version: object, timeout: object) -> Artifact | None:
        look, sleeps = self._watch(path, after_version), pauses(self.store.storage.polling, checks.timeout(timeout))
        while not (found := look()) and (pause := next(sleeps, None)) is not None:
            time.sleep(pause)
        return found

    async def wait_async(self, path: object, after_version: object, timeout: object) -> Artifact | None:
        import asyncio

        look, sleeps = self._watch(path, after_version), pauses(self.store.storage.polling, checks.timeout(timeout))
        while not (found := await asyncio.to_thread(look)) and (pause := next(sleeps, None)) is not None:
            await asyncio.sleep(pause)
        return found

    def _watch(self, path: object, after_version: object) -> partial[Artifact | None]:
        return partial(self._newer, self.paths.file(path), checks.whole(after_version, "after_version"))

    def _newer(self, path: str, version: int) -> Artifact | None:
        head = self.head(path, self.acting.who())
        return head.artifact if head and head.artifact.version > version else None

    def _cursor(self, after: object, newest: bool) -> str | int:
        if isinstance(after, Artifact):
            return after.seq if newest else after.path
        address, actor = self.paths.address(after), self.acting.who()
        if address.ref is None and not newest:
            return address.path
        artifact = self.store.read(lambda catalog: lookup.require(catalog, address, actor)).artifact
        return artifact.seq if newest else artifact.path

    def _glob(self, glob: object) -> str:
        if not (pattern := checks.text(glob, "glob", limits.PATH_BYTES)):
            raise InvalidInput("The glob is empty.", "pass a pattern such as `*.csv`.")
        return unicodedata.normalize("NFC", pattern)
