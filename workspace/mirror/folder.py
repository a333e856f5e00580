"""When the folder is looked at: before a path is read or written, after a commit, and now and then for leftovers."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterable, Iterator
from functools import partial

from workspace.backends import ownership
from workspace.backends.base import META
from workspace.backends.database import InUse
from workspace.backends.oslock import LOCK_TIMEOUT, OsLock
from workspace.errors import Denied, NotFound, Unavailable, WorkspaceError, from_os_error, warn
from workspace.mirror import capture, git, names, plain, scratch
from workspace.mirror.authors import Authors
from workspace.mirror.base import IgnoredFileInTheWay, KeepsChanging
from workspace.mirror.calls import GIT
from workspace.mirror.checkouts import Checkouts
from workspace.mirror.git_moves import GitMoves
from workspace.mirror.plain import Changing
from workspace.mirror.reconcile import Ignored, Reconciler
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.model import Artifact
from workspace.store.store import Store

# How long each waits for a file to settle.
WRITE_TIMEOUT = 10.0
_READ_TIMEOUT = plain.SETTLE_SECONDS + 0.1
_CHECKOUT_TIMEOUT = plain.SETTLE_OPEN_SECONDS + 0.5

_CATCH_UP_EVERY = 1000
_RETRIED_PATHS = 100

# How the reasons begin for which a stored path is skipped by a sync.
NO_FILE = "it has no plain file"
BEHIND = "its plain file is behind the store"


class _Busy(Exception):
    """Another process is at work on this path, or on one that shares its lock."""


class _PathLocks:
    """A folder's locks, one for each path. Whoever holds one can count on the scratch directory being there."""

    def __init__(self, directory: str, scratch_directory: str) -> None:
        self._directory, self._scratch_directory = directory, scratch_directory

    def take(self, path: str, timeout: float) -> contextlib.closing[OsLock]:
        if not os.path.isdir(self._scratch_directory):
            ownership.make_directory(self._scratch_directory)
        lock = OsLock.striped(self._directory, "folder", paths.key(path))
        if not lock.acquire(timeout):
            raise _Busy
        return contextlib.closing(lock)

    @contextlib.contextmanager
    def held(self, path: str) -> Iterator[None]:
        try:
            with self.take(path, LOCK_TIMEOUT):
                yield
        except _Busy:
            raise _busy_error() from None


