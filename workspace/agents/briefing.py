"""What an agent should read first, within a budget."""

from __future__ import annotations

import itertools
import json

from workspace.agents import memory_finding, memory_overview, memory_records, tasks
from workspace.agents.action_reader import ActionReader
from workspace.agents.action_reader import in_words as in_words
from workspace.agents.model import Action, Memory, Progress
from workspace.agents.records import Records
from workspace.store import memories
from workspace.store.selections import RecordFilter
from workspace.views.excerpt import clipped

_LATEST_ACTIONS = 10
_LINE_CHARS = 300
_UNPINNED = "{} not pinned; search the memory (memory_search) for what you need."
_FOOTER = "[{} left out; search or list for more]"
_FOOTER_CHARS = len(_FOOTER) + 8  # with its number and its line break

Sections = dict[str, list[str]]
"""Lines by their section's title."""


def compose(records: Records, user: str | None, max_chars: int, *, shared: bool, known_task: str | None = None) -> str:
    """With `shared`, a user's briefing also has the memories that are pinned for no user.

    `known_task` names a task that the reader is told of already.
    """
    actions = ActionReader(records)
    unreadable: set[str] = set()
    for_everybody = _pinned(records, None, unreadable) if shared and user is not None else []
    unknown = actions.find(user, status="unknown", unreadable=unreadable)
    latest = (action for action in actions.find(user, unreadable=unreadable) if action.status != "unknown")
    open_tasks = tasks.listed(records, user, done=False, unreadable=unreadable)
    sections = {
        "Unknown outcomes, to check before repeating": [_action_line(action) for action in unknown],
        "Pinned": [f"{memory.id} {_one_line(memory.text)}" for memory in _pinned(records, user, unreadable)],
        "Pinned for everybody": [_one_line(memory.text) for memory in for_everybody],  # not the user's to change
        "Open tasks": [_task_line(task) for task in open_tasks if task.name != known_task],
        "Latest actions": [_action_line(action) for action in itertools.islice(latest, _LATEST_ACTIONS)],
    }
    sections["Left out, because they cannot be read"] = sorted(unreadable)
    unpinned = memory_records.count(records, user, [False]).get(user, 0)
    ending = _UNPINNED.format(f"{unpinned:,} memories are" if unpinned > 1 else "1 memory is") if unpinned else ""
    text = f"{_render(sections)}\n{ending}".strip()
    if len(text) <= max_chars:
        return text or f"Nothing is remembered yet.{memory_overview.hint_at_users(records, user)}"
    if len(ending) > max_chars // 2:
        ending = f"Unpinned memories: {unpinned:,}"
    return f"{_render_within(sections, max_chars - len(ending) - 1)}\n{ending}".strip()


def _pinned(records: Records, user: str | None, unreadable: set[str]) -> list[Memory]:
    """The latest of each text."""
    versions = memory_records.current(records, RecordFilter("memory", {memories.PINNED: True}, user))
    by_text: dict[str, Memory] = {}
    for memory in memory_finding.loaded(records, versions, unreadable):
        by_text.setdefault(memories.plain(memory.text), memory)
    return list(by_text.values())


def _action_line(action: Action) -> str:
    call, arrow, outcome = _one_line(in_words(action)).partition(" -> ")
    call = clipped(call, _LINE_CHARS // 2)
    outcome = clipped(outcome, _LINE_CHARS // 2)
    return f"{action.id} {action.started:%m-%d %H:%M}Z {call}{arrow}{outcome}"


def _task_line(task: Progress) -> str:
    line = f"{task.name} ({task.status})"
    if task.steps:
        line += f"; {len(task.steps)} steps done, the last {task.steps[-1]}"
    if task.error:
        line += f"; its last run failed: {clipped(_one_line(task.error), _LINE_CHARS)}"
    if task.state is not None:
        line += f"; state {clipped(json.dumps(task.state, ensure_ascii=False), _LINE_CHARS)}"
    return line


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _render(sections: Sections) -> str:
    return "\n".join("\n- ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines)


def _render_within(sections: Sections, max_chars: int) -> str:
    """The sections take a line each in turn, so that a long one crowds out no other."""
    shown: Sections = {title: [] for title in sections}
    left_out = 0
    remaining = max_chars - _FOOTER_CHARS
    for turn in itertools.zip_longest(*sections.values()):
        for title, whole_line in zip(sections, turn, strict=True):
            if whole_line is None:
                continue
            line = clipped(whole_line, max(60, max_chars // 3))
            cost = len(f"\n- {line}")
            if not shown[title]:
                cost += len(f"\n{title}:")
            if cost <= remaining:
                shown[title].append(line)
                remaining -= cost
            else:
                left_out += 1
    return f"{_render(shown)}\n{_FOOTER.format(left_out or 'parts')}".lstrip()
