"""Who acts through a handle in the present context, and which leases that context holds."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from workspace.errors import InvalidInput
from workspace.store import checks, limits
from workspace.store.model import Actor, Lease

_users: ContextVar[tuple[tuple[str, str | None], ...]] = ContextVar("users", default=())


def user_at(location: str) -> str | None:
    """For whom the present context acts through any handle on that workspace."""
    return dict(_users.get()).get(location)


@dataclass
class Held:
    """A block's lease. Contexts that were copied inside the block share this, and so see the block end."""

    lease: str
    pid: int = field(default_factory=os.getpid)
    active: bool = True


class Acting:
    def __init__(self, agent: str, user_id: str | None = None) -> None:
        self.agent = checks.name(agent, "agent")
        self._default = Actor(self.agent, user_id)
        self._who: ContextVar[Actor] = ContextVar("who")
        self._held: ContextVar[tuple[Held, ...]] = ContextVar("held")

    def who(self) -> Actor:
        """The agent and the user, presenting no lease."""
        return self._who.get(self._default)

    def writer(self, lease: object = None) -> Actor:
        """The agent and the user, presenting the leases of the blocks around the call and any that are given."""
        who, held = self.who(), self._held.get(())
        if not held and lease is None:
            return who
        ids = [one.lease for one in held if one.active and one.pid == os.getpid()]
        if lease is not None:
            ids += map(lease_id, checks.several(lease, "leases", limits.LOCKED_PATHS))
        return Actor(who.agent, who.user_id, tuple(ids))

    @contextlib.contextmanager
    def as_(self, agent: object, user_id: object, location: str) -> Iterator[None]:
        before, users = self.who(), _users.get()
        self._who.set(
            Actor(
                before.agent if agent is None else checks.name(agent, "agent"),
                before.user_id if user_id is None else checks.name(user_id, "user id"),
            )
        )
        if user_id is not None:
            _users.set((*users, (location, self.who().user_id)))
        try:
            yield
        finally:
            _users.set(users)
            self._who.set(before)

    def hold(self, held: Held) -> None:
        self._held.set((*(one for one in self._held.get(()) if one.active), held))


def lease_id(lease: object) -> str:
    if isinstance(lease, Lease):
        return lease.id
    if not isinstance(lease, str) or not lease:
        raise InvalidInput("A lease is a `Lease` or its id.", "pass what `lock` or `acquire` gave you.")
    return checks.name(lease, "lease")
