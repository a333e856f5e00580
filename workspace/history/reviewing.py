"""`review`: the net effect of some changes on each file, and a diff of those changes alone."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

from workspace.errors import Corrupt, InvalidInput, NotFound
from workspace.history.model import FileChange, Review
from workspace.history.taking_out import InTheWay, State, TakingOut, are_alike, runs
from workspace.store import checks
from workspace.store.history_model import Trail, Work, WorkFilter, is_named
from workspace.views import diff, merge
from workspace.views.diff import DiffLine
from workspace.views.excerpt import Excerpt, listed, size_in_words
from workspace.views.merge import Clash
from workspace.views.text import encoding_of

if TYPE_CHECKING:
    from workspace.access import Access

_RECENT_PIECES = 20
_SAID_OF_A_FILE = ("media type", "description", "tags", "metadata", "permissions")


def review(access: Access, wanted: WorkFilter) -> Review:
    work = selected_work(access, wanted, to_the_present=False)
    trails = [_up_to_the_last_selected(trail) for trail in work.trails]
    effects = [(change, trail) for trail in trails if (change := _net_effect(trail))]
    effects.sort(key=lambda effect: effect[0].path)
    note = f"{note_on_nothing(access, work, wanted)} {note_on_pruning(work)}".strip()
    gaps = [change.path for change, trail in effects if any(run.steps[0].follows_a_gap for run in runs(trail))]
    if gaps:
        note = f"{note} Others' changes may show as part of these in {listed(gaps, 300)}.".strip()
    return Review(tuple(change for change, _ in effects), note, functools.partial(_diff, access, effects, note))


def selected_work(access: Access, wanted: WorkFilter, *, to_the_present: bool) -> Work:
    work = access.work(wanted, to_the_present=to_the_present)
    if not (wanted.is_everybodys and wanted.since):
        return work
    # All that followed a point which is whole is selected, so it does not matter what was pruned in between.
    return work._replace(trails=list(map(_with_gaps_closed, work.trails)), may_lack_changes=False)


def _with_gaps_closed(trail: Trail) -> Trail:
    """A step then stands for the pruned ones before it too, and so is more than an undo took out, or than an undo."""
    if not any(step.follows_a_gap for step in trail):
        return trail
    return [step._replace(follows_a_gap=False, undoes=()) for step in trail]


def note_on_pruning(work: Work) -> str:
    if work.may_lack_changes:
        return "`gc` has pruned changes from that time, and any that were selected are missing here."
    return ""


def note_on_nothing(access: Access, work: Work, wanted: WorkFilter) -> str:
    """A name that selects nothing may be mistyped."""
    if work.trails or (wanted.by is None and wanted.label is None):
        return ""
    pieces = access.pieces(WorkFilter(wanted.prefix), _RECENT_PIECES)
    if wanted.by is not None and not any(is_named(piece.agent, wanted.by) for piece in pieces):
        what, names = "by", [piece.agent for piece in pieces]
    elif wanted.label is not None and wanted.label not in (piece.label for piece in pieces):
        what, names = "labelled", [piece.label for piece in pieces if piece.label]
    else:
        return ""
    return f"No change is selected. The latest are {what} {listed(dict.fromkeys(names), 300)}." if names else ""


def agents_of(trail: Trail) -> tuple[str, ...]:
    return tuple(dict.fromkeys(step.agent for step in trail if step.is_selected))


def _up_to_the_last_selected(trail: Trail) -> Trail:
    return trail[: max(index for index, step in enumerate(trail) if step.is_selected) + 1]


def _net_effect(trail: Trail) -> FileChange | None:
    before, after = trail[0].before, trail[-1].after
    ends = [(run.steps[0].before, run.steps[-1].after) for run in runs(trail)]
    last = after or before
    if last is None or all(are_alike(State.of(old), State.of(new)) for old, new in ends):
        return None
    if before is None or after is None:
        kind = "deleted" if after is None else "added"
        last = after or trail[-1].before or last
    else:
        has_moved = any(old and new and old.artifact.path != new.artifact.path for old, new in ends)
        kind = "moved" if has_moved and before.artifact.path != after.artifact.path else "changed"
    old, new = (version.artifact if version else None for version in (before, after))
    return FileChange(last.artifact.path, kind, old, new, agents_of(trail))


def _diff(
    access: Access, effects: list[tuple[FileChange, Trail]], note: str, offset: object, max_chars: object
) -> Excerpt:
    lines = (line for change, trail in effects for line in _file_diff(access, change, trail))
    part = diff.bounded(lines, checks.whole(offset, "offset"), checks.whole(max_chars, "max_chars", 1), None)
    return Excerpt(part.text, part.truncated, part.next_offset, None, "; ".join(filter(None, (part.note, note))))


def _file_diff(access: Access, change: FileChange, trail: Trail) -> Iterator[DiffLine]:
    """One diff if the selected changes can be taken out together, and else one for each run of them."""
    taking_out = TakingOut(access.content, trail)
    try:
        try:
            pairs = [(taking_out.result(), State.of(trail[-1].after))]
        except InTheWay:
            pairs = [taking_out.sides(run) for run in runs(trail)]
        for before, after in pairs:
            yield from _between(access, before, after)
    except Clash as clash:
        yield DiffLine(f"{change.path} cannot be compared: {clash.why}.\n")
    except (Corrupt, InvalidInput, NotFound) as error:
        yield DiffLine(f"{change.path} cannot be compared: {error.message}\n")


def _between(access: Access, before: State | None, after: State | None) -> Iterator[DiffLine]:
    if are_alike(before, after):
        return
    yield DiffLine(f"--- {_name(before)}\n+++ {_name(after)}\n")
    if before and after and before.sha256 == after.sha256:
        said = zip(_SAID_OF_A_FILE, before.description, after.description, strict=True)
        differing = ["name"] * (before.path != after.path) + [name for name, old, new in said if old != new]
        yield DiffLine(f"The same content, with a change of {', '.join(differing)}.\n")
        return
    old, new = _lines(access, before), _lines(access, after)
    if old is None or new is None:
        sizes = ", then ".join(size_in_words(_size(state)) if state else "none" for state in (before, after))
        yield DiffLine(f"Binary content differs: {sizes}.\n")
    else:
        yield from diff.unified(old, new)


def _name(state: State | None) -> str:
    if state is None:
        return "/dev/null"
    if isinstance(state.content, bytes):
        return f"{state.path} (without these changes)"
    stored = state.content.artifact
    return f"{stored.path}@{stored.version}" if stored.path == state.path else state.path


def _size(state: State) -> int:
    return len(state.content) if isinstance(state.content, bytes) else state.content.artifact.size


def _lines(access: Access, state: State | None) -> list[str] | None:
    if state is None:
        return []
    if isinstance(state.content, bytes):
        encoding = encoding_of(state.content, state.details.media_type)
        return merge.split_lines(state.content.decode(encoding, "replace"))
    if _size(state) > diff.MAX_BYTES:
        raise InvalidInput(f"It has more than {diff.MAX_BYTES >> 20} MiB.")
    return diff.lines_of(access.views.source(state.content))
