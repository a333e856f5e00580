"""Storing content ahead of its commit, as cheaply as what is stored already allows, and cleaning up after it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from workspace.errors import Corrupt, NotFound, OutcomeUnknown, WorkspaceError
from workspace.store.commits import Staged
from workspace.store.content import changes
from workspace.store.content.model import Blob, Content, Version
from workspace.store.content.store import ContentStore
from workspace.store.journal.base import Journal
from workspace.store.liveness import Liveness
from workspace.store.sources import Chunks, Rereadable


class Stager:
    """Owns the blobs that no commit names yet. They are always synced: the log may reach the disk at any time."""

    def __init__(self, content: ContentStore, journal: Journal, liveness: Liveness) -> None:
        self.content = content
        self._journal = journal
        self._liveness = liveness

    def stage(self, chunks: Chunks, head: Version | None) -> Staged:
        """With a `head`, the content is stored as a change to it if that is much smaller."""
        staged = Staged(Content(0, "", b""))
        try:
            if head is None or head.content.size < changes.SMALLEST_BASE:
                staged.content = self.whole(chunks, staged.own)
            elif isinstance(chunks, Iterator):  # it can be read only once, so it is compared from its stored copy
                whole = self.whole(chunks, staged.own)
                stored = Rereadable(partial(self.content.chunks, Version(head.artifact, whole)))
                self._stage_change(staged, head, stored, lambda: whole)
            else:
                self._stage_change(staged, head, chunks, partial(self.whole, chunks, staged.own))
        except BaseException:
            self.unstage(staged)
            raise
        return staged

    def whole(self, chunks: Chunks, own: list[Blob]) -> Content:
        """Content with no base. Its blob is added to `own`."""
        new = self.upload(chunks, own)
        if isinstance(new.source, bytes):
            self.content.latest_small = (new.sha256, new.source)
            return new
        return new._replace(twin=self._intact_copy(new.sha256))

    def upload(self, chunks: Chunks, own: list[Blob], *, as_blob: bool = False) -> Content:
        pieces = self.content.pieces
        upload = pieces.upload_blob if as_blob else pieces.upload
        new = upload(chunks, lambda: self._liveness.own[-12:])
        own += new.blobs
        for blob in new.blobs:
            pieces.storage.sync(f"blobs/{blob.key}", new=True)
        return new

    @contextlib.contextmanager
    def committing(self, *staged: Staged) -> Iterator[None]:
        """Around a commit: remove the blobs that it certainly does not name."""
        try:
            yield
        except OutcomeUnknown:
            raise
        except WorkspaceError:
            self.unstage(*staged)
            raise
        for one in staged:
            if one.own and (one.content.twin or one.whole or one.joined or len(one.own) > 1):
                self.remove_unnamed(one.own)

    def unstage(self, *staged: Staged) -> None:
        for one in staged:
            self.content.pieces.remove(one.own)

    def remove_unnamed(self, blobs: list[Blob]) -> None:
        with contextlib.suppress(WorkspaceError):
            unnamed = self._journal.read(
                lambda catalog: [blob for blob in blobs if not catalog.lineage.linked(blob.key, 1)], fresh=False
            )
            self.content.pieces.remove(unnamed)

    def _stage_change(self, staged: Staged, head: Version, chunks: Chunks, whole: Callable[[], Content]) -> None:
        change = None
        with contextlib.suppress(Corrupt, NotFound):  # the head is damaged, or has just been removed
            change = changes.as_change(self.content, head, chunks, partial(self.upload, own=staged.own))
        staged.content = change or whole()
        staged.whole = whole if change else None

    def _intact_copy(self, sha256: str) -> list[Blob] | None:
        """Equal content that is stored already. It is read first: sharing a damaged copy would lose the new one."""
        equal = self._journal.read(lambda catalog: catalog.with_blobs_of(sha256), fresh=False)
        if equal:
            with contextlib.suppress(Corrupt, NotFound):
                for _ in self.content.uncached().chunks(equal):
                    pass
                return equal.content.blobs
        return None
