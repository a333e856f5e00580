"""A part of a workspace that looks like a whole one. Paths are translated here, so nothing above needs to know."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Generator, Iterable
from dataclasses import dataclass, replace
from typing import Any

from workspace.store import paths
from workspace.store.catalog.catalog import Catalog, Hold
from workspace.store.content.model import Version
from workspace.store.model import Artifact, Event


@dataclass(frozen=True)
class Scope:
    scope: str = ""
    read_only: bool = False
    files_only: bool = False
    """Whether actions, tasks and memories do not exist here, nor the outputs of any user but `user_id`."""
    user_id: str | None = None
    only: str | None = None
    """The one path that exists here, if the room is for a single file."""

    def to_global(self, path: str) -> str:
        if not self.scope:
            return path
        return f"{self.scope}/{path.lstrip('/')}" if path else self.scope

    def to_local(self, path: str) -> str | None:
        """`None` for what is not in the room."""
        if not self.scope:
            return path
        return path[len(self.scope) + 1 :] or "/" if path.startswith(f"{self.scope}/") else None

    def shows(self, path: str, owner: str | None) -> bool:
        if (
            self.files_only
            and (kind := paths.record_kind(path))
            and (kind != "outputs" or owner not in (None, self.user_id))
        ):
            return False
        return self.to_local(path) is not None and self.only in (None, path)


class ScopedCatalog(Catalog):
    def __init__(self, db: sqlite3.Connection, room: Scope) -> None:
        super().__init__(db)
        self.room, self._key = room, paths.key(room.scope)

    @property
    def whole(self) -> Catalog:
        return Catalog(self.db)

    def to_global(self, path: str) -> str:
        return self.room.to_global(path)

    def shown(self, artifact: Artifact) -> Artifact | None:
        if not self.room.shows(artifact.path, artifact.user_id):
            return None
        if not self.room.scope:
            return artifact
        parents = (found.artifact for ref in artifact.parents if (found := self.whole.by_ref(ref)))
        inside = tuple(parent.ref for parent in parents if self.room.shows(parent.path, parent.user_id))
        return replace(artifact, path=artifact.path[len(self.room.scope) + 1 :], parents=inside)

    def head(self, path: str) -> Version | None:
        return self._seen(self.whole.head(self.to_global(path)))

    def by_ref(self, ref: str) -> Version | None:
        return self._seen(self.whole.by_ref(ref))

    def by_seq(self, seq: int) -> Version | None:
        return self._seen(self.whole.by_seq(seq))

    def by_seqs(self, numbers: list[int]) -> list[Version]:
        return list(filter(None, map(self._seen, self.whole.by_seqs(numbers))))

    def by_version(self, path: str, version: int) -> Version | None:
        return self._seen(self.whole.by_version(self.to_global(path), version))

    def last(self, path: str, user: str | None = None) -> Version | None:
        return self._seen(self.whole.last(self.to_global(path), user))

    def history(self, path: str) -> list[Artifact]:
        return list(filter(None, map(self.shown, self.whole.history(self.to_global(path)))))

    def neighbours(self, key: str, *, above: bool) -> Generator[tuple[str, str]]:
        with contextlib.closing(self.whole.neighbours(self._key + key, above=above)) as found:
            for other_key, other in found:
                if (path := self.room.to_local(other)) is None:
                    return
                yield other_key[len(self._key) :], path

    def nearest(self, key: str) -> list[str]:
        return list(filter(None, map(self.room.to_local, self.whole.nearest(self._key + key))))

    def is_folder(self, path: str, user: str | None) -> bool:
        hidden = self.room.files_only and paths.is_record(paths.key(path))
        return not hidden and self.whole.is_folder(self.to_global(path), user)

    def events(
        self, after: int, prefix: str, user: str | None, limit: int, *, backwards: bool = False
    ) -> tuple[list[Event], int]:
        events, reached = self.whole.events(after, self.to_global(prefix), user, limit, backwards=backwards)
        return [
            replace(
                event, path=self.room.to_local(event.path) or "", artifact=event.artifact and self.shown(event.artifact)
            )
            for event in events
            if self.room.shows(event.path, event.artifact.user_id if event.artifact else None)
        ], reached

    def holds(self) -> list[Hold]:
        return self.holds_touching("")

    def holds_of(self, lease: str) -> list[Hold]:
        return self._near(self.whole.holds_of(lease))

    def holds_touching(self, key: str) -> list[Hold]:
        return self._near(self.whole.holds_touching(self._key + key))

    def ending(self, lease: str) -> dict[str, Any] | None:
        ending = self.whole.ending(lease)
        return {**ending, "path": path} if ending and (path := self.room.to_local(ending["path"])) else None

    def _seen(self, version: Version | None) -> Version | None:
        artifact = version and self.shown(version.artifact)
        return version._replace(artifact=artifact) if version and artifact else None

    def _near(self, holds: Iterable[Hold]) -> list[Hold]:
        """A lock on a folder around the room still refuses writes, but does not say what it is on, or why."""
        depth, near = self._key.count(paths.SEPARATOR), []
        for hold in holds:
            if hold.key.startswith(self._key):
                path = "/".join(hold.path.split("/")[depth:]) or "/"
                near.append(hold._replace(path=path, key=hold.key[len(self._key) :]))
            elif self._key.startswith(hold.key):
                near.append(hold._replace(path="/", key="", reason="", outer=True))
        return near
