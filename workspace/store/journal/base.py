"""What the store needs from its log, which is appended to on a disk and has an object per segment in a bucket."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol, TypeVar

from workspace.store.catalog.catalog import Catalog
from workspace.store.content.model import Version
from workspace.store.draft import Draft
from workspace.store.log.segments import Position, Scan

T = TypeVar("T")

Proposal = Callable[[Catalog, int], tuple[Draft, T]]
"""Builds a commit, given the catalog and the number of its last change. It may run again, and refuses by raising."""


class Journal(Protocol):
    """Owns the order of commits, and keeps this host's catalog up to date with them."""

    saw_erasure: bool
    """Set when caches that only this host has may hold something that was erased."""

    def read(self, job: Callable[[Catalog], T], *, fresh: bool) -> T:
        """Run `job` on a catalog with all that this handle has seen or, if `fresh`, all that was acknowledged."""

    def cached_head(self, path: str) -> Version | None:
        """A path's latest version, fresh, if that takes next to nothing. `None` says nothing about the path."""

    def likely_head(self, path: str) -> Version | None:
        """A path's latest version as this host last saw it, with no look at the log. It may be stale, or gone."""

    def commit(self, propose: Proposal[T], *, durable: bool) -> tuple[Draft, T]:
        """Make the proposal's changes the next commit, if it has any."""

    def make_durable(self) -> None:
        """See to it that every commit which was read so far would survive a power cut."""

    def scans(self, start: Position) -> Iterator[Scan]:
        """The segments themselves from `start` to the end, with no catalog, cache or pack involved."""

    def confirm(self) -> None:
        """Make sure now that the log was not restored or made anew, where each read does not."""

    def leave_segment(self, number: int) -> None:
        """See to it that this segment has a successor, so that it can be compacted."""

    def renew_packs(self, compacted: list[int]) -> None:
        """Replace the packs that have these segments, or anything else that was removed since they were made."""

    def using_reserve(self) -> AbstractContextManager[None]:
        """For a block that frees space, and must work on a full disk."""

    def close(self) -> None: ...
