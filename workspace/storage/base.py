"""The seam between the store and whatever holds its bytes."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol


class Missing(Exception):
    """The named object certainly does not exist. Any other failure to read is a `WorkspaceError`."""


class Stamp(NamedTuple):
    """Differs whenever the object has been written to or replaced."""

    size: int
    identity: int
    modified: int


class Storage(Protocol):
    """Named objects beneath a workspace's `.workspace/`."""

    location: str
    """The workspace, as users name it."""

    local: str
    """The directory for what concerns this machine alone: the cache and OS lock files."""

    def stamp(self, name: str) -> Stamp | None:
        """The object's stamp, or `None` if it does not exist."""

    def read(self, name: str, offset: int = 0, length: int | None = None) -> bytes:
        """A range of the object, which is short only where the object ends."""

    def file(self, name: str) -> str | None:
        """Where on this machine the object is a plain file, if it is one."""

    def create(self, name: str, data: bytes) -> bool:
        """Write a new object whole and durably. False if the name is taken."""

    def upload(self, name: str, chunks: Iterable[bytes | memoryview]) -> None:
        """Stream to a name that nobody else knows. The object is durable after `sync(name, new=True)`."""

    def sync(self, name: str, *, new: bool = False) -> None:
        """Make the object's bytes durable, and its name too if it is new."""

    def names(self, folder: str) -> list[str]:
        """The objects in a folder, sorted."""

    def delete(self, name: str) -> None:
        """Remove the object if it exists."""


class AppendableStorage(Storage, Protocol):
    """Storage whose objects can grow, so that many commits share a segment."""

    def turn(self) -> AbstractContextManager[object]:
        """Exclude every other appender, in any process."""

    def append(self, name: str, data: bytes) -> None:
        """Add to the end of an object. A failure may leave a part of `data` there."""

    def truncate(self, name: str, size: int) -> None:
        """Cut an object back to `size` bytes."""
