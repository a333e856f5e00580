"""Who acts through a handle in the present context, and which leases that context holds."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field

from workspace.errors import Denied, InvalidInput
from workspace.store import checks, limits
from workspace.store.model import Actor, Lease
from workspace.store.scope import Scope

_users: ContextVar[tuple[tuple[str, str | None], ...]] = ContextVar("users", default=())
"""The location and the user of each `acting` block around the present context."""


@dataclass
class HeldLease:
    """A block's lease. Contexts that were copied inside the block share this, and so see the block end."""

    lease: str
    pid: int = field(default_factory=os.getpid)
    active: bool = True


class Acting:
    """Owns two context variables of a handle: who acts, and the leases of the `with` blocks that are running."""

    def __init__(self, location: str, agent: str, user_id: str | None = None, label: str = "") -> None:
        self.agent = checks.name(agent, "agent")
        self._location = location
        self._default = Actor(self.agent, user_id, label=label)
        self._who: ContextVar[Actor] = ContextVar("who")
        self._held: ContextVar[tuple[HeldLease, ...]] = ContextVar("held")

    def label_by_default(self, label: str) -> None:
        self._default = Actor(self._default.agent, self._default.user_id, label=label)

    def who(self) -> Actor:
        """The agent and the user, presenting no lease."""
        return self._who.get(self._default)

    def writer(self, lease: object = None) -> Actor:
        """The agent and the user, presenting the leases of the blocks around the call and any that are given."""
        who = self.who()
        held = self._held.get(())
        if not held and lease is None:
            return who
        ids = [one.lease for one in held if one.active and one.pid == os.getpid()]
        if lease is not None:
            ids += lease_ids(lease)
        return Actor(who.agent, who.user_id, tuple(ids), who.label)

    def for_user(self, user_id: object) -> Actor:
        """The agent acting for the user that a call names, or else for the present one."""
        who = self.who()
        if user_id is None:
            return who
        user = checks.name(user_id, "user id")
        if not Scope(user_id=who.user_id).shows_owner(user):
            raise Denied("Acting for one user, you cannot act for another.", "leave out `user_id`.")
        return Actor(who.agent, user, label=who.label)

    def user_of_any_handle(self) -> str | None:
        """For whom the present context acts, through this handle or another on the same workspace."""
        return self.who().user_id or dict(_users.get()).get(self._location)

    def fixed_to(self, actor: Actor) -> Acting:
        """For a handle that acts as `actor`, whatever the contexts around its calls say."""
        return Acting(self._location, actor.agent, actor.user_id, actor.label)

    @contextlib.contextmanager
    def switched(self, agent: object, user_id: object, label: str | None = None) -> Iterator[None]:
        before = self.who()
        users_before = _users.get()
        actor = Actor(
            before.agent if agent is None else checks.name(agent, "agent"),
            before.user_id if user_id is None else checks.name(user_id, "user id"),
            label=before.label if label is None else label,
        )
        self._who.set(actor)
        if user_id is not None:
            _users.set((*users_before, (self._location, actor.user_id)))
        try:
            yield
        finally:
            _users.set(users_before)
            self._who.set(before)

    def hold(self, held: HeldLease) -> None:
        active = [one for one in self._held.get(()) if one.active]
        self._held.set((*active, held))


def lease_ids(leases: object) -> list[str]:
    return [lease_id(lease) for lease in checks.several(leases, "leases", limits.LOCKED_PATHS)]


def lease_id(lease: object) -> str:
    if isinstance(lease, Lease):
        return lease.id
    if not isinstance(lease, str) or not lease:
        raise InvalidInput("A lease is a `Lease` or its id.", "pass what `lock` or `acquire` gave you.")
    return checks.name(lease, "lease")
