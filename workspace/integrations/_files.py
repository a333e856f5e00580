"""Files and folders for interfaces that have no "expected version": this remembers the one that was last read."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from workspace import Artifact, Conflict, NotFound, Workspace
from workspace.api import access_of

_PAGE_SIZE = 200
_DELETES_PER_COMMIT = 5000

# In place of the version that was last read. Both are below every real one, so any file at the path counts as newer.
_SEEN_ABSENT = 0
_SEEN_STALE = -1  # it was read under an earlier name, and had changed by the time that it was moved


class Files:
    """A workspace as plain files and folders. It owns the memory of which version of each path its user last saw.

    By that memory it refuses to replace or delete a version that its user has not seen.
    """

    def __init__(self, ws: Workspace, seen: dict[str, int] | None = None) -> None:
        self.ws = ws
        self._seen = {} if seen is None else seen

    def find(self, path: str) -> Artifact | None:
        """A file's manifest, if there is such a file. This does not count as seeing it."""
        if not path:
            return None
        try:
            return self.ws.stat(path)
        except NotFound:
            return None

    def mark_seen(self, artifact: Artifact) -> None:
        self._seen[artifact.path] = artifact.version

    def read(self, path: str) -> bytes:
        try:
            artifact = self.ws.stat(path)
            self.mark_seen(artifact)
            return self.ws.get(artifact)
        except NotFound:
            self._seen[path] = _SEEN_ABSENT
            raise

    def expected_version(self, path: str) -> int | None:
        """The `if_version` for a write. Raises `Conflict` if the file has changed since it was last seen."""
        head = self.find(path)
        if head is None:
            return 0
        seen = self._seen.get(head.path)
        if seen is None:
            return None  # a file that was never read is replaced whatever it holds, as the interfaces demand
        if head.version > seen:
            raise Conflict(
                f"{head.path} was changed by {head.agent} since it was last read here.", "read it again first.", head
            )
        return head.version

    def write(self, path: str, data: Any, *, must_be_new: bool = False) -> None:
        if_version = 0 if must_be_new else self.expected_version(path)
        self.mark_seen(self.ws.put(path, data, if_version=if_version))

    def update(self, path: str, edit: Callable[[bytes | None], Any]) -> None:
        """Atomic. Others' changes are kept and stay unseen, so a later write of the whole file is still refused."""
        was_absent = False

        def edited(data: bytes | None) -> Any:
            nonlocal was_absent
            was_absent = data is None
            return edit(data)

        written = self.ws.update(path, edited)
        missed_nothing = was_absent or self._seen.get(written.path) in (None, written.version - 1)
        if missed_nothing:
            self.mark_seen(written)

    def append(self, path: str, data: Any) -> None:
        """Like `update`, this does not count others' changes as seen."""
        written = self.ws.append(path, data)
        if self._seen.get(written.path) in (None, written.version - 1):
            self.mark_seen(written)

    def beneath(self, folder: str) -> list[Artifact]:
        return [artifact for artifact in self.ws.list(folder) if artifact.path != folder]

    def is_folder(self, path: str) -> bool:
        return not path or any(artifact.path != path for artifact in self.ws.list(path, limit=1))

    def children(self, folder: str) -> Iterator[tuple[str, Artifact | None]]:
        """The paths in a folder, each with its latest version, or with `None` if it is a folder."""
        access = access_of(self.ws)
        folder = access.paths.prefix(folder)
        after = ""
        while page := access.children(folder, after, _PAGE_SIZE):
            for name, artifact in page:
                yield f"{folder}/{name}".strip("/"), artifact
            after = page[-1].name

    def walk(self, folder: str) -> Iterator[Artifact]:
        """All that is beneath a folder, in order of path. Pages start small, since many callers want only a few."""
        after = None
        page_size = 32
        while page := self.ws.list(folder, after=after, limit=page_size):
            yield from page
            after = page[-1]
            page_size = min(4 * page_size, 2000)

    def remove(self, *paths: str) -> bool:
        """Delete files, and folders with all in them. Returns whether there was any."""
        found = [artifact.path for path in paths for artifact in self.ws.list(path)]
        for start in range(0, len(found), _DELETES_PER_COMMIT):
            self._delete_together(found[start : start + _DELETES_PER_COMMIT])
        return bool(found)

    def rename(self, path: str, to: str) -> bool:
        """Move a file, or a folder with all in it, in one commit. Returns whether there was any."""
        found = self.ws.list(path)
        depth = path.count("/") + 1
        with self.ws.transaction() as tx:
            for artifact in found:
                tx.move(artifact.path, "/".join([to, *artifact.path.split("/")[depth:]]))
        for old, new in zip(found, tx.artifacts, strict=True):
            seen = self._seen.pop(old.path, None)
            if seen is None:
                self._seen.pop(new.path, None)
            elif seen == old.version:
                self.mark_seen(new)
            else:
                self._seen[new.path] = _SEEN_STALE
        return bool(found)

    def _delete_together(self, paths: list[str]) -> None:
        """Another may delete one of them first, which fails the commit. It is then tried with those that are left."""
        while True:
            paths = [path for path in paths if self.find(path)]
            if not paths:
                return
            with contextlib.suppress(NotFound), self.ws.transaction() as tx:
                for path in paths:
                    tx.delete(path, if_version=self.expected_version(path) or None)
            if tx.artifacts:
                return
