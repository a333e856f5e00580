"""Asking for locks, and holding them for the length of a block."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from workspace.errors import InvalidInput, LeaseLost
from workspace.store import checks, limits, paths
from workspace.store.acting import HeldLease
from workspace.store.ids import new_lease_id
from workspace.store.leases.lines import lines
from workspace.store.leases.model import LockRequest
from workspace.store.leases.waiter import SignOfLife, Waiter
from workspace.store.model import Lease

if TYPE_CHECKING:
    from workspace.operations.access import StoreAccess


def request(access: StoreAccess, names: tuple[object, ...], ttl: object, reason: object, edits: bool) -> LockRequest:
    if not 0 < len(names) <= limits.LOCKED_PATHS:
        raise InvalidInput(f"A lock covers 1 to {limits.LOCKED_PATHS:,} paths.", "name a file or a folder.")
    by_key = {paths.key(path): path for path in map(access.paths.lockable, names)}
    why = checks.text(reason, "reason", limits.REASON_CHARS)
    return LockRequest(tuple(by_key.values()), checks.ttl(ttl), why, bool(edits))


def acquire(access: StoreAccess, wanted: LockRequest, timeout: float) -> Lease:
    return waiter_to_acquire(access, wanted, timeout).wait()


def waiter_to_acquire(access: StoreAccess, wanted: LockRequest, timeout: float) -> Waiter:
    return _waiter(access, wanted._replace(lease=new_lease_id()), timeout)


def _waiter(access: StoreAccess, wanted: LockRequest, timeout: float, sign: SignOfLife | None = None) -> Waiter:
    access.before_lock(wanted)
    return Waiter(access, access.acting.writer(), wanted, timeout, sign)


class Block:
    """What `Workspace.lock` returns. It holds locks for a `with` or `async with` block, and yields the `Lease`.

    Entering raises `Locked` if the wait runs out. Leaving raises `LeaseLost` if the lease was taken over meanwhile,
    unless the block is ending with an exception of its own.
    """

    def __init__(self, access: StoreAccess, wanted: LockRequest, timeout: float) -> None:
        self._access = access
        self._wanted = wanted
        self._timeout = timeout
        self._run: _Run | None = None

    def __enter__(self) -> Lease:
        run = self._begin()
        try:
            return run.hold(_waiter(self._access, run.request, self._timeout, run).wait())
        except BaseException:
            run.end(released=True)
            raise

    async def __aenter__(self) -> Lease:
        import asyncio

        run = self._begin()
        try:
            waiter = await asyncio.to_thread(_waiter, self._access, run.request, self._timeout, run)
            return run.hold(await waiter.wait_async())
        except BaseException:
            run.end(released=True)
            raise

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if self._run:
                self._run.close()
        except LeaseLost:
            if kind is None:
                raise

    async def __aexit__(self, kind: object, *_: object) -> None:
        import asyncio

        await asyncio.shield(asyncio.to_thread(self.__exit__, kind))

    def _begin(self) -> _Run:
        if self._run and not self._run.has_ended:
            raise InvalidInput("This lock's block is running already.", "call `ws.lock(...)` for each block.")
        self._run = _Run(self._access, self._wanted)
        return self._run


class _Run:
    """One time that a block is entered, from its request to the end of its lease."""

    def __init__(self, access: StoreAccess, wanted: LockRequest) -> None:
        self._access = access
        self._held: HeldLease | None = None
        self.request = wanted._replace(lease=new_lease_id())
        self._process: str | None = None
        self._keys: list[str] = []
        self.has_ended = False
        access.require_writable()

    def show(self) -> str | None:
        if self._process is None:
            self._process = self._access.begin_block()
        return self._process

    def put_away(self) -> None:
        if self._process is not None:
            self._access.end_block(None, self._process, released=True)
            self._process = None

    def hold(self, lease: Lease) -> Lease:
        self._held = HeldLease(lease.id)
        self._access.acting.hold(self._held)
        self._access.keep_block(lease.id, self.request.ttl, self)
        self._keys = [paths.key(path) for path in lease.paths]
        lines.get().note_held(self._access.location, self._keys, lease.id)
        return lease

    def close(self) -> None:
        if self.has_ended or self._held is None or self._held.pid != os.getpid():  # a forked child holds nothing
            return
        try:
            self._access.release(self._held.lease)
        except LeaseLost:
            self.end(released=True)
            raise
        finally:
            self.end(released=False)

    def end(self, *, released: bool) -> None:
        if self.has_ended:
            return
        self.has_ended = True
        if self._held:
            self._held.active = False
        self._access.end_block(self._held.lease if self._held else None, self._process, released=released)
        lines.get().note_freed(self._access.location, self._keys, self.request.lease)
