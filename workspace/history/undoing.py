"""`undo`: plan each file's state without the selected changes, and commit them all at once."""

from __future__ import annotations

import dataclasses
import time
from typing import TYPE_CHECKING, NamedTuple, cast

from workspace.agents.action_reader import ActionReader
from workspace.agents.model import Action
from workspace.agents.records import Records, readable
from workspace.errors import Conflict, Denied, InvalidInput, Locked, NotFound
from workspace.history import reviewing
from workspace.history.model import FileChange, Undo
from workspace.history.taking_out import InTheWay, State, TakingOut, are_alike
from workspace.store import repeats
from workspace.store.commits import Change, Commit, Delete, Move, MoveAll, Put, Restore
from workspace.store.content.model import Version
from workspace.store.history_model import GIT, UNKNOWN, Trail, Work, WorkFilter
from workspace.store.ids import token
from workspace.store.model import Actor, Artifact
from workspace.store.paths import Address
from workspace.views.excerpt import counted, listed

if TYPE_CHECKING:
    from workspace.access import Access

_ATTEMPTS = 10
_SECONDS = 30.0
_NAMED_CONFLICTS = 10


class _Edit(NamedTuple):
    """What becomes of one file."""

    head: Version | None
    wanted: State | None
    trail: Trail

    @property
    def path(self) -> str:
        return self.wanted.path if self.wanted else _last_path(self.trail)

    @property
    def arrives_at(self) -> str | None:
        """The path that must be free for it, if there is one."""
        stays = self.wanted is None or (self.head is not None and self.head.artifact.path == self.wanted.path)
        return None if stays else self.path

    @property
    def kind(self) -> str:
        if self.wanted is None or self.head is None:
            return "deleted" if self.wanted is None else "added"
        return "moved" if self.arrives_at else "changed"


def undo(records: Records, actor: Actor, wanted: WorkFilter, *, dry_run: bool, skip_conflicts: bool) -> Undo:
    """It starts over whenever another write comes between the plan and the commit."""
    access = records.access
    if not dry_run:
        access.require_writable()
    if access.server:  # which takes no client's word for what an undo has taken out
        arguments = {"wanted": wanted, "dry_run": dry_run, "skip_conflicts": skip_conflicts}
        return cast(Undo, access.server.call("undo", Undo, arguments, actor))
    key = repeats.current_key.get()
    actor = dataclasses.replace(actor, label=f"undo-{key[:8] if key else token(8)}")
    deadline = time.monotonic() + _SECONDS
    attempts = 0
    while True:
        work = _with_saves_captured(access, wanted)
        try:
            plan = _Plan(access, actor, work, wanted, dry_run)
            is_refused = bool(plan.conflicts) and not skip_conflicts
            written = [] if dry_run or is_refused else plan.commit()
            break
        except (Conflict, NotFound):
            attempts += 1
            if attempts >= _ATTEMPTS and time.monotonic() > deadline:
                raise
    if is_refused and not dry_run:
        raise _refusal(access, plan.conflicts)
    files = plan.files(written)
    if key and not (dry_run or written):  # the request may have come before, and found the work still there
        files = reviewing.review(access, WorkFilter(label=actor.label)).files
    conflicts = sorted(plan.conflicts.items())
    return Undo(
        files,
        tuple(path for path, _ in conflicts),
        tuple(reason for _, reason in conflicts),
        actor.label if files and not dry_run else "",
        _effects(records, work),
        " ".join(
            filter(
                None, [*plan.notes, reviewing.note_on_nothing(access, work, wanted), reviewing.note_on_pruning(work)]
            )
        ),
    )


def _with_saves_captured(access: Access, wanted: WorkFilter) -> Work:
    work = reviewing.selected_work(access, wanted, to_the_present=True)
    if not access.has_folder:
        return work
    versions = (version for trail in work.trails for step in trail for version in (step.before, step.after))
    access.capture(sorted({version.artifact.path for version in versions if version}))
    if access.last_seq() == work.last_seq:
        return work
    return reviewing.selected_work(access, wanted, to_the_present=True)


