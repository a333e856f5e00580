"""The catalog as one scope and user see it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

from workspace.errors import Denied
from workspace.store import paths, placement
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.erasures import Floor
from workspace.store.catalog.listing import LAST_CHARACTER, Sizes
from workspace.store.catalog.locks import Ending, Hold
from workspace.store.content.model import Version
from workspace.store.history_model import PathEnding
from workspace.store.model import Artifact, Event
from workspace.store.paths import Address
from workspace.store.scope import WHOLE, Scope
from workspace.store.selections import Child, DeletedPage, EventPage, LockEnding, RecordFilter, RecordPage, Selection


class ScopedCatalog:
    """The boundary for reads. It takes and returns local paths, and returns nothing that the scope does not show.

    It wraps a `Catalog` and inherits nothing, so a query does not exist for a handle until it is written here.
    """

    def __init__(self, whole: Catalog, scope: Scope) -> None:
        self._whole = whole
        self._scope = scope
        self._shows_all = scope == WHOLE

    # From the whole workspace to the scope

    def shows(self, artifact: Artifact) -> bool:
        return self._scope.shows(artifact.path, artifact.user_id)

    def contains(self, artifact: Artifact) -> bool:
        """Whether it is in the scope's folder, though it may be another user's."""
        return self._scope.to_local(artifact.path) is not None

    def localized(self, artifact: Artifact) -> Artifact | None:
        """A manifest of the whole workspace as it is seen from here, if it is."""
        if self._shows_all:
            return artifact
        if not self.shows(artifact):
            return None
        if not self._scope.folder and not artifact.parents:
            return artifact
        parents = tuple(ref for ref in artifact.parents if self._shows_parent(ref))
        return replace(artifact, path=self._local(artifact.path), parents=parents)

    def paths_of(self, versions: Iterable[Version]) -> list[str]:
        """The local paths of those versions of the whole workspace that are shown, sorted and each once."""
        return sorted({self._local(version.artifact.path) for version in versions if self.shows(version.artifact)})

    def _shows_parent(self, ref: str) -> bool:
        parent = self._whole.by_ref(ref)
        if parent is None:  # erased or pruned, so it can no longer be told whether it was in the folder
            return not self._scope.folder
        return self.shows(parent.artifact)

    def _local(self, path: str) -> str:
        local = self._scope.to_local(path)
        assert local is not None
        return local

    def localized_version(self, version: Version | None) -> Version | None:
        if version is None or self._shows_all:
            return version
        artifact = self.localized(version.artifact)
        return version._replace(artifact=artifact) if artifact else None

    def _all(self, versions: Iterable[Version]) -> list[Version]:
        return list(filter(None, map(self.localized_version, versions)))

    # Versions

    def head(self, path: str) -> Version | None:
        return self.localized_version(self._whole.head(self._scope.to_global(path)))

    def by_ref(self, ref: str) -> Version | None:
        return self.localized_version(self._whole.by_ref(ref))

    def by_seqs(self, numbers: Iterable[int]) -> list[Version]:
        return self._all(self._whole.by_seqs(numbers))

    def find(self, address: Address) -> Version | None:
        if address.ref is not None:
            return self.by_ref(address.ref)
        if address.version is None:
            return self.head(address.path)
        return self.localized_version(self._whole.by_version(self._scope.to_global(address.path), address.version))

    def last(self, path: str) -> Version | None:
        """The path's highest version, even if the path was deleted since."""
        return self.localized_version(self._whole.last(self._scope.to_global(path), self._scope.user_id))

    def history(self, path: str, before: int = 2**62, limit: int = -1) -> list[Artifact]:
        found = self._whole.history(self._scope.to_global(path), self._scope.user_id, before, limit)
        return list(filter(None, map(self.localized, found)))

    def endings(self, path: str) -> list[PathEnding]:
        """Each time that the path was deleted or moved away, the earliest first."""
        found = []
        for deletion in self._whole.timeline.deletions(self._scope.to_global(path)):
            if deleted := self.by_ref(deletion.ref):
                move = self._whole.timeline.move_of(deletion.ref)
                moved = self.localized_version(move.written) if move else None
                fields = deletion.fields
                who = (fields["agent"], fields.get("label", ""))
                found.append(
                    PathEnding(deleted.artifact.version, *who, deletion.time, moved.artifact.path if moved else None)
                )
        return found

    def children_of(self, ref: str, limit: int) -> list[Version]:
        """The versions that have this one as a parent."""
        return self._all(self._whole.lineage.children(ref, limit))

    def why_gone(self, ref: str) -> str | None:
        """`erased` or `pruned`, if the reference was. That tells nothing of its path or its content."""
        return self._whole.erasures.cause(ref)

    def floor(self, path: str) -> Floor | None:
        """What was removed from a path. It does not say whose that was, so a user is told only of records."""
        if self._scope.user_id is not None and not paths.hidden_kind(path):
            return None
        return self._whole.erasures.floor(self._scope.to_global(path))

    # Listings

    def select(self, wanted: Selection) -> list[Artifact]:
        scope = self._scope
        if scope.folder:
            after = scope.to_global(wanted.after) if isinstance(wanted.after, str) else wanted.after
            wanted = wanted._replace(prefix=scope.to_global(wanted.prefix), after=after)
        with contextlib.closing(self._whole.listing.walk(wanted, scope.user_id, scope.folder)) as found:
            shown = found if self._shows_all else filter(None, map(self.localized, found))
            return list(itertools.islice(shown, wanted.limit))

    def children(self, folder: str, after: str, limit: int) -> list[Child]:
        """The names in a folder that come after one. A subfolder costs one query, however much it holds."""
        start = f"{folder}/" if folder else ""
        children: list[Child] = []
        while len(children) < limit:
            was_a_folder = after.endswith("/")
            cursor = start + after + (LAST_CHARACTER if was_a_folder else "")
            found = self.select(Selection(folder, after=cursor or None, limit=1 if was_a_folder else 20))
            if not found:
                break
            for artifact in found:
                name, slash, _ = artifact.path[len(start) :].partition("/")
                after = name + slash
                children.append(Child(after, None if slash else artifact))
                if slash:
                    break
        return children[:limit]

    def records(self, wanted: RecordFilter, before: str | None) -> RecordPage:
        folder = self._scope.to_global(wanted.folder)
        page = self._whole.listing.records(folder, wanted, before and self._scope.to_global(before))
        return RecordPage(self._all(page.records), page.before and self._local(page.before))

    def count_tagged(self, folder: str, tag: str, limit: int) -> int:
        """For a folder of records that all have one owner. The first decides whether the scope shows them."""
        if not self._shows_all and not self.select(Selection(folder, tags=(tag,), limit=1)):
            return 0
        return self._whole.listing.count_tagged(self._scope.to_global(folder), tag, limit)

    def count_by_owner(self, wanted: RecordFilter) -> dict[str | None, int]:
        folder = self._scope.to_global(wanted.folder)
        counts = self._whole.listing.count_by_owner(folder, wanted)
        return {owner: count for owner, count in counts.items() if self._scope.shows(folder, owner)}

    def records_around(self, record: Artifact, key: str, reach: int) -> tuple[Sizes, Sizes]:
        """The records before and after this one, the nearest first, that have its owner and its value for `key`."""
        folder = self._scope.to_global(f"{paths.RECORDS}/{paths.record_kind(record.path)}")
        place = self._scope.to_global(record.path)
        if not self._scope.shows(folder, record.user_id):
            return [], []
        before, after = self._whole.listing.records_around(folder, place, record, key, reach)
        return [(self._local(path), size) for path, size in before], [(self._local(path), size) for path, size in after]

    def is_folder(self, path: str) -> bool:
        if self._scope.only_path or (self._scope.files_only and paths.is_record(paths.key(path))):
            return False
        return self._whole.listing.is_folder(self._scope.to_global(path), self._scope.user_id)

    def nearby(self, path: str, limit: int) -> list[str]:
        """Files whose paths may be what was meant by this one."""
        found = self._whole.listing.nearby(paths.key(self._scope.to_global(path)), self._scope.user_id, limit)
        return [self._local(other) for other, owner in found if self._scope.shows(other, owner)]

    def with_refs_like(self, refs: Iterable[str], start: str) -> list[Version]:
        return self._all(self._whole.with_refs_like(refs, start, self._scope.user_id))

    # Overviews

    def count(self, wanted: str | RecordFilter) -> int:
        scope = self._scope
        if scope.only_path or (scope.files_only and not isinstance(wanted, str)):
            return 0
        if isinstance(wanted, str):
            if scope.files_only and paths.is_record(paths.key(wanted)):
                return len(self.select(Selection(wanted)))
            return self._whole.overview.count_files(scope.to_global(wanted), scope.user_id)
        if scope.user_id is not None and wanted.any_owner:
            return sum(self.count(wanted._replace(owner=owner, any_owner=False)) for owner in (None, scope.user_id))
        if not scope.shows_owner(wanted.owner):
            return 0
        return self._whole.overview.count_records(scope.to_global(wanted.folder), wanted)

    def record_scopes(self) -> list[str]:
        scope = self._scope
        if scope.files_only or scope.only_path:
            return []
        found = self._whole.overview.record_scopes(scope.folder, scope.user_id)
        return ["" if folder == scope.folder else self._local(folder) for folder in found]

    def deleted(self, folder: str, start: int, limit: int) -> DeletedPage:
        if self._scope.only_path:
            return DeletedPage([], 0)
        numbers = self._whole.overview.deletions(self._scope.to_global(folder), self._scope.user_id)
        events = []
        for event, ref in self._whole.overview.deletions_at(numbers[start : start + limit]):
            if version := self.by_ref(ref):
                events.append(replace(event, path=version.artifact.path, artifact=version.artifact))
        return DeletedPage(events, len(numbers))

    def lock_endings(self, numbers: list[int]) -> list[LockEnding]:
        found = self._whole.overview.lock_endings(numbers)
        return [ending for ending, path, user_id in found if self._scope.shows(path, user_id)]

    # Changes and entries

    def last_seq(self) -> int:
        return self._whole.last_seq()

    def events(
        self, after: int, prefix: str, limit: int, *, backwards: bool = False, all_records: bool = False
    ) -> EventPage:
        place, user = self._scope.to_global(prefix), self._scope.user_id
        page = self._whole.events(after, place, user, limit, backwards=backwards, all_records=all_records)
        if self._shows_all:
            return page
        return page._replace(events=list(filter(None, map(self._event, page.events))))

    def _event(self, event: Event) -> Event | None:
        if event.kind == "erase":  # it may have been in another scope, or another user's
            is_confined = self._scope.folder or self._scope.user_id
            return replace(event, agent="") if is_confined else event
        if not self._scope.shows(event.path, event.artifact.user_id if event.artifact else None):
            return None
        artifact = self.localized(event.artifact) if event.artifact else None
        return replace(event, path=self._local(event.path), artifact=artifact)

    def entry(self, space: str, key: str) -> Any:
        if space == "once":
            return self._whole.entries.seen_by(space, self._scope, key).get(key)
        self._require_space(space)
        return self._whole.entries.get(space, key)

    def entries(self, space: str) -> dict[str, Any]:
        if space == "once":
            return self._whole.entries.seen_by(space, self._scope)
        self._require_space(space)
        return self._whole.entries.of(space)

    def _require_space(self, space: str) -> None:
        if self._scope.folder and space != "setting":
            raise Denied("That concerns the whole workspace.", "do it in no scope.")

    # Locks. One that the scope does not show still refuses its writes, and comes as a `hidden` hold.

    def holds_touching(self, key: str) -> list[Hold]:
        return self._in_the_way(self._whole.locks.touching(paths.key(self._scope.folder) + key))

    def holds_of(self, lease: str) -> list[Hold]:
        return self._in_the_way(self._whole.locks.of(lease))

    def shows_whole_lease(self, lease: str) -> bool:
        return all(self._scope.shows(hold.path, hold.user_id) for hold in self._whole.locks.of(lease))

    def ending(self, lease: str) -> Ending | None:
        """How a lease ended. Of one that the scope does not show, only the cause."""
        ending = self._whole.locks.ending(lease)
        if ending is None or ending.path is None:
            return None
        if self._scope.shows(ending.path, ending.user_id):
            return ending._replace(path=self._local(ending.path))
        return Ending(ending.cause, "another agent", None, None)

    def _in_the_way(self, holds: list[Hold]) -> list[Hold]:
        if self._shows_all:
            return holds
        root = paths.key(self._scope.folder)
        found = []
        for hold in holds:
            if not paths.overlap(hold.key, root):
                continue
            key = hold.key[len(root) :]  # empty for a lock on a folder around the scope
            if self._scope.shows(hold.path, hold.user_id):
                found.append(hold._replace(path=self._local(hold.path), key=key))
            else:
                found.append(hold._replace(path="/", key=key, reason="", hidden=True))
        return found

    # For the write rules, which must know that a name is taken even where they may not say by what.

    def hides(self, path: str) -> bool:
        """Whether a file that the scope does not show stands at this path."""
        if self._shows_all:
            return False
        head = self._whole.head(self._scope.to_global(path))
        return head is not None and not self.shows(head.artifact)

    def highest_version(self, path: str) -> int:
        """The highest number that the path ever had, for any user."""
        place = self._scope.to_global(path)
        last = self._whole.last(place)
        floor = self._whole.erasures.floor(place)
        return max(last.artifact.version if last else 0, floor.version if floor else 0)

    def nearest_names(self, path: str) -> list[str]:
        """The live paths of any user that come next to this one in the order of keys."""
        nearest = self._whole.listing.nearest(paths.key(self._scope.to_global(path)))
        return list(filter(None, map(self._scope.to_local, nearest)))

    def neighbouring_names(self, path: str, *, above: bool) -> Generator[str]:
        """The same, going on outwards in one direction. The caller must close the generator."""
        key = paths.key(self._scope.to_global(path))
        with contextlib.closing(self._whole.listing.neighbours(key, above=above)) as neighbours:
            for other in neighbours:
                local = self._scope.to_local(other)
                if local is None:
                    return
                yield local

    def is_folder_blocked(self) -> bool:
        """Whether a file, or a name in another case, stands where the scope's folder would be."""
        folder = self._scope.folder
        if not folder:
            return False
        outside = [
            other for other in self._whole.listing.nearest(paths.key(folder)) if not other.startswith(f"{folder}/")
        ]
        return any(placement.clash(f"{folder}/any", other) for other in outside)
