"""What is needed to read content, from wherever it comes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO, Protocol

from workspace.store.content.model import Version


class ContentReader(Protocol):
    """Every byte is checked before it is handed out. Damage raises `Corrupt`, and an erasure meanwhile `NotFound`."""

    @property
    def cache_directory(self) -> str:
        """Where this host keeps what it derives from content."""

    def read(self, version: Version) -> bytes: ...

    def chunks(self, version: Version, start: int = 0, end: int | None = None) -> Iterator[bytes]: ...

    def stream(self, version: Version) -> BinaryIO: ...

    def file_of(self, version: Version) -> str | None:
        """A file on this machine that has exactly the version's bytes, unchecked, if there is one."""
