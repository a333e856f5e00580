"""Sharing the log fairly among hosts. Nothing here decides what is committed, only who tries when.

The winner of a segment needs one round trip for the next and a loser two, so a busy host would win for ever. One that
knows of rivals therefore pauses after a win. One that has never lost cannot know of them, so a host that keeps losing
posts a marker, which busy hosts look for beside their commits.
"""

from __future__ import annotations

import contextlib
import random
import threading
import time
from collections.abc import Callable

import orjson

from workspace.backends.base import META, Missing
from workspace.backends.bucket import Bucket
from workspace.errors import WorkspaceError
from workspace.store.ids import token

_MARKER = "waiting.json"
_MARKER_SECONDS = 15
_REMEMBERED_WINS = 4
_LOOK_EVERY = 4
_LONGEST_PAUSE = 2.0


class Fairness:
    """Belongs to one process, whose leading thread calls it."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self.trip = 0.0
        """How long the request for a segment takes."""
        self.window = 3
        """How many segments a loser should ask for at once, to see the end of the log."""
        self._rivalry = self._losses = self._streak = 0
        self._won_at = self._resume_at = 0.0
        self._marker: bytes | None = None
        self._helper: threading.Thread | None = None

    def wait_for_turn(self) -> bool:
        """Pause if others should go first. True if there was a pause, in which they may have."""
        pause = min(self._resume_at - time.monotonic(), _LONGEST_PAUSE)
        if pause > 0:
            time.sleep(pause)
        return pause > 0

    def won(self, sent_at: float) -> None:
        now = time.monotonic()
        self._time(now - sent_at)
        busy = sent_at - self._won_at < 4 * self.trip
        self._streak, self._won_at, self._losses = self._streak + 1 if busy else 0, now, 0
        if self._rivalry:
            self._rivalry -= 1
            self._resume_at = now + self.trip * random.uniform(1.5, 2.5)
        if self._streak % _LOOK_EVERY == _LOOK_EVERY - 1:
            self._beside(self._look)

    def lost(self, trip: float, segments_missed: int) -> None:
        self._time(trip)
        self._losses, self.window = self._losses + 1, min(segments_missed + 2, 16)
        if self._rivalry:
            self._resume_at = max(self._resume_at, time.monotonic() + self.trip * random.random() / self._losses)
        self._rivalry, self._streak = _REMEMBERED_WINS, 0
        if self._losses >= (2 if segments_missed > 1 else 16):
            self._beside(self._post)

    def _time(self, trip: float) -> None:
        self.trip = min(trip, 1.0) if not self.trip else 0.8 * self.trip + 0.2 * min(trip, 2 * self.trip)

    def _beside(self, job: Callable[[], None]) -> None:
        if self._helper is None or not self._helper.is_alive():
            self._helper = threading.Thread(target=job, name="workspace-turns", daemon=True)
            with contextlib.suppress(RuntimeError):  # the program is ending
                self._helper.start()

    def _post(self) -> None:
        seconds, expires = round(self.trip * min(2 + self._losses, 12), 3), round(self._bucket.now() + _MARKER_SECONDS)
        self._marker = orjson.dumps({"id": token(8), "seconds": seconds, "expires": expires})
        with contextlib.suppress(WorkspaceError):
            self._bucket.objects.put(f"{META}/{_MARKER}", [self._marker])

    def _look(self) -> None:
        with contextlib.suppress(WorkspaceError, Missing, ValueError, KeyError, TypeError):
            marker = self._bucket.read(_MARKER, 0, 200)
            if marker != self._marker and orjson.loads(marker)["expires"] > self._bucket.now():
                self._marker, self._rivalry = marker, _REMEMBERED_WINS
                self._resume_at = time.monotonic() + min(float(orjson.loads(marker)["seconds"]), _LONGEST_PAUSE)
