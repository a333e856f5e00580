"""Following files from change to change, across their moves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.timeline import PathChange
from workspace.store.content.model import Version
from workspace.store.history_model import Point, Step, Trail

_PAGE = 200


class Tracer:
    """Builds the trails that have some selected changes. It knows no scope, and owns which changes it has passed."""

    def __init__(self, catalog: Catalog, selected: Mapping[int, str], until: int) -> None:
        """`selected` has the path of each change by its number. No trail goes beyond the change `until`."""
        self._catalog = catalog
        self._timeline = catalog.timeline
        self._selected = selected
        self._until = until
        self._passed: set[int] = set()

    def trails(self) -> Iterator[Trail]:
        for seq in sorted(self._selected):
            if seq not in self._passed:
                yield self._trail(self._selected[seq], seq)

    def _trail(self, path: str, seq: int) -> Trail:
        first = self._timeline.last_change(path, seq)
        assert first is not None
        previous = self._timeline.last_change(path, seq - 1)
        state = previous.written if previous else None
        number = self._number_of(previous)
        written = first.written
        if written and first.kind == "move":  # it came from a folder that is not selected
            state = self._catalog.by_ref(written.artifact.parents[0])
            number = written.artifact.version - 1 if state else -1
        trail = [self._step(first, state, number)]
        while True:
            state = trail[-1].after
            last = state or trail[-1].before
            if last is None:
                return trail
            path = last.artifact.path
            page = self._timeline.changes_after(path, trail[-1].seq, _PAGE)
            for change in page:
                if change.seq > self._until or change.kind == "move" or change.seq in self._passed:
                    return trail  # another file has come to this path
                trail.append(self._step(change, state, last.artifact.version))
                state = trail[-1].after
                last = state or last
                if last.artifact.path != path:
                    break
            else:
                if len(page) < _PAGE:
                    return trail

    def _step(self, change: PathChange, before: Version | None, previous_number: int) -> Step:
        numbers = [change.seq]
        after = change.written
        follows_a_gap = after is not None and after.artifact.version != previous_number + 1
        if after is None and (arrival := self._timeline.move_of(change.ref)):
            after = arrival.written
            numbers.append(arrival.seq)
        self._passed.update(numbers)
        fields = change.fields
        return Step(
            numbers[-1],
            fields["agent"],
            fields.get("label", ""),
            change.time,
            before,
            after,
            is_selected=any(number in self._selected for number in numbers),
            # Numbers also jump where a whole earlier file was removed from the path, and then nothing is missing.
            follows_a_gap=follows_a_gap and self._timeline.whole_again(Point("", change.seq - 1)) is not None,
            undoes=tuple(fields.get("undoes", ())),
        )

    def _number_of(self, change: PathChange | None) -> int:
        version = self._catalog.by_ref(change.ref) if change else None
        return version.artifact.version if version else 0