class FolderMirror:
    """The `Mirror` for a folder. It owns the folder's record of checkouts and its locks, one for each path.

    It decides when a file is compared with the store, and how long to wait for it. `Reconciler` does the comparing.
    """

    captures = True

    def __init__(self, store: Store, root: str | None = None, meta: str | None = None) -> None:
        """With a `root`, the folder is external: not the workspace's own directory, but kept in step with it.

        `meta` is where its records and locks are, if not in its `.workspace/`.
        """
        self._store = store
        self.root = root or store.storage.location
        self.meta = meta or os.path.join(self.root, META)
        self._scratch = scratch.Scratch(self.root, f"{self.meta}/folder")
        self._locks = _PathLocks(f"{self.meta}/locks", self._scratch.directory)
        # Without the records that other processes go by, every edit would look like a conflict, and no deletion show.
        self.checkouts = Checkouts(self._scratch.directory, shared_only=True)
        self.spelling = names.Names(self.root)
        self.authors = Authors(store, self.root, self.meta)
        self.git_moves = GitMoves(store, self.root, self.checkouts, self.authors, self._locks.held)
        self._reconciler = Reconciler(store, self.checkouts, self.root, self._scratch, self.spelling, self.authors)
        self._has_warned_read_only = False
        self._writable = os.access(self.meta, os.W_OK)
        self._conflict_copies: list[str] = []
        self._is_external = root is not None
        self._writes_since_catch_up = 0
        if meta is None and self._writable and (tree := self.authors.work_tree):
            git.protect(tree, self.root)
            self.git_moves.begin()

    def before_read(self, path: str, head: Artifact) -> bool:
        """Capture a settled edit to a live path. True if the head may have changed."""
        if not self._writable:
            return False
        try:
            seen = self._status(path)
            record = self.checkouts.get_if_untouched(path, seen) if seen else self.checkouts.get(path)
            if record and record.ref == head.ref:
                return False
            # Wait for the lock only if there may be an edit to capture. A checkout can be left to its holder.
            untouched = seen is None or record is not None
            if not untouched:
                self.git_moves.follow()
            with self.checkouts.database.waiting(0):
                self._reconcile(path, _READ_TIMEOUT, lock_timeout=0 if untouched else 2.0)
        except (Changing, _Busy, InUse, names.Unfit):
            pass
        except (OSError, WorkspaceError) as error:
            if not (isinstance(error, Denied) and self.checkouts.database.private):
                _warn_behind(path, error)
            elif not self._has_warned_read_only:
                self._has_warned_read_only = True
                warn(f"Edits in the folder are not seen. {error}")
        return True

    def before_write(self, path: str, arriving: str | None = None) -> None:
        """Capture whatever a person saved at `path`, waiting for a save that is under way."""
        if not self._writable:
            return
        try:
            if self.checkouts.database.private:
                self.checkouts.progress()  # which refuses a user who may not write the records
            seen = self._status(path)
            if seen and not self.checkouts.get_if_untouched(path, seen):
                self.git_moves.follow()
                self._reconcile(path, WRITE_TIMEOUT, adopt=True, arriving=arriving)
            elif seen is None and self.authors.was_in_a_work_tree() and self.checkouts.get(path):
                self._record_gits_deletion(path)
        except Changing:
            error = KeepsChanging(f"{path} keeps changing.")
            error.seconds = WRITE_TIMEOUT
            raise error from None
        except _Busy:
            raise _busy_error() from None
        except Ignored:
            raise IgnoredFileInTheWay(f"{path} is ignored.") from None
        except OSError:
            return  # the checkout meets the same trouble, leaves the file alone and warns
        except Unavailable:
            if not self.checkouts.database.private:  # if it is, the same holds
                raise

    def after_commit(self, changed: Iterable[str]) -> None:
        """Check out the heads. A folder that cannot be written does not undo a commit."""
        for path in changed:
            self._writes_since_catch_up += 1
            try:
                self._reconcile(path, _CHECKOUT_TIMEOUT)
            except (Changing, _Busy, OSError, WorkspaceError) as error:
                _warn_behind(path, error)
        if self._writes_since_catch_up >= _CATCH_UP_EVERY:
            self.catch_up()

    def catch_up(self) -> None:
        """Finish what a crash or an unwritable folder left undone, without ever waiting for another process."""
        self._writes_since_catch_up = 0
        if not self._writable:
            return
        with contextlib.suppress(OSError, WorkspaceError):
            progress = self.checkouts.progress()
            self._recover(wait=0)
            for path in self.checkouts.behind(_RETRIED_PATHS):
                if self._try_reconcile(path):
                    self.checkouts.clear_behind(path)
            end = self._store.read_cached(lambda catalog: catalog.last_seq())
            if progress != end:
                for path in self._stale_paths(progress, end):
                    if not self._try_reconcile(path):
                        self.checkouts.mark_behind(path)
                self.checkouts.set_progress(end)

    def fetch(self, only: Iterable[str] | None = None) -> dict[str, str]:
        """Catch up, and return why each path that is still behind is. With `only`, the others are left out."""
        self.catch_up()
        behind = set(self.checkouts.behind())
        failures = {}
        for path in sorted(behind if only is None else behind.intersection(only)):
            try:
                self._reconcile(path, _READ_TIMEOUT, lock_timeout=_CHECKOUT_TIMEOUT)
                self.checkouts.clear_behind(path)
            except (Changing, _Busy, OSError, WorkspaceError) as error:
                failures[path] = not_fetched(error)
        return failures

    def capture(self, path: str) -> list[str]:
        """Keep a file that has settled, new or not, and return the conflict copies that this made."""
        try:
            return self._reconcile(path, 0, adopt=True)
        except _Busy:
            raise _busy_error() from None

    def locked(self, path: str) -> contextlib.AbstractContextManager[None]:
        """Keep every process from checking out or capturing this path."""
        return self._locks.held(path)

    def behind(self, *, with_failed: bool = False) -> list[str]:
        """The paths whose files have yet to follow a commit, `with_failed` also those for which that was tried."""
        progress = self.checkouts.progress()
        end = self._store.read(Catalog.last_seq)
        stale = dict.fromkeys(self._stale_paths(progress, end))
        for path in self.checkouts.behind() if with_failed else ():
            head, record = self._store.read_cached(partial(Catalog.head, path=path)), self.checkouts.get(path)
            if (head.artifact.ref if head else None) != (record.ref if record else None):
                stale[path] = None
        return [path for path in stale if paths.record_kind(path) != paths.REPLAY]

    def take_conflict_copies(self) -> list[str]:
        """The conflict copies that an external folder has made since it was last asked."""
        taken, self._conflict_copies = self._conflict_copies, []
        return taken

    def forget_unknown_versions(self) -> None:
        """Drop the records of versions that the workspace never had, so that their files count as new.

        After the workspace was restored or made anew, an external folder may hold the only copy of a file.
        """
        records = self.checkouts.all() if self._is_external else {}

        def unknown(catalog: Catalog) -> list[str]:
            return [path for path, record in records.items() if not catalog.is_taken(record.ref)]

        for path in self._store.read_cached(unknown):
            self.checkouts.forget(path)
            self.checkouts.set_progress(0)

    def follow_erasures(self) -> None:
        """Remove the files of what was erased or pruned by a process that did not know of this folder."""
        latest = self._store.read_cached(lambda catalog: catalog.erasures.latest())
        if self._is_external and latest != self.checkouts.erasure_progress():
            records = self.checkouts.all()
            refs = [record.ref for record in records.values()]
            gone = self._store.read_cached(lambda catalog: catalog.erasures.gone_among(refs))
            self.remove_erased([path for path, record in records.items() if record.ref in gone])
            self.forget_erased()
            self.checkouts.set_erasure_progress(latest)

    def has_stray(self, path: str) -> bool:
        try:
            seen = self._status(path)
            return seen is not None and stat.S_ISREG(seen.st_mode) and self.spelling.is_exact(path)
        except OSError:
            return False

    def names(self, folder: str = "") -> Iterator[str]:
        if folder and not self.spelling.is_exact(folder):
            return
        for directory, subdirectories, files in os.walk(f"{self.root}/{folder}"):
            subdirectories[:] = [
                name for name in subdirectories if name not in (META, ".git") and not scratch.is_scratch(name)
            ]
            for name in files:
                yield os.path.relpath(f"{directory}/{name}", self.root).replace(os.sep, "/")

    def remove_erased(self, names: list[str]) -> list[str]:
        try:
            for path in names:
                with contextlib.suppress(Changing):
                    self._reconcile(path, _CHECKOUT_TIMEOUT, erasing=True)
            if os.path.isdir(self._scratch.directory):
                self._recover(wait=LOCK_TIMEOUT, must=True)
        except _Busy:
            raise _busy_error() from None
        except OSError as error:
            raise from_os_error(error, f"remove a file from {self.root}") from error
        return [
            path
            for path in names
            if self.has_stray(path) and not self._store.read_cached(partial(Catalog.head, path=path))
        ]

    def forget_erased(self) -> None:
        self.checkouts.forget_erased(self._store)
        self.authors.calls.forget_erased(self._store)

    def repair(self) -> None:
        for head in self._store.read_cached(lambda catalog: list(catalog.head_summaries())):
            if not self.has_stray(head.path):
                self.checkouts.forget(head.path)  # or it would count as deleted by a person
            self._try_reconcile(head.path)

    def close(self) -> None:
        if self._writes_since_catch_up:
            self.catch_up()
        self.close_databases()

    def close_databases(self) -> None:
        self.checkouts.database.close()
        self.authors.calls.database.close()

    def _record_gits_deletion(self, path: str) -> None:
        """Or a write that rests on the last version, such as an undo, would bring another branch's file back."""
        self.git_moves.follow()
        with self.locked(path):
            record, signature = self.checkouts.get(path), self.authors.sign(path, None, fresh=True)
            is_gits = signature.author.agent == GIT and self._status(path) is None
            if is_gits and record and capture.keep_deletion(self._store, path, record.ref, signature.editor):
                self.checkouts.forget(path)
                self.authors.calls.drop_notes([path])

    def _status(self, path: str) -> os.stat_result | None:
        names.require_allowed(path)
        return plain.status(f"{self.root}/{path}")

    def _stale_paths(self, progress: int, end: int) -> Iterator[str]:
        """The paths changed in the log between `progress` and `end` whose record is not of their head."""
        after = progress if progress <= end else 0  # a log that has become shorter was restored, so all is in doubt
        while after < end:
            changes = self._store.read_cached(partial(Catalog.changed_files, after=after, limit=1000))
            head_refs = {change.path: change.head for change in changes}
            for path, head_ref in head_refs.items():
                record = self.checkouts.get(path)
                checked_out = record.ref if record else None
                if checked_out != head_ref:
                    yield path
            after = changes[-1].seq if changes else end

    def _try_reconcile(self, path: str) -> bool:
        try:
            self._reconcile(path, _READ_TIMEOUT, lock_timeout=0)
        except (Changing, _Busy, OSError, WorkspaceError):
            return False
        return True

    def _reconcile(
        self,
        path: str,
        settle_timeout: float,
        *,
        lock_timeout: float = LOCK_TIMEOUT,
        adopt: bool = False,
        arriving: str | None = None,
        erasing: bool = False,
    ) -> list[str]:
        """Run the reconciler under the path's lock, again while the file changes. Returns the conflict copies made."""
        if paths.record_kind(path) == paths.REPLAY:  # these records have no plain file
            return []
        deadline = time.monotonic() + settle_timeout
        copies: list[str] = []
        left_aside = False
        try:
            while True:
                try:
                    with self._locks.take(path, lock_timeout):
                        left_aside |= self._reconciler.run(
                            path, copies, adopt=adopt, arriving=arriving, erasing=erasing
                        )
                    return copies
                except Changing as changing:
                    left_aside |= changing.displaced
                    if time.monotonic() + changing.wait > deadline:
                        raise
                    time.sleep(changing.wait)
        finally:
            if left_aside:
                self._recover(wait=lock_timeout)
            if copies:
                self._report_conflicts(path, copies)

    def _recover(self, wait: float, *, must: bool = False) -> None:
        """Clear the scratch directories of what a crash left there, or a save in the middle of a checkout.

        A file that cannot be read or deleted is left for another time, unless it `must` go.
        """

        def gone_among(refs: list[str]) -> set[str]:
            return self._store.read_cached(lambda catalog: catalog.erasures.gone_among(refs))

        for file in self._scratch.leftovers(gone_among):
            version = self._store.read_cached(partial(Catalog.by_ref, ref=scratch.ref_of(file)))
            path = version.artifact.path if version else "recovered"
            copies: list[str] = []
            try:
                # The file may belong to a checkout that is under way in another process, which then has the lock.
                with contextlib.suppress(Changing, _Busy), self._locks.take(path, wait):
                    self._reconciler.recover(file, path, copies)
            except OSError:
                if must:
                    raise
            self._report_conflicts(path, copies)

    def _report_conflicts(self, path: str, copies: list[str]) -> None:
        """Warn of each conflict copy, and check it out."""
        for copy in copies:
            warn(f"An edit to {path} met a lock or a newer version, and was kept as {copy}.")
            self._try_reconcile(copy)
        if self._is_external:
            self._conflict_copies += copies


def _busy_error() -> Unavailable:
    return Unavailable(
        f"Another process has been writing to the folder for {LOCK_TIMEOUT:.0f} s.",
        "resume or end any suspended process that uses this workspace, then try again.",
    )


def _reason(error: Exception) -> str:
    if isinstance(error, Changing | _Busy):
        return "another program is writing there"
    return str(getattr(error, "strerror", None) or getattr(error, "message", "")).rstrip(".")


def not_fetched(error: Exception) -> str:
    """What a sync says of a path whose checkout failed with this error."""
    return f"{NO_FILE if isinstance(error, names.Unfit) else BEHIND} ({_reason(error)})"


def _warn_behind(path: str, error: Exception) -> None:
    if isinstance(error, names.Unfit):
        warn(f"{path} is in the store, but has no plain file ({_reason(error)}).")
    elif not isinstance(error, NotFound):  # or it was erased meanwhile
        warn(f"The folder's copy of {path} is behind the store ({_reason(error)}). It will catch up when it can.")
