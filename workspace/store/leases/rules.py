"""The rules for locks: who gets one, in which order, and until when."""

from __future__ import annotations

import contextlib
import math

from workspace.errors import Conflict, Denied, LeaseLost, Locked, NotFound
from workspace.store import paths
from workspace.store.catalog.locks import Hold
from workspace.store.draft import Draft
from workspace.store.leases.model import LockRequest, Refusal
from workspace.store.model import Lease, Lock, from_milliseconds


def grant(draft: Draft, request: LockRequest, *, queue_for: int) -> Lease | Refusal:
    """Lock all the paths, or say what is in the way and keep a place in the queue for `queue_for` milliseconds."""
    claims = draft.catalog.holds_of(request.lease)
    if claims and claims[0].granted:  # the request has come twice
        return renew(draft, request.lease)
    replaced = _own_in_the_way(draft, request) if request.take_over else []
    if replaced:
        request = request._replace(paths=_with_paths_of(replaced, request.paths))
    place = claims[0].seq if claims else math.inf
    rivals = [
        (path, hold)
        for path in request.paths
        for hold in draft.in_the_way(paths.key(path))
        if (hold.granted or hold.seq < place) and hold not in replaced
    ]
    for path, hold in rivals:
        if hold.lease in draft.actor.leases:
            message = f"{path} is covered by the lock on {hold.path} that this block holds already."
            hint = "use that lock; waiting for it here would never end."
            raise Locked(message, hint, hold.agent, path=path, expires=from_milliseconds(hold.expires))

    lapsed: list[tuple[Hold, str]] = []
    for path, hold in sorted(rivals, key=lambda rival: not rival[1].granted):
        if cause := draft.lapse(hold):
            lapsed.append((hold, cause))
        elif hold.granted or _must_yield(draft, hold):
            if queue_for:
                _keep_place(draft, request, claims, queue_for)
            else:
                withdraw(draft, request.lease)
            ahead = {rival.lease for _, rival in rivals if not rival.granted}
            return Refusal(draft.locked(path, hold), len(ahead), hold.key, _is_a_holder(draft, besides=hold))
    for hold, cause in lapsed:
        draft.end(hold, cause)
    for hold in replaced:
        draft.end(hold, draft.lapse(hold) or "forced")
    return _lock(draft, request)


def renew(draft: Draft, lease: str, ttl: int | None = None) -> Lease:
    holds = draft.held(lease)
    expires = draft.now + (ttl or holds[0].ttl)
    draft.add({"op": "renew", "lease": lease, "expires": expires})
    shown = tuple(hold.path for hold in holds if not hold.hidden)
    return Lease(lease, _fence(draft, lease), shown, from_milliseconds(expires))


def renew_all(draft: Draft, leases: list[str]) -> None:
    for lease in leases:
        with contextlib.suppress(LeaseLost):  # its holder hears of that at the next write, or at the end
            renew(draft, lease)


def release(draft: Draft, lease: str) -> None:
    draft.end(draft.held(lease)[0], "released")


def withdraw(draft: Draft, lease: str) -> None:
    """Give up whatever a request has got so far, be it a place in the queue or the lock itself."""
    if holds := draft.catalog.holds_of(lease):
        draft.end(holds[0], "released")


def lease_to_unlock(draft: Draft, path: str, force: bool) -> list[Hold]:
    """The locks that unlocking `path` would end, provided that the actor may do so without the lease."""
    key = paths.key(path)
    nearby = [hold for hold in draft.in_the_way(key) if hold.granted and not hold.hidden]
    hold = next((hold for hold in nearby if hold.key == key), None)
    if hold is None:
        hint = f"the nearest lock is on {nearby[0].path}." if nearby else "list the locks to see which there are."
        raise NotFound(f"There is no lock on {path}.", hint, path=path)
    if not draft.lapse(hold):
        if not (force or _is_own(draft, hold)):
            holder = f"a running process of {hold.agent}" if hold.process else hold.agent
            hint = "present the lease, or force the unlock."
            expires = from_milliseconds(hold.expires)
            raise Locked(f"{path} is locked by {holder}.", hint, hold.agent, path=path, expires=expires)
        if not draft.catalog.shows_whole_lease(hold.lease):  # a lease ends whole or not at all
            raise Denied(
                f"The lease on {path} also holds paths of another scope or user, which this would free.",
                "wait for it to end, or unlock it in the whole workspace and for no user.",
                path=path,
            )
    return [part for part in draft.catalog.holds_of(hold.lease) if not part.hidden]


