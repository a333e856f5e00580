"""Files and folders for interfaces that have no "expected version": this remembers the one that was last read."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from workspace import Artifact, Conflict, NotFound, Workspace

_PAGE = 200
_TOGETHER = 5000


class Files:
    def __init__(self, ws: Workspace, seen: dict[str, int] | None = None) -> None:
        self.ws = ws
        self._seen = {} if seen is None else seen  # 0 is "found absent", and -1 "behind, under another name"

    def find(self, path: str) -> Artifact | None:
        with contextlib.suppress(NotFound):
            return self.ws.stat(path) if path else None
        return None

    def note(self, artifact: Artifact) -> Artifact:
        self._seen[artifact.path] = artifact.version
        return artifact

    def read(self, path: str) -> bytes:
        try:
            return self.ws.get(self.note(self.ws.stat(path)))
        except NotFound:
            self._seen[path] = 0
            raise

    def expected(self, path: str) -> int | None:
        """The version to insist on. A file that was never read is replaced whatever it holds, as the interfaces say."""
        head = self.find(path)
        seen = self._seen.get(head.path) if head else None
        if head and seen is not None and head.version > seen:
            raise Conflict(
                f"{head.path} was changed by {head.agent} since it was last read here.", "read it again first.", head
            )
        return 0 if head is None else head.version if seen else None

    def write(self, path: str, data: Any, *, must_be_new: bool = False) -> Artifact:
        return self.note(self.ws.put(path, data, if_version=0 if must_be_new else self.expected(path)))

    def change(self, path: str, edit: Callable[[bytes | None], Any]) -> Artifact:
        """Atomic. Others' changes are kept and stay unseen, so a later write of the whole file is still refused."""
        was_absent = False

        def edited(data: bytes | None) -> Any:
            nonlocal was_absent
            was_absent = data is None
            return edit(data)

        written = self.ws.update(path, edited)
        is_known = was_absent or self._seen.get(written.path) in (None, written.version - 1)
        return self.note(written) if is_known else written

    def beneath(self, folder: str) -> list[Artifact]:
        return [one for one in self.ws.list(folder) if one.path != folder]

    def is_folder(self, path: str) -> bool:
        return not path or any(one.path != path for one in self.ws.list(path, limit=1))

    def children(self, folder: str) -> Iterator[tuple[str, Artifact | None]]:
        """The paths in a folder, each with its latest version, or with none if it is a folder."""
        depth, after = folder.count("/") + 1 if folder else 0, None
        while page := self.ws.list(folder, after=after, limit=_PAGE):
            last = None
            for artifact in page:
                path = "/".join(artifact.path.split("/")[: depth + 1])
                if path != last and path != folder:
                    yield path, artifact if path == artifact.path else None
                last, after = path, path if path == artifact.path else f"{path}/\U0010ffff"

    def in_order(self, folder: str) -> Iterator[Artifact]:
        """All that is beneath a folder, fetched as it is asked for."""
        after, size = None, 32
        while page := self.ws.list(folder, after=after, limit=size):
            yield from page
            after, size = page[-1], min(4 * size, 2000)

    def remove(self, *paths: str) -> bool:
        """Files, and folders with all in them. False if there is none."""
        found = [one for path in paths for one in self.ws.list(path)]
        for start in range(0, len(found), _TOGETHER):
            batch = found[start : start + _TOGETHER]
            while batch := [one for one in batch if self.find(one.path)]:
                with contextlib.suppress(NotFound), self.ws.transaction() as tx:  # another may be removing it too
                    for one in batch:
                        tx.delete(one.path, if_version=self.expected(one.path) or None)
                batch = [] if tx.artifacts else batch
        return bool(found)

    def rename(self, path: str, to: str) -> bool:
        found, depth = self.ws.list(path), path.count("/") + 1
        with self.ws.transaction() as tx:
            for one in found:
                tx.move(one.path, "/".join([to, *one.path.split("/")[depth:]]))
        for old, new in zip(found, tx.artifacts, strict=True):
            if (seen := self._seen.pop(old.path, None)) == old.version:
                self.note(new)
            elif seen is not None:
                self._seen[new.path] = -1
            else:
                self._seen.pop(new.path, None)
        return bool(found)
