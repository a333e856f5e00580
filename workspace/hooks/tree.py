"""An open workspace as the hooks need it: with its store and its folder."""

from __future__ import annotations

import os
from collections.abc import Iterable

from workspace.api import Workspace, access_of
from workspace.backends.location import is_within
from workspace.errors import InvalidInput
from workspace.local import LocalAccess
from workspace.mirror.folder import FolderMirror
from workspace.mirror.ignore_rules import Ignores
from workspace.store.content.model import Version
from workspace.store.model import Artifact


class Tree:
    def __init__(self, ws: Workspace, access: LocalAccess, folder: FolderMirror) -> None:
        self.ws, self.access, self.folder = ws, access, folder
        self.store = access.store
        self.authors = folder.authors
        self.calls = folder.authors.calls

    @classmethod
    def of(cls, ws: Workspace) -> Tree | None:
        """`None` if the workspace is not a directory on this host."""
        access = access_of(ws)
        if isinstance(access, LocalAccess) and isinstance(access.mirror, FolderMirror):
            return cls(ws, access, access.mirror)
        return None

    def path_of(self, file: str) -> str | None:
        """The path of a file that a tool names. `None` if it is outside, ignored, or could not be stored."""
        try:
            resolved = os.path.realpath(file)
            if not is_within(resolved, self.folder.root):
                return None
            path = self.folder.spelling.on_disk(self.access.paths.writable(resolved))
        except (InvalidInput, ValueError, OSError):
            return None
        return path if self.head(path) or not Ignores(self.folder.root).anywhere(path) else None

    def head(self, path: str) -> Artifact | None:
        """As it is stored, with no look at the folder."""
        return _manifest(self.store.read(lambda catalog: catalog.head(path)))

    def heads(self, paths: Iterable[str]) -> list[Artifact]:
        return [head for head in map(self.head, paths) if head]

    def version(self, ref: str) -> Artifact | None:
        return _manifest(self.store.read(lambda catalog: catalog.by_ref(ref)))


def _manifest(version: Version | None) -> Artifact | None:
    return version.artifact if version else None
