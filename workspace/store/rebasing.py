"""Storing a version in another way, with the same bytes: to shorten its chain, or to free it of a base that goes."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Self

from workspace.errors import Corrupt, NotFound, OutcomeUnknown, Unavailable, WorkspaceError
from workspace.store.content import changes
from workspace.store.content.model import APPEND, BLOCK_BYTES, Based, Blob, Content, Version, as_fields, base_fields
from workspace.store.draft import Draft, MustStage
from workspace.store.sources import Rereadable
from workspace.store.staging import Stager


def is_due(version: Version) -> bool:
    """Whether this append completes a run that is to be joined into one piece."""
    return version.content.appends > 0 and version.content.appends % changes.RADIX == 0


def join_appends(stager: Stager, ref: str, commit: Callable[[Callable[[Draft], None]], None]) -> None:
    """Base a version on the one before its run of appends. If this fails, the next longer run takes that one in."""
    own: list[Blob] = []
    try:
        version = stager.content.locator.by_ref(ref)
        if version is None or not is_due(version):
            return
        number = version.content.appends
        run, base = _appends_above(stager, version, number - changes.span_of(number))
        piece = _joined(stager, version, run, own)
        content = version.content._replace(source=Based.on(base, APPEND, piece, number, version.content.edits))
        commit(lambda draft: _rebase(draft, version, content))
    except OutcomeUnknown:
        return
    except WorkspaceError:
        pass
    stager.remove_unnamed(own)


class Dependents:
    """Owns the new content of the versions whose bases one removal takes. Its `with` block holds the commit."""

    def __init__(self, stager: Stager) -> None:
        self._stager = stager
        self._ready: dict[str, Content] = {}
        self._anchors: dict[str, Version] = {}  # for each path, the version that is now whole
        self._own: list[Blob] = []
        self.failures: dict[str, WorkspaceError] = {}
        """Why a version could not be stored anew, by its reference."""
        self.rounds = 0

    def is_ready(self, draft: Draft, version: Version, removed: set[str]) -> bool:
        content = self._ready.get(version.artifact.ref)
        return content is not None and content.base not in removed and draft.can_name(content)

    def rebase(self, draft: Draft, dependents: list[Version], removed: set[str]) -> None:
        """Add a `rebase` for each, or raise `MustStage` to have those prepared that are not."""
        if missing := [version for version in dependents if not self.is_ready(draft, version, removed)]:
            raise MustStage(lambda _: self._prepare(missing))
        for version in dependents:
            _rebase(draft, version, self._ready[version.artifact.ref])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        """After an interruption or an unknown outcome the commit may yet arrive, so its blobs are left to `gc`."""
        if error is None or (isinstance(error, WorkspaceError) and not isinstance(error, OutcomeUnknown)):
            self._stager.remove_unnamed(self._own)

    def _prepare(self, versions: list[Version]) -> None:
        self.rounds += 1
        self._anchors = {}
        for version in versions:
            try:
                self._ready[version.artifact.ref] = self._anew(version)
            except NotFound:
                continue  # removed meanwhile
            except (Corrupt, Unavailable) as error:
                self.failures[version.artifact.ref] = error

    def _anew(self, version: Version) -> Content:
        """A path's first dependent becomes whole, and its later ones are changes to that."""
        stager, path = self._stager, version.artifact.path
        if anchor := self._anchors.get(path):
            chunks = Rereadable(partial(stager.content.chunks, version))
            if change := changes.as_change(stager.content, anchor, chunks, partial(stager.upload, own=self._own)):
                return change
        run, base = _appends_above(stager, version, 0)
        whole = version.content._replace(source=_joined(stager, version, [*run, base], self._own).source)
        self._anchors[path] = version._replace(content=whole)
        return whole


def _appends_above(stager: Stager, version: Version, number: int) -> tuple[list[Version], Version]:
    """The chain's appends that are numbered above `number`, the latest first, and the base of the earliest."""
    run = []
    while version.content.appends > number and version.content.base:
        base = stager.content.locator.by_ref(version.content.base)
        if base is None:
            raise NotFound("A base was removed meanwhile.")
        run.append(version)
        version = base
    return run, version


def _joined(stager: Stager, version: Version, links: list[Version], own: list[Blob]) -> Content:
    """One piece with the bytes that these links of a chain give. Their large blobs are shared, and not copied."""
    start = links[-1].content.piece_at
    size = version.content.size - start
    blobs: list[Blob] = []
    copied_to = start

    def copy(end: int) -> None:
        if end > copied_to:
            blobs.extend(stager.upload(stager.content.chunks(version, copied_to, end), own, as_blob=True).blobs)

    for link in reversed(links):
        position = link.content.piece_at
        for blob in [] if link.content.is_delta else link.content.blobs:
            if blob.size >= BLOCK_BYTES:
                copy(position)
                blobs.append(blob)
                copied_to = position + blob.size
            position += blob.size
    if not blobs:
        return stager.upload(stager.content.chunks(version, start), own)
    copy(version.content.size)
    return Content(size, "", blobs)


def _rebase(draft: Draft, version: Version, content: Content) -> None:
    artifact = version.artifact
    if draft.whole.by_ref(artifact.ref) and draft.can_name(content):
        change = {"op": "rebase", "ref": artifact.ref, **as_fields(content.piece), "path": artifact.path}
        draft.add_global(change, base=base_fields(content), user_id=artifact.user_id)
