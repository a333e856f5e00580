"""Snapshots, which are entries. Each belongs to the scope and the user in which it was made."""

from __future__ import annotations

from typing import NamedTuple

import orjson

from workspace.store.catalog.catalog import Catalog
from workspace.store.scope import Scope

SPACE = "snapshot"


class StoredSnapshot(NamedTuple):
    folder: str
    user_id: str | None
    name: str
    seq: int
    time: int
    agent: str

    @property
    def scope(self) -> Scope:
        """What it keeps from being pruned."""
        return Scope(self.folder, self.user_id)

    def covers(self, scope: Scope) -> bool:
        """Whether it keeps all that `scope` shows."""
        is_within = not self.folder or f"{scope.folder}/".startswith(f"{self.folder}/")
        return is_within and self.user_id in (None, scope.user_id)


def key(folder: str, user_id: str | None, name: str) -> str:
    return orjson.dumps([folder, user_id, name]).decode()


def named(catalog: Catalog, folder: str, user_id: str | None, name: str) -> StoredSnapshot | None:
    value = catalog.entries.get(SPACE, key(folder, user_id, name))
    return StoredSnapshot(folder, user_id, name, value["seq"], value["time"], value["agent"]) if value else None


def standing(catalog: Catalog) -> list[StoredSnapshot]:
    """Those of every scope, the oldest first."""
    found = [
        StoredSnapshot._make([*orjson.loads(name), value["seq"], value["time"], value["agent"]])
        for name, value in catalog.entries.of(SPACE).items()
    ]
    return sorted(found, key=lambda snapshot: (snapshot.seq, snapshot.time))
