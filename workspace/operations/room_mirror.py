"""The plain copies as a room sees them."""

from __future__ import annotations

from collections.abc import Iterable

from workspace.mirror.base import Mirror
from workspace.store.catalog.scoped import Scope
from workspace.store.model import Artifact


class RoomMirror:
    def __init__(self, whole: Mirror, room: Scope) -> None:
        self._whole, self._room = whole, room
        self.captures = whole.captures and not room.read_only

    def before_read(self, path: str, head: Artifact) -> bool:
        return self.captures and self._whole.before_read(self._room.to_global(path), head)

    def before_write(self, path: str, arriving: str | None = None) -> None:
        if not self._room.read_only:
            self._whole.before_write(self._room.to_global(path), arriving)

    def after_commit(self, changed: Iterable[str]) -> None:
        self._whole.after_commit(map(self._room.to_global, changed))

    def has_stray(self, path: str) -> bool:
        return not self._room.files_only and self._whole.has_stray(self._room.to_global(path))
