"""A commit in the making, and the rule that every change passes: a locked path yields only to its lease."""

from __future__ import annotations

import math
import shlex
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from workspace.errors import Corrupt, Denied, InvalidInput, LeaseLost, Locked
from workspace.store import limits, paths
from workspace.store.catalog import snapshots
from workspace.store.catalog.catalog import Catalog
from workspace.store.catalog.entries import part_of
from workspace.store.catalog.locks import Hold
from workspace.store.catalog.scoped import ScopedCatalog
from workspace.store.content.hashes import Hash
from workspace.store.content.model import Blob, Content, Span, Version
from workspace.store.content.store import ContentStore
from workspace.store.ids import token
from workspace.store.job_model import job_id_at
from workspace.store.log import lines
from workspace.store.model import Actor, from_milliseconds
from workspace.store.scope import Scope

_ENDINGS = {
    "released": "was released",
    "expired": "expired, and {agent} took over",
    "died": "ended when its process died",
    "forced": "was broken by {agent}",
}


class ContentNotWritten(Exception):
    """The content rides in an earlier commit of the same segment, which is not written yet. Try in the next."""


class Staging(Protocol):
    content: ContentStore

    def whole(self, chunks: Iterable[bytes], own: list[Blob]) -> Content: ...


class MustStage(Exception):
    """The commit needs content that is not stored yet. `work` stores it with no lock held, and it is built again."""

    def __init__(self, work: Callable[[Staging], None]) -> None:
        self.work = work


