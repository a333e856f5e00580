"""What an agent is told: a briefing at the start, and later a few lines when there is something new."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from workspace.hooks import guards
from workspace.hooks.clients import CLIENTS
from workspace.hooks.installing import Installation
from workspace.hooks.places import Place
from workspace.hooks.sessions import Sessions
from workspace.hooks.tree import Tree
from workspace.mirror.calls import UNKNOWN, Clash
from workspace.store import paths
from workspace.store.catalog.locks import Hold
from workspace.store.job_model import JobQuery
from workspace.store.model import Event
from workspace.views.excerpt import clipped

_LINES_OF_A_KIND = 4
_LINE_CHARS = 400
_JOBS = 50
_VERBS = {"put": "changed", "move": "replaced", "delete": "deleted or moved"}

_Lines = dict[str, str]
"""By the subject under which each is remembered as told."""


class News:
    """For one agent. Whatever it returns counts as told."""

    def __init__(self, tree: Tree, sessions: Sessions, agent: str) -> None:
        self._tree, self._sessions, self._agent = tree, sessions, agent

    def briefing(self) -> str:
        self._sessions.forget_told(self._agent)  # the model may have lost it
        introduction = (
            f"You are {self._agent} in a workspace that other agents may be changing too. Each change of yours is kept "
            "as a version. To keep others out of a file or folder/ for several edits, run "
            "`workspace lock PATH --reason TEXT`, and `workspace unlock PATH` afterwards."
        )
        locks = {hold.lease + hold.path: self._lock_line(hold) for hold in self._tree.authors.standing()}
        return "\n".join([introduction, self._tree.ws.memory.briefing(), *self._once(locks, "`workspace locks`")])

    def since(self, seq: int, command_began: float | None = None) -> tuple[str, int]:
        """With the change up to which it goes. `command_began` is for the end of a shell command."""
        changes, reached = self._changes(seq)
        lines = [
            *self._once(self._clashes(command_began), "`workspace status`"),
            *self._once(changes, f"`workspace events --after {seq}`"),
            *self._once(self._locks(), "`workspace locks`"),
            *self._once(self._jobs(), "`workspace jobs list`"),
        ]
        return "\n".join(["News from the workspace:", *lines]) if lines else "", reached

    def of_lost_hooks(self, place: Place) -> str:
        """`git clean -x` removes their settings. A client that runs has read them, but the next will find none."""
        lost = [name for name, client in CLIENTS.items() if Installation(place, client).is_lost()]
        again = f"workspace hooks install {' '.join(lost)}"
        line = f"The hooks' settings are gone, so new sessions will not sign changes or obey locks. Run `{again}`."
        return "".join(self._once({again: line} if lost else {}, "`workspace hooks status`"))

    def _once(self, lines: _Lines, more: str) -> list[str]:
        new = {subject: line for subject, line in lines.items() if not self._sessions.was_told(self._agent, subject)}
        self._sessions.tell(self._agent, new)
        shown = [f"- {clipped(line, _LINE_CHARS)}" for line in list(new.values())[:_LINES_OF_A_KIND]]
        if len(new) > len(shown):
            shown.append(f"- And {len(new) - len(shown):,} more like that: see {more}.")
        return shown

    def _changes(self, seq: int) -> tuple[_Lines, int]:
        by_path: dict[str, list[Event]] = {}
        is_last = False
        while not is_last:
            events, seq, is_last = self._tree.access.events(seq, "", 1000)
            for event in events:
                if event.kind in _VERBS and event.agent != self._agent:
                    seen = self._sessions.seen(self._agent, event.path)
                    if seen and seen.seq < event.seq:
                        by_path.setdefault(event.path, []).append(event)
        lines = {}
        for path, events in by_path.items():
            names = " and ".join(dict.fromkeys(guards.author_in_words(event.agent) for event in events))
            lines[f"change {events[-1].seq}"] = (
                f"{path}, which you have used, was {_VERBS[events[-1].kind]} by {names}."
            )
        return lines, seq

    def _locks(self) -> _Lines:
        """Others' locks on files that the agent has used."""
        authors = self._tree.authors
        others = [hold for hold in authors.standing() if authors.holder(hold) != self._agent]
        untold = [hold for hold in others if not self._sessions.was_told(self._agent, hold.lease + hold.path)]
        used: list[str] = []
        if any(hold.path.endswith("/") for hold in untold):
            versions = map(self._tree.version, self._sessions.seen_refs(self._agent))
            used = [paths.key(version.path) for version in versions if version]
        return {
            hold.lease + hold.path: self._lock_line(hold)
            for hold in untold
            if self._sessions.seen(self._agent, hold.path) or any(key.startswith(hold.key) for key in used)
        }

    def _lock_line(self, hold: Hold) -> str:
        return f"{hold.path} is locked {guards.describe(self._tree, hold)}."

    def _jobs(self) -> _Lines:
        return {
            f"{job.id} {job.attempt}": f"Job {job.id} is for you: `workspace jobs claim {shlex.quote(job.queue)}`."
            for job, _ in self._tree.access.jobs(JobQuery(to=self._agent, limit=_JOBS))
        }

    def _clashes(self, command_began: float | None) -> _Lines:
        return {f"{clash.path} {clash.stamp}": line for clash, line in self._clash_lines(command_began)}

    def _clash_lines(self, command_began: float | None) -> Iterator[tuple[Clash, str]]:
        """Both the holder and whoever made the change are told."""
        authors = self._tree.authors
        clashes = self._tree.calls.clashes()
        holds = {hold.lease: hold for hold in authors.standing()} if clashes else {}
        fate = "The file is left so, and not stored." if authors.work_tree else "That is now a conflict copy beside it."
        for clash in clashes:
            hold = holds.get(clash.lease)
            if hold is None:
                continue
            what = "changed" if clash.stamp else "deleted"
            outcome = fate if clash.stamp or authors.work_tree else "It was put back."
            lock = f"locked {guards.describe(self._tree, hold)}"
            if authors.holder(hold) == self._agent:
                by = guards.author_in_words(clash.agent)
                yield clash, f"{clash.path} was {what} by {by}, in spite of your lock. {outcome} Look before you go on."
            elif clash.agent == self._agent:
                yield clash, f"You {what} {clash.path}, which is {lock}. {outcome} Leave it alone, and tell the user."
            elif command_began and clash.time >= command_began:
                by = "" if clash.agent == UNKNOWN else f" by {clash.agent}"
                yield clash, f"{clash.path} was {what}{by} while your command ran, but is {lock}. {outcome}"
