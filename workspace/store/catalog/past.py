"""The catalog as it was at an earlier point."""

from __future__ import annotations

import contextlib
import itertools
import sqlite3
from collections.abc import Generator, Iterable, Iterator

from workspace.store import limits, paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.listing import LAST_CHARACTER, Listing, is_wanted, kinds_asked_for
from workspace.store.catalog.overview import Overview
from workspace.store.catalog.rows import manifest, one_version
from workspace.store.catalog.schema import beneath, visible
from workspace.store.catalog.timeline import FILE_CHANGES, PathChange, Timeline
from workspace.store.content.model import Version
from workspace.store.model import Artifact
from workspace.store.selections import EventPage, Selection

_LARGEST_PAGE = 4096


def _last_change(path: str) -> str:
    return f"(SELECT max(seq) FROM changes AS own WHERE own.path = {path} AND {FILE_CHANGES} AND seq <= :point)"


# A path that had a file then either has one now, or has been deleted since.
_BY_PATH = f"""
SELECT named.path, version, user, packed FROM (
    SELECT path FROM heads WHERE path >= :start AND path < :end
    UNION SELECT path FROM changes INDEXED BY deletions_in_order
        WHERE kind = 'delete' AND path >= :start AND path < :end AND seq > :point
    ORDER BY 1 LIMIT :limit
) AS named LEFT JOIN changes ON changes.seq = {_last_change("named.path")} ORDER BY 1
"""


class PastCatalog(Catalog):
    """Answers about versions, listings and events as if the log ended at the change `point`.

    Locks, entries and lineage stay those of the present, and `PastAccess` refuses what would ask for them.
    """

    def __init__(self, db: sqlite3.Connection, point: int) -> None:
        super().__init__(db)
        self._point = point
        self.listing = _PastListing(db, point)
        self.overview = _PastOverview(db, self.listing)
        self.timeline = _PastTimeline(db, point)

    @classmethod
    def of(cls, present: Catalog, point: int) -> PastCatalog:
        return cls(present._db, point)  # noqa: SLF001

    def _if_written(self, version: Version | None) -> Version | None:
        return version if version and version.artifact.seq <= self._point else None

    def head(self, path: str) -> Version | None:
        change = self.timeline.last_change(path, self._point)
        return change.written if change else None

    def by_ref(self, ref: str) -> Version | None:
        return self._if_written(super().by_ref(ref))

    def by_version(self, path: str, version: int) -> Version | None:
        return self._if_written(super().by_version(path, version))

    def with_refs_like(self, refs: Iterable[str], start: str, user: str | None) -> list[Version]:
        return list(filter(self._if_written, super().with_refs_like(refs, start, user)))

    def last(self, path: str, user: str | None = None) -> Version | None:
        query = (
            f"SELECT packed FROM changes WHERE path = :path AND {FILE_CHANGES} AND seq <= :point"
            f" AND +version IS NOT NULL AND {visible('+changes')} ORDER BY seq DESC LIMIT 1"
        )
        return one_version(self._db, query, {"path": path, "point": self._point, "user": user})

    def history(self, path: str, user: str | None = None, before: int = 2**62, limit: int = -1) -> list[Artifact]:
        last = self.last(path)
        return super().history(path, user, min(before, last.artifact.version + 1), limit) if last else []

    def last_seq(self) -> int:
        return self._point

    def events(
        self, after: int, prefix: str, user: str | None, limit: int, *, backwards: bool, all_records: bool
    ) -> EventPage:
        start = min(after, self._point + 1) if backwards else after
        page = super().events(start, prefix, user, limit, backwards=backwards, all_records=all_records)
        if backwards or page.reached < self._point:
            return page
        return EventPage([event for event in page.events if event.seq <= self._point], max(after, self._point), True)


class _PastListing(Listing):
    def __init__(self, db: sqlite3.Connection, point: int) -> None:
        super().__init__(db)
        self._point = point

    def walk(self, wanted: Selection, user: str | None = None, root: str = "") -> Generator[Artifact]:
        kinds = kinds_asked_for(wanted.prefix)
        rows = self._latest_first(wanted) if wanted.newest else self._by_path(wanted)
        with contextlib.closing(rows):
            for path, owner, packed in rows:
                is_visible = user is None or owner in (None, user)
                if is_visible and paths.hidden_kind(path) in kinds and paths.is_beneath(path, wanted.prefix):
                    artifact = manifest(packed)
                    if is_wanted(artifact, wanted, root):
                        yield artifact

    def _by_path(self, wanted: Selection) -> Generator[tuple[str, str | None, bytes]]:
        start = max(f"{wanted.after}\x01" if wanted.after else "", wanted.prefix)
        end = f"{wanted.prefix}0" if wanted.prefix else LAST_CHARACTER * 2
        limit = min(wanted.limit or _LARGEST_PAGE, _LARGEST_PAGE)
        while True:
            values = {"start": start, "end": end, "point": self._point, "limit": limit}
            rows = self._db.execute(_BY_PATH, values).fetchall()
            yield from ((path, owner, packed) for path, version, owner, packed in rows if version is not None)
            if len(rows) < limit:
                return
            start = f"{rows[-1][0]}\x01"
            limit = min(2 * limit, _LARGEST_PAGE)

    def _latest_first(self, wanted: Selection) -> Generator[tuple[str, str | None, bytes]]:
        place = f"AND {FILE_CHANGES} AND {beneath('changes')}" if wanted.prefix else ""
        query = (
            f"SELECT path, user, packed FROM changes WHERE seq < :after AND seq <= :point AND +version IS NOT NULL"
            f" {place} AND +seq = {_last_change('changes.path')} ORDER BY seq DESC"
        )
        values = {"after": wanted.after or 2**62, "point": self._point, "prefix": wanted.prefix}
        with contextlib.closing(self._db.execute(query, values)) as rows:
            yield from rows

    def nearby(self, key: str, user: str | None, limit: int) -> list[tuple[str, str | None]]:
        near = super().nearby(key, user, limit)
        return [(path, owner) for path, owner in near if self._has_any(Selection(path, limit=1), user, path)]

    def is_folder(self, path: str, user: str | None) -> bool:
        return self._has_any(Selection(path, after=path, limit=1), user)

    def _has_any(self, wanted: Selection, user: str | None, path: str | None = None) -> bool:
        with contextlib.closing(self.walk(wanted, user)) as found:
            first = next(found, None)
        return first is not None and path in (None, first.path)


class _PastOverview(Overview):
    def __init__(self, db: sqlite3.Connection, listing: Listing) -> None:
        super().__init__(db)
        self._listing = listing

    def count_files(self, folder: str, user: str | None) -> int:
        counts_records = paths.is_record(paths.key(folder))
        files: Iterator[Artifact] = self._listing.walk(Selection(folder, after=folder or None), user)
        counted = (file for file in files if counts_records or not paths.record_kind(file.path))
        return sum(1 for _ in itertools.islice(counted, limits.COUNTED_FILES))


class _PastTimeline(Timeline):
    def __init__(self, db: sqlite3.Connection, point: int) -> None:
        super().__init__(db)
        self._point = point

    def deletions(self, path: str) -> list[PathChange]:
        return [deletion for deletion in super().deletions(path) if deletion.seq <= self._point]
