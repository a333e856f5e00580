"""The interface between the store and whatever holds its bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from workspace.backends.oslock import OsLock

META = ".workspace"


class Missing(Exception):
    """The named object certainly does not exist. Any other failure to read is a `WorkspaceError`."""


class Stamp(NamedTuple):
    """Differs whenever the object has been written to or replaced."""

    size: int
    identity: int
    modified: int


class Stored(NamedTuple):
    """An object in a listing, or an upload that has yet to become one."""

    name: str
    size: int
    modified: float
    upload: str = ""
    """The id of an upload that is not finished."""


class Polling(NamedTuple):
    """How often, in seconds, it is worth looking at the log while waiting for something."""

    shortest: float
    longest: float
    slowing: float
    """Between the two, the pause is this share of the time waited so far."""
    per_waiter: float
    """How much longer to pause for each waiter that is ahead in a lock's queue."""
    claim: float
    """For how long a place in that queue is kept without a commit to renew it."""


class Storage(Protocol):
    """Named objects beneath a workspace's `.workspace/`."""

    location: str
    """The workspace, as users name it."""

    polling: Polling

    @property
    def local(self) -> str:
        """The directory for what concerns this machine alone: the cache and OS lock files."""

    def check_usable(self) -> None:
        """Refuse storage on which a workspace would not be safe."""

    def open_cache(self, identity: str) -> None:
        """Learn which workspace this is. `local` is known from then on."""

    def now(self) -> float:
        """The time by the clock that all who use this storage share."""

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

    def listing(self, folder: str, after: str = "") -> Iterator[Stored]:
        """The objects in a folder whose names come after `after`, in order."""

    def delete(self, name: str) -> None:
        """Remove the object if it exists."""

    def delete_many(self, names: Sequence[str]) -> None:
        """Remove objects, durably."""

    def rewrite(self, changes: Mapping[str, Callable[[bytes], bytes]]) -> None:
        """Replace each object by what its function makes of it, atomically and durably."""

    def is_empty(self) -> bool:
        """Whether there is nothing at all at the location."""

    def leftovers(self) -> list[Stored]:
        """Torn ends of the log that were set aside, and temporary files whose writers have died."""

    def unfinished(self) -> list[Stored]:
        """Uploads that have begun and are no objects yet."""

    def discard(self, found: list[Stored]) -> None:
        """Remove what `leftovers` and `unfinished` found."""

    def unreachable_copies(self) -> list[str]:
        """A sentence for each place where erased bytes may stay."""


class AppendableStorage(Storage, Protocol):
    """Storage whose objects can grow, so that many commits share a segment."""

    def stamp(self, name: str) -> Stamp | None:
        """The object's stamp, or `None` if it does not exist."""

    def commit_lock(self) -> OsLock:
        """Exclude every other appender, in any process."""

    def append(self, name: str, data: bytes) -> None:
        """Add to the end of an object. A failure may leave a part of `data` there."""

    def truncate(self, name: str, size: int) -> None:
        """Cut an object back to `size` bytes."""
