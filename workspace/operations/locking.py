"""Taking and giving back locks, with the folder's edits captured on the right side of each."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from workspace.backends.oslock import OsLock
from workspace.errors import Denied, InvalidInput, LeaseLost, Locked, NotFound, WorkspaceError
from workspace.operations.reading import Reader
from workspace.store import checks, limits, paths
from workspace.store.acting import Held, lease_id
from workspace.store.catalog.catalog import Catalog, Hold
from workspace.store.draft import Draft
from workspace.store.ids import new_lease_id
from workspace.store.leases import rules as leases
from workspace.store.leases.renewer import Renewer
from workspace.store.leases.rules import Request
from workspace.store.leases.waiter import Waiter
from workspace.store.model import Lease, Lock


class Locks:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.blocks: dict[str, Block] = {}
        self._store, self._acting = reader.store, reader.acting
        self._renewers: dict[int, Renewer] = {}

    @property
    def renewer(self) -> Renewer:
        """This process's: a forked child has neither its parent's thread nor its parent's leases."""
        pid = os.getpid()
        return self._renewers.get(pid) or self._renewers.setdefault(pid, Renewer(self._store, self._acting.agent))

    def request(self, names: tuple[object, ...], ttl: object, reason: object, edits: bool) -> Request:
        if not 0 < len(names) <= limits.LOCKED_PATHS:
            raise InvalidInput(f"A lock covers 1 to {limits.LOCKED_PATHS:,} paths.", "name a file or a folder.")
        by_key = {paths.key(path): path for path in map(self.reader.paths.lockable, names)}
        why = checks.text(reason, "reason", limits.REASON_CHARS)
        return Request("", tuple(by_key.values()), checks.ttl(ttl), why, edits=bool(edits))

    def waiter(self, request: Request, timeout: float) -> Waiter:
        # An edit from before the lock is nobody's conflict, and the holder should start from it.
        on_files = self.reader.folder.captures and not paths.is_record(paths.key(request.paths[0]))
        for path in request.paths if on_files else ():
            beneath = self.reader.select(self.reader.selection(path))
            for artifact in beneath:
                self.reader.folder.before_read(artifact.path, artifact)
            if not beneath and not path.endswith("/"):
                holds = self._store.read(partial(Catalog.holds_touching, key=paths.key(path)))
                if not any(hold.granted for hold in holds):
                    self._capture(path)
        return Waiter(self._store, self._acting.writer(), request, timeout)

    def acquire(self, request: Request, timeout: float) -> Lease:
        return self.waiter(replace(request, lease=new_lease_id()), timeout).wait()

    def renew(self, lease: object, ttl: object) -> Lease:
        name, span = lease_id(lease), None if ttl is None else checks.ttl(ttl)
        return self._store.commit(self._acting.who(), lambda draft: leases.renew(draft, name, span))

    def release(self, lease: object) -> None:
        name, actor = lease_id(lease), self._acting.who()
        self._capture_edits(self._store.read_cached(lambda catalog: catalog.holds_of(name)))
        self._store.commit(actor, lambda draft: draft.end(draft.held(name)[0], "released"))
        if block := self.blocks.get(name):
            block._end(released=True)

    def unlock(self, path: object, force: bool) -> list[Lock]:
        name, actor = self.reader.paths.lockable(path), self._acting.who()
        key = paths.key(name)

        def chosen(draft: Draft) -> list[Hold]:
            holds = [hold for hold in draft.others(key) if hold.granted and actor.sees(hold.user_id) and not hold.outer]
            exact = [hold for hold in holds if hold.key == key]
            if not exact:
                hint = f"the nearest lock is on {holds[0].path}." if holds else "`workspace locks` lists the locks."
                raise NotFound(f"There is no lock on {name}.", hint)
            hold = exact[0]
            if not (force or draft.lapse(hold) or (hold.agent == actor.agent and hold.process is None)):
                holder = f"a running process of {hold.agent}" if hold.process else hold.agent
                raise Locked(f"{name} is locked by {holder}.", "present the lease, or force the unlock.", hold.agent)
            return draft.catalog.holds_of(hold.lease)

        def build(draft: Draft) -> list[Lock]:
            holds = chosen(draft)
            own = holds[0].agent == actor.agent and holds[0].process is None
            draft.end(holds[0], "released" if own else draft.lapse(holds[0]) or "forced")
            return [leases.public(hold, holds[0].seq) for hold in holds]

        self._capture_edits(self._store.dry_run(actor, chosen)[1])
        return self._store.commit(actor, build)

    def listed(self) -> list[Lock]:
        return self._store.dry_run(self._acting.who(), leases.listed)[1]

    def close(self) -> None:
        for block in list(self.blocks.values()):
            with contextlib.suppress(WorkspaceError):
                block.__exit__(None)
        self.renewer.stop()

    def _capture_edits(self, holds: Iterable[Hold]) -> None:
        for hold in holds:
            if hold.edits and self.reader.folder.captures:
                beneath = [artifact.path for artifact in self.reader.select(self.reader.selection(hold.path))]
                for path in beneath if beneath or hold.path.endswith("/") else [hold.path]:
                    self._capture(path)

    def _capture(self, path: str) -> None:
        with contextlib.suppress(Denied):  # an ignored file may be locked, and stays as it is
            self.reader.folder.before_write(path)


class Block:
    """Holds locks for the length of a `with` or `async with` block, and yields the `Lease`."""

    def __init__(self, locks: Locks, request: Request, timeout: float) -> None:
        self._locks, self._request, self._timeout = locks, request, timeout
        self._store = locks.reader.store
        self._held: Held | None = None
        self._alive: tuple[str, OsLock] | None = None

    def __enter__(self) -> Lease:
        request = self._begin()
        try:
            return self._hold(self._locks.waiter(request, self._timeout).wait())
        except BaseException:
            self._end(released=True)
            raise

    async def __aenter__(self) -> Lease:
        import asyncio

        request = self._begin()
        try:
            waiter = await asyncio.to_thread(self._locks.waiter, request, self._timeout)
            return self._hold(await waiter.wait_async())
        except BaseException:
            self._end(released=True)
            raise

    def __exit__(self, kind: object, *_: object) -> None:
        held = self._held
        if held is None or held.pid != os.getpid():
            return
        try:
            self._locks.release(held.lease)
        except LeaseLost:
            self._end(released=True)
            if kind is None:
                raise
        finally:
            self._end(released=False)

    async def __aexit__(self, kind: object, *_: object) -> None:
        import asyncio

        await asyncio.shield(asyncio.to_thread(self.__exit__, kind))

    def _end(self, *, released: bool) -> None:
        """Stop vouching for the lease. If it was not released, others will find its process dead and end it."""
        held, alive, self._held, self._alive = self._held, self._alive, None, None
        if held:
            held.active = False
            self._locks.renewer.drop(held.lease)
            self._locks.blocks.pop(held.lease, None)
        if alive:
            alive[1].release()
            if released:
                self._store.liveness.forget(alive[0])

    def _begin(self) -> Request:
        if self._alive is not None:
            raise InvalidInput("This lock's block is running already.", "call `ws.lock(...)` for each block.")
        self._alive = self._store.liveness.announce()
        return replace(self._request, lease=new_lease_id(), process=self._alive[0])

    def _hold(self, lease: Lease) -> Lease:
        self._held = Held(lease.id)
        self._locks.blocks[lease.id] = self
        self._locks.reader.acting.hold(self._held)
        self._locks.renewer.keep(lease.id, self._request.ttl / 1000)
        return lease
