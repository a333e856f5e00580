"""Which plain copies a sync is about."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Collection

import orjson

from workspace.backends.base import META
from workspace.backends.disk import Disk
from workspace.backends.location import ORIGIN, origin_of
from workspace.errors import Denied, InvalidInput, from_os_error
from workspace.mirror.base import Mirror
from workspace.mirror.folder import FolderMirror
from workspace.mirror.sync import folders
from workspace.mirror.sync.report import Changes
from workspace.store.store import Store


class Syncer:
    def __init__(
        self, store: Store, mirror: Mirror, folder: str | os.PathLike[str] | None, *, looking: bool = False
    ) -> None:
        """When only `looking`, a folder is not marked as this workspace's."""
        if store is not store.whole:
            raise Denied("A sync concerns the whole workspace.", "do it in no scope.")
        self._store, self._mirror = store, mirror
        self._scratch = contextlib.ExitStack()
        root = None if folder is None else _directory(folder)
        self.folder = mirror if isinstance(mirror, FolderMirror) else None
        self.is_elsewhere = root not in (None, store.storage.location)
        if root is not None and self.is_elsewhere:
            _check(store, root)
            if looking and origin_of(root) is None:
                self.folder = FolderMirror(store, root, self._scratch.enter_context(tempfile.TemporaryDirectory()))
            else:
                _claim(store, root)
                self.folder = FolderMirror(store, root)

    def run(self, *, dry_run: bool = False, force: bool = False, hints: Collection[str] | None = None) -> Changes:
        store = self._store
        if self.folder is None:
            from workspace.mirror.bucket import BucketMirror
            from workspace.mirror.sync import objects

            assert isinstance(self._mirror, BucketMirror) and not isinstance(store.storage, Disk)
            return objects.sync(store, store.storage, self._mirror, dry_run=dry_run, force=force)
        try:
            changes = folders.sync(store, self.folder, self._mirror, dry_run=dry_run, force=force, hints=hints)
        except OSError as error:
            raise from_os_error(error, f"sync {self.folder.root}") from error
        if self.is_elsewhere and not dry_run:
            written = [*changes.deleted, *changes.moved, *changes.moved.values(), *changes.added, *changes.changed]
            self._mirror.after_commit([*written, *self.folder.take_copies()])
        return changes

    def close(self) -> None:
        if self.folder and self.is_elsewhere:
            self.folder.checkouts.database.close()
        self._scratch.close()


def _directory(folder: object) -> str:
    text = os.fspath(folder) if isinstance(folder, str | os.PathLike) else ""
    if not text.strip() or "://" in text or "\0" in text:
        raise InvalidInput(
            f"{folder!r} is not a local folder.", "name the workspace with -w, and the folder after `sync`."
        )
    return os.path.realpath(os.path.expanduser(text))


def _check(store: Store, root: str) -> None:
    location = store.storage.location
    if f"{root}/".startswith(f"{location}/") or location.startswith(f"{root}/") or os.path.exists(f"{root}/{META}/log"):
        raise InvalidInput(f"{root} is a workspace, or is inside or around this one.", "name a folder of its own.")
    if (origin := origin_of(root)) not in (None, location):
        raise InvalidInput(f"{root} is kept in step with {origin}.", f"name another folder, or delete its {META}.")


def _claim(store: Store, root: str) -> None:
    try:
        os.makedirs(f"{root}/{META}/locks", exist_ok=True)
        if origin_of(root) is None:
            Disk(root).create(ORIGIN, orjson.dumps({"location": store.storage.location}))
    except OSError as error:
        raise from_os_error(error, f"write to {root}") from error
