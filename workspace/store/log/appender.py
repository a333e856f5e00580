"""Writing the log on storage that can append."""

from __future__ import annotations

import contextlib
import time
from typing import Any

from workspace.backends.base import AppendableStorage
from workspace.errors import OutcomeUnknown, WorkspaceError
from workspace.store.ids import token
from workspace.store.log import lines
from workspace.store.log.segments import Entry, Position, Scan, Watch, header, segment_name

SEGMENT_BYTES = 4 * 1024 * 1024


def not_synced(error: WorkspaceError) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"The commit was written, but may not survive a power cut. {error.message}",
        "check the disk, then look at the history before repeating the write.",
    )


class Appender:
    """Owns the end of the log on a disk: appends commits and marks, seals a full segment and starts the next.

    Call every method under the storage's `commit_lock`, with the position at which the log ends.
    """

    def __init__(self, storage: AppendableStorage) -> None:
        self._storage = storage
        self.sync_seconds = 0.0
        """How long the last sync took."""

    def make_room(self, end: Position, watch: Watch, *, full: int = 0) -> bool:
        """Set aside an unfinished tail, or start the next segment. False if neither was needed.

        The segment with the number `full` counts as full, whatever its size.
        """
        name = segment_name(end.segment)
        if end.sealed:
            self._storage.create(segment_name(end.segment + 1), header(end.segment + 1, end))
        elif watch.stamp is not None and watch.stamp.size > end.offset:
            self._storage.create(f"{name}.{token(8)}.tail", self._storage.read(name, end.offset))
            self._storage.truncate(name, end.offset)
        elif end.offset >= SEGMENT_BYTES or end.segment == full:
            self._storage.sync(name)
            self._append(end, lines.encode({"sealed": end.seq}))
        else:
            return False
        return True

    def commit(self, end: Position, commit: dict[str, Any], line: bytes, *, durable: bool) -> Scan:
        """Append a commit's line, and return what a reader at `end` would now find."""
        self._append(end, line)
        seq = end.seq + len(commit["changes"])
        after = Position(end.segment, end.offset + len(line), seq, commit["id"], end.offset, end.synced)
        name = segment_name(end.segment)
        if durable:
            try:
                after = self.sync(after)
            except WorkspaceError as error:
                raise not_synced(error) from error
        watch = None
        with contextlib.suppress(WorkspaceError):
            stamp = self._storage.stamp(name)
            watch = Watch(name, stamp)
        return Scan([Entry(commit, line[:-1], end.segment, end.offset)], after, watch)

    def sync(self, end: Position) -> Position:
        """Make the log durable and say so in it, so that later damage is not taken for an unfinished tail."""
        self.sync_segment(end.segment)
        return self.mark(end, end.seq)

    def sync_segment(self, number: int) -> None:
        """This alone needs no lock."""
        began = time.monotonic()
        self._storage.sync(segment_name(number))
        self.sync_seconds = time.monotonic() - began

    def mark(self, end: Position, seq: int) -> Position:
        """Say in the log that it is durable up to this change. In format 1, that must be the latest."""
        mark = lines.encode({"synced": seq})
        try:
            self._append(end, mark)
        except WorkspaceError:
            return end
        offset = end.offset + len(mark)
        return end._replace(offset=offset, synced=offset if seq == end.seq else end.synced)

    def _append(self, end: Position, line: bytes) -> None:
        name = segment_name(end.segment)
        try:
            self._storage.append(name, line)
        except WorkspaceError as error:
            # A whole line is a commit that others may have read, so only a part of one can be taken back.
            try:
                stamp = self._storage.stamp(name)
            except WorkspaceError:
                stamp = None
            if stamp is None or stamp.size >= end.offset + len(line):
                raise OutcomeUnknown(
                    f"The commit may have been written. {error.message}",
                    "look at the history before repeating the write.",
                ) from error
            with contextlib.suppress(WorkspaceError):
                self._storage.truncate(name, end.offset)
            raise
