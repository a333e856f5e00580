"""What a workspace needs of an object store, with keys that start at the workspace's root."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from workspace.errors import InvalidInput

ABSENT = "*"
"""As the tag that a write expects: there must be no such object."""


class Object(NamedTuple):
    """What a listing or `head` tells of an object."""

    key: str
    size: int
    tag: str
    """Changes whenever the content does."""
    modified: float
    ref: str = ""
    """The version that it was written as, if the store keeps such a note and `head` was asked."""


class Changed(Exception):
    """The object does not have the expected tag. A write that was resent may be refused for its own first copy."""


class UnsupportedHeader(InvalidInput):
    """The server does not know a header, such as a condition."""


class Objects(Protocol):
    """The requests to one object store.

    Each call retries transient failures, and raises `Missing`, `Changed` or a `WorkspaceError`.
    A write that may still land after the call has failed raises `OutcomeUnknown`.
    """

    server: str
    """Tells one store from another that has the same location."""

    clock_offset: float
    """By how many seconds the server's clock is ahead of this machine's, where that is clearly so."""

    conditional: bool
    """Whether the server itself checks the tag that a replacing write expects."""

    def get(self, key: str, offset: int = 0, length: int | None = None, expect: str | None = None) -> bytes:
        """A range of the object, which is short only where the object ends."""

    def get_many(self, keys: Sequence[str]) -> list[bytes | None]:
        """Whole objects, asked for at the same time, with `None` for those that do not exist."""

    def head(self, key: str) -> Object | None: ...

    def put(
        self,
        key: str,
        chunks: Iterable[bytes | memoryview],
        expect: str | None = None,
        media_type: str = "",
        ref: str = "",
        size: int = 0,
    ) -> str:
        """Write an object whole or not at all, and return its tag.

        With `expect`, a stream that may be longer than 64 GiB needs its `size`. If a stream cannot be sent again after
        a conflict, the call raises `Changed` for its caller to start again.
        """

    def copy(self, source: str, size: int, key: str, expect: str, media_type: str, ref: str) -> str:
        """Like `put`, from another object."""

    def delete(self, key: str, expect: str | None = None) -> None: ...

    def listing(self, prefix: str, after: str = "") -> Iterator[Object]:
        """All objects beneath a folder, at any depth, in the order of their keys."""

    def unfinished(self) -> list[Object]:
        """The uploads in parts that are under way or abandoned, with their ids as tags."""

    def abort(self, key: str, upload: str) -> None: ...

    def keeps_versions(self) -> bool | None:
        """`None` if that cannot be told."""

    def close(self) -> None: ...
