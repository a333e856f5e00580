"""History as one scope and user see it: points, snapshots, and who changed what."""

from __future__ import annotations

import contextlib
from collections.abc import Generator, Iterable

from workspace.errors import InvalidInput, NotFound
from workspace.store import limits, paths
from workspace.store.catalog import snapshots
from workspace.store.catalog.authorship import Authored
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.catalog.snapshots import StoredSnapshot
from workspace.store.catalog.trails import Tracer
from workspace.store.history_model import Piece, Point, PointRequest, Snapshot, Trail, Work, WorkFilter
from workspace.store.model import from_milliseconds, time_in_words
from workspace.store.scope import Scope

_PAUSE_MILLISECONDS = 10 * 60 * 1000
_NAMED_PATHS = 3


class ScopedHistory:
    """The boundary for questions about the past. Like `ScopedCatalog`, it takes and returns local paths."""

    def __init__(self, whole: Catalog, scope: Scope) -> None:
        self._whole = whole
        self._scope = scope
        self._catalog = ScopedCatalog(whole, scope)

    # Points

    def point(self, wanted: PointRequest) -> Point:
        if wanted.snapshot is not None and (snapshot := self._snapshot(wanted.snapshot)):
            return Point(wanted.spelling, snapshot.seq)
        if wanted.time is not None:
            return Point(wanted.spelling, self._whole.timeline.at_time(wanted.time), wanted.time)
        if wanted.seq is None:
            names = ", ".join(snapshot.name for snapshot in self.snapshots()[-5:])
            hint = "a point is a snapshot's name, a change's number, a time, or an age such as 10m."
            raise NotFound(
                f"There is no snapshot {paths.shown(wanted.spelling)}.",
                f"{hint} The latest snapshots are {names}." if names else hint,
            )
        if wanted.seq > self._whole.position().seq:
            raise NotFound(f"There is no change {wanted.seq} yet.", f"the latest is {self._whole.last_seq()}.")
        return Point(wanted.spelling, self._whole.timeline.end_of_commit(wanted.seq))

    def require_whole(self, point: Point) -> None:
        """Refuse a point at which a version stood that was pruned since."""
        whole_again = self._whole.timeline.whole_again(point)
        if whole_again is None:
            return
        # A snapshot in a scope keeps that scope whole, whatever goes around it.
        for snapshot in snapshots.standing(self._whole):
            if point.time is None and snapshot.seq == point.seq and snapshot.covers(self._scope):
                return
        raise NotFound(
            f"The history at {point.spelling} was pruned by `gc`, so that point cannot be shown whole.",
            f"name a snapshot, or a time after {time_in_words(whole_again)}.",
        )

    def snapshots(self) -> list[Snapshot]:
        """Those made in this scope and beneath it."""
        found = []
        for stored in snapshots.standing(self._whole):
            name = self._scope.to_local(f"{stored.folder}/{stored.name}".removeprefix("/"))
            if name is not None and self._scope.shows_owner(stored.user_id) and not self._scope.only_path:
                found.append(Snapshot(name, stored.seq, from_milliseconds(stored.time), stored.agent, stored.user_id))
        return found

    def own_snapshot(self, name: str) -> StoredSnapshot | None:
        """One that this user made, in this scope or beneath it."""
        folder, _, last_name = self._scope.to_global(name).rpartition("/")
        return snapshots.named(self._whole, folder, self._scope.user_id, last_name)

    def _snapshot(self, name: str) -> StoredSnapshot | None:
        """The scope's own, or else that of the nearest scope around it, which has kept this one's files too."""
        folder, _, last_name = self._scope.to_global(name).rpartition("/")
        while True:
            for user_id in dict.fromkeys([self._scope.user_id, None]):
                if found := snapshots.named(self._whole, folder, user_id, last_name):
                    return found
            if not folder or "/" in name:
                return None
            folder = folder.rpartition("/")[0]

    # Changes

    def work(self, wanted: WorkFilter, *, to_the_present: bool) -> Work:
        selected = {}
        effects = []
        with contextlib.closing(self._changes(wanted)) as changes:
            for change in changes:
                if not paths.record_kind(change.path):
                    selected[change.seq] = change.path
                elif record := self._catalog.localized_version(self._whole.head(change.path)):
                    effects.append(record)
                if len(selected) > limits.REVIEWED_CHANGES:
                    message = f"That selects more than {limits.REVIEWED_CHANGES:,} changes."
                    raise InvalidInput(message, "narrow it by a folder, an agent, a label or a time.")
        until = 2**62 if to_the_present else max(selected, default=0)
        trails = filter(None, map(self._localized, Tracer(self._whole, selected, until).trails()))
        has_lost = self._whole.timeline.has_lost_changes(wanted.since, wanted.until)
        return Work(list(trails), effects[::-1], has_lost, self._whole.last_seq())

    def _changes(self, wanted: WorkFilter, agent: str | None = None) -> Generator[Authored]:
        everywhere = wanted._replace(prefix=self._scope.to_global(wanted.prefix))
        with contextlib.closing(self._whole.authorship.latest_first(everywhere, agent)) as changes:
            yield from (change for change in changes if self._scope.shows(change.path, change.user))

    def _localized(self, trail: Trail) -> Trail:
        """A file that leaves what the scope shows is seen to vanish, and one that enters it to appear."""
        shown: Trail = []
        for step in trail:
            before = self._catalog.localized_version(step.before)
            after = self._catalog.localized_version(step.after)
            if step.after and not after and not step.is_selected:
                step = step._replace(agent="another agent", label="")
            if (before or after) and (shown or step.is_selected):
                shown.append(step._replace(before=before, after=after))
        return shown

    def pieces(self, wanted: WorkFilter, limit: int) -> list[Piece]:
        """The latest pieces of work. One with a label is whole even where it reaches outside `since` and `until`."""
        groups: list[list[Authored]] = []
        unlabelled: dict[str, list[Authored]] = {}  # by agent, the group that an earlier change may still join
        labelled: set[tuple[str, str]] = set()
        with contextlib.closing(self._changes(wanted)) as changes:
            for change in _of_files(changes):
                group = unlabelled.pop(change.agent, None)
                if group and not change.label and group[-1].time - change.time <= _PAUSE_MILLISECONDS:
                    group.append(change)
                    unlabelled[change.agent] = group
                elif len(groups) == limit:
                    if all(one[-1].time - change.time > _PAUSE_MILLISECONDS for one in unlabelled.values()):
                        break
                elif not change.label:
                    groups.append([change])
                    unlabelled[change.agent] = groups[-1]
                elif (change.agent, change.label) not in labelled:
                    labelled.add((change.agent, change.label))
                    whole = self._changes(WorkFilter(wanted.prefix, label=change.label), change.agent)
                    groups.append(list(_of_files(whole)))
        return [self._piece(group) for group in groups]

    def _piece(self, changes: list[Authored]) -> Piece:
        latest = changes[0]
        names = {change.path for change in changes}
        for change in changes:
            if change.kind == "move" and (moved := self._whole.by_seq(change.seq)):
                source = self._whole.by_ref(moved.artifact.parents[0])
                if source and len(names) > 1:  # a move has two paths, and is one file
                    names.discard(source.artifact.path)
        first_paths = tuple(filter(None, map(self._scope.to_local, sorted(names)[:_NAMED_PATHS])))
        since = self._whole.timeline.before_commit(changes[-1].seq)
        until = self._whole.timeline.end_of_commit(latest.seq)
        return Piece(latest.agent, latest.label or "", since, until, latest.time, len(names), first_paths)


def _of_files(changes: Iterable[Authored]) -> Iterable[Authored]:
    return (change for change in changes if not paths.record_kind(change.path))
