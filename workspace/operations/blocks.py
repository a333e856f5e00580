"""The locks that this process holds for `with` blocks, through any handle on one open workspace."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from workspace.backends.oslock import OsLock
from workspace.backends.system import PerProcess
from workspace.errors import WorkspaceError
from workspace.store.leases import rules
from workspace.store.leases.renewer import Renewer
from workspace.store.model import Actor
from workspace.store.store import Store

if TYPE_CHECKING:
    from workspace.operations.access import RunningBlock


class RunningBlocks:
    """Owns the renewal of the blocks' leases. Scopes share it, so closing the workspace reaches them all."""

    def __init__(self, renew: Callable[[list[str]], None]) -> None:
        self._blocks: dict[str, tuple[RunningBlock, object]] = {}  # by lease, each with the handle that entered it
        self._renewer = PerProcess(lambda: Renewer(renew))  # a forked child has neither the thread nor the leases

    def keep(self, lease: str, ttl: int, block: RunningBlock, handle: object) -> None:
        self._blocks[lease] = (block, handle)
        if ttl:
            self._renewer.get().keep(lease, ttl / 1000)

    def end(self, lease: str | None, process: str | None, *, released: bool) -> None:
        if lease is not None:
            self._renewer.get().drop(lease)
            self._blocks.pop(lease, None)

    def note_release(self, lease: str) -> None:
        if running := self._blocks.get(lease):
            running[0].end(released=True)

    def close_those_of(self, handle: object) -> None:
        self._close([block for block, owner in list(self._blocks.values()) if owner is handle])

    def close(self) -> None:
        self._close([block for block, _ in list(self._blocks.values())])
        self._renewer.get().stop()

    def _close(self, blocks: list[RunningBlock]) -> None:
        for block in blocks:
            with contextlib.suppress(WorkspaceError):
                block.close()


class LocalBlocks(RunningBlocks):
    """Beside a store, it also owns the blocks' liveness files."""

    def __init__(self, store: Store, agent: str) -> None:
        super().__init__(partial(_renew, store, Actor(agent)))  # a method would keep a dropped handle open
        self._store = store
        self._alive: dict[str, OsLock] = {}

    def begin(self) -> str:
        process, lock = self._store.liveness.announce()
        self._alive[process] = lock
        return process

    def end(self, lease: str | None, process: str | None, *, released: bool) -> None:
        super().end(lease, process, released=released)
        lock = self._alive.pop(process, None) if process else None
        if process and lock:
            lock.release()
            if released:
                self._store.liveness.forget(process)


def _renew(store: Store, actor: Actor, leases: list[str]) -> None:
    store.commit(actor, lambda draft: rules.renew_all(draft, leases), durable=False)