def unlock(draft: Draft, path: str, force: bool, only_fence: int | None = None) -> list[Lock]:
    holds = lease_to_unlock(draft, path, force)
    first = holds[0]
    cause = "released" if _is_own(draft, first) else draft.lapse(first) or "forced"
    fence = _fence(draft, first.lease)
    if only_fence not in (None, fence):
        message = f"Nothing was released: {first.agent} has locked {path} since."
        raise Conflict(message, "look at the locks again.", path=path)
    draft.end(first, cause)
    return [_public(hold, fence) for hold in holds]


def listed(draft: Draft) -> list[Lock]:
    """The locks on files that would refuse a write now."""
    holds = [
        hold for hold in draft.catalog.holds_touching("") if _stands(draft, hold) and not paths.is_record(hold.key)
    ]
    fences = {lease: _fence(draft, lease) for lease in {hold.lease for hold in holds}}
    return sorted((_public(hold, fences[hold.lease]) for hold in holds), key=lambda lock: lock.path)


def lock_on(draft: Draft, path: str) -> Lock | None:
    """The lock on exactly this path or record, if one stands."""
    key = paths.key(path)
    for hold in draft.catalog.holds_touching(key):
        if hold.key == key and _stands(draft, hold):
            return _public(hold, _fence(draft, hold.lease))
    return None


def _stands(draft: Draft, hold: Hold) -> bool:
    return hold.granted and not hold.hidden and not draft.lapse(hold)


def _is_own(draft: Draft, hold: Hold) -> bool:
    """A block's lock is its process's, whatever name another process acts under."""
    return hold.agent == draft.actor.agent and hold.process is None


def _fence(draft: Draft, lease: str) -> int:
    return draft.whole.locks.of(lease)[0].seq


def _public(hold: Hold, fence: int) -> Lock:
    return Lock(hold.path, hold.agent, hold.reason, from_milliseconds(hold.expires), fence)


def _lock(draft: Draft, request: LockRequest) -> Lease:
    expires = draft.now + request.ttl
    numbers, names = [], []
    for path in request.paths:
        is_folder = not path.endswith("/") and draft.catalog.is_folder(path)
        name = f"{path}/" if is_folder else path
        head = draft.catalog.head(path)
        owner = draft.actor.user_id or (head.artifact.user_id if head else None)
        change = {"op": "lock", "path": name, "lease": request.lease, "expires": expires, "ttl": request.ttl}
        seq = draft.add(change, reason=request.reason, process=request.process, edits=request.edits, user_id=owner)
        numbers.append(seq)
        names.append(name)
    return Lease(request.lease, numbers[0], tuple(names), from_milliseconds(expires))


def _keep_place(draft: Draft, request: LockRequest, claims: list[Hold], milliseconds: int) -> None:
    expires = draft.now + milliseconds
    if not claims:
        for path in request.paths:
            change = {"op": "claim", "path": path, "lease": request.lease, "expires": expires}
            draft.add(change, process=request.process, user_id=draft.actor.user_id)
    elif claims[0].expires - draft.now < milliseconds / 2:
        draft.add({"op": "renew", "lease": request.lease, "expires": expires})


def _must_yield(draft: Draft, claim: Hold) -> bool:
    """Whether an earlier waiter goes first.

    One who holds a lock yields only to a waiter that can go now. Any other may be waiting for that very lock,
    and then fairness alone would make a deadlock.
    """
    return not _is_blocked(draft, claim) or not _is_a_holder(draft, besides=claim)


def _own_in_the_way(draft: Draft, request: LockRequest) -> list[Hold]:
    """All the locks of those leases in the request's way that the actor could unlock by its name."""
    nearby = (hold for path in request.paths for hold in draft.in_the_way(paths.key(path)))
    leases = dict.fromkeys(hold.lease for hold in nearby if hold.granted and _is_own(draft, hold))
    return [
        hold for lease in leases if draft.catalog.shows_whole_lease(lease) for hold in draft.catalog.holds_of(lease)
    ]


def _with_paths_of(holds: list[Hold], wanted: tuple[str, ...]) -> tuple[str, ...]:
    held = [hold.path for hold in holds]
    return (*held, *(path for path in wanted if not paths.covers(held, path)))


def _is_a_holder(draft: Draft, *, besides: Hold) -> bool:
    """Whether the actor holds a lock other than the one that is in its way."""
    if draft.actor.leases:
        return True
    acquired = draft.whole.locks.acquired_by(draft.actor.agent)
    return any(hold.lease != besides.lease and not draft.lapse(hold) for hold in acquired)


def _is_blocked(draft: Draft, claim: Hold) -> bool:
    """Whether a waiter could not go now. It may be waiting for paths in any scope."""
    locks = draft.whole.locks
    for part in locks.of(claim.lease):
        for other in locks.touching(part.key):
            is_ahead = other.lease != claim.lease and (other.granted or other.seq < claim.seq)
            if is_ahead and paths.is_record(other.key) == paths.is_record(part.key) and not draft.lapse(other):
                return True
    return False
