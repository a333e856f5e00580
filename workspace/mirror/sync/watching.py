"""Syncing whenever something is saved. Events are only hints: the folder is also scanned whole now and then."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator

from watchdog import events
from watchdog.observers import Observer

from workspace.backends.base import META
from workspace.errors import WorkspaceError, warn
from workspace.mirror.folder import BEHIND, NO_FILE
from workspace.mirror.ignore_rules import FILES
from workspace.mirror.scratch import is_scratch
from workspace.mirror.sync.backoff import Backoff
from workspace.mirror.sync.report import UNSETTLED, Changes
from workspace.mirror.sync.syncer import Syncer

_QUIET_SECONDS = 0.2
_TICK_SECONDS = 0.5
_RESCAN_SECONDS = 30.0
_POLL_FOLDER_SECONDS = 1.0  # where there are no events
_POLL_BUCKET_SECONDS = 5.0
_RETRY_SECONDS = 2.0
_EVENT_TYPES = [
    events.FileCreatedEvent,
    events.FileDeletedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class _Hints(events.FileSystemEventHandler):
    """Collects the paths that the system's events name, on the observer's thread, until the next sync takes them."""

    def __init__(self, root: str) -> None:
        self._prefix_length = len(root) + 1
        self._lock = threading.Lock()
        self._paths: set[str] | None = None
        """`None` if anything may have changed."""
        self.arrived = threading.Event()
        self.last_deletion = 0.0

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        source, destination = self._relative(event.src_path), self._relative(event.dest_path)
        is_lost = isinstance(event, events.EventsLostEvent)
        if not is_lost and source.partition("/")[0] == META:
            return  # the store's own work, such as a checkout
        if any(map(is_scratch, source.split("/"))):
            return  # the same, beneath a mount point
        is_folder_gone = event.is_directory and event.event_type in ("moved", "deleted")
        is_ignore_file = source.endswith(FILES)
        with self._lock:
            if event.event_type == "deleted":
                self.last_deletion = time.monotonic()
            if is_lost or is_folder_gone or is_ignore_file:
                self._paths = None
            elif self._paths is not None:
                self._paths.update(path for path in (source, destination) if path)
        self.arrived.set()

    def take(self, again: set[str]) -> set[str] | None:
        """The paths named since the last call, with `again`. `None` if anything may have changed."""
        with self._lock:
            self.arrived.clear()
            taken, self._paths = self._paths, set()
        return None if taken is None else taken | again

    def wait(self, stop: threading.Event) -> None:
        """Wait a short while for an event and, if one comes, for the ones that follow it."""
        if not self.arrived.wait(_TICK_SECONDS):
            return
        stop.wait(_QUIET_SECONDS)
        # Wait out a folder that is being emptied. Synced a part at a time, it would never count as a mass deletion.
        while time.monotonic() - self.last_deletion < _QUIET_SECONDS * 0.9:
            if stop.wait(_QUIET_SECONDS):
                return

    def _relative(self, name: str | bytes) -> str:
        return os.fsdecode(name)[self._prefix_length :].replace(os.sep, "/")


def watch(syncer: Syncer, stop: threading.Event) -> Iterator[Changes]:
    """Yields the outcome of each sync, until `stop` is set. A failure is a warning, and is tried again."""
    hints = _Hints(syncer.folder.root if syncer.folder else "")
    observer = Observer()
    with contextlib.suppress(OSError):  # the system may have no watches left, and then scans must do
        if syncer.folder:
            observer.schedule(hints, syncer.folder.root, recursive=True, event_filter=_EVENT_TYPES)
            observer.start()
    backoff = Backoff(syncer.folder.root if syncer.folder else "")
    next_scan = 0.0
    unsettled: set[str] = set()
    last_failure = ""
    try:
        while not stop.is_set():
            paths = hints.take(unsettled)
            began = time.monotonic()
            if began >= next_scan:
                paths = None
            paused = backoff.paused(began)
            if paths and not _any_is_gone(syncer, paths & paused):
                unsettled |= paths & paused  # they are looked at when their pause is over
                paths -= paused
            try:
                if paths is None or paths or _has_commits_to_fetch(syncer):
                    changes = syncer.run(hints=paths, later=paused, patient=True)
                    backoff.stored([*changes.added, *changes.changed] if syncer.folder else [], time.monotonic())
                    unsettled &= paused
                    unsettled |= {path for path, reason in changes.skipped.items() if reason == UNSETTLED}
                    last_failure = ""
                    yield changes
            except WorkspaceError as error:
                if error.message != last_failure:
                    last_failure = error.message
                    warn(f"The folder is not in step: {last_failure}")
                next_scan = time.monotonic() + _RETRY_SECONDS
            else:
                if paths is None:
                    now = time.monotonic()
                    next_scan = now + _scan_interval(syncer, has_events=observer.is_alive(), last_took=now - began)
            hints.wait(stop)
    finally:
        if observer.is_alive():
            observer.stop()
            observer.join()


def _any_is_gone(syncer: Syncer, paths: set[str]) -> bool:
    """A move or a deletion does not wait: the file's new name would count as a new file."""
    return syncer.folder is not None and not all(map(syncer.folder.has_stray, paths))


def _has_commits_to_fetch(syncer: Syncer) -> bool:
    """A commit does not write to an external folder, so no event tells of it."""
    return syncer.is_external and syncer.folder is not None and bool(syncer.folder.behind())


def _scan_interval(syncer: Syncer, *, has_events: bool, last_took: float) -> float:
    if has_events:
        return max(_RESCAN_SECONDS, 10 * last_took)  # so that a large folder is not being scanned most of the time
    return _POLL_FOLDER_SECONDS if syncer.folder else _POLL_BUCKET_SECONDS


def _warnings(changes: Changes) -> set[str]:
    lines = set()
    for path, reason in changes.skipped.items():
        if reason.startswith((BEHIND, NO_FILE)):
            lines.add(f"{path} is stored, but {reason}.")
        elif reason != UNSETTLED:
            lines.add(f"{path} is not stored: {reason}")
    if changes.withheld:
        lines.add("Most files have vanished. `workspace sync --yes` records that.")
    return lines


@contextlib.contextmanager
def in_the_background(syncer: Syncer) -> Iterator[None]:
    """Watch a folder for the length of a block. A bucket has none, and is left to `sync`."""
    stop = threading.Event()

    def run() -> None:
        warned: set[str] = set()
        for changes in watch(syncer, stop):
            for line in sorted(_warnings(changes) - warned):
                warn(line)
                warned.add(line)

    thread = threading.Thread(target=run, name="workspace-watch", daemon=True)
    if syncer.folder and os.access(syncer.folder.meta, os.W_OK):
        thread.start()
    try:
        yield
    finally:
        stop.set()
        if thread.is_alive():
            thread.join(5)
