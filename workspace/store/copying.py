"""Writing a new workspace from commits of another. It is no workspace until it is whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from workspace.backends.base import Missing, Storage
from workspace.errors import InvalidInput, Unavailable
from workspace.store import config
from workspace.store.content.hashes import HashStates
from workspace.store.content.model import Content
from workspace.store.content.pieces import Pieces
from workspace.store.ids import token
from workspace.store.log import lines, segments
from workspace.store.log.appender import SEGMENT_BYTES
from workspace.store.log.segments import Position

_PIECE_BYTES = 8 * 1024 * 1024


class Copy:
    """Owns a new workspace while it is written: `add` each commit in order, then `finish`."""

    def __init__(self, source: Storage, destination: Storage, *, salvaging: bool = False) -> None:
        """In `salvaging`, a missing blob is passed over: it was erased or is lost, and `verify` tells which."""
        if not destination.is_empty():
            raise InvalidInput(f"{destination.location} is not empty.", "name a new folder.")
        destination.check_usable()
        self._source = source
        self._salvaging = salvaging
        self._destination = destination
        self._copied_blobs: set[str] = set()
        self.seq = 0
        """The number of the last change that was added."""
        self._last_id = ""
        self._segment_number = 1
        self._segment = bytearray(segments.header(1, Position()))

    def add(self, commit: dict[str, Any]) -> None:
        """Append a commit under the next number, after its blobs."""
        if len(self._segment) >= SEGMENT_BYTES:
            self._flush()
        for change in commit["changes"]:
            if change["op"] in ("put", "rebase"):
                for blob in change.get("blobs", ()):
                    self._copy_blob(blob["key"])
        renumbered = {  # readers rely on the order of these members
            "id": commit["id"],
            "seq": self.seq + 1,
            "time": commit["time"],
            "agent": commit["agent"],
            "changes": commit["changes"],
        }
        self._segment += lines.encode(renumbered)
        self.seq += len(commit["changes"])
        self._last_id = commit["id"]

    def upload(self, chunks: Iterable[bytes]) -> Content:
        """Store content in the new workspace, for a commit to name."""
        content = Pieces(self._destination, None, HashStates()).upload(chunks, lambda: token(12))
        for blob in content.blobs:
            self._destination.sync(f"blobs/{blob.key}", new=True)
            self._copied_blobs.add(blob.key)
        return content

    def finish(self) -> None:
        """Write the last segment and then the config, which makes the destination a workspace."""
        self._flush()
        config.write(self._destination, config.FORMAT)

    def _flush(self) -> None:
        name = segments.segment_name(self._segment_number)
        data = bytes(self._segment + lines.encode({"sealed": self.seq}))
        # A request that was sent twice is refused the second time, so a refusal alone proves nothing.
        if not self._destination.create(name, data) and self._destination.read(name) != data:
            raise InvalidInput(f"Someone else is writing to {self._destination.location}.", "name a new folder.")
        self._segment_number += 1
        self._segment = bytearray(segments.header(self._segment_number, Position(seq=self.seq, id=self._last_id)))

    def _copy_blob(self, key: str) -> None:
        if key in self._copied_blobs:
            return
        self._copied_blobs.add(key)
        name = f"blobs/{key}"
        try:
            self._source.read(name, 0, 1)  # so that no upload begins for a missing blob
            self._destination.upload(name, self._pieces(name))
            self._destination.sync(name, new=True)
        except Missing:
            if not self._salvaging:
                raise Unavailable("Content was erased or pruned while it was being copied.", "export again.") from None

    def _pieces(self, name: str) -> Iterator[bytes]:
        offset = 0
        while piece := self._source.read(name, offset, _PIECE_BYTES):
            yield piece
            offset += len(piece)
