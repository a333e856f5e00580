"""When the folder is looked at: before a path is read or written, after a commit, and now and then for leftovers."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterable, Iterator
from functools import partial

from workspace.backends.base import META
from workspace.backends.oslock import LOCK_TIMEOUT, OsLock
from workspace.errors import Conflict, Denied, NotFound, Unavailable, WorkspaceError, from_os_error, warn
from workspace.mirror import plain
from workspace.mirror.checkouts import Checkouts
from workspace.mirror.plain import Changing
from workspace.mirror.reconcile import Ignored, Reconciler
from workspace.store import paths
from workspace.store.catalog.catalog import Catalog
from workspace.store.model import Artifact
from workspace.store.store import Store

WRITE_PATIENCE = 10.0
_READ_PATIENCE = plain.SETTLE_SECONDS + 0.1
_CHECKOUT_PATIENCE = plain.SETTLE_OPEN_SECONDS + 0.5
_CATCH_UP_EVERY = 1000
_RETRIES = 100
_ERASURES = 2  # the row of progress that says which have been followed


class _Busy(Exception):
    """Another process is at work on this path, or on one that shares its lock."""


class FolderMirror:
    captures = True

    def __init__(self, store: Store, root: str | None = None, meta: str | None = None) -> None:
        """With a `root`, it is a folder elsewhere that is kept in step with the workspace."""
        self._store, self.root = store, root or store.storage.location
        self.meta = meta or os.path.join(self.root, META)
        self._scratch, self._locks = f"{self.meta}/folder", f"{self.meta}/locks"
        self.checkouts = Checkouts(self._scratch)
        self._reconciler = Reconciler(store, self.checkouts, self.root, self._scratch)
        self._writable = os.access(self.meta, os.W_OK)
        self._copies: list[str] = []
        self._is_elsewhere = root is not None
        self._written = 0

    def before_read(self, path: str, head: Artifact) -> bool:
        """Capture a settled edit to a live path. True if the head may have changed."""
        if not self._writable:
            return False
        try:
            seen = plain.status(f"{self.root}/{path}")
            record = self.checkouts.vouching_for(path, seen) if seen else self.checkouts.get(path)
            if record and record.ref == head.ref:
                return False
            untouched = seen is None or record is not None
            self._settle(path, _READ_PATIENCE, lock_timeout=0 if untouched else 2.0)
        except (Changing, _Busy):
            pass
        except (OSError, WorkspaceError) as error:
            _warn(path, error)
        return True

    def before_write(self, path: str, arriving: str | None = None) -> None:
        """Capture whatever a person saved at `path`, waiting for a save that is under way."""
        try:
            seen = plain.status(f"{self.root}/{path}") if self._writable else None
            if seen and not self.checkouts.vouching_for(path, seen):
                self._settle(path, WRITE_PATIENCE, adopt=True, arriving=arriving)
        except Changing:
            raise Conflict(
                f"The file {path} in the folder has kept changing for {WRITE_PATIENCE:.0f} s.",
                "try again when the program that is writing it has finished.",
                self._store.read_cached(lambda catalog: (head := catalog.head(path)) and head.artifact),
            ) from None
        except _Busy:
            raise _busy() from None
        except Ignored:
            raise Denied(
                f"The folder has an ignored file at {path}, which this would replace.",
                "choose another path, or move that file.",
            ) from None
        except OSError:
            return  # the checkout meets the same trouble, leaves the file alone and warns

    def after_commit(self, changed: Iterable[str]) -> None:
        """Check out the heads. A folder that cannot be written does not undo a commit."""
        for path in changed:
            self._written += 1
            try:
                self._settle(path, _CHECKOUT_PATIENCE)
            except (Changing, _Busy, OSError, WorkspaceError) as error:
                _warn(path, error)
        if self._written >= _CATCH_UP_EVERY:
            self.catch_up()

    def catch_up(self) -> None:
        """Finish what a crash or an unwritable folder left undone, without ever waiting for another process."""
        self._written = 0
        with contextlib.suppress(OSError, WorkspaceError):
            after = self.checkouts.progress() if self._writable else None
            if after is None or self.checkouts.database.private:
                return
            self._recover(wait=0)
            for path in self.checkouts.behind(_RETRIES):
                if self._try(path):
                    self.checkouts.note(path, behind=False)
            end = self._store.read_cached(lambda catalog: catalog.last_seq())
            if after != end:
                for path in self._stale(after if after < end else 0, end):
                    if not self._try(path):
                        self.checkouts.note(path, behind=True)
                self.checkouts.advance(end)

    def capture(self, path: str) -> list[str]:
        """Keep a file that has settled, new or not, and return the conflict copies that this made."""
        try:
            return self._settle(path, 0, adopt=True)
        except _Busy:
            raise _busy() from None

    @contextlib.contextmanager
    def holding(self, path: str) -> Iterator[None]:
        try:
            with self._locked(path, LOCK_TIMEOUT):
                yield
        except _Busy:
            raise _busy() from None

    def behind(self) -> list[str]:
        """The paths whose files have yet to follow a commit."""
        after, end = self.checkouts.progress(), self._store.read(Catalog.last_seq)
        stale = self._stale(after if after < end else 0, end) if after != end else ()
        return [path for path in dict.fromkeys(stale) if paths.record_kind(path) != paths.REPLAY]

    def take_copies(self) -> list[str]:
        """The conflict copies that a folder elsewhere has made since it was last asked."""
        taken, self._copies = self._copies, []
        return taken

    def forget_the_unknown(self) -> None:
        """After the workspace was restored or made anew, a folder elsewhere may hold the only copy of a file."""
        records = self.checkouts.all() if self._is_elsewhere else {}
        for path in self._store.read_cached(
            lambda catalog: [p for p, one in records.items() if not catalog.is_taken(one.ref)]
        ):
            self.checkouts.forget(path)
            self.checkouts.advance(0)

    def follow_erasures(self) -> None:
        """Remove the files of what was erased or pruned by a process that did not know of this folder."""
        latest = self._store.read_cached(lambda catalog: catalog.erasures.latest())
        if self._is_elsewhere and latest != self.checkouts.progress(_ERASURES):
            records = self.checkouts.all()
            gone = self._store.read_cached(
                lambda catalog: catalog.erasures.gone_among(one.ref for one in records.values())
            )
            self.remove_erased([path for path, record in records.items() if record.ref in gone])
            self.forget_erased()
            self.checkouts.advance(latest, _ERASURES)

    def has_stray(self, path: str) -> bool:
        try:
            seen = plain.status(f"{self.root}/{path}")
        except OSError:
            return False
        return seen is not None and stat.S_ISREG(seen.st_mode)

    def names(self, folder: str = "") -> Iterator[str]:
        for place, inner, files in os.walk(f"{self.root}/{folder}"):
            inner[:] = [name for name in inner if name not in (META, ".git")]
            yield from (os.path.relpath(f"{place}/{name}", self.root).replace(os.sep, "/") for name in files)

    def remove_erased(self, names: list[str]) -> list[str]:
        try:
            for path in names:
                with contextlib.suppress(Changing):
                    self._settle(path, _CHECKOUT_PATIENCE, erasing=True)
            if os.path.isdir(self._scratch):
                self._recover(wait=LOCK_TIMEOUT)
        except _Busy:
            raise _busy() from None
        except OSError as error:
            raise from_os_error(error, f"remove a file from {self.root}") from error
        return [
            path
            for path in names
            if self.has_stray(path) and not self._store.read_cached(partial(Catalog.head, path=path))
        ]

    def forget_erased(self) -> None:
        self.checkouts.forget_erased(self._store)

    def repair(self) -> None:
        for head in self._store.read_cached(lambda catalog: list(catalog.head_summaries())):
            if not self.has_stray(head.path):
                self.checkouts.forget(head.path)  # or it would count as deleted by a person
            self._try(head.path)

    def close(self) -> None:
        if self._written:
            self.catch_up()
        self.checkouts.database.close()

    def _stale(self, after: int, end: int) -> Iterator[str]:
        """The paths changed in a stretch of the log whose record is not of their head."""
        while after < end:
            changes = self._store.read_cached(partial(Catalog.changed_files, after=after, limit=1000))
            for path, head in {change.path: change.head for change in changes}.items():
                record = self.checkouts.get(path)
                if (record.ref if record else None) != head:
                    yield path
            after = changes[-1].seq if changes else end

    def _try(self, path: str) -> bool:
        try:
            self._settle(path, _READ_PATIENCE, lock_timeout=0)
        except (Changing, _Busy, OSError, WorkspaceError):
            return False
        return True

    def _settle(
        self,
        path: str,
        patience: float,
        *,
        lock_timeout: float = LOCK_TIMEOUT,
        adopt: bool = False,
        arriving: str | None = None,
        erasing: bool = False,
    ) -> list[str]:
        if paths.record_kind(path) == paths.REPLAY:
            return []
        deadline = time.monotonic() + patience
        copies: list[str] = []
        left_aside = False
        try:
            while True:
                try:
                    with self._locked(path, lock_timeout):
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
                self._announce(path, copies)

    def _recover(self, wait: float) -> None:
        for name in os.listdir(self._scratch):
            if name.endswith((".aside", ".new")):
                version = self._store.read_cached(partial(Catalog.by_ref, ref=name.partition(".")[0]))
                path = version.artifact.path if version else "recovered"
                copies: list[str] = []
                with contextlib.suppress(Changing, _Busy), self._locked(path, wait):
                    self._reconciler.recover(name, path, copies)
                self._announce(path, copies)

    def _announce(self, path: str, copies: list[str]) -> None:
        for copy in copies:
            warn(f"An edit to {path} met a lock or a newer version, and was kept as {copy}.")
            self._try(copy)
        self._copies += copies * self._is_elsewhere

    def _locked(self, path: str, timeout: float) -> contextlib.closing[OsLock]:
        if not os.path.isdir(self._scratch):
            with contextlib.suppress(FileExistsError):
                os.mkdir(self._scratch)
        lock = OsLock.striped(self._locks, "folder", paths.key(path))
        if not lock.acquire(timeout):
            raise _Busy
        return contextlib.closing(lock)


def _busy() -> Unavailable:
    return Unavailable(
        f"Another process has been writing to the folder for {LOCK_TIMEOUT:.0f} s.",
        "resume or end any suspended process that uses this workspace, then try again.",
    )


def _warn(path: str, error: Exception) -> None:
    if isinstance(error, NotFound):
        return  # erased meanwhile
    if isinstance(error, Changing | _Busy):
        reason = "another program is writing there"
    else:
        reason = getattr(error, "strerror", None) or getattr(error, "message", "").rstrip(".")
    warn(f"The folder's copy of {path} is behind the store ({reason}). It will catch up when it can.")
