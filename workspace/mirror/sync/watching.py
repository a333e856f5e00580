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
from workspace.mirror.ignore_rules import FILES
from workspace.mirror.sync.report import UNSETTLED, Changes
from workspace.mirror.sync.syncer import Syncer

_QUIET_SECONDS = 0.2
_TICK_SECONDS = 0.5
_RESCAN_SECONDS = 30.0
_BLIND_SECONDS = 1.0
_KINDS = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileModifiedEvent, events.FileMovedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent, events.EventsLostEvent),
]


class _Hints(events.FileSystemEventHandler):
    def __init__(self, root: str) -> None:
        self._start, self._lock = len(root) + 1, threading.Lock()
        self._paths: set[str] | None = None
        self.arrived, self.last_deletion = threading.Event(), 0.0

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        names = [os.fsdecode(name)[self._start :].replace(os.sep, "/") for name in (event.src_path, event.dest_path)]
        is_lost = isinstance(event, events.EventsLostEvent)
        if not is_lost and names[0].partition("/")[0] == META:
            return  # the store's own work, such as a checkout
        with self._lock:
            if event.event_type == "deleted":
                self.last_deletion = time.monotonic()
            if is_lost or (event.event_type == "moved" and event.is_directory) or names[0].endswith(FILES):
                self._paths = None
            elif self._paths is not None:
                self._paths.update(filter(None, names))
                self._paths = None if event.is_directory and event.event_type == "deleted" else self._paths
        self.arrived.set()

    def take(self, again: set[str]) -> set[str] | None:
        """`None` if anything may have changed."""
        with self._lock:
            self.arrived.clear()
            taken, self._paths = self._paths, set()
        return None if taken is None else taken | again


def watch(syncer: Syncer, stop: threading.Event) -> Iterator[Changes]:
    """Yields the outcome of each sync, until `stop` is set. A failure is a warning, and is tried again."""
    hints, observer = _Hints(syncer.folder.root if syncer.folder else ""), Observer()
    with contextlib.suppress(OSError):  # the system may have no watches left, and then scans must do
        if syncer.folder:
            observer.schedule(hints, syncer.folder.root, recursive=True, event_filter=_KINDS)
            observer.start()
    scan_at, unsettled, failure = 0.0, set[str](), ""
    try:
        while not stop.is_set():
            paths, began = hints.take(unsettled), time.monotonic()
            paths = None if began >= scan_at else paths
            try:
                if paths is None or paths or (syncer.is_elsewhere and syncer.folder and syncer.folder.behind()):
                    changes = syncer.run(hints=paths)
                    unsettled, failure = {path for path, why in changes.skipped.items() if why == UNSETTLED}, ""
                    yield changes
            except WorkspaceError as error:
                if failure != (failure := error.message):
                    warn(f"The folder is not in step: {failure}")
                scan_at, paths = time.monotonic() + 2 * _BLIND_SECONDS, set()
            if paths is None:
                least = _RESCAN_SECONDS if observer.is_alive() else _BLIND_SECONDS if syncer.folder else 5
                scan_at = time.monotonic() + max(least, 10 * (time.monotonic() - began) * observer.is_alive())
            if hints.arrived.wait(_TICK_SECONDS):
                stop.wait(_QUIET_SECONDS)
                # A folder that is being emptied is judged when that has ended, or it would go a part at a time.
                while time.monotonic() - hints.last_deletion < _QUIET_SECONDS * 0.9 and not stop.wait(_QUIET_SECONDS):
                    continue
    finally:
        if observer.is_alive():
            observer.stop()
            observer.join()


@contextlib.contextmanager
def in_the_background(syncer: Syncer) -> Iterator[None]:
    """Watch a folder for the length of a block. A bucket has none, and is left to `sync`."""
    stop = threading.Event()

    def run() -> None:
        told: set[str] = set()
        for changes in watch(syncer, stop):
            news = {f"{path} is not stored: {why}" for path, why in changes.skipped.items() if why != UNSETTLED}
            news.update(["Most files have vanished. `workspace sync --yes` records that."] * bool(changes.withheld))
            for line in sorted(news - told):
                warn(line)
            told |= news

    thread = threading.Thread(target=run, name="workspace-watch", daemon=True)
    if syncer.folder and os.access(syncer.folder.meta, os.W_OK):
        thread.start()
    try:
        yield
    finally:
        stop.set()
        if thread.is_alive():
            thread.join(5)
