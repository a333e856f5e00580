"""Who signs a change that was made in the folder, and which locks let it through.

The disk cannot say. Hooks look at the folder whenever a call begins or ends, so a change that is found was made while
just the present calls were under way. If those are one agent's, so is the change.
"""

from __future__ import annotations

import os
import time
from dataclasses import replace
from typing import NamedTuple

from workspace.backends.system import user_name
from workspace.mirror import git, plain
from workspace.mirror.calls import UNKNOWN, Call, Calls, Clash, Note
from workspace.mirror.checkouts import stamp_of
from workspace.store import paths
from workspace.store.catalog.locks import Hold
from workspace.store.draft import Draft
from workspace.store.model import Actor
from workspace.store.store import Store

CALL_SECONDS = 600.0
"""How long a call whose end is not reported is reckoned with."""
TICK_SECONDS = 0.02
"""After this, another write gives a file another stamp."""


class Signature(NamedTuple):
    author: Actor
    """Signs a conflict copy."""
    editor: Actor
    """Signs the next version, and presents the leases that let it through."""
    obstacle: Hold | None = None
    """A lock that does not let it through."""
    is_noted: bool = False
    """Whether a call or git accounts for the change."""


class Authors:
    """Answers for one folder. It owns that folder's `Calls`."""

    def __init__(self, store: Store, root: str, meta: str) -> None:
        self._store, self._root = store, root
        self.calls = Calls(meta)
        self._work_tree: git.WorkTree | None = None
        self._next_look = 0.0

    @property
    def work_tree(self) -> git.WorkTree | None:
        """The one that the folder is in. A repository may be made around it at any time."""
        self._work_tree = self._work_tree or git.around(self._root)
        return self._work_tree

    def was_in_a_work_tree(self) -> bool:
        """For every write of a new file. A repository that is less than a second old may go unnoticed."""
        if self._work_tree is None and time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + 1
        return self.work_tree is not None

    def sign(self, path: str, seen: os.stat_result | None, uid: int | None = None, *, fresh: bool = False) -> Signature:
        """For the change that left the file as `seen`, or that removed it. `uid` is the owner of one that moved.

        With `fresh` the log is asked for new locks, which in a bucket is a request.
        """
        note = self._note_now(path, seen)
        has_hooks = self.calls.has_hooks()
        if note:
            author = Actor(note.agent, label=note.label)
        else:
            author = Actor(UNKNOWN if has_hooks else user_name(seen.st_uid if seen else uid))
        editor, obstacle = author, None
        for hold, has_lapsed in self._locks_on(path, fresh):
            holder = self.holder(hold)
            # A name alone proves little, since several programs may run as one user.
            is_hooked = self.calls.is_hooked(holder)
            if note and note.through == holder and (hold.edits or is_hooked):
                editor = replace(editor, leases=(*editor.leases, hold.lease))
            elif not note and hold.edits and not is_hooked:
                editor = Actor(hold.agent, leases=(hold.lease,))
            elif not has_lapsed:
                obstacle = hold
        return Signature(author, editor, obstacle, is_noted=note is not None and note.agent != UNKNOWN)

    def holder(self, hold: Hold) -> str:
        """The agent that took a lock, under whatever name."""
        return self.calls.adopted().get(hold.lease, hold.agent)

    def standing(self, path: str = "") -> list[Hold]:
        """The locks that would refuse a write to this path, or to any."""
        return [hold for hold, has_lapsed in self._locks_on(path, True) if not has_lapsed]

    def is_left_alone(self, path: str, seen: os.stat_result | None, signature: Signature) -> bool:
        """Whether a change is neither stored nor reverted, because it met a lock in a git work tree.

        Wherever somebody can be told that it met one, that is noted.
        """
        if signature.obstacle is None or not (self.work_tree or self.calls.has_hooks()):
            return False
        self.calls.add_clash(Clash(path, stamp(seen), signature.author.agent, signature.obstacle.lease, time.time()))
        return self.work_tree is not None

    def require_settled(self, path: str, seen: os.stat_result) -> None:
        """Raise `Changing` if a save may still be under way. What a finished call or git wrote is not waited for."""
        file = f"{self._root}/{path}"
        note = self.calls.note(path) if path.isprintable() else None
        is_finished = note and note.stamp == stamp_of(seen) and is_confirmed(note)
        if not is_finished or time.time() - plain.changed_at(seen) < TICK_SECONDS or plain.is_open(file):
            plain.require_settled(file, seen)

    def awaits_a_hook(self, path: str, seen: os.stat_result | None) -> bool:
        """Whether the end of a call may yet say who made this change."""
        return is_pending(self._note_now(path, seen))

    def is_running(self, call: Call) -> bool:
        return self._store.liveness.is_alive(call.process) if call.process else time.time() < call.until

    def deduce(
        self, path: str, now: str, earlier: Note | None, calls: list[Call], ending: Call | None = None
    ) -> Note | None:
        """Who brought a file to the stamp `now`, if any call may have. `earlier` is of a change that is not stored."""
        is_own_edit = ending is not None and ending.path == path
        if earlier and earlier.stamp == now and not is_own_edit:
            return earlier
        running = [call for call in calls if self.is_running(call) and not (ending and call.id == ending.id)]
        running += [ending] if ending else []
        # An edit names its file and a command does not, so an edit comes first.
        suspects = [call for call in running if call.path == path] or [call for call in running if not call.path]
        if not suspects:
            # An edit that a person was slow to approve comes after its turn. If it came, its end will claim it.
            late = [call for call in calls if call.path == path and time.time() < call.began + CALL_SECONDS]
            if late:
                return Note(now, UNKNOWN, "", late[-1].agent, late[-1].id, late[-1].began + CALL_SECONDS)
            return Note(now, UNKNOWN) if earlier and self.calls.has_hooks() else None
        last = suspects[-1]
        if any(call.agent != last.agent for call in suspects):
            return Note(now, UNKNOWN)
        note = Note(now, last.agent, last.label, through=last.agent)
        if earlier and earlier.stamp != now and earlier.agent != last.agent:  # the file has the work of both
            note = note._replace(agent=UNKNOWN, label="")
        return note if last is ending or last.process else note._replace(call=last.id, until=last.until)

    def _note_now(self, path: str, seen: os.stat_result | None) -> Note | None:
        if not self.calls.exist or paths.record_kind(path):
            return None
        note = self.deduce(path, stamp(seen), self.calls.note(path), self.calls.all())
        return Note(note.stamp, UNKNOWN) if note and note.call and not is_pending(note) else note

    def _locks_on(self, path: str, fresh: bool) -> list[tuple[Hold, bool]]:
        def granted(draft: Draft) -> list[tuple[Hold, bool]]:
            return [(hold, bool(draft.lapse(hold))) for hold in draft.in_the_way(paths.key(path)) if hold.granted]

        return self._store.dry_run(Actor(UNKNOWN), granted, fresh=fresh)[1]


def stamp(seen: os.stat_result | None) -> str:
    return stamp_of(seen) if seen else ""


def is_pending(note: Note | None) -> bool:
    return note is not None and bool(note.call) and time.time() < note.until


def is_confirmed(note: Note) -> bool:
    return note.agent != UNKNOWN and not note.call
