"""What an agent should read first, within a budget."""

from __future__ import annotations

import itertools
import json

from workspace.agents import tasks
from workspace.agents.actions import Actions
from workspace.agents.model import Action, Progress
from workspace.agents.records import Records
from workspace.store.catalog import listing
from workspace.views.excerpt import clipped

_LATEST = 10
_LINE_CHARS = 300


def in_words(action: Action) -> str:
    arguments = ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in action.arguments.items())
    outcome = " ".join(filter(None, [action.output, action.summary]))
    status = "" if action.status == "succeeded" else f" [{action.status}]"
    return f"{action.tool}({arguments}){status}{outcome and f' -> {outcome}'}"


def compose(records: Records, actions: Actions, pinned: list[tuple[str, str]], user: str | None, budget: int) -> str:
    def line(action: Action) -> str:
        call, arrow, outcome = " ".join(in_words(action).split()).partition(" -> ")
        call, outcome = clipped(call, _LINE_CHARS // 2), clipped(outcome, _LINE_CHARS // 2)
        return f"{action.id} {action.started:%m-%d %H:%M}Z {call}{arrow}{outcome}"

    owner = user or listing.NOBODY
    unknown = list(actions._each(None, None, "unknown", owner))
    latest = (one for one in actions._each(None, None, None, owner) if one.status != "unknown")
    sections = {
        "Unknown outcomes, to check before repeating": [line(action) for action in unknown],
        "Pinned": [f"{memory_id} {' '.join(text.split())}" for memory_id, text in pinned],
        "Open tasks": [_task(task) for task in tasks.listed(records, user, done=False)],
        "Latest actions": [line(action) for action in itertools.islice(latest, _LATEST)],
    }
    return _fitted({title: lines for title, lines in sections.items() if lines}, budget) or "Nothing is remembered yet."


def _task(task: Progress) -> str:
    state = "" if task.state is None else f"; state {clipped(json.dumps(task.state, ensure_ascii=False), _LINE_CHARS)}"
    steps = f"; {len(task.steps)} steps done, the last {task.steps[-1]}" if task.steps else ""
    return f"{task.name} ({task.status}){steps}{state}"


def _fitted(sections: dict[str, list[str]], budget: int) -> str:
    """The sections take a line each in turn, so that a long one crowds out no other."""
    whole = _text(sections)
    if len(whole) <= budget:
        return whole
    note = "[{} left out; search or list for more]"
    total, shown = sum(map(len, sections.values())), {title: list[str]() for title in sections}
    room = budget - len(note) - 8
    for lines in itertools.zip_longest(*sections.values()):
        for title, line in zip(sections, lines, strict=True):
            heading = 0 if shown[title] else len(title) + 2
            line = line and clipped(line, max(60, budget // 3))
            if line and heading + len(line) + 3 <= room:
                shown[title].append(line)
                room -= heading + len(line) + 3
    left_out = total - sum(map(len, shown.values()))
    return f"{_text(shown)}\n{note.format(left_out or 'parts')}".lstrip()


def _text(sections: dict[str, list[str]]) -> str:
    return "\n".join("\n- ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines)
