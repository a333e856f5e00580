"""The entry to a sync: choosing between the workspace's own folder, an external one and a bucket's objects."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Collection

import orjson

from workspace.backends import ownership
from workspace.backends.base import META
from workspace.backends.disk import Disk
from workspace.backends.location import ORIGIN, is_within, origin_of
from workspace.errors import InvalidInput, from_os_error
from workspace.mirror.base import Mirror
from workspace.mirror.folder import FolderMirror
from workspace.mirror.sync import folders
from workspace.mirror.sync.report import Changes
from workspace.store.store import Store


class Syncer:
    """Runs syncs of one set of plain copies. For an external folder it owns that folder's mirror, until `close`."""

    def __init__(
        self, store: Store, mirror: Mirror, folder: str | os.PathLike[str] | None, *, looking: bool = False
    ) -> None:
        """`mirror` is the workspace's own. With `looking`, for a dry run, `folder` is not marked with its origin."""
        self._store, self._mirror = store, mirror
        self._cleanup = contextlib.ExitStack()
        root = None if folder is None else _directory(folder)
        self.folder = mirror if isinstance(mirror, FolderMirror) else None
        """`None` if the sync is of a bucket's plain objects."""
        self.is_external = root not in (None, store.storage.location)
        if root is not None and self.is_external:
            _check_external(store, root)
            if looking and origin_of(root) is None:
                temporary_meta = self._cleanup.enter_context(tempfile.TemporaryDirectory())
                self.folder = FolderMirror(store, root, temporary_meta)
            else:
                _mark_origin(store, root)
                self.folder = FolderMirror(store, root)

    def run(
        self,
        *,
        dry_run: bool = False,
        force: bool = False,
        hints: Collection[str] | None = None,
        later: Collection[str] = (),
        patient: bool = False,
    ) -> Changes:
        """Sync once. `hints` are the only paths that may have changed, if that is known.

        Edits to the paths in `later` are left for another time. So are, if `patient`, changes that a hook may yet sign.
        """
        store = self._store
        if self.folder is None:
            from workspace.mirror.bucket import BucketMirror
            from workspace.mirror.sync import objects

            assert isinstance(self._mirror, BucketMirror) and not isinstance(store.storage, Disk)
            return objects.sync(store, store.storage, self._mirror, dry_run=dry_run, force=force)
        try:
            changes = folders.sync(
                store,
                self.folder,
                self._mirror,
                dry_run=dry_run,
                force=force,
                hints=hints,
                later=later,
                patient=patient,
            )
        except OSError as error:
            raise from_os_error(error, f"sync {self.folder.root}") from error
        if self.is_external and not dry_run:
            # What came from the external folder has yet to reach the workspace's own copies.
            written = [*changes.deleted, *changes.moved, *changes.moved.values(), *changes.added, *changes.changed]
            self._mirror.after_commit([*written, *self.folder.take_conflict_copies()])
        return changes

    def close(self) -> None:
        if self.folder and self.is_external:
            self.folder.close_databases()
        self._cleanup.close()


def _directory(folder: object) -> str:
    text = os.fspath(folder) if isinstance(folder, str | os.PathLike) else ""
    if not text.strip() or "://" in text or "\0" in text:
        raise InvalidInput(
            f"{folder!r} is not a local folder.", "name the workspace with -w, and the folder after `sync`."
        )
    return os.path.realpath(os.path.expanduser(text))


def _check_external(store: Store, root: str) -> None:
    location = store.storage.location
    is_inside = is_within(root, location)
    is_around = is_within(location, root)
    if is_inside or is_around or os.path.exists(f"{root}/{META}/log"):
        raise InvalidInput(f"{root} is a workspace, or is inside or around this one.", "name a folder of its own.")
    origin = origin_of(root)
    if origin not in (None, location):
        raise InvalidInput(f"{root} is kept in step with {origin}.", f"name another folder, or delete its {META}.")


def _mark_origin(store: Store, root: str) -> None:
    try:
        ownership.make_directories(f"{root}/{META}/locks")
        if origin_of(root) is None:
            Disk(root).create(ORIGIN, orjson.dumps({"location": store.storage.location}))
    except OSError as error:
        raise from_os_error(error, f"write to {root}") from error
