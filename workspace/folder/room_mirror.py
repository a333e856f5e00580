"""The plain copies as a room sees them."""

from __future__ import annotations

from collections.abc import Iterable

from workspace.folder.mirror import Mirror
from workspace.store.model import Artifact
from workspace.store.rooms import Room


class RoomMirror:
    def __init__(self, whole: Mirror, room: Room) -> None:
        self._whole, self._room = whole, room
        self.captures = whole.captures and not room.read_only

    def before_read(self, path: str, head: Artifact) -> bool:
        return self.captures and self._whole.before_read(self._room.inward(path), head)

    def before_write(self, path: str, arriving: str | None = None) -> None:
        if not self._room.read_only:
            self._whole.before_write(self._room.inward(path), arriving)

    def after_commit(self, changed: Iterable[str]) -> None:
        self._whole.after_commit(map(self._room.inward, changed))

    def has_stray(self, path: str) -> bool:
        return not self._room.files_only and self._whole.has_stray(self._room.inward(path))
