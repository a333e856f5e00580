"""Writing a new workspace from commits of another. It is no workspace until it is whole."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from workspace.backends.base import Missing, Storage
from workspace.errors import InvalidInput
from workspace.store import config
from workspace.store.log import lines, segments
from workspace.store.log.appender import SEGMENT_BYTES
from workspace.store.log.segments import Position

_PIECE_BYTES = 8 * 1024 * 1024


class Copy:
    def __init__(self, source: Storage, destination: Storage) -> None:
        if not destination.is_empty():
            raise InvalidInput(f"{destination.location} is not empty.", "name a new folder.")
        destination.check_usable()
        self._source, self._destination = source, destination
        self._copied: set[str] = set()
        self._number, self._last_id, self.seq = 1, "", 0
        self._segment = bytearray(segments.header(1, Position()))

    def add(self, commit: dict[str, Any]) -> None:
        """Append a commit under the next number, after its blobs."""
        if len(self._segment) >= SEGMENT_BYTES:
            self._flush()
        for change in commit["changes"]:
            for blob in change.get("blobs", ()) if change["op"] == "put" else ():
                self._copy_blob(blob["key"])
        ordered = {
            "id": commit["id"],
            "seq": self.seq + 1,
            **{name: commit[name] for name in ("time", "agent", "changes")},
        }
        self._segment += lines.encode(ordered)
        self.seq, self._last_id = self.seq + len(commit["changes"]), commit["id"]

    def finish(self) -> None:
        self._flush()
        config.write(self._destination)

    def _flush(self) -> None:
        data = bytes(self._segment + lines.encode({"sealed": self.seq}))
        if (
            not self._destination.create(name := segments.segment_name(self._number), data)
            and self._destination.read(name) != data
        ):
            raise InvalidInput(f"Someone else is writing to {self._destination.location}.", "name a new folder.")
        self._number += 1
        self._segment = bytearray(segments.header(self._number, Position(seq=self.seq, id=self._last_id)))

    def _copy_blob(self, key: str) -> None:
        if key not in self._copied:
            self._copied.add(key)
            with contextlib.suppress(Missing):  # erased, or lost; `verify` tells which
                self._source.read(f"blobs/{key}", 0, 1)
                self._destination.upload(f"blobs/{key}", self._pieces(f"blobs/{key}"))
                self._destination.sync(f"blobs/{key}", new=True)

    def _pieces(self, name: str) -> Iterator[bytes]:
        offset = 0
        while piece := self._source.read(name, offset, _PIECE_BYTES):
            yield piece
            offset += len(piece)