class Draft:
    """Owns the changes of one commit, which are checked against the state after change `seq`. It writes nothing.

    It is the boundary for writes: it takes the scope's local paths, and the changes that it collects have global ones.
    """

    def __init__(
        self,
        whole: Catalog,
        content: ContentStore,
        actor: Actor,
        scope: Scope,
        seq: int,
        now: int,
        is_dead: Callable[[str], bool],
        known_format: int,
    ) -> None:
        self.actor = actor
        self.now = now
        self._scope = scope.for_user(actor.user_id)
        self.catalog = ScopedCatalog(whole, self._scope)
        self.whole = whole
        """For what must take every scope into account, such as a lock's queue or a blob's other users."""
        self.changes: list[dict[str, Any]] = []
        self.dead_processes: list[str] = []
        """Those whose leases this ends."""
        self.written: dict[str, Version] = {}
        """The versions that this adds, by reference."""
        self._content = content
        self._known_format = known_format
        self._seq = seq
        self._is_dead = is_dead
        self._deaths: dict[str, bool] = {}
        self._ended: set[str] = set()
        for lease in actor.leases:
            # A block may hold a lock in one scope and write in another. Losing it stops those writes too.
            if not any(hold.granted for hold in whole.locks.of(lease)):
                raise self._lost(lease)

    @property
    def transient(self) -> bool:
        """Whether the changes concern only waiters, who do not outlive a power cut either."""
        return all(change["op"] in ("claim", "withdraw") for change in self.changes)

    @property
    def format(self) -> int:
        """The workspace's, which another process may have raised since this one opened it."""
        return max(self._known_format, self.whole.format())

    def add(self, change: dict[str, Any], **optional: object) -> int:
        """Add a change, with those optional members that have a value, and return its number."""
        change.update({name: value for name, value in optional.items() if value})  # the caller makes a manifest of it
        if self._scope.folder and "path" in change:
            change = {**change, "path": self._scope.to_global(change["path"])}
        return self.add_global(change)

    def add_global(self, change: dict[str, Any], **optional: object) -> int:
        """Add a change that was worked out from the whole catalog."""
        change.update({name: value for name, value in optional.items() if value})
        self.changes.append(change)
        return self._seq + len(self.changes)

    @property
    def next_seq(self) -> int:
        return self._seq + len(self.changes) + 1

    def numbered(self) -> list[tuple[int, dict[str, Any]]]:
        return list(enumerate(self.changes, self._seq + 1))

    def set_entry(self, space: str, key: str, value: object, path: str | None, user_id: str | None) -> None:
        if space == snapshots.SPACE or (self._scope.folder and space != "once"):
            raise Denied("That concerns the whole workspace.", "do it in no scope.")
        part = part_of(self._scope) if space == "once" else None
        self.add({"op": "set", "space": space, "key": key}, value=value, path=path, user_id=user_id, part=part)

    def finished(self) -> tuple[dict[str, Any], bytes]:
        """The commit, and its line."""
        commit = {
            "id": token(16),
            "seq": self._seq + 1,
            "time": self.now,
            "agent": self.actor.agent,
            "changes": self.changes,
        }
        line = lines.encode(commit)
        if len(line) > limits.COMMIT_BYTES:
            raise InvalidInput(
                f"The commit is larger than {limits.COMMIT_BYTES >> 20} MiB.", "split it into several transactions."
            )
        return commit, line

    # Content

    def can_name(self, content: Content) -> bool:
        """Whether the base and the blobs that it needs are still there."""
        if content.base and content.base not in self.written and self.whole.by_ref(content.base) is None:
            return False
        return not any(self.whole.erasures.cause(blob.key) for blob in content.blobs)

    def repeatable(self, version: Version) -> Content:
        """A version's content for another change to hold. Inline bytes are repeated, so no line depends on another."""
        piece = version.content.piece
        if not isinstance(piece, Span):
            return version.content
        if piece.segment > self.whole.position().segment:
            raise ContentNotWritten
        return version.content.with_piece(self._reader().inline_piece(version))

    def hash_after(self, head: Version, added: Version) -> str:
        """The SHA-256 of two contents in a row. The handle has the state of the first, unless others wrote since."""
        reader = self._reader()
        try:
            state: Hash = reader.hash_state(head)
        except Corrupt:
            if self._seq > self.whole.position().seq:
                raise ContentNotWritten from None
            raise
        for chunk in reader.chunks(added):
            state.update(chunk)
        reader.pieces.hashes.remember(state.hexdigest(), state)
        return state.hexdigest()

    def _reader(self) -> ContentStore:
        return ContentStore(self._content.pieces, _DraftLocator(self))

    # Locks

    def held(self, lease: str) -> list[Hold]:
        """The locks of a lease that has not ended. Having expired is not an end, until someone acts on it."""
        holds = [hold for hold in self.catalog.holds_of(lease) if hold.granted]
        if not holds:
            raise self._lost(lease)
        return holds

    def lapse(self, hold: Hold) -> str | None:
        return hold.lapse(self.now, self._has_died)

    def _has_died(self, process: str) -> bool:
        if process not in self._deaths:
            self._deaths[process] = self._is_dead(process)
        return self._deaths[process]

    def in_the_way(self, path_key: str) -> list[Hold]:
        """The locks and claims that touch a path, oldest first. No lock on a folder covers the records in it."""
        holds = self.catalog.holds_touching(path_key)
        if not holds:
            return holds
        is_record = paths.is_record(path_key)
        return [hold for hold in holds if hold.lease not in self._ended and paths.is_record(hold.key) == is_record]

    def pass_locks(self, path: str) -> None:
        """Refuse a write to a path that is locked by a lease which the actor does not present."""
        for hold in self.in_the_way(paths.key(path)):
            if hold.granted and hold.lease not in self.actor.leases:
                cause = self.lapse(hold)
                if cause is None:
                    raise self.locked(path, hold)
                self.end(hold, cause)

    def end(self, hold: Hold, cause: str) -> None:
        """End the whole lease or claim of which `hold` is a part."""
        if hold.lease in self._ended:
            return
        self._ended.add(hold.lease)
        # The proof of a death is kept until the last lease that carries it has ended.
        if cause == "died" and hold.process and self.whole.locks.leases_of_process(hold.process) <= self._ended:
            self.dead_processes.append(hold.process)
        if not hold.granted:
            self.add({"op": "withdraw", "lease": hold.lease})
            return
        for part in self.whole.locks.of(hold.lease):
            self.add_global(
                {"op": "unlock", "path": part.path, "lease": part.lease, "cause": cause}, user_id=part.user_id
            )

    def locked(self, path: str, hold: Hold) -> Locked:
        hint = f"wait for it with `workspace lock {shlex.quote(path)} --timeout 60`."
        if not hold.granted:
            return Locked(f"{path} is promised to {hold.agent}, who has waited longer.", hint, hold.agent, path=path)
        if job := job_id_at(hold.path):
            hint = "wait for that job to end, or stop its worker."
            return Locked(
                f"{hold.agent} is working on {job}.", hint, hold.agent, expires=from_milliseconds(hold.expires)
            )
        reason = f' ("{hold.reason}")' if hold.reason else ""
        through = "" if hold.hidden or hold.key == paths.key(path) else f", through {hold.path},"
        seconds = max(0, math.ceil((hold.expires - self.now) / 1000))
        message = f"{path} is locked{through} by {hold.agent}{reason} for another {seconds} s."
        return Locked(message, hint, hold.agent, path=path, expires=from_milliseconds(hold.expires))

    def _lost(self, lease: str) -> LeaseLost:
        ending = self.catalog.ending(lease)
        if ending is None:
            message = f"{paths.shown(lease)} is no lease of this workspace, or has ended."
            return LeaseLost(message, "lock the path to get one.")
        how = _ENDINGS[ending.cause].format(agent=ending.agent)
        if job := job_id_at(ending.path or ""):
            return LeaseLost(f"The claim on {job} {how}.", "leave that job, and claim another.")
        subject = "The lease" if ending.path is None else f"The lease on {ending.path}"
        hint = "lock the path again, and read it again before you write."
        return LeaseLost(f"{subject} {how}.", hint, path=ending.path)


class _DraftLocator:
    """The `Locator` while a commit is being built: nothing changes meanwhile, and the catalog is not to be written."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    def by_ref(self, ref: str, *, fresh: bool = False) -> Version | None:
        return self._draft.written.get(ref) or self._draft.whole.by_ref(ref)

    def why_gone(self, ref: str) -> None:
        return None

    def moved(self, number: int, segment: bytes) -> None:
        return None
