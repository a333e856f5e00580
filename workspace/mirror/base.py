"""The interface to the plain copies that people see: files on a disk, or objects in a bucket."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Protocol

from workspace.errors import Conflict, Denied
from workspace.mirror.checkouts import Checkouts
from workspace.store.model import Artifact


class KeepsChanging(Conflict):
    """A write cannot go ahead, because a program has been saving the file for `seconds`."""

    seconds = 0.0


class IgnoredFileInTheWay(Denied):
    """A write would replace a file that must not be stored, such as `.env`."""


class Mirror(Protocol):
    """The plain copies of one workspace. Paths are global, and the "head" of a path is its latest version."""

    checkouts: Checkouts

    captures: bool
    """Whether `before_read` and `before_write` look for edits."""

    def before_read(self, path: str, head: Artifact) -> bool:
        """Keep a person's edit to a live path, where that is cheap. True if the head may have changed."""

    def before_write(self, path: str, arriving: str | None = None) -> None:
        """Get ready for a commit that changes `path`, to content whose SHA-256 is `arriving`."""

    def after_commit(self, changed: Iterable[str]) -> None:
        """Bring the copies of these paths up to their heads, now or in the background."""

    def has_stray(self, path: str) -> bool:
        """Whether a file is known to stand at a path that is not stored."""

    def catch_up(self) -> None:
        """Finish what a crash left undone."""

    def names(self, folder: str = "") -> Iterator[str]:
        """The paths of the plain copies in a folder, and of whatever else stands among them."""

    def remove_erased(self, names: list[str]) -> list[str]:
        """Remove or replace the copies of erased versions at these paths. Returns those that were saved since."""

    def forget_erased(self) -> None:
        """Leave no erased path in this host's records of the copies."""

    def repair(self) -> None:
        """Write every copy that is missing or behind."""

    def close(self) -> None:
        """Finish the pending writes, and close the record of checkouts."""
