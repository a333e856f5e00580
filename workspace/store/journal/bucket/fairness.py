"""Sharing the log fairly among hosts. Nothing here decides what is committed, only who tries when.

The winner of a segment needs one round trip for the next and a loser two, so a busy host would win for ever. A host
that knows of other writers therefore pauses after a win. One that has never lost cannot know of them, so a host that
keeps losing writes a marker, which busy hosts check for in the background.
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
_WINS_WITH_PAUSE = 4  # after the last sign of another writer
_CHECK_MARKER_EVERY = 4  # wins in a row
_LONGEST_PAUSE = 2.0


class Fairness:
    """Owns the pauses between one process's attempts to commit. Only the thread that leads the queue calls it."""

    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self.round_trip = 0.0
        """The seconds that the request for a segment takes, as a moving average."""
        self.fetch_count = 3
        """How many segments a loser should ask for at once, to see the end of the log."""
        self._pauses_left = 0
        self._losses = 0  # in a row
        self._quick_wins = 0  # in a row, each sent soon after the one before
        self._won_at = 0.0
        self._resume_at = 0.0
        self._marker: bytes | None = None  # the last that this process wrote or obeyed
        self._thread: threading.Thread | None = None

    def wait_for_turn(self) -> bool:
        """Pause if others should go first. True if there was a pause, in which they may have."""
        pause = min(self._resume_at - time.monotonic(), _LONGEST_PAUSE)
        if pause > 0:
            time.sleep(pause)
        return pause > 0

    def won(self, sent_at: float) -> None:
        """Record that the segment sent at `sent_at` was created."""
        now = time.monotonic()
        self._record_round_trip(now - sent_at)
        if sent_at - self._won_at < 4 * self.round_trip:
            self._quick_wins += 1
        else:
            self._quick_wins = 0
        self._won_at = now
        self._losses = 0
        if self._pauses_left:
            self._pauses_left -= 1
            self._resume_at = now + self.round_trip * random.uniform(1.5, 2.5)
        if self._quick_wins % _CHECK_MARKER_EVERY == _CHECK_MARKER_EVERY - 1:
            self._in_background(self._check_marker)

    def lost(self, round_trip: float, segments_missed: int) -> None:
        """Record that another writer took the segment's number."""
        self._record_round_trip(round_trip)
        self._losses += 1
        self.fetch_count = min(segments_missed + 2, 16)
        if self._pauses_left:
            # Random, so that the losers do not collide again, and shorter for one that has lost more often.
            resume_at = time.monotonic() + self.round_trip * random.random() / self._losses
            self._resume_at = max(self._resume_at, resume_at)
        self._pauses_left = _WINS_WITH_PAUSE
        self._quick_wins = 0
        too_many_losses = 2 if segments_missed > 1 else 16
        if self._losses >= too_many_losses:
            self._in_background(self._write_marker)

    def _record_round_trip(self, seconds: float) -> None:
        """The measurement is capped, so that one slow request does not lengthen every pause."""
        if self.round_trip:
            self.round_trip = 0.8 * self.round_trip + 0.2 * min(seconds, 2 * self.round_trip)
        else:
            self.round_trip = min(seconds, 1.0)

    def _in_background(self, job: Callable[[], None]) -> None:
        """Start `job` in a thread, or skip it if the one before is still running."""
        if self._thread is None or not self._thread.is_alive():
            self._thread = threading.Thread(target=job, name="workspace-turns", daemon=True)
            with contextlib.suppress(RuntimeError):  # the program is ending
                self._thread.start()

    def _write_marker(self) -> None:
        """Ask the other hosts to pause."""
        seconds = round(self.round_trip * min(2 + self._losses, 12), 3)
        expires = round(self._bucket.now() + _MARKER_SECONDS)
        self._marker = orjson.dumps({"id": token(8), "seconds": seconds, "expires": expires})
        with contextlib.suppress(WorkspaceError):
            self._bucket.objects.put(f"{META}/{_MARKER}", [self._marker])

    def _check_marker(self) -> None:
        """Pause before the next attempt if another host has asked for that."""
        with contextlib.suppress(WorkspaceError, Missing, ValueError, KeyError, TypeError):
            marker = self._bucket.read(_MARKER, 0, 200)
            if marker == self._marker:
                return
            fields = orjson.loads(marker)
            if fields["expires"] > self._bucket.now():
                self._marker = marker
                self._pauses_left = _WINS_WITH_PAUSE
                self._resume_at = time.monotonic() + min(float(fields["seconds"]), _LONGEST_PAUSE)
