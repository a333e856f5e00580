"""Reading one version through the chain of its bases."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Protocol, TypeVar

from workspace.errors import Corrupt, WorkspaceError
from workspace.store.content import deltas
from workspace.store.content.model import BLOCK_BYTES, Span, Version
from workspace.store.content.pieces import Pieces, Unreadable
from workspace.store.model import Artifact

T = TypeVar("T")

_ATTEMPTS = 20


class Locator(Protocol):
    """What reading content needs of the catalog. It knows no scope: a base may be anybody's."""

    def by_ref(self, ref: str, *, fresh: bool = False) -> Version | None: ...

    def why_gone(self, ref: str) -> WorkspaceError | None:
        """The error to raise for a version that was erased or pruned."""

    def moved(self, number: int, segment: bytes) -> None:
        """Hear that inline content no longer stands where the catalog says, in the segment that has these bytes."""


class Chain:
    """Owns the bases of one version, as far down as a read has needed them.

    `gc` may give any of them another base meanwhile and remove the old one, so a read that fails looks again.
    Errors name the version itself and never a base, which its reader may not be allowed to see.
    """

    def __init__(self, pieces: Pieces, locator: Locator, version: Version) -> None:
        self._pieces = pieces
        self._locator = locator
        self._links = [version]  # each is the base of the one before it

    def whole(self) -> bytes:
        """All the bytes, checked against their SHA-256."""
        return self._retrying(lambda: self._checked(0))

    def around(self, position: int, most_blocks: int) -> tuple[int, list[bytes]]:
        """Checked blocks of which the first has the byte at `position`, and where that one begins."""
        return self._retrying(lambda: self._around(position, most_blocks))

    def _around(self, position: int, most_blocks: int) -> tuple[int, list[bytes]]:
        depth = 0
        while position < self._link(depth).content.piece_at:
            depth += 1
        content = self._link(depth).content
        if content.is_delta:
            return 0, [self._checked(depth)]
        start = content.piece_at
        if not content.blobs:
            return start, [self._piece(depth)]
        for blob in content.blobs:
            if position < start + blob.size:
                index = (position - start) // BLOCK_BYTES
                return start + index * BLOCK_BYTES, self._pieces.blocks(blob, index, most_blocks)
            start += blob.size
        raise Unreadable("is shorter than its size")

    def _checked(self, depth: int) -> bytes:
        """The whole content of the link at that depth."""
        bottom = depth
        while self._link(bottom).content.base:
            bottom += 1
        parts: list[bytes] = []
        for at in range(bottom, depth - 1, -1):
            content = self._links[at].content
            if content.is_delta:
                parts = [deltas.apply(b"".join(parts), self._piece(at), content.size)]
            else:
                parts.append(self._piece(at))
        data = b"".join(parts)
        if hashlib.sha256(data).hexdigest() != self._links[depth].content.sha256:
            raise Unreadable("is damaged")
        return data

    def _piece(self, depth: int) -> bytes:
        link = self._links[depth]
        piece = link.content.piece
        if isinstance(piece, Span):
            return self._pieces.inline(link, piece, self._locator.moved)
        return piece if isinstance(piece, bytes) else self._pieces.unchecked(piece)

    def _link(self, depth: int) -> Version:
        while len(self._links) <= depth:
            ref = self._links[-1].content.base
            base = self._locator.by_ref(ref) if ref else None
            if base is None:
                raise Unreadable("depends on a version that is missing")
            self._links.append(base)
        return self._links[depth]

    def _retrying(self, read: Callable[[], T]) -> T:
        attempts = 0
        while True:
            try:
                return read()
            except Unreadable as error:
                attempts += 1
                if attempts == _ATTEMPTS or not self._look_again():
                    raise damaged(self._locator, self._links[0].artifact, str(error)) from None

    def _look_again(self) -> bool:
        """True if the version is still there, and is now stored in another way."""
        top = self._links[0]
        if top.content.base is None:
            return False
        now = [self._locator.by_ref(link.artifact.ref, fresh=link is top) for link in self._links]
        if now[0] is None or [link and link.content for link in now] == [link.content for link in self._links]:
            return False
        self._links = [top._replace(content=now[0].content)]
        return True


def damaged(locator: Locator, artifact: Artifact, problem: str) -> WorkspaceError:
    """The error for content that is not as it should be. It may have been erased since it was looked up."""
    return locator.why_gone(artifact.ref) or Corrupt(
        f"The content of {artifact.path}@{artifact.version} ({artifact.ref}) {problem}.",
        "`workspace verify` names all damage. Restore .workspace/ from a backup, or put the content again.",
    )
