"""What an agent should read first, within a budget."""

from __future__ import annotations

import itertools
import json

from workspace.agents import tasks
from workspace.agents.action_reader import ActionReader
from workspace.agents.model import Action, Memory, Progress
from workspace.agents.records import Records
from workspace.views.excerpt import clipped

_LATEST_ACTIONS = 10
_LINE_CHARS = 300
_FOOTER = "[{} left out; search or list for more]"
_FOOTER_CHARS = len(_FOOTER) + 8  # with its number and its line break

Sections = dict[str, list[str]]
"""Lines by their section's title."""


def in_words(action: Action) -> str:
    """An action as `tool(name=value) [status] -> outcome`."""
    arguments = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in action.arguments.items())
    text = f"{action.tool}({arguments})"
    if action.status != "succeeded":
        text += f" [{action.status}]"
    outcome = " ".join(part for part in (action.output, action.summary) if part)
    if outcome:
        text += f" -> {outcome}"
    return text


def compose(
    records: Records,
    actions: ActionReader,
    pinned: list[Memory],
    unreadable: set[str],
    user: str | None,
    max_chars: int,
) -> str:
    """`unreadable` has the paths of the records that were left out so far."""
    unknown = actions.find(user, status="unknown", unreadable=unreadable)
    latest = (action for action in actions.find(user, unreadable=unreadable) if action.status != "unknown")
    sections = {
        "Unknown outcomes, to check before repeating": [_action_line(action) for action in unknown],
        "Pinned": [f"{memory.id} {_one_line(memory.text)}" for memory in pinned],
        "Open tasks": [_task_line(task) for task in tasks.listed(records, user, done=False, unreadable=unreadable)],
        "Latest actions": [_action_line(action) for action in itertools.islice(latest, _LATEST_ACTIONS)],
    }
    sections["Left out, because they cannot be read"] = sorted(unreadable)
    text = _render(sections)
    if len(text) > max_chars:
        return _render_within(sections, max_chars)
    return text or "Nothing is remembered yet."


def _action_line(action: Action) -> str:
    call, arrow, outcome = _one_line(in_words(action)).partition(" -> ")
    call = clipped(call, _LINE_CHARS // 2)
    outcome = clipped(outcome, _LINE_CHARS // 2)
    return f"{action.id} {action.started:%m-%d %H:%M}Z {call}{arrow}{outcome}"


def _task_line(task: Progress) -> str:
    line = f"{task.name} ({task.status})"
    if task.steps:
        line += f"; {len(task.steps)} steps done, the last {task.steps[-1]}"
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
