"""What one file would be without some of its changes."""

from __future__ import annotations

import bisect
import contextlib
import hashlib
import itertools
from typing import Any, NamedTuple

from workspace.errors import NotFound
from workspace.store.commits import Details
from workspace.store.content.model import Version
from workspace.store.content.reader import ContentReader
from workspace.store.history_model import Step, Trail
from workspace.store.model import time_in_words
from workspace.views import merge
from workspace.views.merge import Clash

_DESCRIBING = ("media_type", "description", "tags", "metadata", "mode")


class State(NamedTuple):
    """A file, as it was or as it would be."""

    path: str
    content: Version | bytes
    sha256: str
    details: Details

    @classmethod
    def of(cls, version: Version | None) -> State | None:
        if version is None:
            return None
        return cls(version.artifact.path, version, version.artifact.sha256, Details.copied(version, "restore"))

    def holding(self, data: bytes) -> State:
        return self._replace(content=data, sha256=hashlib.sha256(data).hexdigest())

    @property
    def description(self) -> list[Any]:
        """All that is said of it beside its path and its bytes."""
        return [getattr(self.details, name) for name in _DESCRIBING]


def are_alike(one: State | None, other: State | None) -> bool:
    if one is None or other is None:
        return one is other
    return (one.path, one.sha256, one.description) == (other.path, other.sha256, other.description)


class InTheWay(Exception):
    """The changes cannot be taken out of a file. `reason` goes on from its name."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Run(NamedTuple):
    """Steps in a row that are taken out at once: all selected, or else all appends, of which some are."""

    start: int
    steps: list[Step]
    is_appends: bool


def runs(trail: Trail) -> list[Run]:
    """The earliest first."""
    found: list[Run] = []
    position = 0
    for is_selected, group in itertools.groupby(trail, lambda step: step.is_selected):
        steps = list(group)
        if is_selected:
            run = Run(position, steps, all(map(_is_an_append, steps)))
            if found and _continues_appends(found[-1], run, trail):
                found[-1].steps.extend(trail[found[-1].start + len(found[-1].steps) : position + len(steps)])
            else:
                found.append(run)
        position += len(steps)
    return found


def _continues_appends(earlier: Run, later: Run, trail: Trail) -> bool:
    """A log that many append to has a run for nearly every line, which must not cost a merge each."""
    between = trail[earlier.start + len(earlier.steps) : later.start]
    return later.is_appends and all(map(_is_an_append, between)) and earlier.is_appends


def _is_an_append(step: Step) -> bool:
    return step.after is not None and step.after.cause == "append" and not step.follows_a_gap


class TakingOut:
    """Takes the selected steps out of one trail, the latest first."""

    def __init__(self, content: ContentReader, trail: Trail) -> None:
        self._content = content
        self._trail = trail

    def result(self) -> State | None:
        """The file as it would be at the end of the trail. Raises `InTheWay`."""
        state = State.of(self._trail[-1].after)
        for run in reversed(runs(self._trail)):
            if run.steps[0].follows_a_gap:
                raise InTheWay(f"the version before {_whose(run.steps[0])} was pruned")
            try:
                state = self._without(run, state)
            except Clash as clash:
                raise InTheWay(self._explain(run, clash)) from None
            except NotFound as error:
                raise InTheWay(f"a version that is needed is gone ({error.message.rstrip('.')})") from None
        return state

    def sides(self, run: Run) -> tuple[State | None, State | None]:
        """The file without a run, and with it."""
        after = State.of(run.steps[-1].after)
        if all(step.is_selected for step in run.steps):
            return State.of(run.steps[0].before), after
        assert after is not None
        data = self.read(after)
        merge.shared_codec((data,), after.details.media_type)  # which refuses what is binary
        kept = [data[: _size(run.steps[0].before)]]
        kept += [data[_size(step.before) : _size(step.after)] for step in run.steps if not step.is_selected]
        return after.holding(b"".join(kept)), after

    def read(self, state: State) -> bytes:
        if isinstance(state.content, bytes):
            return state.content
        merge.require_size(state.content.artifact.size)
        return self._content.read(state.content)

    def _without(self, run: Run, state: State | None) -> State | None:
        before, after = self.sides(run)
        if are_alike(before, after):
            return state
        if after is None:  # the run deleted it
            assert before is not None
            if state is not None and state.sha256 != before.sha256:
                raise Clash("it was made anew")
            return state or before
        if state is None:
            if before is not None and (before.path, before.sha256) != (after.path, after.sha256):
                raise Clash("it was deleted")
            return None
        if before is None:  # the run added it
            if state.sha256 == after.sha256:
                return None
            if not run.is_appends:
                raise Clash("it was changed")
            before = after.holding(b"")
        return self._merged(before, after, state, may_touch=run.is_appends)

    def _merged(self, before: State, after: State, state: State, *, may_touch: bool) -> State:
        if before.path != after.path and state.path == after.path:
            state = state._replace(path=before.path)
        elif before.path not in (after.path, state.path):
            raise Clash("it was moved again")
        # What another has said of the file since is theirs, and stays.
        described = zip(_DESCRIBING, before.description, after.description, state.description, strict=True)
        restored = {name: old for name, old, new, present in described if present == new}
        state = state._replace(details=state.details._replace(**restored))
        if state.sha256 in (after.sha256, before.sha256):
            return state._replace(content=before.content, sha256=before.sha256)
        if before.sha256 == after.sha256:
            return state
        texts = (self.read(after), self.read(state), self.read(before))
        return state.holding(merge.merge(*texts, state.details.media_type, may_touch=may_touch))

    def _explain(self, run: Run, clash: Clash) -> str:
        """Find the first change of another that clashes, and the lines as they are numbered now."""
        later = [step for step in self._trail[run.start + 1 :] if not step.is_selected]
        if not later:
            return clash.why
        first = bisect.bisect_left(later, True, key=lambda step: self._clash_with(run, step) is not None)
        culprit = later[min(first, len(later) - 1)]
        theirs = self._clash_with(run, culprit) or clash
        lines = (self._clash_with(run, self._trail[-1]) or clash).lines or theirs.lines
        if lines:
            return f"{_whose(culprit)} is in the way, at {lines}"
        return f"{_whose(culprit)} is in the way: {theirs.why}"

    def _clash_with(self, run: Run, step: Step) -> Clash | None:
        with contextlib.suppress(NotFound):
            try:
                self._without(run, State.of(step.after))
            except Clash as clash:
                return clash
        return None


def _size(version: Version | None) -> int:
    return version.artifact.size if version else 0


def _whose(step: Step) -> str:
    label = f' ("{step.label}")' if step.label else ""
    return f"the change by {step.agent}{label} at {time_in_words(step.time)}"