class _Plan:
    """Owns what an undo would do to the files as they stood at one moment."""

    def __init__(self, access: Access, actor: Actor, work: Work, wanted: WorkFilter, dry_run: bool) -> None:
        self._access = access
        self._actor = actor
        self._edits: list[_Edit] = []
        self.conflicts: dict[str, str] = {}
        self.notes: list[str] = []
        left = []
        for trail in work.trails:
            unowned = [step for step in trail if step.is_selected and _is_left_alone(step.agent, wanted)]
            if unowned:
                left.append(_last_path(trail))
            self._add(_still_in_effect(trail, {step.seq for step in unowned}))
        if left:
            self.notes.append(
                f"Changes by git or of unknown authorship stay, in {listed(sorted(left), 300)}."
                f" To take them out too, select by `{UNKNOWN}`, by `{GIT}` or by `*`."
            )
        self._settle_places(dry_run)

    def _add(self, trail: Trail) -> None:
        if not any(step.is_selected for step in trail):
            return
        head = trail[-1].after
        try:
            state = TakingOut(self._access.content, trail).result()
        except InTheWay as error:
            self._refuse(_last_path(trail), error.reason)
            return
        if not are_alike(state, State.of(head)):
            self._edits.append(_Edit(head, state, trail))

    def _refuse(self, path: str, reason: str) -> None:
        self.conflicts[path] = f"{path}: {reason}."

    def _settle_places(self, dry_run: bool) -> None:
        """A file cannot return to a path that is taken. Then it stays where it is, which may be in another's way."""
        while self._refuse_the_crowded_out():
            pass
        while any(edit.arrives_at for edit in self._edits) or (dry_run and self._edits):
            try:
                self._access.check_commit(Commit(self._actor, self._changes(with_content=False)))
                return
            except Locked as error:
                if not dry_run:
                    raise
                self.notes.append(error.message)
                return
            except (Denied, InvalidInput) as error:  # a file stands where a folder must be, or the like
                blocked = [edit for edit in self._edits if edit.arrives_at and edit.arrives_at == error.path]
                if not blocked:
                    raise
                self._edits.remove(blocked[0])
                self._refuse(_last_path(blocked[0].trail), f"it cannot return. {error.message.rstrip('.')}")
                while self._refuse_the_crowded_out():
                    pass

    def _refuse_the_crowded_out(self) -> bool:
        vacated = {edit.head.artifact.path for edit in self._edits if edit.head and edit.kind != "changed"}
        claimed = set()
        kept = []
        for edit in self._edits:
            place = edit.arrives_at
            other = self._access.find(Address(path=place), fresh=False) if place and place not in vacated else None
            if place and place in claimed:
                self._refuse(_last_path(edit.trail), f"another file returns to {place} as well")
            elif other is None:
                claimed.add(place)
                kept.append(edit)
            elif edit.head or (edit.wanted and edit.wanted.sha256 != other.artifact.sha256):
                self._refuse(_last_path(edit.trail), f"{other.artifact.agent} has put another file at {place}")
        has_refused = len(kept) < len(self._edits)
        self._edits = kept
        return has_refused

    def _changes(self, *, with_content: bool) -> list[Change]:
        """Files leave before others arrive. Each change holds only if its file is still as it was planned with."""
        deletions: list[Change] = []
        moves = []
        writes: list[Change] = []
        for edit in self._edits:
            head, state = edit.head, edit.wanted
            expected: int | None = head.artifact.version if head else 0
            if state is None:
                deletions.append(Delete(edit.path, expected))
                continue
            if head and edit.arrives_at:
                moves.append(Move(head.artifact.path, state.path, expected))
                expected = None
                if are_alike(state._replace(path=head.artifact.path), State.of(head)):
                    continue
            if isinstance(state.content, Version):
                ref = state.content.artifact.ref
                writes.append(Restore(state.path, ref, expected, state.details._replace(parents=(ref,))))
            elif with_content:
                staged = self._access.stage([state.content], state.path)
                writes.append(Put(state.path, staged, state.details._replace(parents=()), if_version=expected))
            elif head:  # which meets the same locks
                writes.append(Restore(state.path, head.artifact.ref, expected))
        return [*deletions, MoveAll(moves), *writes]

    def commit(self) -> list[Artifact]:
        if not self._edits:
            return []
        undoes: dict[str, list[int]] = {}
        for edit in self._edits:
            for path in {edit.path, _last_path(edit.trail)}:
                undoes.setdefault(path, []).extend(step.seq for step in edit.trail if step.is_selected)
        return self._access.commit(Commit(self._actor, self._changes(with_content=True), undoes=undoes))

    def files(self, written: list[Artifact]) -> tuple[FileChange, ...]:
        latest = {artifact.path: artifact for artifact in written}
        return tuple(
            FileChange(
                edit.path,
                edit.kind,
                edit.head.artifact if edit.head else None,
                latest.get(edit.path) if edit.wanted else None,
                reviewing.agents_of(edit.trail),
            )
            for edit in sorted(self._edits, key=lambda edit: edit.path)
        )


def _is_left_alone(agent: str, wanted: WorkFilter) -> bool:
    return agent in (UNKNOWN, GIT) and wanted.by not in (agent, "*")


def _still_in_effect(trail: Trail, left_alone: set[int]) -> Trail:
    """The trail with only those steps selected that no undo which stays has taken out already."""
    undone: set[int] = set()
    steps = []
    for step in reversed(trail):
        goes = step.is_selected and step.seq not in left_alone and step.seq not in undone
        if not goes and step.seq not in undone:
            undone.update(step.undoes)
        steps.append(step._replace(is_selected=goes))
    steps.reverse()
    # An agent that undoes its own work a second time has selected its first undo too, and the two cancel out.
    going = [step for step in steps if step.is_selected]
    taken_out = {step.seq for step in steps} & set(going[-1].undoes) if going else set()
    if taken_out and taken_out == {step.seq for step in going if step.label != going[-1].label}:
        return [step._replace(is_selected=False) for step in steps]
    return steps


def _last_path(trail: Trail) -> str:
    last = trail[-1].after or trail[-1].before
    assert last is not None
    return last.artifact.path


def _refusal(access: Access, conflicts: dict[str, str]) -> Conflict:
    names = sorted(conflicts)
    lines = [conflicts[path] for path in names[:_NAMED_CONFLICTS]]
    if len(names) > len(lines):
        lines.append(f"And {len(names) - len(lines):,} more.")
    head = access.find(Address(path=names[0]), fresh=False)
    return Conflict(
        "\n".join([f"Nothing was undone, because of a conflict in {counted(len(names), 'file')}.", *lines]),
        "undo the later change first, or `restore` a version of the file, or skip the conflicts to undo the others.",
        head.artifact if head else None,
        path=names[0],
    )


def _effects(records: Records, work: Work) -> tuple[Action, ...]:
    """A call that failed in a way that proves it had no effect is left out, and so is the repeat of an earlier one."""
    actions = readable(work.effects, ActionReader(records).load, None)
    return tuple(action for action in actions if action.status != "failed" and not action.cached)
