"""The rules for locks: who gets one, in which order, and until when."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from workspace.errors import Locked
from workspace.store import paths
from workspace.store.catalog.catalog import Hold
from workspace.store.draft import Draft, locked
from workspace.store.model import Lease, Lock, moment


@dataclass(frozen=True)
class Request:
    lease: str
    paths: tuple[str, ...]
    ttl: int
    reason: str
    process: str | None = None
    edits: bool = False


class Refusal(NamedTuple):
    error: Locked
    ahead: int
    """How many waiters came earlier."""


def grant(draft: Draft, request: Request, *, queue: bool) -> Lease | Refusal:
    """Lock all the paths, or say what is in the way and, with `queue`, keep a place in the line for them."""
    claims = draft.catalog.holds_of(request.lease)
    place = claims[0].seq if claims else math.inf
    rivals = [
        (path, hold)
        for path in request.paths
        for hold in draft.others(paths.key(path))
        if hold.granted or hold.seq < place
    ]
    for path, hold in rivals:
        if hold.lease in draft.actor.leases:
            message = f"{path} is covered by the lock on {hold.path} that this block holds already."
            raise Locked(message, "use that lock; waiting for it here would never end.", hold.agent)

    lapsed: list[tuple[Hold, str]] = []
    for path, hold in sorted(rivals, key=lambda rival: not rival[1].granted):
        if cause := draft.lapse(hold):
            lapsed.append((hold, cause))
        elif hold.granted or _must_yield(draft, hold):
            _keep_place(draft, request, claims) if queue else withdraw(draft, request.lease)
            ahead = {rival.lease for _, rival in rivals if not rival.granted}
            return Refusal(locked(path, hold, draft.actor, draft.now), len(ahead))
    for hold, cause in lapsed:
        draft.end(hold, cause)
    return _lock(draft, request)


def renew(draft: Draft, lease: str, ttl: int | None = None) -> Lease:
    holds = draft.held(lease)
    expires = draft.now + (ttl or holds[0].ttl)
    draft.add({"op": "renew", "lease": lease, "expires": expires})
    return Lease(lease, holds[0].seq, tuple(hold.path for hold in holds), moment(expires))


def withdraw(draft: Draft, lease: str) -> None:
    """Give up whatever a request has got so far, be it a place in the line or the lock itself."""
    for hold in draft.catalog.holds_of(lease)[:1]:
        draft.end(hold, "released")


def listed(draft: Draft) -> list[Lock]:
    """The locks that would refuse a write now."""
    fences: dict[str, int] = {}
    locks = []
    for hold in draft.catalog.holds():
        fence = fences.setdefault(hold.lease, hold.seq)
        on_files = not (hold.outer or paths.is_record(hold.key))
        if hold.granted and on_files and draft.actor.sees(hold.user_id) and not draft.lapse(hold):
            locks.append(public(hold, fence))
    return sorted(locks, key=lambda lock: lock.path)


def public(hold: Hold, fence: int) -> Lock:
    return Lock(hold.path, hold.agent, hold.reason, moment(hold.expires), fence)


def _lock(draft: Draft, request: Request) -> Lease:
    expires = draft.now + request.ttl
    numbers, names = [], []
    for path in request.paths:
        is_folder = not path.endswith("/") and draft.catalog.is_folder(path, draft.actor.user_id)
        head = draft.catalog.head(path)
        names.append(f"{path}/" if is_folder else path)
        change = {"op": "lock", "path": names[-1], "lease": request.lease, "expires": expires, "ttl": request.ttl}
        user_id = draft.actor.user_id or (head.artifact.user_id if head else None)
        numbers.append(
            draft.add(change, reason=request.reason, process=request.process, edits=request.edits, user_id=user_id)
        )
    return Lease(request.lease, numbers[0], tuple(names), moment(expires))


def _keep_place(draft: Draft, request: Request, claims: list[Hold]) -> None:
    length = int(draft.content.storage.polling.claim * 1000)
    expires = draft.now + length
    if not claims:
        for path in request.paths:
            draft.add(
                {"op": "claim", "path": path, "lease": request.lease, "expires": expires},
                process=request.process,
                user_id=draft.actor.user_id,
            )
    elif claims[0].expires - draft.now < length / 2:
        draft.add({"op": "renew", "lease": request.lease, "expires": expires})


def _must_yield(draft: Draft, claim: Hold) -> bool:
    """Whether an earlier waiter goes first.

    One who holds a lock yields only to a waiter that can go now. Any other may be waiting for that very lock,
    and then fairness alone would make a deadlock.
    """
    actor = draft.actor
    is_blocked = any(
        hold.lease != claim.lease and (hold.granted or hold.seq < claim.seq) and not draft.lapse(hold)
        for part in draft.catalog.holds_of(claim.lease)
        for hold in draft.others(part.key)
    )
    if not is_blocked or actor.leases:
        return not is_blocked
    acquired = (hold for hold in draft.catalog.holds() if hold.granted and hold.process is None)
    return not any(hold.agent == actor.agent and not draft.lapse(hold) for hold in acquired)
