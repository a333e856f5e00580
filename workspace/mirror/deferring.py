"""For a program that has no people in its folder: writing the plain copies later, or leaving them to others.

Nothing can be lost by that. Whoever writes a copy first keeps what a person has saved there, as after a crash.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable

from workspace.backends.system import PerProcess
from workspace.errors import WorkspaceError
from workspace.mirror.base import Mirror

DELAY_SECONDS = 1.0


class _Pending:
    def __init__(self) -> None:
        self.guard = threading.Lock()
        self.writing = threading.Lock()
        self.paths: dict[str, None] = {}
        self.timer: threading.Timer | None = None


class Deferring:
    """Takes a mirror's place in reads and commits. It owns the paths whose copies are still to be written."""

    def __init__(self, mirror: Mirror, *, writes_later: bool) -> None:
        self._mirror = mirror
        self._writes_later = writes_later
        self._pending = PerProcess(_Pending)

    def after_commit(self, changed: Iterable[str]) -> None:
        if not self._writes_later:
            return
        pending = self._pending.get()
        with pending.guard:
            pending.paths.update(dict.fromkeys(changed))
            if pending.timer is None:
                pending.timer = threading.Timer(DELAY_SECONDS, self._write_pending)
                pending.timer.name = "workspace-plain-files"
                with contextlib.suppress(RuntimeError):  # the program is ending, and the next to open it catches up
                    pending.timer.start()

    def _write_pending(self) -> None:
        pending = self._pending.get()
        with pending.writing:
            with pending.guard:
                paths, pending.paths = pending.paths, {}
                timer, pending.timer = pending.timer, None
            if timer:
                timer.cancel()
            with contextlib.suppress(WorkspaceError):
                # What has a file comes first, since a new file may need the name of an old folder, or the reverse.
                self._mirror.after_commit(sorted(paths, key=self._mirror.has_stray, reverse=True))

    def close(self) -> None:
        self._write_pending()
