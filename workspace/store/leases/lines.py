"""The lines in which the waiters of one process stand, so that a crowd costs the log no more than a few waiters do.

Only the first few of a line have a claim in the log, and only the very first looks at it often. The others sleep until
they are called. Lines serve speed and order alone: who gets a lock is decided in the log.
"""

from __future__ import annotations

import bisect
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from workspace.backends.system import PerProcess

NEAR = 4
"""How many waiters of a line may look at the log."""


class Line(NamedTuple):
    """What the waiters of one line have in common."""

    location: str
    key: str
    """Of the path that is in their way or, until they have been refused, of the first that they want."""
    of_holders: bool | None = None
    """Whether they hold other locks, which is known once they have been refused."""


class Place:
    """One waiter's place. `call` wakes it, from any thread."""

    def __init__(self, ticket: int, call: Callable[[], object], patience: float) -> None:
        self.ticket = ticket
        self.call = call
        self.patience = patience
        """For how many seconds it may be silent before it is passed over, as when its event loop is blocked."""
        self.line: Line | None = None
        self.is_near = False
        self.has_claim = False
        """Whether it has made its claim since it came near. Until then nobody is called, so claims keep the order."""
        self.has_left = False
        self.counts_until = math.inf


class Lines:
    """Owns the lines of one process. Each is in order of arrival, and those who are near come first."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._lines: dict[Line, list[Place]] = {}
        self._held: dict[tuple[str, str], str] = {}  # the leases of this process's blocks, by location and key
        self._tickets = itertools.count()

    def new_place(self, call: Callable[[], object], patience: float) -> Place:
        return Place(next(self._tickets), call, patience)

    def stand(self, place: Place, line: Line, *, has_claim: bool = False) -> bool:
        """Join a line or stay in it, and tell whether the waiter may look at the log."""
        with self._guard:
            if place.has_left:  # a cancelled try goes on in its thread
                return False
            if line != place.line:
                self._remove(place)
                place.line = line
                place.is_near = False
                bisect.insort(self._lines.setdefault(line, []), place, key=_order)
            place.has_claim = has_claim
            place.counts_until = time.monotonic() + place.patience
            self._call_next(self._lines[line], place)
            return place.is_near

    def leave(self, place: Place) -> None:
        with self._guard:
            self._remove(place)
            place.has_left = True

    def is_first(self, place: Place) -> bool:
        """Whether nobody stands ahead of it who still shows signs of life."""
        with self._guard:
            now = time.monotonic()
            line = self._lines.get(place.line, []) if place.line else []
            return next((one for one in line if one.counts_until > now), place) is place

    def note_held(self, location: str, keys: Iterable[str], lease: str) -> None:
        """A block of this process has locked these, and promises to call `note_freed`."""
        with self._guard:
            self._held.update({(location, key): lease for key in keys})

    def is_held_here(self, line: Line) -> bool:
        return (line.location, line.key) in self._held

    def note_freed(self, location: str, keys: Iterable[str], lease: str) -> None:
        with self._guard:
            for key in keys:
                if self._held.get((location, key)) == lease:  # the next holder may have come already
                    del self._held[location, key]
                for of_holders in (False, True):
                    if line := self._lines.get(Line(location, key, of_holders)):
                        line[0].call()

    def _remove(self, place: Place) -> None:
        if place.line is None:
            return
        line = self._lines[place.line]
        line.remove(place)
        if not line:
            del self._lines[place.line]
        elif place.is_near:
            line[0].call()  # its turn has come nearer, so it should poll more often
            self._call_next(line, None)

    def _call_next(self, line: list[Place], awake: Place | None) -> None:
        now = time.monotonic()
        near = 0
        for place in line:
            if not place.is_near:
                place.is_near = True
                place.has_claim = False
                place.counts_until = now + place.patience
                if place is not awake:
                    place.call()
                return
            if place.counts_until > now:
                near += 1
                if near == NEAR or not place.has_claim:
                    return


def _order(place: Place) -> tuple[bool, int]:
    return not place.is_near, place.ticket


lines = PerProcess(Lines)
