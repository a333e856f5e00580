"""Checking a whole workspace: every line of the log, and every byte of content."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from workspace.backends.database import Damaged
from workspace.errors import Corrupt, NotFound
from workspace.store.catalog.catalog import Catalog, temporary_catalog
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.content.model import Version
from workspace.store.content.store import ContentStore
from workspace.store.log.segments import Position
from workspace.store.scope import Scope
from workspace.store.store import Store
from workspace.upkeep.reports import Verification

_PAGE = 1000


def verify(store: Store, scope: Scope) -> Verification:
    """Replays the log into a catalog of its own, so that nothing in the cache is taken on trust."""
    with temporary_catalog() as replayed:
        commits, problems = _replay(store, replayed)
        if not problems:
            _check_catalog(store, replayed)
        # The shared catalog may still know the versions beyond the damage, which the replay cannot reach.
        source = store if problems and _is_usable(store) else replayed
        content = store.content.uncached(None if source is store else _ReplayedLocator(replayed, store))
        versions = size = 0
        sound_blobs: set[str] = set()
        for version in _versions(source, scope):
            versions += 1
            size += version.content.size
            blobs = version.content.source
            keys = {blob.key for blob in blobs} if isinstance(blobs, list) else set()
            if keys and keys <= sound_blobs:
                continue
            try:
                _check(store, content, version)
                sound_blobs.update(keys)
            except Corrupt as error:
                problems.append(error.message)
            except NotFound:
                continue  # erased meanwhile
    return Verification(commits, versions, size, tuple(problems))


class _ReplayedLocator:
    """Finds bases in the replayed log, and hears from the store of what was removed since."""

    def __init__(self, replayed: Catalog, store: Store) -> None:
        self._replayed = replayed
        self.why_gone = store.content.locator.why_gone

    def by_ref(self, ref: str, *, fresh: bool = False) -> Version | None:
        return self._replayed.by_ref(ref)

    def moved(self, number: int, segment: bytes) -> None:
        self._replayed.locate_again(number, segment)


def _check(store: Store, content: ContentStore, version: Version) -> None:
    try:
        content.check(version)
    except Corrupt:
        if version.content.base is None or not _is_usable(store):
            raise
        store.content.uncached().check(version)  # it may have been given another base since the replay


def _versions(source: Store | Catalog, scope: Scope) -> Iterator[Version]:
    def page(catalog: Catalog, after: int) -> tuple[list[Version], int | None]:
        versions = catalog.versions(after, _PAGE)
        scoped = ScopedCatalog(catalog, scope)
        return [one for one in versions if scoped.shows(one.artifact)], versions[-1].artifact.seq if versions else None

    after: int | None = 0
    while after is not None:
        question = partial(page, after=after)
        shown, after = source.read_cached(question) if isinstance(source, Store) else question(source)
        yield from shown


def _is_usable(store: Store) -> bool:
    try:
        store.read(Catalog.last_seq)
    except Corrupt:
        return False
    return True


def _replay(store: Store, catalog: Catalog) -> tuple[int, list[str]]:
    commits = 0
    at = Position()
    try:
        for scan in store.journal.scans(at):
            catalog.advance(at, scan)
            commits += sum(1 for entry in scan.entries if entry.commit["changes"])
            at = scan.end
    except Corrupt as error:
        return commits, [error.message]
    repeated = catalog.repeated_versions()
    return commits, [f"The log has version {version} of {path} more than once." for path, version in repeated]


def _check_catalog(store: Store, replayed: Catalog) -> None:
    """Have the shared catalog rebuilt if it differs from the log. It is cache, so that is no problem to report."""
    generation = store.read(lambda _: store.database.generation)

    def compare(shared: Catalog) -> None:
        if store.database.generation != generation:
            return  # this one has just been built
        try:
            _replay_up_to(store, replayed, shared.position().seq)  # writers have gone on meanwhile
        except Corrupt:
            return  # `gc` has compacted the segment in which the replay had stopped, moments ago and intact
        if not shared.is_intact() or shared.fingerprint() != replayed.fingerprint():
            raise Damaged("it does not match the log")

    store.snapshot(compare)


def _replay_up_to(store: Store, catalog: Catalog, seq: int) -> None:
    at = catalog.position()
    if at.seq >= seq:
        return
    for scan in store.journal.scans(at):
        entries = [entry for entry in scan.entries if entry.commit["seq"] <= seq]
        catalog.advance(at, scan._replace(entries=entries))
        at = scan.end
        if at.seq >= seq:
            return
