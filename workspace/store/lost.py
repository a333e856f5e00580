"""Which points in history a pruning leaves incomplete. The log says so, since afterwards nothing else can."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workspace.store import paths
from workspace.store.draft import Draft


class _Stretch(NamedTuple):
    """From one change up to, but not including, another."""

    start_seq: int
    end_seq: int
    start_time: int
    end_time: int


def stretches(draft: Draft, pruned_paths: Iterable[str], refs: set[str]) -> list[list[int]]:
    """Where any of these versions was its path's latest. Records are cleared by their own policy, and do not count."""
    each = (one for path in pruned_paths if not paths.record_kind(path) for one in _at_path(draft, path, refs))
    joined: list[_Stretch] = []
    for stretch in sorted(each):
        if not joined or stretch.start_seq > joined[-1].end_seq:
            joined.append(stretch)
        elif stretch.end_seq > joined[-1].end_seq:
            joined[-1] = joined[-1]._replace(end_seq=stretch.end_seq, end_time=stretch.end_time)
    return [list(stretch) for stretch in joined]


def _at_path(draft: Draft, path: str, refs: set[str]) -> Iterator[_Stretch]:
    start = None
    seems_to_stand = False  # whether the last change that stays is a write
    for change in draft.whole.timeline.changes_after(path, 0):
        goes = change.ref in refs
        if goes and change.kind != "delete":
            start = start or change
            continue
        # A deletion goes with its version. Without it, an older version that stays would seem to stand on.
        if start and not (goes and seems_to_stand):
            yield _Stretch(start.seq, change.seq, start.time, change.time)
            start = None
        if not goes:
            seems_to_stand = change.kind != "delete"
    if start:
        yield _Stretch(start.seq, draft.next_seq, start.time, draft.now)
