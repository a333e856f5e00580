"""A commit in the making, and the rule that every change passes: a locked path yields only to its lease."""

from __future__ import annotations

import math
import shlex
from collections.abc import Callable
from typing import Any

from workspace.errors import InvalidInput, LeaseLost, Locked
from workspace.store import limits, paths
from workspace.store.catalog import replay
from workspace.store.catalog.catalog import Catalog, Hold
from workspace.store.content.model import Span, Version
from workspace.store.content.store import ContentStore
from workspace.store.ids import token
from workspace.store.log import lines
from workspace.store.model import Actor

_ENDINGS = {
    "released": "was released",
    "expired": "expired, and {agent} took over",
    "died": "ended when its process died",
    "forced": "was broken by {agent}",
}


class ContentNotWritten(Exception):
    """The content rides in an earlier commit of the same segment, which is not written yet. Try in the next."""


class Draft:
    """Collects changes that were checked against the state after change `seq`. It writes nothing itself."""

    def __init__(
        self, catalog: Catalog, vault: ContentStore, actor: Actor, seq: int, now: int, is_dead: Callable[[str], bool]
    ) -> None:
        self.catalog, self.content, self.actor, self.now = catalog, vault, actor, now
        self.changes: list[dict[str, Any]] = []
        self.departed: list[str] = []
        """The dead processes whose leases this ends."""
        self._seq, self._is_dead = seq, is_dead
        self._ended: set[str] = set()
        for lease in actor.leases:
            self.held(lease)

    @property
    def transient(self) -> bool:
        """Whether the changes concern only waiters, who do not outlive a power cut either."""
        return all(change["op"] in ("claim", "withdraw") for change in self.changes)

    def add(self, change: dict[str, Any], **optional: object) -> int:
        """Add a change, with those optional members that have a value, and return its number."""
        change.update({name: value for name, value in optional.items() if value})
        self.changes.append({**change, "path": self.catalog.to_global(change["path"])} if "path" in change else change)
        return self._seq + len(self.changes)

    def numbered(self) -> list[tuple[int, dict[str, Any]]]:
        return list(enumerate(self.changes, self._seq + 1))

    def enter(self, space: str, key: str, value: object, **about: str | None) -> None:
        """Add an entry, which no file operation can reach. It is erased with the `path` or `user_id` it is about."""
        self.add({"op": "set", "space": space, "key": key}, value=value, **about)

    def finished(self) -> tuple[dict[str, Any], bytes]:
        """The commit, and its line."""
        commit = {"id": token(16), "seq": self._seq + 1, "time": self.now, "agent": self.actor.agent}
        line = lines.encode(commit := {**commit, "changes": self.changes})
        if len(line) > limits.COMMIT_BYTES:
            raise InvalidInput(
                f"The commit is larger than {limits.COMMIT_BYTES >> 20} MiB.", "split it into several transactions."
            )
        return commit, line

    def read(self, version: Version) -> bytes:
        source = version.content.source
        if isinstance(source, Span) and source.segment > replay.position(self.catalog.db).segment:
            raise ContentNotWritten
        return self.content.within_commit().read(version)

    def held(self, lease: str) -> list[Hold]:
        """The locks of a lease that has not ended. Having expired is not an end, until someone acts on it."""
        holds = [hold for hold in self.catalog.holds_of(lease) if hold.granted]
        if holds:
            return holds
        if ending := self.catalog.ending(lease):
            how = _ENDINGS[ending["cause"]].format(agent=ending["agent"])
            subject = f"The lease on {ending['path']}" if self.actor.sees(ending.get("user_id")) else "The lease"
            raise LeaseLost(f"{subject} {how}.", "lock the path again, and read it again before you write.")
        raise LeaseLost(f"{paths.shown(lease)} is no lease of this workspace.", "lock the path to get one.")

    def lapse(self, hold: Hold) -> str | None:
        return hold.lapse(self.now, self._is_dead)

    def others(self, path_key: str) -> list[Hold]:
        """The locks and claims in the way of a path, oldest first. No lock on a folder covers the records in it."""
        holds = self.catalog.holds_touching(path_key)
        is_record = bool(holds) and paths.is_record(path_key)
        return [hold for hold in holds if hold.lease not in self._ended and paths.is_record(hold.key) == is_record]

    def pass_locks(self, path: str) -> None:
        """Refuse a write to a path that is locked by a lease which the actor does not present."""
        for hold in self.others(paths.key(path)):
            if hold.granted and hold.lease not in self.actor.leases:
                cause = self.lapse(hold)
                if cause is None:
                    raise locked(path, hold, self.actor, self.now)
                self.end(hold, cause)

    def end(self, hold: Hold, cause: str) -> None:
        """End the whole lease or claim of which `hold` is a part."""
        if hold.lease in self._ended:
            return
        self._ended.add(hold.lease)
        if cause == "died" and hold.process:
            self.departed.append(hold.process)
        if not hold.granted:
            self.add({"op": "withdraw", "lease": hold.lease})
            return
        for part in self.catalog.whole.holds_of(hold.lease):
            owner = {"user_id": part.user_id} if part.user_id else {}
            self.changes.append({"op": "unlock", "path": part.path, "lease": part.lease, "cause": cause, **owner})


def locked(path: str, hold: Hold, actor: Actor, now: int) -> Locked:
    hint = f"wait for it with `workspace lock {shlex.quote(path)} --timeout 60`."
    if not hold.granted:
        return Locked(f"{path} is promised to {hold.agent}, who has waited longer.", hint, hold.agent)
    visible = actor.sees(hold.user_id)
    reason = f' ("{hold.reason}")' if hold.reason and visible else ""
    through = f", through {hold.path}," if visible and hold.key != paths.key(path) else ""
    seconds = max(0, math.ceil((hold.expires - now) / 1000))
    return Locked(f"{path} is locked{through} by {hold.agent}{reason} for another {seconds} s.", hint, hold.agent)
