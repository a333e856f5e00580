"""Which lines of one text became which lines of another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from workspace.errors import InvalidInput

MAX_LINES = 200_000
_TABLE_BITS = 400_000_000  # finding the longest common subsequence takes a bit for each pair of lines


class Hunk(NamedTuple):
    """The lines `old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int

    def shifted(self, by: int) -> Hunk:
        return Hunk(self.old_start + by, self.old_end + by, self.new_start + by, self.new_end + by)

    def joined(self, following: Hunk) -> Hunk:
        return Hunk(self.old_start, following.old_end, self.new_start, following.new_end)


def hunks(before: Sequence[str], after: Sequence[str]) -> list[Hunk]:
    """In order, with at least one unchanged line between any two. Raises `InvalidInput` if too much differs."""
    from rapidfuzz.distance import Postfix, Prefix

    # Each distinct line gets a number, since rapidfuzz would compare lines by their hashes alone.
    numbers: dict[str, int] = {}
    old = [numbers.setdefault(line, len(numbers)) for line in before]
    new = [numbers.setdefault(line, len(numbers)) for line in after]
    prefix = Prefix.similarity(old, new)
    suffix = Postfix.similarity(old[prefix:], new[prefix:])
    found = _between(old[prefix : len(old) - suffix], new[prefix : len(new) - suffix])
    return _settled([hunk.shifted(prefix) for hunk in found], old, new)


def _between(old: list[int], new: list[int]) -> list[Hunk]:
    from rapidfuzz.distance import Indel, Levenshtein

    if len(old) * len(new) <= _TABLE_BITS:
        steps = Indel.opcodes(old, new)
    else:
        # The work grows with the length times the number of differences, so one of the two must be bounded.
        bound = MAX_LINES**2 // max(len(old), len(new))
        if (
            min(len(old), len(new)) > bound
            and Levenshtein.distance(old, new, score_cutoff=bound, score_hint=64) > bound
        ):
            raise InvalidInput(f"The versions differ in more than {bound:,} lines.", "get both and use a diff program.")
        steps = Levenshtein.opcodes(old, new, score_hint=64)
    found: list[Hunk] = []
    for step in steps:
        if step.tag != "equal":
            hunk = Hunk(step.src_start, step.src_end, step.dest_start, step.dest_end)
            found.append(found.pop().joined(hunk) if found and found[-1].old_end == hunk.old_start else hunk)
    return found


def _settled(found: list[Hunk], old: list[int], new: list[int]) -> list[Hunk]:
    """Among repeated lines, an insertion or a deletion could stand in several places.

    It joins a neighbour if it can reach one, and else takes the last place. So equal changes get equal hunks.
    """
    settled: list[Hunk] = []
    waiting = found[::-1]
    while waiting:
        hunk = waiting.pop()
        gap = hunk.old_start - settled[-1].old_end if settled else 0
        if settled and _can_slide(hunk, old, new, up=True, most=gap) == gap:
            waiting.append(settled.pop().joined(hunk.shifted(-gap)))
            continue
        room = (waiting[-1].old_start if waiting else len(old)) - hunk.old_end
        distance = _can_slide(hunk, old, new, up=False, most=room)
        if waiting and distance == room:
            waiting.append(hunk.shifted(distance).joined(waiting.pop()))
        else:
            settled.append(hunk.shifted(distance))
    return settled


def _can_slide(hunk: Hunk, old: list[int], new: list[int], *, up: bool, most: int) -> int:
    """By how many lines, up to `most`."""
    if hunk.old_start == hunk.old_end:
        lines, start, end = new, hunk.new_start, hunk.new_end
    elif hunk.new_start == hunk.new_end:
        lines, start, end = old, hunk.old_start, hunk.old_end
    else:
        return 0
    for distance in range(most):
        offset = -distance - 1 if up else distance
        if lines[start + offset] != lines[end + offset]:
            return distance
    return most
