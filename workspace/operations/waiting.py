"""Waiting for a file to change, or for something to be written in a folder."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from workspace.errors import InvalidInput
from workspace.operations.pacing import until_found, until_found_async
from workspace.store import checks
from workspace.store.model import Artifact
from workspace.store.paths import Address
from workspace.store.selections import Selection

if TYPE_CHECKING:
    from workspace.operations.access import StoreAccess

_EVENT_BATCH = 100


class Watch:
    """What one wait is for. In a folder it owns the place in the log that it has reached, so no poll goes back."""

    def __init__(self, access: StoreAccess, path: object, after_version: object, after_seq: object) -> None:
        self._access = access
        self._version = checks.whole(after_version, "after_version")
        self._seq = 0 if after_seq is None else checks.whole(after_seq, "after_seq")
        self._path = access.paths.prefix(path)
        self._is_folder = path == "." or (isinstance(path, str) and path.endswith(("/", os.sep)))
        if not self._is_folder:
            access.paths.file(path)

    def wait(self, timeout: object) -> Artifact | None:
        return until_found(self._look, self._access.polling, checks.timeout(timeout))

    async def wait_async(self, timeout: object) -> Artifact | None:
        return await until_found_async(self._look, self._access.polling, checks.timeout(timeout))

    def _look(self) -> Artifact | None:
        if self._is_folder:
            return self._first_written()
        head = self._access.head(self._path)
        if head is None and self._access.list(Selection(self._path, limit=1, after=self._path), fresh=False):
            self._is_folder = True
            return self._first_written()
        if head and head.artifact.version > self._version and head.artifact.seq > self._seq:
            return head.artifact
        return None

    def _first_written(self) -> Artifact | None:
        if self._version:
            raise InvalidInput("A folder has no version.", "pass the `seq` of the last file seen as `after_seq`.")
        while True:
            page = self._access.events(self._seq, self._path, _EVENT_BATCH)
            for event in page.events:
                was_written = event.kind in ("put", "move")
                if was_written and self._access.find(Address(path=event.path), fresh=False):
                    return event.artifact
            self._seq = page.reached
            if page.is_last:
                return None
